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

func TestWhenAFinalizerGoesOnAndComesOff(t *testing.T) {
	for name, c := range map[string]struct {
		spec, has, namespace string
		deleting, protected  bool
		// command is its reason, and line what the ledger has after the owner's name.
		command, line string
	}{
		"a new owner":                          {spec: "addFinalizer: true", command: ledger.FinalizerAdded},
		"something else adds it":               {spec: "addFinalizer: false"},
		"it has it":                            {spec: "addFinalizer: true", has: own},
		"too late to add it":                   {spec: "addFinalizer: true", deleting: true, has: foreign},
		"suspended":                            {spec: "addFinalizer: true, suspend: true", line: "held RuleSuspended"},
		"dry run":                              {spec: "addFinalizer: true, mode: DryRun", line: "dryRun DryRun"},
		"protected":                            {spec: "addFinalizer: true", protected: true, line: "skipped Protected"},
		"a system namespace":                   {spec: "addFinalizer: true", namespace: "kube-system", line: "skipped ProtectedNamespace"},
		"one that the rule names":              {spec: "addFinalizer: true, namespaces: [kube-system]", namespace: "kube-system", command: ledger.FinalizerAdded},
		"deleted":                              {has: own, deleting: true, command: ledger.OwnerDeleted},
		"deleted while suspended":              {spec: "suspend: true", has: own, deleting: true, line: "held RuleSuspended"},
		"deleted and protected":                {has: own, deleting: true, protected: true, command: ledger.OwnerDeleted},
		"the same with another's finalizer":    {spec: "finalizer: " + foreign, has: foreign, deleting: true, protected: true, line: "skipped Protected"},
		"out of scope":                         {spec: "namespaces: [b]", has: own, command: ledger.RuleRemoved},
		"out of scope with another's":          {spec: "namespaces: [b], finalizer: " + foreign, has: foreign, deleting: true},
		"out of a suspended rule's scope":      {spec: "namespaces: [b], suspend: true", has: own, line: "held RuleSuspended"},
		"the rule has another finalizer now":   {spec: "finalizer: " + foreign, has: own, command: ledger.RuleRemoved},
		"a broken rule keeps it on":            {spec: "namespaces: ['[']", has: own, deleting: true, line: "held RuleNotReady"},
		"a rule from a later release does too": {spec: "novelty: true", has: own, deleting: true, line: "held RuleNotReady"},
	} {
		t.Run(name, func(t *testing.T) {
			w := jobtest.New(t)
			w.Kind("Stack.example.com", func(*pb.KindState) {})
			w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+", "+c.spec+"}")
			stack := w.Object("example.com/v1", "Stack", cmp.Or(c.namespace, "a"), "stack")
			if stack.Deleting = c.deleting; c.has != "" {
				stack.Finalizers = []string{c.has}
			}
			if c.protected {
				stack.Annotations = map[string]string{annotation.Protect: "true"}
			}
			w.Put(stack)
			var command, line string
			for _, issued := range w.Commands() {
				command += issued.GetReason()
			}
			for _, recorded := range w.Ledger {
				line += recorded
			}
			action := map[bool]string{false: ledger.AddFinalizer, true: ledger.Finalize}[c.has != ""]
			if command != c.command || line != c.line && line != action+" stack "+c.line {
				t.Errorf("got the command %q and the line %q", command, line)
			}
		})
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
	if w.Expect("finalize stack"); ledger.ForCommand(w.Commands()[0], &ledger.Verdict{}).GetRule() != "stacks" {
		t.Error("the removal is not in the former rule's ledger")
	}
}

func TestAStuckOwnersDeadLetterIsStillTriedUntilItIsDropped(t *testing.T) {
	w := jobtest.New(t)
	w.Rule(finalizer.RuleKind, "stacks", "{"+stackRule+"}")
	stack := w.Object("example.com/v1", "Stack", "a", "stack")
	stack.Finalizers, stack.Deleting = []string{own}, true
	w.Put(stack)
	command := w.Commands()[0]
	w.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Expect("finalize stack")
	w.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_DROP)
	w.Pass(time.Hour)
	w.Expect()
	w.ExpectLedger("finalize stack skipped Dropped")
}

