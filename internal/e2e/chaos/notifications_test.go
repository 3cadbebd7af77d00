package chaos

import (
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// told returns a notification that the team's channel took. An entry's id is the second in which it was made.
func told(id string, count int, seconds ...int) rig.Notification {
	n := rig.Notification{ID: id, Time: at(seconds[0]), Channel: teamChannel, Status: http.StatusOK, Arrived: at(100)}
	n.Body = strconv.Itoa(count)
	n.Data.Count = count
	for _, second := range seconds {
		entry := rig.Entry{ID: strconv.Itoa(second)}
		entry.Target.Namespace = otherNamespace
		n.Data.Entries = append(n.Data.Entries, entry)
	}
	return n
}

func TestTheJudgeDemandsEachEntryOfAChannelAndNoOther(t *testing.T) {
	var entries []*pb.Entry
	for _, second := range []int{10, 20, 30, 40} {
		target := &pb.Ref{Namespace: otherNamespace}
		entries = append(entries, &pb.Entry{Id: strconv.Itoa(second), Time: timestamppb.New(at(second)), Target: target})
	}
	entries[3].Pushed = timestamppb.New(at(39))
	whole := told("a", 3, 10, 20, 30)
	refused, foreign, wordy := whole, told("b", 1, 50), told("b", 1, 50)
	refused.Status = http.StatusServiceUnavailable
	foreign.Data.Entries[0].Target.Namespace = "third"
	wordy.Body = "held with 3 more in " + namespace

	for name, c := range map[string]struct {
		got []rig.Notification
		// wiped has the bus lose its data at 5 s, in a burst that ends at 25 s.
		wiped, wrong bool
	}{
		"all but a push at the end":        {got: []rig.Notification{whole}},
		"refused, taken and repeated":      {got: []rig.Notification{refused, whole, whole}},
		"only refused":                     {got: []rig.Notification{refused}, wrong: true},
		"one left out":                     {got: []rig.Notification{told("a", 2, 10, 30)}, wrong: true},
		"counted, but not listed":          {got: []rig.Notification{told("a", 3, 10)}},
		"a repeat counts once":             {got: []rig.Notification{told("a", 2, 10), told("a", 2, 10)}, wrong: true},
		"a repeat with another body":       {got: []rig.Notification{whole, told("a", 2, 10, 20)}, wrong: true},
		"a repeat with another id":         {got: []rig.Notification{whole, told("b", 3, 10, 20, 30)}, wrong: true},
		"a longer stretch with another id": {got: []rig.Notification{told("b", 1, 10), whole}},
		"another namespace's entry":        {got: []rig.Notification{whole, foreign}, wrong: true},
		"another namespace's name":         {got: []rig.Notification{whole, wordy}, wrong: true},
		"a late start after a wipe":        {got: []rig.Notification{told("a", 1, 30)}, wiped: true},
		"a gap after a start after a wipe": {got: []rig.Notification{told("a", 2, 10, 30)}, wiped: true, wrong: true},
		"no start after a wipe":            {wiped: true, wrong: true},
	} {
		r := &run{}
		if c.wiped {
			r.wipes, r.placesFound = []time.Time{at(5)}, at(25)
		}
		err := errors.Join(examineTeam(c.got), r.examineRepeats(c.got), r.examineChannel(channels[len(channels)-1], entries, c.got))
		if (err != nil) != c.wrong {
			t.Errorf("%s: the judge says %v", name, err)
		}
	}
}
