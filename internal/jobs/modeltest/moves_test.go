package modeltest_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/rules"
)

// moves lists a move as often as it should come.
var moves = slices.Concat(
	slices.Repeat([]func(*model){changeObject, work, passTime, lift}, 5),
	slices.Repeat([]func(*model){answerByID, editRule}, 3),
	slices.Repeat([]func(*model){answerDeadLetter, disturbPlanner, tighten}, 2),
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
	slot := m.random.IntN(slots)
	o := m.objects[slot]
	how := m.random.IntN(10)
	switch {
	case m.silent || m.unlisted && !m.inHub:
		return
	case o == nil:
		m.create(slot, func() int { return m.random.IntN(states) })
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
		pick(m, m.rules...).change(m, o, m.random.IntN(states))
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
	switch m.random.IntN(9) {
	case 0:
		r.suspended = !r.suspended
	case 1:
		r.invalid = !r.invalid
	case 2:
		r.windowed = !r.windowed
	case 3:
		r.brake = (r.brake + 1 + m.random.IntN(3)) % 4
		m.brakeChanged(r)
	case 4:
		r.grace = pick(m, 0, 3*tick, 9*tick)
	case 5, 6:
		r.mode = pick(m, rules.Enforce, rules.Approve, rules.DryRun)
	case 7:
		r.brakeBy = map[rules.BrakeScope]rules.BrakeScope{rules.ByRule: rules.ByNamespace, rules.ByNamespace: rules.ByRule}[r.brakeBy]
		m.brakeAskedAfresh(r)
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
		m.silent = false
		m.hubSilent = false
		m.unlisted = false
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
		m.t.Logf("marks are removed, and pods, if any, are restored")
		m.loosen()
		m.restorePods()
	}
}

func disturbPlanner(m *model) {
	if !m.plannerDown {
		batches, stored := m.random.IntN(3), m.random.IntN(5)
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
	switch m.random.IntN(4) {
	case 0:
		m.silent = true
	case 1:
		m.hubSilent = m.inHub
	default:
		m.unlisted = true
		m.listProblem = pick(m, "", "forbidden")
	}
	m.t.Logf("silent: %t; the hub: %t; unlisted: %t %s", m.silent, m.hubSilent, m.unlisted, m.listProblem)
	m.publishPresences()
	m.publishKinds()
}
