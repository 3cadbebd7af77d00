// Package doctor finds what is misconfigured. The gateway works out which rights each service needs, and each service
// tries its own, since nobody else holds its credentials.
package doctor

import (
	"maps"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxNamespaces is how many namespaces a right is tried in. A rule with more needs it cluster-wide.
const maxNamespaces = 25

// Cluster is what is known of one cluster.
type Cluster struct {
	Name       string
	Rules      rules.Set
	Namespaces []*pb.Object
	// Annotated holds the namespaces of the workloads that an annotation alone has opted in.
	Annotated []string
	// Hashed holds the kinds that the watcher follows for reloads.
	Hashed []kinds.Kind
	// ForJanitor holds the namespaces and workloads that have kube-janitor's annotations, if those are obeyed.
	ForJanitor []*pb.Object
	// Parents holds the kinds of the controllers that objects have, by the key of the objects' kind.
	Parents map[string][]kinds.Kind
	// Misspelt holds a message for each object with a key that Sexton cannot obey.
	Misspelt []string
}

// Needs lists the rights of each service.
type Needs map[string][]*pb.Right

// NeedsOf returns what a cluster's services need for its rules, and for other clusters' rules whose owners are there.
func NeedsOf(c *Cluster, all map[string]*Cluster) Needs {
	needs := Needs{}
	needs.watcher(c, all)
	needs.refresh(c)
	for _, rule := range c.Rules.Adoption {
		in := needs.worker(bus.Adopter, c, &rule.Common)
		in.need("get list", rule.Owner)
		in.need("get patch", rule.Children...)
		in.onlyIf = "OwnerReferencesPermissionEnforcement is on"
		in.need("delete", rule.Children...)
		in.subresource = "finalizers"
		in.need("update", rule.Owner)
	}
	for _, rule := range c.Rules.Finalizer {
		in := needs.worker(bus.Finalizer, c, &rule.Common)
		in.need("get patch", rule.Owner)
		shared := in
		shared.onlyIf = "what two owners list is to stay until both have gone"
		shared.need("list", slices.DeleteFunc([]kinds.Kind{rule.Owner}, isSecret)...)
		if rule.OwnerLabel != "" {
			in.namespaces = nil
		}
		in.toDelete(c, rules.FinalizerKind, rule.InventoryKinds()...)
	}
	for _, rule := range c.Rules.Anchor {
		needs.worker(bus.Deleter, c, &rule.Common).toDelete(c, rules.AnchorKind, kinds.ConfigMap)
	}
	for _, rule := range c.Rules.Reap {
		in := needs.worker(bus.Deleter, c, &rule.Common)
		in.toDelete(c, rules.ReapKind, rule.Targets...)
		if source := rule.Source; source != nil {
			scope{Needs: needs, service: bus.Deleter, by: rule.Key, namespaces: []string{source.GetNamespace()}, name: source.GetName()}.need("get", kinds.Of(source))
		}
		in.service, in.onlyIf = bus.Watcher, "`sexton reap` is used"
		in.need("get", rule.Targets...)
	}
	for _, rule := range c.Rules.Expiry {
		needs.worker(bus.Deleter, c, &rule.Common).toDelete(c, rules.ExpiryKind, rule.Targets...)
	}
	return needs
}

// LeaseRight returns what a watcher or a worker needs for Sexton's own Lease. It works without.
func LeaseRight(service string, lease kube.LeaseName) *pb.Right {
	right := &pb.Right{
		Verbs: []string{"get"}, ApiVersion: "coordination.k8s.io/v1", Kind: "Lease", Name: lease.Name, Namespaces: []string{lease.Namespace},
		NeededBy: "Lease " + lease.String(), OnlyIf: "an old copy of the store is to be noticed",
	}
	if service == bus.Watcher {
		right.Verbs = append(right.Verbs, "list", "watch", "create", "update")
	}
	return right
}

// scope is what some rights have in common.
type scope struct {
	Needs
	service, by, onlyIf, subresource, name string
	namespaces                             []string
}

func (s scope) need(verbs string, on ...kinds.Kind) {
	for _, kind := range on {
		s.Needs[s.service] = append(s.Needs[s.service], &pb.Right{
			Verbs: strings.Fields(verbs), ApiVersion: kind.APIVersion, Kind: kind.Name, Subresource: s.subresource, Name: s.name,
			Namespaces: s.namespaces, NeededBy: s.by, OnlyIf: s.onlyIf,
		})
	}
}

func (s scope) toUndo(deleted ...kinds.Kind) {
	s.onlyIf = "`sexton undo` is used"
	s.need("create", slices.DeleteFunc(slices.Clone(deleted), isSecret)...)
}

func known(names ...string) (all []kinds.Kind) {
	for _, name := range names {
		all = append(all, kube.Known(name).Kind)
	}
	return all
}

// worker adds what every command takes, and returns the rule's scope.
func (n Needs) worker(service string, c *Cluster, rule *rules.Common) scope {
	in := scope{Needs: n, service: service, by: rule.Key, namespaces: rule.NamedNamespaces()}
	in.need("get", known(kinds.Namespace)...)
	in.need("list", known(rule.Ref.GetKind())...)
	if in.namespaces == nil {
		for _, namespace := range c.Namespaces {
			if name := namespace.GetRef().GetName(); rule.Covers(namespace) && !namespace.GetDeleting() && !strings.HasPrefix(name, "kube-") {
				in.namespaces = append(in.namespaces, name)
			}
		}
	}
	if len(in.namespaces) > maxNamespaces {
		in.namespaces = nil
	}
	return in
}

func (n Needs) watcher(c *Cluster, all map[string]*Cluster) {
	always := scope{Needs: n, service: bus.Watcher, by: "watching"}
	always.need("list watch", known(kinds.BuiltIn...)...)
	always.need("get", known(kinds.Namespace)...)
	always.need("get list watch", known(rules.Kinds...)...)
	always.by = "reloads"
	always.need("list watch", c.Hashed...)
	always.by = "Events"
	always.need("create patch", kube.Events.Kind)
	always.by, always.subresource = "rule status", "status"
	always.need("update", known(rules.Kinds...)...)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		by := func(rule *rules.Common) scope {
			if name != c.Name {
				return scope{Needs: n, service: bus.Watcher, by: rule.Key + " of " + name}
			}
			return scope{Needs: n, service: bus.Watcher, by: rule.Key}
		}
		for _, rule := range all[name].Rules.All() {
			for _, need := range rule.Needs {
				if !need.Spelling && (need.Cluster == c.Name || need.Cluster == "" && name == c.Name) {
					by(rule).need("list watch", need.Kind)
				}
			}
		}
		for _, rule := range all[name].Rules.Anchor {
			if rule.OwnerCluster == c.Name {
				by(&rule.Common).need("get", rule.Owner)
			}
		}
	}
}

