package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file has the methods that only the console calls.

const (
	pageSize = 100
	// searchTimeout is how long one page is searched for. The console then offers to search further back.
	searchTimeout = 500 * time.Millisecond
	listedPushes  = 50
	historyPoints = 500
)

func entriesIn(found bus.Found) (entries []*pb.Entry) {
	for _, event := range found.Events {
		if entry, ok := event.Data.(*pb.Entry); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Search returns one page of the ledger, newest first.
func (a api) Search(ctx context.Context, request *pb.SearchRequest) (*pb.SearchResponse, error) {
	text := strings.ToLower(strings.TrimSpace(request.GetText()))
	filter := bus.LedgerFilter{Cluster: request.GetCluster(), Namespace: request.GetNamespace(), Name: request.GetName()}
	selected, err := a.selectEntries(ctx, filter, request.GetRule())
	if err != nil {
		return nil, err
	}
	matches := func(event bus.Event) bool {
		entry, _ := event.Data.(*pb.Entry)
		hasResult := request.GetResult() == "" || request.GetResult() == entry.GetResult()
		return selected.has(event) && hasResult && (text == "" || strings.Contains(searchableText(selected.team.Entry(entry)), text))
	}
	page := bus.Page{Before: request.GetBefore(), Size: pageSize, Timeout: searchTimeout, Match: matches, Sealed: teamOf(ctx).IsTeam()}
	found, err := a.Bus.NewestEntries(ctx, selected.filter, page)
	return &pb.SearchResponse{Entries: entriesIn(found), Before: found.Before}, err
}

// searchableText returns the fields of an entry in which Search looks for a text, in lower case.
func searchableText(entry *pb.Entry) string {
	fields := []string{
		ledger.Describe(entry.GetTarget()), entry.GetAction(), entry.GetReason(), entry.GetMessage(),
		entry.GetId(), entry.GetCause(), entry.GetTraceId(),
	}
	return strings.ToLower(strings.Join(fields, "\n"))
}

// Whoami describes the caller's token.
func (a api) Whoami(ctx context.Context, _ *pb.WhoamiRequest) (*pb.WhoamiResponse, error) {
	token := callerOf(ctx).token
	me := &pb.WhoamiResponse{
		Name: token.Name, Scope: string(token.Scope), Clusters: token.Clusters, Namespaces: token.Namespaces, KnowsNamespaces: true,
	}
	if token.Need(tokens.Read) == nil {
		me.TraceUrl = a.TraceURL
	}
	return me, nil
}

// Flow returns how many messages have passed through the bus, and the state of the workers' queues.
func (a api) Flow(ctx context.Context, request *pb.FlowRequest) (*pb.FlowResponse, error) {
	totals, err := a.Bus.Totals(ctx)
	if err != nil {
		return nil, err
	}
	flow := &pb.FlowResponse{Facts: float64(totals.Facts), Commands: float64(totals.Commands), Entries: float64(totals.Entries)}
	if len(callerOf(ctx).token.Clusters) > 0 { // The totals include clusters that this token may not know of.
		flow = &pb.FlowResponse{}
	}
	clusters := []string{request.GetCluster()}
	if request.GetCluster() == "" {
		clusters, err = a.clusterNames(ctx)
	}
	for _, cluster := range clusters {
		backlogs, unread := a.Bus.Backlogs(ctx, cluster)
		for _, backlog := range backlogs {
			flow.Queues = append(flow.Queues, &pb.FlowResponse_Queue{
				Cluster: cluster, Worker: backlog.Worker, Unfinished: int32(backlog.Unfinished), LagSeconds: backlog.Lag.Seconds(),
			})
		}
		err = cmp.Or(err, unread)
	}
	return flow, err
}

// ListPushes returns the newest pushes, without repeats.
func (a api) ListPushes(ctx context.Context, request *pb.ListPushesRequest) (*pb.ListPushesResponse, error) {
	own, err := a.ownWork(ctx)
	if err != nil {
		return nil, err
	}
	isOwn := teamOf(ctx).Pushes(own)
	// Tags expire by the thousand, and the records of their removal must not fill the page. Nor must lists of tags.
	isTag := func(event bus.Event) bool {
		tag, _ := event.Data.(*pb.Tag)
		return slices.ContainsFunc(tag.GetPushes(), isOwn)
	}
	found, err := a.Bus.NewestInHistory(ctx, bus.Tags, bus.Page{Size: 4 * listedPushes, Timeout: searchTimeout, Match: isTag})
	var all []*pb.Push
	listed := map[string]bool{} // A tag's newest record has its earlier pushes too.
	for _, event := range found.Events {
		if tag, ok := event.Data.(*pb.Tag); ok && !listed[tag.GetImage()] {
			listed[tag.GetImage()] = true
			all = append(all, pushes.Own(tag)...)
		}
	}
	all = slices.DeleteFunc(all, func(push *pb.Push) bool {
		return push.GetRepeats() != "" || !isOwn(push) || request.GetCluster() != "" && !pushes.Covers(push, request.GetCluster())
	})
	slices.SortFunc(all, func(a, b *pb.Push) int { return b.GetReceived().AsTime().Compare(a.GetReceived().AsTime()) })
	return &pb.ListPushesResponse{Pushes: all[:min(len(all), listedPushes)]}, err
}

// RuleHistory returns a rule's latest reports, oldest first.
func (a api) RuleHistory(ctx context.Context, request *pb.RuleHistoryRequest) (*pb.RuleHistoryResponse, error) {
	found, err := a.Bus.NewestInHistory(ctx, bus.Report(request.GetCluster(), request.GetUid()), bus.Page{Size: historyPoints})
	history := &pb.RuleHistoryResponse{}
	for _, event := range slices.Backward(found.Events) {
		if report, ok := event.Data.(*pb.RuleReport); ok {
			history.Points = append(history.Points, &pb.RuleHistoryResponse_Point{Time: timestamppb.New(event.Time), Report: report})
		}
	}
	return history, err
}
