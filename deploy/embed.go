// Package deploy holds the manifests that the binary prints.
package deploy

import (
	"cmp"
	"embed"
	"io/fs"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/yaml"
)

// Manifests holds crds/*.yaml, which `make generate` writes, and presets/*.yaml.
//
//go:embed crds presets
var Manifests embed.FS

// Schemas returns the schema of each kind of rule.
func Schemas() (map[string]*spec.Schema, error) {
	schemas := map[string]*spec.Schema{}
	files, _ := fs.Glob(Manifests, "crds/*.yaml") // It fails only on a malformed pattern.
	for _, file := range files {
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema *spec.Schema }
				}
			}
		}
		text, err := Manifests.ReadFile(file)
		if err = cmp.Or(err, yaml.Unmarshal(text, &crd)); err != nil {
			return nil, err
		}
		schemas[crd.Spec.Names.Kind] = crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	}
	return schemas, nil
}

// CRD returns the manifest of the CRD of a kind of rule.
func CRD(kind string) ([]byte, error) {
	return Manifests.ReadFile("crds/sexton.dev_" + strings.ToLower(kind) + "s.yaml")
}
