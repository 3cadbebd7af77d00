package rights

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxProbed is how many namespaces the admission policy is tried in.
const maxProbed = 10

// Admission is what the doctor knows of a cluster's pins at admission.
type Admission struct {
	Policy *pb.AdmissionPolicy
	// OptedIn holds the namespaces in which a workload follows an image.
	OptedIn []string
}

// Note takes in a stored case of any job.
func (a *Admission) Note(decided *pb.Case) {
	if namespace := decided.GetSubject().GetNamespace(); len(view.Tracks(decided)) > 0 && !slices.Contains(a.OptedIn, namespace) {
		a.OptedIn = append(a.OptedIn, namespace)
	}
}

// Probed returns the namespaces in which the restarter is to try the policy.
func (a *Admission) Probed() []string {
	if a.Policy.GetInstalled() == nil {
		return nil
	}
	return slices.Sorted(slices.Values(a.OptedIn))[:min(len(a.OptedIn), maxProbed)]
}
