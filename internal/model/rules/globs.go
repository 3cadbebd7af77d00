package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gobwas/glob"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

const wildcards = "*?[{"

// globs matches everything when it is empty.
type globs []*glob.Pattern

func (g globs) match(text string) bool {
	return len(g) == 0 || slices.ContainsFunc(g, func(pattern *glob.Pattern) bool { return pattern.Match(text) })
}

func (c *compiler) globs(field string, patterns []Glob, check func(string) error) globs {
	var compiled globs
	for _, text := range patterns {
		pattern, err := glob.Compile(string(text))
		if err = cmp.Or(err, check(string(text))); err != nil {
			c.fail(field, fmt.Errorf("%q: %w", text, err))
			return nil
		}
		compiled = append(compiled, pattern)
	}
	return compiled
}

// ImageGlobs matches fully qualified tags, with or without the tag. It matches all when it is empty.
type ImageGlobs globs

// Match reports whether one of the globs matches.
func (g ImageGlobs) Match(tag string) bool {
	return globs(g).match(tag) || globs(g).match(imagename.Repository(tag))
}

// CompileImageGlobs compiles globs that are written as in a RefreshRule.
func CompileImageGlobs(texts []string) (ImageGlobs, error) {
	var (
		c        compiler
		patterns []Glob
	)
	for _, text := range texts {
		patterns = append(patterns, Glob(text))
	}
	if compiled := c.globs("images", patterns, checkImageGlob); len(c.problems) == 0 {
		return ImageGlobs(compiled), nil
	}
	return nil, errors.New(c.problems[0])
}

// checkImageGlob refuses a glob that no fully qualified name can match, since a DryRun rule with one would look as
// if it held something back.
func checkImageGlob(text string) error {
	host, _, hasPath := strings.Cut(text, "/")
	name, _, hasTag := strings.Cut(host, ":")
	switch {
	case strings.Contains(text, "://"):
		return errors.New("an image name has no scheme")
	case !hasPath && (hasTag || name == text) && !strings.ContainsAny(name, wildcards) && !strings.Contains(name, "."):
		return fmt.Errorf("globs match the full name; write docker.io/library/%s", text)
	case !hasPath && !strings.ContainsAny(text, wildcards):
		return fmt.Errorf("globs match the full name; write %s/* for a whole registry", text)
	case hasPath && !strings.ContainsAny(host, wildcards+".:") && host != "localhost":
		return fmt.Errorf("globs match the full name; write docker.io/%s or */%s", text, text)
	}
	return nil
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
