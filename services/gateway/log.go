package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/team"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Log streams the ledger, oldest first, and may go on to follow it.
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
	send := func(entry *pb.Entry) error { return stream.Send(&pb.LogResponse{Entry: entry}) }
	err = a.sendLog(ctx, request, selected, since, send)
	if errors.Is(err, context.Canceled) {
		return errors.New("the gateway is shutting down")
	}
	return err
}

// checkLedgerOf is checkCluster, but it also accepts a cluster that has been forgotten, since its ledger stays.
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
	team    team.Filter
	// namespaces has the one name or glob that was asked for, if any.
	namespaces namespaces.Set
}

func (a api) selectEntries(ctx context.Context, filter bus.LedgerFilter, rule string) (entrySelection, error) {
	filter.WithUntargeted = filter.Name == ""
	filter.WithNamespaceItself = filter.Name == "" || filter.Name == filter.Namespace
	var asked namespaces.Set
	if filter.Namespace != "" {
		asked = namespaces.Set{filter.Namespace}
	}
	if strings.Contains(filter.Namespace, "*") { // The index has only whole names.
		filter.Namespace = ""
	}
	hasRule, err := a.visibleRules(ctx)
	return entrySelection{filter: filter, rule: rule, hasRule: hasRule, team: teamOf(ctx), namespaces: asked}, err
}

// has reports whether an event that the filter has found is selected. A pause is in the ledger of each cluster, namespace
// and rule that it may cover.
func (s entrySelection) has(event bus.Event) bool {
	entry, ok := event.Data.(*pb.Entry)
	if !ok || s.team.Entry(entry) == nil {
		return false
	}
	ofRule := s.rule == "" || ledger.NamesRule(s.rule, entry.GetRules()...)
	if pauses.IsEntry(entry) {
		scope := pauses.ScopeOf(entry)
		isOfKnownRule := ofRule && (scope.GetCluster() != "" || s.hasRule(scope.GetRule()))
		return s.namespaces.Overlaps(scope.GetNamespaces()) && (scope.GetRule() == "" || isOfKnownRule)
	}
	inCluster := s.filter.Cluster == "" || s.filter.Cluster == entry.GetCluster() || entry.GetAction() == ledger.Notify
	return ofRule && inCluster && s.namespaces.HasObject(entry.GetTarget())
}

// sendLog sends the newest entries if the request has a limit, and otherwise all. It then follows the ledger if asked to.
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
	context.AfterFunc(ctx, reader.Close) // This frees the reader at once, while a send may still be stuck.
	take := func(message bus.Message) error {
		if !selected.has(message.Event) {
			return nil
		}
		return send(message.Data.(*pb.Entry))
	}
	err = reader.CatchUp(ctx, take)
	for err == nil && request.GetFollow() {
		var message bus.Message
		if message, err = reader.Next(ctx); err == nil {
			err = take(message)
		}
	}
	return err
}

// bufferedEntries is how many entries a call holds at once, whatever its limit.
const bufferedEntries = 200

// newestEntries is the end of a ledger. It holds the oldest of the entries, and the rest are read again as they are sent.
type newestEntries struct {
	bus.Found
	// more is set if there are newer entries than those that it holds.
	more bool
}

// findNewest pages back through the ledger until it has passed limit entries, and keeps only the last page.
func (a api) findNewest(ctx context.Context, selected entrySelection, since time.Time, limit int) (newestEntries, error) {
	if err := a.limits.listings.Acquire(ctx, 1); err != nil {
		return newestEntries{}, err
	}
	defer a.limits.listings.Release(1)
	page := bus.Page{Size: min(limit, bufferedEntries), Since: since, Match: selected.has}
	found, err := a.Bus.NewestEntries(ctx, selected.filter, page)
	newest := newestEntries{Found: found}
	remaining := limit - len(found.Events)
	for err == nil && remaining > 0 && found.Before > 0 {
		page.Before = found.Before
		page.Size = min(remaining, bufferedEntries)
		found, err = a.Bus.NewestEntries(ctx, selected.filter, page)
		if len(found.Events) > 0 {
			newest.Events = found.Events
			newest.more = true
		}
		remaining -= len(found.Events)
	}
	return newest, err
}

var errEndReached = errors.New("the entries that were asked for have been sent")

// sendNewest sends the page that findNewest has kept, and then reads on from there to where the ledger ended.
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

// oldestFirst sorts entries in place, and returns them.
func oldestFirst(entries []*pb.Entry) []*pb.Entry {
	ledger.SortOldestFirst(entries)
	return entries
}
