package watcher

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// publish stores, in one write, the observations that change what the state stream has.
func (r *reflector) publish(ctx context.Context, observations []observation) error {
	var events []bus.Event
	for _, observed := range observations {
		record, err := r.apply(ctx, observed)
		if err != nil {
			return err
		}
		if record != nil {
			events = append(events, bus.Event{Data: record})
		}
	}
	events = lastOfEach(events)
	if err := r.manager.term.Put(ctx, events...); err != nil {
		return busError{err}
	}
	publishedCounter.WithLabelValues(r.Cluster.Name, r.key).Add(float64(len(events)))
	if rules.IsKind(r.key) {
		r.manager.updateRules(r.manager.localRules, events...)
	}
	return nil
}

// apply brings an object's summary up to date. It returns the fact or the removal to publish, or nil if there is no news.
func (r *reflector) apply(ctx context.Context, observed observation) (proto.Message, error) {
	fact := observed.fact
	uid := fact.GetRef().GetUid()
	before, isPublished := r.summaries[uid]
	if observed.removed || !r.needsFact(fact, before) {
		r.setSummary(uid, nil)
		if !isPublished {
			return nil, nil
		}
		return r.removalOf(fact.GetRef(), before), nil
	}
	// The object soon loses the finalizer that shows an orphan delete, so the fact has to remember it.
	fact.Orphaning = fact.GetOrphaning() || before.orphanDelete
	now := summarize(fact)
	if isPublished && now.factHash == before.factHash {
		before.version = now.version
		r.setSummary(uid, &before)
		return nil, nil
	}
	if !isPublished && len(observed.pauses) > 0 {
		restore := func() error { return r.restoreMirroredPauses(ctx, fact.GetRef(), observed.pauses) }
		if err := r.manager.term.Retry(ctx, restore); err != nil {
			return nil, busError{err}
		}
	}

	now.fieldsVersion = before.fieldsVersion
	if now.fieldsHash != before.fieldsHash {
		now.fieldsVersion = fact.GetResourceVersion()
	}
	fact.FieldsVersion = now.fieldsVersion

	observed.dateContents(before.contents)
	sourcekeys.NoteEdits(before.contents, fact.GetContents())

	now.optInChanged = before.optInChanged
	if !isPublished || now.optInHash != before.optInHash {
		now.optInChanged = observed.dateOptIn(before)
	}
	fact.OptInChanged = timestamppb.New(now.optInChanged)
	r.noteEnded(fact, before)
	now.holding = holdingOf(fact)

	r.setSummary(uid, &now)
	return fact, nil
}

// needsFact reports whether an object belongs in the state. Of a kind such as ConfigMap, the rules may need only a few.
func (r *reflector) needsFact(fact *pb.Object, before factSummary) bool {
	isRead := r.spec.AllObjects || len(fact.GetFields()) > 0 || fact.GetContents() != nil
	return isRead || keepsWatch(fact) || before.orphanDelete
}

// lastOfEach drops the records that a later one about the same object replaces, as the stream would.
func lastOfEach(events []bus.Event) []bus.Event {
	last := map[string]proto.Message{}
	for _, event := range events {
		last[uidOf(event)] = event.Data
	}
	return slices.DeleteFunc(events, func(event bus.Event) bool { return last[uidOf(event)] != event.Data })
}

// uidOf returns the UID of the object that a fact or a removal is about.
func uidOf(event bus.Event) string {
	if removal, isRemoval := event.Data.(*pb.Removed); isRemoval {
		return removal.GetObject().GetUid()
	}
	fact, _ := event.Data.(*pb.Object)
	return fact.GetRef().GetUid()
}

// removeAllBut publishes the removal of each fact whose UID is not listed. After a list, those are the deletions that
// happened unwatched.
func (r *reflector) removeAllBut(ctx context.Context, listedUIDs map[string]bool) error {
	var removals []observation
	for uid := range r.summaries {
		if !listedUIDs[uid] {
			ref := &pb.Ref{ApiVersion: r.spec.Kind.APIVersion, Kind: r.spec.Kind.Name, Uid: uid}
			removals = append(removals, observation{fact: &pb.Object{Ref: ref}, removed: true})
		}
	}
	defer r.manager.requestReconcile() // Other kinds may be waiting for this list.
	defer r.listed.Store(true)
	return r.publish(ctx, removals)
}
