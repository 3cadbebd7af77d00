package doctor

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Before some deletes, a worker lists every kind to find the protected objects that would go along. This file checks that
// it may.

// Searched returns where a service searches every kind: in some namespaces, or with "" in any.
func Searched(searches []rights.Search) []string {
	var names []string
	for _, search := range searches {
		if search.Namespaces == nil {
			return []string{""}
		}
		names = append(names, search.Namespaces...)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > maxSearched {
		return []string{""}
	}
	return names
}

// maxSearched is how many namespaces every kind is tried in. With more, it is tried cluster-wide.
const maxSearched = 3

// findUnlistable notes those of some resources that cannot be listed in one of some namespaces.
func (e *examination) findUnlistable(ctx context.Context, resources []kube.Resource, namespaces []string) error {
	var questions errgroup.Group
	questions.SetLimit(8)
	unlistable := make([]string, len(resources))
	for i, resource := range resources {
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
	err := questions.Wait()
	e.answer.Unlistable = slices.Sorted(slices.Values(slices.DeleteFunc(unlistable, func(name string) bool { return name == "" })))
	return err
}

// JudgeSearch names the kinds in which a service cannot see protected objects.
func JudgeSearch(needs *rights.Needs, service string, answer *pb.AccessAnswer) []*pb.Finding {
	r := report{check: "permissions", cluster: needs.Cluster.Name}
	var keys []string
	for _, search := range needs.Searches[service] {
		keys = append(keys, search.Rule)
	}
	if unseen := answer.GetUnlistable(); len(unseen) > 0 {
		r.add(Warning, service, "for %s, it cannot see whether a delete takes protected objects of these kinds along, "+
			"since it may not list them (the chart's grants.contents): %s", strings.Join(keys, ", "), strings.Join(unseen, ", "))
	}
	if down := answer.GetUnanswered(); len(down) > 0 && len(keys) > 0 {
		r.add(Warning, service, "for %s, it cannot see all that a delete takes along, and the delete of a Namespace waits for approval, %s",
			strings.Join(keys, ", "), whileDown(down))
	}
	return r.findings
}

// whileDown ends a finding about API versions that do not answer.
func whileDown(versions []string) string {
	return "while the cluster does not answer for " + strings.Join(versions, ", ") + " (see `kubectl get apiservices`)"
}
