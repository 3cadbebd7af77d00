package watcher

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// observation is an object as a list or a watch has shown it once.
type observation struct {
	fact    *pb.Object
	removed bool
	// seen is when the watcher got the object.
	seen time.Time
	// live is set if a watch that had caught up brought the object, so that seen is also when it changed.
	live bool
	// edited is the API server's record of the last edit, in whole seconds.
	edited time.Time
	// pauses holds the pauses that a rule's status mirrors.
	pauses []*pb.Pause
}

func (r *reflector) observe(object runtime.Object, live bool) (observation, error) {
	fact, err := r.lens.Fact(object)
	if err != nil {
		return observation{}, err
	}
	facts.NoteSourceUses(fact, object, r.Secrets)
	// A fact that is too large for a message would end this term, and each one after it.
	if !r.Bus.Fits(fact) {
		facts.Outline(fact)
	}
	r.manager.discovery.noteController(fact.GetController())
	observed := observation{fact: fact, seen: time.Now(), live: live}
	if fact.GetRule() != nil {
		observed.pauses = mirroredPauses(object)
	}
	metadata, err := meta.Accessor(object)
	if err != nil {
		return observation{}, err
	}
	observed.edited = facts.LastEdit(metadata)
	return observed, nil
}

// isNews reports whether the observation tells of anything but an object's going.
func (o observation) isNews() bool { return !o.removed && !o.fact.GetDeleting() }

// dateOptIn returns when the opt-in fields changed. A change that happened unwatched is dated by the API server's record,
// unless that record is older than the change before it, since removing a field need not touch the record.
func (o observation) dateOptIn(before factSummary) time.Time {
	if o.live || o.edited.After(o.seen) || o.edited.Before(before.optInChanged.Truncate(time.Second)) {
		return o.seen
	}
	return o.edited
}

// dateContents notes in the fact when its contents last changed. Contents that are seen for the first time, or hashed
// with a new key, do not count as changed.
func (o observation) dateContents(before *pb.Contents) {
	now := o.fact.GetContents()
	if now == nil || before == nil {
		return
	}
	if now.GetHash() == before.GetHash() || now.GetKeyId() != before.GetKeyId() {
		now.Changed, now.Dated = before.GetChanged(), before.GetDated()
		return
	}
	now.Changed = timestamppb.New(o.seen)
	if o.live || !o.editDatesContents(before) {
		now.Dated = timestamppb.New(o.seen)
	} else {
		// The API server's record has whole seconds, so the edit was before the next one.
		now.Dated = timestamppb.New(o.edited.Add(time.Second))
	}
}

// editDatesContents reports whether the API server's record of the last edit can be that of the change of contents. The
// API server does not date the removal of a key, or any edit of an object that has no managed fields.
func (o observation) editDatesContents(before *pb.Contents) bool {
	keyRemoved := o.fact.GetContents().GetKeys() < before.GetKeys()
	editRecorded := o.edited.After(o.fact.GetCreated().AsTime())
	editIsOld := o.edited.Before(before.GetDated().AsTime().Add(-time.Second))
	return !keyRemoved && editRecorded && !editIsOld
}
