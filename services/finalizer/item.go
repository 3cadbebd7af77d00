package finalizer

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// itemTimeout keeps one object behind a hanging webhook from using up the attempt.
	itemTimeout = 12 * time.Second
	// maxConflicts is how often a changing object is read and judged again in one attempt.
	maxConflicts = 3
)

// item is an entry of the inventory, with the hash that progress knows it by.
type item struct {
	finalizer.Entry
	key uint64
}

func newItem(entry finalizer.Entry) item {
	ref := entry.Ref
	return item{entry, hash(entry.Rule.Key, ref.GetApiVersion(), ref.GetKind(), ref.GetNamespace(), ref.GetName(), ref.GetUid())}
}

func (i item) entryKey() string { return strconv.FormatUint(i.key, 16) }

// remove deletes one object, or finds why not, and records that. It returns nil unless the entry holds the owner.
func (s *sweep) remove(ctx context.Context, next item) *worker.Result {
	limited, cancel := context.WithTimeout(ctx, itemTimeout)
	defer cancel()
	target, state, err := s.removeOnce(limited, next)
	for tries := 1; tries < maxConflicts && (apierrors.IsConflict(err) || apierrors.IsNotFound(err)); tries++ {
		target, state, err = s.removeOnce(limited, next)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, kube.ErrDiscovery) {
		s.unanswered[kinds.Of(next.Ref)] = err
	}
	result := classify(err)
	verdict := result.Verdict()
	s.progress.doubted[next.key] = result.LeavesDoubt(s.progress.doubted[next.key])
	key := next.entryKey()
	if verdict.Result != ledger.Done && verdict.Result != ledger.Skipped {
		state = failing
		key += verdict.Reason // The ledger entry of a failure must not have the id of the later one for the delete.
	}
	if state != s.progress.states[next.key] {
		if err := s.Note(ctx, key, ledger.Delete, target, verdict); err != nil {
			return s.heldBy(target, worker.Classify(err))
		}
	}
	s.progress.states[next.key] = state
	if verdict.Result == ledger.Done {
		s.progress.deleted++
	}
	if state == failing {
		return s.heldBy(target, result)
	}
	return nil
}

func (s *sweep) heldBy(ref *pb.Ref, result worker.Result) *worker.Result {
	return new(result.About("held by %s", ledger.Describe(ref)))
}

// removeOnce reads the object of an entry, judges it and deletes it. Its error is never nil: it is the verdict on the
// entry, even that it is done, or else what went wrong. The state counts only if that verdict is done or skipped.
func (s *sweep) removeOnce(ctx context.Context, next item) (target *pb.Ref, then state, err error) {
	if skip := next.CheckKind(); skip != nil {
		return next.Presumed(), skipped, skip
	}
	if err := s.unanswered[kinds.Of(next.Ref)]; err != nil {
		return next.Presumed(), failing, err
	}
	target, object, err := s.read(ctx, next)
	if absent, notServed := errors.AsType[*kube.NotServedError](err); notServed {
		if absent.Meant != "" { // The kind looks like a misspelling of one that is served, so the object may well exist.
			return target, failing, ledger.Say(ledger.Waiting, ledger.InvalidInventory, "%v", absent)
		}
		return target, gone, ledger.Say(ledger.Skipped, ledger.KindRemoved, "%v, so this counts as gone", absent)
	}
	if err != nil {
		return target, skipped, err
	}
	if object == nil {
		return target, gone, s.alreadyGone(next, "gone")
	}
	if skip := next.Judge(object.Fact()); skip != nil {
		return target, skipped, skip
	}
	target = object.Fact().GetRef()
	if object.Fact().GetDeleting() {
		return target, asked, s.alreadyGone(next, "being deleted")
	}
	if err := s.delete(ctx, next, object); err != nil {
		return target, skipped, err
	}
	deed := "deleted"
	if policy.IsRunning(object.Fact()) {
		deed = "evicted"
		s.evicted[object.Fact().GetController().GetUid()] = true
	}
	return target, asked, ledger.Say(ledger.Done, ledger.OwnerDeleted, "%s as part of the inventory of %s",
		deed, ledger.Describe(next.Owner.GetRef()))
}

// delete deletes the object of an entry, unless it is another's, is protected, or would take along what is.
func (s *sweep) delete(ctx context.Context, next item, object *live.Object) error {
	ancestors, err := s.Relatives(ctx, object)
	if err != nil {
		return err
	}
	listed := gate.Listed{Object: object, Ancestors: ancestors, Propagation: next.Rule.Propagation}
	if err := s.checkOwnership(ctx, next, listed); err != nil {
		return err
	}
	if err := s.checkHarms(ctx, listed); err != nil {
		return err
	}
	if controller := object.Fact().GetController().GetUid(); controller != "" && policy.IsRunning(object.Fact()) {
		evicting.LockKey(controller)
		defer func() { _ = evicting.UnlockKey(controller) }() // This kind of lock never fails.
	}
	if err := s.awaitTurn(ctx, listed); err != nil {
		return err
	}
	return s.DeleteListed(ctx, next.entryKey(), listed)
}

// checkHarms refuses an object that is protected, and objects to a delete that would do a harm which no operator has accepted.
func (s *sweep) checkHarms(ctx context.Context, listed gate.Listed) (err error) {
	s.contents, err = s.AdmitListed(ctx, listed)
	if err != nil {
		return err
	}
	pulls, err := s.objectToReplacing(ctx, listed)
	if err != nil {
		return err
	}
	objection := cmp.Or(s.contents.Objection(), pulls)
	if objection == nil {
		return nil
	}
	// An approval is for one entry, although two may take the same protected objects along.
	objection.ID = ledger.ID(objection.ID, listed.Fact().GetRef().GetUid())
	if objection.IsWaived(s.Command.GetFinalizer().GetWaives()) {
		return nil
	}
	return objectionError{objection}
}

// objectionError holds an entry for an operator's approval.
type objectionError struct{ *policy.Objection }

func (e objectionError) Error() string { return e.Verdict.Error() }

// classify is worker.Classify that also knows an objectionError.
func classify(err error) worker.Result {
	if objected, is := errors.AsType[objectionError](err); is {
		return worker.WaitForObjection(objected.Objection)
	}
	return worker.Classify(err)
}

func (s *sweep) alreadyGone(next item, how string) *ledger.Verdict {
	if s.progress.doubted[next.key] {
		return ledger.Say(ledger.Done, ledger.AlreadyGone,
			"it is %s; an attempt that a crash or a lost reply cut short may have deleted it", how)
	}
	return ledger.Say(ledger.Skipped, ledger.AlreadyGone, "it was %s already", how)
}

// read returns what an entry means, and the object that has that name, if any.
func (s *sweep) read(ctx context.Context, next item) (*pb.Ref, *live.Object, error) {
	resource, err := s.Live.Resolve(ctx, kinds.Of(next.Ref))
	if err != nil {
		return next.Presumed(), nil, err
	}
	ref, verdict := next.Locate(resource.Namespaced)
	if verdict != nil {
		return ref, nil, verdict
	}
	object, err := s.Live.Read(ctx, ref)
	return ref, object, err
}

// remaining returns the object of an entry whose deletion was accepted, or nil once it no longer holds the owner.
func (s *sweep) remaining(ctx context.Context, next item) (*live.Object, error) {
	_, object, err := s.read(ctx, next)
	if kube.IsNotServed(err) || (err == nil && !next.HoldsOwner(object.Fact())) {
		return nil, nil
	}
	return object, err
}
