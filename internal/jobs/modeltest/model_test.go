// Package modeltest_test runs the jobs other than refresh under random moves of operators, objects, workers and clocks,
// between crashes and failovers. An oracle that knows only the manual judges every record that is stored.
package modeltest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	slots = 4
	// tick is the unit in which time passes. It is longer than a gap that the planner may overlook.
	tick        = 10 * time.Second
	brakePeriod = 12 * tick
	// A window is open in the first two of every five minutes.
	windowSpec = "window: {cron: '*/5 * * * *', duration: 2m}"
)

func isWindowOpen(now time.Time) bool { return now.Minute()%5 < 2 }

// rule is a rule as its author knows it.
type rule struct {
	*job
	// fact is nil while the rule is deleted.
	fact                                 *pb.Object
	mode                                 rules.Mode
	suspended, invalid, windowed, paused bool
	brake                                int
	brakeBy                              rules.BrakeScope
	grace                                time.Duration
}

func (r *rule) key() string { return r.ruleKind + "/" + r.name }

func (r *rule) yaml() string {
	fields := []string{r.spec, "mode: " + string(r.mode), fmt.Sprint("suspend: ", r.suspended)}
	if r.invalid {
		fields = append(fields, "namespaces: ['[']")
	} else {
		fields = append(fields, "namespaces: [a]")
	}
	if r.windowed {
		fields = append(fields, windowSpec)
	}
	if r.deletes {
		grace := "grace"
		if r.ruleKind == cleanup.RuleKind {
			grace = "for"
		}
		brake := fmt.Sprintf("brake: {deletes: %d, per: %s, by: %s}", r.brake, brakePeriod, r.brakeBy)
		fields = append(fields, grace+": "+r.grace.String(), brake)
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// model is the truth about a cluster, around the real planner.
type model struct {
	*jobtest.Cluster
	scenario
	oracle
	t      *rapid.T
	random *rand.Rand
	hub    *jobtest.Cluster

	rules   []*rule
	objects [slots]*object
	// owner is the workload of the objects, if they are pods, and field the key of the field that a rule reads from them.
	owner *pb.Object
	field string
	// namespace is the one that they are in.
	namespace *pb.Object

	allPaused, plannerDown, silent, hubSilent bool
	// unlisted is set while the needed kind cannot be listed, and unwatched while the objects' facts are out of the view.
	unlisted, unwatched bool
	listProblem         string
	// lists holds each list of ids that an operator has been shown.
	lists [][]string
}

func newModel(t *rapid.T, s scenario, random *rand.Rand) *model {
	m := &model{Cluster: jobtest.New(t), scenario: s, t: t, random: random}
	m.hub = m.Join("hub")
	m.oracle = newOracle(m.ClusterTime())
	m.namespace = proto.CloneOf(m.View().Namespace("a"))
	m.namespace.Annotations = map[string]string{}
	for _, job := range s.jobs {
		r := &rule{
			job:     job,
			mode:    pick(m, rules.Enforce, rules.Enforce, rules.Approve),
			brake:   m.random.IntN(4),
			brakeBy: pick(m, rules.ByRule, rules.ByNamespace),
			grace:   pick(m, 0, 3*tick),
		}
		r.fact = m.Rule(job.ruleKind, job.name, r.yaml())
		m.rules = append(m.rules, r)
		t.Logf("%s: %s", r.key(), r.yaml())
	}
	switch first := m.rules[0]; first.ruleKind {
	case anchor.RuleKind:
		m.field = anchor.Compile(first.fact).UID.Key
	case reap.RuleKind:
		m.field = reap.Compile(first.fact).Stamp.Key
	case cleanup.RuleKind:
		m.field = cleanupField(first.fact, s.needed)
	}
	if s.setUp != nil {
		s.setUp(m)
	}
	for slot := range slots - 1 {
		m.create(slot, func() int { return m.random.IntN(states) })
	}
	m.OnStore = m.judgeRecord
	return m
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

func (m *model) create(slot int, state func() int) {
	o := &object{Object: m.Object(m.apiVersion, m.kind, "a", nameOf(slot))}
	o.Labels, o.Annotations = map[string]string{}, map[string]string{}
	if m.owner != nil {
		o.Controller = m.owner.GetRef()
		o.setReady(true, m.ClusterTime().Add(-pick(m, 0, tick, tick)))
	}
	for _, r := range m.rules {
		r.change(m, o, state())
	}
	m.objects[slot] = o
	m.publish(o)
}

func (m *model) live() []*object {
	return slices.DeleteFunc(slices.Clone(m.objects[:]), func(o *object) bool { return o == nil })
}

// find returns nil for an object that is gone.
func (m *model) find(uid string) *object {
	for _, o := range m.objects {
		if o != nil && o.GetRef().GetUid() == uid {
			return o
		}
	}
	return nil
}

func (m *model) ruleOf(job string) *rule {
	return m.rules[slices.IndexFunc(m.rules, func(r *rule) bool { return r.name == job })]
}

// publish tells the planner of an object as it is now, or that it is gone.
func (m *model) publish(o *object) {
	if m.unwatched {
		return
	}
	if m.find(o.GetRef().GetUid()) == nil {
		m.Remove(o.Object)
	} else {
		m.Put(o.Object)
	}
}

func (m *model) destroy(o *object) { m.objects[slices.Index(m.objects[:], o)] = nil }

// publishKinds tells the planner which kinds it can trust.
func (m *model) publishKinds() {
	set := func(cluster *jobtest.Cluster, key string, followed bool, problem string) {
		cluster.Kind(key, func(state *pb.KindState) {
			state.Synced, state.Problem = nil, problem
			if followed {
				state.Synced, state.Problem = timestamppb.New(m.Now), ""
			}
		})
	}
	own := kinds.KeyOf(&pb.Ref{ApiVersion: m.apiVersion, Kind: m.kind})
	if own == m.needed {
		set(m.Cluster, own, !m.unwatched && !m.unlisted, m.listProblem)
		return
	}
	set(m.Cluster, own, !m.unwatched, "")
	if m.inHub {
		set(m.hub, m.needed, !m.unlisted, m.listProblem)
	} else {
		set(m.Cluster, m.needed, !m.unlisted, m.listProblem)
	}
}

func (m *model) publishPauses() {
	controls := &pb.Controls{}
	if m.allPaused {
		controls.Pauses = append(controls.Pauses, &pb.Pause{})
	}
	for _, r := range m.rules {
		if r.paused {
			controls.Pauses = append(controls.Pauses, &pb.Pause{Rule: r.key()})
		}
	}
	m.Apply(controls)
}

func (m *model) publishPresences() {
	m.Hear(presence(m.silent))
	m.hub.Hear(presence(m.hubSilent))
}

func presence(silent bool) view.Presence {
	if silent {
		return view.Silent
	}
	return view.Heard
}

// apply publishes a rule's spec, and makes the rule anew if it is deleted. The watcher then lists its objects again.
func (m *model) apply(r *rule) {
	if r.fact != nil {
		m.Edit(r.fact, r.yaml())
		return
	}
	r.fact = m.Rule(r.ruleKind, r.name, r.yaml())
	if !m.unwatched {
		return
	}
	if m.oneIn(2) {
		m.rest()
	}
	m.unwatched = false
	for _, o := range m.live() {
		m.publish(o)
	}
	m.publishKinds()
}

// rest lets the planner, if there is one, decide all that there is to decide.
func (m *model) rest() {
	m.nudgeClocks()
	m.review()
	m.Settle()
	m.judgeRest()
}

// nudgeClocks keeps two decisions from having the very same time, and so their commands the same id.
func (m *model) nudgeClocks() { m.Now = m.Now.Add(time.Microsecond) }

func (m *model) pass(ticks int) {
	for range ticks {
		m.nudgeClocks()
		m.review()
		m.Pass(tick)
		m.review()
		m.judgeRest()
	}
}

func TestOperatorsWordsBindAndDoubtKeeps(t *testing.T) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) {
				// Each step has a seed of its own, so a script stays much the same when it is shrunk. The seeds that rapid
				// favours give each run a few moves that it makes often.
				run := rapid.Uint64().Draw(t, "run")
				m := newModel(t, s, rand.New(rand.NewPCG(run, 0)))
				for _, seed := range rapid.SliceOfN(rapid.Uint64(), 50, 100).Draw(t, "script") {
					if seed > 0 { // Shrinking leaves a step out by making it zero.
						m.random = rand.New(rand.NewPCG(run, seed))
						m.play()
					}
				}
				m.finish()
			})
		})
	}
}
