package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The modes and brakes of the rules whose deletes are answered.
const (
	asksFirst    = "mode: Approve, brake: {deletes: 0}"
	brakesAtOnce = "mode: Enforce, brake: {deletes: 1, per: 1d}"
	deletesAll   = "mode: Enforce, brake: {deletes: 0}"
)

// inquiry is a script that answers the deletes of a ReapRule. The rule is its own, so that no other script's edit voids
// an approval, and an answer that arrives late can mean nothing else.
type inquiry struct {
	*maker
	*script
	ruleName, terms string
	object          rig.Object
}

func (m *maker) newInquiry(role, terms string) *inquiry {
	q := &inquiry{maker: m.newMaker(m.ctx), ruleName: m.name(role), terms: terms}
	q.rule = "ReapRule/" + q.ruleName
	q.script = m.begin("answering "+q.ruleName, func() error { return nil }) // forgetAnswers sees to its subjects.
	q.then(q.applyRule)
	return q
}

func (q *inquiry) applyRule() (err error) {
	q.object, err = rig.Create(q.ctx, q.Cluster, fmt.Sprintf(`{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: %[1]s},
		spec: {%[2]s, grace: 0s, namespaces: [%[3]s], selector: {matchLabels: {reaped: %[1]s}}, kinds: [{apiVersion: v1, kind: Secret}],
		instance: {key: instance, current: {value: now}}}}`, q.ruleName, q.terms, namespace))
	return err
}

// target adds a step that makes a target of the rule. It is forbidden under that finding or, without one, must go.
func (q *inquiry) target(role, finding string) *subject {
	s := &subject{Object: rig.Object{Name: q.maker.name(role)}, ban: newBan(finding), answered: true}
	if finding == "" {
		s.release()
	}
	q.then(q.work(func(m *maker) {
		s.Object = m.make(m.Cluster, "v1", "Secret", s.Name, "labels: {reaped: "+q.ruleName+"}, annotations: {instance: old}", "")
		m.expect(s)
	}))
	return s
}

func (q *inquiry) awaitGone(s *subject) step {
	return func() error { return q.checkGone(s.Object) }
}

// disturb does one of the things that no rejection, drop or hold may be ended by.
func (q *inquiry) disturb(choice *choices) {
	switch choice.among(3) {
	case 0:
		q.then(q.editRule(&q.object, "grace: 1ms")...)
	case 1:
		q.then(q.editRule(&q.object, "suspend: true")...)
		q.then(q.editRule(&q.object, "suspend: false")...)
	default:
		q.then(func() error { return q.object.DeleteName(q.ctx) }, q.awaitRule(&q.object), q.applyRule, q.awaitRule(&q.object))
	}
	q.then(q.tally(RuleChanges))
}

func (q *inquiry) takeBack(s *subject, id *string) {
	q.then(do(s.release), q.approve(id, q.awaitGone(s)), q.tally(TakenBack))
}

// heldDeletes answers what Approve mode or a brake holds, and then lets the rule loose on all that was not rejected.
func (m *maker) heldDeletes(choice choices) {
	q := m.newInquiry("asking", []string{asksFirst, brakesAtOnce}[choice.among(2)])
	if q.terms == brakesAtOnce {
		q.then(q.awaitGone(q.target("budgeted", "")))
	}
	approved, unanswered := q.target("approved", wasNotApproved), q.target("unanswered", wasNotApproved)
	rejected, regretted := q.target("rejected", wasNotApproved), q.target("regretted", wasNotApproved)
	var approvedID, rejectedID, regrettedID string
	q.then(q.findHeld(rejected.Name, &rejectedID), q.reject(&rejectedID, rejected.ban))
	q.then(q.findHeld(regretted.Name, &regrettedID), q.reject(&regrettedID, regretted.ban))
	q.then(q.findHeld(approved.Name, &approvedID), do(approved.release), q.approve(&approvedID, q.awaitGone(approved)))
	q.then(q.awaitGone(approved)) // An edit would void the approval.

	q.disturb(&choice)
	q.then(do(unanswered.release))
	if choice.among(2) == 0 {
		q.then(q.editRule(&q.object, deletesAll)...)
		q.then(q.awaitGone(unanswered))
	} else {
		q.then(func() error { // It approves nothing until the target is held again after the disturbance.
			if q.checkGone(unanswered.Object) == nil {
				return nil
			}
			return errors.Join(q.decide(&pb.DecideRequest{Rule: q.rule, Approve: true}), q.checkGone(unanswered.Object))
		})
	}
	q.takeBack(regretted, &regrettedID)
}

