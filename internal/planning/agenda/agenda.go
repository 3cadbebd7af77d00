// Package agenda runs the policies over a view: it knows which cases a record or the clock may have changed, and
// decides only those. It does no I/O, so the same records and times always give the same decisions.
package agenda

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// batchSize is about how many records one call of Decide returns, so that the first commands of a large push do not
// wait for the last.
const batchSize = 250

// unblockedBatchSize is larger, since each call costs a job a look at all that wait.
const unblockedBatchSize = 2000

// Agenda is a view, and what is left to decide in it. It is not safe for concurrent use.
type Agenda struct {
	View *view.View
	// MaxRecord is how many bytes a case may have. A larger one becomes a dead letter.
	MaxRecord int
	// OnPanic, if set, is told of a panic in a policy, which then becomes a dead letter. Otherwise it goes on to the caller.
	OnPanic func(cause any, stack []byte)
	// ChecksSettled is for tests. It has the agenda panic if a policy is wrong about Decision.Settled.
	ChecksSettled bool

	jobs  job.Table
	todos map[*view.Cluster]*todo
	// scratch is for encoding cases, to see that they fit.
	scratch []byte
}

// New returns an empty agenda for some jobs.
func New(jobs job.Table, dryRun bool) *Agenda {
	a := &Agenda{View: jobs.NewView(), jobs: jobs, MaxRecord: defaultMaxRecord, todos: map[*view.Cluster]*todo{}}
	a.View.DryRun = dryRun
	return a
}

func (a *Agenda) todo(cluster *view.Cluster) *todo {
	if a.todos[cluster] == nil {
		a.todos[cluster] = newTodo()
	}
	return a.todos[cluster]
}

// Apply folds a record into the view, and puts the cases that it may change on the agenda.
func (a *Agenda) Apply(record proto.Message) {
	for _, cluster := range a.View.Concerned(record) {
		for _, job := range a.jobs {
			a.touchAffected(cluster, job, func(touch func(string)) { job.Policy.Affected(cluster, record, touch) })
		}
		a.noteUpkeep(a.todo(cluster), record)
		a.tellDependents(cluster, record)
	}
	a.Load(record)
}

// noteUpkeep notes what a record leaves for the agenda itself to do.
func (a *Agenda) noteUpkeep(todo *todo, record proto.Message) {
	if outcome, _ := record.(*pb.Outcome); outcome.GetCaseKey() != nil {
		todo.outcomes[outcome.GetId()] = false
		if key := view.KeyOf(outcome.GetCaseKey()); ledger.SetsAside(outcome) && a.jobOf(key) != nil {
			todo.cases.add(key)
		}
	}
	object, _ := record.(*pb.Object)
	if object.GetPod() == nil { // A pod changes a report only by changing a case.
		todo.unreported = true
	}
	if object.GetRule() != nil {
		todo.windowsKnown = false
	}
	if answers.NeedsConversion(record) {
		todo.unconverted = true
	}
}

// Load folds a record into the view alone.
func (a *Agenda) Load(record proto.Message) {
	concerned := a.View.Concerned(record)
	if len(concerned) == 0 {
		a.View.Apply(record)
		return
	}
	a.contain(concerned[len(concerned)-1], "reading a record", func() { a.View.Apply(record) })
}

// touchAffected has a job find the cases that a record may change. If it cannot tell, that is all of them.
func (a *Agenda) touchAffected(cluster *view.Cluster, job *job.Definition, find func(touch func(uid string))) {
	touch := a.todo(cluster).toucher(job)
	if !a.contain(cluster, "finding the "+job.Name+" cases that a record changes", func() { find(touch) }) {
		touch(policy.Everything)
	}
}

// tellDependents touches the cases in other clusters that rest on a record of this one.
func (a *Agenda) tellDependents(source *view.Cluster, record proto.Message) {
	for cluster := range source.Dependents() {
		todo := a.todo(cluster)
		for _, job := range a.jobs {
			if remote, ok := job.Policy.(policy.Remote); ok {
				a.touchAffected(cluster, job, func(touch func(string)) { remote.AffectedFrom(cluster, source, record, touch) })
			}
		}
		if object, isObject := record.(*pb.Object); !isObject || object.GetRule() != nil {
			todo.unreported = true
		}
	}
}

// Hear sets whether a cluster's watcher is alive, which other clusters' rules may depend on.
func (a *Agenda) Hear(cluster *view.Cluster, presence view.Presence) {
	if cluster.Presence != presence {
		cluster.Presence = presence
		a.tellDependents(cluster, &pb.Cluster{Name: cluster.Name})
	}
}

// jobOf returns nil for a job of a later release, whose cases are left as they are.
func (a *Agenda) jobOf(key view.Key) *job.Definition {
	definition, _ := a.jobs.Named(key.Job) // The only error is that it is unknown.
	return definition
}

// Review puts every case on the agenda. A standby only loads records, and calls this when it takes over.
func (a *Agenda) Review() {
	for _, cluster := range a.View.Clusters() {
		a.todo(cluster).unconverted = true
		if cluster.State != nil { // Otherwise the state has yet to come, and its arrival does the same.
			a.Apply(cluster.State)
		}
		for _, outcome := range slices.Collect(cluster.Outcomes()) {
			a.Apply(outcome)
		}
	}
}