// refresh asks for the rights of every strategy, since an annotation can choose any.
func (n Needs) refresh(c *Cluster) {
	for _, service := range []string{bus.Restarter, bus.Deleter} {
		var scopes []scope
		for _, rule := range c.Rules.Refresh {
			if scopes = append(scopes, n.worker(service, c, &rule.Common)); rule.BarePods && service == bus.Deleter {
				scopes[len(scopes)-1].toUndo(known(kinds.Pod)...)
			}
		}
		if len(c.Annotated) > 0 || len(scopes) == 0 {
			in := scope{Needs: n, service: service, by: "sexton.dev/refresh"}
			if len(c.Annotated) == 0 {
				in.onlyIf = "a workload opts in"
			} else if len(c.Annotated) <= maxNamespaces {
				in.namespaces = c.Annotated
			}
			in.need("get", known(kinds.Namespace)...)
			in.need("list", known(rules.RefreshKind)...)
			scopes = append(scopes, in)
		}
		for _, in := range scopes {
			custom := in
			custom.onlyIf = "a protected owner is to keep its pods from refreshes"
			custom.need("get", slices.DeleteFunc(c.ancestorsOf(known(kinds.Pod)), isBuiltIn)...)
			in.need("get", known(kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.ReplicaSet)...)
			if in.need("get list", known(kinds.Pod)...); service == bus.Restarter {
				in.need("patch", known(kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet)...)
				continue
			}
			in.need("delete", known(kinds.Pod)...)
			in.toEvict()
		}
	}
}
