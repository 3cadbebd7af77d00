package reap_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	modelDeletes = 5
	modelPeriod  = time.Minute
)

// brakeModel makes random moves under one rule, and checks each delete against what it knows to be true.
type brakeModel struct {
	*world
	grace time.Duration
	live  []*pb.Object
	// oldSince holds, by UID, since when each pod has had an old stamp.
	oldSince map[string]time.Time
	// unapproved holds the times of the deletes that nobody approved.
	unapproved []time.Time
	isPaused   bool
}

// However targets come and go and planners change, no stretch of the brake's period sees more deletes that nobody
// approved than the brake allows, and only what has been old for its whole grace is deleted.
func TestTheBrakeIsNeverPassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grace := rapid.SampledFrom([]time.Duration{0, 20 * time.Second}).Draw(t, "grace")
		w := newWorld(t, fmt.Sprintf("grace: %s, brake: {deletes: %d, per: %s}", grace, modelDeletes, modelPeriod))
		m := &brakeModel{world: w, grace: grace, oldSince: map[string]time.Time{}}
		t.Repeat(map[string]func(*rapid.T){
			"add":   m.addPods,
			"stamp": m.restamp,
			"work":  m.checkAndWork,
			"pause": m.togglePause,
			"wait":  func(t *rapid.T) { w.Pass(time.Duration(rapid.IntRange(1, 45).Draw(t, "seconds")) * time.Second) },
			"rule": func(t *rapid.T) {
				w.RuleOnAll(rapid.SampledFrom([]pb.Ruling_Kind{approved, rejected}).Draw(t, "ruling"))
			},
			"fail over": func(*rapid.T) { w.Failover() },
		})
		w.Settle()
		w.ExpectNothingNewAfterFailover()
	})
}

func (m *brakeModel) addPods(t *rapid.T) {
	for _, pod := range m.pods(rapid.IntRange(1, 4).Draw(t, "pods"), "old") {
		m.live = append(m.live, pod)
		m.oldSince[pod.GetRef().GetUid()] = m.Now
	}
}

func (m *brakeModel) restamp(t *rapid.T) {
	if len(m.live) == 0 {
		return
	}
	pod := rapid.SampledFrom(m.live).Draw(t, "pod")
	stamp := rapid.SampledFrom([]string{"old", "new"}).Draw(t, "stamp")
	m.stamp(pod, stamp)
	delete(m.oldSince, pod.GetRef().GetUid())
	if stamp == "old" {
		m.oldSince[pod.GetRef().GetUid()] = m.Now
	}
}

func (m *brakeModel) togglePause(*rapid.T) {
	m.isPaused = !m.isPaused
	controls := &pb.Controls{}
	if m.isPaused {
		controls.Pauses = []*pb.Pause{{}}
	}
	m.Apply(controls)
}

func (m *brakeModel) checkAndWork(t *rapid.T) {
	for _, command := range m.Commands() {
		uid := command.GetTarget().GetUid()
		if since, old := m.oldSince[uid]; !old || m.Now.Sub(since) < m.grace || m.isPaused {
			t.Fatalf("%s is deleted too soon", uid)
		}
		if !command.GetApproved() {
			m.countUnapproved(t)
		}
		m.live = slices.DeleteFunc(m.live, func(pod *pb.Object) bool { return pod.GetRef().GetUid() == uid })
	}
	m.work()
}

func (m *brakeModel) countUnapproved(t *rapid.T) {
	m.unapproved = append(m.unapproved, m.Now)
	if n := len(m.unapproved); n > modelDeletes && m.Now.Sub(m.unapproved[n-1-modelDeletes]) < modelPeriod {
		t.Fatalf("%d deletes within %s", modelDeletes+1, modelPeriod)
	}
}
