package kube

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// SchemaAddress returns where the cluster publishes the OpenAPI schemas of an API version, or "" if it does not.
// The address changes whenever they do.
func (c *Cluster) SchemaAddress(ctx context.Context, apiVersion string) (string, error) {
	var index struct {
		Paths map[string]struct{ ServerRelativeURL string }
	}
	err := c.getJSON(ctx, "/openapi/v3", &index)
	return index.Paths[strings.TrimPrefix(versionPath(apiVersion), "/")].ServerRelativeURL, err
}

// Schema reads a kind's schema from such an address. Its root is nil if the kind is not there.
func (c *Cluster) Schema(ctx context.Context, address string, kind kinds.Kind) (fieldpath.Schema, error) {
	var document struct {
		Components struct{ Schemas map[string]*spec.Schema }
	}
	err := c.getJSON(ctx, address, &document)
	schema := fieldpath.Schema{Named: document.Components.Schemas}
	for _, candidate := range schema.Named {
		if describes(candidate, kind) {
			schema.Root = candidate
		}
	}
	return schema, err
}

// describes reports whether a schema is that of a kind.
func describes(schema *spec.Schema, kind kinds.Kind) bool {
	var names []metav1.GroupVersionKind
	if schema.Extensions.GetObject("x-kubernetes-group-version-kind", &names) != nil {
		return false
	}
	return slices.ContainsFunc(names, func(name metav1.GroupVersionKind) bool {
		return name.Kind == kind.Name && strings.TrimPrefix(name.Group+"/"+name.Version, "/") == kind.APIVersion
	})
}
