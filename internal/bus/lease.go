package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// campaignEvery is how often a standby tries to take the lease. It is short, since it adds to the time that a takeover
// needs, and a try is cheap.
const campaignEvery = 250 * time.Millisecond

var errLeaseGone = errors.New("it has expired, or another instance holds it")

// Lead waits for this service's lease in a cluster, calling standby while another instance holds it, and then runs
// lead. The context of lead ends when the lease is lost: not when a renewal fails, but when none has worked for as long
// as the lease lasts. The lease is given up when lead returns.
func (b *Bus) Lead(ctx context.Context, cluster string, standby func(), lead func(context.Context) error) error {
	bucket, err := await(ctx, func() (jetstream.KeyValue, error) { return b.presence(ctx) })
	if err != nil {
		return fmt.Errorf("waiting for a planner to prepare the bus: %w", err)
	}
	l := lease{bucket: bucket, key: join("lease.", cluster, b.service), holder: b.instance}
	held, err := l.campaign(ctx, standby)
	if err != nil {
		return fmt.Errorf("taking the lease: %w", err)
	}

	leading, stop := context.WithCancelCause(ctx)
	released := make(chan struct{})
	go func() {
		defer close(released)
		stop(fmt.Errorf("lost the lease: %w", l.keep(leading, held)))
		l.release(ctx)
	}()
	err = lead(leading)
	if cause := context.Cause(leading); cause != nil {
		err = cause
	}
	stop(nil)
	<-released
	return err
}

type lease struct {
	bucket      jetstream.KeyValue
	key, holder string
}

// grant is the result of a write of a lease.
type grant struct {
	revision uint64
	// asked is when the write was sent. NATS counts the lease's time from later than that.
	asked time.Time
	err   error
}

// campaign returns once this instance has the lease. It calls standby each time that it finds another holder.
func (l lease) campaign(ctx context.Context, standby func()) (held grant, err error) {
	for {
		err = RetryInterrupted(ctx, func() error {
			held.asked = time.Now()
			held.revision, err = l.bucket.Create(ctx, l.key, []byte(l.holder))
			return err
		})
		if !errors.Is(err, jetstream.ErrKeyExists) && !isConflict(err) {
			return held, err
		}
		standby()
		if !backoff.Sleep(ctx, campaignEvery) {
			return held, ctx.Err()
		}
	}
}

// keep renews the lease, and returns why it no longer does. A renewal does not wait for the one before it, whose reply
// may be late or lost.
func (l lease) keep(ctx context.Context, held grant) error {
	renewals := make(chan grant)
	lastFailure := errors.New("NATS has not answered")
	due := time.NewTimer(renewEvery)
	expiry := time.NewTimer(time.Until(held.asked.Add(LeaseTTL)))
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-expiry.C:
			return fmt.Errorf("it could not be renewed within %s: %w", LeaseTTL, lastFailure)
		case <-due.C:
			due.Reset(renewEvery)
			revision := held.revision
			go func() { SendOrDone(ctx, renewals, l.renew(ctx, revision)) }()
		case renewed := <-renewals:
			switch {
			case errors.Is(renewed.err, errLeaseGone):
				return renewed.err
			case renewed.err != nil:
				lastFailure = renewed.err
				due.Reset(retryEvery)
			case renewed.revision > held.revision:
				held = renewed
				expiry.Reset(time.Until(held.asked.Add(LeaseTTL)))
			}
		}
	}
}

func (l lease) renew(ctx context.Context, revision uint64) grant {
	renewed := grant{asked: time.Now()}
	renewed.revision, renewed.err = l.bucket.Update(ctx, l.key, []byte(l.holder), revision)
	if !isConflict(renewed.err) {
		return renewed
	}
	// An earlier renewal may have been stored without its reply.
	if revision, renewed.err = l.ownRevision(ctx); renewed.err == nil {
		renewed.revision, renewed.err = l.bucket.Update(ctx, l.key, []byte(l.holder), revision)
	}
	return renewed
}

// ownRevision reads the lease's revision, if this instance holds it.
func (l lease) ownRevision(ctx context.Context) (uint64, error) {
	entry, err := l.bucket.Get(ctx, l.key)
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound) || IsMissing(err):
		return 0, errLeaseGone
	case err != nil:
		return 0, err
	case string(entry.Value()) != l.holder:
		return 0, errLeaseGone
	default:
		return entry.Revision(), nil
	}
}

// release gives the lease up. It ignores failures, since the lease then expires.
func (l lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// A renewal that was cut short may yet be stored. The delete then has a conflict, and is tried again.
	for ctx.Err() == nil {
		revision, err := l.ownRevision(ctx)
		if err != nil {
			return
		}
		if err := l.bucket.Delete(ctx, l.key, jetstream.LastRevision(revision)); !isConflict(err) {
			return
		}
	}
}
