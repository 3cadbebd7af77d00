package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

const discoveryTimeout = 10 * time.Second

// NotServedError is a healthy API server's word that no version of a group has a kind.
type NotServedError struct {
	Kind kinds.Kind
	// Meant is a kind of the group that differs only in letter case or number, or a workload kind with its group.
	Meant string
}

func (e *NotServedError) Error() string {
	if e.Meant != "" {
		return fmt.Sprintf("the cluster does not serve %s; the kind is spelled %s", e.Kind, e.Meant)
	}
	return fmt.Sprintf("the cluster does not serve %s at any version", e.Kind)
}

// IsNotServed reports whether err is a *NotServedError.
func IsNotServed(err error) bool {
	_, absent := errors.AsType[*NotServedError](err)
	return absent
}

// ErrDiscovery marks a failure to learn whether a kind is served. It never means that the kind is gone.
var ErrDiscovery = errors.New("discovery is unavailable")

// discoveryError is ErrDiscovery with its cause. It does not wrap that, whose status is not about an object.
type discoveryError struct {
	// of is empty, or names an API version.
	of    string
	cause error
}

func (e *discoveryError) Error() string {
	if e.of == "" {
		return fmt.Sprintf("%v: %v", ErrDiscovery, e.cause)
	}
	return fmt.Sprintf("%v for %s: %v", ErrDiscovery, e.of, e.cause)
}

func (e *discoveryError) Unwrap() error { return ErrDiscovery }

// discovered remembers where kinds were found. That a kind is absent is never remembered.
type discovered struct {
	mu        sync.Mutex
	resources map[kinds.Kind]Resource
}

// Resolve returns where a kind is served, at its own version if possible. After a 404 that is not about an object,
// call Forget.
func (c *Cluster) Resolve(ctx context.Context, kind kinds.Kind) (Resource, error) {
	if key := kind.Key(); slices.Contains(kinds.BuiltIn, key) {
		return Known(key), nil
	}
	c.discovered.mu.Lock()
	resource, found := c.discovered.resources[kind]
	c.discovered.mu.Unlock()
	if found {
		return resource, nil
	}
	resource, err := c.discover(ctx, kind)
	if IsNotServed(err) {
		return Resource{}, err
	}
	if err != nil {
		return Resource{}, &discoveryError{of: kind.APIVersion, cause: err}
	}
	c.remember(kind, resource)
	return resource, nil
}

func (c *Cluster) remember(kind kinds.Kind, resource Resource) {
	c.discovered.mu.Lock()
	defer c.discovered.mu.Unlock()
	if c.discovered.resources == nil {
		c.discovered.resources = map[kinds.Kind]Resource{}
	}
	c.discovered.resources[kind] = resource
}

// Forget makes the next Resolve of a kind ask the cluster.
func (c *Cluster) Forget(kind kinds.Kind) {
	c.discovered.mu.Lock()
	defer c.discovered.mu.Unlock()
	delete(c.discovered.resources, kind)
}

func (c *Cluster) discover(ctx context.Context, kind kinds.Kind) (Resource, error) {
	served, err := c.Served(ctx, kind.APIVersion)
	if err != nil && !apierrors.IsNotFound(err) {
		return Resource{}, err
	}
	if i := slices.IndexFunc(served, func(r APIResource) bool { return r.Kind.Name == kind.Name }); i >= 0 {
		return served[i].Resource, nil
	}
	versions, err := c.Versions(ctx)
	if err != nil {
		return Resource{}, err
	}
	absent := &NotServedError{Kind: kind}
	if kind.Group() == "" && slices.Contains(kinds.BuiltIn, kind.Name) {
		absent.Meant = Known(kind.Name).Kind.String()
	}
	for _, version := range versions {
		if (kinds.Kind{APIVersion: version}).Group() != kind.Group() {
			continue
		}
		// A version that is listed and does not answer may be the one that has the kind.
		if served, err = c.Served(ctx, version); err != nil {
			return Resource{}, err
		}
		for _, resource := range served {
			if resource.Kind.Name == kind.Name {
				return resource.Resource, nil
			}
			if strings.EqualFold(resource.Kind.Name, kind.Name) || strings.EqualFold(resource.Plural, kind.Name) {
				absent.Meant = resource.Kind.Name
			}
		}
	}
	if c.Down(ctx) { // one that is starting lists only some of its groups
		return Resource{}, errors.New("the API server is not ready")
	}
	return Resource{}, absent
}

// APIResource is a resource as discovery describes it.
type APIResource struct {
	Resource
	// Names holds the plural, the singular and the short names.
	Names, Verbs []string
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
	if len(list.APIResources) == 0 { // as from an extension server that is starting
		return nil, fmt.Errorf("%s lists no resources", apiVersion)
	}
	var served []APIResource
	for _, listed := range list.APIResources {
		if strings.Contains(listed.Name, "/") {
			continue
		}
		resource := APIResource{
			Resource: Resource{Kind: kinds.Kind{APIVersion: apiVersion, Name: listed.Kind}, Plural: listed.Name, Namespaced: listed.Namespaced},
			Names:    append([]string{listed.Name, listed.SingularName}, listed.ShortNames...), Verbs: listed.Verbs,
		}
		// OpenShift has create-only resources that share the kind of a stored one.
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
		result := c.untyped.Get().RequestURI(uri).SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(c.retries).Do(ctx)
		if err := result.Error(); err != nil {
			return err
		}
		body, _ := result.Raw() // its error is the one above
		return json.Unmarshal(body, into)
	})
}
