package refresh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

// Alias says that names under two prefixes are the same images.
type Alias struct {
	Mirror, Origin string
}

func newAlias(mirror, origin string) (alias Alias, err error) {
	if alias.Mirror, err = normalisePrefix(mirror); err != nil {
		return Alias{}, err
	}
	alias.Origin, err = normalisePrefix(origin)
	return alias, err
}

// normalisePrefix qualifies a registry host with an optional path by parsing a name under it.
func normalisePrefix(prefix string) (string, error) {
	const probe = "/a/b:c"
	name, err := imagename.Parse(strings.TrimSuffix(prefix, "/") + probe)
	if err != nil {
		return "", fmt.Errorf("%q is not a registry host with an optional path: %w", prefix, err)
	}
	return strings.TrimSuffix(name.Tag, probe), nil
}

// Origin returns the name of a fully qualified tag at its origin. The longest mirror prefix wins.
func Origin(aliases []Alias, tag string) string {
	origin, longest := tag, 0
	for _, alias := range aliases {
		if renamed, ok := swapPrefix(tag, alias.Mirror, alias.Origin); ok && len(alias.Mirror) > longest {
			origin, longest = renamed, len(alias.Mirror)
		}
	}
	return origin
}

// Spellings returns every name of a fully qualified tag: its origin's first, then its mirrors'.
func Spellings(aliases []Alias, tag string) []string {
	origin := Origin(aliases, tag)
	names := []string{origin}
	add := func(name string) {
		if !slices.Contains(names, name) && Origin(aliases, name) == origin {
			names = append(names, name)
		}
	}
	add(tag)
	for _, alias := range aliases {
		if mirrored, ok := swapPrefix(origin, alias.Origin, alias.Mirror); ok {
			add(mirrored)
		}
		// Docker Hub's mirrors serve official images with and without library/.
		if mirrored, ok := swapPrefix(origin, alias.Origin+"/library", alias.Mirror); ok {
			add(mirrored)
		}
	}
	return names
}

// swapPrefix replaces whole path components only: ghcr.io is no prefix of ghcr.io.example.com.
func swapPrefix(tag, from, to string) (string, bool) {
	rest, ok := strings.CutPrefix(tag, from)
	if !ok || (!strings.HasPrefix(rest, "/") && from != imagename.Repository(tag)) {
		return "", false
	}
	name, err := imagename.Parse(to + rest)
	return name.Tag, err == nil
}

// withSynonyms returns tags under every name that their registries have. These count only for finding pushes: a track
// does not store them, and a rule's globs do not see them, or registry.* would match all of Docker Hub.
func withSynonyms(tags ...string) (names []string) {
	for _, tag := range tags {
		names = append(names, imagename.Synonyms(tag)...)
	}
	return names
}

// namesOfPushed returns the names by which a workload may use a pushed tag.
func namesOfPushed(aliases []Alias, pushed string) (names []string) {
	for _, name := range imagename.Synonyms(pushed) {
		names = append(names, Spellings(aliases, name)...)
	}
	return names
}

// hasName reports whether one of the names is the tag's, at any host of its registry.
func hasName(names []string, tag string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return imagename.Same(name, tag) })
}
