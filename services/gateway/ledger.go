package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func (a api) Log(ctx context.Context, request *pb.LogRequest, stream *connect.ServerStream[pb.LogResponse]) error {
	if err := a.checkLedgerOf(ctx, request.GetCluster()); err != nil {
		return err
	}
	filter := bus.LedgerFilter{Cluster: request.GetCluster(), Namespace: request.GetNamespace()}
	selected, err := a.selectEntries(ctx, filter, request.GetRule())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-a.stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	var since time.Time
	if request.GetSince() != nil {
		since = request.GetSince().AsTime()
	}
	err = a.sendLog(ctx, request, selected, since, func(entry *pb.Entry) error { return stream.Send(&pb.LogResponse{Entry: entry}) })
	if errors.Is(err, context.Canceled) {
		return errors.New("the gateway is shutting down")
	}
	return err
}

// checkLedgerOf also accepts a cluster that has been forgotten, since its ledger stays.
func (a api) checkLedgerOf(ctx context.Context, cluster string) error {
	unknown := a.checkCluster(ctx, cluster)
	if unknown == nil {
		return nil
	}
	if identity, _, err := bus.Get(ctx, a.Bus, &pb.Identity{Cluster: cluster}); err == nil && identity.GetForgotten() != nil {
		return nil
	}
	return unknown
}

// entrySelection is the part of the ledger that a caller has asked for, and may see.
type entrySelection struct {
	filter bus.LedgerFilter
	// rule is as the caller typed it.
	rule string
	// hasRule reports whether the caller may know of a rule, given as KIND/NAME.
	hasRule func(key string) bool
}

func (a api) selectEntries(ctx context.Context, filter bus.LedgerFilter, rule string) (entrySelection, error) {
	filter.WithUntargeted = filter.Name == ""
	hasRule, err := a.visibleRules(ctx)
	return entrySelection{filter: filter, rule: rule, hasRule: hasRule}, err
}

// has narrows what the filter has found. A pause is in the ledger of each cluster, namespace and rule that it may cover.
func (s entrySelection) has(event bus.Event) bool {
	entry, ok := event.Data.(*pb.Entry)
	if !ok {
		return false
	}
	ofRule := s.rule == "" || ledger.NamesRule(s.rule, entry.GetRules()...)
	if pauses.IsEntry(entry) {
		scope := pauses.ScopeOf(entry)
		return scope.GetRule() == "" || ofRule && (scope.GetCluster() != "" || s.hasRule(scope.GetRule()))
	}
	inCluster := s.filter.Cluster == "" || s.filter.Cluster == entry.GetCluster() || entry.GetAction() == ledger.Notify
	inNamespace := s.filter.Namespace == "" || s.filter.Namespace == entry.GetTarget().GetNamespace()
	return ofRule && inCluster && inNamespace
}

func (a api) sendLog(
	ctx context.Context, request *pb.LogRequest, selected entrySelection, since time.Time, send func(*pb.Entry) error,
) error {
	var after uint64
	if request.GetLimit() > 0 {
		newest, err := a.findNewest(ctx, selected, since, int(request.GetLimit()))
		if err != nil {
			return err
		}
		if err := a.sendNewest(ctx, selected, newest, send); err != nil || !request.GetFollow() {
			return err
		}
		after = newest.End
	}
	reader, err := a.Bus.ReadLedger(ctx, selected.filter, after, since)
	if err != nil {
		return err
	}
	defer reader.Close()
	context.AfterFunc(ctx, reader.Close) // A send may be stuck for a while yet.
	take := func(message bus.Message) error {
		if !selected.has(message.Event) {
			return nil
		}
		return send(message.Data.(*pb.Entry))
	}
	for err = reader.CatchUp(ctx, take); request.GetFollow() && err == nil; {
		var message bus.Message
		if message, err = reader.Next(ctx); err == nil {
			err = take(message)
		}
	}
	return err
}

// heldEntries is how many entries a call holds at once, whatever its limit.
const heldEntries = 200

// newestEntries is the end of a ledger. It holds the oldest of the entries, and the rest are read again as they are sent.
type newestEntries struct {
	bus.Found
	// more is set if there is a rest.
	more bool
}

func (a api) findNewest(ctx context.Context, selected entrySelection, since time.Time, limit int) (newestEntries, error) {
	if err := a.limits.listings.Acquire(ctx, 1); err != nil {
		return newestEntries{}, err
	}
	defer a.limits.listings.Release(1)
	page := bus.Page{Size: min(limit, heldEntries), Since: since, Match: selected.has}
	found, err := a.Bus.NewestEntries(ctx, selected.filter, page)
	newest := newestEntries{Found: found}
	for limit -= len(found.Events); err == nil && limit > 0 && found.Before > 0; limit -= len(found.Events) {
		page.Before, page.Size = found.Before, min(limit, heldEntries)
		if found, err = a.Bus.NewestEntries(ctx, selected.filter, page); len(found.Events) > 0 {
			newest.Events, newest.more = found.Events, true
		}
	}
	return newest, err
}

