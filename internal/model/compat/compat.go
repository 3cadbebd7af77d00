// Package compat reads the annotations of the tools that Sexton can stand in for. It decides nothing itself.
//
// An annotation that Sexton does not honour is always reported. If it would be less safe to act without it, the object is refused.
package compat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// The tools, as --compat names them.
const (
	Keel     = "keel"
	Reloader = "reloader"
	Janitor  = "kube-janitor"
)

// Tools lists all the tools.
var Tools = []string{Keel, Reloader, Janitor}

// MaxValue is the length at which facts cut a value. One of that length is not honoured, since a part may be missing.
const MaxValue = 4096

// records are what the tools write themselves. They ask for nothing.
var records = []string{
	"keel.sh/update-time", "keel.sh/digest", "janitor/notified",
	"reloader.stakater.com/last-reloaded-from", ReloaderPausedAt,
}

// ToolOf returns the tool to which an annotation or a label is addressed, or "".
func ToolOf(key string) string {
	prefix, _, qualified := strings.Cut(key, "/")
	switch {
	case !qualified || slices.Contains(records, key):
		return ""
	case prefix == "keel.sh" || prefix == "keel.observer":
		return Keel
	case prefix == reloaderDomain || strings.HasSuffix(prefix, "."+reloaderDomain):
		return Reloader
	case prefix == "janitor":
		return Janitor
	default:
		return ""
	}
}

// Keys returns the keys that are addressed to a tool, sorted.
func Keys(tool string, among ...map[string]string) (keys []string) {
	for _, all := range among {
		for key := range all {
			if ToolOf(key) == tool {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Unhonoured lists the annotations that Sexton does not honour.
type Unhonoured struct {
	Unsupported []*ledger.Verdict
	// Refused is set if to act without one of them would be less safe.
	Refused bool
}

// refuse reports a key without which Sexton must not act.
func (f *Unhonoured) refuse(key, format string, args ...any) {
	f.Refused = true
	f.report("it is left alone, since %s %s", key, fmt.Sprintf(format, args...))
}

// ignore reports a key that can safely be left out.
func (f *Unhonoured) ignore(key string) {
	f.report("%s has no effect in Sexton; the other annotations do", key)
}

func (f *Unhonoured) report(format string, args ...any) {
	f.Unsupported = append(f.Unsupported, ledger.Say(ledger.Skipped, ledger.Unsupported, format, args...))
}

// refuseOthers refuses the keys of a tool that are not among the known, or whose values facts have cut.
func (f *Unhonoured) refuseOthers(tool string, known []string, among ...map[string]string) {
	for _, key := range Keys(tool, among...) {
		if !slices.Contains(known, key) {
			f.refuse(key, "is not supported")
		} else if slices.ContainsFunc(among, func(all map[string]string) bool { return len(all[key]) >= MaxValue }) {
			f.refuse(key, "has %d characters or more", MaxValue)
		}
	}
}
