package pauses

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxHoldNote is how long the note of a hold grows, in bytes. The ledger has every loss, also those that do not fit.
const maxHoldNote = 2000

// IsHold reports whether Sexton made a pause itself, because it cannot trust its store.
func IsHold(pause *pb.Pause) bool { return pause.GetReason() != "" }

// Holds returns the holds among some pauses. One for damage comes first, since a store that has lost its end looks old too.
func Holds(all []*pb.Pause) []*pb.Pause {
	holds := slices.DeleteFunc(slices.Clone(all), func(pause *pb.Pause) bool { return !IsHold(pause) })
	if i := slices.IndexFunc(holds, func(hold *pb.Pause) bool { return hold.GetReason() == ledger.StoreDamaged }); i > 0 {
		holds[0], holds[i] = holds[i], holds[0]
	}
	return holds
}

// Hold returns the controls with a hold that says what is lost, and that hold. If one is in force for this reason, it
// keeps its time and its note grows.
func Hold(stored *pb.Controls, reason, lost string, now time.Time) (*pb.Controls, *pb.Pause) {
	hold := &pb.Pause{Reason: reason, Note: lost, Time: timestamppb.New(now)}
	if earlier := Find(stored.GetPauses(), hold); earlier != nil {
		hold.Time = earlier.GetTime()
		hold.Note = earlier.GetNote()
		if !strings.Contains(hold.GetNote(), lost) && len(hold.GetNote())+len(lost) <= maxHoldNote {
			hold.Note += "; " + lost
		}
	}
	controls := &pb.Controls{
		Pauses:  append(without(stored.GetPauses(), hold), hold),
		Resumes: without(stored.GetResumes(), hold),
	}
	return controls, hold
}

// HoldAfter returns a hold among some pauses that began after some time, or nil.
func HoldAfter(all []*pb.Pause, since time.Time) *pb.Pause {
	for _, hold := range Holds(all) {
		if hold.GetTime().AsTime().After(since) {
			return hold
		}
	}
	return nil
}

// LastHold returns the hold that began last, whether it is in force or an operator has lifted it since, or nil if there is none.
func LastHold(stored *pb.Controls) *pb.Pause {
	var last *pb.Pause
	for _, list := range [][]*pb.Pause{stored.GetPauses(), stored.GetResumes()} {
		for _, pause := range list {
			if IsHold(pause) && (last == nil || pause.GetTime().AsTime().After(last.GetTime().AsTime())) {
				last = pause
			}
		}
	}
	return last
}

// HeldAfter reports whether a hold began after some time, whether it is in force or an operator has lifted it since.
func HeldAfter(stored *pb.Controls, since time.Time) bool {
	last := LastHold(stored)
	return last != nil && last.GetTime().AsTime().After(since)
}

// Summary says in a few words why there is a hold.
func Summary(hold *pb.Pause) string {
	if hold.GetReason() == ledger.StoreDamaged {
		return "Sexton holds every write because its store is damaged"
	}
	return "Sexton holds every write because its store is older than its clusters"
}

// ExplainHold says why there is a hold, what is lost, and how to end it.
func ExplainHold(hold *pb.Pause) string {
	return Summary(hold) + " (" + hold.GetReason() + ", since " + hold.GetTime().AsTime().Format(time.RFC3339) + "): " + hold.GetNote() +
		". Repeat what is lost, see in `sexton queue` what would go ahead, and end the hold with `sexton resume --hold`"
}
