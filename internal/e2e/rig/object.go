package rig

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// Object is an object of any kind that was made in a cluster.
type Object struct {
	APIVersion, Kind, Name, UID string
	// Made is the object as it was created.
	Made   *unstructured.Unstructured
	Client dynamic.ResourceInterface
}

// ResourceOf returns the resource of a kind whose plural is regular.
func ResourceOf(apiVersion, kind string) schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(apiVersion, kind).GroupVersion().WithResource(strings.ToLower(kind) + "s")
}

// Create makes an object that is written in YAML.
func Create(ctx context.Context, cluster *sandbox.Cluster, text string) (Object, error) {
	object := &unstructured.Unstructured{}
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = object.UnmarshalJSON(converted)
	}
	if err != nil {
		return Object{}, err
	}
	client := cluster.Dynamic.Resource(ResourceOf(object.GetAPIVersion(), object.GetKind())).Namespace(object.GetNamespace())
	if object, err = client.Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return Object{}, err
	}
	return Object{
		APIVersion: object.GetAPIVersion(),
		Kind:       object.GetKind(),
		Name:       object.GetName(),
		UID:        string(object.GetUID()),
		Made:       object,
		Client:     client,
	}, nil
}

// Now reads the object again. It returns nil if this very object is gone.
func (o Object) Now(ctx context.Context) (*unstructured.Unstructured, error) {
	object, err := o.Client.Get(ctx, o.Name, metav1.GetOptions{})
	isReplaced := err == nil && string(object.GetUID()) != o.UID
	if apierrors.IsNotFound(err) || isReplaced {
		return nil, nil
	}
	return object, err
}

// Patch sends a merge patch that is written in YAML.
func (o Object) Patch(ctx context.Context, patch string, subresource ...string) error {
	text, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		_, err = o.Client.Patch(ctx, o.Name, types.MergePatchType, text, metav1.PatchOptions{}, subresource...)
	}
	return err
}

// DeleteName deletes whatever has the object's name, if anything does.
func (o Object) DeleteName(ctx context.Context) error {
	return ignoreNotFound(o.Client.Delete(ctx, o.Name, metav1.DeleteOptions{}))
}

// Ref names the object as an inventory or an owner reference does. more holds further members.
func (o Object) Ref(more ...string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, name: %q, uid: %q, %s}", o.APIVersion, o.Kind, o.Name, o.UID, strings.Join(more, ", "))
}
