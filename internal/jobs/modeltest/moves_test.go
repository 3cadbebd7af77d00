package modeltest_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// moves lists a move as often as it should come.
var moves = slices.Concat(
	slices.Repeat([]func(*model){changeObject, work, passTime, lift}, 5),
	slices.Repeat([]func(*model){answerByID, editRule}, 3),
	slices.Repeat([]func(*model){answerDeadLetter, disturbPlanner}, 2),
	[]func(*model){answerByRule, answerTwice, answerOldList, takeBack, pause, recreateRule, disturbWatcher, moveClock},
)

func (m *model) play() {
	m.nudgeClocks()
	pick(m, moves...)(m)
	m.review()
	if m.oneIn(3) {
		return // The planner takes this move in together with the next.
	}
	m.t.Logf("  the planner decides")
	m.rest()
	m.lists = append(m.lists, m.heldIDs(""))
}

func changeObject(m *model) {
	slot := m.dice.IntN(slots)
	o, how := m.objects[slot], m.dice.IntN(10)
	switch {
	case m.silent || m.unlisted && !m.inHub:
		return
	case o == nil:
		m.create(slot, func() int { return m.dice.IntN(states) })
		m.t.Logf("new: %v", m.objects[slot])
		return
	case how == 0:
		m.destroy(o)
	case how == 1 || how == 2 && o.isProtected():
		o.Annotations[annotation.Protect] = fmt.Sprint(!o.isProtected())
	case how <= 3 && m.rules[0].deletes:
		o.harm = pick(m, "", "one harm", "another harm")
	case how <= 5 && m.owner != nil:
		o.setReady(!o.GetPod().GetReady(), m.ClusterTime())
	default:
		pick(m, m.rules...).change(m, o, m.dice.IntN(states))
	}
	m.t.Logf("changed (gone: %t): %v", how == 0, o)
	m.publish(o)
}

func passTime(m *model) {
	ticks := pick(m, 1, 1, 2, 3, 7)
	m.t.Logf("%d ticks pass", ticks)
	m.pass(ticks)
}

func moveClock(m *model) {
	by := pick(m, -time.Hour-time.Minute, time.Hour+time.Minute, 40*24*time.Hour)
	if !m.Now.Equal(m.ClusterTime()) {
		by = m.ClusterTime().Sub(m.Now)
	}
	m.t.Logf("the planner's clock jumps by %s", by)
	m.Jump(by)
}

func pause(m *model) {
	if m.oneIn(2) {
		m.allPaused = !m.allPaused
	} else {
		r := pick(m, m.rules...)
		r.paused = !r.paused
	}
	m.t.Logf("a pause or a resume; all is paused: %t", m.allPaused)
	m.publishPauses()
}

func editRule(m *model) {
	r := pick(m, m.rules...)
	switch m.dice.IntN(8) {
	case 0:
		r.suspended = !r.suspended
	case 1:
		r.invalid = !r.invalid
	case 2:
		r.windowed = !r.windowed
	case 3:
		r.brake = (r.brake + 1 + m.dice.IntN(3)) % 4
		m.brakeChanged(r)
	case 4:
		r.grace = pick(m, 0, 3*tick, 9*tick)
	case 5, 6:
		r.mode = pick(m, rules.Enforce, rules.Approve, rules.DryRun)
	}
	m.t.Logf("applied: %s", r.yaml())
	m.apply(r)
}

func recreateRule(m *model) {
	r := pick(m, m.rules...)
	if r.fact == nil {
		m.t.Logf("%s is made again", r.key())
		m.apply(r)
		return
	}
	m.t.Logf("%s is deleted", r.key())
	m.Remove(r.fact)
	r.fact = nil
	if m.oneIn(2) {
		m.rest()
	}
	if m.onDemand && !m.oneIn(4) {
		m.t.Logf("its objects are no longer watched")
		m.unwatched = true
		m.publishKinds()
		for _, o := range m.live() {
			m.Remove(o.Object)
		}
	}
}

// lift ends one trouble, so that a run is not held up for most of its time.
func lift(m *model) {
	r := pick(m, m.rules...)
	switch {
	case m.plannerDown:
		m.t.Logf("a planner starts")
		m.plannerDown = false
		m.FailoverReading(jobtest.Compacted(m.Log()))
	case m.silent || m.hubSilent || m.unlisted:
		m.t.Logf("the watchers recover")
		m.silent, m.hubSilent, m.unlisted = false, false, false
		m.publishPresences()
		m.publishKinds()
	case r.fact == nil || r.suspended || r.invalid || r.mode == rules.DryRun:
		r.suspended, r.invalid = false, false
		if r.mode == rules.DryRun {
			r.mode = rules.Enforce
		}
		m.t.Logf("applied: %s", r.yaml())
		m.apply(r)
	case m.allPaused || r.paused:
		m.t.Logf("everything and %s are resumed", r.key())
		m.allPaused, r.paused = false, false
		m.publishPauses()
	default:
		m.t.Logf("pods, if any, are restored")
		m.restorePods()
	}
}

func disturbPlanner(m *model) {
	if !m.plannerDown {
		batches, stored := m.dice.IntN(3), m.dice.IntN(5)
		m.t.Logf("the planner crashes after %d batches and %d records", batches, stored)
		for range batches {
			m.Step()
		}
		m.Crash(stored)
	}
	m.plannerDown = m.oneIn(2)
	m.t.Logf("the planner is down: %t", m.plannerDown)
	if m.plannerDown {
		m.Stop()
	} else {
		m.FailoverReading(jobtest.Compacted(m.Log()))
	}
}

