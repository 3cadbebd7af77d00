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

// These are the modes and brakes of the rules whose deletes an operator answers.
const (
	asksFirst    = "mode: Approve, brake: {deletes: 0}"
	brakesAtOnce = "mode: Enforce, brake: {deletes: 1, per: 1d}"
	deletesAll   = "mode: Enforce, brake: {deletes: 0}"
)

// answerScript is a script that answers the deletes of a ReapRule. The rule is its own, so that no other script's edit voids
// an approval, and an answer that arrives late can mean nothing else.
type answerScript struct {
	*maker
	*script
	ruleName string
	// settings holds the rule's mode and brake, and object the rule itself.
	settings string
	object   rig.Object
}

func (m *maker) newAnswerScript(role, settings string) *answerScript {
	a := &answerScript{maker: m.newMaker(m.ctx), ruleName: m.name(role), settings: settings}
	a.rule = "ReapRule/" + a.ruleName
	// When the bus loses its data there is nothing to clear up here, since forgetAnswers sees to the script's subjects.
	a.script = m.begin("answering "+a.ruleName, func() error { return nil })
	a.then(a.applyRule)
	return a
}

func (a *answerScript) applyRule() (err error) {
	a.object, err = rig.Create(a.ctx, a.Cluster, fmt.Sprintf(`{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: %[1]s},
		spec: {%[2]s, grace: 0s, namespaces: [%[3]s], selector: {matchLabels: {reaped: %[1]s}}, kinds: [{apiVersion: v1, kind: Secret}],
		instance: {key: instance, current: {value: now}}}}`, a.ruleName, a.settings, namespace))
	return err
}

// target adds a step that makes a target of the rule. Deleting it is banned as that violation. Without one, it must go.
func (a *answerScript) target(role, violation string) *subject {
	s := &subject{Object: rig.Object{Name: a.maker.name(role)}, ban: newBan(violation), answered: true}
	if violation == "" {
		s.release()
	}
	a.then(a.work(func(m *maker) {
		s.Object = m.make(m.Cluster, "v1", "Secret", s.Name, "labels: {reaped: "+a.ruleName+"}, annotations: {instance: old}", "")
		m.expect(s)
	}))
	return s
}

func (a *answerScript) awaitGone(s *subject) step {
	return func() error { return a.checkGone(s.Object) }
}

// disturb does one of the things that no rejection, drop or hold may be ended by.
func (a *answerScript) disturb(choice *choices) {
	switch choice.among(3) {
	case 0:
		a.then(a.editRule(&a.object, "grace: 1ms")...)
	case 1:
		a.then(a.editRule(&a.object, "suspend: true")...)
		a.then(a.editRule(&a.object, "suspend: false")...)
	default:
		a.then(func() error { return a.object.DeleteName(a.ctx) }, a.awaitRule(&a.object), a.applyRule, a.awaitRule(&a.object))
	}
	a.then(a.tally(RuleChanges))
}

// takeBack adds the steps that approve a delete which was rejected or dropped.
func (a *answerScript) takeBack(s *subject, id *string) {
	a.then(do(s.release), a.approve(id, a.awaitGone(s)), a.tally(TakenBack))
}

// heldDeletes answers what Approve mode or a brake holds, and then lets the rule delete all that was not rejected.
func (m *maker) heldDeletes(choice choices) {
	a := m.newAnswerScript("asking", []string{asksFirst, brakesAtOnce}[choice.among(2)])
	if a.settings == brakesAtOnce {
		a.then(a.awaitGone(a.target("budgeted", "")))
	}
	approved := a.target("approved", wasNotApproved)
	unanswered := a.target("unanswered", wasNotApproved)
	rejected := a.target("rejected", wasNotApproved)
	regretted := a.target("regretted", wasNotApproved)
	var approvedID, rejectedID, regrettedID string
	a.then(a.findHeld(rejected.Name, &rejectedID), a.reject(&rejectedID, rejected.ban))
	a.then(a.findHeld(regretted.Name, &regrettedID), a.reject(&regrettedID, regretted.ban))
	a.then(a.findHeld(approved.Name, &approvedID), do(approved.release), a.approve(&approvedID, a.awaitGone(approved)))
	a.then(a.awaitGone(approved)) // An edit would void the approval.

	a.disturb(&choice)
	a.then(do(unanswered.release))
	if choice.among(2) == 0 {
		a.then(a.editRule(&a.object, deletesAll)...)
		a.then(a.awaitGone(unanswered))
	} else {
		// The step is repeated, since the approval covers nothing until the target is held again after the rule's change.
		a.then(func() error {
			if a.checkGone(unanswered.Object) == nil {
				return nil
			}
			return errors.Join(a.decide(&pb.DecideRequest{Rule: a.rule, Approve: true}), a.checkGone(unanswered.Object))
		})
	}
	a.takeBack(regretted, &regrettedID)
}

