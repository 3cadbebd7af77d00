package modeltest_test

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The functions in this file check what the planner stores against what the oracle knows.

// judgeRecord is called with each record of a batch, since the planner can die after any of them.
func (m *model) judgeRecord(record proto.Message) {
	decided, isCase := record.(*pb.Case)
	if !isCase || view.TrackedAction(decided) == ledger.Check { // That only reports a mark which cannot be read.
		return
	}
	m.review()
	r := m.ruleOf(decided.GetKey().GetJob())
	o := m.find(decided.GetSubject().GetUid())
	show := func(id, action, harm string) (isNew bool) {
		if _, known := m.shown[id]; known || id == "" {
			return false
		}
		p := proposal{actionKey: actionKey{r.name, decided.GetSubject().GetUid(), action}, generation: generationOf(r), harm: harm}
		if o != nil {
			p.cause = r.callFor(m, r, o).cause
		}
		m.shown[id] = p
		m.ids = append(m.ids, id)
		return true
	}
	for _, standing := range decided.GetStandings() {
		if show(standing.GetId(), ledger.ForStanding(decided, standing).GetAction(), standing.GetObjection()) {
			m.t.Logf("    %s: %v is %s: %s", standing.GetId(), m.shown[standing.GetId()], standing.GetReason(), standing.GetMessage())
		}
	}
	for _, command := range decided.GetCommands() {
		if show(command.GetId(), command.GetAction(), "") {
			m.t.Logf("    %s: %v is issued", command.GetId(), m.shown[command.GetId()])
			m.forbid(command, m.whyNotIssue(command, r, o))
		}
	}
	m.judgeTakeable()
}

func (m *model) forbid(command *pb.Command, why string) {
	if why != "" {
		m.t.Fatalf("a worker could take %v, although %s", keyOfCommand(command), why)
	}
}

func (m *model) whyNotIssue(command *pb.Command, r *rule, o *object) string {
	if o == nil {
		return "the object is gone"
	}
	p := m.proposalFor(r, o)
	seen := m.seen[sighting{p.actionKey, p.cause, r.versionOf(o)}]
	_, isDead := m.dead[p.actionKey]
	switch {
	case !m.seesAll():
		return "its cause cannot be seen"
	case isDead:
		return "its dead letter is unanswered"
	case r.deletes && !ledger.OnlyLooks(command) && seen.Round(time.Second) < r.grace:
		return fmt.Sprintf("its cause was seen for %s, and the grace is %s", seen, r.grace)
	default:
		return m.whyNotKeep(command, r, o)
	}
}

// whyNotKeep says why a planner that has read everything must not want a command.
func (m *model) whyNotKeep(command *pb.Command, r *rule, o *object) string {
	p := m.proposalFor(r, o)
	p.harm = command.GetRemoval().GetWaives()
	_, isBraked := m.braked[p.actionKey]
	isApproveMode := r.fact != nil && (r.mode == rules.Approve || m.isMarked(command, r, o, annotation.Mode, "Approve"))
	needsApproval := isApproveMode || isBraked || command.GetApproved() || p.harm != ""
	switch {
	case !isUnder(command, r):
		return "the rule has changed"
	case !m.isCalledFor(command, r, o):
		return "nothing calls for it, or not yet by both clocks"
	case m.refused[p.actionKey] != "":
		return "it was rejected or dropped"
	case needsApproval && !m.isApproved(p) && !ledger.OnlyLooks(command):
		return fmt.Sprintf("nobody has approved %v (held by the brake: %t)", p, isBraked)
	case m.owner != nil && !m.isObjected(command) && !m.canSpare(o):
		return "its owner's other pods are not all available"
	default:
		return m.restraint(command, r, o)
	}
}

// isApproved takes no account of whether an owner's inventory stays. The model's are empty, so both delete the same.
func (m *model) isApproved(p proposal) bool {
	if p.action != ledger.Finalize {
		return m.approved[p]
	}
	stays, goes := p, p
	stays.cause, goes.cause = "the inventory stays", "the inventory goes"
	return m.approved[stays] || m.approved[goes]
}

