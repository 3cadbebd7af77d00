package doctor

import (
	"context"
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxProbed is how many namespaces the admission policy is tried in.
const maxProbed = 50

// Probed returns the namespaces in which the restarter is to try the admission policy.
func Probed(cluster *rights.Cluster) []string {
	if cluster.Admission.GetInstalled() == nil {
		return nil
	}
	namespaces := slices.Sorted(slices.Values(cluster.FollowingImages))
	return namespaces[:min(len(namespaces), maxProbed)]
}

// probeAdmission notes the namespaces in which a pod does not get its digest.
func (e *examination) probeAdmission(ctx context.Context, namespaces []string) error {
	e.answer.FailedProbes = map[string]string{}
	for _, namespace := range namespaces {
		problem, err := gate.New(e.cluster, true).ProbeAdmission(ctx, namespace)
		if err != nil {
			problem = err.Error()
		}
		if problem != "" {
			e.answer.FailedProbes[namespace] = problem
		}
	}
	return ctx.Err()
}

// JudgeAdmission recommends pins at admission where they can be had, and finds where they do not work. The answer is the
// restarter's, or nil if there is none.
func JudgeAdmission(cluster *rights.Cluster, answer *pb.AccessAnswer) []*pb.Finding {
	r := report{check: "admission", cluster: cluster.Name}
	// What nobody has opted in for is only worth knowing.
	advice := OK
	if len(cluster.FollowingImages) > 0 {
		advice = Warning
	}
	switch policy := cluster.Admission; {
	case policy.GetServed() == "":
	case policy.GetProblem() != "":
		r.add(advice, "", "this cluster can pin at admission (see `sexton admission`), but %s, so pins go into templates",
			policy.GetProblem())
	case policy.GetInstalled() == nil:
		r.add(advice, "", "recommended: pin at admission, which Helm, Argo CD and Flux do not see as drift; "+
			"set the chart's admissionPins=true, or run `sexton admission | kubectl apply -f -`")
	case len(answer.GetFailedProbes()) > 0:
		for _, namespace := range slices.Sorted(maps.Keys(answer.GetFailedProbes())) {
			r.add(Warning, "Namespace "+namespace, "%s", answer.GetFailedProbes()[namespace])
		}
	case answer != nil && len(cluster.FollowingImages) > maxProbed:
		r.add(OK, "", "the policy is in force in the first %d namespaces that have opted in; the other %d are tried only before a pin",
			maxProbed, len(cluster.FollowingImages)-maxProbed)
	case answer != nil && len(cluster.FollowingImages) > 0:
		r.add(OK, "", "the policy is in force: in a dry run, a pod got its digest in each namespace that has opted in")
	default:
		r.add(OK, "", "the policy is installed, and is tried before each pin")
	}
	return r.findings
}
