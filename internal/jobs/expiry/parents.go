package expiry

import (
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeIn is Judge with what the view knows of the object's parents.
func JudgeIn(cluster *view.Cluster, rule *rules.Expiry, object *pb.Object) *policy.Finding {
	finding := Judge(rule, object, cluster.State.GetCompat())
	if !finding.Condemns() {
		return finding
	}
	ancestors := policy.Ancestors(cluster, object)
	if kept := policy.KeptByParents([]*rules.Common{&rule.Common}, object, ancestors); kept != nil {
		return &policy.Finding{Verdict: kept}
	}
	if refused := policy.RefusedParent(cluster, jobName, &rule.Common, ancestors); refused != nil {
		return &policy.Finding{Verdict: refused}
	}
	switch life := ParentsLifetime(rule, ancestors, cluster.State.GetCompat()); {
	case life.Unreadable != nil:
		return &policy.Finding{Verdict: life.Unreadable}
	case life.End.After(finding.Forecast.Due):
		// The basis stays the object's own end, since that is what the deleter reads from it.
		later := endingAt(rule, life)
		later.Basis, later.Epoch, later.Forecast.Announce = finding.Basis, later.Basis, finding.Forecast.Announce
		return later
	default:
		return finding
	}
}

// ParentsLifetime returns the latest end among an object's ancestors, before which the object does not expire. The
// rule's ttl counts for an ancestor that the rule selects, or that has been renewed.
func ParentsLifetime(rule *rules.Expiry, ancestors []*pb.Object, obeyed []string) Lifetime {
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

// KeptUntil says why an object with these ancestors may not expire yet, or returns nil.
func KeptUntil(rule *rules.Expiry, ancestors []*pb.Object, obeyed []string, now time.Time) *ledger.Verdict {
	life := ParentsLifetime(rule, ancestors, obeyed)
	if life.End.After(now) {
		return endingAt(rule, life).Forecast.Warning
	}
	return life.Unreadable
}
