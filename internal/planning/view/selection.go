package view

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	selectionop "k8s.io/apimachinery/pkg/selection"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// selection pairs selectors with the objects that they match, without comparing each with each.
type selection struct {
	// selectors holds those that facts have, by their text.
	selectors map[string]*parsedSelector
	// owners holds each object that has a selector, under labels of which every match must have one.
	owners  map[shelf]map[*entry]struct{}
	shelves map[*entry][]shelf
	// counts says how many selectors a kind has in a namespace.
	counts map[shelf]int
	// orphans holds each object that has no controller, under each of its labels.
	orphans map[shelf]map[*entry]struct{}
}

// shelf is a place in an index. With no label it holds the owners whose selector demands none.
type shelf struct {
	kind, namespace, label, value string
}

type parsedSelector struct {
	labels.Selector
	users int
}

func newSelection() selection {
	return selection{
		selectors: map[string]*parsedSelector{}, counts: map[shelf]int{}, shelves: map[*entry][]shelf{},
		owners: map[shelf]map[*entry]struct{}{}, orphans: map[shelf]map[*entry]struct{}{},
	}
}

func (s *selection) indexLabels(kind string, e *entry, object *pb.Object, present bool) {
	if object.GetController() == nil {
		for label, value := range object.GetLabels() {
			setMember(s.orphans, shelf{kind, kinds.Home(object.GetRef()), label, value}, e, present)
		}
	}
	place := shelf{kind: kind, namespace: object.GetRef().GetNamespace()}
	for _, field := range object.GetFields() {
		switch {
		case field.GetSelector() == "":
		case present:
			s.fileSelector(place, e, field)
		default:
			s.dropSelector(place, e, field)
		}
	}
}

func (s *selection) fileSelector(place shelf, owner *entry, field *pb.Field) {
	parsed := s.selectors[field.GetSelector()]
	if parsed == nil {
		parsed = &parsedSelector{Selector: ParseSelector(field)}
		s.selectors[field.GetSelector()] = parsed
	}
	parsed.users++
	s.counts[place]++
	for _, at := range narrowest(s.owners, place, parsed) {
		setMember(s.owners, at, owner, true)
		s.shelves[owner] = append(s.shelves[owner], at)
	}
}

func (s *selection) dropSelector(place shelf, owner *entry, field *pb.Field) {
	parsed := s.selectors[field.GetSelector()]
	if parsed.users--; parsed.users == 0 {
		delete(s.selectors, field.GetSelector())
	}
	if s.counts[place]--; s.counts[place] == 0 {
		delete(s.counts, place)
	}
	for _, at := range s.shelves[owner] {
		setMember(s.owners, at, owner, false)
	}
	delete(s.shelves, owner)
}

// narrowest returns the emptiest shelves of which one has every match of a selector, or place if there are no such.
func narrowest(filed map[shelf]map[*entry]struct{}, place shelf, selector labels.Selector) []shelf {
	best, least := []shelf{place}, -1
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if !slices.Contains([]selectionop.Operator{selectionop.Equals, selectionop.DoubleEquals, selectionop.In}, requirement.Operator()) {
			continue
		}
		var shelves []shelf
		size := 0
		for _, value := range requirement.ValuesUnsorted() {
			at := shelf{place.kind, place.namespace, requirement.Key(), value}
			shelves, size = append(shelves, at), size+len(filed[at])
		}
		if least < 0 || size < least {
			best, least = shelves, size
		}
	}
	return best
}

// ParseSelector returns the selector in a field. One that is empty or malformed selects nothing.
func ParseSelector(field *pb.Field) labels.Selector {
	selector, err := labels.Parse(field.GetSelector())
	if err != nil || selector.Empty() {
		return labels.Nothing()
	}
	return selector
}

// Selector is ParseSelector without the parsing, for the fields of facts in the view.
func (s *selection) Selector(field *pb.Field) labels.Selector {
	if parsed := s.selectors[field.GetSelector()]; parsed != nil {
		return parsed.Selector
	}
	return ParseSelector(field)
}

// MaySelect returns the objects of a kind, in a child's namespace or in none, whose selector may match the child.
func (c *Cluster) MaySelect(kind string, child *pb.Object) iter.Seq[*pb.Object] {
	var found []*pb.Object
	for _, namespace := range slices.Compact([]string{"", child.GetRef().GetNamespace()}) {
		found = slices.AppendSeq(found, c.View.facts(c.owners[shelf{kind: kind, namespace: namespace}]))
		for label, value := range child.GetLabels() {
			found = slices.AppendSeq(found, c.View.facts(c.owners[shelf{kind, namespace, label, value}]))
		}
	}
	return slices.Values(found)
}

// CountSelectors counts the selectors that objects of a kind have, in a namespace or in none.
func (s *selection) CountSelectors(kind, namespace string) int {
	return max(s.counts[shelf{kind: kind}], s.counts[shelf{kind: kind, namespace: namespace}])
}

// Orphans returns the objects of a kind that have no controller and match a selector. An empty namespace means all.
func (c *Cluster) Orphans(kind, namespace string, selector labels.Selector) iter.Seq[*pb.Object] {
	if _, selectable := selector.Requirements(); !selectable {
		return slices.Values([]*pb.Object(nil))
	}
	homes := []string{namespace}
	if namespace == "" {
		homes = c.Homes(kind)
	}
	var found []*pb.Object
	for _, home := range homes {
		for _, at := range narrowest(c.orphans, shelf{kind: kind, namespace: home}, selector) {
			candidates := c.View.facts(c.orphans[at])
			if at.label == "" {
				candidates = c.OfKindIn(kind, home)
			}
			for object := range candidates {
				if object.GetController() == nil && selector.Matches(labels.Set(object.GetLabels())) {
					found = append(found, object)
				}
			}
		}
	}
	return slices.Values(found)
}
