package expiry

import (
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Judge returns when and why an object is to be deleted, or why it is kept in spite of its annotations, or nil.
func Judge(rule *Rule, object *pb.Object, obeyed []string) *deletion.Assessment {
	// Kubernetes copies a Deployment's annotations to its ReplicaSet, and would make that again.
	if !rule.Selects(object) || kinds.Workload(object.GetRef()) == kinds.ReplicaSet && kinds.Workload(object.GetController()) == kinds.Deployment {
		return nil
	}
	life := LifetimeOf(rule, object, obeyed)
	switch {
	case life.Unreadable != nil:
		return &deletion.Assessment{Verdict: life.Unreadable}
	case life.End.IsZero():
		return nil
	case object.GetGitops() != "":
		return &deletion.Assessment{Verdict: gitOpsManaged(object)}
	default:
		return endingAt(rule, life)
	}
}

func gitOpsManaged(object *pb.Object) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.GitOpsManaged, "it does not expire, since %s would make it again", object.GetGitops())
}

func endingAt(rule *Rule, life Lifetime) *deletion.Assessment {
	end := life.End.UTC().Format(time.RFC3339)
	return &deletion.Assessment{
		Basis: end, Verdict: ledger.Say(ledger.Done, ledger.Expired, "its time is up at %s, by %s", end, life.By),
		Forecast: &deletion.Forecast{
			Due: life.End, Announce: life.End.Add(-rule.WarnBefore),
			Warning: ledger.Say(ledger.Waiting, ledger.Expiring, "it expires at %s, by %s", end, life.By),
		},
	}
}
