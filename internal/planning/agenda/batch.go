package agenda

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Batch is what a round of decisions has to store, in this order.
type Batch struct {
	// Notes go first. If the records are then lost, the same notes are made again, under the same ids.
	Notes []policy.Note
	// Records are already in the view. A caller that cannot store them must drop the agenda.
	Records []proto.Message
	// Commands go last, so that no worker sees one whose case is not stored.
	Commands []*pb.Command
	// Ended holds the commands that their cases no longer list, which need not be queued if they have not been.
	Ended []*pb.Command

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

// keepRelisted takes the commands out of Ended that a later decision of the batch lists again, since they must still be queued.
func (b *Batch) keepRelisted(cluster *view.Cluster) {
	b.Ended = slices.DeleteFunc(b.Ended, func(command *pb.Command) bool {
		return Lists(cluster.Case(view.KeyOf(command.GetCaseKey())), command.GetId())
	})
}

// Empty reports whether there is nothing to store.
func (b *Batch) Empty() bool { return len(b.Notes)+len(b.Records)+len(b.Commands) == 0 }

// carryOut puts what a decision changes into the batch and the view.
func (a *Agenda) carryOut(cluster *view.Cluster, key view.Key, decision policy.Decision, now time.Time, batch *Batch) {
	todo := a.todo(cluster)
	todo.cases.remove(key)
	todo.timers.set(key, decision.WakeAt)
	before, after := cluster.Case(key), withoutRefused(cluster, decision.Case)

	a.noteWithdrawals(cluster, before, after, now, batch)
	batch.Notes = append(batch.Notes, decision.Notes...)
	for _, command := range after.GetCommands() {
		if !Lists(before, command.GetId()) {
			command.ClusterUid, command.Compat = cluster.Identity.GetUid(), cluster.State.GetCompat()
			command.Notify = policy.ChannelsFor(cluster, ledger.ForCommand(command, &ledger.Verdict{}))
			batch.Commands = append(batch.Commands, command)
		}
	}
	switch {
	case after == nil && before != nil:
		a.storeCase(batch, key, &pb.Removed{Cluster: cluster.Name, Record: &pb.Removed_CaseKey{CaseKey: key.Proto()}})
	case after != nil && !proto.Equal(after, before):
		// A crash can cut a batch short, so a case that takes a slot must not come before the one that gave it up. It is
		// therefore appended, even if the batch has an earlier version of it.
		if len(after.GetOccupies()) > 0 && !slices.Equal(after.GetOccupies(), before.GetOccupies()) {
			delete(batch.cases, key)
		}
		a.storeCase(batch, key, after)
		// The case is decided once more, so that its timer follows from what is stored, as it would after a replay.
		if !decision.Settled {
			todo.cases.add(key)
		} else if a.ChecksSettled {
			a.mustBeSettled(cluster, key, decision, now)
		}
	}
}

func (a *Agenda) mustBeSettled(cluster *view.Cluster, key view.Key, stored policy.Decision, now time.Time) {
	again := a.jobOf(key).Policy.Decide(cluster, key.UID, now)
	if !proto.Equal(again.Case, stored.Case) || !again.WakeAt.Equal(stored.WakeAt) || len(again.Notes) > 0 {
		panic(fmt.Sprintf("a decision is not settled:\n%+v\nis followed by\n%+v", stored, again))
	}
}

// noteWithdrawals deals with the commands that a case no longer lists.
func (a *Agenda) noteWithdrawals(cluster *view.Cluster, before, after *pb.Case, now time.Time, batch *Batch) {
	for _, command := range before.GetCommands() {
		if Lists(after, command.GetId()) {
			continue
		}
		batch.Ended = append(batch.Ended, command)
		outcome := cluster.Outcome(command.GetId())
		if outcome == nil {
			continue
		}
		a.todo(cluster).outcomes[command.GetId()] = false
		isOpenInLedger := !ledger.Final(outcome) || ledger.Dead(outcome)
		if isOpenInLedger && !isRefused(after) && !isApproved(after, outcome) {
			batch.Notes = append(batch.Notes, withdrawal(command, now))
		}
	}
}

// isRefused reports whether a case says that an operator has turned its action down, which the ledger shows already.
func isRefused(decided *pb.Case) bool {
	return slices.ContainsFunc(decided.GetStandings(), func(standing *pb.Standing) bool {
		return policy.IsRefusal(standing.GetReason())
	})
}

// isApproved reports whether a case goes on with a command that an operator has approved in spite of an outcome's
// objection. That command has a new id, but to a reader of the ledger it is the same action.
func isApproved(decided *pb.Case, outcome *pb.Outcome) bool {
	objection := policy.Objection{ID: outcome.GetObjection()}
	return slices.ContainsFunc(decided.GetCommands(), func(command *pb.Command) bool {
		return objection.IsWaived(ledger.WaivedBy(command))
	})
}

// withdrawal returns the closing entry for a command that the ledger shows as waiting or dead.
func withdrawal(command *pb.Command, now time.Time) policy.Note {
	verdict := ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "the planner withdrew this %s", command.GetAction())
	entry := ledger.ForCommand(command, verdict)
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
