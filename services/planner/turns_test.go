package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/planner"
)

// flood is how many commands are too many for a queue, even while a worker is asking.
const flood = 4 * planner.QueueDepth

// reaping is a fixture with two rules, big and small, each of which deletes at once the objects that are labelled with its name.
type reaping struct {
	*fixture
	// stampKey is the key of the field that the rules read.
	stampKey string
}

func newReaping(t *testing.T) *reaping {
	t.Helper()
	r := &reaping{fixture: newFixture(t)}
	for _, name := range []string{"big", "small"} {
		spec := fmt.Sprintf(`{"namespaces": ["x", "y"], "selector": {"matchLabels": {"rule": %q}},
			"grace": "0s", "brake": {"deletes": 100000},
			"kinds": [{"apiVersion": "v1", "kind": "Service"}, {"apiVersion": "v1", "kind": "Pod"}],
			"instance": {"key": "id", "current": {"value": "new"}}}`, name)
		rule := &pb.Object{
			Cluster: production, Ref: &pb.Ref{ApiVersion: rules.APIVersion, Kind: reap.RuleKind, Name: name, Uid: name},
			Generation: 1, Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: spec}},
		}
		r.stampKey = reap.Compile(rule).Stamp.Key
		bustest.Put(t, r.watcher, rule)
	}
	for _, name := range []string{"x", "y"} {
		ref := &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: name, Uid: name}
		bustest.Put(t, r.watcher, &pb.Object{Cluster: production, Ref: ref})
	}
	cluster := synced()
	cluster.Watcher = r.watcher.Instance()
	cluster.Kinds = append(cluster.Kinds, &pb.KindState{Kind: "Service", Synced: timestamppb.Now()})
	for _, kind := range cluster.GetKinds() {
		kind.Fields = map[string]string{r.stampKey: ""}
	}
	bustest.Put(t, r.watcher, cluster)
	r.startHeartbeat(r.watcher, bus.Ready)
	return r
}

// stamp publishes so many objects of a rule with a stamp. Any but "new" has them deleted.
func (r *reaping) stamp(rule, namespace, kind string, count int, stamp string) {
	r.Helper()
	var events []bus.Event
	for i := range count {
		name := strings.ToLower(fmt.Sprint(rule, "-", namespace, "-", kind, "-", i))
		events = append(events, bus.Event{Data: &pb.Object{
			Cluster: production, Ref: &pb.Ref{ApiVersion: "v1", Kind: kind, Namespace: namespace, Name: name, Uid: name},
			Labels: map[string]string{"rule": rule}, Fields: map[string]*pb.Field{r.stampKey: {Text: stamp}},
			ResourceVersion: stamp, FieldsVersion: stamp,
		}})
	}
	r.check(r.watcher.PutAll(r.Context(), events))
}

// awaitDecided waits until the cases list so many commands, and the planner has put them all in a queue or a line.
func (r *reaping) awaitDecided(count int) {
	r.Helper()
	r.awaitSettled()
	if decided := r.decided(); len(decided) != count {
		r.Fatalf("the cases list %d commands, want %d", len(decided), count)
	}
}

// work takes so many commands off the deleter's queue, and returns their targets' names. It never waits at the queue, which
// would earn that more room.
func (r *reaping) work(count int) (names []string) {
	r.Helper()
	targets := map[string]string{}
	for _, command := range r.decided() {
		targets[command.GetId()] = command.GetTarget().GetName()
	}
	queue, err := bustest.JetStream(r.T, r.options).Consumer(r.Context(), "SEXTON_COMMANDS", services.Deleter+"-"+production)
	r.check(err)
	bustest.Eventually(r.T, func() error {
		batch, err := queue.FetchNoWait(count - len(names))
		r.check(err)
		for message := range batch.Messages() {
			names = append(names, targets[idOf(message)])
			r.check(message.Ack())
		}
		if len(names) < count {
			return fmt.Errorf("%d commands have come, want %d", len(names), count)
		}
		return nil
	})
	return names
}

func idOf(message jetstream.Msg) string {
	return message.Subject()[strings.LastIndex(message.Subject(), ".")+1:]
}

func TestACommandOfAnotherRuleOrNamespaceWaitsOnlyForWhatAFloodHasInTheQueue(t *testing.T) {
	r := newReaping(t)
	r.stamp("big", "x", "Service", flood, "old")
	r.startPlanner(r.options, false)
	r.awaitDecided(flood)
	r.stamp("small", "x", "Service", 1, "old")
	r.stamp("big", "y", "Service", 1, "old")
	r.awaitDecided(flood + 2)

	names := r.work(flood + 2)
	for _, name := range []string{"small-x-service-0", "big-y-service-0"} {
		// Once the queue is through, the flood has one more turn among the rules, and one among its rule's namespaces.
		if place := slices.Index(names, name); place < 0 || place > planner.QueueDepth+2 {
			t.Errorf("%s is behind %d commands", name, place)
		}
	}
	if different := len(slices.Compact(slices.Sorted(slices.Values(names)))); different != flood+2 {
		t.Errorf("%d different commands came, want %d", different, flood+2)
	}
}

func TestACommandThatIsWithdrawnInTheLineIsNeverQueued(t *testing.T) {
	r := newReaping(t)
	r.stamp("big", "x", "Service", flood, "old")
	r.startPlanner(r.options, false)
	r.awaitDecided(flood)
	r.stamp("small", "x", "Service", 10, "old")
	r.awaitDecided(flood + 10)
	r.stamp("small", "x", "Service", 10, "new")
	r.awaitDecided(flood)

	r.work(flood)
	bustest.AwaitQueued(t, r.watcher, production, 0)
	if sent := r.tap.Subjects(commandSubjects); len(sent) != flood {
		t.Errorf("%d commands were sent, want the %d that are still wanted", len(sent), flood)
	}
}

func TestASuccessorTakesUpTheLineInTheOrderOfTheRulesKindsAndQueuesNothingTwice(t *testing.T) {
	r := newReaping(t)
	r.stamp("big", "x", "Pod", flood/2, "old")
	r.stamp("big", "x", "Service", flood/2, "old")
	first := r.startPlanner(r.options, false)
	r.awaitDecided(flood)
	first.Stop()
	r.startPlanner(r.options, false)
	r.awaitDecided(flood)

	names := r.work(flood)
	if place := slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "pod") }); place != flood/2 {
		t.Errorf("the first pod came after %d of the %d services", place, flood/2)
	}
	sent := r.tap.Subjects(commandSubjects)
	if different := len(slices.Compact(slices.Sorted(slices.Values(sent)))); len(sent) != flood || different != flood {
		t.Errorf("%d commands were sent, of which %d differ, want %d", len(sent), different, flood)
	}
}

func TestTheBacklogCountsTheLineUntilAPlannerWithoutOneTakesOver(t *testing.T) {
	r := newReaping(t)
	r.stamp("big", "x", "Service", flood, "old")
	first := r.startPlanner(r.options, false)
	bustest.AwaitQueued(t, r.watcher, production, flood)
	first.Stop()

	// A dry run queues nothing, so all that is left is what the queue itself holds.
	r.startPlanner(r.options, true)
	bustest.AwaitQueued(t, r.watcher, production, planner.QueueDepth)
}
