package finalizer

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/keymutex"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// objectToReplacing objects to evicting a pod whose replacement would run an image that operators have not let in.
func (s *sweep) objectToReplacing(ctx context.Context, listed gate.Listed) (*policy.Objection, error) {
	if !policy.IsRunning(listed.Fact()) || s.rehearsal || slices.ContainsFunc(listed.Ancestors, (*pb.Object).GetDeleting) {
		return nil, nil
	}
	var held []policy.HeldImage
	for _, parent := range listed.Ancestors {
		images, err := s.HeldImages(ctx, parent.GetRef())
		if err != nil {
			return nil, err
		}
		held = append(held, images...)
	}
	return policy.ObjectToReplacing(listed.Fact(), held), nil
}

// evicting is locked for a controller's UID from the list of its pods until the eviction. The inventories of several owners
// may each name one of those pods, and two attempts could otherwise both find all the others available.
var evicting = keymutex.NewHashed(64)

// awaitTurn refuses the eviction of a pod while its controller cannot spare it.
func (s *sweep) awaitTurn(ctx context.Context, listed gate.Listed) error {
	pod := listed.Fact()
	if !policy.IsRunning(pod) || pod.GetController() == nil || s.rehearsal {
		return nil
	}
	if s.evicted[pod.GetController().GetUid()] {
		return finalizer.OneAtATime(pod)
	}
	selector := ""
	for _, parent := range listed.Ancestors {
		if selector == "" {
			selector = parent.GetWorkload().GetSelector()
		}
	}
	pods, err := s.Live.List(ctx, kinds.Pod, pod.GetRef().GetNamespace(), selector)
	if apierrors.IsForbidden(err) { // There is then only the limit of one in each attempt, and the disruption budget.
		return nil
	}
	if err != nil {
		return err
	}
	if wait := finalizer.AwaitTurn(pod, listed.Ancestors, pods, s.ClusterTime()); wait != nil {
		return wait
	}
	return nil
}