var errEndReached = errors.New("the entries that were asked for have been sent")

func (a api) sendNewest(ctx context.Context, selected entrySelection, newest newestEntries, send func(*pb.Entry) error) error {
	for _, entry := range slices.Backward(entriesIn(newest.Found)) {
		if err := send(entry); err != nil {
			return err
		}
	}
	if !newest.more {
		return nil
	}
	reader, err := a.Bus.ReadLedger(ctx, selected.filter, newest.Events[0].Sequence, time.Time{})
	if err != nil {
		return err
	}
	defer reader.Close()
	context.AfterFunc(ctx, reader.Close)
	err = reader.CatchUp(ctx, func(message bus.Message) error {
		switch {
		case message.Sequence > newest.End:
			return errEndReached
		case selected.has(message.Event):
			return send(message.Data.(*pb.Entry))
		default:
			return nil
		}
	})
	if errors.Is(err, errEndReached) {
		return nil
	}
	return err
}

// Queue lists each command that is out, and each wait or hold that has no command to show it.
func (a api) Queue(ctx context.Context, request *pb.QueueRequest, stream *connect.ServerStream[pb.QueueResponse]) error {
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return err
	}
	outcomes := map[string]*pb.Outcome{}
	if err := bus.Scan(ctx, a.Bus, bus.Outcomes(request.GetCluster()), func(outcome *pb.Outcome) { outcomes[outcome.GetId()] = outcome }); err != nil {
		return err
	}
	pending := map[string][]*pb.Entry{}        // by case, which may be read twice if it changes meanwhile
	questions := map[string]answers.Question{} // by id
	if err := bus.Scan(ctx, a.Bus, bus.Cases(request.GetCluster()), func(decided *pb.Case) {
		if outcomes[ledger.SetAsideID(decided.GetCluster(), decided.GetKey().GetJob(), decided.GetKey().GetUid())] != nil {
			return // It waits for nothing, and `sexton dead list` has it.
		}
		listed := pendingIn(decided, outcomes)
		for _, question := range answers.Standing(decided) {
			questions[question.Shown.GetId()] = question
			isListed := slices.ContainsFunc(listed, func(entry *pb.Entry) bool { return entry.GetId() == question.Shown.GetId() })
			if question.Refused && request.GetWithRefused() && !isListed {
				listed = append(listed, question.Shown)
			}
		}
		pending[ledger.ID(decided.GetCluster(), decided.GetKey().GetJob(), decided.GetKey().GetUid())] = listed
	}); err != nil {
		return err
	}
	var entries []*pb.Entry
	for _, some := range pending {
		entries = append(entries, some...)
	}
	if rule := request.GetRule(); rule != "" {
		entries = slices.DeleteFunc(entries, func(entry *pb.Entry) bool { return !ledger.NamesRule(rule, entry.GetRules()...) })
	}
	for _, entry := range oldestFirst(entries) {
		question := questions[entry.GetId()]
		if err := stream.Send(&pb.QueueResponse{Entry: entry, AwaitsApproval: question.Held, Refused: question.Refused}); err != nil {
			return err
		}
	}
	return nil
}

func pendingIn(decided *pb.Case, outcomes map[string]*pb.Outcome) (entries []*pb.Entry) {
	for _, command := range decided.GetCommands() {
		switch outcome := outcomes[command.GetId()]; {
		case outcome == nil:
			entry := ledger.ForCommand(command, ledger.Say(ledger.Waiting, ledger.Queued, "waiting for a worker"))
			entry.Id, entry.Time = command.GetId(), command.GetDecided()
			entries = append(entries, entry)
		case !ledger.Final(outcome):
			entries = append(entries, outcome.GetEntry())
		}
	}
	for _, standing := range decided.GetStandings() {
		// Each question is listed under its own id, or an answer to the list would leave it out.
		shown := slices.ContainsFunc(entries, func(entry *pb.Entry) bool {
			return entry.GetReason() == standing.GetReason() && (standing.GetTicket() == "" || entry.GetId() == standing.GetId())
		})
		if result := standing.GetResult(); !shown && (result == ledger.Waiting || result == ledger.Held || standing.GetStuck()) {
			entries = append(entries, ledger.ForStanding(decided, standing))
		}
	}
	return entries
}

func oldestFirst(entries []*pb.Entry) []*pb.Entry {
	slices.SortFunc(entries, func(a, b *pb.Entry) int {
		return cmp.Or(a.GetTime().AsTime().Compare(b.GetTime().AsTime()), cmp.Compare(ledger.Describe(a.GetTarget()), ledger.Describe(b.GetTarget())))
	})
	return entries
}
