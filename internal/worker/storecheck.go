package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/store/witness"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// storeCheck remembers on which connection to NATS the store was found to be up to date. An old store brings its queued
// commands with it, and a worker can get to them before any watcher has noticed.
type storeCheck struct {
	mu sync.Mutex
	// passedOn is the number of that connection, or 0.
	passedOn uint64
}

func (c *storeCheck) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.passedOn = 0
}

// controlsRead is the pauses and holds. If the store cannot be relied on, wait takes the place of the attempt.
type controlsRead struct {
	controls *pb.Controls
	wait     *Result
}

// readControls reads them after a time. The commands of a batch share one read.
func (w *Worker) readControls(ctx context.Context, after time.Time) (controls *pb.Controls, wait *Result, err error) {
	read, err := w.controlsReads.Get("", after, func() (read controlsRead, err error) {
		read.controls, read.wait, err = w.readControlsNow(ctx)
		return read, err
	})
	return read.controls, read.wait, err
}

func (w *Worker) readControlsNow(ctx context.Context) (controls *pb.Controls, wait *Result, err error) {
	connection := w.Bus.Connections()
	if wait, err = w.checkStore(ctx, connection); err != nil {
		return nil, nil, err
	}
	// A watcher raises its hold before it lets an old store pass the check. So controls that are read now have that hold.
	controls, _, err = bus.Get(ctx, w.Bus, &pb.Controls{})
	if err == nil && w.Bus.Connections() != connection {
		err = errors.New("the connection to NATS was replaced")
	}
	return controls, wait, err
}

// checkStore compares the store with its witness in the cluster's Lease, until that has passed once on a connection. It
// returns a wait if the store is out of date or the Lease cannot be read. Its errors are those of the bus.
func (w *Worker) checkStore(ctx context.Context, connection uint64) (wait *Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout) // The time spent waiting for the lock counts too.
	defer cancel()
	w.storeCheck.mu.Lock()
	defer w.storeCheck.mu.Unlock()
	if w.DryRun || w.storeCheck.passedOn == connection {
		return nil, nil
	}
	lease, err := w.Cluster.GetLease(ctx)
	// The rights of an earlier release do not cover the Lease. Work goes on, and the watcher warns of it.
	if apierrors.IsForbidden(err) && !w.Cluster.Down(ctx) {
		w.storeCheck.passedOn = connection
		return nil, nil
	}
	if err != nil {
		// Whatever the error, the command is not at fault, so it waits and uses up no attempt.
		result := Wait(Classify(err).About("reading Lease %s", w.Cluster.Lease).Verdict())
		result.retryAfter = kube.RetryAfter(err)
		return &result, nil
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
	w.storeCheck.passedOn = connection
	return nil, nil
}

func held(reason, message string) *Result {
	return new(Wait(ledger.Say(ledger.Held, reason, "%s", message)))
}