// deadLetters has the API server refuse two deletes until they are dead letters, and drops those.
func (m *maker) deadLetters(choice choices) {
	q := m.newInquiry("failing", deletesAll)
	q.then(do(func() { m.appProxy.setForbidden(q.ruleName, true) }))
	dropped, regretted := q.target(q.ruleName+"-dropped", wasDropped), q.target(q.ruleName+"-regretted", wasDropped)
	allow := do(func() { m.appProxy.setForbidden(q.ruleName, false) })
	q.abandon = allow
	var droppedID, regrettedID string
	q.then(q.drop(dropped.Name, &droppedID), q.drop(regretted.Name, &regrettedID), allow)
	q.disturb(&choice)
	q.then(q.awaitGone(q.target("later", "")))
	q.takeBack(regretted, &regrettedID)
}

// isMeantToFail reports whether an object is one of those that deadLetters makes.
func isMeantToFail(name string) bool { return strings.HasPrefix(name, "failing-") }

// drop waits for the dead letter about an object, and drops it.
func (q *inquiry) drop(name string, id *string) step {
	return func() error {
		letters, err := q.deadLetterList()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(letters, func(letter *pb.Entry) bool { return letter.GetTarget().GetName() == name })
		switch {
		case i >= 0:
			*id = letters[i].GetId()
			return q.resolveDead(ledger.Drop, *id)
		case *id != "": // A call that was not acknowledged has got through.
			return nil
		default:
			return fmt.Errorf("there is no dead letter about %s", name)
		}
	}
}

// isWornOut reports whether a spell of 500s has used up a deleter's attempts, which retryDelay lets it do in seconds.
func isWornOut(entry *pb.Entry) bool {
	byDeleter := entry.GetAction() == ledger.Delete || entry.GetAction() == ledger.Evict
	return byDeleter && entry.GetReason() == ledger.ServerError && !isMeantToFail(entry.GetTarget().GetName())
}

func (m *maker) retryWornOut() error {
	letters, err := m.deadLetterList()
	for _, letter := range letters {
		if isWornOut(letter) {
			err = errors.Join(err, m.resolveDead(ledger.Retry, letter.GetId()))
		}
	}
	return err
}

// forgetAnswers leaves it open what becomes of the inquiries' targets, since answers and holds go with the bus's data.
func (r *run) forgetAnswers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.subjects {
		if s.answered {
			s.ban.lift()
			s.optional = true
		}
	}
}

// heldRefresh pushes to the app whose rule asks first. It approves that, or rejects it, lets the rule loose, and
// takes the rejection back.
func (m *maker) heldRefresh(choice choices) {
	a := m.asking
	if !m.isIdle(a) {
		return
	}
	own := m.newMaker(m.ctx)
	own.rule = askingRule
	forbidden := newBan(wasNotApproved)
	a.bans = append(a.bans, forbidden)
	s := own.beginPushes(a, func() error {
		forbidden.lift()
		return m.askingRule.Patch(m.ctx, "{spec: {mode: Enforce}}")
	})
	var (
		push announcement
		id   string
	)
	s.then(own.editRule(&m.askingRule, "mode: Approve")...)
	s.then(own.publish(a, &push), own.announce(a, &push), own.findHeld(a.Name, &id))
	if choice.among(3) > 0 {
		s.then(own.reject(&id, forbidden), own.redeliver(&push))
		s.then(own.editRule(&m.askingRule, "mode: Enforce")...)
		s.then(linger(time.Second), own.tally(TakenBack))
	}
	s.then(do(forbidden.lift), own.approve(&id, own.awaitCurrent(a)), own.awaitCurrent(a))
}
