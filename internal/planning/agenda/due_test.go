package agenda

import (
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/planning/view"
)

// dueKey reads a key that is written as JOB:UID.
func dueKey(text string) view.Key {
	job, uid, _ := strings.Cut(text, ":")
	return view.Key{Job: job, UID: uid}
}

func TestDueCasesTakeTurnsByJobAndRule(t *testing.T) {
	for name, row := range map[string]struct{ added, removed, want string }{
		"a rule's cases are in the order of their ids": {added: "j:2/a j:1/a j:2/a j:3/a", want: "j:1/a j:2/a j:3/a"},
		"rules take turns":          {added: "j:1/a j:2/a j:3/a j:8/b j:9/b", want: "j:1/a j:8/b j:2/a j:9/b j:3/a"},
		"jobs take turns":           {added: "j:1 j:2 k:1/a k:2/a l:1/a", want: "j:1 k:1/a l:1/a j:2 k:2/a"},
		"a removed case is not due": {added: "j:1/a j:2/a j:1/b", removed: "j:1/a j:1/b j:1/c", want: "j:2/a"},
	} {
		var due dueCases
		for text := range strings.FieldsSeq(row.added) {
			due.add(dueKey(text))
		}
		for text := range strings.FieldsSeq(row.removed) {
			due.remove(dueKey(text))
		}
		var got []string
		for key, found := due.next(); found; key, found = due.next() {
			got = append(got, key.Job+":"+key.UID)
			due.remove(key)
		}
		if !slices.Equal(got, strings.Fields(row.want)) || len(due.groups) > 0 {
			t.Errorf("%s: got %q and %d groups are left, want %s", name, got, len(due.groups), row.want)
		}
	}
}

func TestACaseThatIsDueAgainAndAgainKeepsNoOtherWaiting(t *testing.T) {
	var due dueCases
	for _, text := range []string{"j:1/a", "j:2/a", "j:1/b"} {
		due.add(dueKey(text))
	}
	var got []string
	for range 4 {
		key, _ := due.next()
		got = append(got, key.UID)
		due.remove(key)
		due.add(dueKey("j:1/a"))
	}
	if want := []string{"1/a", "1/b", "2/a", "1/a"}; !slices.Equal(got, want) {
		t.Errorf("the order is %q, want %q", got, want)
	}
}
