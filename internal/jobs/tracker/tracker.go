package tracker

import (
	"strconv"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// CommandTracker decides a case that has at most one command at a time. A job makes one for each decision.
type CommandTracker struct {
	Cluster *view.Cluster
	Key     view.Key
	// Object is what the case is about. It is nil if the object is gone.
	Object *pb.Object
	// Intent is nil if the job wants nothing. Decide changes it, if operators hold its command back.
	Intent *Intent
	// LeaveToWorker, if set, reports whether a command stays although the intent no longer asks for it, because its
	// worker may have yet to record its effect or to clear up after it.
	LeaveToWorker func(*pb.Command) bool
}

// update is the working state of one decision.
type update struct {
	CommandTracker
	now time.Time
	// stored is the case as it is, and may be nil. next is the case as it will be.
	stored, next *pb.Case
	// last is what next remembers of the case's last command.
	last lastCommand
	// deletedRules holds the keys of the rules that the stored case stood under, if the intent has no rules.
	deletedRules []string
	decision     policy.Decision
}

// Decide issues, keeps or withdraws the case's command, and records each change of where the case stands.
func (t CommandTracker) Decide(now time.Time) policy.Decision {
	stored := t.Cluster.Case(t.Key)
	if stored == nil && t.Intent == nil {
		return policy.Decision{}
	}
	u := t.newUpdate(stored, now)
	if u.keepForReappliedRule() {
		return u.decision
	}
	u.consultOperators()
	u.followWindows()
	wanted := t.Intent.CommandFor(t.Object)
	if u.keepOrEndCommand(wanted) {
		return u.decision
	}

	u.last.noteWanted(wanted, now)
	switch {
	case wanted != nil:
		u.issueWhenDue(wanted)
	case t.Intent != nil:
		u.showIntent()
	case t.Object == nil || u.last.fingerprint() == "":
		return policy.Decision{} // Nothing is left to remember, so the case is removed.
	}
	if u.last.GetInterrupted() {
		u.decision.Wake(u.last.forgetAt())
	}
	return u.decision
}

// followWindows asks for another decision when the window of a mark opens or closes.
func (u *update) followWindows() {
	if u.Intent == nil {
		return
	}
	if change := u.Intent.place.NextWindowChange(u.Intent.Rules); !change.IsZero() {
		u.decision.Wake(change.Add(u.Cluster.Skew))
	}
}

// newUpdate begins the next version of the case, which has neither a command nor a standing so far.
func (t CommandTracker) newUpdate(stored *pb.Case, now time.Time) *update {
	last := lastCommandOf(stored)
	next := &pb.Case{
		Cluster:  t.Cluster.Name,
		Key:      t.Key.Proto(),
		Subject:  stored.GetSubject(),
		Serial:   stored.GetSerial(),
		Progress: &pb.Case_Errand{Errand: last.Errand},
	}
	if t.Object != nil {
		next.Subject = t.Object.GetRef()
	}
	return &update{CommandTracker: t, now: now, stored: stored, next: next, last: last, decision: policy.Decision{Case: next}}
}

// nextSerial counts one more command or standing of the case, and returns the count as a part of its id.
func (u *update) nextSerial() string {
	u.next.Serial++
	return strconv.FormatUint(u.next.GetSerial(), 10)
}

// Intended is the Simulation.Intended of a job that uses a CommandTracker. It describes the case's unfinished command, if any.
func Intended(cluster *view.Cluster, decided *pb.Case) []*pb.Entry {
	command := CommandOf(decided)
	if command == nil || ledger.Final(cluster.Outcome(command.GetId())) {
		return nil
	}
	entry := ledger.ForCommand(command, ledger.Say(ledger.DryRun, command.GetReason(), "would %s", command.GetWould()))
	entry.Time = command.GetDecided()
	return []*pb.Entry{entry}
}

// CommandOf returns the one command of a case that a CommandTracker has decided, or nil. The case may be nil.
func CommandOf(decided *pb.Case) *pb.Command {
	if commands := decided.GetCommands(); len(commands) > 0 {
		return commands[0]
	}
	return nil
}

// StandingOf returns the one standing of such a case, or nil.
func StandingOf(decided *pb.Case) *pb.Standing {
	if standings := decided.GetStandings(); len(standings) > 0 {
		return standings[0]
	}
	return nil
}
