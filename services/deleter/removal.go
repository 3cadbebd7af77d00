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
	rule := rules.Named(rules.Of[deletion.Rule](attempt.Rules, decided.GetKind()), decided.GetName())
	var fields []fieldpath.Field
	if rule != nil {
		fields = rule.Brake().FieldsOf(attempt.Command.GetTarget())
	}
	target, err := attempt.RemovalTarget(ctx, fields...)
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
	check := deletion.Recheck{Order: order, Surroundings: attempt.Surroundings, Reader: reader{attempt}}
	assessment, err := rule.Reassess(ctx, check, target.Fact())
	switch {
	case err != nil:
		return worker.Classify(err)
	case assessment != nil && !assessment.CallsForDelete():
		return worker.Obey(assessment.Verdict)
	case assessment == nil || assessment.Basis != order.GetBasis() || !rule.Base().Covers(attempt.Surroundings.Namespace):
		return notBorneOut()
	}
	return remove(ctx, attempt, rule.Brake(), target, assessment.Verdict)
}

func notBorneOut() worker.Result {
	return worker.Done(ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "a live read does not bear out the cause that was decided on"))
}

// remove deletes a target whose cause has been borne out, unless that would do a harm that no operator has accepted.
func remove(ctx context.Context, attempt worker.Attempt, rule *rules.Deleting, target *live.Object, cause *ledger.Verdict) worker.Result {
	objection, err := attempt.Objection(ctx, rule, target)
	switch {
	case err != nil:
		return worker.Classify(err)
	case objection != nil && !objection.IsWaived(attempt.Command.GetRemoval().GetWaives()):
		return worker.WaitForObjection(objection)
	case attempt.Objected:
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

// Now implements deletion.Reader.
func (r reader) Now() time.Time {
	return slices.MinFunc([]time.Time{time.Now(), r.ClusterTime()}, time.Time.Compare)
}
