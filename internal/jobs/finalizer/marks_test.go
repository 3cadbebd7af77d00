package finalizer_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/annotation"
)

func TestAMarkLeavesNoOwnerStuckUnseenOrForNothing(t *testing.T) {
	const closed = "0 3 * * * 1h"
	for name, c := range map[string]struct {
		spec, key, value string
		live, orphaning  bool
		// want is a piece of the standing's message, or "" for a command.
		want string
	}{
		"a dry run":                    {key: annotation.Mode, value: "DryRun", want: "`sexton finalizers remove` lets it go"},
		"a mistake":                    {key: annotation.Window, value: "soon", want: "`sexton finalizers remove` lets it go"},
		"an approval":                  {key: annotation.Mode, value: "Approve", want: "waits for `sexton approve`"},
		"a closed window":              {key: annotation.Window, value: closed, want: "opens at 2026-01-01T03:00:00Z"},
		"the inventory stays anyway":   {key: annotation.Mode, value: "DryRun", orphaning: true},
		"no rule covers it":            {key: annotation.Mode, value: "Approve", spec: "namespaces: [b]"},
		"no window delays a finalizer": {key: annotation.Window, value: closed, spec: "addFinalizer: true", live: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := jobtest.New(t)
			w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+", "+c.spec+"}")
			stack := w.Object("example.com/v1", "Stack", "a", "stack")
			stack.Annotations, stack.Orphaning = map[string]string{c.key: c.value}, c.orphaning
			if !c.live {
				stack.Deleting, stack.Finalizers = true, []string{own}
			}
			w.Put(stack)
			standing := tracker.StandingOf(w.View().Case(finalizer.CaseKey(stack.GetRef(), own)))
			message := standing.GetMessage()
			isShown := standing.GetStuck() && strings.Contains(message, c.want) && strings.Contains(message, c.key)
			if hasCommand := len(w.Commands()) > 0; hasCommand != (c.want == "") || !hasCommand && !isShown {
				t.Errorf("it stands at %v", standing)
			}
		})
	}
}
