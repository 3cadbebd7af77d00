package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/store/witness"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	witnessTimeout, lastWitnessTimeout = 10 * time.Second, 2 * time.Second
	// longestWitnessRetry is how soon a right that was missing is found to be there.
	longestWitnessRetry = time.Minute
	// quickMoves is how many changes move the mark at once. After those it moves once a second.
	quickMoves = 5
)

var otherStores = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "sexton_other_stores", Help: "Other installations of Sexton, with stores of their own, that act on the cluster.",
}, []string{"cluster"})

// witnessLoop decides when the witness is written, and tells of other installations.
type witnessLoop struct {
	*witnessKeeper
	state *bus.State

	records chan bus.Message
	leases  chan map[string]*pb.Witness
	queries chan func(problem string)

	others witness.Others
	// due is set while something may call for a write, and announce if one is wanted in any case.
	due, announce bool
	announced     time.Time
	// failure is that of the last write, and failures how many there have been in a row.
	failure  error
	failures int
}

// run keeps the witness until the term ends. It begins once the store has been checked.
func (k *witnessKeeper) run(ctx context.Context, state *bus.State, checked <-chan struct{}) error {
	select {
	case <-checked:
	case <-ctx.Done():
		return nil
	}
	l := &witnessLoop{
		witnessKeeper: k, state: state, due: true,
		records: make(chan bus.Message, 64), leases: make(chan map[string]*pb.Witness), queries: make(chan func(string), 64),
	}
	defer otherStores.DeleteLabelValues(k.Cluster.Name)
	defer state.SetWarnings(nil)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return l.readRecords(ctx) })
	tasks.Go(func() error {
		return k.Bus.ServeWitness(ctx, k.Cluster.Name, func(answer func(string)) { send(ctx, l.queries, answer) })
	})
	tasks.Go(func() error { return l.write(ctx, tasks) })
	return tasks.Wait()
}

func send[T any](ctx context.Context, channel chan<- T, value T) {
	select {
	case channel <- value:
	case <-ctx.Done():
	}
}

// readRecords follows what cannot be rebuilt from the cluster, and so moves the mark.
func (l *witnessLoop) readRecords(ctx context.Context) error {
	cluster := l.Cluster.Name
	filters := []bus.Filter{bus.Controls, bus.Tags, bus.Answers(cluster), bus.Rulings(cluster), bus.Outcomes(cluster)}
	var reader *bus.Reader
	if err := l.term.Persist(ctx, func() error {
		_, marked, err := bus.Get(ctx, l.Bus, &pb.Mark{Cluster: cluster})
		if err == nil {
			reader, err = l.Bus.ReadStateAfter(ctx, cmp.Or(marked, l.term.Sequence), filters...)
		}
		return err
	}); err != nil {
		return err
	}
	defer reader.Close()
	for {
		message, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		send(ctx, l.records, message)
	}
}

// watchLease reports no failure, since a write of the witness meets the same.
func (l *witnessLoop) watchLease(ctx context.Context) {
	for failures := 1; ctx.Err() == nil; failures++ {
		events, err := l.Cluster.WatchLease(ctx)
		if err == nil {
			for event := range events.ResultChan() {
				if event.Type == watch.Deleted {
					send(ctx, l.leases, nil)
				} else if lease, err := meta.Accessor(event.Object); err == nil {
					failures = 1
					send(ctx, l.leases, witness.In(lease.GetAnnotations()))
				}
			}
		}
		backoff.Sleep(ctx, max(backoff.Delay(failures, time.Second, longestWitnessRetry), kube.RetryAfter(err)))
	}
}

func (l *witnessLoop) write(ctx context.Context, tasks *errgroup.Group) error {
	defer l.writeLast(ctx)
	pace, alarm, watching := rate.NewLimiter(1, quickMoves), time.NewTimer(0), false
	for next := time.Now(); ; {
		var answer func(problem string)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-alarm.C:
		case answer = <-l.queries:
			l.rulingsAreStale = true
		case message := <-l.records:
			l.note(message)
		case witnesses := <-l.leases:
			l.observe(witnesses)
		}
		if len(l.others.Running(time.Now())) > 0 && time.Since(l.announced) > witness.RenewEvery {
			l.due, l.announce = true, true
		}
		if answer != nil || l.due && !time.Now().Before(next) {
			if err := l.attempt(ctx); err != nil {
				return err
			}
			next = time.Now().Add(l.wait(pace))
		}
		if answer != nil {
			answer(l.problem())
		}
		if l.compared && !watching {
			watching = true
			l.others.Observe(l.found, l.mark, time.Now())
			tasks.Go(func() error { l.watchLease(ctx); return nil })
		}
		l.warn(ctx)
		if l.due {
			alarm.Reset(time.Until(next))
		} else if len(l.others.Running(time.Now())) > 0 {
			alarm.Reset(time.Second)
		}
	}
}

