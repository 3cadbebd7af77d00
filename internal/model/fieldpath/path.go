// Package fieldpath reads the JSONPaths in rules, and follows them through objects and schemas.
//
// kubectl's evaluator passes over whatever has the wrong shape. That would make a damaged inventory look like an
// empty one, so this one tells what is missing from what is malformed.
package fieldpath

import (
	"errors"
	"fmt"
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
	// A filter keeps the items in which the steps of test lead to the text in name. If it is negated, it keeps the others.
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
	text = strings.TrimPrefix(text, "$")
	if text == "" {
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

// parseStep reads the first step of a text. The length is 0 if no step begins there.
func parseStep(text string) (parsed step, length int) {
	if m := dottedStep.FindStringSubmatch(text); m != nil {
		return step{kind: member, name: strings.ReplaceAll(m[1], `\.`, ".")}, len(m[0])
	}
	if m := quotedStep.FindStringSubmatch(text); m != nil {
		return step{kind: member, name: strings.ReplaceAll(m[1]+m[2], `\.`, ".")}, len(m[0])
	}
	if m := indexStep.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1]) // The pattern allows nine digits, and those fit.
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

func (s step) fansOut() bool { return s.kind == every || s.kind == filter }
