// Package fieldpath reads the JSONPaths in rules, and follows them through objects and schemas.
//
// kubectl's evaluator passes over whatever has the wrong shape. That would make a damaged inventory look like an
// empty one, so this one tells what is missing from what is malformed.
package fieldpath

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Path is a parsed JSONPath.
type Path struct {
	text  string
	steps []step
}

type stepKind int

const (
	member stepKind = iota // .name or ['name']
	index                  // [0]
	every                  // [*] or .*
	filter                 // [?(@.name=="value")]
)

type step struct {
	kind stepKind
	// text is the path up to and including this step.
	text  string
	name  string
	index int
	// A filter keeps the items in which test leads to name, or with negated those in which it does not.
	test    []step
	negated bool
}

const quoted = `(?:'([^']*)'|"([^"]*)")`

var (
	dottedStep = regexp.MustCompile(`^\.((?:[\w/-]|\\\.)+)`)
	quotedStep = regexp.MustCompile(`^\.?\[` + quoted + `\]`)
	indexStep  = regexp.MustCompile(`^\[(\d{1,9})\]`)
	everyStep  = regexp.MustCompile(`^(?:\[\*\]|\.\*)`)
	filterStep = regexp.MustCompile(`^\[\?\(\s*@((?:\.[\w-]+)+)\s*(==|!=)\s*` + quoted + `\s*\)\]`)
)

// Parse reads a path such as .status.objects[*].ref. As in kubectl, braces, a $ and the first dot are optional.
func Parse(text string) (Path, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
		text = strings.TrimSpace(text[1 : len(text)-1])
	}
	if text = strings.TrimPrefix(text, "$"); text == "" {
		return Path{}, errors.New("the path is empty")
	}
	if text[0] != '.' && text[0] != '[' {
		text = "." + text
	}
	path := Path{text: text}
	for rest := text; rest != ""; {
		next, length := parseStep(rest)
		if length == 0 {
			return Path{}, fmt.Errorf(`cannot read %q in %q; a step is .name, ['name'], [0], [*] or [?(@.name=="value")]`, rest, text)
		}
		rest = rest[length:]
		next.text = text[:len(text)-len(rest)]
		path.steps = append(path.steps, next)
	}
	return path, nil
}

func parseStep(text string) (parsed step, length int) {
	if m := dottedStep.FindStringSubmatch(text); m != nil {
		return step{kind: member, name: strings.ReplaceAll(m[1], `\.`, ".")}, len(m[0])
	}
	if m := quotedStep.FindStringSubmatch(text); m != nil {
		return step{kind: member, name: strings.ReplaceAll(m[1]+m[2], `\.`, ".")}, len(m[0])
	}
	if m := indexStep.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1]) // nine digits fit
		return step{kind: index, index: n}, len(m[0])
	}
	if m := filterStep.FindStringSubmatch(text); m != nil {
		parsed = step{kind: filter, name: m[3] + m[4], negated: m[2] == "!="}
		for name := range strings.SplitSeq(m[1][1:], ".") {
			parsed.test = append(parsed.test, step{kind: member, name: name, text: "@" + m[1]})
		}
		return parsed, len(m[0])
	}
	return step{kind: every}, len(everyStep.FindString(text))
}

// Of returns the path through these members.
func Of(names ...string) Path {
	var path Path
	for _, name := range names {
		path.text += "." + strings.ReplaceAll(name, ".", `\.`)
		path.steps = append(path.steps, step{kind: member, name: name, text: path.text})
	}
	return path
}

// Last returns the name of the last member.
func (p Path) Last() string { return p.steps[len(p.steps)-1].name }

// FansOut reports whether the path can lead to several values.
func (p Path) FansOut() bool { return slices.ContainsFunc(p.steps, step.fansOut) }

func (p Path) String() string { return p.text }

// StartsWith reports whether the path leads into a top-level member.
func (p Path) StartsWith(name string) bool {
	return len(p.steps) > 0 && p.steps[0].kind == member && p.steps[0].name == name
}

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

type walk struct {
	found []any
	// gap is set if a step found no value, no item or no member.
	gap bool
	err error // the first
}

func (s step) fansOut() bool { return s.kind == every || s.kind == filter }

func (w *walk) follow(value any, steps []step, at, inItem string) {
	if value == nil {
		if w.gap = true; inItem != "" && !slices.ContainsFunc(steps, step.fansOut) {
			w.err = cmp.Or(w.err, fmt.Errorf("%s is missing in %s", at, inItem))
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
		w.err = cmp.Or(w.err, fmt.Errorf("%s is %s, not an object", at, TypeOf(value)))
	case next.kind == every && isMap:
		w.gap = w.gap || len(members) == 0
		for _, name := range slices.Sorted(maps.Keys(members)) {
			w.follow(members[name], rest, next.text, strconv.Quote(name))
		}
	case !isList:
		w.err = cmp.Or(w.err, fmt.Errorf("%s is %s, not a list", at, TypeOf(value)))
	default:
		matched := next.kind == every
		for i, item := range items {
			if next.kind == every || next.kind == index && next.index == i || next.kind == filter && w.passes(item, next) {
				matched = true
				w.follow(item, rest, next.text, "item "+strconv.Itoa(i+1))
			}
		}
		w.gap = w.gap || !matched
	}
}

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
