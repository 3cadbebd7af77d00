package worker

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/store/witness"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// trust remembers on which connection to NATS the store was found to be up to date. An old store brings its queued
// commands with it, and a worker can get to them before any watcher has noticed.
type trust struct {
	mu         sync.Mutex
	connection uint64
}

func (t *trust) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connection = 0
}

// trustedControls reads the controls. If they cannot be relied on, doubt is what comes of the attempt.
func (w *Worker) trustedControls(ctx context.Context) (controls *pb.Controls, doubt *Result, err error) {
	connection := w.Bus.Connections()
	if doubt, err = w.checkStore(ctx, connection); err != nil {
		return nil, nil, err
	}
	// Read after the check, they have the hold that let it pass.
	controls, _, err = bus.Get(ctx, w.Bus, &pb.Controls{})
	if err == nil && w.Bus.Connections() != connection {
		err = errors.New("the connection to NATS was replaced")
	}
	return controls, doubt, err
}

// checkStore compares the store with its witness in the cluster, once for each connection.
func (w *Worker) checkStore(ctx context.Context, connection uint64) (doubt *Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout) // The wait for the lock counts.
	defer cancel()
	w.trust.mu.Lock()
	defer w.trust.mu.Unlock()
	if w.DryRun || w.trust.connection == connection {
		return nil, nil
	}
	lease, err := w.Cluster.GetLease(ctx)
	if apierrors.IsForbidden(err) && !w.Cluster.Down(ctx) { // The rights are those of an earlier release. The watcher says so.
		w.trust.connection = connection
		return nil, nil
	}
	if err != nil {
		return new(Wait(Classify(err).About("reading Lease %s", w.Cluster.Lease).Verdict())), nil
	}
	store, err := witness.ReadStore(ctx, w.Bus, w.Cluster.Name)
	if err != nil {
		return nil, err
	}
	own := witness.In(lease.Annotations)[witness.Key(store.Mark)]
	switch {
	case witness.IsBehind(store, own):
		return held(ledger.StoreRestored, "the store is older than this cluster, and the watcher has yet to say what is lost"), nil
	case len(witness.LostPauses(store, own)) > 0:
		return held(ledger.StoreDamaged, "the store has lost a pause, and the watcher has yet to bring it back"), nil
	}
	w.trust.connection = connection
	return nil, nil
}

func held(reason, message string) *Result {
	return new(Wait(ledger.Say(ledger.Held, reason, "%s", message)))
}
