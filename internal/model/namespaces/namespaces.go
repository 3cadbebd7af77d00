// Package namespaces says what belongs to a team: the namespaces that a token, a pause, a push or a channel is for.
package namespaces

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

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

// HasObject reports whether an object belongs to one of the namespaces.
func (s Set) HasObject(ref *pb.Ref) bool { return s.Has(Of(ref)) }

// Includes reports whether the set has every namespace of another. A glob is included if one of the set's globs matches
// its text, since only a * can match its *.
func (s Set) Includes(other Set) bool {
	return s.IsAll() || !other.IsAll() && !slices.ContainsFunc(other, func(item string) bool { return !s.Has(item) })
}

// String lists the items for a message.
func (s Set) String() string { return strings.Join(s, ", ") }

// Of returns the namespace that an object belongs to, or "". A Namespace belongs to itself.
func Of(ref *pb.Ref) string {
	if ref.GetKind() == "Namespace" && ref.GetNamespace() == "" && !strings.Contains(ref.GetApiVersion(), "/") {
		return ref.GetName()
	}
	return ref.GetNamespace()
}
