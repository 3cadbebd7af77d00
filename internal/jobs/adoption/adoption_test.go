package adoption_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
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
	pod.Labels = map[string]string{"app": app}
	pod.Controller = controller.GetRef()
	pod.Detail = &pb.Object_Pod{Pod: &pb.Pod{}}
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
			w.Expect("adopt wanted pool") // Its worker may have to take it back.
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
			w.Rule(adoption.RuleKind, "teams", "{owner: {apiVersion: example.com/v1, kind: Team}, children: [{apiVersion: v1, kind: Pod}]}")
			w.Kind("Team.example.com", func(state *pb.KindState) { state.Synced = nil })
			w.pod("a", "orphan", "web", nil)
		}, nil},
		"owners of one kind do not own themselves or each other": {func(w world, pool *pb.Object) {
			w.Rule(adoption.RuleKind, "nested",
				"{owner: {apiVersion: example.com/v1, kind: Pool}, children: [{apiVersion: example.com/v1, kind: Pool}]}")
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
