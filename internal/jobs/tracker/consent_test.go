package tracker_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestARulingOutlastsAPause(t *testing.T) {
	for ruling, want := range map[pb.Ruling_Kind][]string{pb.Ruling_KIND_APPROVED: {"adopt pod pool"}, pb.Ruling_KIND_REJECTED: nil} {
		w := newAdoptable(t, "mode: Approve")
		w.RuleOnAll(ruling)
		w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
		w.Pass(time.Hour)
		w.Apply(&pb.Controls{})
		w.Expect(want...)
		if w.RuleOnAll(ruling) != 0 {
			t.Errorf("%s is asked for again", ruling)
		}
	}
}

func TestAnIDThatWasShownForOneOwnerDoesNotApproveAnother(t *testing.T) {
	c := jobtest.New(t)
	rule := adoption.Compile(c.Rule(adoption.RuleKind, "pools",
		"{mode: Approve, owner: {apiVersion: example.com/v1, kind: Pool}, children: [{apiVersion: v1, kind: Pod}]}"))
	pod := c.Object("v1", "Pod", "a", "pod")
	pod.Labels = map[string]string{"app": "x"}
	c.Put(pod)
	addPool := func(name string) *pb.Object {
		pool := c.Object("example.com/v1", "Pool", "a", name)
		pool.Fields = map[string]*pb.Field{rule.Selector.Key: {Selector: "app=x"}}
		c.Put(pool)
		c.ExpectShown("pod AwaitingApproval")
		return pool
	}
	first := addPool("first")
	shown := c.Questions()[0].Shown.GetId()
	c.Remove(first)
	c.Settle()
	addPool("second")
	c.Decide(answers.Request{Approve: true, IDs: []string{shown}})
	c.Expect()
}

func TestAnApprovalToTakeAFinalizerOffDoesNotCoverTheInventory(t *testing.T) {
	c := jobtest.New(t)
	rule, stack := deletedStack(c, "mode: Approve")
	stack.Fields = map[string]*pb.Field{finalizer.Compile(rule).Inventory.Key: {Entries: 1, Sample: []*pb.Ref{{Name: "settings"}}}}
	stack.Annotations = map[string]string{annotation.Protect: "true"}
	c.Put(stack)
	c.RuleOnAll(pb.Ruling_KIND_APPROVED)
	c.Expect("finalize stack")
	stack.Annotations = nil
	c.Put(stack)
	c.Expect()
	c.ExpectShown("stack AwaitingApproval")
}

func TestAnApprovalOfAFinalizationCoversNoLongerInventory(t *testing.T) {
	c := jobtest.New(t)
	rule, stack := deletedStack(c, "mode: Approve")
	list := func(names ...string) {
		inventory := &pb.Field{Entries: int32(len(names))}
		for _, name := range names {
			inventory.Sample = append(inventory.Sample, &pb.Ref{ApiVersion: "v1", Kind: "ConfigMap", Name: name})
			inventory.Hashes = append(inventory.Hashes, uint32(name[0]))
		}
		stack.Fields = map[string]*pb.Field{finalizer.Compile(rule).Inventory.Key: inventory}
		c.Put(stack)
	}
	list("a", "b")
	c.RuleOnAll(pb.Ruling_KIND_APPROVED)
	list("a")
	c.Expect("finalize stack")
	for _, unseen := range [][]string{{"a", "b", "c"}, {"a", "c"}} {
		list(unseen...)
		c.ExpectShown("stack AwaitingApproval")
	}
}
