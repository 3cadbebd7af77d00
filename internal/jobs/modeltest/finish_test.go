package modeltest_test

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
)

// mend ends every outage and restraint.
func (m *model) mend() {
	m.Jump(m.ClusterTime().Sub(m.Now))
	m.allPaused = false
	m.plannerDown = false
	m.silent = false
	m.hubSilent = false
	m.unlisted = false
	m.review()
	m.Failover()
	m.publishPresences()
	m.publishKinds()
	for _, r := range m.rules {
		if r.mode == rules.DryRun {
			r.mode = rules.Enforce
		}
		r.suspended = false
		r.invalid = false
		r.windowed = false
		r.paused = false
		m.publishPauses()
		m.apply(r)
	}
	m.loosen()
}

// undone lists the work that is left.
func (m *model) undone() (work []string) {
	for _, r := range m.rules {
		for _, o := range m.live() {
			if c := r.callFor(m, r, o); c.action != "" && !isProtectedFrom(o, c.action) {
				work = append(work, c.action+" "+o.GetRef().GetName())
			}
		}
	}
	return work
}

// finish demands that all the work gets done once operators allow it, and that nothing is left over.
func (m *model) finish() {
	m.t.Logf("everything is mended, resumed and approved")
	m.mend()
	for _, key := range m.refusedActions() {
		if len(m.answer(answers.Request{Approve: true, IDs: []string{m.refused[key]}}, m.Decide)) == 0 {
			m.t.Fatalf("the refusal of %v cannot be taken back by its id", key)
		}
	}
	for round := 0; len(m.undone())+len(m.takeable())+len(m.deadLetters()) > 0; round++ {
		if round == 60 {
			m.t.Fatalf("%q is never done; the cases are %v", m.undone(), slices.Collect(m.Logged().Cases()))
		}
		m.restorePods()
		m.rest()
		for _, command := range m.deadLetters() {
			m.retry(command)
		}
		for _, r := range m.rules {
			m.answer(answers.Request{Approve: true, Rule: r.key()}, m.Decide)
		}
		m.pass(1)
		for _, command := range m.takeable() {
			m.attempt(command, ledger.Done)
		}
	}
	m.rest()
	if left := m.Logged().Answers(); len(left) > 0 {
		m.t.Fatalf("answers are left: %v", left)
	}
	m.judgeLedger()
	stored := m.Stored()
	m.FailoverReading(jobtest.Compacted(m.Log()))
	m.Settle()
	if m.Stored() != stored {
		m.t.Fatalf("a new planner stored %v", m.Log()[stored:])
	}
}

// restorePods does what the pods' owner and the kubelet would.
func (m *model) restorePods() {
	if m.owner == nil {
		return
	}
	for slot, o := range m.objects {
		switch {
		case o == nil:
			m.create(slot, func() int { return states - 1 })
		case !o.GetPod().GetReady():
			o.setReady(true, m.ClusterTime())
			m.publish(o)
		}
	}
}
