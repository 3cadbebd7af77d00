package rig

import (
	"cmp"
	"fmt"
	"strings"
)

// CRD describes a custom kind that no controller looks after.
type CRD struct {
	Group, Kind   string
	ClusterScoped bool
	// Versions is v1 by default. The first is stored.
	Versions []string
	// Schema holds the properties in YAML. By default spec and status take anything.
	Schema string
	// Status gives the kind a status subresource.
	Status bool
}

// Name returns the name of the CustomResourceDefinition.
func (c CRD) Name() string { return strings.ToLower(c.Kind) + "s." + c.Group }

// YAML returns the CustomResourceDefinition. It begins with "---", so that several can be joined.
func (c CRD) YAML() string {
	const anything = "{x-kubernetes-preserve-unknown-fields: true}"
	const version = "{name: %s, served: true, storage: %t, subresources: %s, schema: {openAPIV3Schema: {type: object, properties: %s}}}"
	scope := "Namespaced"
	if c.ClusterScoped {
		scope = "Cluster"
	}
	schema := cmp.Or(c.Schema, "{spec: "+anything+", status: "+anything+"}")
	subresources := "{}"
	if c.Status {
		subresources = "{status: {}}"
	}
	names := c.Versions
	if names == nil {
		names = []string{"v1"}
	}
	var versions []string
	for i, name := range names {
		isStored := i == 0
		versions = append(versions, fmt.Sprintf(version, name, isStored, subresources, schema))
	}
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: %s
  names: {kind: %s, plural: %ss}
  versions: [%s]
`, c.Name(), c.Group, scope, c.Kind, strings.ToLower(c.Kind), strings.Join(versions, ", "))
}

// sampleKinds are in every rig from its start, since the garbage collector needs up to 30 s to notice a new kind.
var sampleKinds = []CRD{
	{Group: "example.com", Kind: "Pool"},
	{Group: "example.com", Kind: "Stack"},
	{Group: "example.com", Kind: "Widget"},
	{Group: "example.com", Kind: "Fleet", ClusterScoped: true},
	{Group: "shipper.booking.com", Kind: "InstallationTarget", Versions: []string{"v1alpha1"}},
	// OpenShift serves this from an extension server. The CRD stands in for it, with the same fields.
	{Group: "template.openshift.io", Kind: "TemplateInstance", Status: true, Schema: templateInstanceSchema},
}

const templateInstanceSchema = `{status: {type: object, properties: {objects: {type: array, items:
      {type: object, properties: {ref: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}`

// SampleCRDs returns the CustomResourceDefinitions of the custom kinds that every rig has, as YAML.
func SampleCRDs() (text string) {
	for _, crd := range sampleKinds {
		text += crd.YAML()
	}
	return text
}
