package annotation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Forever is the value of TTL for no end, and Never that of Refresh, Reload, Follow or Poll for an opt-out.
const (
	Forever = "forever"
	Never   = "never"
)

// Choices lists the annotations that say what is refreshed and how. Of several with one key, the nearest to the pod wins.
var Choices = []string{Refresh, Reload, ReloadKeys, Follow, Poll}

// Mark is one annotation or label.
type Mark struct {
	Key, Value string
	Label      bool
	// Likely is the known key that was probably meant. It is empty if Key is known, or close to no known key.
	Likely string
}

// How returns "annotated" or "labelled".
func (m Mark) How() string {
	if m.Label {
		return "labelled"
	}
	return "annotated"
}

// Mistake describes a mark whose key is unknown, to follow "it is".
func (m Mark) Mistake() string {
	text := fmt.Sprintf("%s %s, which Sexton does not know", m.How(), m.Key)
	if m.Likely != "" {
		text += " (did you mean " + m.Likely + "?)"
	}
	return text
}

// MayKeep reports whether a mark whose key is unknown may be meant to keep its object. Users make up labels for their
// rules to select by, and so a label counts only if it is close to a known key or has a word such as "keep".
func (m Mark) MayKeep() bool {
	if !m.Label || m.Likely != "" {
		return true
	}
	words := strings.FieldsFunc(strings.ToLower(m.Key+" "+m.Value), func(r rune) bool { return strings.ContainsRune("/.-_ ", r) })
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains(keepWords, word) || slices.Contains(protectWords, word)
	})
}

// Restrains reads the value of Protect or Paused. A label counts with no value too, since many labels have none.
func (m Mark) Restrains() bool { return Restrains(m.Value) || m.Label && m.Value == "" }

// OptsOut reads the value of Refresh, Reload, Follow or Poll.
func (m Mark) OptsOut() bool {
	value := strings.TrimSpace(m.Value)
	return value != "" && (!Restrains(value) || strings.EqualFold(value, Never))
}

// Marks holds the annotations and labels of an object or a pod template.
//
// Whoever wants something left alone may put that as a label, or misspell it. Such a mark can only ever keep: it
// never causes a write.
type Marks struct {
	Annotations, Labels map[string]string
}

// Unknown returns the marks that are addressed to Sexton and that it does not know, those with a likely key first.
func (m Marks) Unknown() []Mark {
	var found []Mark
	add := func(all map[string]string, label bool) {
		for key, value := range all {
			if likely, unknown := Unknown(key); unknown {
				found = append(found, Mark{Key: key, Value: value, Label: label, Likely: likely})
			}
		}
	}
	add(m.Annotations, false)
	add(m.Labels, true)
	slices.SortStableFunc(found, func(a, b Mark) int { return cmp.Or(cmp.Compare(b.Likely, a.Likely), cmp.Compare(a.Key, b.Key)) })
	return found
}

// Find returns a mark whose value counts, and whose key is the given one or a misspelling of it.
func (m Marks) Find(key string, counts func(Mark) bool) (Mark, bool) {
	if value, set := m.Labels[key]; set && counts(Mark{Value: value, Label: true}) {
		return Mark{Key: key, Value: value, Label: true}, true
	}
	for _, mark := range m.Unknown() {
		if mark.Likely == key && counts(mark) {
			return mark, true
		}
	}
	value, set := m.Annotations[key]
	mark := Mark{Key: key, Value: value}
	return mark, set && counts(mark)
}

// bothValues stands between two values of Mode or Window that have to share one key.
const bothValues = " && "

// Tightens reports whether a key is Mode or Window.
func Tightens(key string) bool { return key == Mode || key == Window }

// Both returns a value of Mode or Window that asks for all that two values do.
func Both(a, b string) string {
	if a == "" || b == "" || a == b {
		return cmp.Or(a, b)
	}
	return a + bothValues + b
}

// Tightening returns the marks whose key is Mode or Window, or a misspelling of one. A value from Both gives two.
func (m Marks) Tightening() []Mark {
	found := slices.DeleteFunc(m.Unknown(), func(mark Mark) bool { return !Tightens(mark.Likely) })
	add := func(all map[string]string, key string, label bool) {
		if values, set := all[key]; set {
			for value := range strings.SplitSeq(values, bothValues) {
				found = append(found, Mark{Key: key, Value: value, Label: label})
			}
		}
	}
	for _, key := range []string{Mode, Window} {
		add(m.Annotations, key, false)
		add(m.Labels, key, true)
	}
	return found
}

// Forever returns the mark that rules an expiry out. Among annotations Expires wins over TTL. A label counts only if it means no end.
func (m Marks) Forever() (Mark, bool) {
	for _, key := range []string{Expires, TTL} {
		if value := m.Labels[key]; meansNoEnd(value) {
			return Mark{Key: key, Value: value, Label: true}, true
		}
	}
	if value, ends := m.Annotations[Expires]; ends {
		return Mark{Key: Expires, Value: value}, meansNoEnd(value)
	}
	return Mark{Key: TTL, Value: m.Annotations[TTL]}, meansNoEnd(m.Annotations[TTL])
}

// meansNoEnd also takes what people write for Forever when they guess.
func meansNoEnd(value string) bool {
	return slices.Contains([]string{Forever, Never, "none", "infinite", "unlimited"}, strings.ToLower(strings.TrimSpace(value)))
}

// IsForever reads the value of TTL.
func IsForever(value string) bool { return strings.EqualFold(strings.TrimSpace(value), Forever) }

// Idle returns the labels that would opt in to something if they were annotations, and so do nothing.
func (m Marks) Idle() []Mark {
	var idle []Mark
	for _, key := range Choices {
		value, set := m.Labels[key]
		_, annotated := m.Annotations[key]
		mark := Mark{Key: key, Value: value, Label: true}
		if set && !annotated && !mark.OptsOut() {
			idle = append(idle, mark)
		}
	}
	return idle
}

// Implied returns the annotations that labels and misspelt keys stand for: opt-outs, and a pause.
func (m Marks) Implied() map[string]string {
	var implied map[string]string
	imply := func(key string, mark Mark) {
		value := impliedValue(key, mark)
		if value == "" {
			return
		}
		if implied == nil {
			implied = map[string]string{}
		}
		implied[key] = value
	}
	for key, value := range m.Labels {
		imply(key, Mark{Value: value, Label: true})
	}
	for _, mark := range m.Unknown() {
		imply(mark.Likely, mark)
	}
	return implied
}

// impliedValue returns the value that a mark gives the annotation with a key, or "" if the mark holds nothing back.
func impliedValue(key string, mark Mark) string {
	isOptIn := key == Refresh || key == Reload || key == Follow || key == Poll
	switch {
	case key == Paused && mark.Restrains():
		return "true"
	case isOptIn && mark.OptsOut():
		return Never
	default:
		return ""
	}
}
