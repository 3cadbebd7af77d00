package cleanup

import (
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/usage"
)

// A Namespace is idle at any one moment. What makes its `for` begin again is a change of its workloads, which is another
// cause. A workload that comes and goes between two decisions leaves the cause as it was, and shows as a break instead.

// workloads sums up those of one Namespace.
type workloads struct {
	// id changes when one is created, deleted or given a new spec.
	id string
	// lastEdit is the API server's record of the last change to one that exists. It is the zero time if none does.
	lastEdit time.Time
}

func workloadsIn(others index, namespace string) (found workloads) {
	var revisions []string
	for workload := range others.Referrers(usage.WorkloadsKey(namespace)) {
		field := workload.GetFields()[revision.Key]
		revisions = append(revisions, workload.GetRef().GetUid()+" "+field.GetText())
		if edited := field.GetTime().AsTime(); edited.After(found.lastEdit) {
			found.lastEdit = edited
		}
	}
	slices.Sort(revisions)
	found.id = ledger.ID(revisions...)
	return found
}
