package gate

import (
	"context"
	"slices"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
)

// AddFinalizer puts a finalizer on an owner.
func (p *Pass) AddFinalizer(ctx context.Context, owner *live.Object, finalizer string) error {
	if err := p.admit(owner.Fact()); err != nil {
		return err
	}
	patch := newMetadataPatch(owner.Fact())
	patch.Finalizers = append(slices.Clone(owner.Meta.GetFinalizers()), finalizer)
	return p.patchMetadata(ctx, owner, patch)
}

// RemoveFinalizer takes a finalizer off an owner, unless the owner has changed since it was read, for its inventory may
// have grown. Protection does not keep Sexton's own finalizer on, since nothing else would ever remove it.
// Whether a mark of a mode or a window does is up to the job's policy, which the worker has just asked.
func (p *Pass) RemoveFinalizer(ctx context.Context, owner *live.Object, finalizer string) error {
	var err error
	if rules.IsOwnFinalizer(finalizer) {
		_, err = p.admitUnprotected(owner.Fact(), p.Surroundings.WithoutMarks())
	} else {
		err = p.admit(owner.Fact())
	}
	if err != nil {
		return err
	}
	return p.removeFinalizer(ctx, owner, finalizer)
}

// StripFinalizer is RemoveFinalizer at a person's request, so rules and pauses do not apply.
func (g *Gate) StripFinalizer(ctx context.Context, object *live.Object, finalizer string) error {
	if !rules.IsOwnFinalizer(finalizer) {
		if err := g.admitManual(ctx, object.Fact()); err != nil {
			return err
		}
	}
	if g.dryRun && object.Fact().GetDeleting() && len(object.Meta.GetFinalizers()) == 1 {
		return ledger.Say(ledger.DryRun, ledger.DryRunMode, "nothing was written; it is being deleted, and would go at once")
	}
	if g.dryRun {
		return ledger.Say(ledger.DryRun, ledger.DryRunMode, "nothing was written")
	}
	return g.removeFinalizer(ctx, object, finalizer)
}

func (g *Gate) removeFinalizer(ctx context.Context, object *live.Object, finalizer string) error {
	patch := newMetadataPatch(object.Fact())
	all := append([]string{}, object.Meta.GetFinalizers()...) // A nil list would be left out of the patch.
	patch.Finalizers = slices.DeleteFunc(all, func(other string) bool { return other == finalizer })
	return g.patchMetadata(ctx, object, patch)
}
