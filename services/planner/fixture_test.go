package planner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/planner"
)

const (
	production = "production"
	// optedIn is the image of the one workload that generate makes of ten pods.
	optedIn = "registry.example.com/shop/service-0:dev"

	caseSubjects    = "sexton.state.case."
	commandSubjects = "sexton.command."
	plannerTerm     = "sexton.state.term._.planner"
)

// fixture is a bus with the facts of one workload that is opted in. The test plays the watcher, the gateway and the workers.
type fixture struct {
	*testing.T
	options bus.Options
	watcher *bus.Bus
	tap     *bustest.Tap
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	options := bustest.StartListening(t)
	f := &fixture{
		T:       t,
		options: options,
		watcher: bustest.Connect(t, options, services.Watcher),
		tap:     bustest.NewTap(t, options),
	}
	bustest.Prepare(t, f.watcher)
	longAgo := timestamppb.New(time.Now().Add(-time.Hour))
	for _, record := range generate(0, 10) {
		fact := record.(*pb.Object)
		fact.Created, fact.OptInChanged = longAgo, longAgo
		bustest.Put(t, f.watcher, fact)
	}
	f.reportKinds(keepSynced)
	return f
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// reportKinds publishes the cluster's record as a watcher would, in which every kind is synced unless edit says otherwise.
func (f *fixture) reportKinds(edit func(*pb.KindState)) {
	f.Helper()
	cluster := synced()
	cluster.Watcher = f.watcher.Instance()
	for _, kind := range cluster.GetKinds() {
		edit(kind)
	}
	bustest.Put(f.T, f.watcher, cluster)
}

func keepSynced(*pb.KindState) {}

func breakPodWatch(kind *pb.KindState) {
	if kind.GetKind() == kinds.Pod {
		kind.Synced = nil
		kind.Problem = "the watch is broken"
	}
}

func (f *fixture) startHeartbeat(watcher *bus.Bus, state string) *bustest.Service {
	return bustest.Run(f.T, watcher, production, func(_ context.Context, own *bus.State) { own.Set(state) })
}

func (f *fixture) startPlanner(options bus.Options, dryRun bool) *bustest.Service {
	f.Helper()
	b := bustest.Connect(f, options, services.Planner)
	p := &planner.Planner{Bus: b, Layout: bus.Layout{Retention: time.Hour}, DryRun: dryRun, Log: bustest.Log}
	return bustest.Run(f.T, b, "", p.Run)
}

func (f *fixture) push() {
	f.Helper()
	push := &pb.Push{Id: "push", Image: optedIn, Digest: "sha256:" + strings.Repeat("f", 64), Received: timestamppb.Now()}
	bustest.Put(f.T, f.watcher, &pb.Tag{Image: optedIn, Pushes: []*pb.Push{push}})
}

// awaitProblem waits until a planner has decided all that is stored, and says this of the cluster. "" stands for nothing.
func (f *fixture) awaitProblem(want string) {
	f.Helper()
	marker := &pb.Tag{Image: "registry.example.com/unused:dev"}
	bustest.Put(f.T, f.watcher, marker)
	_, sequence := bustest.Get(f.T, f.watcher, marker)
	bustest.Eventually(f.T, func() error {
		progress := &pb.ProgressResponse{}
		query := &pb.PlannerQuery{Sequence: sequence, Push: &pb.Push{Image: marker.GetImage()}}
		if err := f.watcher.AskPlanner(f.Context(), query, progress); err != nil {
			return err
		}
		problem := strings.Join(progress.GetUnknown(), "; ")
		if !strings.Contains(problem, want) || want == "" && problem != "" {
			return fmt.Errorf("the planner says %q of the cluster, want %q", problem, want)
		}
		return nil
	})
}

func (f *fixture) awaitSettled() {
	f.Helper()
	f.awaitProblem("")
}

// decided returns the commands that the stored cases list.
func (f *fixture) decided() (commands []*pb.Command) {
	f.Helper()
	for _, stored := range bustest.Records[*pb.Case](f.T, f.watcher, bus.Cases(production)) {
		commands = append(commands, stored.GetCommands()...)
	}
	return commands
}

// awaitRollout waits until the one command that the push calls for is both stored and queued.
func (f *fixture) awaitRollout() *pb.Command {
	f.Helper()
	bustest.AwaitQueued(f.T, f.watcher, production, 1)
	commands := f.decided()
	if len(commands) != 1 || commands[0].GetAction() != ledger.Rollout {
		f.Fatalf("the cases list %v, want one rollout", commands)
	}
	return commands[0]
}

func (f *fixture) expectNoCommand() {
	f.Helper()
	decided := f.decided()
	queued := f.tap.Subjects(commandSubjects)
	if len(decided) > 0 || len(queued) > 0 {
		f.Fatalf("the cases list %v, and commands were sent on %q", decided, queued)
	}
}

func (f *fixture) loseQueue() {
	f.Helper()
	js, err := jetstream.New(bustest.Dial(f.T, f.options))
	f.check(err)
	queue, err := js.Stream(f.Context(), "SEXTON_COMMANDS")
	f.check(err)
	f.check(queue.Purge(f.Context()))
	bustest.AwaitQueued(f.T, f.watcher, production, 0)
}
