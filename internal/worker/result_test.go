package worker

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"unicode/utf8"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

func TestOnlyWhatAPersonMustFixUsesUpAttempts(t *testing.T) {
	pods, cause := schema.GroupResource{Resource: "pods"}, errors.New("because")
	budget := func(err *apierrors.StatusError) error {
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
		return err
	}
	for _, c := range []struct {
		err    error
		step   step
		reason string
	}{
		{budget(apierrors.NewTooManyRequests("", 0)), stepWait, ledger.DisruptionBudget},
		{budget(apierrors.NewForbidden(pods, "a", cause)), stepWait, ledger.DisruptionBudget},
		{apierrors.NewTooManyRequests("", 1), stepWait, ledger.Throttled},
		{apierrors.NewConflict(pods, "a", cause), stepWait, ledger.Conflict},
		{apierrors.NewNotFound(pods, "a"), stepWait, ledger.Conflict},
		{apierrors.NewServiceUnavailable(""), stepWait, ledger.ClusterUnavailable},
		{apierrors.NewTimeoutError("", 0), stepWait, ledger.ClusterUnavailable},
		{errors.New("a proxy's \xff page"), stepWait, ledger.ClusterUnavailable},
		{context.DeadlineExceeded, stepWait, ledger.ClusterUnavailable},
		{ledger.Say(ledger.Held, ledger.Paused, ""), stepWait, ledger.Paused},
		{ledger.Say(ledger.Skipped, ledger.TargetGone, ""), stepDone, ledger.TargetGone},
		{apierrors.NewForbidden(pods, "a", cause), stepRetry, ledger.Forbidden},
		{apierrors.NewUnauthorized(""), stepRetry, ledger.Forbidden},
		{apierrors.NewInternalError(cause), stepRetry, ledger.ServerError},
		{apierrors.NewBadRequest(""), stepRetry, ledger.Rejected},
		{apierrors.NewGenericServerResponse(http.StatusNotFound, "GET", pods, "a", "a proxy's page", 0, true), stepRetry, ledger.Rejected},
	} {
		if got := Classify(c.err); got.step != c.step || got.verdict.Reason != c.reason || !utf8.ValidString(got.verdict.Message) {
			t.Errorf("%v: got step %d and %s, want %d and %s", c.err, got.step, got.verdict.Reason, c.step, c.reason)
		}
	}
}
