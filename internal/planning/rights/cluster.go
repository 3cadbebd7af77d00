package rights

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Cluster is what the doctor knows of one cluster.
type Cluster struct {
	Name       string
	Rules      *rules.Set
	Namespaces []*pb.Object
	// Hashed holds the kinds whose contents the watcher follows.
	Hashed []kinds.Kind
	// ForJanitor holds the namespaces and workloads that have kube-janitor's annotations, if those are obeyed.
	ForJanitor []*pb.Object
	// Admission and UsesPullSecrets are what the watcher says of itself and its cluster.
	Admission       *pb.AdmissionPolicy
	UsesPullSecrets bool
	// FollowingImages holds the namespaces in which a workload follows an image.
	FollowingImages []string
	// Noted holds what each job has kept from its survey of its cases, by the job's name.
	Noted map[string][]string

	// parents holds the kinds of the controllers that objects have, by the key of the objects' kind.
	parents map[string][]kinds.Kind
}

// NewCluster returns a cluster of which nothing is known yet.
func NewCluster(name string, ruleKinds rules.Kinds) *Cluster {
	return &Cluster{Name: name, Rules: rules.NewSet(ruleKinds), Noted: map[string][]string{}, parents: map[string][]kinds.Kind{}}
}

// Namespace returns the fact of a namespace, or nil.
func (c *Cluster) Namespace(name string) *pb.Object {
	for _, namespace := range c.Namespaces {
		if namespace.GetRef().GetName() == name {
			return namespace
		}
	}
	return nil
}

// namespacesOf returns those in which a rule's rights are tried.
func (c *Cluster) namespacesOf(rule *rules.Common) []string {
	names := rule.NamedNamespaces()
	if names != nil {
		return names
	}
	for _, namespace := range c.Namespaces {
		name := namespace.GetRef().GetName()
		if rule.Covers(namespace) && !namespace.GetDeleting() && !strings.HasPrefix(name, "kube-") {
			names = append(names, name)
		}
	}
	return names
}

// usualParents lists the parents that Kubernetes gives a kind, by its key. The table of workloads has those of workloads.
var usualParents = map[string][]kinds.Kind{
	kinds.Pod:       append(kinds.Workloads.Essential().PodControllers().Kinds(), kinds.JobKind),
	kinds.Job:       kinds.Workloads.Running(kinds.Job).Kinds(),
	kinds.Claim:     append(kinds.Workloads.MakingClaims().Kinds(), kinds.Known(kinds.Pod)),
	kinds.Volume:    {kinds.ClaimKind},
	kinds.Endpoints: {kinds.ServiceKind},
}

// NoteParent records the kind of an object's controller, which may be nil.
func (c *Cluster) NoteParent(child, parent *pb.Ref) {
	// A mirror pod has its Node for a controller, and is protected in any case.
	if parent == nil || kinds.KeyOf(parent) == "Node" {
		return
	}
	if key := kinds.KeyOf(child); !slices.Contains(c.parents[key], kinds.Of(parent)) {
		c.parents[key] = append(c.parents[key], kinds.Of(parent))
	}
}

// AncestorsOf returns the kinds of the parents of some kinds, and of their parents in turn.
func (c *Cluster) AncestorsOf(children ...kinds.Kind) (ancestors []kinds.Kind) {
	for queue := slices.Clone(children); len(queue) > 0; queue = queue[1:] {
		key := queue[0].Key()
		for _, parent := range slices.Concat(usualParents[key], kinds.Workloads.Essential().Above(key).Kinds(), c.parents[key]) {
			if !slices.Contains(ancestors, parent) {
				ancestors = append(ancestors, parent)
				queue = append(queue, parent)
			}
		}
	}
	return ancestors
}
