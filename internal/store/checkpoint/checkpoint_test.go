package checkpoint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/store/checkpoint"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// stream keeps the latest message of each subject, as the state does.
type stream struct {
	messages []checkpoint.Message
	last     uint64
	now      time.Duration
}

func (s *stream) put(sort, key string, removal bool) {
	s.last++
	s.now += time.Second
	s.messages = slices.DeleteFunc(s.messages, func(m checkpoint.Message) bool { return m.Subject == sort+key })
	s.messages = append(s.messages, checkpoint.Message{
		Sort: sort, Subject: sort + key, Sequence: s.last, Stored: start.Add(s.now), Removal: removal,
	})
}

func (s *stream) churn(t *rapid.T) {
	for range rapid.IntRange(0, 40).Draw(t, "writes") {
		sort := rapid.SampledFrom([]string{"tag", "case", "ruling", "object"}).Draw(t, "sort")
		s.put(sort, fmt.Sprint(rapid.IntRange(0, 5).Draw(t, "key")), rapid.IntRange(0, 3).Draw(t, "removal") == 0)
	}
}

func (s *stream) count(earlier *pb.Checkpoint, old bool) *checkpoint.Counter {
	counter := checkpoint.NewCounter(earlier, old)
	for _, message := range s.messages {
		message.MayHaveExpired = old
		counter.Count(message)
	}
	return counter
}

// losses begins a term, as a planner does before it asks.
func (s *stream) losses(earlier *pb.Checkpoint, old bool) string {
	s.put("term", "", false)
	return s.count(earlier, old).Losses(nil)
}

func TestASoundStateHasLostNothingWhateverHappenedSinceItsCheckpoint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &stream{}
		s.churn(t)
		earlier := s.count(nil, false).Checkpoint()
		s.churn(t)
		old := rapid.Bool().Draw(t, "the removals have expired")
		s.messages = slices.DeleteFunc(s.messages, func(m checkpoint.Message) bool { return old && m.Removal })
		if lost := s.losses(earlier, old); lost != "" {
			t.Fatal(lost)
		}
	})
}

func TestAnyRecordThatCannotBeRebuiltIsMissed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &stream{}
		s.put("controls", "", false)
		s.churn(t)
		earlier := s.count(nil, false).Checkpoint()
		i := rapid.IntRange(0, len(s.messages)-1).Draw(t, "lost")
		matters := s.messages[i].Sort != "object" && !s.messages[i].Removal
		s.messages = slices.Delete(s.messages, i, i+1)
		if lost := s.losses(earlier, rapid.Bool().Draw(t, "old")); (lost != "") != matters {
			t.Fatalf("it says %q", lost)
		}
	})
}

func TestTheLossIsNamed(t *testing.T) {
	const cutOff = "it has lost its state from 2026-01-01T00:00:03Z on, the list of pauses, tags with their pushes (at least 38 of 40)"
	for want, damage := range map[string]func(*stream){
		cutOff:                                   func(s *stream) { s.messages, s.last = s.messages[:2], 3 },
		"it has lost all of its state, the list": func(s *stream) { s.messages, s.last = nil, 0 },
		"it has lost tags with their pushes (at least 3 of 40)": func(s *stream) { s.messages = s.messages[3:] },
		"it has lost the latest changes to tags": func(s *stream) {
			earlierVersion := checkpoint.Message{Sort: "tag", Subject: "tag20", Sequence: 1, Stored: start}
			s.messages = slices.Concat([]checkpoint.Message{earlierVersion}, slices.Delete(s.messages, 20, 21))
		},
	} {
		s := &stream{}
		s.put("tag", "20", false)
		for i := range 40 {
			s.put("tag", fmt.Sprint(i), false)
		}
		s.put("controls", "", false)
		earlier := s.count(nil, false).Checkpoint()
		damage(s)
		if lost := s.losses(earlier, false); !strings.HasPrefix(lost, want) {
			t.Errorf("got %q, want %q", lost, want)
		}
	}
}

func TestOnlyAgeAndTheBudgetMayTakeFromTheLedger(t *testing.T) {
	extent := func(first, last uint64, now time.Duration) *pb.Extent {
		return &pb.Extent{
			Stream: "SEXTON_LEDGER", First: first, Last: last, Messages: last + 1 - first, Retention: durationpb.New(24 * time.Hour),
			FirstTime: timestamppb.New(start), LastTime: timestamppb.New(start.Add(time.Hour)), Time: timestamppb.New(start.Add(now)),
		}
	}
	with := func(e *pb.Extent, change func(*pb.Extent)) *pb.Extent { change(e); return e }
	const soon, nextDay = 2 * time.Hour, 24*time.Hour + time.Minute
	for name, c := range map[string]struct {
		now  *pb.Extent
		want string
	}{
		"it has grown":                {extent(1, 150, soon), ""},
		"its end is cut off":          {extent(1, 60, soon), "ledger entries (at least 40 of 100)"},
		"its start is gone":           {extent(31, 120, soon), "ledger entries (at least 30 of 100)"},
		"it has a hole":               {with(extent(1, 120, soon), func(e *pb.Extent) { e.Messages = 115 }), "(at least 5 of 100)"},
		"its start has expired":       {extent(31, 100, nextDay), ""},
		"more is gone than expired":   {extent(101, 100, nextDay), "(all 100)"},
		"all has expired":             {extent(101, 100, 30*time.Hour), ""},
		"the retention was shortened": {with(extent(101, 100, soon), func(e *pb.Extent) { e.Retention = durationpb.New(time.Minute) }), ""},
		"it gave way":                 {with(extent(31, 130, soon), func(e *pb.Extent) { e.NearLimit = true }), ""},
		"a replica lags":              {with(extent(1, 60, soon), func(e *pb.Extent) { e.Replicated = true }), ""},
		"the bus was emptied":         {with(extent(1, 0, soon), func(e *pb.Extent) { e.Created = timestamppb.New(start) }), ""},
	} {
		earlier := &pb.Checkpoint{Extents: []*pb.Extent{extent(1, 100, time.Hour)}}
		lost := checkpoint.NewCounter(earlier, false).Losses([]*pb.Extent{c.now})
		if !strings.HasSuffix(lost, c.want) || c.want == "" && lost != "" {
			t.Errorf("%s: got %q, want %q", name, lost, c.want)
		}
	}
}

func TestWhatGaveWayBeforeTheBudgetWasRaisedIsNoLoss(t *testing.T) {
	extent := func(first uint64, nearLimit bool) []*pb.Extent {
		return []*pb.Extent{{
			Stream: "SEXTON_HISTORY", First: first, Last: first + 99, Messages: 100, NearLimit: nearLimit,
			Retention: durationpb.New(time.Hour),
			FirstTime: timestamppb.New(start), LastTime: timestamppb.New(start), Time: timestamppb.New(start),
		}}
	}
	if lost := checkpoint.NewCounter(&pb.Checkpoint{Extents: extent(1, true)}, false).Losses(extent(31, false)); lost != "" {
		t.Error(lost)
	}
}
