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

type step int

const (
	done step = iota
	proceed
	wait
	retry
	giveUp
)

// Result is what came of one attempt at a command.
type Result struct {
	step    step
	verdict *ledger.Verdict
	// Generation is the target's generation after a patch.
	Generation int64
	undoable   bool
	// objection identifies the harm that a delete waits for the end of, if any.
	objection string
	// notBefore is the least wait, where the API server has named one.
	notBefore time.Duration
}

// Done ends a command, with a verdict whose result is done or skipped.
func Done(verdict *ledger.Verdict) Result { return Result{step: done, verdict: verdict} }

// Proceed makes the next attempt at once. It lets a long command store its progress and check its standing.
func Proceed(verdict *ledger.Verdict) Result { return Result{step: proceed, verdict: verdict} }

// Wait tries a command again later, as often as it takes.
func Wait(verdict *ledger.Verdict) Result { return Result{step: wait, verdict: verdict} }

// Object has a delete wait for as long as a live read finds a harm in it.
func Object(objection *policy.Objection) Result {
	return Result{step: wait, verdict: objection.Verdict, objection: objection.ID}
}

// Retry counts a failed attempt. The last one makes a dead letter.
func Retry(reason string, err error) Result {
	return Result{step: retry, verdict: ledger.Say(ledger.Waiting, reason, "%.1000v", err)}
}

// GiveUp makes a dead letter at once.
func GiveUp(reason string, err error) Result {
	return Result{step: giveUp, verdict: ledger.Say(ledger.Failed, reason, "%.1000v", err)}
}

// Verdict returns the result's explanation.
func (r Result) Verdict() *ledger.Verdict { return r.verdict }

// Fails reports whether the result uses up an attempt.
func (r Result) Fails() bool { return r.step == retry }

// About puts text in front of the result's message.
func (r Result) About(format string, args ...any) Result {
	r.verdict = ledger.Say(r.verdict.Result, r.verdict.Reason, "%s: %s", fmt.Sprintf(format, args...), r.verdict.Message)
	return r
}

// Obey ends a command or waits, as a policy's or the gate's verdict says.
func Obey(verdict *ledger.Verdict) Result {
	if verdict.Result == ledger.Done || verdict.Result == ledger.Skipped {
		return Done(verdict)
	}
	return Wait(verdict)
}

// Classify turns the error of a read or a write into a result. Only what a person must fix uses up attempts.
func Classify(err error) Result {
	result := classify(err)
	result.notBefore = kube.RetryAfter(err)
	return result
}

func classify(err error) Result {
	if verdict, refused := errors.AsType[*ledger.Verdict](err); refused {
		return Obey(verdict)
	}
	if errors.Is(err, gate.ErrUnknownCommand) {
		return GiveUp(ledger.Internal, err)
	}
	waitFor := func(reason string) Result { return Wait(ledger.Say(ledger.Waiting, reason, "%.1000v", err)) }
	if errors.Is(err, kube.ErrDiscovery) {
		return waitFor(ledger.DiscoveryUnavailable)
	}
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return waitFor(ledger.ClusterUnavailable)
	}
	// A budget answers with 429 or 403, so only the cause tells it from throttling and from missing rights.
	if cause, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); blocked {
		return Wait(ledger.Say(ledger.Waiting, ledger.DisruptionBudget, "%s", cause.Message))
	}
	switch code := int(status.ErrStatus.Code); {
	case code == http.StatusConflict || code == http.StatusNotFound && !apierrors.IsUnexpectedServerError(err):
		return waitFor(ledger.Conflict) // the next read shows what became of the object
	case code == http.StatusTooManyRequests:
		return waitFor(ledger.Throttled)
	case code > http.StatusInternalServerError || apierrors.IsServerTimeout(err) || kube.IsExpired(err):
		return waitFor(ledger.ClusterUnavailable)
	case code == http.StatusInternalServerError:
		return Retry(ledger.ServerError, err)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return Retry(ledger.Forbidden, err)
	default:
		return Retry(ledger.Rejected, err)
	}
}
