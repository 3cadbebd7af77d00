package fieldpath

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Find returns what the path leads to in decoded JSON, in order. A list that is missing or null holds nothing. An
// item of a list that lacks the rest of the path is an error, and so is a value of the wrong type. The values that
// could be reached are returned even then.
func (p Path) Find(object any) ([]any, error) {
	w := walk{}
	w.follow(object, p.steps, "the object", "")
	return w.found, w.err
}

// Reaches reports whether every step finds what it looks for, so that finding nothing means an empty list.
func (p Path) Reaches(object any) bool {
	w := walk{}
	w.follow(object, p.steps, "", "")
	return !w.gap
}

// walk collects what a path leads to.
type walk struct {
	found []any
	// gap is set if a step found no value, no item or no member.
	gap bool
	// err is the first problem that was met.
	err error
}

func (w *walk) fail(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

// follow takes the remaining steps from a value. For messages, at is the path to that value, and inItem names the item of a
// list that it lies in, if any.
func (w *walk) follow(value any, steps []step, at, inItem string) {
	if value == nil {
		w.gap = true
		// A missing list only holds nothing. Any other part that an item lacks makes the item malformed.
		if inItem != "" && !slices.ContainsFunc(steps, step.fansOut) {
			w.fail("%s is missing in %s", at, inItem)
		}
		return
	}
	if len(steps) == 0 {
		w.found = append(w.found, value)
		return
	}
	next, rest := steps[0], steps[1:]
	members, isMap := value.(map[string]any)
	items, isList := value.([]any)
	switch {
	case next.kind == member && isMap:
		w.follow(members[next.name], rest, next.text, inItem)
	case next.kind == member:
		w.fail("%s is %s, not an object", at, TypeOf(value))
	case next.kind == every && isMap:
		w.followMembers(members, next, rest)
	case isList:
		w.followItems(items, next, rest)
	default:
		w.fail("%s is %s, not a list", at, TypeOf(value))
	}
}

// followMembers goes on from every member of an object, in the order of their names.
func (w *walk) followMembers(members map[string]any, next step, rest []step) {
	if len(members) == 0 {
		w.gap = true
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		w.follow(members[name], rest, next.text, strconv.Quote(name))
	}
}

// followItems goes on from the items of a list that a step selects. An empty list is no gap for [*].
func (w *walk) followItems(items []any, next step, rest []step) {
	matched := next.kind == every
	for i, item := range items {
		if w.selects(next, i, item) {
			matched = true
			w.follow(item, rest, next.text, "item "+strconv.Itoa(i+1))
		}
	}
	if !matched {
		w.gap = true
	}
}

func (w *walk) selects(s step, position int, item any) bool {
	if s.kind == filter {
		return w.passes(item, s)
	}
	return s.kind == every || s.kind == index && s.index == position
}

// passes reports whether an item passes a filter. One that is malformed does not, and is an error.
func (w *walk) passes(item any, s step) bool {
	tested := walk{}
	tested.follow(item, s.test, "an item of "+s.text, "")
	w.err = cmp.Or(w.err, tested.err)
	equal := len(tested.found) == 1 && fmt.Sprint(tested.found[0]) == s.name
	return tested.err == nil && equal != s.negated
}

// Flatten puts the items of each list in its place, for a path that need not end in [*].
func Flatten(found []any) (values []any) {
	for _, value := range found {
		if list, isList := value.([]any); isList {
			values = append(values, list...)
		} else {
			values = append(values, value)
		}
	}
	return values
}

// TypeOf names the type of a decoded JSON value, for a message that must not quote the value.
func TypeOf(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case map[string]any:
		return "an object"
	case []any:
		return "a list"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	default:
		return "a number"
	}
}
