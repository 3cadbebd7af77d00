// Package versions says to which other tags of its repository a container may move. Its tags are bare, such as 1.4.0.
package versions

import (
	"errors"
	"fmt"
	"strings"
)

// MaxLength bounds the text of a policy.
const MaxLength = 256

// Policy is a choice among a repository's tags.
type Policy interface {
	// String returns the text that ParseAny reads.
	String() string
	// Fits reports whether a tag is one that the policy is about. Of several containers, only those whose tag fits move.
	Fits(tag string) bool
	// WhyNot says why a container may not move from its present tag to another, as a clause on that one such as "is not
	// higher". It returns "" if it may.
	WhyNot(present, tag string) string
	// Order says which of several tags wins.
	Order() Order
	// Compare orders two tags that WhyNot allows, the lower first. It is not for a policy that is Unsorted.
	Compare(a, b string) int
}

// Order is a way to choose among tags.
type Order int

const (
	// Highest takes the highest tag, whether it was announced or polled.
	Highest Order = iota
	// LastAnnounced takes the tag that was announced last. A poll takes the highest.
	LastAnnounced
	// Unsorted is LastAnnounced for tags that have no order, so that a poll can find none.
	Unsorted
)

// Parse reads a policy as users write it: semver:RANGE, glob:PATTERN or regexp:EXPRESSION.
func Parse(text string) (Policy, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("is longer than %d bytes", MaxLength)
	}
	kind, argument, _ := strings.Cut(text, ":")
	parse := parsers[strings.ToLower(strings.TrimSpace(kind))]
	if argument = strings.TrimSpace(argument); parse == nil || argument == "" {
		return nil, errors.New("is not semver:RANGE, glob:PATTERN or regexp:EXPRESSION")
	}
	return parse(argument)
}

var parsers = map[string]func(argument string) (Policy, error){"semver": parseRange, "glob": parseGlob, "regexp": parseRegexp}

// ParseAny is Parse, but also reads the policies that stand for another tool's.
func ParseAny(text string) (Policy, error) { return Parse(text) }
