package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	"github.com/sexton-dev/sexton/internal/planning/team"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

// Every answer, message of a stream and error for a token with namespaces passes through this file, and one of a type that it
// does not know is withheld. A method that counts, pages or changes records also asks teamOf, to start from the team's own.

type teamKey struct{}

// teamOf returns the caller's filter, which lets everything through unless their token has namespaces.
func teamOf(ctx context.Context) team.Filter {
	filter, _ := ctx.Value(teamKey{}).(team.Filter)
	return filter
}

// teamGuard is the interceptor that does so.
type teamGuard struct {
	api
}

func (g teamGuard) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		if callerOf(ctx).token.Namespaces.IsAll() {
			return next(ctx, request)
		}
		ctx, err := g.withTeam(ctx, request.Spec())
		if err != nil {
			return nil, err
		}
		response, err := next(ctx, request)
		if err == nil {
			err = g.cutAnswer(ctx, response.Any())
		}
		if err != nil {
			return nil, cutError(teamOf(ctx), err)
		}
		return response, nil
	}
}

func (g teamGuard) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		if callerOf(ctx).token.Namespaces.IsAll() {
			return next(ctx, conn)
		}
		ctx, err := g.withTeam(ctx, conn.Spec())
		if err != nil {
			return err
		}
		return cutError(teamOf(ctx), next(ctx, teamStream{conn, teamOf(ctx)}))
	}
}

func (teamGuard) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// withTeam gives a call the filter of its token.
func (g teamGuard) withTeam(ctx context.Context, method connect.Spec) (_ context.Context, err error) {
	token := callerOf(ctx).token
	filter := team.Filter{Namespaces: token.Namespaces, Clusters: token.Clusters}
	// Whoami works while the bus is down, and a token for pushes reads no rules.
	if method.Procedure != sextonv1connect.SextonServiceWhoamiProcedure && token.Need(tokens.Read) == nil {
		filter.Rules, err = g.rulesOf(ctx, filter)
	}
	return context.WithValue(ctx, teamKey{}, filter), err
}

// rulesOf returns the rules that cover one of a team's namespaces.
func (g teamGuard) rulesOf(ctx context.Context, filter team.Filter) (map[string][]string, error) {
	homes := map[string][]*pb.Object{}
	err := bus.Scan(ctx, g.Bus, bus.ObjectsOfKind("", kinds.Namespace), func(fact *pb.Object) {
		if filter.Has(fact) {
			homes[fact.GetCluster()] = append(homes[fact.GetCluster()], fact)
		}
	})
	covering := map[string][]string{}
	return covering, errors.Join(err, g.eachRule(ctx, "", func(cluster string, rule *rules.Common) {
		// A rule for previews is the team's also while it has none.
		wouldCover := rule.WouldCover(filter.Namespaces) && callerOf(ctx).token.NeedCluster(cluster) == nil
		if wouldCover || slices.ContainsFunc(homes[cluster], rule.Covers) {
			covering[rule.Key] = append(covering[rule.Key], cluster)
		}
	}))
}

// ownWork returns a view of the team's cases and outcomes. It reads nothing for any other caller.
func (a api) ownWork(ctx context.Context) (*view.View, error) {
	own, filter := jobs.All.NewView(), teamOf(ctx)
	if !filter.IsTeam() {
		return own, nil
	}
	work := []bus.Filter{bus.Cases(""), bus.Outcomes("")}
	return own, eachOwn(ctx, a.Bus.EachInState, work, func(event bus.Event) { own.Apply(event.Data) })
}

// eachOwn is a walk of the records that bear on the caller.
func eachOwn(ctx context.Context, walk bus.Walk, filters []bus.Filter, visit func(bus.Event)) error {
	filter := teamOf(ctx)
	return walk(ctx, filters, func(event bus.Event) {
		if filter.Has(event.Data) {
			visit(event)
		}
	})
}

var errNotForTeams = connect.NewError(connect.CodePermissionDenied, errors.New("a token with namespaces may not read this"))

// cutAnswer cuts the answer of a call down to what the team may know, in place.
func (g teamGuard) cutAnswer(ctx context.Context, answer any) (err error) {
	filter := teamOf(ctx)
	switch r := answer.(type) {
	case *pb.StatusResponse:
		err = g.cutStatus(ctx, r)
	case *pb.FlowResponse:
		err = g.cutFlow(ctx, r)
	case *pb.RuleHistoryResponse: // Past counts are of all namespaces together.
		r.Points = nil
	case *pb.DoctorResponse:
		for _, finding := range r.GetFindings() {
			finding.Message = filter.Text(finding.GetMessage())
		}
	case *pb.WhyResponse:
		cutWhy(filter, r)
	case *pb.SearchResponse:
		r.Entries = filter.Entries(r.GetEntries())
	case *pb.ListPushesResponse:
		for _, push := range r.GetPushes() {
			push.OnlyNamespaces = filter.Namespaces.Cut(push.GetOnlyNamespaces())
		}
	case *pb.ProgressResponse:
		cutProgress(filter, r)
	case *pb.ReadinessResponse:
		cutProgress(filter, r.GetProgress())
	default:
		err = cutResultOfChange(filter, answer)
	}
	return err
}

