package rig

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// inventory is the objects of a cluster, without those that the control plane keeps for itself.
type inventory map[objectKey]metav1.ObjectMeta

type objectKey struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

var (
	namespaces       = corev1.SchemeGroupVersion.WithResource("namespaces")
	systemNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}
	// Events are many and harm no later test. The API server manages the other two resources itself.
	ignoredResources = []string{"events", "ipaddresses", "servicecidrs"}
)

func metadataClient(cluster *sandbox.Cluster) (metadata.Interface, error) {
	config := rest.CopyConfig(cluster.Config)
	config.WarningHandler = rest.NoWarnings{} // Some of the kinds are deprecated.
	return metadata.NewForConfig(config)
}

// resourceSet is how the discovery library returns resources.
type resourceSet = map[schema.GroupVersionResource]struct{}

func takeInventory(ctx context.Context, cluster *sandbox.Cluster) (inventory, error) {
	served, err := cluster.Client.Discovery().ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	deletable := discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served)
	resources, err := discovery.GroupVersionResources(deletable)
	if err != nil {
		return nil, err
	}
	return listResources(ctx, cluster, resources)
}

func listResources(ctx context.Context, cluster *sandbox.Cluster, resources resourceSet) (inventory, error) {
	client, err := metadataClient(cluster)
	if err != nil {
		return nil, err
	}
	found := inventory{}
	for resource := range resources {
		if slices.Contains(ignoredResources, resource.Resource) {
			continue
		}
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) { // Its CRD has been deleted.
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			if !keptByControlPlane(resource, object.ObjectMeta) {
				found[objectKey{resource, object.Namespace, object.Name}] = object.ObjectMeta
			}
		}
	}
	return found, nil
}

// keptByControlPlane reports whether an object may appear by itself, and would come back if it were deleted.
func keptByControlPlane(resource schema.GroupVersionResource, object metav1.ObjectMeta) bool {
	if object.Labels["kube-aggregator.kubernetes.io/automanaged"] != "" {
		return true
	}
	if !slices.Contains(systemNamespaces, object.Namespace) {
		return false
	}
	return resource.Resource == "leases" || object.Name == "default" || object.Name == "kube-root-ca.crt"
}

// restore removes every object that is not in the inventory, whatever its finalizers. It undoes no edit and no delete.
func (i inventory) restore(ctx context.Context, cluster *sandbox.Cluster) error {
	var left inventory
	return Eventually(ctx, func() (err error) {
		left, err = i.leftOver(ctx, cluster, left)
		if err != nil || len(left) == 0 {
			return err
		}
		if err := left.remove(ctx, cluster); err != nil {
			return err
		}
		return fmt.Errorf("%d objects were left over", len(left))
	})
}

// leftOver finds objects that are not in the inventory. Listing every kind is costly, so it does that only once the kinds
// of the objects that it found before are clean.
func (i inventory) leftOver(ctx context.Context, cluster *sandbox.Cluster, before inventory) (inventory, error) {
	resources := resourceSet{}
	for key := range before {
		resources[key.resource] = struct{}{}
	}
	present, err := listResources(ctx, cluster, resources)
	if err != nil {
		return nil, err
	}
	if left := present.without(i); len(left) > 0 {
		return left, nil
	}
	present, err = takeInventory(ctx, cluster)
	return present.without(i), err
}

func (i inventory) without(other inventory) inventory {
	left := maps.Clone(i)
	for key := range other {
		delete(left, key)
	}
	return left
}

// remove deletes the objects. It empties and finalizes namespaces itself, because the namespace controller would first wait
// five seconds, and would then wait for every finalizer.
func (i inventory) remove(ctx context.Context, cluster *sandbox.Cluster) error {
	client, err := metadataClient(cluster)
	if err != nil {
		return err
	}
	// Namespaces go first, so that no controller can replace what is deleted in them.
	occupied := map[string]bool{}
	for key, object := range i {
		occupied[key.namespace] = true
		if key.resource == namespaces {
			if err := forceDelete(ctx, client, key, object); err != nil {
				return err
			}
		}
	}
	for key, object := range i {
		switch {
		case key.resource != namespaces:
			err = forceDelete(ctx, client, key, object)
		case !occupied[key.name]:
			emptied := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: key.name}}
			_, err = cluster.Client.CoreV1().Namespaces().Finalize(ctx, emptied, metav1.UpdateOptions{})
		}
		if ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func forceDelete(ctx context.Context, client metadata.Interface, key objectKey, object metav1.ObjectMeta) error {
	objects := client.Resource(key.resource).Namespace(key.namespace)
	if len(object.Finalizers) > 0 {
		_, err := objects.Patch(ctx, key.name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
	}
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	return ignoreNotFound(objects.Delete(ctx, key.name, options))
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
