package view

import (
	"iter"
	"math"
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
	// owners holds each object that has a selector, under the values of one label that the selector demands. labelKeys
	// remembers those, since the choice depends on what else was in the index.
	owners    map[labelKey]map[*entry]struct{}
	labelKeys map[*entry][]labelKey
	// counts says how many selectors a kind has in a namespace.
	counts map[labelKey]int
	// orphans holds each object that has no controller, under each of its labels.
	orphans map[labelKey]map[*entry]struct{}
}

// labelKey is the key of those indexes. Under one with no label are the owners whose selector demands no certain value.
type labelKey struct {
	kind, namespace, label, value string
}

type parsedSelector struct {
	labels.Selector
	users int
}

func newSelection() selection {
	return selection{
		selectors: map[string]*parsedSelector{}, counts: map[labelKey]int{}, labelKeys: map[*entry][]labelKey{},
		owners: map[labelKey]map[*entry]struct{}{}, orphans: map[labelKey]map[*entry]struct{}{},
	}
}

func (s *selection) indexLabels(kind string, e *entry, object *pb.Object, present bool) {
	if object.GetController() == nil {
		for label, value := range object.GetLabels() {
			setMember(s.orphans, labelKey{kind, kinds.Home(object.GetRef()), label, value}, e, present)
		}
	}
	place := labelKey{kind: kind, namespace: object.GetRef().GetNamespace()}
	for _, field := range object.GetFields() {
		if field.GetSelector() == "" {
			continue
		}
		if present {
			s.addSelector(place, e, field)
		} else {
			s.removeSelector(place, e, field)
		}
	}
}

func (s *selection) addSelector(place labelKey, owner *entry, field *pb.Field) {
	parsed := s.selectors[field.GetSelector()]
	if parsed == nil {
		parsed = &parsedSelector{Selector: ParseSelector(field)}
		s.selectors[field.GetSelector()] = parsed
	}
	parsed.users++
	s.counts[place]++
	for _, at := range narrowest(s.owners, place, parsed) {
		setMember(s.owners, at, owner, true)
		s.labelKeys[owner] = append(s.labelKeys[owner], at)
	}
}

func (s *selection) removeSelector(place labelKey, owner *entry, field *pb.Field) {
	parsed := s.selectors[field.GetSelector()]
	parsed.users--
	if parsed.users == 0 {
		delete(s.selectors, field.GetSelector())
	}
	s.counts[place]--
	if s.counts[place] == 0 {
		delete(s.counts, place)
	}
	for _, at := range s.labelKeys[owner] {
		setMember(s.owners, at, owner, false)
	}
	delete(s.labelKeys, owner)
}

// demandsValue lists the operators that match only where a label has one of some values.
var demandsValue = []selectionop.Operator{selectionop.Equals, selectionop.DoubleEquals, selectionop.In}

// narrowest picks one label that a selector demands certain values of, and returns a key for each value. Every match of
// the selector is under one of those keys. It picks the label with the fewest entries in the index so far, and returns
// just the place if the selector demands none.
func narrowest(indexed map[labelKey]map[*entry]struct{}, place labelKey, selector labels.Selector) []labelKey {
	best := []labelKey{place}
	fewest := math.MaxInt
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if !slices.Contains(demandsValue, requirement.Operator()) {
			continue
		}
		var keys []labelKey
		entries := 0
		for _, value := range requirement.ValuesUnsorted() {
			key := labelKey{place.kind, place.namespace, requirement.Key(), value}
			keys = append(keys, key)
			entries += len(indexed[key])
		}
		if entries < fewest {
			best, fewest = keys, entries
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
		found = slices.AppendSeq(found, c.View.facts(c.owners[labelKey{kind: kind, namespace: namespace}]))
		for label, value := range child.GetLabels() {
			found = slices.AppendSeq(found, c.View.facts(c.owners[labelKey{kind, namespace, label, value}]))
		}
	}
	return slices.Values(found)
}

// CountSelectors counts the selectors that objects of a kind have, in a namespace or in none.
func (s *selection) CountSelectors(kind, namespace string) int {
	return max(s.counts[labelKey{kind: kind}], s.counts[labelKey{kind: kind, namespace: namespace}])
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
		found = append(found, c.orphansIn(kind, home, selector)...)
	}
	return slices.Values(found)
}

func (c *Cluster) orphansIn(kind, home string, selector labels.Selector) (found []*pb.Object) {
	for _, key := range narrowest(c.orphans, labelKey{kind: kind, namespace: home}, selector) {
		candidates := c.View.facts(c.orphans[key])
		if key.label == "" {
			candidates = c.OfKindIn(kind, home)
		}
		for object := range candidates {
			if object.GetController() == nil && selector.Matches(labels.Set(object.GetLabels())) {
				found = append(found, object)
			}
		}
	}
	return found
}
