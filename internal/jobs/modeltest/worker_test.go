package modeltest_test

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// takeable returns the commands that a worker could take now.
func (m *model) takeable() []*pb.Command { return agenda.Unfinished(m.Logged()) }

func work(m *model) {
	for _, command := range m.takeable() {
		if !m.oneIn(3) {
			m.attempt(command, pick(m, ledger.Done, ledger.Done, ledger.Done, ledger.Failed, ledger.Failed, ledger.Skipped))
		}
	}
}

// attempt does what a worker does: it reads rules, pauses and the object live, and knows nothing of answers.
func (m *model) attempt(command *pb.Command, result string) {
	last := m.Logged().Outcome(command.GetId())
	if ledger.Final(last) || !slices.Contains(m.takeable(), command) {
		return
	}
	r := m.ruleOf(command.GetCaseKey().GetJob())
	o := m.find(command.GetTarget().GetUid())
	report := func(result, reason, objection string) {
		m.t.Logf("a worker says of %v: %s %s %s", keyOfCommand(command), result, reason, objection)
		entry := ledger.ForCommand(command, &ledger.Verdict{Result: result, Reason: reason, Message: objection})
		entry.Id = ledger.ID(command.GetId(), result, objection)
		m.Apply(&pb.Outcome{
			Id: command.GetId(), Cluster: m.Name, CaseKey: command.GetCaseKey(), Persists: command.GetPersists(),
			Entry: entry, Objection: objection,
		})
	}
	switch {
	case ledger.OnlyLooks(command):
		report(ledger.Skipped, m.resultOfLook(command, r, o, result), "")
	case o == nil:
		report(ledger.Skipped, ledger.AlreadyGone, "")
	case tookEffect(command, o):
		report(ledger.Done, ledger.AlreadyDone, "")
	case !isUnder(command, r):
		report(ledger.Waiting, ledger.RuleChanged, "")
	case !m.isCalledFor(command, r, o) || result == ledger.Skipped:
		report(ledger.Skipped, ledger.NoLongerWanted, "")
	case m.restraint(command, r, o) != "":
		return // The worker puts the command back.
	case o.harm != "" && o.harm != command.GetRemoval().GetWaives():
		report(ledger.Held, ledger.Protected, o.harm)
	case last.GetObjection() != "":
		report(ledger.Skipped, ledger.NoLongerWanted, "")
	case result == ledger.Failed:
		m.failed(command)
		report(ledger.Failed, ledger.Forbidden, "")
	default:
		m.carryOut(command, r, o)
		report(ledger.Done, command.GetReason(), "")
		m.publish(o)
		m.review()
	}
}

// resultOfLook returns the reason with which a worker ends a look. The model has no mentions.
func (m *model) resultOfLook(command *pb.Command, r *rule, o *object, result string) string {
	switch {
	case o == nil:
		return ledger.AlreadyGone
	case !isUnder(command, r) || result == ledger.Failed:
		return ledger.SearchFailed
	case !m.isCalledFor(command, r, o) || result == ledger.Skipped:
		return ledger.NoLongerWanted
	default:
		return ledger.NotMentioned
	}
}

func (m *model) carryOut(command *pb.Command, r *rule, o *object) {
	switch command.GetAction() {
	case ledger.Adopt:
		o.Controller = command.GetAdoption().GetOwner()
	case ledger.Release:
		o.Controller = nil
	case ledger.AddFinalizer:
		o.Finalizers = []string{ownFinalizer}
	case ledger.Finalize:
		o.Finalizers = nil
		if o.GetDeleting() {
			m.destroy(o)
		}
	default:
		m.deleted(command, r)
		m.destroy(o)
	}
}
