package gate

import (
	"context"
	"slices"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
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

// RemoveFinalizer takes a finalizer off an owner, unless the owner has changed since it was read, as by a longer
// inventory. Protection does not keep Sexton's own finalizer on, since nothing else would ever remove it.
func (p *Pass) RemoveFinalizer(ctx context.Context, owner *live.Object, finalizer string) error {
	_, err := p.admitUnprotected(owner.Fact())
	if !rules.IsOwnFinalizer(finalizer) {
		err = p.admit(owner.Fact())
	}
	if err != nil {
		return err
	}
	return p.removeFinalizer(ctx, owner, finalizer)
}

// StripFinalizer is RemoveFinalizer at a person's request, so rules and pauses have no say.
func (g *Gate) StripFinalizer(ctx context.Context, object *live.Object, finalizer string) error {
	if !rules.IsOwnFinalizer(finalizer) {
		namespace, err := readHome(ctx, g.Live, object.Fact().GetRef())
		if err != nil {
			return err
		}
		if protection := policy.Protected(namespace, object.Fact()); protection != nil {
			return protection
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
	patch.Finalizers = slices.DeleteFunc(append([]string{}, object.Meta.GetFinalizers()...), func(other string) bool { return other == finalizer })
	return g.patchMetadata(ctx, object, patch)
}
