package view

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Key identifies a case within its cluster.
type Key struct {
	Job, UID string
}

// KeyOf converts a stored key.
func KeyOf(key *pb.CaseKey) Key { return Key{Job: key.GetJob(), UID: key.GetUid()} }

// Proto converts a key for storing.
func (k Key) Proto() *pb.CaseKey { return &pb.CaseKey{Job: k.Job, Uid: k.UID} }

// CaseID returns the UID of a key for a job that has several cases about one object. The part tells them apart.
func CaseID(objectUID, part string) string { return objectUID + "/" + part }

// Part returns what CaseID was given besides the object's UID, or "".
func (k Key) Part() string {
	_, part, _ := strings.Cut(k.UID, "/")
	return part
}

// ObjectUID returns the UID of the object that the case is about.
func (k Key) ObjectUID() string {
	uid, _, _ := strings.Cut(k.UID, "/")
	return uid
}

// IsTracked reports whether a case has at most one command at a time, and a memory of its last one. The stored name
// of that memory is Errand.
func IsTracked(decided *pb.Case) bool { return decided.GetErrand() != nil }

// TrackedAction returns the action that such a case is about, or "" for any other case.
func TrackedAction(decided *pb.Case) string { return decided.GetErrand().GetAction() }

// decisions indexes a cluster's cases. Limits are counted from here, so they hold across a change of planner.
type decisions struct {
	cases        map[Key]*pb.Case
	outcomes     map[string]*pb.Outcome
	occupants    index[*pb.Case]        // by limit
	waiters      index[*pb.Case]        // by limit
	stalled      index[*pb.Case]        // by push
	tracking     index[*pb.Case]        // by tag
	inRepository index[*pb.Case]        // by the repositories of its tracks
	staged       index[*pb.Case]        // by repository
	budgets      map[string]*RuleBudget // by the rule's KIND/NAME
	watching     index[*pb.Case]        // by tag, and shared by all clusters
	// parted holds the keys that have a part, by the UID of their object.
	parted map[string][]Key
	// deadLetters holds the outcomes that set a case aside.
	deadLetters map[Key]*pb.Outcome
	// succeeded holds the ids of the outcomes that say that a delete is done.
	succeeded map[Key]string
	// troubled holds the cases that have a failing look-up or a problem with their pins at admission.
	troubled map[*pb.Case]struct{}
	// inGrace counts the cases whose grace is running.
	inGrace int
}

func newDecisions(watching index[*pb.Case]) decisions {
	return decisions{
		cases:        map[Key]*pb.Case{},
		outcomes:     map[string]*pb.Outcome{},
		occupants:    index[*pb.Case]{},
		waiters:      index[*pb.Case]{},
		stalled:      index[*pb.Case]{},
		tracking:     index[*pb.Case]{},
		inRepository: index[*pb.Case]{},
		staged:       index[*pb.Case]{},
		budgets:      map[string]*RuleBudget{},
		watching:     watching,
		parted:       map[string][]Key{},
		deadLetters:  map[Key]*pb.Outcome{},
		succeeded:    map[Key]string{},
		troubled:     map[*pb.Case]struct{}{},
	}
}

func (d *decisions) setCase(key Key, decided *pb.Case) {
	old := d.cases[key]
	if old != nil {
		d.indexCase(old, false)
		delete(d.cases, key)
	}
	if key.Part() != "" && (old == nil) != (decided == nil) {
		d.indexPart(key, decided != nil)
	}
	if decided != nil {
		d.cases[key] = decided
		d.indexCase(decided, true)
	}
}

func (d *decisions) indexPart(key Key, present bool) {
	uid := key.ObjectUID()
	if present {
		d.parted[uid] = append(d.parted[uid], key)
		return
	}
	d.parted[uid] = slices.DeleteFunc(d.parted[uid], func(listed Key) bool { return listed == key })
	if len(d.parted[uid]) == 0 {
		delete(d.parted, uid)
	}
}

// PartsOf returns the keys from CaseID of the cases about an object, in no order.
func (d *decisions) PartsOf(uid string) []Key { return d.parted[uid] }

func (d *decisions) indexCase(decided *pb.Case, present bool) {
	for _, limit := range decided.GetOccupies() {
		d.occupants.set(limit, decided, present)
	}
	d.indexDelete(decided, present)
	d.indexTroubles(decided, present)
	d.waiters.set(decided.GetAwaits(), decided, present)
	for _, track := range Tracks(decided) {
		d.tracking.set(track.GetImage(), decided, present)
		for _, repository := range Repositories(track) {
			d.inRepository.set(repository, decided, present)
		}
	}
	for _, repository := range decided.GetStaged() {
		d.staged.set(repository, decided, present)
	}
	for _, watch := range decided.GetWatches() {
		d.watching.set(watch.GetImage(), decided, present)
	}
	for _, push := range StalledPushes(decided) {
		d.stalled.set(pushes.Key(push), decided, present)
	}
}

// Case returns a case, or nil.
func (d *decisions) Case(key Key) *pb.Case { return d.cases[key] }

// Cases returns every case, in no order.
func (d *decisions) Cases() iter.Seq[*pb.Case] { return maps.Values(d.cases) }

// Outcome returns the latest outcome of a command, or nil.
func (d *decisions) Outcome(id string) *pb.Outcome { return d.outcomes[id] }

// HasDeleted reports whether an outcome says that a case's delete is done. Its command may have been withdrawn by then.
func (d *decisions) HasDeleted(key Key) bool { return d.succeeded[key] != "" }

// Outcomes returns every outcome, in no order.
func (d *decisions) Outcomes() iter.Seq[*pb.Outcome] { return maps.Values(d.outcomes) }

// Occupied counts the cases that count against a concurrency limit.
func (d *decisions) Occupied(limit string) int { return len(d.occupants[limit]) }

// Occupants returns those cases, in no order.
func (d *decisions) Occupants(limit string) iter.Seq[*pb.Case] { return maps.Keys(d.occupants[limit]) }

// Waiters returns the cases that wait for a place under a limit, in no order.
func (d *decisions) Waiters(limit string) iter.Seq[*pb.Case] { return maps.Keys(d.waiters[limit]) }

// Awaited returns the limits that some case waits for, in no order.
func (d *decisions) Awaited() iter.Seq[string] { return maps.Keys(d.waiters) }

// TrackingIn returns the cases that follow any tag of a repository, or its versions, in no order.
func (d *decisions) TrackingIn(repository string) iter.Seq[*pb.Case] {
	return maps.Keys(d.inRepository[repository])
}

// Staged returns the cases that go by an earlier stage for a push to a repository, in no order.
func (d *decisions) Staged(repository string) iter.Seq[*pb.Case] {
	return maps.Keys(d.staged[repository])
}

// StagedRepositories returns the repositories for which there are such cases, in no order.
func (d *decisions) StagedRepositories() iter.Seq[string] { return maps.Keys(d.staged) }

// HasStaged reports whether there are any.
func (d *decisions) HasStaged() bool { return len(d.staged) > 0 }

// Tracking returns the cases that follow a fully qualified tag, or the versions of a repository, in no order. It finds those
// that have no pods too.
func (d *decisions) Tracking(tag string) iter.Seq[*pb.Case] { return maps.Keys(d.tracking[tag]) }

// Stalled returns the cases in which a push has stalled, in no order.
func (d *decisions) Stalled(push *pb.Push) iter.Seq[*pb.Case] {
	return maps.Keys(d.stalled[pushes.Key(push)])
}
