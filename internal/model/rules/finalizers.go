package rules

import (
	"errors"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// OwnFinalizerPrefix marks the finalizers that nothing but Sexton would remove.
const OwnFinalizerPrefix = kinds.SextonGroup + "/"

// IsOwnFinalizer reports whether a finalizer has that prefix.
func IsOwnFinalizer(finalizer string) bool { return strings.HasPrefix(finalizer, OwnFinalizerPrefix) }

var kubernetesFinalizer = regexp.MustCompile(`^[^/]*$|(^|\.)(kubernetes|k8s)\.io/`)

// CheckFinalizer refuses a name that no rule can use.
func CheckFinalizer(finalizer string) error {
	if kubernetesFinalizer.MatchString(finalizer) {
		return errors.New("a rule's finalizer is DOMAIN/NAME, such as sexton.dev/stacks, and not one of Kubernetes' own")
	}
	if problems := content.IsLabelKey(finalizer); len(problems) > 0 {
		return errors.New(problems[0])
	}
	return nil
}