func disturbWatcher(m *model) {
	switch m.dice.IntN(4) {
	case 0:
		m.silent = true
	case 1:
		m.hubSilent = m.inHub
	default:
		m.unlisted, m.listProblem = true, pick(m, "", "forbidden")
	}
	m.t.Logf("silent: %t; the hub: %t; unlisted: %t %s", m.silent, m.hubSilent, m.unlisted, m.listProblem)
	m.publishPresences()
	m.publishKinds()
}

// heldIDs returns what `sexton queue` shows of a rule, or of all.
func (m *model) heldIDs(rule string) (ids []string) {
	for decided := range m.Logged().Cases() {
		for _, standing := range decided.GetStandings() {
			if standing.GetTicket() != "" && (rule == "" || slices.Contains(standing.GetRules(), rule)) {
				ids = append(ids, standing.GetId())
			}
		}
	}
	slices.Sort(ids)
	return ids
}

// pausedIDs returns the actions of a rule that are held without asking for an approval.
func (m *model) pausedIDs(rule string) (ids []string) {
	for decided := range m.Logged().Cases() {
		for _, standing := range decided.GetStandings() {
			if standing.GetTicket() == "" && standing.GetResult() == ledger.Held && slices.Contains(standing.GetRules(), rule) {
				ids = append(ids, standing.GetId())
			}
		}
	}
	slices.Sort(ids)
	return ids
}

func answerByRule(m *model) {
	m.answer(answers.Request{Approve: !m.oneIn(3), Rule: pick(m, m.rules...).key()}, m.Decide)
}

// answerTwice gives the planner no time between two answers.
func answerTwice(m *model) {
	answerByID(m)
	pick(m, answerByRule, answerOldList)(m)
}

func answerOldList(m *model) {
	if len(m.lists) == 0 {
		return
	}
	if ids := pick(m, m.lists[max(0, len(m.lists)-8):]...); len(ids) > 0 {
		m.answer(answers.Request{Approve: !m.oneIn(4), IDs: ids, HeldOnly: true}, m.Decide)
	}
}

// answerByID answers what is held, or anything that has lately had an id.
func answerByID(m *model) {
	ids := m.heldIDs("")
	if len(ids) == 0 || m.oneIn(2) {
		ids = m.ids[max(0, len(m.ids)-5):]
	}
	if len(ids) == 0 {
		return
	}
	request := answers.Request{Approve: m.oneIn(2), IDs: []string{pick(m, ids...)}}
	if request.Approve || !m.oneIn(3) {
		m.answer(request, m.Decide)
		return
	}
	m.t.Logf("the gateway dies before it recalls any command")
	m.excuseCommands()
	m.answer(request, m.DecideWithoutRecall)
}

func takeBack(m *model) {
	if matters := m.refusedMatters(); len(matters) > 0 {
		m.answer(answers.Request{Approve: true, IDs: []string{m.refused[pick(m, matters...)]}}, m.Decide)
	}
}

func (m *model) answer(request answers.Request, gateway func(answers.Request) []answers.Question) []answers.Question {
	ids := request.IDs
	if len(ids) == 0 {
		ids = m.heldIDs(request.Rule)
	}
	if len(request.IDs) == 0 && request.Rule != "" && !request.Approve {
		ids = append(ids, m.pausedIDs(request.Rule)...)
	}
	held := m.heldIDs("")
	questions := gateway(request)
	m.t.Logf("%+v covers %d", request, len(questions))
	m.answered(request, ids, held, questions)
	return questions
}

// deadLetters returns the commands that have failed, and that nobody has answered.
func (m *model) deadLetters() (commands []*pb.Command) {
	for decided := range m.Logged().Cases() {
		for _, command := range decided.GetCommands() {
			if ledger.Dead(m.Logged().Outcome(command.GetId())) {
				commands = append(commands, command)
			}
		}
	}
	slices.SortFunc(commands, func(a, b *pb.Command) int { return slices.Index(m.ids, a.GetId()) - slices.Index(m.ids, b.GetId()) })
	return commands
}

func answerDeadLetter(m *model) {
	letters := m.deadLetters()
	if len(letters) == 0 {
		return
	}
	command := pick(m, letters...)
	if m.oneIn(2) {
		m.retry(command)
		return
	}
	m.t.Logf("dropped: %v", matterOf(command))
	m.Drop(command)
	m.noteAnswer(matterOf(command), ledger.Drop, command.GetId())
}

func (m *model) retry(command *pb.Command) {
	m.t.Logf("retried: %v", matterOf(command))
	delete(m.dead, matterOf(command))
	m.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_RETRY)
}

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
	r, o := m.ruleOf(command.GetCaseKey().GetJob()), m.find(command.GetTarget().GetUid())
	report := func(result, reason, objection string) {
		m.t.Logf("a worker says of %v: %s %s %s", matterOf(command), result, reason, objection)
		entry := ledger.ForCommand(command, &ledger.Verdict{Result: result, Reason: reason, Message: objection})
		entry.Id = ledger.ID(command.GetId(), result, objection)
		m.Apply(&pb.Outcome{
			Id: command.GetId(), Cluster: m.Name, CaseKey: command.GetCaseKey(), Persists: command.GetPersists(),
			Entry: entry, Objection: objection,
		})
	}
	switch {
	case o == nil:
		report(ledger.Skipped, ledger.AlreadyGone, "")
	case tookEffect(command, o):
		report(ledger.Done, ledger.AlreadyDone, "")
	case !isUnder(command, r):
		report(ledger.Waiting, ledger.RuleChanged, "")
	case !m.isCalledFor(command, r, o) || result == ledger.Skipped:
		report(ledger.Skipped, ledger.NoLongerWanted, "")
	case m.restraint(command, r, o) != "":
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
