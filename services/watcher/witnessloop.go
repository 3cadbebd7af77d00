package watcher

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/planning/view"
	"github.com/sexton-dev/sexton/internal/store/witness"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// witnessTimeout bounds one update of the witness, and lastWitnessTimeout the one at the end of a term.
	witnessTimeout     = 10 * time.Second
	lastWitnessTimeout = 2 * time.Second
	// longestWitnessRetry is how soon a right that was missing is found to be there.
	longestWitnessRetry = time.Minute
	// markBurst is how many changes move the mark at once. After those it moves once a second.
	markBurst = 5
)

// pendingUpdate is the update of the witness that is waiting for its turn. Each value includes the one before it.
// News raises it, and only an update that succeeds brings it back to updateNone.
type pendingUpdate int

const (
	updateNone pendingUpdate = iota
	// updateIfChanged compares the store with the witness, and writes the witness if they differ.
	updateIfChanged
	// updateAndAnnounce writes the witness in any case, so that another installation sees that this one runs.
	updateAndAnnounce
)

// witnessLoop decides when the witness is updated, and warns of other installations. One goroutine, in run, owns its
// state. The others reach it through the channels.
type witnessLoop struct {
	*witnessKeeper
	serviceState *bus.State

	// records has what the store has taken and could not rebuild.
	records chan bus.Message
	// leaseChanges has the Lease's witnesses after each change.
	leaseChanges chan map[string]*pb.Witness
	// queries has a function for each caller that waits for the witness to be up to date. It takes the answer.
	queries chan func(problem string)

	pending pendingUpdate
	// notBefore is the earliest time for the pending update. pace spaces out the updates that succeed.
	notBefore time.Time
	pace      *rate.Limiter
	// lastErr is the error of the last update, and failures is how many have failed in a row.
	lastErr  error
	failures int

	otherStores witness.Others
	// announced is when this installation last announced itself to the others.
	announced time.Time
}

// run keeps the witness until the term ends. It begins once checked is closed.
func (k *witnessKeeper) run(ctx context.Context, serviceState *bus.State, checked <-chan struct{}) error {
	select {
	case <-checked:
	case <-ctx.Done():
		return nil
	}
	l := &witnessLoop{
		witnessKeeper: k,
		serviceState:  serviceState,
		records:       make(chan bus.Message, 64),
		leaseChanges:  make(chan map[string]*pb.Witness),
		queries:       make(chan func(string), 64),
		pending:       updateIfChanged,
		pace:          rate.NewLimiter(1, markBurst),
	}
	defer otherStoresGauge.DeleteLabelValues(k.Cluster.Name)
	defer serviceState.SetWarnings(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.readRecords(ctx) })
	group.Go(func() error {
		return k.Bus.ServeWitness(ctx, k.Cluster.Name, func(answer func(string)) { bus.SendOrDone(ctx, l.queries, answer) })
	})
	group.Go(func() error { return l.run(ctx, group) })
	return group.Wait()
}

func (l *witnessLoop) run(ctx context.Context, group *errgroup.Group) error {
	defer l.updateLast(ctx)
	alarm := time.NewTimer(0)
	startLeaseWatch := sync.OnceFunc(func() {
		l.otherStores.Observe(l.initialWitnesses, l.mark, time.Now())
		group.Go(func() error { return l.watchLease(ctx) })
	})
	for {
		answer, err := l.receive(ctx, alarm.C)
		if err != nil {
			return err
		}
		if err := l.updateIfDue(ctx, answer); err != nil {
			return err
		}
		// Until the first comparison, the loop cannot tell its own witness from those of others.
		if l.phase != phaseUncompared {
			startLeaseWatch()
		}
		l.publishWarnings(ctx)
		if l.pending != updateNone {
			alarm.Reset(time.Until(l.notBefore))
		} else if l.othersAreRunning() {
			alarm.Reset(time.Second)
		}
	}
}

// receive waits for one piece of news and takes it in. If that is a query, it returns the function that answers it.
func (l *witnessLoop) receive(ctx context.Context, alarm <-chan time.Time) (answer func(problem string), err error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-alarm:
	case answer = <-l.queries:
		l.rulingsAreStale = true // The caller's own record may not have come through records yet.
	case message := <-l.records:
		l.noteRecord(message)
	case witnesses := <-l.leaseChanges:
		l.noteLease(witnesses)
	}
	return answer, nil
}

func (l *witnessLoop) request(update pendingUpdate) { l.pending = max(l.pending, update) }

func (l *witnessLoop) othersAreRunning() bool { return len(l.otherStores.Running(time.Now())) > 0 }

