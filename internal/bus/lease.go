package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/backoff"
)

// Campaigning is cheap, and its pace adds to the time that a takeover needs.
const campaignEvery = 250 * time.Millisecond

// Lead waits for this service's lease in a cluster, calling standby while another instance holds it, and then runs
// lead. The context of lead ends when the lease is lost. The lease is given up when lead returns.
func (b *Bus) Lead(ctx context.Context, cluster string, standby func(), lead func(context.Context) error) error {
	bucket, err := await(ctx, func() (jetstream.KeyValue, error) { return b.presence(ctx) })
	if err != nil {
		return fmt.Errorf("waiting for a planner to prepare the bus: %w", err)
	}
	key := join("lease.", cluster, b.service)
	revision, err := bucket.Create(ctx, key, []byte(b.instance))
	for errors.Is(err, jetstream.ErrKeyExists) || isConflict(err) {
		standby()
		if !backoff.Sleep(ctx, campaignEvery) {
			return ctx.Err()
		}
		revision, err = bucket.Create(ctx, key, []byte(b.instance))
	}
	if err != nil {
		return fmt.Errorf("taking the lease: %w", err)
	}

	leading, stop := context.WithCancelCause(ctx)
	released := make(chan struct{})
	go func() {
		defer close(released)
		// Renewals outlive ctx: one cut short would leave the revision unknown, and the lease in place.
		lasting := context.WithoutCancel(ctx)
		for backoff.Sleep(leading, renewEvery) {
			renewed, err := bucket.Update(lasting, key, []byte(b.instance), revision)
			if err != nil {
				stop(fmt.Errorf("lost the lease: %w", err))
				break
			}
			revision = renewed
		}
		releasing, cancel := context.WithTimeout(lasting, time.Second)
		defer cancel()
		_ = bucket.Delete(releasing, key, jetstream.LastRevision(revision)) // otherwise it expires
	}()
	err = lead(leading)
	if cause := context.Cause(leading); cause != nil {
		err = cause
	}
	stop(nil)
	<-released
	return err
}
