package policy

import (
	"iter"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Place gathers the surroundings of an object, and reports whether the view knows them and the object's kind yet.
func Place(cluster *view.Cluster, ref *pb.Ref) (s Surroundings, known bool) {
	s = SurroundingsIn(cluster, kinds.Home(ref))
	key := kinds.KeyOf(ref)
	if (key == kinds.Pod || key == kinds.Claim) && !cluster.Follows(kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.ReplicaSet) {
		return s, false // Its parent may be protected, and not listed yet.
	}
	return s, cluster.Follows(kinds.Namespace, key) && (s.Namespace != nil || kinds.Home(ref) == "")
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
