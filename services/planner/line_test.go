package planner

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// lined returns the command with an id such as "Ax1", which is of the rule A and in the namespace x. A dash stands for none.
func lined(id string) *pb.Command {
	command := &pb.Command{Id: id, Target: &pb.Ref{ApiVersion: "v1", Kind: "Thing", Namespace: strings.Trim(id[1:2], "-")}}
	if id[0] != '-' {
		command.Rules = []*pb.RuleRef{{Kind: "ReapRule", Name: id[:1]}}
	}
	return command
}

func takeIDs(l *line, count int) (ids []string) {
	for _, event := range l.take(count) {
		ids = append(ids, event.Data.(*pb.Command).GetId())
	}
	return ids
}

func TestALineHandsOutCommandsInTheirTurns(t *testing.T) {
	for name, row := range map[string]struct{ added, removed, want string }{
		"one namespace keeps its order":           {added: "Ax3 Ax1 Ax2", want: "Ax3 Ax1 Ax2"},
		"rules take turns":                        {added: "Ax1 Ax2 Ax3 Bx1 Bx2 Cx1", want: "Ax1 Bx1 Cx1 Ax2 Bx2 Ax3"},
		"commands of no rule share a turn":        {added: "-x1 -x2 Ax1 Ax2", want: "-x1 Ax1 -x2 Ax2"},
		"namespaces take turns":                   {added: "Ax1 Ax2 Ax3 Ay1 Ay2", want: "Ax1 Ay1 Ax2 Ay2 Ax3"},
		"more namespaces give no more turns":      {added: "Ax1 Ay1 Az1 Bx1 Bx2", want: "Ax1 Bx1 Ay1 Bx2 Az1"},
		"what is cluster-scoped stays first":      {added: "A-1 A-2 Ax1 Ay1", want: "A-1 A-2 Ax1 Ay1"},
		"what is cluster-scoped stays last":       {added: "Ax1 Ax2 Ay1 A-1", want: "Ax1 Ay1 Ax2 A-1"},
		"what is cluster-scoped stays between":    {added: "Ax1 Ax2 A-1 Ay1 Ax3", want: "Ax1 Ax2 A-1 Ay1 Ax3"},
		"it holds no other rule up":               {added: "Ax1 Ax2 A-1 B-1", want: "Ax1 B-1 Ax2 A-1"},
		"a command keeps its first place":         {added: "Ax1 Ax2 Ax1", want: "Ax1 Ax2"},
		"a removed command does not come out":     {added: "Ax1 Ax2 Ax3", removed: "Ax2", want: "Ax1 Ax3"},
		"an emptied rule or run has no turn":      {added: "A-1 Ax1 Bx1 Cx1", removed: "A-1 Bx1", want: "Ax1 Cx1"},
		"removing what is absent changes nothing": {added: "Ax1", removed: "Ax2 Bx1", want: "Ax1"},
	} {
		l := newLine()
		for id := range strings.FieldsSeq(row.added) {
			l.add(bus.Event{Data: lined(id)})
		}
		for id := range strings.FieldsSeq(row.removed) {
			l.remove(id)
		}
		if got := strings.Join(takeIDs(l, 100), " "); got != row.want {
			t.Errorf("%s: got %s, want %s", name, got, row.want)
		}
	}
}

func TestANamespacesOwnCommandStaysBehindThoseOfItsContents(t *testing.T) {
	l := newLine()
	namespace := lined("Ax3")
	namespace.Target = &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: "x"}
	for _, command := range []*pb.Command{lined("Ax1"), lined("Ax2"), namespace, lined("Ay1")} {
		l.add(bus.Event{Data: command})
	}
	if got := strings.Join(takeIDs(l, 4), " "); got != "Ax1 Ay1 Ax2 Ax3" {
		t.Errorf("the order is %s", got)
	}
}

func TestALinesSummaryHasItsLengthAndItsOldestDecision(t *testing.T) {
	l := newLine()
	for i, second := range []int64{30, 10, 20} {
		command := lined(fmt.Sprint("Ax", i))
		command.Decided = timestamppb.New(time.Unix(second, 0))
		l.add(bus.Event{Data: command})
	}
	for _, want := range []struct{ length, second int }{{3, 10}, {2, 10}, {1, 20}} {
		if got := l.summary(); got.Length != want.length || got.Since.Unix() != int64(want.second) {
			t.Errorf("the summary is %v, want %v", got, want)
		}
		l.take(1)
	}
	if got := l.summary(); got != (bus.Line{}) {
		t.Errorf("the summary of an empty line is %v", got)
	}
}

// lineModel is a line, and a plain list of what should be in it.
type lineModel struct {
	line    *line
	waiting []string
	// served holds, for each rule that waits, the others that have had a turn since it last had one or began to wait.
	served map[byte][]byte
}

func (m *lineModel) drop(id string) {
	m.waiting = slices.DeleteFunc(m.waiting, func(other string) bool { return other == id })
	if !slices.ContainsFunc(m.waiting, func(other string) bool { return other[0] == id[0] }) {
		delete(m.served, id[0])
	}
}

func (m *lineModel) take(t *rapid.T) {
	taken := takeIDs(m.line, 1)
	if len(taken) != min(1, len(m.waiting)) {
		t.Fatalf("%q came out of %q", taken, m.waiting)
	}
	for _, id := range taken {
		m.checkOrder(t, id)
		for rule, others := range m.served {
			if slices.Contains(others, id[0]) {
				t.Fatalf("%s had a second turn while %c waited", id, rule)
			}
			m.served[rule] = append(others, id[0])
		}
		m.served[id[0]] = nil
		m.drop(id)
	}
}

func (m *lineModel) checkOrder(t *rapid.T, id string) {
	place := slices.Index(m.waiting, id)
	if place < 0 {
		t.Fatalf("%s came out, and is not among %q", id, m.waiting)
	}
	for _, earlier := range m.waiting[:place] {
		mayPass := earlier[1] != id[1] && earlier[1] != '-' && id[1] != '-'
		if earlier[0] == id[0] && !mayPass {
			t.Fatalf("%s came out before %s", id, earlier)
		}
	}
}

func (m *lineModel) add(t *rapid.T) {
	ids := rapid.StringMatching(`[ABC-][xyz-][1-3]`)
	for _, id := range rapid.SliceOfN(ids, 1, 5).Draw(t, "ids") {
		m.line.add(bus.Event{Data: lined(id)})
		if !slices.Contains(m.waiting, id) {
			m.waiting = append(m.waiting, id)
		}
		if _, waits := m.served[id[0]]; !waits {
			m.served[id[0]] = nil
		}
	}
}

func TestEachCommandLeavesALineOnceInItsOrderAndNoRuleIsPassedOver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &lineModel{line: newLine(), served: map[byte][]byte{}}
		t.Repeat(map[string]func(*rapid.T){
			"add": m.add,
			"remove": func(t *rapid.T) {
				id := rapid.SampledFrom(append([]string{"Ax1"}, m.waiting...)).Draw(t, "id")
				m.line.remove(id)
				m.drop(id)
			},
			"take": m.take,
			"": func(t *rapid.T) {
				if m.line.length() != len(m.waiting) {
					t.Fatalf("the length is %d with %q", m.line.length(), m.waiting)
				}
			},
		})
		for len(m.waiting) > 0 {
			m.take(t)
		}
		if left := m.line.length() + m.line.rules.children.Len() + len(m.line.rules.byName); left > 0 {
			t.Fatalf("an empty line still holds %d things", left)
		}
	})
}