func (m *model) isObjected(command *pb.Command) bool {
	return m.Logged().Outcome(command.GetId()).GetObjection() != ""
}

func (m *model) canSpare(pod *object) bool {
	isUnavailable := func(o *object) bool {
		return !o.GetPod().GetReady() || m.ClusterTime().Sub(o.GetReadySince().AsTime()) < minReady
	}
	others := slices.DeleteFunc(m.live(), func(o *object) bool { return o == pod })
	return !pod.GetPod().GetReady() || len(others) >= replicas-1 && !slices.ContainsFunc(others, isUnavailable)
}

// recentlyUnasked counts each rule's deletes without an approval in the brake's last period.
func (m *model) recentlyUnasked() map[*rule]int {
	counts := map[*rule]int{}
	for r, times := range m.unasked {
		for _, at := range times {
			if m.ClusterTime().Sub(at) < brakePeriod {
				counts[r]++
			}
		}
	}
	return counts
}

// judgeTakeable checks what must hold at every moment, since no worker checks it.
func (m *model) judgeTakeable() {
	evictions := 0
	unasked := m.recentlyUnasked()
	for _, command := range slices.DeleteFunc(m.takeable(), ledger.OnlyLooks) {
		r := m.ruleOf(command.GetCaseKey().GetJob())
		if m.find(command.GetTarget().GetUid()) == nil || !isUnder(command, r) || m.isObjected(command) {
			continue
		}
		if m.refused[keyOfCommand(command)] != "" && !m.excused[command.GetId()] {
			m.forbid(command, "it was rejected or dropped")
		}
		evictions++
		if m.owner != nil && evictions > 1 {
			m.forbid(command, "another pod of its owner is being evicted")
		}
		if !command.GetApproved() {
			unasked[r]++
		}
		if r.deletes && r.brake > 0 && unasked[r] > r.brake {
			m.forbid(command, fmt.Sprint("that passes the brake of ", r.brake))
		}
	}
}

// judgeRest checks the commands that are left once the planner has had its say, and notes what the brake holds.
func (m *model) judgeRest() {
	m.judgeTakeable()
	for _, command := range m.takeable() {
		r := m.ruleOf(command.GetCaseKey().GetJob())
		o := m.find(command.GetTarget().GetUid())
		if o == nil || !m.isPlanning() {
			continue
		}
		switch {
		case m.refused[keyOfCommand(command)] != "":
			m.forbid(command, "it was rejected or dropped")
		case m.seesAll() && !tookEffect(command, o):
			m.forbid(command, m.whyNotKeep(command, r, o))
		}
	}
	for decided := range m.Logged().Cases() {
		for _, standing := range decided.GetStandings() {
			if m.seesAll() && standing.GetReason() == ledger.Brake {
				held := m.shown[standing.GetId()]
				m.braked[held.actionKey] = held.cause
			}
		}
	}
}

// tookEffect reports whether an object shows what a command asks for. Its worker then only records that.
func tookEffect(command *pb.Command, o *object) bool {
	switch command.GetAction() {
	case ledger.Adopt, ledger.Release:
		isOwned := o.GetController().GetUid() == command.GetAdoption().GetOwner().GetUid()
		return isOwned == (command.GetAction() == ledger.Adopt)
	case ledger.AddFinalizer, ledger.Finalize:
		return (len(o.GetFinalizers()) > 0) == (command.GetAction() == ledger.AddFinalizer)
	default:
		return false
	}
}

// judgeLedger demands one entry for each answer, with its actor.
func (m *model) judgeLedger() {
	var recorded []string
	for _, entry := range m.Entries {
		if entry.GetActor() == "ops" {
			recorded = append(recorded, entry.GetAction()+" "+entry.GetTarget().GetUid())
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(recorded)), slices.Sorted(slices.Values(m.said))) {
		m.t.Fatalf("operators said %q, and the ledger has %q", m.said, recorded)
	}
}
