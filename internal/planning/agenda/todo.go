package agenda

import (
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
	cases dueCases
	// wholesale holds the keys whose UID is policy.Stored, policy.Everything or from policy.UnderRule, which expand turns
	// into cases.
	wholesale map[view.Key]struct{}
	timers    timers
	// unasked holds the groups that have had a case decided since their own limits were asked, in their turns.
	unasked []group
	// isLettingThrough is set while the cases that wait on limits are too many for one batch.
	isLettingThrough bool

	// outcomes holds the ids of the outcomes whose command may no longer be in its case. The value is true once the
	// outcome has been retained for long enough.
	outcomes map[string]bool
	// retained holds the outcomes of withdrawn commands that a worker may still look at, oldest first.
	retained []retainedOutcome
	// unreported is set when the rules' reports may be out of date.
	unreported bool

	// windowChanges is when a rule's window may next open or close. windowsKnown is unset after a change of the rules.
	windowChanges time.Time
	windowsKnown  bool

	// nextReview is when the policies that are policy.Nearsighted are next asked. It is zero if none needs that.
	nextReview time.Time
	// folded holds the ids of the answers that have become rulings.
	folded map[string]bool
	// unconverted is set if a refusal may be stored in the form of an earlier release.
	unconverted bool
	// observed is when the planner last saw the cluster.
	observed time.Time

	// faults holds the panics outside any case that have no dead letter yet, by the id that the letter will have.
	faults map[string]*ledger.Verdict
	// panicked holds the tasks that have had such a panic, so that each is logged once.
	panicked map[string]bool
}

func newTodo() *todo {
	return &todo{
		wholesale: map[view.Key]struct{}{},
		outcomes:  map[string]bool{},
		folded:    map[string]bool{},
		faults:    map[string]*ledger.Verdict{},
		panicked:  map[string]bool{},
	}
}

type retainedOutcome struct {
	id    string
	until time.Time
}

// toucher returns the function with which a job's policy puts its cases on the agenda.
func (t *todo) toucher(job *job.Definition) func(uid string) {
	return func(uid string) {
		key := view.Key{Job: job.Name, UID: uid}
		if _, isRule := policy.RuleIn(uid); isRule || uid == policy.Stored || uid == policy.Everything {
			t.wholesale[key] = struct{}{}
		} else {
			t.cases.add(key)
		}
	}
}

// addUnasked puts groups behind the unasked ones, unless they are among those.
func (t *todo) addUnasked(groups map[group]struct{}) {
	for _, in := range t.unasked {
		delete(groups, in)
	}
	t.unasked = append(t.unasked, slices.SortedFunc(maps.Keys(groups), compareGroups)...)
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

// followReviews has the candidates of nearsighted policies looked at again when that is due, or the clock has gone back.
func (t *todo) followReviews(jobs job.Table, cluster *view.Cluster, now time.Time) {
	left := t.nextReview.Sub(now)
	isDue := !t.nextReview.IsZero() && (left <= 0 || left > policy.ReviewEvery)
	next := t.nextReview
	if isDue || next.IsZero() {
		next = now.Add(policy.ReviewEvery)
	}
	t.nextReview = time.Time{}
	for _, job := range jobs {
		if nearsighted, is := job.Policy.(policy.Nearsighted); is && nearsighted.NeedsReviews(cluster) {
			t.nextReview = next
			if isDue {
				t.toucher(job)(policy.Everything)
			}
		}
	}
}

// earlier returns the earlier of two times, where the zero time stands for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// expand turns what was touched wholesale into single cases. It does that once, however many records asked for it.
func (a *Agenda) expand(cluster *view.Cluster) {
	t := a.todo(cluster)
	if len(t.wholesale) == 0 {
		return
	}
	isTouched := func(job, uid string) bool {
		_, touched := t.wholesale[view.Key{Job: job, UID: uid}]
		return touched
	}
	for _, job := range a.jobs {
		a.contain(cluster, "finding all "+job.Name+" cases", func() {
			if isTouched(job.Name, policy.Everything) {
				job.Policy.Candidates(cluster, t.toucher(job))
			}
			t.expandRules(cluster, job)
		})
	}
	for decided := range cluster.Cases() {
		key := view.KeyOf(decided.GetKey())
		if isTouched(key.Job, policy.Stored) || isTouched(key.Job, policy.Everything) || isTouched(key.Job, policy.UnderRule(key.Part())) {
			t.cases.add(key)
		}
	}
	clear(t.wholesale)
}

// expandRules touches the candidates of each of a job's rules that has been touched.
func (t *todo) expandRules(cluster *view.Cluster, job *job.Definition) {
	perRule, is := job.Policy.(policy.PerRule)
	if !is {
		return
	}
	for key := range t.wholesale {
		name, isRule := policy.RuleIn(key.UID)
		if rule := cluster.Rules.Named(job.RuleKind.Name, name); isRule && key.Job == job.Name && rule != nil {
			perRule.CandidatesOf(cluster, rule, t.toucher(job))
		}
	}
}

// next returns a case that has to be decided.
func (a *Agenda) next(cluster *view.Cluster) (key view.Key, found bool) {
	t := a.todo(cluster)
	if key, found = t.cases.next(); !found {
		a.expand(cluster)
		key, found = t.cases.next()
	}
	return key, found
}
