// Package deploy holds the manifests that the binary prints.
package deploy

import "embed"

// Manifests holds crds/*.yaml, which `make generate` writes, and presets/*.yaml.
//
//go:embed crds presets
var Manifests embed.FS
