package expression

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/google/cel-go/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// maxDepth is how deep a schema is followed. Some refer to themselves, as that of a CRD does.
const maxDepth = 12

// Resolver returns the schema that a reference in a schema leads to, or else the schema itself.
type Resolver func(*spec.Schema) *spec.Schema

// Check fails if a kind's schema shows that the expression reads a field that no object has, or takes one for another
// type. Where the schema allows anything, every expression passes. So does a nil expression.
func (e *Expression) Check(root *spec.Schema, resolve Resolver) error {
	if e == nil || root == nil {
		return nil
	}
	d := declarer{resolve: resolve, open: map[*spec.Schema]bool{}, named: map[string]*apiservercel.DeclType{}}
	declared := d.typeOf(root).MaybeAssignTypeName("Object")
	options, err := apiservercel.NewDeclTypeProvider(declared).EnvOptions(baseEnv().CELTypeProvider())
	if err != nil {
		return err
	}
	env, err := baseEnv().Extend(append(options, cel.Variable(variable, declared.CelType()))...)
	if err != nil {
		return err
	}
	if _, err := e.check(env); err != nil {
		return fmt.Errorf("%s: %w", e.field, err)
	}
	return nil
}

// declarer turns a schema into the types that its objects have as JSON. Kubernetes' own conversion is for the rules of a
// CRD: it hides the fields that may hold anything, and takes times for timestamps, where JSON has strings.
type declarer struct {
	resolve Resolver
	// open holds the schemas on the way from the root to the present one.
	open map[*spec.Schema]bool
	// named holds the types of the schemas that references lead to.
	named map[string]*apiservercel.DeclType
}

// typeOf gives all references to one schema the same type, so that containers + initContainers is one list.
func (d declarer) typeOf(schema *spec.Schema) *apiservercel.DeclType {
	name := referenceIn(schema)
	if known := d.named[name]; known != nil {
		return known
	}
	declared := d.declare(d.resolve(schema))
	if name != "" && declared.IsObject() {
		declared = declared.MaybeAssignTypeName(name)
		d.named[name] = declared
	}
	return declared
}

// referenceIn returns the name of the schema that another only refers to, or "".
func referenceIn(schema *spec.Schema) string {
	switch {
	case schema == nil:
		return ""
	case len(schema.Type) == 0 && len(schema.AllOf) == 1:
		return referenceIn(&schema.AllOf[0])
	case schema.Ref.String() == "":
		return ""
	default:
		return path.Base(schema.Ref.String())
	}
}

func (d declarer) declare(schema *spec.Schema) *apiservercel.DeclType {
	if schema == nil || len(schema.Type) != 1 || d.open[schema] || len(d.open) == maxDepth {
		return apiservercel.DynType
	}
	d.open[schema] = true
	defer delete(d.open, schema)

	switch kind := schema.Type[0]; {
	case kind == "object":
		return d.objectType(schema)
	case kind == "array" && schema.Items != nil:
		return apiservercel.NewListType(d.typeOf(schema.Items.Schema), assumedSize)
	case kind == "string" && schema.Format != "int-or-string":
		return apiservercel.StringType
	case kind == "integer":
		return apiservercel.IntType
	case kind == "boolean":
		return apiservercel.BoolType
	default: // A number may be whole or not.
		return apiservercel.DynType
	}
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (d declarer) objectType(schema *spec.Schema) *apiservercel.DeclType {
	if schema.AdditionalProperties != nil && len(schema.Properties) == 0 {
		return apiservercel.NewMapType(apiservercel.StringType, d.typeOf(schema.AdditionalProperties.Schema), assumedSize)
	}
	if preserves, _ := schema.Extensions.GetBool("x-kubernetes-preserve-unknown-fields"); preserves || len(schema.Properties) == 0 {
		return apiservercel.DynType
	}
	fields := map[string]*apiservercel.DeclField{}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) { // The order decides where a deep schema is cut off.
		property := schema.Properties[name]
		if !identifier.MatchString(name) { // Such a field is read as ['name'], which a type with fields does not allow.
			return apiservercel.DynType
		}
		fields[name] = apiservercel.NewDeclField(name, d.typeOf(&property), false, nil, nil)
	}
	return apiservercel.NewObjectType("object", fields)
}
