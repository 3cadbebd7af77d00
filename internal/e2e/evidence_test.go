package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// This file reads what Sexton did, from its ledger and from the API server's audit log.

func (s *scene) entries(args ...string) []rig.Entry {
	s.Helper()
	entries, err := s.sexton.Entries(s.Context(), args...)
	s.must(err)
	return entries
}

// story returns the scene's ledger as lines of "action name result reason". A pod goes by its app's name.
func (s *scene) story() (lines []string) {
	s.Helper()
	for _, entry := range s.entries("log", "-n", s.ns, "--limit", "0") {
		lines = append(lines, strings.Join([]string{entry.Action, appOf(entry.Target.Name), entry.Result, entry.Reason}, " "))
	}
	return lines
}

func appOf(name string) string {
	app, _, _ := strings.Cut(name, "-")
	return app
}

func (s *scene) awaitStory(lines ...string) {
	s.Helper()
	s.eventually(func() error {
		story := s.story()
		if i := slices.IndexFunc(lines, func(line string) bool { return !slices.Contains(story, line) }); i >= 0 {
			return fmt.Errorf("the ledger lacks %q: %q", lines[i], story)
		}
		return nil
	})
}

// expectStory demands that the ledger holds just these lines, in any order.
func (s *scene) expectStory(lines ...string) {
	s.Helper()
	if story := s.story(); !slices.Equal(sorted(story), sorted(lines)) {
		s.Fatalf("the ledger has %q, want %q", story, lines)
	}
}

// audited returns Sexton's requests in the scene's namespace, Events included. It makes a write of its own and waits
// for that to show, since the audit log can lag.
func (s *scene) audited() (writes []sandbox.Write) {
	s.Helper()
	marker := fmt.Sprintf("marker-%d", serial.Add(1))
	s.kubectl("", "create", "configmap", marker)
	s.eventually(func() (err error) {
		writes, err = s.cluster.Writes()
		if err == nil && !slices.ContainsFunc(writes, func(w sandbox.Write) bool { return w.Name == marker }) {
			return fmt.Errorf("the audit log lacks %s", marker)
		}
		return err
	})
	return slices.DeleteFunc(slices.Clone(writes), func(w sandbox.Write) bool {
		return w.Namespace != s.ns || !strings.HasPrefix(w.UserAgent, "sexton")
	})
}

// changes returns Sexton's requests in the scene's namespace, apart from Events and the disown that follows a pin.
func (s *scene) changes() []sandbox.Write {
	s.Helper()
	return slices.DeleteFunc(s.audited(), func(w sandbox.Write) bool { return w.Resource == "events" || w.IsDisown() })
}

// expectWrites demands that Sexton's successful writes in the namespace, Events aside, are just these, in any
// order: "patch web", "evict web" or "delete web".
func (s *scene) expectWrites(want ...string) {
	s.Helper()
	var got []string
	for _, write := range s.changes() {
		if write.Subresource == "eviction" {
			write.Verb = "evict"
		}
		if write.Code < http.StatusMultipleChoices && !write.DryRun {
			got = append(got, write.Verb+" "+appOf(write.Name))
		}
	}
	if !slices.Equal(sorted(got), sorted(want)) {
		s.Fatalf("Sexton wrote %q, want %q; its requests were %+v", got, want, s.changes())
	}
}

// awaitIdle waits until Sexton has worked off all that it knows of. A push of an unused image is answered only once
// the planner has decided everything before it.
func (s *scene) awaitIdle() {
	s.Helper()
	s.cli(0, "no workload matched", "notify", "example.com/unused", "--force", "--digest", someDigest, "--wait", "--allow-no-match")
	s.awaitOutput(`"ready":true,"problem":"","queued":0`, "status", "-o", "json")
}

const someDigest = "sha256:00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"

func times(n int, line string) []string { return slices.Repeat([]string{line}, n) }

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

// count returns how many of the items match.
func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

func containsAny(text string, pieces ...string) bool {
	return slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(text, piece) })
}

// expectUndoable demands that the entry for the delete of an object says that it has a copy.
func (s *scene) expectUndoable(name string) {
	s.Helper()
	for _, entry := range s.entries("log", "-n", s.ns, "--limit", "0") {
		if entry.Action == "delete" && entry.Target.Name == name && entry.Result == "done" && entry.Undoable {
			return
		}
	}
	s.Errorf("no delete of %s is entered as undoable", name)
}