func (l *witnessLoop) noteRecord(message bus.Message) {
	switch record := message.Data.(type) {
	case *pb.Answer:
		l.rulingsAreStale = l.rulingsAreStale || view.IsRefusal(record.GetKind())
	case *pb.Ruling:
		l.rulingsAreStale = l.rulingsAreStale || view.IsRefusal(record.GetKind()) || l.isRefused(record.GetTicket())
	case *pb.Removed:
		// Nothing is lost if an old copy of the store still has an outcome or a tag that was cleared away.
		if record.GetRulingTicket() == "" {
			return
		}
		l.rulingsAreStale = l.rulingsAreStale || l.isRefused(record.GetRulingTicket())
	}
	l.newestRecord = message.Sequence
	l.request(updateIfChanged)
}

// isRefused reports whether the witness has a refusal with this ticket. Approvals are not in it, and may come by the thousand.
func (l *witnessLoop) isRefused(ticket string) bool {
	return view.IsRefusal(l.rulings.ByTicket[ticket].GetKind())
}

func (l *witnessLoop) noteLease(witnesses map[string]*pb.Witness) {
	if anotherStarted := l.otherStores.Observe(witnesses, l.mark, time.Now()); anotherStarted {
		l.request(updateAndAnnounce)
	}
	if witnesses[witness.Key(l.mark)].GetWriter() != l.Bus.Instance() { // The witness has been removed or written over.
		l.request(updateIfChanged)
	}
}

// updateIfDue makes the pending update if its time has come. If a caller waits for an answer, it updates at once.
func (l *witnessLoop) updateIfDue(ctx context.Context, answer func(problem string)) error {
	if l.othersAreRunning() && time.Since(l.announced) > witness.RenewEvery {
		l.request(updateAndAnnounce)
	}
	isDue := l.pending != updateNone && !time.Now().Before(l.notBefore)
	if !isDue && answer == nil {
		return nil
	}
	if err := l.tryUpdate(ctx); err != nil {
		return err
	}
	l.notBefore = time.Now().Add(l.nextDelay())
	if answer != nil {
		answer(l.problem())
	}
	return nil
}

// tryUpdate updates the witness once, and notes how that went. It fails only if the term must end.
func (l *witnessLoop) tryUpdate(ctx context.Context) error {
	updateCtx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	announce := l.pending == updateAndAnnounce
	err := l.update(updateCtx, updateOptions{announce: announce})
	if errors.Is(err, errWentBack) || errors.Is(err, bus.ErrDeposed) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	l.lastErr = err
	if err != nil {
		l.failures++
		l.request(updateIfChanged)
		return nil
	}
	if announce {
		l.announced = time.Now()
	}
	l.failures = 0
	l.pending = updateNone
	return nil
}

// nextDelay returns how long after an update the next may begin.
func (l *witnessLoop) nextDelay() time.Duration {
	switch {
	case l.lastErr == nil:
		return min(l.pace.Reserve().Delay(), time.Second)
	case needsOperator(l.lastErr):
		return backoff.Delay(l.failures, time.Second, longestWitnessRetry)
	default:
		return kube.Delay(l.failures, l.lastErr)
	}
}

// updateLast leaves the witness up to date, and tells other installations that this one has stopped.
func (l *witnessLoop) updateLast(ctx context.Context) {
	for len(l.records) > 0 {
		l.noteRecord(<-l.records)
	}
	if l.phase != phaseWritten || l.lastErr != nil {
		return
	}
	announce := l.othersAreRunning()
	if l.pending == updateNone && !announce {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWitnessTimeout)
	defer cancel()
	_ = l.update(ctx, updateOptions{announce: announce, stopped: true}) // If this fails, the next term makes up for it.
}

// readRecords passes on each record that cannot be rebuilt from the cluster, beginning after the stored mark.
func (l *witnessLoop) readRecords(ctx context.Context) error {
	cluster := l.Cluster.Name
	filters := []bus.Filter{bus.Controls, bus.Tags, bus.Answers(cluster), bus.Rulings(cluster), bus.Outcomes(cluster)}
	var reader *bus.Reader
	if err := l.term.Retry(ctx, func() error {
		_, markSequence, err := bus.Get(ctx, l.Bus, &pb.Mark{Cluster: cluster})
		if err != nil {
			return err
		}
		reader, err = l.Bus.ReadStateAfter(ctx, cmp.Or(markSequence, l.term.Sequence), filters...)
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
		bus.SendOrDone(ctx, l.records, message)
	}
}

// watchLease passes on the changes of the Lease until ctx ends. It never fails, since an update of the witness meets the
// same trouble and reports it.
func (l *witnessLoop) watchLease(ctx context.Context) error {
	for failures := 1; ctx.Err() == nil; failures++ {
		events, err := l.Cluster.WatchLease(ctx)
		if err == nil {
			for event := range events.ResultChan() {
				if event.Type == watch.Deleted {
					bus.SendOrDone(ctx, l.leaseChanges, nil)
				} else if lease, err := meta.Accessor(event.Object); err == nil {
					failures = 1
					bus.SendOrDone(ctx, l.leaseChanges, witness.In(lease.GetAnnotations()))
				}
			}
		}
		backoff.Sleep(ctx, max(backoff.Delay(failures, time.Second, longestWitnessRetry), kube.RetryAfter(err)))
	}
	return nil
}
