package adoption_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	poolRule    = "owner: {apiVersion: example.com/v1, kind: Pool}, children: [{apiVersion: v1, kind: Pod}]"
	poolKey     = "Pool.example.com"
	selectorKey = "selector example.com/v1 .spec.selector"
)

type world struct{ *jobtest.Cluster }

func newWorld(t jobtest.T) world {
	w := world{jobtest.New(t)}
	w.Rule(adoption.RuleKind, "pools", "{"+poolRule+"}")
	return w
}

func (w world) pool(namespace, name, selector string) *pb.Object {
	pool := w.Object("example.com/v1", "Pool", namespace, name)
	pool.Fields = map[string]*pb.Field{selectorKey: {Selector: selector}}
	w.Put(pool)
	return pool
}

func (w world) pod(namespace, name, app string, controller *pb.Object) *pb.Object {
	pod := w.Object("v1", "Pod", namespace, name)
	pod.Labels, pod.Controller, pod.Detail = map[string]string{"app": app}, controller.GetRef(), &pb.Object_Pod{Pod: &pb.Pod{}}
	w.Put(pod)
	return pod
}

func (w world) deleting(objects ...*pb.Object) {
	for _, object := range objects {
		object.Deleting = true
		w.Put(object)
	}
}

func TestWhoGetsWhichChild(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(w world, pool *pb.Object)
		want    []string
	}{
		"a matching orphan and another": {func(w world, _ *pb.Object) {
			w.pod("a", "match", "web", nil)
			w.pod("a", "other", "db", nil)
		}, []string{"adopt match pool"}},
		"a deleting owner neither adopts nor releases": {func(w world, pool *pb.Object) {
			w.pod("a", "orphan", "web", nil)
			w.pod("a", "owned", "web", pool)
			w.pod("a", "strayed", "db", pool)
			w.deleting(pool)
		}, nil},
		"another controller's pod": {func(w world, _ *pb.Object) {
			w.pod("a", "theirs", "web", w.Object("apps/v1", "ReplicaSet", "a", "rival"))
		}, nil},
		"a former owner of the same name": {func(w world, _ *pb.Object) {
			w.pod("a", "theirs", "db", w.Object("example.com/v1", "Pool", "a", "pool"))
		}, nil},
		"one owned pod has strayed": {func(w world, pool *pb.Object) {
			w.pod("a", "owned", "web", pool)
			w.pod("a", "strayed", "db", pool)
		}, []string{"release strayed pool"}},
		"terminating pods": {func(w world, pool *pb.Object) {
			w.deleting(w.pod("a", "orphan", "web", nil), w.pod("a", "strayed", "db", pool))
		}, nil},
		"finished pods": {func(w world, pool *pb.Object) {
			for _, pod := range []*pb.Object{w.pod("a", "orphan", "web", nil), w.pod("a", "strayed", "db", pool)} {
				pod.GetPod().Finished = true
				w.Put(pod)
			}
		}, nil},
		"another namespace": {func(w world, pool *pb.Object) {
			w.pod("b", "orphan", "web", nil)
			w.pod("b", "crossed", "db", pool)
		}, nil},
		"a cluster-scoped owner": {func(w world, pool *pb.Object) {
			w.Remove(pool)
			w.Kind(poolKey, func(state *pb.KindState) { state.ClusterScoped = true })
			w.pool("", "wide", "app=web")
			w.pod("a", "here", "web", nil)
			w.pod("b", "there", "web", nil)
			w.pod("kube-system", "system", "web", nil)
		}, []string{"adopt here wide", "adopt there wide"}},
		"the older of two": {func(w world, _ *pb.Object) {
			w.pool("a", "a-younger", "app")
			w.pod("a", "wanted", "web", nil)
		}, []string{"adopt wanted pool"}},
		"the younger, once the older is being deleted": {func(w world, pool *pb.Object) {
			w.pool("a", "younger", "app")
			w.pod("a", "wanted", "web", nil)
			overtaken := w.Commands()[0]
			w.deleting(pool)
			w.Expect("adopt wanted pool") // its worker may have to take it back
			w.Answer(overtaken, ledger.Skipped, pb.Outcome_RESOLUTION_UNSPECIFIED)
		}, []string{"adopt wanted younger"}},
		"a selector that becomes empty releases nothing": {func(w world, pool *pb.Object) {
			w.pod("a", "owned", "web", pool)
			w.pod("a", "orphan", "web", nil)
			pool.Fields[selectorKey].Selector = ""
			w.Put(pool)
		}, nil},
		"a protected owner": {func(w world, pool *pb.Object) {
			w.pod("a", "orphan", "web", nil)
			pool.Annotations = map[string]string{annotation.Protect: "true"}
			w.Put(pool)
		}, nil},
		"a second rule in DryRun mode holds the first": {func(w world, _ *pb.Object) {
			w.Rule(adoption.RuleKind, "careful", "{mode: DryRun, "+poolRule+"}")
			w.pod("a", "orphan", "web", nil)
		}, nil},
		"but not for a child that only the first selects": {func(w world, _ *pb.Object) {
			w.Rule(adoption.RuleKind, "trial", "{mode: DryRun, selectorPath: .spec.other, "+poolRule+"}")
			w.pod("a", "orphan", "web", nil)
		}, []string{"adopt orphan pool"}},
		"a broken rule does not, but stops releases": {func(w world, pool *pb.Object) {
			w.Rule(adoption.RuleKind, "broken", "{selectorPath: '..', "+poolRule+"}")
			w.pod("a", "orphan", "web", nil)
			w.pod("a", "strayed", "db", pool)
		}, []string{"adopt orphan pool"}},
		"another rule's owners are being listed": {func(w world, _ *pb.Object) {
			w.Rule(adoption.RuleKind, "crews", "{owner: {apiVersion: example.com/v1, kind: Crew}, children: [{apiVersion: v1, kind: Pod}]}")
			w.Kind("Crew.example.com", func(state *pb.KindState) { state.Synced = nil })
			w.pod("a", "orphan", "web", nil)
		}, nil},
		"owners of one kind do not own themselves or each other": {func(w world, pool *pb.Object) {
			w.Rule(adoption.RuleKind, "nested", "{owner: {apiVersion: example.com/v1, kind: Pool}, children: [{apiVersion: example.com/v1, kind: Pool}]}")
			for _, owner := range []*pb.Object{pool, w.pool("a", "twin", "app=web")} {
				owner.Labels = map[string]string{"app": "web"}
				w.Put(owner)
			}
		}, []string{"adopt twin pool"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.arrange(w, w.pool("a", "pool", "app=web"))
			w.Expect(c.want...)
		})
	}
}

