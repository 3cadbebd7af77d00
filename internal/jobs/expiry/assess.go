package expiry

import (
	"context"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Assess implements deletion.Rule. It is judge with what the view knows of the object's ancestors.
func (r *Rule) Assess(cluster *view.Cluster, object *pb.Object) *deletion.Assessment {
	own := r.judge(object, cluster.State.GetCompat())
	if !own.CallsForDelete() {
		return own
	}
	ancestors := policy.Ancestors(cluster, object)
	if kept := policy.KeptByParents([]*rules.Common{&r.Common}, object, ancestors); kept != nil {
		return deletion.Keep(kept)
	}
	inherited := r.latestLifetime(ancestors, cluster.State.GetCompat())
	if inherited.Kept != nil {
		return deletion.Keep(inherited.Kept)
	}
	if !inherited.End.After(own.Forecast.Due) {
		return own
	}
	// An ancestor puts the end off. The basis stays the object's own end, since that is what the deleter reads from it.
	later := r.endingAt(inherited)
	later.Epoch = later.Basis
	later.Basis = own.Basis
	later.Forecast.Announce = own.Forecast.Announce
	return later
}

// Reassess implements deletion.Rule.
func (r *Rule) Reassess(_ context.Context, check deletion.Recheck, target *pb.Object) (*deletion.Assessment, error) {
	assessment := r.judge(target, check.Surroundings.Compat)
	isAsDecided := assessment.CallsForDelete() && assessment.Basis == check.Order.GetBasis()
	if isAsDecided && check.Reader.Now().Before(assessment.Forecast.Due) {
		return nil, assessment.Forecast.Warning // The planner's clock is ahead of the deleter's, or of the cluster's.
	}
	return assessment, nil
}

// WhyKept implements deletion.Rule.
func (r *Rule) WhyKept(cluster *view.Cluster, object *pb.Object) *ledger.Verdict {
	assessment := r.Assess(cluster, object)
	switch {
	case assessment.CallsForDelete():
		return assessment.Forecast.Warning
	case assessment != nil:
		return assessment.Verdict
	default:
		return ledger.Say(ledger.Skipped, ledger.NoExpiry, "neither an annotation nor the rule sets it an end")
	}
}

// judge goes by the object alone. It returns when and why the object is to be deleted, or why it is kept in spite of its
// annotations, or nil. obeyed lists the other tools whose annotations count.
func (r *Rule) judge(object *pb.Object, obeyed []string) *deletion.Assessment {
	// Kubernetes copies a Deployment's annotations to its ReplicaSet, and would make a deleted one again.
	if kinds.IsBetween(object) {
		return nil
	}
	life := LifetimeOf(r, object, obeyed)
	switch {
	case life.Kept != nil:
		return deletion.Keep(life.Kept)
	case life.End.IsZero():
		return nil
	case object.GetGitops() != "":
		return deletion.Keep(gitOpsManaged(object))
	default:
		return r.endingAt(life)
	}
}

// endingAt returns the assessment of an object that is to be deleted at the end of a lifetime.
func (r *Rule) endingAt(life Lifetime) *deletion.Assessment {
	end := life.End.UTC().Format(time.RFC3339)
	return &deletion.Assessment{
		Basis:   end,
		Verdict: ledger.Say(ledger.Done, ledger.Expired, "its time is up at %s, by %s", end, life.By),
		Forecast: &deletion.Forecast{
			Due:      life.End,
			Announce: life.End.Add(-r.WarnBefore),
			Warning:  ledger.Say(ledger.Waiting, ledger.Expiring, "it expires at %s, by %s", end, life.By),
		},
	}
}

func gitOpsManaged(object *pb.Object) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.GitOpsManaged, "it does not expire, since %s would make it again", object.GetGitops())
}
