package expiry

import (
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// latestLifetime returns the latest end among an object's ancestors, before which the object does not expire. The
// rule's ttl counts for an ancestor that the rule selects, or that has been renewed.
func (r *Rule) latestLifetime(ancestors []*pb.Object, obeyed []string) Lifetime {
	var latest Lifetime
	for _, parent := range ancestors {
		if !r.Selects(parent) && !statesLifetime(parent) {
			continue
		}
		who := ledger.Describe(parent.GetRef())
		life := putOffByLabels(r, parent, annotatedLifetime(r, parent, obeyed))
		switch {
		case life.Kept != nil:
			return keptWith(who, life.Kept)
		case r.Selects(parent) && parent.GetGitops() != "" && !life.End.IsZero():
			return keptWith(who, gitOpsManaged(parent))
		case life.End.After(latest.End):
			latest = Lifetime{End: life.End, By: life.By + " on its parent " + who}
		}
	}
	return latest
}

func keptWith(parent string, why *ledger.Verdict) Lifetime {
	return Lifetime{Kept: ledger.Say(ledger.Skipped, why.Reason, "it stays with its parent %s: %s", parent, why.Message)}
}

// KeptByAncestors implements policy.AncestorCheck. An object does not expire before its ancestors do.
func (r *Rule) KeptByAncestors(family policy.Family) *ledger.Verdict {
	life := r.latestLifetime(family.Ancestors, family.Compat)
	if life.End.After(family.Now) {
		return r.endingAt(life).Forecast.Warning
	}
	return life.Kept
}

// OutlastsNamespace implements policy.ContentsCheck. An object may ask for more time than its expiring namespace has.
func (r *Rule) OutlastsNamespace(object, namespace *pb.Object, now time.Time) *ledger.Verdict {
	end := ownEnd(policy.WithoutCopies(object))
	if object.GetDeleting() || !end.After(now) || !end.After(ownEnd(namespace)) {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.Protected, "%s expires only at %s",
		ledger.Describe(object.GetRef()), end.UTC().Format(time.RFC3339))
}
