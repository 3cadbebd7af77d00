package agenda

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
)

// todo is what is left to decide in one cluster.
type todo struct {
	cases map[view.Key]struct{}
	// round holds those of them that are being worked through.
	round []view.Key
	// sweeping holds the keys whose UID is policy.Stored or policy.Everything.
	sweeping map[view.Key]struct{}
	timers   timers
	// outcomes may belong to commands that no case lists. Those that are true have lingered long enough.
	outcomes  map[string]bool
	lingering []lingeringOutcome
	// unreported is set when the rules' reports may be out of date.
	unreported bool
	// windowChanges is when a rule's window may next open or close. windowsKnown is unset after a change of the rules.
	windowChanges time.Time
	windowsKnown  bool
	// folded holds the ids of the answers that have become rulings. unconverted is set if a refusal may be in an old form.
	folded      map[string]bool
	unconverted bool
	// observed is when the planner last saw the cluster.
	observed time.Time
	// faults holds the panics outside any case that have no dead letter yet, by its id. panicked holds all doings that had one.
	faults   map[string]*ledger.Verdict
	panicked map[string]bool
}

type lingeringOutcome struct {
	id    string
	until time.Time
}

func (t *todo) toucher(job *job.Definition) func(uid string) {
	return func(uid string) {
		if key := (view.Key{Job: job.Name, UID: uid}); uid == policy.Stored || uid == policy.Everything {
			t.sweeping[key] = struct{}{}
		} else {
			t.cases[key] = struct{}{}
		}
	}
}

// followWindows has every case decided again when a window opens or closes.
func (t *todo) followWindows(jobs job.Table, cluster *view.Cluster, now time.Time) {
	if !t.windowChanges.IsZero() && !now.Before(t.windowChanges) {
		for _, job := range jobs {
			t.toucher(job)(policy.Stored)
		}
	} else if t.windowsKnown {
		return
	}
	t.windowChanges, t.windowsKnown = time.Time{}, true
	for _, rule := range cluster.Rules.All() {
		if rule.Window != nil {
			if _, until := rule.Window.At(cluster.ClusterTime(now)); !until.IsZero() {
				t.windowChanges = earlier(t.windowChanges, until.Add(cluster.Skew))
			}
		}
	}
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// expand spells out what was touched wholesale: once, however many records asked for it.
func (a *Agenda) expand(cluster *view.Cluster) {
	t := a.todo(cluster)
	for key := range t.sweeping {
		if job := a.jobOf(key); key.UID == policy.Everything {
			a.contain(cluster, "finding all "+job.Name+" cases", func() { job.Policy.Candidates(cluster, t.toucher(job)) })
		}
		for decided := range cluster.Cases() {
			if decided.GetKey().GetJob() == key.Job {
				t.cases[view.KeyOf(decided.GetKey())] = struct{}{}
			}
		}
	}
	clear(t.sweeping)
}

// next returns a case that has to be decided, in an order that depends only on which they are.
func (a *Agenda) next(cluster *view.Cluster) (key view.Key, found bool) {
	t := a.todo(cluster)
	for {
		if len(t.round) == 0 {
			a.expand(cluster)
			t.round = slices.SortedFunc(maps.Keys(t.cases), func(a, b view.Key) int { return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.UID, b.UID)) })
		}
		if len(t.round) == 0 {
			t.cases, t.round = map[view.Key]struct{}{}, nil // a map does not shrink
			return view.Key{}, false
		}
		key, t.round = t.round[0], t.round[1:]
		if _, due := t.cases[key]; due {
			return key, true
		}
	}
}
