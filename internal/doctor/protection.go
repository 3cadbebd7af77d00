package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A worker does without most rights in this file. It then misses some wishes to keep an object, so they are warned of.

// reportedAtMost is how many objects with misspelt keys get a finding of their own.
const reportedAtMost = 20

// usualParents lists the parents that Kubernetes gives a kind, by its key.
var usualParents = map[string][]kinds.Kind{
	kinds.Pod:        append(known(kinds.ReplicaSet, kinds.StatefulSet, kinds.DaemonSet), kinds.JobKind),
	kinds.ReplicaSet: known(kinds.Deployment),
	kinds.Job:        {kinds.CronJobKind},
	kinds.Claim:      known(kinds.StatefulSet, kinds.Pod),
	kinds.Volume:     {kinds.ClaimKind},
	kinds.Endpoints:  {kinds.ServiceKind},
}

// NoteParent records the kind of an object's controller.
func (c *Cluster) NoteParent(child, parent *pb.Ref) {
	key := kinds.KeyOf(child)
	// A mirror pod has its Node for a controller, and is protected in any case.
	if parent == nil || kinds.KeyOf(parent) == "Node" || slices.Contains(c.Parents[key], kinds.Of(parent)) {
		return
	}
	if c.Parents == nil {
		c.Parents = map[string][]kinds.Kind{}
	}
	c.Parents[key] = append(c.Parents[key], kinds.Of(parent))
}

// ancestorsOf returns the kinds of the parents of some kinds, and of theirs.
func (c *Cluster) ancestorsOf(children []kinds.Kind) (ancestors []kinds.Kind) {
	for queue := slices.Clone(children); len(queue) > 0; queue = queue[1:] {
		key := queue[0].Key()
		for _, parent := range slices.Concat(usualParents[key], c.Parents[key]) {
			if !slices.Contains(ancestors, parent) {
				ancestors, queue = append(ancestors, parent), append(queue, parent)
			}
		}
	}
	return ancestors
}

func hasKind(among []kinds.Kind, key string) bool {
	return slices.ContainsFunc(among, func(kind kinds.Kind) bool { return kind.Key() == key })
}

// toDelete adds the rights to delete objects of some kinds, and to hear what speaks against that.
func (s scope) toDelete(c *Cluster, ruleKind string, deleted ...kinds.Kind) {
	s.need("get delete", deleted...)
	s.toUndo(deleted...)
	if hasKind(deleted, kinds.Pod) {
		s.toEvict()
	}
	s.onlyIf = "a protected parent is to keep its children"
	s.need("get", slices.DeleteFunc(c.ancestorsOf(deleted), isSecret)...)
	s.onlyIf = "what is in use, or would take something protected along, is to be kept"
	var searched []kinds.Kind
	if hasKind(deleted, kinds.Claim) || hasKind(deleted, kinds.Pod) && ruleKind == rules.FinalizerKind {
		searched = known(kinds.Pod)
	}
	for _, kind := range deleted {
		for _, inside := range policy.SearchFor(ruleKind, kind).Kinds {
			if !slices.Contains(searched, inside) && !isSecret(inside) {
				searched = append(searched, inside)
			}
		}
	}
	s.need("list", searched...)
	if hasKind(deleted, kinds.Claim) || hasKind(deleted, kinds.Namespace) {
		s.need("get list", kinds.VolumeKind)
	}
}

// toEvict adds the right to evict pods, and those to give back the disruption of an eviction that ended in a conflict.
func (s scope) toEvict() {
	s.subresource = "eviction"
	s.need("create", known(kinds.Pod)...)
	budget := kinds.Kind{APIVersion: "policy/v1", Name: "PodDisruptionBudget"}
	s.subresource, s.onlyIf = "", "an eviction that ends in a conflict is to cost its disruption budget nothing"
	s.need("list", budget)
	s.subresource = "status"
	s.need("patch", budget)
}

// isSecret tells the kind that is never asked for, since the right to read its metadata gives its contents too.
func isSecret(kind kinds.Kind) bool { return kind.Key() == kinds.Secret }

