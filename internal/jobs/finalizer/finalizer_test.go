package finalizer_test

import (
	"cmp"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	stackRule = "owner: {apiVersion: example.com/v1, kind: Stack}, inventory: {path: .status.objects}"
	own       = "sexton.dev/stacks"
	foreign   = "example.com/cleanup"
)

// finalizerCase is a rule with some fields, and an owner that has some finalizer or none.
type finalizerCase struct {
	spec, has, namespace string
	deleting, protected  bool
	// command is the reason of the command that is expected, and line what the ledger has after the owner's name.
	command, line string
}

func TestWhenAFinalizerGoesOnAndComesOff(t *testing.T) {
	for name, c := range map[string]finalizerCase{
		"a new owner":            {spec: "addFinalizer: true", command: ledger.FinalizerAdded},
		"something else adds it": {spec: "addFinalizer: false"},
		"it has it":              {spec: "addFinalizer: true", has: own},
		"too late to add it":     {spec: "addFinalizer: true", deleting: true, has: foreign},
		"suspended": {
			spec: "addFinalizer: true, suspend: true", line: "held RuleSuspended",
		},
		"dry run": {
			spec: "addFinalizer: true, mode: DryRun", line: "dryRun DryRun",
		},
		"protected": {
			spec: "addFinalizer: true", protected: true, line: "skipped Protected",
		},
		"a system namespace": {
			spec: "addFinalizer: true", namespace: "kube-system", line: "skipped ProtectedNamespace",
		},
		"one that the rule names": {
			spec: "addFinalizer: true, namespaces: [kube-system]", namespace: "kube-system", command: ledger.FinalizerAdded,
		},
		"deleted": {has: own, deleting: true, command: ledger.OwnerDeleted},
		"deleted while suspended": {
			spec: "suspend: true", has: own, deleting: true, line: "held RuleSuspended",
		},
		"deleted and protected": {
			has: own, deleting: true, protected: true, command: ledger.OwnerDeleted,
		},
		"the same with another's finalizer": {
			spec: "finalizer: " + foreign, has: foreign, deleting: true, protected: true, line: "skipped Protected",
		},
		"out of scope": {
			spec: "namespaces: [b]", has: own, command: ledger.RuleRemoved,
		},
		"out of scope with another's": {
			spec: "namespaces: [b], finalizer: " + foreign, has: foreign, deleting: true,
		},
		"out of a suspended rule's scope": {
			spec: "namespaces: [b], suspend: true", has: own, line: "held RuleSuspended",
		},
		"the rule has another finalizer now": {
			spec: "finalizer: " + foreign, has: own, command: ledger.RuleRemoved,
		},
		"a broken rule keeps it on": {
			spec: "namespaces: ['[']", has: own, deleting: true, line: "held RuleNotReady",
		},
		"a rule from a later release does too": {
			spec: "novelty: true", has: own, deleting: true, line: "held RuleNotReady",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.check(t, c.arrange(t))
		})
	}
}

// arrange returns a cluster with the case's rule and owner.
func (c finalizerCase) arrange(t *testing.T) *jobtest.Cluster {
	t.Helper()
	w := jobtest.New(t)
	w.Kind("Stack.example.com", func(*pb.KindState) {})
	w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+", "+c.spec+"}")
	stack := w.Object("example.com/v1", "Stack", cmp.Or(c.namespace, "a"), "stack")
	stack.Deleting = c.deleting
	if c.has != "" {
		stack.Finalizers = []string{c.has}
	}
	if c.protected {
		stack.Annotations = map[string]string{annotation.Protect: "true"}
	}
	w.Put(stack)
	return w
}

// check demands just the case's command and its line in the ledger.
func (c finalizerCase) check(t *testing.T, w *jobtest.Cluster) {
	t.Helper()
	command := ""
	for _, issued := range w.Commands() {
		command += issued.GetReason()
	}
	if command != c.command {
		t.Errorf("got the command %q", command)
	}
	switch {
	case c.line == "":
		w.ExpectLedger()
	case c.has == "":
		w.ExpectLedger(ledger.AddFinalizer + " stack " + c.line)
	default:
		w.ExpectLedger(ledger.Finalize + " stack " + c.line)
	}
}

func TestAFinalizerStaysWhileItsRuleMayStillWantIt(t *testing.T) {
	w := jobtest.New(t)
	rule := w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+"}")
	stack := w.Object("example.com/v1", "Stack", "a", "stack")
	stack.Finalizers = []string{own}
	w.Put(stack)

	w.Edit(rule, "{owner: {apiVersion: example.com/v1, kind: Stak}, inventory: {path: .status.objects}}")
	w.Kind("Stak.example.com", func(state *pb.KindState) { state.NotInstalled = true })
	w.Expect()
	w.Kind(finalizer.RuleKind, func(state *pb.KindState) { state.Synced = nil })
	w.Remove(rule)
	w.Expect()
	w.Kind(finalizer.RuleKind, func(state *pb.KindState) { state.Synced = timestamppb.New(w.Now) })
	w.Expect("finalize stack")
	if ledger.ForCommand(w.Commands()[0], &ledger.Verdict{}).GetRule() != "stacks" {
		t.Error("the removal is not in the former rule's ledger")
	}
}

func TestAStuckOwnersDeadLetterIsStillTriedUntilItIsDropped(t *testing.T) {
	w := jobtest.New(t)
	w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+"}")
	stack := w.Object("example.com/v1", "Stack", "a", "stack")
	stack.Finalizers = []string{own}
	stack.Deleting = true
	w.Put(stack)
	command := w.Commands()[0]
	w.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Expect("finalize stack")
	w.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_DROP)
	w.Pass(time.Hour)
	w.Expect()
	w.ExpectLedger("finalize stack skipped Dropped")
}

func TestAMalformedInventoryIsReportedOnce(t *testing.T) {
	w := jobtest.New(t)
	w.Rule(finalizer.RuleKind, "stacks", "{addFinalizer: true, "+stackRule+"}")
	stack := w.Object("example.com/v1", "Stack", "a", "stack")
	stack.Fields = map[string]*pb.Field{"inventory example.com/v1 .status.objects": {Problem: "it is a string"}}
	w.Put(stack)
	w.Finish(w.Commands()...)
	stack.Finalizers = []string{own}
	w.Put(stack)
	w.Pass(time.Hour)
	w.ExpectLedger("finalize stack skipped InvalidInventory")
}

func TestAMisspeltKeyHoldsAnOwnerUntilItIsMended(t *testing.T) {
	for _, key := range []string{"sexton.dev/protected", "sexton.dev/team"} {
		w := jobtest.New(t)
		w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+"}")
		stack := w.Object("example.com/v1", "Stack", "a", "stack")
		stack.Finalizers = []string{own}
		stack.Deleting = true
		stack.Annotations = map[string]string{key: "true"}
		w.Put(stack)
		w.Expect()
		w.ExpectLedger("finalize stack held InvalidAnnotation")
		stack.Annotations = nil
		w.Put(stack)
		w.Expect("finalize stack")
	}
}
