package finalizer_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAPodOfAnInventoryWaitsUntilItsOwnerCanSpareIt(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	pod := func(controller string, readyFor time.Duration) *pb.Object {
		return &pb.Object{
			Controller: &pb.Ref{Uid: controller}, ReadySince: timestamppb.New(now.Add(-readyFor)),
			Detail: &pb.Object_Pod{Pod: &pb.Pod{Ready: readyFor > 0}},
		}
	}
	available := pod("set", time.Hour)
	unready := pod("set", 0)
	terminating := pod("set", time.Hour)
	terminating.Deleting = true
	for name, c := range map[string]struct {
		evicted, sibling *pb.Object
		ownerGoes, waits bool
	}{
		"the other is available":                   {available, available, false, false},
		"the other is terminating":                 {available, terminating, false, true},
		"the other is not ready":                   {available, unready, false, true},
		"the other has only just become ready":     {available, pod("set", time.Second), false, true},
		"the other is missing":                     {available, pod("another", time.Hour), false, true},
		"it is not ready itself":                   {unready, unready, false, false},
		"nothing will replace the other":           {available, pod("another", time.Hour), true, false},
		"the owner goes, and the other is not yet": {available, terminating, true, true},
	} {
		set := &pb.Object{Deleting: c.ownerGoes, Detail: &pb.Object_Workload{Workload: &pb.Workload{Replicas: 2, MinReadySeconds: 30}}}
		if wait := finalizer.AwaitTurn(c.evicted, []*pb.Object{set}, []*pb.Object{c.evicted, c.sibling}, now); (wait != nil) != c.waits {
			t.Errorf("%s: got %v", name, wait)
		}
	}
}
