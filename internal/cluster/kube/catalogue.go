package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// discoveryTimeout bounds one question about what the cluster serves, with its retries.
const discoveryTimeout = 10 * time.Second

// readsAtOnce bounds the calls that Catalogue has under way.
const readsAtOnce = 8

// APIResource is a resource as discovery describes it.
type APIResource struct {
	Resource
	// Names holds the plural, the singular and the short names.
	Names []string
	Verbs []string
}

// Catalogue lists every kind that the cluster serves, each at its preferred version. If some API versions do not
// answer, it returns the rest, and an error for each of those.
func (c *Cluster) Catalogue(ctx context.Context) (all []APIResource, unanswered []error, err error) {
	versions, err := c.Versions(ctx)
	if err != nil {
		return nil, nil, err
	}
	served := make([][]APIResource, len(versions))
	failures := make([]error, len(versions))
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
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
			if key := resource.Kind.Key(); !seen[key] {
				seen[key] = true
				all = append(all, resource)
			}
		}
	}
	return all, unanswered, err
}

// Versions lists the API versions that the cluster serves, the preferred one of each group first.
func (c *Cluster) Versions(ctx context.Context) ([]string, error) {
	var list metav1.APIGroupList
	if err := c.getJSON(ctx, "/apis", &list); err != nil {
		return nil, err
	}
	if len(list.Groups) == 0 {
		return nil, errors.New("the API server lists no groups")
	}
	versions := []string{"v1"}
	for _, group := range list.Groups {
		for _, version := range group.Versions {
			versions = append(versions, version.GroupVersion)
		}
	}
	return versions, nil
}

// Served lists the resources of one API version, without subresources.
func (c *Cluster) Served(ctx context.Context, apiVersion string) ([]APIResource, error) {
	var list metav1.APIResourceList
	if err := c.getJSON(ctx, versionPath(apiVersion), &list); err != nil {
		return nil, err
	}
	// An extension server that is starting sends an empty list, which must not make its kinds look gone.
	if len(list.APIResources) == 0 {
		return nil, fmt.Errorf("%s lists no resources", apiVersion)
	}
	var served []APIResource
	for _, listed := range list.APIResources {
		if strings.Contains(listed.Name, "/") {
			continue
		}
		kind := kinds.Kind{APIVersion: apiVersion, Name: listed.Kind}
		resource := APIResource{
			Resource: Resource{Kind: kind, Plural: listed.Name, Namespaced: listed.Namespaced},
			Names:    append([]string{listed.Name, listed.SingularName}, listed.ShortNames...),
			Verbs:    listed.Verbs,
		}
		// OpenShift has create-only resources that share the kind of a stored one. The stored one must come first.
		if slices.Contains(listed.Verbs, "get") {
			served = slices.Insert(served, 0, resource)
		} else {
			served = append(served, resource)
		}
	}
	return served, nil
}

func (c *Cluster) getJSON(ctx context.Context, uri string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	return Persist(ctx, func() error {
		request := c.untyped.Get().RequestURI(uri).SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(c.retries)
		body, err := bodyOf(request.Do(ctx))
		if err != nil {
			return err
		}
		return json.Unmarshal(body, into)
	})
}