func TestACommandOutlivesItsEffectUntilItsWorkerReports(t *testing.T) {
	w := newWorld(t)
	pool, pod := w.pool("a", "pool", "app=web"), w.pod("a", "pod", "web", nil)
	command := w.Commands()[0]
	pod.Controller = pool.GetRef()
	w.Put(pod)
	w.Expect("adopt pod pool")
	w.Finish(command)
	w.Expect()
	w.Remove(pod)
	if w.ExpectLedger(); w.Cases() != 0 {
		t.Error("the case has outlived its pod")
	}
}

func TestAnEffectThatNeverShowsIsAskedForAgain(t *testing.T) {
	w := newWorld(t)
	w.pool("a", "pool", "app=web")
	w.pod("a", "pod", "web", nil)
	for _, respite := range []time.Duration{5 * time.Second, 10 * time.Second, 20 * time.Second} {
		w.Finish(w.Commands()...)
		w.Pass(respite - time.Millisecond)
		w.Expect()
		w.Pass(time.Millisecond)
		w.Expect("adopt pod pool")
	}
}

func TestAFightSlowsDown(t *testing.T) {
	w := newWorld(t)
	pool, pod := w.pool("a", "pool", "app=web"), w.pod("a", "pod", "web", nil)
	adoptions := 0
	for range 3600 {
		if commands := w.Commands(); len(commands) > 0 {
			adoptions++
			w.Finish(commands...)
			for _, controller := range []*pb.Ref{pool.GetRef(), nil} {
				pod.Controller = controller
				w.Put(pod)
				w.Settle()
			}
		}
		w.Pass(time.Second)
	}
	if adoptions < 12 || adoptions > 30 || w.Ledger[0] != "adopt pod waiting Contested" {
		t.Errorf("%d adoptions in an hour, and the ledger has %q", adoptions, w.Ledger)
	}
}

