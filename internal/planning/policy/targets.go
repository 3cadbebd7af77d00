package policy

import (
	"iter"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var workloadKeys = kinds.Workloads.Essential().Keys()

// Place gathers the surroundings of an object, and reports whether the view knows them and the object's kind yet.
func Place(cluster *view.Cluster, ref *pb.Ref) (surroundings Surroundings, known bool) {
	home := kinds.Home(ref)
	surroundings = SurroundingsIn(cluster, home)
	key := kinds.KeyOf(ref)
	if (key == kinds.Pod || key == kinds.Claim) && !cluster.Follows(workloadKeys...) {
		return surroundings, false // It may belong to a protected workload that has not been listed yet.
	}
	knowsNamespace := home == "" || surroundings.Namespace != nil
	return surroundings, knowsNamespace && cluster.Follows(kinds.Namespace, key)
}

// Targets returns the objects of a rule's kinds that it selects.
func Targets(cluster *view.Cluster, rule *rules.Common) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for _, kind := range rule.Targets {
			for object := range cluster.OfKind(kind.Key()) {
				if rule.Selects(object) && !yield(object) {
					return
				}
			}
		}
	}
}

// InScope returns those of a rule's Targets whose namespaces it covers.
func InScope(cluster *view.Cluster, rule *rules.Common) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for home := range cluster.CoveredBy(rule) {
			for _, kind := range rule.Targets {
				for object := range cluster.OfKindIn(kind.Key(), home) {
					if rule.Selects(object) && !yield(object) {
						return
					}
				}
			}
		}
	}
}

// SurroundingsIn gathers a namespace's surroundings from the view.
func SurroundingsIn(cluster *view.Cluster, namespace string) Surroundings {
	return Surroundings{
		Cluster:      cluster.Name,
		OwnNamespace: cluster.State.GetOwnNamespace(),
		DryRun:       cluster.View.DryRun,
		Controls:     cluster.View.Controls,
		KubeSystem:   cluster.Namespace(KubeSystem),
		Namespace:    cluster.Namespace(namespace),
		Compat:       cluster.State.GetCompat(),
		Now:          cluster.ClusterTime(cluster.View.Now),
	}
}