// wait returns how long after a write the next may begin.
func (l *witnessLoop) wait(pace *rate.Limiter) time.Duration {
	switch {
	case l.failure == nil:
		return min(pace.Reserve().Delay(), time.Second)
	case apierrors.IsForbidden(l.failure) || apierrors.IsNotFound(l.failure):
		return backoff.Delay(l.failures, time.Second, longestWitnessRetry)
	default:
		return kube.Delay(l.failures, l.failure)
	}
}

func (l *witnessLoop) note(message bus.Message) {
	switch record := message.Data.(type) {
	case *pb.Answer, *pb.Ruling:
		l.rulingsAreStale = true
	case *pb.Removed:
		if record.GetRulingTicket() == "" { // To lose the clearing away of an outcome or a tag is to lose nothing.
			return
		}
		l.rulingsAreStale = true
	}
	l.due, l.newest = true, message.Sequence
}

func (l *witnessLoop) observe(witnesses map[string]*pb.Witness) {
	if l.others.Observe(witnesses, l.mark, time.Now()) {
		l.due, l.announce = true, true
	}
	if witnesses[witness.Key(l.mark)].GetWriter() != l.Bus.Instance() { // It has been removed or written over.
		l.due = true
	}
}

// attempt writes once. It fails only if the term must end.
func (l *witnessLoop) attempt(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	err := l.update(limited, upkeep{announce: l.announce})
	if errors.Is(err, errWentBack) || errors.Is(err, bus.ErrDeposed) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if l.failure = err; err != nil {
		l.due = true
		l.failures++
		return nil
	}
	if l.announce {
		l.announced = time.Now()
	}
	l.due, l.announce, l.failures = false, false, 0
	return nil
}

// writeLast leaves the witness up to date, and tells other installations that this one has stopped.
func (l *witnessLoop) writeLast(ctx context.Context) {
	for len(l.records) > 0 {
		l.note(<-l.records)
	}
	heard := len(l.others.Running(time.Now())) > 0
	if !l.written || l.failure != nil || !l.due && !heard {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWitnessTimeout)
	defer cancel()
	_ = l.update(ctx, upkeep{announce: heard, stop: true}) // The next term makes up for it.
}

// problem says why the witness is out of date, or returns "".
func (l *witnessLoop) problem() string {
	_, unmarked := errors.AsType[markError](l.failure)
	const effect = "so an old copy of the store, or a second Sexton, may go unnoticed"
	switch {
	case l.failure == nil:
		return ""
	case unmarked:
		return "the bus does not take the watcher's mark, " + effect + "; with a NATS of your own, apply the output of `sexton nats-users` again"
	case apierrors.IsForbidden(l.failure):
		return fmt.Sprintf("the watcher may not keep Lease %s, %s; upgrade the chart, or let it get, list, watch, create and update that Lease",
			l.Cluster.Lease, effect)
	case apierrors.IsNotFound(l.failure):
		return fmt.Sprintf("the namespace of Lease %s does not exist, %s; create it, or change --lease", l.Cluster.Lease, effect)
	default:
		return fmt.Sprintf("the watcher cannot keep Lease %s, %s: %.300v", l.Cluster.Lease, effect, l.failure)
	}
}

// patientFailures is how often a write may fail, for a cause that can pass, before users are told.
const patientFailures = 5

// warn puts what is amiss into the heartbeat, and logs what is new.
func (l *witnessLoop) warn(ctx context.Context) {
	var warnings []string
	running := l.others.Running(time.Now())
	for _, other := range running {
		warnings = append(warnings, witness.DescribeOther(other))
	}
	if l.failures > patientFailures || apierrors.IsForbidden(l.failure) || apierrors.IsNotFound(l.failure) {
		warnings = append(warnings, l.problem())
	}
	for _, warning := range warnings {
		if !slices.Contains(l.state.Warnings(), warning) {
			l.Log.WarnContext(ctx, warning)
		}
	}
	l.state.SetWarnings(warnings)
	otherStores.WithLabelValues(l.Cluster.Name).Set(float64(len(running)))
}
