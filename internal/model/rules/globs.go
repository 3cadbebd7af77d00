package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gobwas/glob"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-dev/sexton/internal/model/namespaces"
)

const wildcards = "*?[{"

// globs matches everything when it is empty.
type globs []*glob.Pattern

func (g globs) match(text string) bool {
	return len(g) == 0 || slices.ContainsFunc(g, func(pattern *glob.Pattern) bool { return pattern.Match(text) })
}

// namespaceGlobs returns none after a mistake, so that the rule still restrains everywhere.
func (c *Compiler) namespaceGlobs(patterns []Glob) globs {
	var compiled globs
	for _, text := range patterns {
		pattern, err := glob.Compile(string(text))
		if err := cmp.Or(err, checkNamespaceGlob(string(text))); err != nil {
			c.Fail("spec.namespaces", fmt.Errorf("%q: %w", text, err))
			return nil
		}
		compiled = append(compiled, pattern)
	}
	return compiled
}

func checkNamespaceGlob(text string) error {
	if strings.HasPrefix(text, "!") {
		return errors.New("a glob cannot exclude; use namespaceSelector")
	}
	if !strings.ContainsAny(text, wildcards) && len(validation.IsDNS1123Label(text)) > 0 {
		return errors.New("no namespace can have this name; give each its own list item")
	}
	return nil
}

// WouldCover reports whether the rule covers some name in a set, whatever labels a namespace of that name had.
// It can miss that where the set has a glob, and the rule has a wildcard other than *.
func (c *Common) WouldCover(set namespaces.Set) bool {
	overlaps := func(pattern *glob.Pattern) bool {
		own, err := namespaces.Parse([]string{pattern.String()})
		return err == nil && set.Overlaps(own)
	}
	isNamed := set.IsAll() || slices.ContainsFunc(set, c.namespaces.match) || slices.ContainsFunc(c.namespaces, overlaps)
	return isNamed && c.namespaceSelector.Empty()
}