// cutResultOfChange is cutAnswer for the calls that change something.
func cutResultOfChange(filter team.Filter, answer any) error {
	switch r := answer.(type) {
	case *pb.SetPauseResponse:
		r.Pauses = filter.Pauses(r.GetPauses())
	case *pb.LiftPauseResponse:
		return cutResultOfChange(filter, r.GetResult())
	case *pb.DecideResponse:
		r.Actions, r.Unready = filter.Entries(r.GetActions()), filter.Reports(r.GetUnready())
	case *pb.ReapResponse:
		r.Obstacle = filter.Text(r.GetObstacle())
	case *pb.UndoResponse:
		r.Restoration.Entry = filter.Entry(r.GetRestoration().GetEntry())
	case *pb.WhoamiResponse, *pb.ResolveDeadResponse, *pb.RecordPushResponse, *pb.RecordChangesResponse: // These tell only of the caller.
	default:
		return errNotForTeams
	}
	return nil
}

func (a api) cutStatus(ctx context.Context, status *pb.StatusResponse) error {
	own, err := a.ownWork(ctx)
	cut := teamOf(ctx).Status(status, own, time.Now())
	proto.Reset(status)
	proto.Merge(status, cut)
	return err
}

func (g teamGuard) cutFlow(ctx context.Context, flow *pb.FlowResponse) error {
	own, err := g.ownWork(ctx)
	var clusters []string
	for _, queue := range flow.GetQueues() {
		clusters = append(clusters, queue.GetCluster())
	}
	proto.Reset(flow)
	for _, cluster := range slices.Compact(clusters) {
		flow.Queues = append(flow.Queues, team.Queues(own.Cluster(cluster), time.Now())...)
	}
	return err
}

func cutWhy(filter team.Filter, why *pb.WhyResponse) {
	why.History, why.Now, why.Notes = filter.Entries(why.GetHistory()), filter.Entries(why.GetNow()), filter.Texts(why.GetNotes())
	// That a rule is for other namespaces is nothing that the team needs to hear.
	why.Now = slices.DeleteFunc(why.GetNow(), func(entry *pb.Entry) bool {
		return slices.ContainsFunc(entry.GetRules(), func(key string) bool { return !filter.HasRule(why.GetCluster(), key) })
	})
	if why.GetExists() && len(why.GetNow())+len(why.GetNotes()) == 0 {
		why.Notes = []string{simulate.NoRuleActs}
	}
	why.Related = slices.DeleteFunc(why.GetRelated(), func(ref *pb.Ref) bool { return !filter.Namespaces.HasObject(ref) })
}

func cutProgress(filter team.Filter, progress *pb.ProgressResponse) {
	for _, workload := range progress.GetWorkloads() {
		workload.Message = filter.Message(workload.GetReason(), workload.GetMessage())
	}
	progress.Unknown = filter.Texts(progress.GetUnknown())
}

// cutError takes others' names out of an error, and keeps its code.
func cutError(filter team.Filter, err error) error {
	if err == nil {
		return nil
	}
	failure, _ := errors.AsType[*connect.Error](unavailable(err))
	return connect.NewError(failure.Code(), errors.New(filter.Text(failure.Message())))
}

// teamStream sends only the messages that are the team's.
type teamStream struct {
	connect.StreamingHandlerConn
	filter team.Filter
}

func (s teamStream) Send(message any) error {
	var entry **pb.Entry
	note := new("")
	switch m := message.(type) {
	case *pb.QueueResponse:
		entry = &m.Entry
	case *pb.LogResponse:
		entry = &m.Entry
	case *pb.ListDeadResponse:
		entry = &m.Entry
	case *pb.PlanResponse:
		entry, note = &m.Entry, &m.Note
	case *pb.BacktestResponse:
		entry, note = &m.Entry, &m.Note
	default:
		return errNotForTeams
	}
	*entry, *note = s.filter.Entry(*entry), s.filter.Text(*note)
	if *entry == nil && *note == "" {
		return nil
	}
	return s.StreamingHandlerConn.Send(message)
}
