package finalizer_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAPausedOwnerKeepsItsFinalizerUntilThatEnds(t *testing.T) {
	for _, byMark := range []bool{true, false} {
		w := jobtest.New(t)
		w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+"}")
		stack := w.Object("example.com/v1", "Stack", "a", "stack")
		stack.Finalizers, stack.Deleting = []string{own}, true
		if byMark {
			stack.Annotations = map[string]string{annotation.Paused: "true"}
		} else {
			w.Apply(&pb.Controls{Pauses: []*pb.Pause{{Namespaces: []string{"a"}}}})
		}
		w.Put(stack)
		w.Expect()
		w.ExpectLedger("finalize stack held Paused")
		stack.Annotations = nil
		w.Apply(&pb.Controls{Pauses: []*pb.Pause{{Namespaces: []string{"b"}}}})
		w.Put(stack)
		w.Expect("finalize stack")
	}
}
