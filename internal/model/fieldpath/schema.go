package fieldpath

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Schema is the OpenAPI schema of a kind.
type Schema struct {
	Root *spec.Schema
	// Named holds the schemas that references lead to.
	Named map[string]*spec.Schema
}

// Check fails if the schema shows that no object can have the field, in the shape that is needed. Where the schema
// allows anything, every path passes.
func (s Schema) Check(field Field) error {
	at, where := s.resolve(s.Root), "the object"
	for _, next := range field.Path.steps {
		if at == nil || len(at.Type) == 0 {
			return nil
		}
		property, declared := at.Properties[next.name]
		anyMember, _ := at.Extensions.GetBool("x-kubernetes-preserve-unknown-fields")
		isObject := at.Type.Contains("object")
		switch {
		case next.kind != member && at.Type.Contains("array") && at.Items != nil:
			at = at.Items.Schema
		case next.kind == member && !isObject:
			return fmt.Errorf("by the schema %s is of type %s, and has no field %q", where, at.Type[0], next.name)
		case next.kind != member && (!isObject || next.kind != every):
			return fmt.Errorf("by the schema %s is of type %s, not a list", where, at.Type[0])
		case next.kind == member && declared:
			at = &property
		case at.AdditionalProperties != nil:
			at = at.AdditionalProperties.Schema
		case anyMember || len(at.Properties) == 0 || next.kind == every:
			return nil
		default:
			return fmt.Errorf("the schema has no %s; %s has %s", next.text, where, strings.Join(slices.Sorted(maps.Keys(at.Properties)), ", "))
		}
		at, where = s.resolve(at), next.text
	}
	return s.checkShape(at, field)
}

func (s Schema) checkShape(at *spec.Schema, field Field) error {
	if at != nil && field.Shape != Selector && at.Items != nil {
		at = s.resolve(at.Items.Schema)
	}
	if at == nil || len(at.Type) == 0 {
		return nil
	}
	if !slices.Contains(schemaTypes[field.Shape], at.Type[0]) {
		return fmt.Errorf("by the schema %s is of type %s, which is no %s", field.Path, at.Type[0], strings.Replace(string(field.Shape), "strings", "list of names", 1))
	}
	if anyMember, _ := at.Extensions.GetBool("x-kubernetes-preserve-unknown-fields"); anyMember || len(at.Properties) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(at.Properties))
	fits := slices.Contains(names, "kind") && slices.Contains(names, "name")
	if field.Shape == Selector {
		fits = slices.Contains(names, "matchLabels") || slices.Contains(names, "matchExpressions") ||
			!slices.ContainsFunc(names, func(name string) bool { return !at.Properties[name].Type.Contains("string") })
	}
	if !fits {
		return fmt.Errorf("by the schema %s has %s, and so is no %s", field.Path, strings.Join(names, ", "), field.Shape)
	}
	return nil
}

var schemaTypes = map[Shape][]string{Selector: {"object", "string"}, Inventory: {"object"}, Strings: {"string"}}

// resolve follows a reference, which Kubernetes wraps in allOf where it has a description of its own.
func (s Schema) resolve(schema *spec.Schema) *spec.Schema {
	if schema != nil && len(schema.Type) == 0 && len(schema.AllOf) == 1 {
		schema = &schema.AllOf[0]
	}
	if schema != nil && schema.Ref.String() != "" {
		return s.Named[path.Base(schema.Ref.String())]
	}
	return schema
}
