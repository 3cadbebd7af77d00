package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// NotServedError means that a healthy API server has said that no version of a group has a kind.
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

// discoveryError is ErrDiscovery with its cause. It does not wrap the cause, because a caller would take its
// status, such as a 404, for one about an object.
type discoveryError struct {
	// apiVersion is empty if the question was about all of them.
	apiVersion string
	cause      error
}

func (e *discoveryError) Error() string {
	if e.apiVersion == "" {
		return fmt.Sprintf("%v: %v", ErrDiscovery, e.cause)
	}
	return fmt.Sprintf("%v for %s: %v", ErrDiscovery, e.apiVersion, e.cause)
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
	if key := kind.Key(); isAlwaysServed(key) {
		return Known(key), nil
	}
	if resource, found := c.recall(kind); found {
		return resource, nil
	}
	resource, err := c.discover(ctx, kind)
	if IsNotServed(err) {
		return Resource{}, err
	}
	if err != nil {
		return Resource{}, &discoveryError{apiVersion: kind.APIVersion, cause: err}
	}
	c.remember(kind, resource)
	return resource, nil
}

// isAlwaysServed reports whether a kind is watched in every cluster, and so needs no discovery.
func isAlwaysServed(key string) bool {
	if row := kinds.Workloads.WithKey(key); row != nil {
		return !row.Optional
	}
	return slices.Contains(kinds.BuiltIn, key)
}

func (c *Cluster) recall(kind kinds.Kind) (Resource, bool) {
	c.discovered.mu.Lock()
	defer c.discovered.mu.Unlock()
	resource, found := c.discovered.resources[kind]
	return resource, found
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
	if resource, found := findKind(served, kind.Name); found {
		return resource, nil
	}
	return c.discoverInGroup(ctx, kind)
}

// discoverInGroup looks for a kind at every version of its group.
func (c *Cluster) discoverInGroup(ctx context.Context, kind kinds.Kind) (Resource, error) {
	versions, err := c.Versions(ctx)
	if err != nil {
		return Resource{}, err
	}
	var others []APIResource
	for _, version := range versions {
		if (kinds.Kind{APIVersion: version}).Group() != kind.Group() {
			continue
		}
		served, err := c.Served(ctx, version)
		if err != nil { // A version that is listed and does not answer may be the one that has the kind.
			return Resource{}, err
		}
		if resource, found := findKind(served, kind.Name); found {
			return resource, nil
		}
		others = append(others, served...)
	}
	if c.Down(ctx) { // An API server that is starting lists only some of its groups.
		return Resource{}, errors.New("the API server is not ready")
	}
	return Resource{}, &NotServedError{Kind: kind, Meant: likelyMeant(kind, others)}
}

func findKind(served []APIResource, name string) (Resource, bool) {
	for _, resource := range served {
		if resource.Kind.Name == name {
			return resource.Resource, true
		}
	}
	return Resource{}, false
}

// likelyMeant returns the right spelling of a kind that its group does not serve, or "" if none is close.
func likelyMeant(kind kinds.Kind, inGroup []APIResource) string {
	for _, resource := range slices.Backward(inGroup) {
		if strings.EqualFold(resource.Kind.Name, kind.Name) || strings.EqualFold(resource.Plural, kind.Name) {
			return resource.Kind.Name
		}
	}
	if kind.Group() == "" && slices.Contains(kinds.BuiltIn, kind.Name) {
		return kinds.Known(kind.Name).String()
	}
	return ""
}
