package pushes

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"
)

// How a workload stands with a push, or with an awaited tag, as `sexton notify --wait` and `sexton wait` count it.
const (
	Ready   = "ready"
	Pending = "pending"
	Failed  = "failed"
	// Ignored is for what uses the image, but is no workload that anyone asked Sexton to refresh.
	Ignored = "ignored"
)

// maxNamespaces is how many namespaces a wait may be narrowed to.
const maxNamespaces = 64

// CheckNamespaces validates the namespaces that a wait is narrowed to.
func CheckNamespaces(namespaces []string) error {
	if len(namespaces) > maxNamespaces {
		return fmt.Errorf("a wait may name at most %d namespaces", maxNamespaces)
	}
	for _, namespace := range namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%.100q is not the name of a namespace; give -n once for each, or leave it out for all", namespace)
		}
	}
	return nil
}
