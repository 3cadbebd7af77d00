package gate

import (
	"context"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Objection looks for what only live reads can show against deleting the command's target, and returns nil if there is
// nothing. An objection with the result held is one that an operator can override.
func (p *Pass) Objection(ctx context.Context, rule *rules.Deleting, target *live.Object) (*policy.Objection, error) {
	inspector := Inspector{
		Live:      p.Shared,
		Rule:      rule,
		Compat:    p.Surroundings.Compat,
		Now:       p.ClusterTime(),
		Requested: p.command.GetRemoval().GetRequested(),
	}
	objection, _, err := inspector.Inspect(ctx, target)
	return objection, err
}

// Inspector reads the parents and the contents of what a rule with a brake would delete. It writes nothing.
type Inspector struct {
	Live   *live.Reader
	Rule   *rules.Deleting
	Compat []string
	Now    time.Time
	// Requested is set if an operator asked for the delete, whatever the stamps.
	Requested bool
}

// Inspect returns the objection to deleting an object, or nil, and what was found that would go with it.
func (i Inspector) Inspect(ctx context.Context, target *live.Object) (*policy.Objection, policy.Contents, error) {
	under := []*rules.Common{&i.Rule.Common}
	kept, err := i.KeptByRelatives(ctx, target)
	if err != nil {
		return nil, policy.Contents{}, err
	}
	if kept != nil {
		objection := &policy.Objection{ID: ledger.ID(kept.Reason, kept.Message), Verdict: kept.WithResult(ledger.Waiting)}
		return objection, policy.Contents{}, nil
	}
	contents, err := contentsOf(ctx, i.Live, under, target.Fact())
	return contents.Objection(), contents, err
}

// KeptByRelatives says why the target's template, its ancestors or the users of a claim keep it, or returns nil.
func (i Inspector) KeptByRelatives(ctx context.Context, target *live.Object) (*ledger.Verdict, error) {
	under := []*rules.Common{&i.Rule.Common}
	if kept, err := i.keptByTemplate(ctx, under, target.Fact()); kept != nil || err != nil {
		return kept, err
	}
	ancestors, err := i.Live.Ancestors(ctx, target, i.Rule.AncestorFields...)
	if err != nil {
		return nil, err
	}
	kept := policy.KeptByParents(under, target.Fact(), ancestors)
	if check, ok := i.Rule.Compiled().(policy.AncestorCheck); ok && kept == nil {
		kept = check.KeptByAncestors(policy.Family{
			Object: target.Fact(), Ancestors: ancestors, Compat: i.Compat, Now: i.Now, Requested: i.Requested,
		})
	}
	if kept != nil || kinds.KeyOf(target.Fact().GetRef()) != kinds.Claim {
		return kept, nil
	}
	// Kubernetes would accept the delete, and take the data away when the pod next stops.
	users, err := i.Live.ClaimUsers(ctx, target.Fact().GetRef())
	if len(users) > 0 {
		kept = ledger.Say(ledger.Waiting, ledger.InUse, "it is kept while %s uses it", ledger.Describe(users[0].GetRef()))
	}
	return kept, err
}

// keptByTemplate says whether a mark on the target's pod template protects it, for a kind whose facts lack the template.
func (i Inspector) keptByTemplate(ctx context.Context, under []*rules.Common, target *pb.Object) (*ledger.Verdict, error) {
	if !facts.HasUnwatchedTemplate(kinds.Of(target.GetRef())) {
		return nil, nil
	}
	if target.GetWorkload() == nil {
		read, err := i.Live.Owner(ctx, target.GetRef())
		if read == nil || err != nil {
			return nil, err
		}
		target = read.Fact()
	}
	return policy.Surroundings{}.Protection(under, target), nil
}

// workloadProtection says which protected object the command's workload belongs to, or returns nil. The planner cannot
// tell, since it has no facts of custom owners.
func (p *Pass) workloadProtection(ctx context.Context, object *pb.Object) (*ledger.Verdict, error) {
	child := object
	subject := p.command.GetSubject()
	if subject.GetUid() != object.GetRef().GetUid() { // The walk from a pod begins at its workload.
		child = &pb.Object{Ref: object.GetRef(), Controller: subject}
	}
	ancestors, err := p.Shared.Ancestors(ctx, live.Known(child))
	if protection := policy.Protected(ancestors...); protection != nil {
		return policy.BecauseOfParent(protection), nil
	}
	return nil, err
}
