package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Catalogue lists every kind that the cluster serves, each at its preferred version. If some API versions do not
// answer, it returns the rest, and an error for each of those.
func (c *Cluster) Catalogue(ctx context.Context) (all []APIResource, unanswered []error, err error) {
	versions, err := c.Versions(ctx)
	if err != nil {
		return nil, nil, err
	}
	served, failures := make([][]APIResource, len(versions)), make([]error, len(versions))
	var reads errgroup.Group
	reads.SetLimit(8)
	for i, version := range versions {
		reads.Go(func() error {
			served[i], failures[i] = c.Served(ctx, version)
			return nil
		})
	}
	err = reads.Wait()
	seen := map[string]bool{}
	for i, version := range versions {
		if failures[i] != nil {
			unanswered = append(unanswered, fmt.Errorf("%s: %w", version, failures[i]))
		}
		for _, resource := range served[i] {
			if !seen[resource.Kind.Key()] {
				all, seen[resource.Kind.Key()] = append(all, resource), true
			}
		}
	}
	return all, unanswered, err
}

// Pick returns the kind that a user means by one of kubectl's spellings: cm, ConfigMap, pools.example.com.
func Pick(all []APIResource, typed string) (APIResource, error) {
	name, group, hasGroup := strings.Cut(strings.ToLower(typed), ".")
	var fits []APIResource
	var spellings []string
	for _, resource := range all {
		kind := resource.Kind
		_, version, _ := strings.Cut(kind.APIVersion, "/")
		if name != "" && (strings.EqualFold(kind.Name, name) || slices.Contains(resource.Names, name)) &&
			(!hasGroup || group == kind.Group() || group == version+"."+kind.Group()) {
			fits, spellings = append(fits, resource), append(spellings, resource.Plural+"."+kind.Group())
		}
	}
	switch len(fits) {
	case 0:
		return APIResource{}, fmt.Errorf("the cluster serves no kind called %q", typed)
	case 1:
		return fits[0], nil
	default:
		return APIResource{}, fmt.Errorf("%q is ambiguous; write %s", typed, strings.Join(spellings, " or "))
	}
}
