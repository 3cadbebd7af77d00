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
	if field.Shape == Condition {
		return s.checkCondition(field)
	}
	at := s.resolve(s.Root)
	where := "the object"
	for _, next := range field.Path.steps {
		if allowsAnything(at) {
			return nil
		}
		below, err := descend(at, next, where)
		if err != nil {
			return err
		}
		at = s.resolve(below)
		where = next.text
	}
	return s.checkShape(at, field)
}

func allowsAnything(schema *spec.Schema) bool { return schema == nil || len(schema.Type) == 0 }

func allowsAnyMember(schema *spec.Schema) bool {
	preserves, _ := schema.Extensions.GetBool("x-kubernetes-preserve-unknown-fields")
	return preserves || len(schema.Properties) == 0
}

// descend returns the schema of what one step leads to, or nil if that may be anything. where is the path so far.
func descend(at *spec.Schema, next step, where string) (*spec.Schema, error) {
	if next.kind == member {
		return memberSchema(at, next, where)
	}
	if at.Type.Contains("array") && at.Items != nil {
		return at.Items.Schema, nil
	}
	if next.kind != every || !at.Type.Contains("object") {
		return nil, fmt.Errorf("by the schema %s is of type %s, not a list", where, at.Type[0])
	}
	if at.AdditionalProperties != nil {
		return at.AdditionalProperties.Schema, nil
	}
	return nil, nil
}

func memberSchema(at *spec.Schema, next step, where string) (*spec.Schema, error) {
	if !at.Type.Contains("object") {
		return nil, fmt.Errorf("by the schema %s is of type %s, and has no field %q", where, at.Type[0], next.name)
	}
	if property, declared := at.Properties[next.name]; declared {
		return &property, nil
	}
	if at.AdditionalProperties != nil {
		return at.AdditionalProperties.Schema, nil
	}
	if allowsAnyMember(at) {
		return nil, nil
	}
	names := slices.Sorted(maps.Keys(at.Properties))
	return nil, fmt.Errorf("the schema has no %s; %s has %s", next.text, where, strings.Join(names, ", "))
}

// checkShape fails if what the schema has at the end of a field's path is not of the field's shape.
func (s Schema) checkShape(at *spec.Schema, field Field) error {
	if at != nil && field.Shape != Selector && at.Items != nil { // The path to a list need not end in [*].
		at = s.resolve(at.Items.Schema)
	}
	if allowsAnything(at) {
		return nil
	}
	if !slices.Contains(schemaTypes[field.Shape], at.Type[0]) {
		wanted := string(field.Shape)
		if field.Shape == Strings {
			wanted = "list of names"
		}
		return fmt.Errorf("by the schema %s is of type %s, which is no %s", field.Path, at.Type[0], wanted)
	}
	if allowsAnyMember(at) {
		return nil
	}
	names := slices.Sorted(maps.Keys(at.Properties))
	if !hasMembersOf(field.Shape, at, names) {
		return fmt.Errorf("by the schema %s has %s, and so is no %s", field.Path, strings.Join(names, ", "), field.Shape)
	}
	return nil
}

// hasMembersOf reports whether an object with these members can be a selector, or else an entry of an inventory.
func hasMembersOf(shape Shape, at *spec.Schema, names []string) bool {
	if shape != Selector {
		return slices.Contains(names, "kind") && slices.Contains(names, "name")
	}
	isLabelSelector := slices.Contains(names, "matchLabels") || slices.Contains(names, "matchExpressions")
	isNoLabel := func(name string) bool { return !at.Properties[name].Type.Contains("string") }
	return isLabelSelector || !slices.ContainsFunc(names, isNoLabel)
}

// schemaTypes lists the OpenAPI types that a value of each shape, or an item of it, can have.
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
