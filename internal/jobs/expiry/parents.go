package expiry

import (
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Assess implements deletion.Rule. It is Judge with what the view knows of the object's parents.
func (r *Rule) Assess(cluster *view.Cluster, object *pb.Object) *deletion.Assessment {
	finding := Judge(r, object, cluster.State.GetCompat())
	if !finding.CallsForDelete() {
		return finding
	}
	ancestors := policy.Ancestors(cluster, object)
	if kept := policy.KeptByParents([]*rules.Common{&r.Common}, object, ancestors); kept != nil {
		return &deletion.Assessment{Verdict: kept}
	}
	if refused := deletion.RefusedParent(cluster, jobName, &r.Common, ancestors); refused != nil {
		return &deletion.Assessment{Verdict: refused}
	}
	switch life := ParentsLifetime(r, ancestors, cluster.State.GetCompat()); {
	case life.Unreadable != nil:
		return &deletion.Assessment{Verdict: life.Unreadable}
	case life.End.After(finding.Forecast.Due):
		// The basis stays the object's own end, since that is what the deleter reads from it.
		later := endingAt(r, life)
		later.Basis, later.Epoch, later.Forecast.Announce = finding.Basis, later.Basis, finding.Forecast.Announce
		return later
	default:
		return finding
	}
}

// ParentsLifetime returns the latest end among an object's ancestors, before which the object does not expire. The
// rule's ttl counts for an ancestor that the rule selects, or that has been renewed.
func ParentsLifetime(rule *Rule, ancestors []*pb.Object, obeyed []string) Lifetime {
	var latest Lifetime
	for _, parent := range ancestors {
		who := ledger.Describe(parent.GetRef())
		if !rule.Selects(parent) && !statesLifetime(parent) {
			continue
		}
		life := putOffByLabels(rule, parent, lifetimeBy(rule, parent.GetCreated().AsTime(), parent.GetAnnotations(), obeyed))
		switch {
		case life.Unreadable != nil:
			return keptWith(who, life.Unreadable)
		case rule.Selects(parent) && parent.GetGitops() != "" && !life.End.IsZero():
			return keptWith(who, gitOpsManaged(parent))
		case life.End.After(latest.End):
			latest = Lifetime{End: life.End, By: life.By + " on its parent " + who}
		}
	}
	return latest
}

func keptWith(parent string, why *ledger.Verdict) Lifetime {
	return Lifetime{Unreadable: ledger.Say(ledger.Skipped, why.Reason, "it stays with its parent %s: %s", parent, why.Message)}
}

// KeptByAncestors implements policy.AncestorCheck. An object does not expire before its ancestors do.
func (r *Rule) KeptByAncestors(family policy.Family) *ledger.Verdict {
	life := ParentsLifetime(r, family.Ancestors, family.Compat)
	if life.End.After(family.Now) {
		return endingAt(r, life).Forecast.Warning
	}
	return life.Unreadable
}

// OutlastsNamespace implements policy.ContentsCheck. An object may ask for more time than its expiring namespace has.
func (r *Rule) OutlastsNamespace(object, namespace *pb.Object, now time.Time) *ledger.Verdict {
	end := OwnEnd(policy.WithoutCopies(object))
	if object.GetDeleting() || !end.After(now) || !end.After(OwnEnd(namespace)) {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.Protected, "%s expires only at %s",
		ledger.Describe(object.GetRef()), end.UTC().Format(time.RFC3339))
}
