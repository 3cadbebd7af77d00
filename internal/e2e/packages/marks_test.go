package packages_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

func TestAMarkThatComesAfterTheDecisionStillBinds(t *testing.T) {
	t.Parallel()
	// For Sexton's own finalizer, the job's policy has the word on marks.
	const removeFinalizer = "RemoveFinalizer"
	for _, c := range []struct {
		mark, reason string
		onNamespace  bool
		exempt       []string
	}{
		{"mode: Approve", ledger.AwaitingApproval, false, []string{removeFinalizer}},
		{"mode: DryRun", ledger.DryRunMode, true, []string{removeFinalizer}},
		{"window: soon", ledger.InvalidAnnotation, false, []string{removeFinalizer, "AddFinalizer"}},
	} {
		annotate := func(call *gateCall) {
			holder := call.object
			if c.onNamespace {
				holder = call.namespace
			}
			call.patch(holder, "{metadata: {annotations: {sexton.dev/"+c.mark+"}}}")
		}
		t.Run(c.reason, func(t *testing.T) {
			t.Parallel()
			forEachWrite(t, allWritesBut(c.exempt...), func(call *gateCall) {
				annotate(call)
				call.expectRefusal(c.reason)
			})
			forEachWrite(t, c.exempt, func(call *gateCall) {
				annotate(call)
				call.expectWritten()
			})
		})
	}
}
