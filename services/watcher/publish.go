package watcher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// change is one sight of an object.
type change struct {
	fact    *pb.Object
	removed bool
	// seen is when, and live whether that was as it happened.
	seen time.Time
	live bool
	// edited is the API server's record of the last edit, to the second.
	edited time.Time
	// pauses are those that a rule's status mirrors.
	pauses []*pb.Pause
}

func (f *follower) observe(object runtime.Object, live bool) (change, error) {
	fact, err := f.lens.Fact(object)
	if err != nil {
		return change{}, err
	}
	if !f.Bus.Fits(fact) { // It would end this term, and each one after it.
		facts.Outline(fact)
	}
	seen := change{fact: fact, seen: time.Now(), live: live, edited: fact.GetCreated().AsTime()}
	if fact.GetRule() != nil {
		seen.pauses = mirroredPauses(object)
	}
	metadata, err := meta.Accessor(object)
	if err != nil {
		return change{}, err
	}
	for _, fields := range metadata.GetManagedFields() {
		if fields.Subresource == "" && fields.Time != nil && fields.Time.After(seen.edited) {
			seen.edited = fields.Time.Time
		}
	}
	return seen, nil
}

// optInChanged dates a change of the opt-in fields. One that happened unwatched is dated by the API server's record,
// unless that record is older than the change before: removing a field need not touch it.
func (c change) optInChanged(before known) time.Time {
	if c.live || c.edited.After(c.seen) || c.edited.Before(before.optInChanged.Truncate(time.Second)) {
		return c.seen
	}
	return c.edited
}

// dateContents notes when the contents last changed. What is first seen, or first hashed with a key, has not.
func (c change) dateContents(before *pb.Contents) {
	switch now := c.fact.GetContents(); {
	case now == nil || before == nil:
	case now.GetHash() == before.GetHash() || now.GetKeyId() != before.GetKeyId():
		now.Changed, now.Dated = before.GetChanged(), before.GetDated()
	// The API server does not date the removal of a key, or any edit of an object that has no managed fields.
	case c.live || now.GetKeys() < before.GetKeys() || !c.edited.After(c.fact.GetCreated().AsTime()) || c.edited.Before(before.GetDated().AsTime().Add(-time.Second)):
		now.Changed, now.Dated = timestamppb.New(c.seen), timestamppb.New(c.seen)
	default: // the API server's record has whole seconds
		now.Changed, now.Dated = timestamppb.New(c.seen), timestamppb.New(c.edited.Add(time.Second))
	}
}

// publish stores the changes that touch a fact.
func (f *follower) publish(ctx context.Context, changes []change) error {
	var events []bus.Event
	for _, c := range changes {
		uid := c.fact.GetRef().GetUid()
		before, isKnown := f.known[uid]
		// Of a kind such as ConfigMap, the rules may need only a few.
		if c.removed || !f.task.all && len(c.fact.GetFields()) == 0 && c.fact.GetContents() == nil && !remember(c.fact).pinned && !before.orphaning {
			if f.keep(uid, nil); isKnown {
				events = append(events, bus.Event{Data: &pb.Removed{Cluster: f.Cluster.Name, Record: &pb.Removed_Object{Object: c.fact.GetRef()}}})
			}
			continue
		}
		c.fact.Orphaning = c.fact.GetOrphaning() || before.orphaning
		now := remember(c.fact)
		if isKnown && now.whole == before.whole {
			before.version = now.version
			f.keep(uid, &before)
			continue
		}
		if !isKnown && len(c.pauses) > 0 {
			if err := f.term.Persist(ctx, func() error { return f.restoreMirrored(ctx, c.fact.GetRef(), c.pauses) }); err != nil {
				return busError{err}
			}
		}
		if now.fieldsVersion = before.fieldsVersion; now.fields != before.fields {
			now.fieldsVersion = c.fact.GetResourceVersion()
		}
		c.fact.FieldsVersion = now.fieldsVersion
		c.dateContents(before.contents)
		if now.optInChanged = before.optInChanged; !isKnown || now.optIn != before.optIn {
			now.optInChanged = c.optInChanged(before)
		}
		c.fact.OptInChanged = timestamppb.New(now.optInChanged)
		f.keep(uid, &now)
		events = append(events, bus.Event{Data: c.fact})
	}
	events = lastOfEach(events)
	if err := f.term.Put(ctx, events...); err != nil {
		return busError{err}
	}
	published.WithLabelValues(f.Cluster.Name, f.key).Add(float64(len(events)))
	if rules.IsKind(f.key) {
		f.rulesChanged(f.rules, events...)
	}
	return nil
}

// lastOfEach drops the records that a later one replaces, as the stream would.
func lastOfEach(events []bus.Event) []bus.Event {
	uidOf := func(event bus.Event) string {
		fact, _ := event.Data.(*pb.Object)
		removed, _ := event.Data.(*pb.Removed)
		return cmp.Or(fact.GetRef(), removed.GetObject()).GetUid()
	}
	last := map[string]proto.Message{}
	for _, event := range events {
		last[uidOf(event)] = event.Data
	}
	return slices.DeleteFunc(events, func(event bus.Event) bool { return last[uidOf(event)] != event.Data })
}

// removeAllBut publishes the deletions that happened unwatched.
func (f *follower) removeAllBut(ctx context.Context, listed map[string]bool) error {
	var gone []change
	for uid := range f.known {
		if !listed[uid] {
			gone = append(gone, change{fact: &pb.Object{Ref: &pb.Ref{ApiVersion: f.task.kind.APIVersion, Kind: f.task.kind.Name, Uid: uid}}, removed: true})
		}
	}
	defer f.listed.Store(true)
	return f.publish(ctx, gone)
}
