package versions

import (
	"container/heap"
	"slices"
)

// Chooser gives the answers of HighestOf for one policy and one list of tags, and for many present tags at about the cost of one.
// It sorts the tags from the top, and only as far down as a question reaches. It is not safe for concurrent use.
type Chooser struct {
	policy Policy
	// sorted holds the highest of the tags that fit the policy, the highest first, and rest holds the others.
	sorted []string
	rest   tagHeap
}

// NewChooser does not change the tags.
func NewChooser(policy Policy, tags []string) *Chooser {
	c := &Chooser{policy: policy, rest: tagHeap{policy: policy}}
	if policy.Order() != Unsorted {
		c.rest.tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !policy.Fits(tag) })
		heap.Init(&c.rest)
	}
	return c
}

// Highest returns the tag that a poll moves a container to, or "" if there is none.
func (c *Chooser) Highest(present string) string {
	floor := "" // No lower tag can win.
	if c.policy.Fits(present) {
		floor = present
	}
	var best []string // One version may have several spellings.
	for tag := range c.descending {
		if floor != "" && c.policy.Compare(tag, floor) < 0 {
			break
		}
		if tag != present && c.policy.WhyNot(present, tag) == "" {
			best = append(best, tag)
			floor = tag
		}
	}
	return HighestOf(c.policy, present, best)
}

func (c *Chooser) descending(yield func(tag string) bool) {
	for i := 0; i < len(c.sorted) || c.rest.Len() > 0; i++ {
		if i == len(c.sorted) {
			c.sorted = append(c.sorted, c.rest.tags[0])
			heap.Pop(&c.rest)
		}
		if !yield(c.sorted[i]) {
			return
		}
	}
}

// tagHeap is a heap.Interface with the highest tag on top.
type tagHeap struct {
	policy Policy
	tags   []string
}

func (h *tagHeap) Len() int           { return len(h.tags) }
func (h *tagHeap) Less(i, j int) bool { return h.policy.Compare(h.tags[i], h.tags[j]) > 0 }
func (h *tagHeap) Swap(i, j int)      { h.tags[i], h.tags[j] = h.tags[j], h.tags[i] }
func (h *tagHeap) Push(tag any)       { h.tags = append(h.tags, tag.(string)) }

func (h *tagHeap) Pop() any {
	last := h.tags[len(h.tags)-1]
	h.tags = h.tags[:len(h.tags)-1]
	return last
}
