package gate

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// admit refuses a write to the command's target, or returns nil.
func (p *Pass) admit(object *pb.Object) error {
	under, err := p.admitUnprotected(object, p.Surroundings.Around(object))
	if err != nil {
		return err
	}
	if protection := p.Surroundings.Protection(under, object); protection != nil {
		return protection.WithResult(ledger.Waiting)
	}
	if p.workloadAncestors == nil {
		return nil
	}
	ancestors, err := p.workloadAncestors(object)
	if err != nil {
		return err
	}
	if protection := policy.Protected(ancestors...); protection != nil {
		return policy.BecauseOfParent(protection).WithResult(ledger.Waiting)
	}
	_, err = p.rulesInForce(p.Surroundings.Around(object).Around(ancestors...))
	return err
}

// admitUnprotected is admit without the protections. It returns the rules that the command was decided under.
func (p *Pass) admitUnprotected(object *pb.Object, place policy.Surroundings) ([]*rules.Common, error) {
	ref := object.GetRef()
	if ref.GetUid() != p.command.GetTarget().GetUid() {
		return nil, ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is not the object that was decided on", ledger.Describe(ref))
	}
	if kinds.Home(ref) != "" && p.Surroundings.Namespace == nil {
		return nil, ledger.Say(ledger.Skipped, ledger.TargetGone, "namespace %s is gone", kinds.Home(ref))
	}
	return p.rulesInForce(place)
}

// rulesInForce returns the rules that the command was decided under, unless one has changed or something holds the command back.
func (p *Pass) rulesInForce(place policy.Surroundings) ([]*rules.Common, error) {
	var under []*rules.Common
	all := p.Rules.All()
	for _, decided := range p.command.GetRules() {
		if decided.GetUid() == "" { // The rule was already gone at the decision, and is named only for the ledger.
			continue
		}
		i := slices.IndexFunc(all, func(rule *rules.Common) bool { return proto.Equal(rule.Ref, decided) })
		if i < 0 {
			return nil, ledger.Say(ledger.Waiting, ledger.RuleChanged, "%s has changed or is gone since this was decided",
				ledger.RuleKey(decided))
		}
		under = append(under, all[i])
	}
	if !place.Now.IsZero() { // The window may have closed since the attempt began.
		place.Now = p.cluster.Now()
	}
	if hold := place.HoldOn(under, p.command.GetRequested(), p.command.GetIgnoresWindows()); hold != nil {
		return nil, hold
	}
	if outdated := policy.Outdated(place.Controls, p.command); outdated != nil {
		return nil, outdated
	}
	if ask := place.NeedsApproval(under); ask != nil && !p.command.GetApproved() {
		return nil, ask
	}
	return under, nil
}

// admitManual refuses a write that a person has asked for if the object or its namespace is protected. Rules and pauses do not
// apply to such a write.
func (g *Gate) admitManual(ctx context.Context, object *pb.Object) error {
	namespace, err := readHome(ctx, g.Live, object.GetRef())
	if err != nil {
		return err
	}
	if protection := policy.Protected(namespace, object); protection != nil {
		return protection
	}
	return nil
}
