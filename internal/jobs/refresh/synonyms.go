package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

// withSynonyms returns tags under every name that their registries have. These count only for finding pushes: a track
// does not store them, and a rule's globs do not see them, or registry.* would match all of Docker Hub.
func withSynonyms(tags ...string) (names []string) {
	for _, tag := range tags {
		names = append(names, imagename.Synonyms(tag)...)
	}
	return names
}

// spellings returns the names by which a workload may use a pushed tag.
func spellings(aliases []Alias, pushed string) (names []string) {
	for _, name := range imagename.Synonyms(pushed) {
		names = append(names, Spellings(aliases, name)...)
	}
	return names
}

// hasName reports whether one of the names is the tag's, at any host of its registry.
func hasName(names []string, tag string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return imagename.Same(name, tag) })
}
