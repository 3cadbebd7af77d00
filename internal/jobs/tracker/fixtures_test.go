package tracker_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The tracker is tested through two jobs that add little to it: adoption, and the finalizer job for what has an inventory.

// adoptable is a cluster with an AdoptionRule, a pool, and an orphaned pod that the pool selects.
type adoptable struct {
	*jobtest.Cluster
	pool, pod *pb.Object
}

// newAdoptable takes further fields of the rule.
func newAdoptable(t *testing.T, fields string) adoptable {
	t.Helper()
	w := adoptable{Cluster: jobtest.New(t)}
	const spec = "owner: {apiVersion: example.com/v1, kind: Pool}, children: [{apiVersion: v1, kind: Pod}]"
	rule := adoption.Compile(w.Rule(adoption.RuleKind, "pools", "{"+spec+", "+fields+"}"))
	w.pool = w.Object("example.com/v1", "Pool", "a", "pool")
	w.pool.Fields = map[string]*pb.Field{rule.Selector.Key: {Selector: "app=web"}}
	w.Put(w.pool)
	w.pod = w.Object("v1", "Pod", "a", "pod")
	w.pod.Labels = map[string]string{"app": "web"}
	w.pod.Detail = &pb.Object_Pod{Pod: &pb.Pod{}}
	w.Put(w.pod)
	return w
}

// deletedStack returns a FinalizerRule with these fields, and an owner that has been deleted under it.
func deletedStack(c *jobtest.Cluster, fields string) (rule, stack *pb.Object) {
	const spec = "owner: {apiVersion: example.com/v1, kind: Stack}, inventory: {path: .status.objects}"
	rule = c.Rule(finalizer.RuleKind, "stacks", "{"+spec+", "+fields+"}")
	stack = c.Object("example.com/v1", "Stack", "a", "stack")
	stack.Finalizers = []string{"sexton.dev/stacks"}
	stack.Deleting = true
	c.Put(stack)
	return rule, stack
}
