package packages_test

import (
	"context"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/services/finalizer"
)

const foreignFinalizer = "example.com/keep"

func (f *fixture) finalizer() string { return "sexton.dev/" + f.ns }

// stack makes an owner whose inventory is the ConfigMap item.
func (f *fixture) stack(finalizers string) rig.Object {
	f.applyRule("FinalizerRule", stackInventory)
	item := f.configMap("item", "")
	stack := f.create("example.com/v1/Stack", "stack", "finalizers: ["+finalizers+"]", "status: {objects: ["+item.Ref()+"]}")
	// A later test's planner would want to take Sexton's finalizer off.
	f.Cleanup(func() {
		if err := stack.Patch(context.Background(), "{metadata: {finalizers: null}}"); !apierrors.IsNotFound(err) {
			must(f.T, err)
		}
	})
	return stack
}

func newStack(f *fixture) rig.Object { return f.stack(foreignFinalizer) }

func deletedStack(f *fixture) rig.Object {
	stack := f.stack(foreignFinalizer + ", " + f.finalizer())
	f.delete(stack)
	return stack
}

func onItem(change func(*fixture, rig.Object)) func(*fixture, rig.Object) {
	return func(f *fixture, _ rig.Object) { change(f, f.named("v1", "ConfigMap", "item")) }
}

func expectHeld(f *fixture, owner rig.Object) {
	if got := f.now(owner).GetFinalizers(); !slices.Equal(got, []string{foreignFinalizer, f.finalizer()}) {
		f.Errorf("the finalizers are %q, want both", got)
	}
}

func expectReleased(f *fixture, owner rig.Object) {
	if got := f.now(owner).GetFinalizers(); !slices.Equal(got, []string{foreignFinalizer}) {
		f.Errorf("the finalizers are %q, want only the other controller's", got)
	}
}

func TestTheFinalizerDeletesJustTheLiveInventoryBeforeItLetsGo(t *testing.T) {
	const finished = "done InventoryGone"
	patched := []string{"patch stack"}
	runTrials(t, services.Finalizer, finalizer.Handle, map[string]trial{
		"add":                  {prepare: newStack, outcome: "done FinalizerAdded", writes: patched, check: expectHeld},
		"add to a successor":   {prepare: newStack, change: replaceTarget, outcome: "skipped TargetGone"},
		"add to a deleted one": {prepare: newStack, change: deleteTarget, outcome: unwanted},

		"finalize": {
			prepare: deletedStack, outcome: finished, writes: []string{"delete item", "patch stack"}, check: expectReleased,
		},
		"suspended": {prepare: deletedStack, change: suspendRule, outcome: "held RuleSuspended", check: expectHeld},
		"a protected item": {
			prepare: deletedStack, change: onItem(protectTarget), outcome: finished, writes: patched, check: expectReleased,
		},
		"a replaced item": {
			prepare: deletedStack, change: onItem(replaceTarget), outcome: finished, writes: patched, check: expectReleased,
		},
		"an item that is slow to go": {
			prepare: deletedStack, change: onItem(editTarget("{metadata: {finalizers: [" + foreignFinalizer + "]}}")),
			outcome: "waiting AwaitingDeletion", writes: []string{"delete item"}, check: expectHeld,
		},
		"another inventory": {
			prepare: deletedStack, outcome: finished, writes: []string{"delete other", "patch stack"},
			change: func(f *fixture, stack rig.Object) {
				f.patch(stack, "{status: {objects: ["+f.configMap("other", "").Ref()+"]}}")
			},
		},
		"a damaged inventory": {
			prepare: deletedStack, change: editTarget("{status: {objects: damaged}}"),
			outcome: "waiting InvalidInventory", check: expectHeld,
		},
	})
}
