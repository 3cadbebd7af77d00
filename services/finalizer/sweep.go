package finalizer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/worker"
)

const (
	// One attempt works through at most this much, so that progress is stored and an edit of the rule takes hold soon.
	sliceEntries = 100
	sliceTime    = 5 * time.Second
	// An attempt waits up to settleTime for what it has just deleted, and looks every settlePoll. Most objects are gone in
	// a moment, and so short a wait is not worth a ledger entry.
	settleTime = time.Second
	settlePoll = 50 * time.Millisecond
)

// sweep is one attempt at an owner's inventory.
type sweep struct {
	worker.Attempt
	// items holds the inventory, last first.
	items    []item
	progress *progress
	// until is when the attempt takes on no further entry.
	until time.Time
	// worst is the result of the failing entry that most needs attention.
	worst *worker.Result
	// unanswered holds the kinds that have timed out, whose other entries are not worth the same wait.
	unanswered map[kinds.Kind]error

	owner  *live.Object
	claims []*finalizer.Rule
	// others holds what the other owners list, once that has been read.
	others map[listedName][]finalizer.Entry
	// evicted holds the UIDs of the controllers that have lost a pod in this attempt.
	evicted map[string]bool
	// rehearsal is set for `sexton plan`, and contents is then what would go with the last entry.
	rehearsal bool
	contents  policy.Contents
}

// finalize works on the inventory, and removes the finalizer once all of it is gone.
func finalize(ctx context.Context, attempt worker.Attempt, owner finalizer.Owner, object *live.Object) worker.Result {
	content, err := object.Content()
	if err != nil {
		return worker.GiveUp(ledger.Internal, err)
	}
	s := &sweep{
		Attempt:    attempt,
		progress:   loadProgress(attempt.Sweep),
		until:      time.Now().Add(sliceTime),
		unanswered: map[kinds.Kind]error{},
	}
	paths, malformed := s.list(owner, object, content)
	held := s.run(ctx)
	if held == nil || held.Verdict().Reason == ledger.Deleting { // No one entry holds the owner.
		s.progress.holder = 0
	}
	s.progress.store(attempt.Sweep, s.items)

	// A malformed inventory needs a person, so it is shown in place of a mere wait for a deletion.
	needsNobody := held == nil || held.Verdict().Reason == ledger.AwaitingDeletion
	switch {
	case malformed != nil && needsNobody:
		attempt.Sweep.Holder = hash(malformed.Error())
		return worker.Wait(ledger.Say(ledger.Waiting, ledger.InvalidInventory,
			"%.300v; mend that, or give up on it with `sexton finalizers remove`", malformed))
	case held != nil:
		return *held
	case len(s.items) == 0:
		empty := ledger.Say(ledger.Done, ledger.NoInventory, "the owner has no inventory at %s", strings.Join(paths, " or "))
		return removeFinalizer(ctx, attempt, object, empty)
	default:
		return removeFinalizer(ctx, attempt, object, s.progress.summary())
	}
}

// run deletes the entries that are untouched, then tries the failing ones again, and then waits for what was deleted. It
// returns what holds the owner, or nil if nothing does.
func (s *sweep) run(ctx context.Context) *worker.Result {
	fresh := s.progress.in(untouched, s.items)
	failed := s.progress.toRetry(s.items)
	s.doubtIfRepeated() // This attempt may stop before it has seen all that the last one can have reached.
	for i, next := range fresh {
		if i == sliceEntries || s.mustStop(ctx, i) {
			return s.proceed()
		}
		s.try(ctx, next)
	}
	s.progress.cursor = 0
	for i, next := range failed {
		// The first of these may hang every time and use up the attempt, so the others get a time of their own.
		if i == 1 && len(fresh) == 0 {
			s.until = time.Now().Add(sliceTime)
		}
		if s.mustStop(ctx, len(fresh)+i) {
			s.progress.cursor = failed[max(0, i-1)].key
			return cmp.Or(s.worst, s.proceed())
		}
		s.try(ctx, next)
	}
	if s.worst != nil {
		return s.worst
	}
	return s.await(ctx, len(fresh)+len(failed) > 0)
}

