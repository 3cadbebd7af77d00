package kube

import (
	"context"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// Stored lists the kinds whose objects Kubernetes may delete along with a Namespace or an owner.
type Stored struct {
	Resources []Resource
	// Unanswered lists the API versions whose kinds are unknown.
	Unanswered []string
}

// Stored returns the kinds that can be listed and deleted, apart from Events, which are many and which nobody protects.
func (c *Cluster) Stored(ctx context.Context) (Stored, error) {
	all, failures, err := c.Catalogue(ctx)
	if err != nil {
		return Stored{}, &discoveryError{cause: err}
	}
	var stored Stored
	for _, resource := range all {
		isEvent := resource.Kind.Key() == "Event" || resource.Kind.Key() == "Event.events.k8s.io"
		if slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete") && !isEvent {
			stored.Resources = append(stored.Resources, resource.Resource)
			c.remember(resource.Kind, resource.Resource)
		}
	}
	for _, failure := range failures {
		version, _, _ := strings.Cut(failure.Error(), ":")
		if !strings.Contains(version, "metrics.k8s.io/") { // These servers are often down, and store nothing.
			stored.Unanswered = append(stored.Unanswered, version)
		}
	}
	return stored, ctx.Err()
}

// Groups returns the API groups of the kinds, and of the versions that did not answer. A group may be there several times.
func (s Stored) Groups() (groups []string) {
	for _, resource := range s.Resources {
		groups = append(groups, resource.Kind.Group())
	}
	for _, version := range s.Unanswered {
		groups = append(groups, kinds.Kind{APIVersion: version}.Group())
	}
	return groups
}

// Namespaced returns those of the kinds that have namespaces.
func (s Stored) Namespaced() (namespaced []kinds.Kind) {
	for _, resource := range s.Resources {
		if resource.Namespaced {
			namespaced = append(namespaced, resource.Kind)
		}
	}
	return namespaced
}
