package versions

import (
	"cmp"
	"strings"
)

// HighestOf returns the tag that a poll moves a container to, given all tags of its repository, or "" if there is none.
func HighestOf(policy Policy, present string, tags []string) (highest string) {
	if policy.Order() == Unsorted {
		return ""
	}
	for _, tag := range tags {
		isAllowed := tag != present && policy.WhyNot(present, tag) == ""
		if isAllowed && (highest == "" || Prefer(policy, present, tag, highest) > 0) {
			highest = tag
		}
	}
	if highest != "" && policy.Order() == LastAnnounced && policy.Fits(present) && policy.Compare(highest, present) <= 0 {
		return ""
	}
	return highest
}

// Prefer is Compare without ties. Of two spellings of one version, that which begins as the present tag does is the higher.
func Prefer(policy Policy, present, a, b string) int {
	likeness := func(tag string) int {
		if strings.HasPrefix(tag, "v") == strings.HasPrefix(present, "v") {
			return 1
		}
		return 0
	}
	return cmp.Or(policy.Compare(a, b), cmp.Compare(likeness(a), likeness(b)), cmp.Compare(a, b))
}
