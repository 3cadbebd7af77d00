// Package namespaces says what belongs to a team: the namespaces that a token, a pause, a push or a channel is for.
package namespaces

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MaxItems bounds a set, which is stored with each pause and push that it narrows.
const MaxItems = 64

// Set holds names, and globs in which * stands for any text. An empty set is no limit. Any other, even ["*"], leaves out
// what is in no namespace.
type Set []string

var wellFormed = regexp.MustCompile(`^[a-z0-9*-]{1,63}$`)

// Parse checks the items of a set, and sorts them. Its errors quote no item, which may be a misplaced secret.
func Parse(items []string) (Set, error) {
	switch {
	case len(items) > MaxItems:
		return nil, fmt.Errorf("there may be at most %d namespaces; use a glob such as team-a-*", MaxItems)
	case slices.ContainsFunc(items, func(item string) bool { return !wellFormed.MatchString(item) }):
		return nil, errors.New("each namespace must be one name in lower case, or a glob such as team-a-*")
	default:
		return slices.Compact(slices.Sorted(slices.Values(items))), nil
	}
}

// IsAll reports whether the set is no limit.
func (s Set) IsAll() bool { return len(s) == 0 }

// Has reports whether the set has a namespace. An empty name stands for what is in none.
func (s Set) Has(name string) bool {
	return s.IsAll() || name != "" && slices.ContainsFunc(s, func(glob string) bool {
		matches, _ := path.Match(glob, name) // Parse lets no malformed glob in.
		return matches
	})
}

// HasObject reports whether an object is in one of the namespaces, or is one of them.
func (s Set) HasObject(ref *pb.Ref) bool { return s.Has(kinds.Home(ref)) }

// Includes reports whether the set has every namespace of another. A glob is included if one of the set's globs matches
// its text, since only a * can match its *.
func (s Set) Includes(other Set) bool {
	return s.IsAll() || !other.IsAll() && !slices.ContainsFunc(other, func(item string) bool { return !s.Has(item) })
}

// Overlaps reports whether two sets can have a namespace in common.
func (s Set) Overlaps(other Set) bool { return s.IsAll() || other.IsAll() || len(s.Cut(other)) > 0 }

// Cut returns another set as far as it overlaps this one, with no item that names only what is outside. A set that is no
// limit stays so.
func (s Set) Cut(other Set) Set {
	if s.IsAll() {
		return other
	}
	var cut Set
	for _, theirs := range other {
		for _, own := range s {
			if (Set{theirs}).Has(own) {
				cut = append(cut, own)
			} else if (Set{own}).Has(theirs) || globsOverlap(own, theirs) {
				cut = append(cut, theirs)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(cut)))
}

// globsOverlap reports whether two items are globs that some name matches. Only their ends can rule that out, since a * in
// each takes whatever the other has in between.
func globsOverlap(a, b string) bool {
	partsA, partsB := strings.Split(a, "*"), strings.Split(b, "*")
	endA, endB := partsA[len(partsA)-1], partsB[len(partsB)-1]
	beginAlike := strings.HasPrefix(partsA[0], partsB[0]) || strings.HasPrefix(partsB[0], partsA[0])
	endAlike := strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA)
	return len(partsA) > 1 && len(partsB) > 1 && beginAlike && endAlike
}

// Place returns " in" and the items, for the end of a clause, or "" if the set is no limit.
func (s Set) Place() string {
	if s.IsAll() {
		return ""
	}
	return " in " + s.String()
}

// String lists the items for a message.
func (s Set) String() string { return strings.Join(s, ", ") }
