package witness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// RestraintsOf returns what operators have forbidden in the store's cluster.
func RestraintsOf(store Store, rulings Rulings) *pb.Restraints {
	restraints := &pb.Restraints{}
	for _, pause := range store.Controls.GetPauses() {
		if !pauses.IsHold(pause) && pauses.Reaches(pause, store.Mark.GetCluster()) {
			restraints.Pauses = append(restraints.Pauses, pause)
		}
	}
	// The widest pauses come first, and so do the newest refusals below, since Pack leaves out the last ones.
	slices.SortStableFunc(restraints.Pauses, func(a, b *pb.Pause) int { return cmp.Compare(len(a.GetRule()), len(b.GetRule())) })
	restraints.Pauses = pauses.InTurn(restraints.Pauses)
	for _, ruling := range rulings.ByTicket {
		if view.IsRefusal(ruling.GetKind()) {
			restraints.Refusals = append(restraints.Refusals, ruling)
		}
	}
	slices.SortFunc(restraints.Refusals, func(a, b *pb.Ruling) int {
		return cmp.Or(b.GetTime().AsTime().Compare(a.GetTime().AsTime()), cmp.Compare(a.GetTicket(), b.GetTicket()))
	})
	return restraints
}

// IsBehind reports whether a store is older than its witness.
func IsBehind(store Store, witness *pb.Witness) bool {
	return store.Mark.GetSerial() < witness.GetMark().GetSerial()
}

// isAhead reports whether it is the witness that is old, as after a restore of etcd. It then proves nothing.
func isAhead(store Store, witness *pb.Witness) bool {
	return store.Mark.GetSerial() > witness.GetMark().GetSerial()
}

// LostPauses returns the pauses that a witness has, and that the store neither has nor knows to be lifted.
func LostPauses(store Store, witness *pb.Witness) []*pb.Pause {
	if isAhead(store, witness) {
		return nil
	}
	behind := IsBehind(store, witness)
	return slices.DeleteFunc(Unpack(witness).GetPauses(), func(pause *pb.Pause) bool {
		if pauses.IsHold(pause) || !pauses.Reaches(pause, store.Mark.GetCluster()) {
			return true
		}
		inForce := pauses.Find(store.Controls.GetPauses(), pause) != nil
		return inForce || wasLifted(store, pause, behind) || !behind && pauses.MayHaveForgotten(store.Controls, pause)
	})
}

// wasLifted reports whether the store knows that an operator has lifted this pause, and not just an earlier one like it.
func wasLifted(store Store, pause *pb.Pause, behind bool) bool {
	switch lifted := pauses.Find(store.Controls.GetResumes(), pause); {
	case lifted == nil:
		return false
	case lifted.GetTime() == nil: // A gateway of an earlier release does not note which pause it lifted.
		return !behind
	default:
		return !lifted.GetTime().AsTime().Before(pause.GetTime().AsTime())
	}
}

// LostRefusals returns the rejections and drops that a witness has, and that the store neither has nor knows to be ended.
func LostRefusals(store Store, rulings Rulings, witness *pb.Witness) []*pb.Ruling {
	if isAhead(store, witness) {
		return nil
	}
	return slices.DeleteFunc(Unpack(witness).GetRefusals(), func(refusal *pb.Ruling) bool {
		stored, known := rulings.ByTicket[refusal.GetTicket()]
		if !IsBehind(store, witness) {
			return known
		}
		return view.IsRefusal(stored.GetKind()) || stored.GetTime().AsTime().After(refusal.GetTime().AsTime())
	})
}

// Loss is what a store lacks in comparison with its witness.
type Loss struct {
	Pauses   []*pb.Pause
	Refusals []*pb.Ruling
	// Reason is that of the hold which the loss calls for, if any, and Message says what is lost.
	Reason, Message string
}

// Compare finds what a store lacks. The witness may be nil.
func Compare(store Store, rulings Rulings, witness *pb.Witness) Loss {
	loss := Loss{Pauses: LostPauses(store, witness), Refusals: LostRefusals(store, rulings, witness)}
	behind := IsBehind(store, witness)
	written := witness.GetTime().AsTime()
	hold := pauses.HoldAfter(store.Controls.GetPauses(), written)
	reason := ledger.StoreDamaged
	var parts []string
	switch {
	case !behind && len(loss.Pauses) == 0:
		return loss
	case behind && pauses.HoldAfter(store.Controls.GetResumes(), written) != nil: // An operator knows, and has resumed.
		return loss
	case behind && hold.GetReason() == ledger.StoreRestored: // That hold says already from when on changes are lost.
		reason = ledger.StoreRestored
		parts = append(parts, "changes kept coming until "+timeOf(witness.GetMark()))
	case behind && hold == nil:
		reason = ledger.StoreRestored
		parts = append(parts, fmt.Sprintf("it lacks pushes, approvals, ledger entries and copies from between %s and %s",
			timeOf(store.Mark), timeOf(witness.GetMark())))
	}
	if n := len(loss.Pauses); n > 0 {
		parts = append(parts, fmt.Sprintf("pauses that it had lost and that are in force again: %d", n))
	}
	if n := len(loss.Refusals); n > 0 {
		parts = append(parts, fmt.Sprintf("rejections and drops that it had lost and that stand again: %d", n))
	}
	if n := Unpack(witness).GetLeftOut(); n > 0 {
		parts = append(parts, fmt.Sprintf("older rejections, drops or pauses that it may have lost for good: %d", n))
	}
	if len(parts) > 0 {
		loss.Reason, loss.Message = reason, strings.Join(parts, "; ")
	}
	return loss
}

func timeOf(mark *pb.Mark) string { return mark.GetTime().AsTime().Format(time.RFC3339) }
