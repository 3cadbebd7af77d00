package reap_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/model/rules"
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
	// unapproved holds the times of the deletes that nobody approved, by their namespace, or under "" for a brake by rule.
	unapproved map[string][]time.Time
	by         rules.BrakeScope
	isPaused   bool
}

// However targets come and go and planners change, no stretch of the brake's period sees more deletes that nobody
// approved than the brake allows, and only what has been old for its whole grace is deleted.
func TestTheBrakeIsNeverPassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grace := rapid.SampledFrom([]time.Duration{0, 20 * time.Second}).Draw(t, "grace")
		by := rapid.SampledFrom([]rules.BrakeScope{rules.ByRule, rules.ByNamespace}).Draw(t, "by")
		w := newTeams(t, fmt.Sprintf("grace: %s, brake: {deletes: %d, per: %s, by: %s}", grace, modelDeletes, modelPeriod, by))
		m := &brakeModel{world: w, grace: grace, by: by, oldSince: map[string]time.Time{}, unapproved: map[string][]time.Time{}}
		t.Repeat(map[string]func(*rapid.T){
			"add":   m.addPods,
			"stamp": m.restamp,
			"work":  m.checkAndWork,
			"pause": m.togglePause,
			"wait":  func(t *rapid.T) { w.Pass(time.Duration(rapid.IntRange(1, 45).Draw(t, "seconds")) * time.Second) },
			"rule": func(t *rapid.T) {
				w.RuleOnAll(rapid.SampledFrom([]pb.Ruling_Kind{approved, rejected}).Draw(t, "ruling"))
			},
			"answer a namespace": m.answerNamespace,
			"single":             m.deleteInQuietNamespace,
			"fail over":          func(*rapid.T) { w.Failover() },
		})
		w.Settle()
		w.ExpectNothingNewAfterFailover()
	})
}

func (m *brakeModel) addPods(t *rapid.T) {
	namespace := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace")
	for range rapid.IntRange(1, 4).Draw(t, "pods") {
		pod := m.stampedIn(namespace, "Pod", fmt.Sprint("pod", len(m.objects)), "old")
		m.live = append(m.live, pod)
		m.oldSince[pod.GetRef().GetUid()] = m.Now
	}
}

func (m *brakeModel) answerNamespace(t *rapid.T) {
	namespace := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "namespace")
	others := slices.DeleteFunc(slices.Clone(m.report().GetHeldNamespaces()), func(held string) bool { return held == namespace })
	m.answerIn(namespace, rapid.Bool().Draw(t, "approve"))
	if held := m.report().GetHeldNamespaces(); !slices.Equal(held, others) {
		t.Fatalf("after an answer in %s the brake holds in %q, want %q", namespace, held, others)
	}
}

// deleteInQuietNamespace demands that a brake by namespace does not hold a namespace's only target, whatever goes on elsewhere.
func (m *brakeModel) deleteInQuietNamespace(t *rapid.T) {
	if m.by != rules.ByNamespace {
		return
	}
	namespace := fmt.Sprint("gone-", len(m.objects))
	m.Put(m.Object("v1", "Namespace", "", namespace))
	m.oldSince[m.oldIn(namespace, 1)[0].GetRef().GetUid()] = m.Now
	if slices.Contains(m.report().GetHeldNamespaces(), namespace) {
		t.Fatalf("the report is %v", m.report())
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
			m.countUnapproved(t, command.GetTarget().GetNamespace())
		}
		m.live = slices.DeleteFunc(m.live, func(pod *pb.Object) bool { return pod.GetRef().GetUid() == uid })
	}
	m.work()
}

func (m *brakeModel) countUnapproved(t *rapid.T, namespace string) {
	if m.by == rules.ByRule {
		namespace = ""
	}
	m.unapproved[namespace] = append(m.unapproved[namespace], m.Now)
	times := m.unapproved[namespace]
	if n := len(times); n > modelDeletes && m.Now.Sub(times[n-1-modelDeletes]) < modelPeriod {
		t.Fatalf("%d deletes within %s", modelDeletes+1, modelPeriod)
	}
}
