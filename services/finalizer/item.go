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
	target, state, err := s.attemptRemoval(limited, next)
	for tries := 1; tries < maxConflicts && (apierrors.IsConflict(err) || apierrors.IsNotFound(err)); tries++ {
		target, state, err = s.attemptRemoval(limited, next)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, kube.ErrDiscovery) {
		s.unanswered[kinds.Of(next.Ref)] = err
	}
	result, key := classify(err), next.entryKey()
	verdict := result.Verdict()
	if verdict.Result != ledger.Done && verdict.Result != ledger.Skipped {
		state, key = failing, key+verdict.Reason
	}
	if state != s.progress.states[next.key] {
		if err := s.Note(ctx, key, ledger.Delete, target, verdict); err != nil {
			return s.heldBy(target, worker.Classify(err))
		}
	}
	if s.progress.states[next.key] = state; verdict.Result == ledger.Done {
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

// attemptRemoval always returns an error: the verdict on the entry, or why there is none. The state goes with a verdict
// of done or skipped.
func (s *sweep) attemptRemoval(ctx context.Context, next item) (target *pb.Ref, then state, err error) {
	if skip := next.Allowed(); skip != nil {
		return next.Presumed(), skipped, skip
	}
	if err := s.unanswered[kinds.Of(next.Ref)]; err != nil {
		return next.Presumed(), failing, err
	}
	target, object, err := s.read(ctx, next)
	if absent, notServed := errors.AsType[*kube.NotServedError](err); notServed && absent.Meant != "" {
		return target, failing, ledger.Say(ledger.Waiting, ledger.InvalidInventory, "%v", absent)
	} else if notServed {
		return target, gone, ledger.Say(ledger.Skipped, ledger.KindRemoved, "%v, so this counts as gone", absent)
	}
	if err != nil {
		return target, skipped, err
	}
	if object == nil {
		return target, gone, s.alreadyGone("gone")
	}
	if skip := next.Judge(object.Fact()); skip != nil {
		return target, skipped, skip
	}
	if target = object.Fact().GetRef(); object.Fact().GetDeleting() {
		return target, asked, s.alreadyGone("being deleted")
	}
	if err := s.delete(ctx, next, object); err != nil {
		return target, skipped, err
	}
	deed := "deleted"
	if policy.IsRunning(object.Fact()) {
		deed, s.evicted[object.Fact().GetController().GetUid()] = "evicted", true
	}
	return target, asked, ledger.Say(ledger.Done, ledger.OwnerDeleted, "%s as part of the inventory of %s",
		deed, ledger.Describe(next.Owner.GetRef()))
}

// delete deletes the object of an entry, unless it is another's, is protected, or would take along what is.
func (s *sweep) delete(ctx context.Context, next item, object *live.Object) (err error) {
	listed := gate.Listed{Object: object, Propagation: next.Rule.Propagation}
	if listed.Ancestors, err = s.Relatives(ctx, object); err != nil {
		return err
	}
	if err := s.checkOwnership(ctx, next, listed); err != nil {
		return err
	}
	if s.contents, err = s.AdmitListed(ctx, listed); err != nil {
		return err
	}
	pulls, err := s.objectToReplacing(ctx, listed)
	if err != nil {
		return err
	}
	if objection := cmp.Or(s.contents.Objection(), pulls); objection != nil {
		// An approval is for one entry, although two may take the same protected objects along.
		objection.ID = ledger.ID(objection.ID, object.Fact().GetRef().GetUid())
		if !objection.IsWaived(s.Command.GetFinalizer().GetWaives()) {
			return objectionError{objection}
		}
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

// objectionError holds an entry for an operator's approval.
type objectionError struct{ *policy.Objection }

func (e objectionError) Error() string { return e.Verdict.Error() }

func classify(err error) worker.Result {
	if objected, is := errors.AsType[objectionError](err); is {
		return worker.Object(objected.Objection)
	}
	return worker.Classify(err)
}

func (s *sweep) alreadyGone(how string) *ledger.Verdict {
	if s.Repeated {
		return ledger.Say(ledger.Done, ledger.AlreadyGone, "it is %s; an attempt that a crash or a lost reply cut short may have deleted it", how)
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

// lingering returns the object of an entry whose deletion was accepted, or nil once it no longer holds the owner.
func (s *sweep) lingering(ctx context.Context, next item) (*live.Object, error) {
	_, object, err := s.read(ctx, next)
	if kube.IsNotServed(err) || err == nil && !next.Lingers(object.Fact()) {
		return nil, nil
	}
	return object, err
}
