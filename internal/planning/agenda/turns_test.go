package agenda_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// flooded has rules that each delete at once the Services that are labelled with its name.
type flooded struct {
	*jobtest.Cluster
	t        *testing.T
	stampKey string
	// cases and commands count what has been stored under each rule.
	cases, commands map[string]int
}

func newFlooded(t *testing.T) *flooded {
	t.Helper()
	f := &flooded{Cluster: jobtest.New(t), t: t, cases: map[string]int{}, commands: map[string]int{}}
	f.OnStore = func(record proto.Message) {
		if decided, isCase := record.(*pb.Case); isCase {
			rule := decided.GetSubject().GetName()
			f.cases[rule]++
			f.commands[rule] += len(decided.GetCommands())
		}
	}
	return f
}

func (f *flooded) addRule(name string, brake int, spareNewer bool) {
	f.stampKey = reap.Compile(f.Rule(reap.RuleKind, name, fmt.Sprintf(`{namespaces: [a], selector: {matchLabels: {rule: %s}},
		kinds: [{apiVersion: v1, kind: Service}], grace: 0s, brake: {deletes: %d},
		instance: {key: id, spareNewer: %t, current: {value: new}}}`, name, brake, spareNewer))).Stamp.Key
}

// addStale adds objects that a rule deletes. They all have its name.
func (f *flooded) addStale(rule string, count int) {
	for range count {
		object := f.Object("v1", "Service", "a", rule)
		object.Labels, object.Fields = map[string]string{"rule": rule}, map[string]*pb.Field{f.stampKey: {Text: "old"}}
		f.Put(object)
	}
}

func (f *flooded) stepUntilCommandOf(rule string) {
	f.t.Helper()
	for f.commands[rule] == 0 {
		if !f.Step() {
			f.t.Fatalf("the rule %s gets no command", rule)
		}
	}
}

func TestARulesBrakeIsAskedWhileAnothersFloodIsStillBeingCounted(t *testing.T) {
	// A rule that spares newer stamps stores its lineage amid the flood, which has all its cases looked at again.
	for _, spareNewer := range []bool{false, true} {
		f := newFlooded(t)
		f.addRule("big", 100_000, spareNewer)
		f.addRule("small", 10, false)
		f.addStale("big", 4*agenda.BatchSize)
		f.addStale("small", 1)
		f.stepUntilCommandOf("small")
		if f.cases["big"] > agenda.BatchSize {
			t.Errorf("with spareNewer %t, the delete waited for %d of the flood's cases", spareNewer, f.cases["big"])
		}
	}
}

func TestARulesBrakeIsAskedWhileAnothersFloodIsStillBeingLetThrough(t *testing.T) {
	f := newFlooded(t)
	f.addRule("big", 100_000, false)
	f.addRule("small", 10, false)
	f.addStale("big", 3*agenda.UnblockedBatchSize+agenda.BatchSize/2)
	f.stepUntilCommandOf("big")
	f.addStale("small", 1)
	f.stepUntilCommandOf("small")
	if f.commands["big"] > 3*agenda.UnblockedBatchSize {
		t.Errorf("the delete waited for all %d of the flood's commands", f.commands["big"])
	}
}

func TestABrakeCountsAllOfItsRulesFloodBeforeItLetsAnyThrough(t *testing.T) {
	f := newFlooded(t)
	f.addRule("big", 3*agenda.BatchSize-1, false)
	f.addRule("small", 10, false)
	f.addStale("big", 3*agenda.BatchSize)
	f.addStale("small", 1)
	f.Expect("delete small")
}

// scripted gives the next of its decisions each time that it is asked, and the stored case once there are no more.
type scripted struct {
	policy.NeverBlocked
	decisions []policy.Decision
}

func (*scripted) Affected(_ *view.Cluster, record proto.Message, touch func(string)) {
	if _, isFact := record.(*pb.Object); isFact {
		touch("only")
	}
}

func (*scripted) Candidates(*view.Cluster, func(string)) {}

func (s *scripted) Decide(cluster *view.Cluster, uid string, _ time.Time) policy.Decision {
	if len(s.decisions) == 0 {
		return policy.Decision{Case: cluster.Case(view.Key{Job: "scripted", UID: uid})}
	}
	next := s.decisions[0]
	s.decisions = s.decisions[1:]
	return next
}

// listing returns a decision for the one scripted case, with one command.
func listing(commandID string, settled bool) policy.Decision {
	key := view.Key{Job: "scripted", UID: "only"}.Proto()
	decided := &pb.Case{Cluster: "c", Key: key, Commands: []*pb.Command{{Id: commandID, CaseKey: key}}}
	return policy.Decision{Case: decided, Settled: settled}
}

func decideScript(checksSettled bool, decisions ...policy.Decision) (_ *agenda.Batch, panicked bool) {
	a := agenda.New(job.Table{{Name: "scripted", Policy: &scripted{decisions: decisions}}}, false)
	a.ChecksSettled, a.OnPanic = checksSettled, func(any, []byte) { panicked = true }
	a.Apply(object("any"))
	batch := a.Decide(a.View.Cluster("c"), time.Unix(1, 0))
	return batch, panicked
}

func TestACommandThatIsWithdrawnAndListedAgainInOneBatchHasNotEnded(t *testing.T) {
	batch, _ := decideScript(false, listing("wanted", false), listing("passing", false), listing("wanted", false))
	if len(batch.Ended) != 1 || batch.Ended[0].GetId() != "passing" {
		t.Errorf("the commands that have ended are %v, want only the passing one", batch.Ended)
	}
}

func TestOnlyASettledDecisionIsNotMadeAgainOnceItIsStored(t *testing.T) {
	for settled, want := range map[bool]int{true: 1, false: 2} {
		if batch, _ := decideScript(false, listing("first", settled), listing("second", true)); len(batch.Commands) != want {
			t.Errorf("with settled %t the commands are %v, want %d", settled, batch.Commands, want)
		}
	}
	if _, panicked := decideScript(true, listing("first", true), listing("second", true)); !panicked {
		t.Error("a decision that is wrongly called settled passes the check")
	}
}
