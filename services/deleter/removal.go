package deleter

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// check asks a job's policy again, on live reads.
type check struct {
	rule *rules.Common
	// fields is what to read from the target.
	fields []fieldpath.Field
	find   func(ctx context.Context, target *pb.Object) (*policy.Finding, error)
}

// handleRemoval makes one attempt at the delete of an anchor, a leftover or what has expired. Its cause must be the
// one that was decided on, and what that depends on is read after the decision. So a target that was made or stamped just now
// is never judged by an older state of that.
func handleRemoval(ctx context.Context, attempt worker.Attempt) worker.Result {
	command, decided := attempt.Command, gate.RuleOf(attempt.Command)
	var c check
	if rule := rules.Named(attempt.Rules.Anchor, decided.GetName()); rule != nil {
		c = anchorCheck(attempt, rule)
	} else if rule := rules.Named(attempt.Rules.Reap, decided.GetName()); rule != nil {
		c = reapCheck(attempt, rule)
	} else if rule := rules.Named(attempt.Rules.Expiry, decided.GetName()); rule != nil {
		c = expiryCheck(attempt, rule)
	}
	target, err := attempt.RemovalTarget(ctx, c.fields...)
	switch {
	case err != nil:
		return worker.Classify(err)
	case target == nil || target.Fact().GetDeleting():
		return alreadyGone(attempt, "it")
	case c.rule == nil || c.rule.Problem != "" || c.rule.Ref.GetUid() != decided.GetUid() || c.rule.Ref.GetGeneration() != decided.GetGeneration():
		return worker.Wait(ledger.Say(ledger.Waiting, ledger.RuleChanged, "%s has changed or is gone since this was decided", ledger.RuleKey(decided)))
	}
	finding, err := c.find(ctx, target.Fact())
	switch {
	case err != nil:
		return worker.Classify(err)
	case finding != nil && !finding.Condemns():
		return worker.Obey(finding.Verdict)
	case finding == nil || finding.Basis != command.GetRemoval().GetBasis() || !c.rule.Covers(attempt.Surroundings.Namespace):
		return worker.Done(ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "a live read does not bear out the cause that was decided on"))
	}
	return remove(ctx, attempt, target, finding)
}

// remove deletes a target whose cause has been borne out, unless that would do a harm that no operator has accepted.
func remove(ctx context.Context, attempt worker.Attempt, target *live.Object, finding *policy.Finding) worker.Result {
	objection, err := attempt.Objection(ctx, target)
	switch {
	case err != nil:
		return worker.Classify(err)
	case objection != nil && !objection.IsWaived(attempt.Command.GetRemoval().GetWaives()):
		return worker.Object(objection)
	case attempt.Objected: // The planner has not counted this command against the brake meanwhile.
		return worker.Done(ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "what kept it has gone, so its delete is decided afresh"))
	}
	if err := attempt.Remove(ctx, target); err != nil {
		return worker.Classify(err)
	}
	done := ledger.Say(ledger.Done, finding.Reason, "deleted, since %s", finding.Message)
	if policy.IsRunning(target.Fact()) {
		done.Message = "evicted, since " + finding.Message
	}
	if finalizers := target.Fact().GetFinalizers(); len(finalizers) > 0 {
		done.Message += fmt.Sprintf("; it stays until its finalizers are done: %.300s", strings.Join(finalizers, ", "))
	}
	return worker.Done(done)
}

func anchorCheck(attempt worker.Attempt, rule *rules.Anchor) check {
	return check{rule: &rule.Common, fields: []fieldpath.Field{rule.UID}, find: func(ctx context.Context, target *pb.Object) (*policy.Finding, error) {
		named, finding := anchor.OwnerOf(rule, target)
		if named == nil {
			return finding, nil
		}
		query := &pb.ObjectQuery{Ref: named}
		if rule.ClusterList != nil {
			query.Fields = []string{rule.ClusterList.Key}
		}
		owner, err := attempt.LookUp(ctx, rule.OwnerCluster, query)
		if err != nil {
			return nil, ledger.Say(ledger.Waiting, ledger.OwnerUnknown, "whether its owner %s is gone is unknown: %.1000v", ledger.Describe(named), err)
		}
		if finding = anchor.Judge(rule, attempt.Surroundings.Cluster, named, owner); finding == nil {
			return nil, ledger.Say(ledger.Skipped, ledger.OwnerExists, "by a live read, its owner %s is there and wants it", ledger.Describe(named))
		}
		return finding, nil
	}}
}

func reapCheck(attempt worker.Attempt, rule *rules.Reap) check {
	return check{rule: &rule.Common, fields: []fieldpath.Field{rule.Stamp}, find: func(ctx context.Context, target *pb.Object) (*policy.Finding, error) {
		current, err := currentID(ctx, attempt, rule)
		if err != nil {
			return nil, ledger.Say(ledger.Waiting, ledger.CurrentUnknown, "the current id is unknown: %.1000v", err)
		}
		return reap.Judge(rule, target, current, attempt.Command.GetRemoval().GetRequested()), nil
	}}
}

func expiryCheck(attempt worker.Attempt, rule *rules.Expiry) check {
	return check{rule: &rule.Common, find: func(_ context.Context, target *pb.Object) (*policy.Finding, error) {
		finding := expiry.Judge(rule, target, attempt.Surroundings.Compat)
		if !finding.Condemns() || finding.Basis != attempt.Command.GetRemoval().GetBasis() {
			return finding, nil
		}
		if due := finding.Forecast.Due; time.Now().Before(due) || attempt.ClusterTime().Before(due) {
			return nil, finding.Forecast.Warning // The planner's clock is ahead of this one, or of the cluster's.
		}
		return finding, nil
	}}
}

// currentID reads the id live. Commands that are in hand together share the read.
func currentID(ctx context.Context, attempt worker.Attempt, rule *rules.Reap) (string, error) {
	if rule.Source == nil {
		return rule.CurrentID(nil)
	}
	source, err := attempt.Together.Read(ctx, rule.Source, rule.Current)
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", ledger.Describe(rule.Source), err)
	}
	return rule.CurrentID(source.Fact())
}
