package gate

import (
	"cmp"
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
		Approved:  p.command.GetApproved(),
		Namespace: p.Surroundings.Namespace,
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
	// Approved is set if an operator has approved the delete.
	Approved bool
	// Namespace, if set, is the one that the target is inside.
	Namespace *pb.Object
}

// Inspect returns the objection to deleting an object, or nil, and what was found that would go with it.
func (i Inspector) Inspect(ctx context.Context, target *live.Object) (*policy.Objection, policy.Contents, error) {
	under := []*rules.Common{&i.Rule.Common}
	lineage, kept, err := i.readLineage(ctx, target)
	if err != nil {
		return nil, policy.Contents{}, err
	}
	// A mark that holds the delete is an objection, since the planner may not see it, and the brake must not count the wait.
	place := policy.Surroundings{Namespace: i.Namespace, Now: i.Now}.Around(lineage...)
	if kept := cmp.Or(kept, place.HoldByMarks(under)); kept != nil {
		return policy.ObjectionOf(kept.WithResult(ledger.Waiting)), policy.Contents{}, nil
	}
	if ask := place.ApprovalByMarks(under); ask != nil && !i.Approved {
		return policy.ObjectionOf(ask), policy.Contents{}, nil
	}
	contents, err := contentsOf(ctx, i.Live, under, lineage[0])
	return contents.Objection(), contents, err
}

// KeptByRelatives says why the target's template, its ancestors or the users of a claim keep it, or returns nil.
func (i Inspector) KeptByRelatives(ctx context.Context, target *live.Object) (*ledger.Verdict, error) {
	_, kept, err := i.readLineage(ctx, target)
	return kept, err
}

// readLineage is KeptByRelatives. Unless the target is kept, it also returns the target with its template, and its ancestors.
func (i Inspector) readLineage(ctx context.Context, target *live.Object) (lineage []*pb.Object, kept *ledger.Verdict, err error) {
	whole := target.Fact()
	if facts.HasUnwatchedTemplate(kinds.Of(whole.GetRef())) {
		if whole, err = i.withTemplate(ctx, whole); err != nil {
			return nil, nil, err
		}
		if kept := (policy.Surroundings{}).Protection([]*rules.Common{&i.Rule.Common}, whole); kept != nil {
			return nil, kept, nil
		}
	}
	ancestors, err := i.Live.Ancestors(ctx, target, i.Rule.AncestorFields...)
	if err != nil {
		return nil, nil, err
	}
	kept, err = i.keptByFamily(ctx, target, ancestors)
	return append([]*pb.Object{whole}, ancestors...), kept, err
}

// keptByFamily says why the target's ancestors or the users of a claim keep it, or returns nil.
func (i Inspector) keptByFamily(ctx context.Context, target *live.Object, ancestors []*pb.Object) (*ledger.Verdict, error) {
	kept := policy.KeptByParents([]*rules.Common{&i.Rule.Common}, target.Fact(), ancestors)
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

// withTemplate returns a target with the marks of its pod template, for a kind whose facts may lack those.
func (i Inspector) withTemplate(ctx context.Context, target *pb.Object) (*pb.Object, error) {
	if target.GetWorkload() != nil {
		return target, nil
	}
	read, err := i.Live.Owner(ctx, target.GetRef())
	return cmp.Or(read.Fact(), target), err
}

// readWorkloadAncestors returns what the command's target belongs to, by way of its workload. The planner cannot tell all
// of that, since it has no facts of custom owners.
func (p *Pass) readWorkloadAncestors(ctx context.Context, object *pb.Object) ([]*pb.Object, error) {
	child := object
	subject := p.command.GetSubject()
	if subject.GetUid() != object.GetRef().GetUid() { // The walk from a pod begins at its workload.
		child = &pb.Object{Ref: object.GetRef(), Controller: subject}
	}
	return p.Shared.Ancestors(ctx, live.Known(child))
}