func TestWhichEntriesMayBeDeleted(t *testing.T) {
	const label = "example.com/owner"
	at := func(second int64) *timestamppb.Timestamp { return timestamppb.New(time.Unix(second, 0)) }
	for name, c := range map[string]struct {
		owner, entry                 *pb.Ref
		clusterScoped, noOwnerLabel  bool
		labelled                     string
		created                      int64
		wantNamespace, wantObjection string
	}{
		"the owner's namespace by default": {entry: &pb.Ref{}, wantNamespace: "a"},
		"its UID":                          {entry: &pb.Ref{Uid: "object"}, created: 200, wantNamespace: "a"},
		"another UID":                      {entry: &pb.Ref{Uid: "former"}, wantNamespace: "a", wantObjection: ledger.OtherObject},
		"made in the deletion's second":    {entry: &pb.Ref{}, created: 100, wantNamespace: "a"},
		"made after it":                    {entry: &pb.Ref{}, created: 101, wantNamespace: "a", wantObjection: ledger.OtherObject},
		"elsewhere":                        {entry: &pb.Ref{Namespace: "b", Uid: "object"}, wantNamespace: "b", wantObjection: ledger.NotOwned},
		"elsewhere, labelled":              {entry: &pb.Ref{Namespace: "b"}, labelled: "owner", wantNamespace: "b"},
		"elsewhere, labelled for another":  {entry: &pb.Ref{Namespace: "b"}, labelled: "other", wantNamespace: "b", wantObjection: ledger.NotOwned},
		"the rule has no label":            {entry: &pb.Ref{Namespace: "b"}, labelled: "owner", noOwnerLabel: true, wantNamespace: "b", wantObjection: ledger.NotOwned},
		"cluster-scoped, posing as local":  {entry: &pb.Ref{Namespace: "a"}, clusterScoped: true, wantObjection: ledger.NotOwned},
		"both cluster-scoped":              {owner: &pb.Ref{Uid: "owner"}, entry: &pb.Ref{}, clusterScoped: true, wantObjection: ledger.NotOwned},
		"no namespace anywhere":            {owner: &pb.Ref{Uid: "owner"}, entry: &pb.Ref{}, wantObjection: ledger.InvalidInventory},
		"inside a Namespace that owns it":  {owner: &pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "b", Uid: "owner"}, entry: &pb.Ref{}, wantNamespace: "b"},
	} {
		entry := finalizer.Entry{
			Ref: c.entry, Rule: &finalizer.Rule{OwnerLabel: map[bool]string{false: label}[c.noOwnerLabel]},
			Owner: &pb.Object{Ref: cmp.Or(c.owner, &pb.Ref{Namespace: "a", Uid: "owner"}), Deleted: at(100)},
		}
		ref, objection := entry.Locate(!c.clusterScoped)
		if objection == nil {
			objection = entry.Judge(&pb.Object{Ref: &pb.Ref{Namespace: ref.GetNamespace(), Uid: "object"}, Created: at(c.created), Labels: map[string]string{label: c.labelled}})
		}
		if got := cmp.Or(objection, &ledger.Verdict{}).Reason; got != c.wantObjection || ref.GetNamespace() != c.wantNamespace {
			t.Errorf("%s: got %q in namespace %q", name, got, ref.GetNamespace())
		}
	}
}

func TestWhatWaitsForTheOwnerIsNotWaitedFor(t *testing.T) {
	entry := finalizer.Entry{Ref: &pb.Ref{}, OwnerPlural: "stacks", Owner: &pb.Object{Ref: &pb.Ref{ApiVersion: "example.com/v1", Namespace: "a"}}}
	for _, c := range []struct {
		apiVersion, kind, name string
		want                   bool
	}{
		{"v1", "Namespace", "a", false}, {"v1", "Namespace", "b", true}, {"example.com/v1", "Namespace", "a", true},
		{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "stacks.example.com", false},
		{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "pools.example.com", true},
	} {
		if got := entry.HoldsOwner(&pb.Object{Deleting: true, Ref: &pb.Ref{ApiVersion: c.apiVersion, Kind: c.kind, Name: c.name}}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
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
		stack.Finalizers, stack.Deleting, stack.Annotations = []string{own}, true, map[string]string{key: "true"}
		w.Put(stack)
		w.Expect()
		w.ExpectLedger("finalize stack held InvalidAnnotation")
		stack.Annotations = nil
		w.Put(stack)
		w.Expect("finalize stack")
	}
}