// Decide decides the cases of a cluster that are due. Call it until the batch is empty.
func (a *Agenda) Decide(cluster *view.Cluster, now time.Time) *Batch {
	wasInGrace := cluster.InGrace()
	batch := &Batch{cases: map[view.Key]int{}}
	a.contain(cluster, "deciding for the cluster", func() { a.decide(cluster, now, batch) })
	batch.keepRelisted(cluster)
	a.reportFaults(cluster, now, batch)
	if !wasInGrace && cluster.InGrace() {
		a.markFirstGrace(cluster, batch)
	}
	return batch
}

func (a *Agenda) decide(cluster *view.Cluster, now time.Time, batch *Batch) {
	todo := a.todo(cluster)
	a.View.Now = now
	if a.foldAnswer(cluster, now, batch) {
		return
	}
	todo.followWindows(a.jobs, cluster, now)
	todo.followReviews(a.jobs, cluster, now)
	for _, key := range todo.timers.due(now) {
		todo.cases.add(key)
	}
	isUpToDate := a.decideDue(cluster, now, batch)
	if !isUpToDate || todo.isLettingThrough {
		a.askBrakes(cluster, now, batch)
	}
	// Limits are asked only once every case that counts against them is up to date.
	if !isUpToDate {
		return
	}
	todo.isLettingThrough = true
	for _, job := range a.jobs {
		a.decideUnblocked(cluster, job, job.Policy.Unblocked(cluster, now), now, batch)
		if batch.changes >= unblockedBatchSize {
			return
		}
	}
	todo.isLettingThrough, todo.unasked = false, nil
	a.clearOutcomes(cluster, now, batch)
	a.clearAnswers(cluster, batch)
}

// decideDue decides cases until the batch is full, and reports whether it has come to their end before that.
func (a *Agenda) decideDue(cluster *view.Cluster, now time.Time, batch *Batch) (isDone bool) {
	a.expand(cluster)
	decided := map[group]struct{}{}
	defer a.todo(cluster).addUnasked(decided)
	for key, found := a.next(cluster); found; key, found = a.next(cluster) {
		a.decideCase(cluster, key, func() policy.Decision { return a.jobOf(key).Policy.Decide(cluster, key.UID, now) }, now, batch)
		decided[groupOf(key)] = struct{}{}
		if batch.changes >= batchSize {
			return false
		}
	}
	return true
}

// askBrakes has a rule whose own cases are up to date not wait for the flood of another, since no other counts against its brake.
// A rule that still has cases due is passed over, and is among the unasked again once those are decided.
func (a *Agenda) askBrakes(cluster *view.Cluster, now time.Time, batch *Batch) {
	todo := a.todo(cluster)
	for len(todo.unasked) > 0 && batch.changes < unblockedBatchSize {
		in := todo.unasked[0]
		todo.unasked = todo.unasked[1:]
		a.expand(cluster) // What was touched wholesale may include cases of this rule.
		job := a.jobOf(view.Key{Job: in.job})
		if perRule, is := job.Policy.(policy.PerRule); is && !todo.cases.hasAnyOf(in) {
			a.decideUnblocked(cluster, job, perRule.UnblockedUnder(cluster, in.part, now), now, batch)
		}
	}
}

func (a *Agenda) decideUnblocked(cluster *view.Cluster, job *job.Definition, turns policy.Turns, now time.Time, batch *Batch) {
	if batch.changes >= unblockedBatchSize { // Even the first of the turns costs a look at all that wait.
		return
	}
	a.contain(cluster, "finding the "+job.Name+" cases whose turn it is", func() {
		for uid, decide := range turns {
			if batch.changes >= unblockedBatchSize {
				return
			}
			a.decideCase(cluster, view.Key{Job: job.Name, UID: uid}, decide, now, batch)
		}
	})
}

// NextWake returns when a cluster next has a case due, or the zero time.
func (a *Agenda) NextWake(cluster *view.Cluster) time.Time {
	todo := a.todo(cluster)
	return earlier(todo.timers.next(), earlier(todo.windowChanges, todo.nextReview))
}

// NextWakeOf is NextWake for some cases and for windows. If none of those has a time, it is NextWake.
func (a *Agenda) NextWakeOf(cluster *view.Cluster, keys []view.Key) time.Time {
	todo := a.todo(cluster)
	next := todo.windowChanges
	for _, key := range keys {
		if timer := todo.timers.byKey[key]; timer != nil {
			next = earlier(next, timer.at)
		}
	}
	if next.IsZero() {
		return a.NextWake(cluster)
	}
	return next
}

// Unfinished returns a cluster's commands that should be in a queue, oldest first. Deletes of one age are in the order of their
// rule's kinds, as they were issued.
func Unfinished(cluster *view.Cluster) []*pb.Command {
	var commands []*pb.Command
	ranks := map[*pb.Command]int{}
	for decided := range cluster.Cases() {
		for _, command := range decided.GetCommands() {
			if !ledger.Final(cluster.Outcome(command.GetId())) {
				commands = append(commands, command)
				ranks[command] = rankOf(cluster, command)
			}
		}
	}
	slices.SortFunc(commands, func(a, b *pb.Command) int {
		if byAge := a.GetDecided().AsTime().Compare(b.GetDecided().AsTime()); byAge != 0 {
			return byAge
		}
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(a.GetId(), b.GetId()))
	})
	return commands
}

// rankOf returns the place of a command's target among the kinds of its rule, or 0 if that is no rule which deletes.
func rankOf(cluster *view.Cluster, command *pb.Command) int {
	for _, ref := range command.GetRules() {
		if rule := rules.As[rules.Braked](cluster.Rules.Named(ref.GetKind(), ref.GetName())); rule != nil {
			return rule.Brake().Rank(command.GetTarget())
		}
	}
	return 0
}
