package deleter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// handleRemoval makes one attempt at a delete that package deletion decided on. A live read has to show the same cause.
//
// Whatever else the cause rests on, such as an owner or a current id, is read after the target. So a target that was made
// just now is never judged by an older state of that.
func handleRemoval(ctx context.Context, attempt worker.Attempt) worker.Result {
	order := attempt.Command.GetRemoval()
	decided := gate.RuleOf(attempt.Command)
	rule := rules.As[deletion.Rule](attempt.Rules.Named(decided.GetKind(), decided.GetName()))
	target, err := attempt.RemovalTarget(ctx, rule)
	switch {
	case err != nil:
		return worker.Classify(err)
	case target == nil || target.Fact().GetDeleting():
		return alreadyGone(attempt, "it")
	case rule == nil || rule.Base().Problem != "" || !proto.Equal(rule.Base().Ref, decided):
		return worker.Wait(ledger.Say(ledger.Waiting, ledger.RuleChanged, "%s has changed or is gone since this was decided",
			ledger.RuleKey(decided)))
	case rule.Base().LeavesOut(target.Fact()):
		return notBorneOut()
	}
	// The search takes longest, so it comes first. What Reassess reads is then as fresh as it can be.
	mentions := gate.NewMentionSearch(attempt.Shared)
	unproven, err := mentions.Objection(ctx, rule, attempt.Command.GetTarget())
	switch {
	case err != nil:
		return worker.Classify(err)
	case unproven.Keeps():
		return worker.Done(unproven.Verdict)
	}
	check := deletion.Recheck{Order: order, Surroundings: attempt.Surroundings, Reader: reader{attempt}}
	check.IsMentioned = func(other *pb.Ref) bool {
		objection, err := mentions.Objection(ctx, rule, other)
		return err != nil || objection.Keeps()
	}
	return removeIfBorneOut(ctx, attempt, rule, check, target, unproven)
}

// removeIfBorneOut asks the rule again about the target as it was just read. unproven may be nil.
func removeIfBorneOut(
	ctx context.Context, attempt worker.Attempt,
	rule deletion.Rule, check deletion.Recheck, target *live.Object, unproven *policy.Objection,
) worker.Result {
	assessment, err := rule.Reassess(ctx, check, target.Fact())
	switch {
	case err != nil:
		return worker.Classify(err)
	case assessment != nil && !assessment.CallsForDelete():
		return worker.Obey(assessment.Verdict)
	case assessment == nil || assessment.Basis != check.Order.GetBasis() || !rule.Base().Covers(attempt.Surroundings.Namespace):
		return notBorneOut()
	case ledger.OnlyLooks(attempt.Command):
		return worker.Done(ledger.Say(ledger.Skipped, ledger.NotMentioned, "a search has found no mention of it"))
	}
	objection, err := attempt.Objection(ctx, rule.Brake(), target)
	if err != nil {
		return worker.Classify(err)
	}
	return remove(ctx, attempt, target, assessment.Verdict, objection, unproven)
}

func notBorneOut() worker.Result {
	return worker.Done(ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "a live read does not bear out the cause that was decided on"))
}

// remove deletes a target whose cause has been borne out, unless no operator has accepted one of some objections, each of
// which may be nil.
func remove(
	ctx context.Context, attempt worker.Attempt, target *live.Object, cause *ledger.Verdict, objections ...*policy.Objection,
) worker.Result {
	for _, objection := range objections {
		if objection != nil && !objection.IsWaived(attempt.Command.GetRemoval().GetWaives()) {
			return worker.WaitForObjection(objection)
		}
	}
	if attempt.Objected {
		// The harm has gone. The command has not counted against the brake while it was held, so it must not go ahead now.
		return worker.Done(ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "what kept it has gone, so its delete is decided afresh"))
	}
	if err := attempt.Remove(ctx, target); err != nil {
		return worker.Classify(err)
	}
	done := ledger.Say(ledger.Done, cause.Reason, "deleted, since %s", cause.Message)
	if policy.IsRunning(target.Fact()) {
		done.Message = "evicted, since " + cause.Message
	}
	if finalizers := target.Fact().GetFinalizers(); len(finalizers) > 0 {
		done.Message += fmt.Sprintf("; it stays until its finalizers are done: %.300s", strings.Join(finalizers, ", "))
	}
	return worker.Done(done)
}

// reader is an attempt as a deletion.Reader.
type reader struct{ worker.Attempt }

// Read implements deletion.Reader. It shares its call with the other commands that the worker has in hand.
func (r reader) Read(ctx context.Context, ref *pb.Ref, fields ...fieldpath.Field) (*pb.Object, error) {
	object, err := r.Shared.Read(ctx, ref, fields...)
	return object.Fact(), err
}

// List implements deletion.Reader. It shares its call too.
func (r reader) List(ctx context.Context, kind kinds.Kind, namespace string, fields ...fieldpath.Field) ([]*pb.Object, error) {
	return r.Shared.ListHaving(ctx, kind, namespace, fields...)
}

// Now implements deletion.Reader.
func (r reader) Now() time.Time {
	return slices.MinFunc([]time.Time{time.Now(), r.ClusterTime()}, time.Time.Compare)
}
