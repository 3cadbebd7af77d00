package refresh

import (
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Workers, and the checks that all jobs share, answer with a verdict and nothing else. This file says what their
// reasons mean to a refresh.

// outcome is a worker's last word on a command. It may have none yet.
type outcome struct{ *pb.Outcome }

func (o outcome) reason() string { return o.GetEntry().GetReason() }

func (o outcome) verdict() *ledger.Verdict { return ledger.VerdictOf(o.GetEntry()) }

func (o outcome) isDone() bool { return o.GetEntry().GetResult() == ledger.Done }

func (o outcome) isSkipped() bool { return o.GetEntry().GetResult() == ledger.Skipped }

func (o outcome) isFailed() bool { return o.GetEntry().GetResult() == ledger.Failed }

func (o outcome) isFinal() bool { return ledger.Final(o.Outcome) }

func (o outcome) isDeadLetter() bool { return ledger.Dead(o.Outcome) }

func (o outcome) isDropped() bool { return o.GetResolution() == pb.Outcome_RESOLUTION_DROP }

func (o outcome) isToBeRetried() bool { return o.GetResolution() == pb.Outcome_RESOLUTION_RETRY }

func (o outcome) isRejected() bool { return o.reason() == ledger.RejectedByOperator }

// tookEffect is also true if the pod was found gone after earlier attempts, one of which may have been cut short.
func (o outcome) tookEffect() bool {
	return o.isDone() || o.reason() == ledger.AlreadyGone && o.GetEntries() > 1
}

// isBlocked reports whether the worker waits for a disruption budget, a protection or a pause, which can last indefinitely.
func (o outcome) isBlocked() bool {
	return o.reason() == ledger.DisruptionBudget || isMarkedToStay(o.reason())
}

// foundTagMoved reports whether the restarter waits because a registry contradicts one of the command's pins or moves.
func (o outcome) foundTagMoved() bool {
	return o.reason() == ledger.TagMoved || o.reason() == ledger.TagNotFound
}

// foundNoAdmission reports whether the restarter waits because its probe of the admission policy has failed.
func (o outcome) foundNoAdmission() bool { return o.reason() == ledger.AdmissionNotInForce }

// foundNoOptIn reports whether the live workload was not opted in for one of the command's tracks.
func (o outcome) foundNoOptIn() bool { return o.reason() == ledger.NotOptedIn }

// mayHaveMissedPods reports whether the worker waits for a cause that pods which it did not see would explain.
func (o outcome) mayHaveMissedPods() bool {
	return o.foundNoOptIn() || o.reason() == ledger.RuleChanged || o.reason() == ledger.AwaitingReady
}

// isRejection tells a refusal that is a rejection from one that is a drop.
func isRejection(refusal *ledger.Verdict) bool { return refusal.Reason == ledger.RejectedByOperator }

func isClosedWindow(hold *ledger.Verdict) bool { return hold.Reason == ledger.OutsideWindow }

func isProtection(skip *ledger.Verdict) bool { return isMarkedToStay(skip.Reason) }

// isMarkedToStay reports whether a reason is one that an object's own mark, or its owner's, can give.
func isMarkedToStay(reason string) bool { return reason == ledger.Protected || reason == ledger.Paused }

func isSystemNamespace(skip *ledger.Verdict) bool { return skip.Reason == ledger.ProtectedNamespace }

func isUnownedPod(skip *ledger.Verdict) bool { return skip.Reason == ledger.BarePod }
