package gate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Objection looks for what only live reads can show against deleting the command's target, and returns nil if there is
// nothing. An objection with the result held is one that an operator can override.
func (p *Pass) Objection(ctx context.Context, target *live.Object) (*policy.Objection, error) {
	inspector := Inspector{
		Live: p.Together, Rules: p.Rules, RuleName: RuleOf(p.command).GetName(), Compat: p.Surroundings.Compat,
		Now: p.ClusterTime(), Requested: p.command.GetRemoval().GetRequested(),
	}
	objection, _, err := inspector.Inspect(ctx, target)
	return objection, err
}

// Inspector reads the parents and the contents of what an anchor, reap or expiry rule would delete. It writes nothing.
type Inspector struct {
	Live *live.Reader
	// Rules holds those of one kind, and RuleName is one of them.
	Rules    *rules.Set
	RuleName string
	Compat   []string
	Now      time.Time
	// Requested is set if an operator asked for the delete, whatever the stamps.
	Requested bool
}

// Inspect returns the objection to deleting an object, or nil, and what was found that would go with it.
func (i Inspector) Inspect(ctx context.Context, target *live.Object) (*policy.Objection, policy.Contents, error) {
	under := slices.DeleteFunc(i.Rules.All(), func(rule *rules.Common) bool { return rule.Ref.GetName() != i.RuleName })
	kept, err := i.keptByRelatives(ctx, under, target)
	if err != nil {
		return nil, policy.Contents{}, err
	}
	if kept != nil {
		return &policy.Objection{ID: ledger.ID(kept.Reason, kept.Message), Verdict: kept.WithResult(ledger.Waiting)}, policy.Contents{}, nil
	}
	contents, err := contentsOf(ctx, i.Live, under, target.Fact())
	return contents.Objection(), contents, err
}

func (i Inspector) keptByRelatives(ctx context.Context, under []*rules.Common, target *live.Object) (*ledger.Verdict, error) {
	if kept, err := i.keptByTemplate(ctx, under, target.Fact()); kept != nil || err != nil {
		return kept, err
	}
	reaping, expiring := rules.Named(i.Rules.Reap, i.RuleName), rules.Named(i.Rules.Expiry, i.RuleName)
	var fields []fieldpath.Field
	if reaping != nil {
		fields = append(fields, reaping.Stamp)
	}
	ancestors, err := i.Live.Ancestors(ctx, target, fields...)
	if err != nil {
		return nil, err
	}
	kept := policy.KeptByParents(under, target.Fact(), ancestors)
	if reaping != nil && !i.Requested {
		kept = cmp.Or(kept, reap.Restamped(reaping, target.Fact(), ancestors))
	}
	if expiring != nil {
		kept = cmp.Or(kept, expiry.KeptUntil(expiring, ancestors, i.Compat, i.Now))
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

// keptByTemplate hears the pod template of a kind whose facts do not have it.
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

// refreshProtection says which protected object a refresh's workload belongs to, or returns nil. The planner cannot
// tell, since it has no facts of custom owners.
func (p *Pass) refreshProtection(ctx context.Context, object *pb.Object) (*ledger.Verdict, error) {
	child, subject := object, p.command.GetSubject()
	if subject.GetUid() != object.GetRef().GetUid() { // The walk from a pod begins at its workload.
		child = &pb.Object{Ref: object.GetRef(), Controller: subject}
	}
	ancestors, err := p.Together.Ancestors(ctx, live.Known(child))
	if protection := policy.Protected(ancestors...); protection != nil {
		return policy.BecauseOfParent(protection), nil
	}
	return nil, err
}
