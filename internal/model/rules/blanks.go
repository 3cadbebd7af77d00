package rules

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/deploy"
)

// The API server drops a field that has no value, or gives it its default. A template whose variable is unset thereby
// makes a rule for everything, and the stored spec does not show it.

// LastApplied is the annotation in which kubectl keeps an object as it was in the file.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// These are the shared fields that are Narrowing or Tempering, as a Kind lists its own. Selectors are checked apart.
var (
	sharedNarrowing = []string{"mode", "namespaces", "kinds", "window"}
	sharedTempering = []string{"suspend", "grace", "brake", "brake.deletes", "brake.per", "brake.by", "window.timeZone"}
)

var schemas = sync.OnceValues(deploy.Schemas)

// blank is a field that was written with no value.
type blank struct {
	// field is one of the spec's, and part leads on from there inside a selector.
	field, part string
}

// BlankProblem says which fields of a spec, as it was written, have no value and so widen the rule, or returns "".
func (k *Kind) BlankProblem(written map[string]any) string {
	return describeBlanks(k.blanksIn(written))
}

// AppliedProblem is BlankProblem for a stored rule, as far as kubectl's record of its file still describes it.
func (k *Kind) AppliedProblem(rule *unstructured.Unstructured) string {
	stored, _ := rule.Object["spec"].(map[string]any)
	var applied struct{ Spec map[string]any }
	// Without a record that can be read, there are only the empty lists and maps that the stored spec shows.
	_ = json.Unmarshal([]byte(rule.GetAnnotations()[LastApplied]), &applied)
	found := slices.DeleteFunc(k.blanksIn(applied.Spec), func(b blank) bool { return !b.stillApplies(k.Name, applied.Spec, stored) })
	for _, b := range k.blanksIn(stored) {
		// A field that kubectl's record has explained is not named again.
		if !slices.ContainsFunc(found, func(other blank) bool { return other.field == b.field }) {
			found = append(found, b)
		}
	}
	return describeBlanks(found)
}

func describeBlanks(found []blank) string {
	var problems []string
	for _, b := range found {
		problems = append(problems, fmt.Sprintf("spec.%s%.320s: it has no value, which would widen the rule; give it one, or leave it out",
			b.field, b.part))
	}
	return strings.Join(problems[:min(len(problems), 5)], "; ")
}

func (k *Kind) blanksIn(spec map[string]any) (found []blank) {
	for _, field := range slices.Concat(sharedNarrowing, k.Narrowing) {
		value, written := valueAt(spec, field)
		if written && (value == nil || value == "" || isEmptyCollection(value)) {
			found = append(found, blank{field: field})
		}
	}
	for _, field := range slices.Concat(sharedTempering, k.Tempering) {
		if value, written := valueAt(spec, field); written && value == nil {
			found = append(found, blank{field: field})
		}
	}
	for _, field := range []string{"selector", "namespaceSelector"} {
		if value, written := spec[field]; written {
			for _, part := range blankParts(value, k.Deletes) {
				found = append(found, blank{field: field, part: part})
			}
		}
	}
	return found
}

// blankParts returns the parts of a selector that have no value. {} is the usual way to select everything, and so is
// none. In a rule that deletes, an empty matchLabels or matchExpressions is no way to do that.
func blankParts(value any, strict bool) (parts []string) {
	selector, isMap := value.(map[string]any)
	if !isMap {
		return []string{""}
	}
	selectsAll := len(withoutBlanks(selector)) == 0
	for _, name := range slices.Sorted(maps.Keys(selector)) {
		if selector[name] == nil || strict && selectsAll && isEmptyCollection(selector[name]) {
			parts = append(parts, "."+name)
		}
	}
	labels, _ := selector["matchLabels"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if labels[key] == nil {
			parts = append(parts, ".matchLabels."+key)
		}
	}
	return parts
}

// stillApplies reports whether the stored field is what the blank became. An edit or a patch may have filled it since.
func (b blank) stillApplies(kind string, applied, stored map[string]any) bool {
	now, _ := valueAt(stored, b.field)
	if b.part != "" {
		written, _ := applied[b.field].(map[string]any)
		present, _ := now.(map[string]any)
		return reflect.DeepEqual(withoutBlanks(written), withoutBlanks(present))
	}
	// The schema and the stored rule have different types for a number.
	return now == nil || fmt.Sprint(now) == fmt.Sprint(defaultOf(kind, b.field))
}

func defaultOf(kind, field string) any {
	all, _ := schemas() // They are embedded, and tests read them.
	if all[kind] == nil {
		return nil
	}
	schema := all[kind].Properties["spec"]
	for name := range strings.SplitSeq(field, ".") {
		schema = schema.Properties[name]
	}
	return schema.Default
}

func valueAt(spec map[string]any, field string) (value any, written bool) {
	// The only error is for a wrong shape, which the CRD refuses.
	value, written, _ = unstructured.NestedFieldNoCopy(spec, strings.Split(field, ".")...)
	return value, written
}

func isEmptyCollection(value any) bool {
	members, isMap := value.(map[string]any)
	items, isList := value.([]any)
	return isMap && len(members) == 0 || isList && len(items) == 0
}

// withoutBlanks returns a map without its nulls, and without the maps and lists that then have nothing.
func withoutBlanks(members map[string]any) map[string]any {
	kept := map[string]any{}
	for name, value := range members {
		if inner, isMap := value.(map[string]any); isMap {
			value = withoutBlanks(inner)
		}
		if value != nil && !isEmptyCollection(value) {
			kept[name] = value
		}
	}
	return kept
}