// searchers returns the rules for which a service searches every kind: those that delete Namespaces or anchors.
func searchers(c *Cluster, service string) (found []*rules.Common) {
	if service == bus.Finalizer {
		for _, rule := range c.Rules.Finalizer {
			if rule.OwnerLabel != "" && rule.Allows(known(kinds.Namespace)[0]) {
				found = append(found, &rule.Common)
			}
		}
	}
	for _, rule := range c.Rules.Deleting() {
		if service == bus.Deleter && (rule.Ref.GetKind() == rules.AnchorKind || hasKind(rule.Targets, kinds.Namespace)) {
			found = append(found, &rule.Common)
		}
	}
	return found
}

// Searched returns where a service searches every kind: in some namespaces, or with "" in any.
func Searched(c *Cluster, service string) []string {
	names := map[string]bool{}
	for _, rule := range searchers(c, service) {
		if rule.NamedNamespaces() == nil || service == bus.Finalizer {
			return []string{""}
		}
		for _, name := range rule.NamedNamespaces() {
			names[name] = true
		}
	}
	if len(names) > maxSearched {
		return []string{""}
	}
	return slices.Sorted(maps.Keys(names))
}

// maxSearched is how many namespaces every kind is tried in. With more, it is tried cluster-wide.
const maxSearched = 3

// findUnlistable notes the resources that cannot be listed in one of some namespaces.
func (e *examination) findUnlistable(ctx context.Context, namespaces []string) error {
	stored, err := e.cluster.Stored(ctx)
	if err != nil {
		return err
	}
	var questions errgroup.Group
	questions.SetLimit(8)
	unlistable := make([]string, len(stored.Resources))
	for i, resource := range stored.Resources {
		if !resource.Namespaced {
			continue
		}
		questions.Go(func() error {
			for _, namespace := range namespaces {
				allowed, err := e.may(ctx, authorizationv1.ResourceAttributes{
					Verb: "list", Group: resource.Kind.Group(), Resource: resource.Plural, Namespace: namespace,
				})
				if err != nil || !allowed {
					unlistable[i] = resource.Name()
					return err
				}
			}
			return nil
		})
	}
	err = questions.Wait()
	e.answer.Unlistable = slices.Sorted(slices.Values(slices.DeleteFunc(unlistable, func(name string) bool { return name == "" })))
	return err
}

// JudgeSearch names the kinds in which a service cannot see protected objects.
func JudgeSearch(c *Cluster, service string, answer *pb.AccessAnswer) []*pb.Finding {
	r := report{check: "permissions", cluster: c.Name}
	var keys []string
	for _, rule := range searchers(c, service) {
		keys = append(keys, rule.Key)
	}
	if unseen := answer.GetUnlistable(); len(unseen) > 0 {
		r.add(Warning, service, "for %s, it cannot see whether a delete takes protected objects of these kinds along, since it may not list "+
			"them (the chart's grants.contents): %s", strings.Join(keys, ", "), strings.Join(unseen, ", "))
	}
	return r.findings
}

// JudgeWishes finds the rules that delete in every namespace, and the objects whose keys Sexton cannot obey.
func JudgeWishes(c *Cluster) []*pb.Finding {
	r := report{check: "rules", cluster: c.Name}
	for _, rule := range c.Rules.All() {
		if rule.IsDeleting() && rule.CoversAll() && rule.Problem == "" {
			r.add(Warning, rule.Key, "it deletes, and covers every namespace but the system's; spec.namespaces narrows it")
		}
	}
	r.check = "annotations"
	slices.Sort(c.Misspelt)
	for _, message := range c.Misspelt[:min(len(c.Misspelt), reportedAtMost)] {
		r.add(Warning, "", "%s", message)
	}
	if more := len(c.Misspelt) - reportedAtMost; more > 0 {
		r.add(Warning, "", "%d more objects have such keys; `sexton log` has them, as InvalidAnnotation", more)
	}
	return r.findings
}

// isBuiltIn tells the kinds of Kubernetes' own groups from custom ones.
func isBuiltIn(kind kinds.Kind) bool { return !strings.Contains(kind.Group(), ".") }
