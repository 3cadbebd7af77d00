package refresh

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Where the admission policy is installed, a pin is only an annotation, from which the API server adds the digest to each
// new pod. The planner takes the policy to be in force. The restarter puts that to the test before each write, and if its
// probe fails, the workload is decided as if there were no policy.

// policyLoadTime is how long API servers get to load a policy that has just been applied. Until then a failed probe is repeated.
const policyLoadTime = 10 * time.Second

// admission is what the planner knows of the admission policy for one workload.
type admission struct {
	installed bool
	// failedProbe is nil unless a probe has failed, and neither the policy nor a tag has changed since.
	failedProbe *pb.FailedProbe
}

func (a admission) isReliedOn() bool { return a.installed && a.failedProbe == nil }

func admissionFor(cluster *view.Cluster, w *Workload, stored *pb.Case) admission {
	installed, failed := cluster.State.GetAdmission().GetInstalled(), stored.GetRefresh().GetFailedProbe()
	if failed == nil || !proto.Equal(failed.GetInstalled(), installed) {
		return admission{installed: installed != nil}
	}
	isLater := func(push *pb.Push) bool { return pushes.TakenAt(push).After(failed.GetTime().AsTime()) }
	for _, t := range view.Tracks(stored) {
		if slices.ContainsFunc(currentPushes(cluster, w, t.GetNames()), isLater) {
			return admission{installed: true}
		}
	}
	return admission{installed: true, failedProbe: failed}
}

// withFailedProbe takes in what the restarter has found, before the workload is decided. The time is when to ask again.
func (a admission) withFailedProbe(cluster *view.Cluster, stored *pb.Case, now time.Time) (_ admission, askAgain time.Time) {
	for _, command := range stored.GetCommands() {
		result := outcome{cluster.Outcome(command.GetId())}
		if !a.isReliedOn() || !result.foundNoAdmission() {
			continue
		}
		installed := cluster.State.GetAdmission().GetInstalled()
		if loaded := installed.AsTime().Add(policyLoadTime); cluster.ClusterTime(now).Before(loaded) {
			return a, loaded.Add(cluster.Skew)
		}
		a.failedProbe = &pb.FailedProbe{Installed: installed, Time: timestamppb.New(now), Problem: result.verdict().Message}
	}
	return a, time.Time{}
}

// admissionNotice says that the workload's pods do not get the digests that they could or should, or returns nil.
func admissionNotice(in *input) *ledger.Verdict {
	problem := in.cluster.State.GetAdmission().GetProblem()
	switch {
	case in.admission.failedProbe != nil:
		return ledger.Say(ledger.Skipped, ledger.AdmissionNotInForce, "%s; it is refreshed as without the policy, until that changes or "+
			"the next push comes", in.admission.failedProbe.GetProblem())
	case !in.admission.installed && slices.ContainsFunc(in.spec().GetContainers(), hasAdmissionPin):
		return ledger.Say(ledger.Skipped, ledger.AdmissionNotInForce, "its new pods may not get the digests in %s, since %s; "+
			"apply `sexton admission`, or run `sexton unpin`", annotation.Digests, cmp.Or(problem, "the admission policy is not installed"))
	default:
		return nil
	}
}

func hasAdmissionPin(container *pb.Container) bool { return container.GetAdmissionDigest() != "" }
