package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/store/witness"
)

// quietWitnessFailures is how often an update may fail, for a cause that can pass, before users are told.
const quietWitnessFailures = 5

// needsOperator reports whether an update of the witness will keep failing until someone grants a right or creates the
// Lease's namespace.
func needsOperator(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// publishWarnings puts what is amiss into the heartbeat, and logs what is new.
func (l *witnessLoop) publishWarnings(ctx context.Context) {
	var warnings []string
	running := l.otherStores.Running(time.Now())
	for _, other := range running {
		warnings = append(warnings, witness.DescribeOther(other))
	}
	if l.failures > quietWitnessFailures || needsOperator(l.lastErr) {
		warnings = append(warnings, l.problem())
	}
	for _, warning := range warnings {
		if !slices.Contains(l.serviceState.Warnings(), warning) {
			l.Log.WarnContext(ctx, warning)
		}
	}
	l.serviceState.SetWarnings(warnings)
	otherStoresGauge.WithLabelValues(l.Cluster.Name).Set(float64(len(running)))
}

// problem says why the witness is out of date, or returns "".
func (l *witnessLoop) problem() string {
	const effect = "so an old copy of the store, or a second Sexton, may go unnoticed"
	_, isMarkError := errors.AsType[markError](l.lastErr)
	lease := l.Cluster.Lease
	switch {
	case l.lastErr == nil:
		return ""
	case isMarkError:
		return "the bus does not take the watcher's mark, " + effect +
			"; with a NATS of your own, apply the output of `sexton nats-users` again"
	case apierrors.IsForbidden(l.lastErr):
		return fmt.Sprintf(
			"the watcher may not keep Lease %s, %s; upgrade the chart, or let it get, list, watch, create and update that Lease",
			lease, effect)
	case apierrors.IsNotFound(l.lastErr):
		return fmt.Sprintf("the namespace of Lease %s does not exist, %s; create it, or change --lease", lease, effect)
	default:
		return fmt.Sprintf("the watcher cannot keep Lease %s, %s: %.300v", lease, effect, l.lastErr)
	}
}