func TestADeadLetterStaysUntilItIsAnsweredOrUnwanted(t *testing.T) {
	w := newWorld(t)
	w.pool("a", "pool", "app=web")
	pod := w.pod("a", "pod", "web", nil)
	first := w.Commands()[0]
	w.Answer(first, ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Pass(time.Hour)
	w.Expect()
	w.Answer(first, ledger.Failed, pb.Outcome_RESOLUTION_RETRY)
	dropped := w.Commands()[0]
	w.Drop(dropped)
	w.Pass(time.Hour)
	w.Expect()
	for _, app := range []string{"db", "web"} {
		pod.Labels["app"] = app
		w.Put(pod)
		w.Settle()
	}
	w.Expect()
	w.Decide(answers.Request{Approve: true, IDs: []string{dropped.GetId()}})
	w.Answer(w.Commands()[0], ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Remove(pod)
	w.ExpectLedger("drop pod done Dropped", "adopt pod skipped Dropped", "adopt pod skipped Dropped", "approve pod done Approved",
		"adopt pod skipped NoLongerWanted")
}

// Whatever happens in whatever order, ownership ends as the selectors say, and a new planner has nothing to add.
func TestOwnershipConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		namespace, app := rapid.SampledFrom([]string{"a", "b"}), rapid.SampledFrom([]string{"x", "y", "z"})
		selector := rapid.SampledFrom([]string{"app=x", "app=y", "app in (x,y)", "app!=y", ""})
		var pools, pods []*pb.Object
		for i := range 4 {
			pools = append(pools, w.pool(namespace.Draw(t, "namespace"), fmt.Sprint("pool", i), selector.Draw(t, "selector")))
			pods = append(pods, w.pod(namespace.Draw(t, "namespace"), fmt.Sprint("pod", i), app.Draw(t, "app"), nil))
		}
		selects := func(pool, pod *pb.Object) bool {
			parsed, _ := labels.Parse(pool.Fields[selectorKey].GetSelector())
			return !parsed.Empty() && pool.GetRef().GetNamespace() == pod.GetRef().GetNamespace() && parsed.Matches(labels.Set(pod.GetLabels()))
		}
		work := func(*rapid.T) {
			for _, command := range w.Commands() {
				for _, pod := range pods {
					if pod.GetRef().GetUid() != command.GetTarget().GetUid() {
						continue
					}
					if pod.Controller = nil; command.GetAction() == ledger.Adopt {
						pod.Controller = command.GetAdoption().GetOwner()
					}
					w.Put(pod)
					w.Finish(command)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"relabel": func(t *rapid.T) {
				pod := rapid.SampledFrom(pods).Draw(t, "pod")
				pod.Labels["app"] = app.Draw(t, "app")
				w.Put(pod)
			},
			"reselect": func(t *rapid.T) {
				pool := rapid.SampledFrom(pools).Draw(t, "pool")
				pool.Fields[selectorKey].Selector = selector.Draw(t, "selector")
				w.Put(pool)
			},
			"decide": func(*rapid.T) { w.Pass(time.Second) }, "work": work, "fail over": func(*rapid.T) { w.Failover() },
		})
		for range 3 {
			w.Pass(10 * time.Minute)
			work(t)
		}
		w.Pass(10 * time.Minute)
		w.Expect()
		for _, pod := range pods {
			for _, pool := range pools {
				owns := pod.GetController().GetUid() == pool.GetRef().GetUid()
				if pod.GetController() == nil && selects(pool, pod) || owns && !selects(pool, pod) && pool.Fields[selectorKey].GetSelector() != "" {
					t.Fatalf("%v and %v have ended up wrong", pod, pool)
				}
			}
		}
		stored := w.Stored()
		w.Failover()
		if w.Settle(); w.Stored() != stored {
			t.Fatalf("a new planner stored %d records", w.Stored()-stored)
		}
	})
}

func TestARulingOutlastsAPause(t *testing.T) {
	for ruling, want := range map[pb.Ruling_Kind][]string{pb.Ruling_KIND_APPROVED: {"adopt pod pool"}, pb.Ruling_KIND_REJECTED: nil} {
		w := world{jobtest.New(t)}
		w.Rule(adoption.RuleKind, "pools", "{mode: Approve, "+poolRule+"}")
		w.pool("a", "pool", "app=web")
		w.pod("a", "pod", "web", nil)
		w.RuleOnAll(ruling)
		w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
		w.Pass(time.Hour)
		w.Apply(&pb.Controls{})
		if w.Expect(want...); w.RuleOnAll(ruling) != 0 {
			t.Errorf("%s is asked for again", ruling)
		}
	}
}
