package gate

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Listed is an object of the target's inventory.
type Listed struct {
	*live.Object
	// Ancestors holds its parents and theirs.
	Ancestors   []*pb.Object
	Propagation metav1.DeletionPropagation
}

// AdmitListed refuses an object of the inventory that is protected, with the result skipped. Otherwise it returns what
// would go with the object.
func (p *Pass) AdmitListed(ctx context.Context, listed Listed) (policy.Contents, error) {
	under, err := p.admitListed(ctx, listed)
	if err != nil {
		return policy.Contents{}, err
	}
	key := kinds.KeyOf(listed.Fact().GetRef())
	alwaysCascades := key == kinds.Namespace || key == kinds.CRD
	if listed.Propagation == metav1.DeletePropagationOrphan && !alwaysCascades {
		return policy.Contents{}, nil
	}
	return contentsOf(ctx, p.Live, under, listed.Fact())
}

// DeleteListed deletes an object of the inventory, or evicts it if it is a running pod. entry is the key of its entry in
// the ledger.
func (p *Pass) DeleteListed(ctx context.Context, entry string, listed Listed) error {
	if _, err := p.admitListed(ctx, listed); err != nil || p.rehearsal {
		return err
	}
	if err := p.keep(ctx, entry, listed.Object); err != nil {
		return err
	}
	if policy.IsRunning(listed.Fact()) {
		return p.evict(ctx, listed.Fact(), &listed.Propagation)
	}
	return p.delete(ctx, listed.Resource, listed.Fact(), &listed.Propagation)
}

// admitListed returns the rules that the command was decided under, unless something keeps the object.
func (p *Pass) admitListed(ctx context.Context, listed Listed) ([]*rules.Common, error) {
	under, err := p.rulesInForce(p.Surroundings)
	if p.rehearsal { // A rehearsal shows what would happen once nothing holds the rule back.
		under = p.Rules.All()
	} else if err != nil {
		return nil, err
	}
	surroundings := p.Surroundings
	if surroundings.Namespace, err = p.namespaceOf(ctx, listed.Fact().GetRef()); err != nil {
		return nil, err
	}
	if protection := surroundings.DeleteProtection(under, listed.Fact()); protection != nil {
		return nil, protection
	}
	if protection := policy.KeptByAncestor(under, listed.Ancestors); protection != nil {
		return nil, protection
	}
	if pause := surroundings.Pause(ledger.RuleKeys(p.command.GetRules())); pause != nil && !p.rehearsal {
		return nil, pause
	}
	if hold := p.holdByMarks(surroundings.Around(listed.Fact()).Around(listed.Ancestors...), under); hold != nil {
		return nil, hold
	}
	return under, nil
}

// holdByMarks says which mark of a mode or a window keeps an object of the inventory for now, and so holds its owner.
// Otherwise it returns nil. An approval of the command covers the whole inventory.
func (p *Pass) holdByMarks(place policy.Surroundings, under []*rules.Common) *ledger.Verdict {
	place.Now = p.cluster.Now()
	hold := place.HoldByMarks(under)
	switch {
	case hold != nil && hold.Result == ledger.DryRun:
		return hold.WithResult(ledger.Held)
	case hold != nil || p.command.GetApproved():
		return hold
	default:
		return place.ApprovalByMarks(under)
	}
}

// namespaceOf returns the namespace that an object is inside, or nil. A pass reads each only once.
func (p *Pass) namespaceOf(ctx context.Context, ref *pb.Ref) (*pb.Object, error) {
	home := kinds.Home(ref)
	if home == kinds.Home(p.command.GetTarget()) {
		return p.Surroundings.Namespace, nil
	}
	var err error
	if p.namespaces[home] == nil {
		p.namespaces[home], err = readHome(ctx, p.Live, ref)
	}
	return p.namespaces[home], err
}

// Relatives returns the objects that keep an object of the inventory if they ask to stay: its ancestors and, for a claim, the
// pods that use it.
func (p *Pass) Relatives(ctx context.Context, object *live.Object) ([]*pb.Object, error) {
	ancestors, err := p.Live.Ancestors(ctx, object)
	if err != nil || kinds.KeyOf(object.Fact().GetRef()) != kinds.Claim {
		return ancestors, err
	}
	users, err := p.Shared.ClaimUsers(ctx, object.Fact().GetRef())
	if err != nil {
		return nil, err
	}
	for _, pod := range users[:min(len(users), policy.MaxAncestors)] {
		above, err := p.Shared.Ancestors(ctx, live.Known(pod))
		if err != nil {
			return nil, err
		}
		ancestors = slices.Concat(ancestors, []*pb.Object{pod}, above)
	}
	return ancestors, nil
}
