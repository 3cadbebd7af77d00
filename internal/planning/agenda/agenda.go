// Package agenda runs the policies over a view: it knows which cases a record or the clock may have changed, and
// decides only those. It does no I/O, so the same records and times always give the same decisions.
package agenda

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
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
		a.todos[cluster] = &todo{
			cases: map[view.Key]struct{}{}, sweeping: map[view.Key]struct{}{}, outcomes: map[string]bool{}, folded: map[string]bool{},
			faults: map[string]*ledger.Verdict{}, panicked: map[string]bool{},
		}
	}
	return a.todos[cluster]
}

// Apply folds a record into the view.
func (a *Agenda) Apply(record proto.Message) {
	for _, cluster := range a.View.Concerned(record) {
		todo := a.todo(cluster)
		for _, job := range a.jobs {
			a.touchAffected(cluster, job, func(touch func(string)) { job.Policy.Affected(cluster, record, touch) })
		}
		if outcome, ok := record.(*pb.Outcome); ok && outcome.GetCaseKey() != nil {
			todo.outcomes[outcome.GetId()] = false
			if key := view.KeyOf(outcome.GetCaseKey()); ledger.SetsAside(outcome) && a.jobOf(key) != nil {
				todo.cases[key] = struct{}{}
			}
		}
		if object, ok := record.(*pb.Object); !ok || object.GetPod() == nil {
			todo.unreported = true
		}
		if object, ok := record.(*pb.Object); ok && object.GetRule() != nil {
			todo.windowsKnown = false
		}
		todo.unconverted = todo.unconverted || answers.NeedsConversion(record)
		a.tellDependents(cluster, record)
	}
	a.Load(record)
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

func (a *Agenda) tellDependents(source *view.Cluster, record proto.Message) {
	for cluster := range source.Dependents() {
		todo := a.todo(cluster)
		for _, job := range a.jobs {
			if remote, ok := job.Policy.(policy.Remote); ok {
				a.touchAffected(cluster, job, func(touch func(string)) { remote.AffectedFrom(cluster, source, record, touch) })
			}
		}
		if _, isObject := record.(*pb.Object); !isObject {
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
		if cluster.State != nil { // otherwise it has yet to come, and will do the same
			a.Apply(cluster.State)
		}
		for _, outcome := range slices.Collect(cluster.Outcomes()) {
			a.Apply(outcome)
		}
	}
}

// Batch is what a round of decisions has to store, in this order.
type Batch struct {
	// Notes go first. If the records are then lost, the same notes are made again, under the same ids.
	Notes []policy.Note
	// Records are already in the view. A caller that cannot store them must drop the agenda.
	Records []proto.Message
	// Commands go last, so that no worker sees one whose case is not stored.
	Commands []*pb.Command

	// changes counts the cases that were stored, and cases holds where in Records the last version of each is.
	changes int
	cases   map[view.Key]int
}

// storeCase stores a case or its removal, in place of an earlier version in the same batch.
func (a *Agenda) storeCase(batch *Batch, key view.Key, record proto.Message) {
	batch.changes++
	if i, stored := batch.cases[key]; stored {
		batch.Records[i] = record
		a.Apply(record)
		return
	}
	batch.cases[key] = len(batch.Records)
	a.store(batch, record)
}

// Empty reports whether there is nothing to store.
func (b *Batch) Empty() bool { return len(b.Notes)+len(b.Records)+len(b.Commands) == 0 }

// Decide decides the cases of a cluster that are due. Call it until the batch is empty.
func (a *Agenda) Decide(cluster *view.Cluster, now time.Time) *Batch {
	wasInGrace := cluster.InGrace()
	batch := &Batch{cases: map[view.Key]int{}}
	a.contain(cluster, "deciding for the cluster", func() { a.decide(cluster, now, batch) })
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
	for _, key := range todo.timers.due(now) {
		todo.cases[key] = struct{}{}
	}
	// Limits are asked only once every other case is up to date.
	for key, found := a.next(cluster); found; key, found = a.next(cluster) {
		a.decideCase(cluster, key, func() policy.Decision { return a.jobOf(key).Policy.Decide(cluster, key.UID, now) }, now, batch)
		if batch.changes >= batchSize {
			return
		}
	}
	for _, job := range a.jobs {
		a.contain(cluster, "finding the "+job.Name+" cases whose turn it is", func() { a.decideUnblocked(cluster, job, now, batch) })
		if batch.changes >= unblockedBatchSize {
			return
		}
	}
	a.clearOutcomes(cluster, now, batch)
	a.clearAnswers(cluster, batch)
}

func (a *Agenda) decideUnblocked(cluster *view.Cluster, job *job.Definition, now time.Time, batch *Batch) {
	for uid, decide := range job.Policy.Unblocked(cluster, now) {
		a.decideCase(cluster, view.Key{Job: job.Name, UID: uid}, decide, now, batch)
		if batch.changes >= unblockedBatchSize {
			return
		}
	}
}

// carryOut puts what a plan changes into the batch and the view.
func (a *Agenda) carryOut(cluster *view.Cluster, key view.Key, plan policy.Decision, now time.Time, batch *Batch) {
	todo := a.todo(cluster)
	delete(todo.cases, key)
	before := cluster.Case(key)
	todo.timers.set(key, plan.WakeAt)
	plan.Case = withoutRefused(cluster, plan.Case)

	for _, command := range before.GetCommands() {
		if outcome := cluster.Outcome(command.GetId()); outcome != nil && !Lists(plan.Case, command.GetId()) {
			todo.outcomes[command.GetId()] = false
			if (!ledger.Final(outcome) || ledger.Dead(outcome)) && !isRefused(plan.Case) {
				batch.Notes = append(batch.Notes, withdrawal(command, now))
			}
		}
	}
	batch.Notes = append(batch.Notes, plan.Notes...)
	for _, command := range plan.Case.GetCommands() {
		if !Lists(before, command.GetId()) {
			command.ClusterUid, command.Compat = cluster.Identity.GetUid(), cluster.State.GetCompat()
			batch.Commands = append(batch.Commands, command)
		}
	}
	switch {
	case plan.Case == nil && before != nil:
		a.storeCase(batch, key, &pb.Removed{Cluster: cluster.Name, Record: &pb.Removed_CaseKey{CaseKey: key.Proto()}})
	case plan.Case != nil && !proto.Equal(plan.Case, before):
		// A crash can cut a batch short, so a case that takes a place must not come before the one that gave it up.
		if len(plan.Case.GetOccupies()) > 0 && !slices.Equal(plan.Case.GetOccupies(), before.GetOccupies()) {
			delete(batch.cases, key)
		}
		a.storeCase(batch, key, plan.Case)
		// Decided once more, so that its timer follows from the stored case, as it would after a replay.
		todo.cases[key] = struct{}{}
	}
}

// isRefused reports whether a case says that an operator has turned its action down, which needs no further word.
func isRefused(decided *pb.Case) bool {
	return slices.ContainsFunc(decided.GetStandings(), func(standing *pb.Standing) bool { return policy.IsRefusal(standing.GetReason()) })
}

// withdrawal is the last word on a command that the ledger shows as waiting or dead.
func withdrawal(command *pb.Command, now time.Time) policy.Note {
	entry := ledger.ForCommand(command, ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "the planner withdrew this %s", command.GetAction()))
	entry.Id, entry.Time = ledger.ID(command.GetId(), ledger.NoLongerWanted), timestamppb.New(now)
	return policy.Note{Entry: entry, Traceparent: command.GetTraceparent(), Tracestate: command.GetTracestate()}
}

func (a *Agenda) store(batch *Batch, record proto.Message) {
	batch.Records = append(batch.Records, record)
	a.Apply(record)
}

// Lists reports whether a case, which may be nil, wants a command.
func Lists(decided *pb.Case, commandID string) bool {
	return slices.ContainsFunc(decided.GetCommands(), func(command *pb.Command) bool { return command.GetId() == commandID })
}

// NextWake returns when a cluster next has a case due, or the zero time.
func (a *Agenda) NextWake(cluster *view.Cluster) time.Time {
	todo := a.todo(cluster)
	return earlier(todo.timers.next(), todo.windowChanges)
}

// Unfinished returns a cluster's commands that should be in a queue, oldest first.
func Unfinished(cluster *view.Cluster) []*pb.Command {
	var commands []*pb.Command
	for decided := range cluster.Cases() {
		for _, command := range decided.GetCommands() {
			if !ledger.Final(cluster.Outcome(command.GetId())) {
				commands = append(commands, command)
			}
		}
	}
	slices.SortFunc(commands, func(a, b *pb.Command) int {
		return cmp.Or(a.GetDecided().AsTime().Compare(b.GetDecided().AsTime()), cmp.Compare(a.GetId(), b.GetId()))
	})
	return commands
}
