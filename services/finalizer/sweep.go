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
	// One attempt works through this much, so that progress is stored and an edit of the rule takes hold soon.
	sliceEntries = 100
	sliceTime    = 5 * time.Second
	// Most objects are gone in a moment, which is not worth a ledger entry.
	settleTime, settlePoll = time.Second, 50 * time.Millisecond
)

// sweep is one attempt at an owner's inventory.
type sweep struct {
	worker.Attempt
	// items holds the inventory, last first.
	items    []item
	progress *progress
	until    time.Time
	// worst is the failure that most needs telling.
	worst *worker.Result
	// unanswered holds the kinds that have timed out, whose other entries are not worth the same wait.
	unanswered map[kinds.Kind]error

	owner  *live.Object
	claims []*finalizer.Rule
	// others holds what the other owners list, once that has been read.
	others map[listedName][]finalizer.Entry
	// evicted holds the UIDs of the controllers that have lost a pod in this attempt.
	evicted map[string]bool
	// rehearsal is set for a plan, and contents is then what would go with the last entry.
	rehearsal bool
	contents  policy.Contents
}

// finalize works on the inventory, and removes the finalizer once all of it is gone.
func finalize(ctx context.Context, attempt worker.Attempt, owner finalizer.Owner, object *live.Object) worker.Result {
	content, err := object.Content()
	if err != nil {
		return worker.GiveUp(ledger.Internal, err)
	}
	s := &sweep{Attempt: attempt, progress: loadProgress(attempt.Sweep), until: time.Now().Add(sliceTime), unanswered: map[kinds.Kind]error{}}
	paths, malformed := s.list(owner, object, content)
	held := s.run(ctx)
	if held == nil || held.Verdict().Reason == ledger.Deleting {
		s.progress.holder = 0
	}
	s.progress.store(attempt.Sweep, s.items)
	switch {
	case held != nil && (malformed == nil || held.Verdict().Reason != ledger.AwaitingDeletion):
		return *held
	case malformed != nil:
		attempt.Sweep.Holder = hash(malformed.Error())
		return worker.Wait(ledger.Say(ledger.Waiting, ledger.InvalidInventory, "%.300v; mend that, or give up on it with `sexton finalizers remove`", malformed))
	case len(s.items) == 0:
		return release(ctx, attempt, object, ledger.Say(ledger.Done, ledger.NoInventory, "the owner has no inventory at %s", strings.Join(paths, " or ")))
	default:
		return release(ctx, attempt, object, s.progress.summary())
	}
}

// run returns what holds the owner, or nil if nothing does.
func (s *sweep) run(ctx context.Context) *worker.Result {
	fresh, failed := s.progress.in(untouched, s.items), s.progress.toRetry(s.items)
	for i, next := range fresh {
		if i == sliceEntries || time.Now().After(s.until) || i > 0 && s.Interrupted(ctx) {
			return s.proceed()
		}
		s.try(ctx, next)
	}
	s.progress.cursor = 0
	for i, next := range failed {
		// The first may hang every time, and must not keep the rest from their turn.
		if i == 1 && len(fresh) == 0 {
			s.until = time.Now().Add(sliceTime)
		}
		if time.Now().After(s.until) || i+len(fresh) > 0 && s.Interrupted(ctx) {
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

func (s *sweep) try(ctx context.Context, next item) {
	if s.progress.states[next.key] >= asked { // it is listed twice
		return
	}
	if held := s.remove(ctx, next); held != nil && urgency(held) > urgency(s.worst) {
		s.worst, s.progress.holder = held, next.key
	}
}

// urgency ranks what holds an owner. Only the first is shown, so that must be what a person has to deal with.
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

func (s *sweep) proceed() *worker.Result {
	return new(worker.Proceed(ledger.Say(ledger.Waiting, ledger.Deleting, "deleting an inventory of %d entries", len(s.items))))
}

// await checks that what was deleted is gone. It stops at the first object that is not, so a long wait costs little.
func (s *sweep) await(ctx context.Context, justDeleted bool) *worker.Result {
	patience := time.Now()
	if justDeleted {
		patience = patience.Add(settleTime)
	}
	for _, next := range s.progress.in(asked, s.items) {
		if time.Now().After(s.until) {
			return s.proceed()
		}
		object, err := s.lingering(ctx, next)
		for err == nil && object != nil && time.Now().Before(patience) && backoff.Sleep(ctx, settlePoll) {
			object, err = s.lingering(ctx, next)
		}
		if s.progress.holder = next.key; err != nil {
			return s.heldBy(next.Presumed(), worker.Classify(err))
		}
		if object != nil {
			return s.heldBy(object.Fact().GetRef(), worker.Wait(ledger.Say(ledger.Waiting, ledger.AwaitingDeletion, "%s", whyStillThere(object))))
		}
		s.progress.states[next.key] = gone
	}
	return nil
}

func whyStillThere(object *live.Object) string {
	if finalizers := object.Meta.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Sprintf("it is being deleted, and waits for its finalizers %.300s", strings.Join(finalizers, ", "))
	}
	return "it is still terminating"
}

// list fills in the items. It returns where they were looked for, and what is wrong there.
func (s *sweep) list(owner finalizer.Owner, object *live.Object, content map[string]any) (paths []string, malformed error) {
	s.owner, s.claims, s.evicted = object, owner.Claims(), map[string]bool{}
	var blocks []string
	for _, parent := range object.Meta.GetOwnerReferences() {
		if parent.BlockOwnerDeletion != nil && *parent.BlockOwnerDeletion {
			blocks = append(blocks, string(parent.UID))
		}
	}
	for _, rule := range s.claims {
		entries, problem := facts.Inventory(content, rule.Inventory.Path)
		malformed, paths = cmp.Or(malformed, problem), append(paths, rule.Inventory.Path.String())
		for _, ref := range slices.Backward(entries) {
			s.items = append(s.items, newItem(finalizer.Entry{Ref: ref, Owner: owner.Object, OwnerPlural: object.Resource.Plural, OwnerBlocks: blocks, Rule: rule}))
		}
	}
	return paths, malformed
}
