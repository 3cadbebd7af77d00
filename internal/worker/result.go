package worker

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// step is what becomes of a command after an attempt. Each has a function below that says more.
type step int

const (
	stepDone step = iota
	stepProceed
	stepWait
	stepRetry
	stepGiveUp
)

// Result is what came of one attempt at a command.
type Result struct {
	// Generation is the target's generation after a patch.
	Generation int64

	step    step
	verdict *ledger.Verdict
	// undoable is set if a copy was kept of what the attempt deleted.
	undoable bool
	// objection identifies the harm that a delete waits for the end of, if any.
	objection string
	// retryAfter is the least wait, where the API server or an objection has named one.
	retryAfter time.Duration
}

// Done ends a command, with a verdict whose result is done or skipped.
func Done(verdict *ledger.Verdict) Result { return Result{step: stepDone, verdict: verdict} }

// Proceed makes the next attempt at once. It lets a long command store its progress and check that it still stands.
func Proceed(verdict *ledger.Verdict) Result { return Result{step: stepProceed, verdict: verdict} }

// Wait tries a command again later, as often as it takes.
func Wait(verdict *ledger.Verdict) Result { return Result{step: stepWait, verdict: verdict} }

// WaitForObjection has a delete wait for as long as a live read finds a harm in it.
func WaitForObjection(objection *policy.Objection) Result {
	return Result{step: stepWait, verdict: objection.Verdict, objection: objection.ID, retryAfter: objection.Patience}
}

// Retry counts a failed attempt. The last one makes a dead letter.
func Retry(reason string, err error) Result {
	return Result{step: stepRetry, verdict: ledger.Say(ledger.Waiting, reason, "%.1000v", err)}
}

// GiveUp makes a dead letter at once.
func GiveUp(reason string, err error) Result {
	return Result{step: stepGiveUp, verdict: ledger.Say(ledger.Failed, reason, "%.1000v", err)}
}

// Verdict returns the result's explanation.
func (r Result) Verdict() *ledger.Verdict { return r.verdict }

// Fails reports whether the result uses up an attempt.
func (r Result) Fails() bool { return r.step == stepRetry }

// About puts text in front of the result's message.
func (r Result) About(format string, args ...any) Result {
	r.verdict = ledger.Say(r.verdict.Result, r.verdict.Reason, "%s: %s", fmt.Sprintf(format, args...), r.verdict.Message)
	return r
}

// endingLook ends a look at its first attempt. Another look follows in any case, and the delete makes the same reads, so
// a look is never worth a wait or a dead letter.
func (r Result) endingLook() Result {
	if r.step == stepDone {
		return r
	}
	return Done(ledger.Say(ledger.Skipped, ledger.SearchFailed, "a search for mentions of it has failed, and no delete was tried: %s",
		r.verdict.Message))
}

// Obey ends a command or waits, as a policy's or the gate's verdict says. A call for an approval is an objection, so that
// operators can answer it even if it comes from an owner that the planner does not see.
func Obey(verdict *ledger.Verdict) Result {
	if verdict.Result == ledger.Done || verdict.Result == ledger.Skipped {
		return Done(verdict)
	}
	if verdict.Reason == ledger.AwaitingApproval {
		return WaitForObjection(policy.ObjectionOf(verdict))
	}
	return Wait(verdict)
}

// Classify turns the error of a read or a write into a result. Only what a person must fix uses up attempts.
func Classify(err error) Result {
	result := classify(err)
	result.retryAfter = kube.RetryAfter(err)
	return result
}

func classify(err error) Result {
	if verdict, refused := errors.AsType[*ledger.Verdict](err); refused {
		return Obey(verdict)
	}
	if errors.Is(err, gate.ErrUnknownCommand) {
		return GiveUp(ledger.Internal, err)
	}
	if errors.Is(err, kube.ErrDiscovery) {
		return waitFor(ledger.DiscoveryUnavailable, err)
	}
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return waitFor(ledger.ClusterUnavailable, err)
	}
	// A disruption budget answers with 429 or 403, so only the cause tells it from throttling and from missing rights.
	if cause, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); blocked {
		return Wait(ledger.Say(ledger.Waiting, ledger.DisruptionBudget, "%s", cause.Message))
	}
	return classifyStatus(int(status.ErrStatus.Code), err)
}

// classifyStatus goes by the HTTP status with which the API server has answered.
func classifyStatus(code int, err error) Result {
	// A 404 that is no Status comes from a proxy, and says nothing about the object.
	objectIsGone := code == http.StatusNotFound && !apierrors.IsUnexpectedServerError(err)
	switch {
	case code == http.StatusConflict || objectIsGone:
		return waitFor(ledger.Conflict, err) // The next read shows what became of the object.
	case code == http.StatusTooManyRequests:
		return waitFor(ledger.Throttled, err)
	case code > http.StatusInternalServerError || apierrors.IsServerTimeout(err) || kube.IsExpired(err):
		return waitFor(ledger.ClusterUnavailable, err)
	case code == http.StatusInternalServerError:
		return Retry(ledger.ServerError, err)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return Retry(ledger.Forbidden, err)
	default:
		return Retry(ledger.Rejected, err)
	}
}

func waitFor(reason string, err error) Result {
	return Wait(ledger.Say(ledger.Waiting, reason, "%.1000v", err))
}
