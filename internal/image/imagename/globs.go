package imagename

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gobwas/glob"
)

const wildcards = "*?[{"

// Globs matches fully qualified tags, with or without the tag. It matches all when it is empty.
type Globs []*glob.Pattern

// Match reports whether one of the globs matches.
func (g Globs) Match(tag string) bool {
	return len(g) == 0 || g.match(tag) || g.match(Repository(tag))
}

func (g Globs) match(text string) bool {
	return slices.ContainsFunc(g, func(pattern *glob.Pattern) bool { return pattern.Match(text) })
}

// CompileGlobs compiles the globs of a rule or a token. The error quotes the first that is mistaken.
func CompileGlobs[Text ~string](texts []Text) (Globs, error) {
	var compiled Globs
	for _, text := range texts {
		pattern, err := glob.Compile(string(text))
		if err := cmp.Or(err, checkGlob(string(text))); err != nil {
			return nil, fmt.Errorf("%q: %w", text, err)
		}
		compiled = append(compiled, pattern)
	}
	return compiled, nil
}

// checkGlob refuses a glob that no fully qualified name can match, since a DryRun rule with one would look as if it
// held something back.
func checkGlob(text string) error {
	host, _, hasPath := strings.Cut(text, "/")
	name, _, _ := strings.Cut(host, ":")
	switch {
	case strings.Contains(text, "://"):
		return errors.New("an image name has no scheme")
	case !hasPath && !strings.ContainsAny(name, wildcards+"."):
		return fmt.Errorf("globs match the full name; write docker.io/library/%s", text)
	case !hasPath && !strings.ContainsAny(text, wildcards):
		return fmt.Errorf("globs match the full name; write %s/* for a whole registry", text)
	case hasPath && !strings.ContainsAny(host, wildcards+".:") && host != "localhost":
		return fmt.Errorf("globs match the full name; write docker.io/%s or */%s", text, text)
	}
	return nil
}
