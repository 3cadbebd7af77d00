package adoption_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var (
	anyNamespace = rapid.SampledFrom([]string{"a", "b"})
	anyApp       = rapid.SampledFrom([]string{"x", "y", "z"})
	anySelector  = rapid.SampledFrom([]string{"app=x", "app=y", "app in (x,y)", "app!=y", ""})
)

// Whatever happens in whatever order, ownership ends as the selectors say, and a new planner has nothing to add.
func TestOwnershipConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		var pools, pods []*pb.Object
		for i := range 4 {
			pools = append(pools, w.pool(anyNamespace.Draw(t, "namespace"), fmt.Sprint("pool", i), anySelector.Draw(t, "selector")))
			pods = append(pods, w.pod(anyNamespace.Draw(t, "namespace"), fmt.Sprint("pod", i), anyApp.Draw(t, "app"), nil))
		}
		t.Repeat(map[string]func(*rapid.T){
			"relabel": func(t *rapid.T) {
				pod := rapid.SampledFrom(pods).Draw(t, "pod")
				pod.Labels["app"] = anyApp.Draw(t, "app")
				w.Put(pod)
			},
			"reselect": func(t *rapid.T) {
				pool := rapid.SampledFrom(pools).Draw(t, "pool")
				pool.Fields[selectorKey].Selector = anySelector.Draw(t, "selector")
				w.Put(pool)
			},
			"decide":    func(*rapid.T) { w.Pass(time.Second) },
			"work":      func(*rapid.T) { w.work(pods) },
			"fail over": func(*rapid.T) { w.Failover() },
		})
		for range 3 {
			w.Pass(10 * time.Minute)
			w.work(pods)
		}
		w.Pass(10 * time.Minute)
		w.Expect()
		for _, pod := range pods {
			for _, pool := range pools {
				checkOwnership(t, pool, pod)
			}
		}
		w.ExpectNothingNewAfterFailover()
	})
}

// work carries out every command, each of which is about one of the pods.
func (w world) work(pods []*pb.Object) {
	for _, command := range w.Commands() {
		isTarget := func(pod *pb.Object) bool { return pod.GetRef().GetUid() == command.GetTarget().GetUid() }
		pod := pods[slices.IndexFunc(pods, isTarget)]
		pod.Controller = nil
		if command.GetAction() == ledger.Adopt {
			pod.Controller = command.GetAdoption().GetOwner()
		}
		w.Put(pod)
		w.Finish(command)
	}
}

// checkOwnership demands that a pool has neither left an orphan that it selects, nor kept a pod that it does not.
func checkOwnership(t *rapid.T, pool, pod *pb.Object) {
	selector, _ := labels.Parse(pool.Fields[selectorKey].GetSelector())
	if selector.Empty() { // Such a pool neither adopts nor releases.
		return
	}
	selects := pool.GetRef().GetNamespace() == pod.GetRef().GetNamespace() && selector.Matches(labels.Set(pod.GetLabels()))
	missed := selects && pod.GetController() == nil
	kept := !selects && pod.GetController().GetUid() == pool.GetRef().GetUid()
	if missed || kept {
		t.Fatalf("%v and %v have ended up wrong", pod, pool)
	}
}
