package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// explainDeletion says what keeps an object that is being deleted from going.
func explainDeletion(cluster *view.Cluster, object *pb.Object, answer *pb.WhyResponse) {
	note := "It has been terminating since " + object.GetDeleted().AsTime().Format(time.RFC3339)
	switch {
	case len(object.GetFinalizers()) > 0:
		note += ", and waits for " + describeFinalizers(cluster, object)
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
	holders := terminatingIn(cluster, object)
	for _, holder := range holders[:min(len(holders), maxRelated)] {
		answer.Related = append(answer.Related, holder.GetRef())
		answer.Notes = append(answer.Notes, ledger.Describe(holder.GetRef())+" waits for "+describeFinalizers(cluster, holder)+".")
		answer.Now = append(answer.Now, slices.DeleteFunc(standingsOf(cluster, holder), func(entry *pb.Entry) bool {
			return entry.GetAction() != ledger.Finalize
		})...)
	}
	if more := len(holders) - maxRelated; more > 0 {
		answer.Notes = append(answer.Notes, fmt.Sprintf("%d more objects in it wait for finalizers.", more))
	}
}

// terminatingIn returns the known objects in a Namespace that finalizers hold, first those that wait for Sexton.
func terminatingIn(cluster *view.Cluster, namespace *pb.Object) []*pb.Object {
	var forSexton, forOthers []*pb.Object
	for kind := range cluster.Kinds() {
		for object := range cluster.OfKindIn(kind, namespace.GetRef().GetName()) {
			switch {
			case kind == kinds.Namespace || !object.GetDeleting() || len(object.GetFinalizers()) == 0:
			case slices.ContainsFunc(object.GetFinalizers(), func(name string) bool { return removes(cluster, object, name) }):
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

// removes reports whether it falls to Sexton to take a finalizer off an object.
func removes(cluster *view.Cluster, object *pb.Object, finalizer string) bool {
	ref := object.GetRef()
	return rules.IsOwnFinalizer(finalizer) || slices.ContainsFunc(cluster.Rules.Finalizer, func(rule *rules.Finalizer) bool {
		return rule.Finalizer == finalizer && rule.Owner.Key() == kinds.KeyOf(ref) && rule.Covers(cluster.Namespace(kinds.Home(ref)))
	})
}

func describeFinalizers(cluster *view.Cluster, object *pb.Object) string {
	var phrases []string
	for _, finalizer := range object.GetFinalizers() {
		whose := "not Sexton's"
		if removes(cluster, object, finalizer) {
			whose = "Sexton's"
		}
		phrases = append(phrases, fmt.Sprintf("the finalizer %s (%s)", finalizer, whose))
	}
	return fmt.Sprintf("%.1000s", strings.Join(phrases, " and "))
}