// doubtIfRepeated marks the entries that the last attempt can have reached, if that may have acted without saying so.
func (s *sweep) doubtIfRepeated() {
	if !s.Repeated {
		return
	}
	for _, reached := range s.progress.withinReach(s.items) {
		s.progress.doubted[reached.key] = true
	}
}

// mustStop reports whether the attempt is out of time or has been interrupted, after it has tried so many entries.
func (s *sweep) mustStop(ctx context.Context, tried int) bool {
	return time.Now().After(s.until) || (tried > 0 && s.Interrupted(ctx))
}

// try makes one try at an entry, and notes whether it is the one that most needs attention.
func (s *sweep) try(ctx context.Context, next item) {
	if s.progress.states[next.key] >= asked { // The inventory lists it twice, and it has been dealt with.
		return
	}
	if held := s.remove(ctx, next); held != nil && urgency(held) > urgency(s.worst) {
		s.worst = held
		s.progress.holder = next.key
	}
}

// urgency ranks what holds an owner. Only the most urgent is shown, so that must be what a person has to deal with.
func urgency(held *worker.Result) int {
	switch {
	case held == nil:
		return 0
	case held.Fails():
		return 3
	case held.Verdict().Result == ledger.Held:
		return 2
	default:
		return 1
	}
}

// proceed returns the result of an attempt that has more to do, and asks for the next at once.
func (s *sweep) proceed() *worker.Result {
	return new(worker.Proceed(ledger.Say(ledger.Waiting, ledger.Deleting, "deleting an inventory of %d entries", len(s.items))))
}

// await checks that what was deleted is gone. It stops at the first object that is not, so a long wait costs little.
func (s *sweep) await(ctx context.Context, justDeleted bool) *worker.Result {
	pollUntil := time.Now()
	if justDeleted {
		pollUntil = pollUntil.Add(settleTime)
	}
	for _, next := range s.progress.in(asked, s.items) {
		if time.Now().After(s.until) {
			return s.proceed()
		}
		object, err := s.pollRemaining(ctx, next, pollUntil)
		s.progress.holder = next.key
		if err != nil {
			return s.heldBy(next.Presumed(), worker.Classify(err))
		}
		if object != nil {
			awaited := ledger.Say(ledger.Waiting, ledger.AwaitingDeletion, "%s", whyStillThere(object))
			return s.heldBy(object.Fact().GetRef(), worker.Wait(awaited))
		}
		s.progress.states[next.key] = gone
	}
	return nil
}

// pollRemaining is remaining, asked again and again until the object is gone or the time has come.
func (s *sweep) pollRemaining(ctx context.Context, next item, until time.Time) (*live.Object, error) {
	for {
		object, err := s.remaining(ctx, next)
		if err != nil || object == nil {
			return object, err
		}
		if !time.Now().Before(until) || !backoff.Sleep(ctx, settlePoll) {
			return object, nil
		}
	}
}

func whyStillThere(object *live.Object) string {
	if finalizers := object.Meta.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Sprintf("it is being deleted, and waits for its finalizers %.300s", strings.Join(finalizers, ", "))
	}
	return "it is still terminating"
}

// list fills in the items. It returns where they were looked for, and what is wrong there.
func (s *sweep) list(owner finalizer.Owner, object *live.Object, content map[string]any) (paths []string, malformed error) {
	s.owner = object
	s.claims = owner.Claims()
	s.evicted = map[string]bool{}
	var blocks []string
	for _, parent := range object.Meta.GetOwnerReferences() {
		if parent.BlockOwnerDeletion != nil && *parent.BlockOwnerDeletion {
			blocks = append(blocks, string(parent.UID))
		}
	}
	for _, rule := range s.claims {
		entries, problem := facts.Inventory(content, rule.Inventory.Path)
		malformed = cmp.Or(malformed, problem)
		paths = append(paths, rule.Inventory.Path.String())
		for _, ref := range slices.Backward(entries) {
			entry := finalizer.Entry{Ref: ref, Owner: owner.Object, OwnerPlural: object.Resource.Plural, OwnerBlocks: blocks, Rule: rule}
			s.items = append(s.items, newItem(entry))
		}
	}
	return paths, malformed
}
