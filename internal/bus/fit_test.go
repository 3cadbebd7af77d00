package bus_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAnExplanationThatNoMessageHoldsIsCutShort(t *testing.T) {
	t.Parallel()
	b := bustest.Connect(t, bustest.Start(t), services.Planner)
	bustest.Prepare(t, b)
	long := strings.Repeat("x", 2<<20)
	for name, text := range map[string]string{"long": "it said " + long, "garbled": "it said \xff"} {
		entry := &pb.Entry{Id: name, Message: text, Target: &pb.Ref{Name: text}, Rules: slices.Repeat([]string{"Rule/any"}, len(text)/8)}
		outcome := &pb.Outcome{Id: name, Entry: entry}
		report := &pb.RuleReport{Rule: &pb.RuleRef{Uid: name}, Problem: text}
		tag := &pb.Tag{Image: name, LookUp: &pb.LookUp{Problem: text}}
		must(t, b.PutAll(t.Context(), []bus.Event{{Data: entry}, {Data: outcome}, {Data: report}, {Data: tag}}))

		outcome, _ = bustest.Get(t, b, outcome)
		report, _ = bustest.Get(t, b, report)
		tag, _ = bustest.Get(t, b, tag)
		entries := bustest.Ledger(t, b)
		for _, kept := range []string{
			entries[len(entries)-1].GetMessage(), outcome.GetEntry().GetMessage(), report.GetProblem(), tag.GetLookUp().GetProblem(),
		} {
			if !strings.HasPrefix(kept, "it said ") {
				t.Errorf("of a %s text, %.100q is kept", name, kept)
			}
		}
	}
	if err := b.Put(t.Context(), bus.Event{Data: &pb.Ruling{Waives: long}}); !errors.Is(err, bus.ErrUnfit) {
		t.Errorf("a record that cannot be cut without changing its meaning: %v", err)
	}
}
