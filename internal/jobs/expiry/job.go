// Package expiry decides which objects have outlived their time. A case is about one object under one rule. Until its
// warning is due, an object has only a timer, which a new planner sets again from the facts.
package expiry

import (
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "expiry"

// Judge returns when and why an object is to be deleted, or why it is kept in spite of its annotations, or nil.
func Judge(rule *rules.Expiry, object *pb.Object, obeyed []string) *policy.Finding {
	// Kubernetes copies a Deployment's annotations to its ReplicaSet, and would make that again.
	if !rule.Selects(object) || kinds.Workload(object.GetRef()) == kinds.ReplicaSet && kinds.Workload(object.GetController()) == kinds.Deployment {
		return nil
	}
	life := LifetimeOf(rule, object, obeyed)
	switch {
	case life.Unreadable != nil:
		return &policy.Finding{Verdict: life.Unreadable}
	case life.End.IsZero():
		return nil
	case object.GetGitops() != "":
		return &policy.Finding{Verdict: gitOpsManaged(object)}
	default:
		return endingAt(rule, life)
	}
}

func gitOpsManaged(object *pb.Object) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.GitOpsManaged, "it does not expire, since %s would make it again", object.GetGitops())
}

func endingAt(rule *rules.Expiry, life Lifetime) *policy.Finding {
	end := life.End.UTC().Format(time.RFC3339)
	return &policy.Finding{
		Basis: end, Verdict: ledger.Say(ledger.Done, ledger.Expired, "its time is up at %s, by %s", end, life.By),
		Forecast: &policy.Forecast{
			Due: life.End, Announce: life.End.Add(-rule.WarnBefore),
			Warning: ledger.Say(ledger.Waiting, ledger.Expiring, "it expires at %s, by %s", end, life.By),
		},
	}
}

// Job is the expiry policy.
type Job struct{}

// Name implements policy.Job.
func (Job) Name() string { return jobName }

// Decide implements policy.Job.
func (Job) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	return remover(cluster).Decide(cluster, id, now)
}

// Unblocked implements policy.Job.
func (Job) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() policy.Decision] {
	return remover(cluster).Unblocked(cluster, now)
}

func remover(cluster *view.Cluster) policy.Remover[*rules.Expiry] {
	return policy.Remover[*rules.Expiry]{Job: jobName, Rules: cluster.Rules.Expiry, Find: JudgeIn}
}

// Affected implements policy.Job.
func (Job) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	policy.Reach{Cluster: cluster, Job: jobName, RuleKind: rules.ExpiryKind, Touch: touch, Object: func(object *pb.Object) {
		for _, rule := range cluster.Rules.Expiry {
			if rule.Selects(object) {
				touch(policy.RemovalID(object.GetRef(), &rule.Common))
			}
		}
	}}.Of(record)
}

// Candidates implements policy.Job.
func (Job) Candidates(cluster *view.Cluster, touch func(string)) {
	for _, rule := range cluster.Rules.Expiry {
		for object := range policy.Targets(cluster, &rule.Common, rule.Selects) {
			touch(policy.RemovalID(object.GetRef(), &rule.Common))
		}
	}
}
