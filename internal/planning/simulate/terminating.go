package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/job"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// explainDeletion says what keeps an object that is being deleted from going.
func (e explainer) explainDeletion(object *pb.Object, answer *pb.WhyResponse) {
	note := "It has been terminating since " + object.GetDeleted().AsTime().Format(time.RFC3339)
	switch {
	case len(object.GetFinalizers()) > 0:
		note += ", and waits for " + e.describeFinalizers(object)
	case object.GetPod() != nil:
		note += ", and waits for its node to stop its containers"
	}
	answer.Notes = append(answer.Notes, note+".")
	if kinds.KeyOf(object.GetRef()) != kinds.Namespace {
		return
	}
	for _, remaining := range object.GetRemaining() {
		answer.Notes = append(answer.Notes, "Kubernetes says: "+strings.TrimSuffix(remaining, ".")+".")
	}
	holders := e.terminatingIn(object)
	for _, holder := range holders[:min(len(holders), maxRelated)] {
		answer.Related = append(answer.Related, holder.GetRef())
		answer.Notes = append(answer.Notes, ledger.Describe(holder.GetRef())+" waits for "+e.describeFinalizers(holder)+".")
		answer.Now = append(answer.Now, slices.DeleteFunc(e.standingsOf(holder), func(entry *pb.Entry) bool {
			return entry.GetAction() != ledger.Finalize
		})...)
	}
	if more := len(holders) - maxRelated; more > 0 {
		answer.Notes = append(answer.Notes, fmt.Sprintf("%d more objects in it wait for finalizers.", more))
	}
}

// terminatingIn returns the known objects in a Namespace that finalizers hold, first those that wait for Sexton.
func (e explainer) terminatingIn(namespace *pb.Object) []*pb.Object {
	var forSexton, forOthers []*pb.Object
	for kind := range e.cluster.Kinds() {
		for object := range e.cluster.OfKindIn(kind, namespace.GetRef().GetName()) {
			switch {
			case kind == kinds.Namespace || !object.GetDeleting() || len(object.GetFinalizers()) == 0:
			case slices.ContainsFunc(object.GetFinalizers(), func(name string) bool { return e.removes(object, name) }):
				forSexton = append(forSexton, object)
			default:
				forOthers = append(forOthers, object)
			}
		}
	}
	byName := func(a, b *pb.Object) int {
		return cmp.Compare(ledger.Describe(a.GetRef()), ledger.Describe(b.GetRef()))
	}
	slices.SortFunc(forSexton, byName)
	slices.SortFunc(forOthers, byName)
	return append(forSexton, forOthers...)
}

func (e explainer) describeFinalizers(object *pb.Object) string {
	var phrases []string
	for _, finalizer := range object.GetFinalizers() {
		whose := "not Sexton's"
		if e.removes(object, finalizer) {
			whose = "Sexton's"
		}
		phrases = append(phrases, fmt.Sprintf("the finalizer %s (%s)", finalizer, whose))
	}
	return fmt.Sprintf("%.1000s", strings.Join(phrases, " and "))
}

// removes reports whether it falls to Sexton to take a finalizer off an object.
func (e explainer) removes(object *pb.Object, finalizer string) bool {
	return slices.ContainsFunc(e.jobs, func(definition *job.Definition) bool {
		removes := definition.Explanation.RemovesFinalizer
		return removes != nil && removes(e.cluster, object, finalizer)
	})
}