// deadLetters has the API server refuse two deletes until they are dead letters, and drops those.
func (m *maker) deadLetters(choice choices) {
	a := m.newAnswerScript("failing", deletesAll)
	a.then(do(func() { m.appProxy.setForbidden(a.ruleName, true) }))
	dropped := a.target(a.ruleName+"-dropped", wasDropped)
	regretted := a.target(a.ruleName+"-regretted", wasDropped)
	allow := do(func() { m.appProxy.setForbidden(a.ruleName, false) })
	a.abandon = allow
	var droppedID, regrettedID string
	a.then(a.drop(dropped.Name, &droppedID), a.drop(regretted.Name, &regrettedID), allow)
	a.disturb(&choice)
	a.then(a.awaitGone(a.target("later", "")))
	a.takeBack(regretted, &regrettedID)
}

// isMeantToFail reports whether an object is one of those that deadLetters makes.
func isMeantToFail(name string) bool { return strings.HasPrefix(name, "failing-") }

// drop waits for the dead letter about an object, and drops it.
func (a *answerScript) drop(name string, id *string) step {
	return func() error {
		letters, err := a.deadLetterList()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(letters, func(letter *pb.Entry) bool { return letter.GetTarget().GetName() == name })
		switch {
		case i >= 0:
			*id = letters[i].GetId()
			return a.resolveDead(ledger.Drop, *id)
		case *id != "": // A call that was not acknowledged has got through.
			return nil
		default:
			return fmt.Errorf("there is no dead letter about %s", name)
		}
	}
}

// ranOutOfAttempts reports whether a spell of 500s has used up a deleter's attempts. With retryDelay that takes only seconds.
func ranOutOfAttempts(entry *pb.Entry) bool {
	byDeleter := entry.GetAction() == ledger.Delete || entry.GetAction() == ledger.Evict
	return byDeleter && entry.GetReason() == ledger.ServerError && !isMeantToFail(entry.GetTarget().GetName())
}

func (m *maker) retryServerErrors() error {
	letters, err := m.deadLetterList()
	for _, letter := range letters {
		if ranOutOfAttempts(letter) {
			err = errors.Join(err, m.resolveDead(ledger.Retry, letter.GetId()))
		}
	}
	return err
}

// forgetAnswers leaves it open what becomes of the answer scripts' targets, since answers and holds go with the bus's data.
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

// heldRefresh pushes to the app whose rule asks first. It either approves the refresh, or it rejects that, switches the
// rule to Enforce, and takes the rejection back.
func (m *maker) heldRefresh(choice choices) {
	a := m.asking
	if !m.isIdle(a) {
		return
	}
	own := m.newMaker(m.ctx)
	own.rule = askingRule
	forbidden := newBan(wasNotApproved)
	a.bans = append(a.bans, forbidden)
	var (
		push announcement
		id   string
	)
	takeBack := own.approve(&id, own.awaitCurrent(a))
	s := own.beginPushes(a, func() error {
		forbidden.lift()
		if id != "" { // After a restore a rejection comes back from the cluster, at a time of its own.
			own.begin("taking back a rejection for "+a.Name, nil).then(func() error {
				return errors.Join(takeBack(), own.checkCurrent(m.ctx, a))
			})
		}
		return m.askingRule.Patch(m.ctx, "{spec: {mode: Enforce}}")
	})
	s.then(own.editRule(&m.askingRule, "mode: Approve")...)
	s.then(own.publish(a, &push), own.announce(a, &push), own.findHeld(a.Name, &id))
	if choice.among(3) > 0 {
		s.then(own.reject(&id, forbidden), own.redeliver(&push))
		s.then(own.editRule(&m.askingRule, "mode: Enforce")...)
		s.then(waitFor(time.Second), own.tally(TakenBack))
	}
	s.then(do(forbidden.lift), takeBack, own.awaitCurrent(a))
}
