package rulefile

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/deploy"
)

// admit takes a rule through the API server's steps, in their order. It fills the defaults into the document's spec.
func admit(ctx context.Context, d document) error {
	structural, err := schemaOf(d.Kind)
	if err != nil {
		return err
	}
	object := map[string]any{
		"apiVersion": d.APIVersion, "kind": d.Kind, "metadata": map[string]any{"name": d.Metadata.Name}, "spec": d.Spec,
	}
	unknown := pruning.PruneWithOptions(object, structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	if len(unknown) > 0 {
		return fmt.Errorf("there is no field %s", unknown[0])
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object, structural)
	defaulting.Default(object, structural)
	if result := validate.NewSchemaValidator(structural.ToKubeOpenAPI(), nil, "", strfmt.Default).Validate(object); !result.IsValid() {
		return errors.Join(result.Errors...)
	}
	expressions := cel.NewValidator(structural, true, celconfig.PerCallLimit)
	violations, _ := expressions.Validate(ctx, nil, structural, object, nil, celconfig.RuntimeCELCostBudget)
	return violations.ToAggregate()
}

// schemaOf returns the schema of a kind of rule in the form that the API server's code takes.
func schemaOf(kind string) (*schema.Structural, error) {
	text, err := deploy.CRD(kind)
	if err != nil {
		return nil, err
	}
	var (
		crd       apiextensionsv1.CustomResourceDefinition
		converted apiextensions.JSONSchemaProps
	)
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return nil, err
	}
	published := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(published, &converted, nil); err != nil {
		return nil, err
	}
	return schema.NewStructural(&converted)
}
