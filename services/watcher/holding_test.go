package watcher

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAFactSaysWhatHasEndedForAnHour(t *testing.T) {
	read := []fieldpath.Field{{Key: "references"}, {Key: "condition"}}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var before holding
	for i, step := range []struct {
		after      time.Duration
		references []string
		holds      bool
		want       []string
	}{
		{references: []string{"a", "b"}, holds: true},
		{references: []string{"b", "c"}, holds: true, want: []string{"a"}},
		{after: 30 * time.Minute, references: []string{"a", "b"}, want: []string{"a", "c", "condition"}},
		{after: 40 * time.Minute, references: []string{"a", "b"}, holds: true, want: []string{"c", "condition"}},
	} {
		now = now.Add(step.after)
		fact := &pb.Object{Fields: map[string]*pb.Field{"references": {References: step.references}, "condition": {Holds: step.holds}}}
		fact.Ended = before.endedBy(fact, read, now)
		if got := slices.Sorted(maps.Keys(fact.GetEnded())); !slices.Equal(got, step.want) {
			t.Errorf("step %d: %q have ended, want %q", i, got, step.want)
		}
		before = holdingOf(fact)
	}
	if ended := before.endedBy(&pb.Object{}, nil, now.Add(time.Hour)); len(ended) > 0 {
		t.Errorf("a field that no rule reads any more has ended: %v", ended)
	}
}

func TestAHeartbeatThatOneRuleReadsDoesNotChangeTheFieldsOfAnother(t *testing.T) {
	hashWith := func(condition *pb.Field) uint64 {
		fields := map[string]*pb.Field{"text v1 .spec.id": {Text: "a"}, "condition v1 0123": condition}
		return summarize(&pb.Object{Fields: fields}).fieldsHash
	}
	if hashWith(&pb.Field{Holds: true}) != hashWith(&pb.Field{}) {
		t.Error("a reap's grace would begin again with each change of a clean-up's condition on its current id")
	}
}
