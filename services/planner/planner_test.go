package planner_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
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

// stage is a bus with the facts of one workload that is opted in. The test plays the watcher, the gateway and the workers.
type stage struct {
	*testing.T
	options bus.Options
	watcher *bus.Bus
	tap     *bustest.Tap
}

func newStage(t *testing.T) *stage {
	t.Helper()
	t.Parallel()
	options := bustest.StartListening(t)
	s := &stage{T: t, options: options, watcher: bustest.Connect(t, options, services.Watcher), tap: bustest.NewTap(t, options)}
	bustest.Prepare(t, s.watcher)
	longAgo := timestamppb.New(time.Now().Add(-time.Hour))
	for _, record := range generate(0, 10) {
		fact := record.(*pb.Object)
		fact.Created, fact.OptInChanged = longAgo, longAgo
		bustest.Put(t, s.watcher, fact)
	}
	s.reportKinds(func(*pb.KindState) {})
	return s
}

func (s *stage) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// reportKinds publishes the watcher's account, in which every kind is synced unless edit says otherwise.
func (s *stage) reportKinds(edit func(*pb.KindState)) {
	s.Helper()
	account := synced()
	account.Watcher = s.watcher.Instance()
	for _, kind := range account.GetKinds() {
		edit(kind)
	}
	bustest.Put(s.T, s.watcher, account)
}

func (s *stage) beat(watcher *bus.Bus, state string) *bustest.Service {
	return bustest.Run(s.T, watcher, production, func(_ context.Context, own *bus.State) { own.Set(state) })
}

func (s *stage) startPlanner(options bus.Options, dryRun bool) *bustest.Service {
	s.Helper()
	b := bustest.Connect(s, options, services.Planner)
	p := &planner.Planner{Bus: b, Layout: bus.Layout{Retention: time.Hour}, DryRun: dryRun, Log: bustest.Log}
	return bustest.Run(s.T, b, "", p.Run)
}

func (s *stage) push() {
	s.Helper()
	push := &pb.Push{Id: "push", Image: optedIn, Digest: "sha256:" + strings.Repeat("f", 64), Received: timestamppb.Now()}
	bustest.Put(s.T, s.watcher, &pb.Tag{Image: optedIn, Pushes: []*pb.Push{push}})
}

// awaitProblem waits until a planner has decided all that is stored, and says this of the cluster. "" stands for nothing.
func (s *stage) awaitProblem(want string) {
	s.Helper()
	marker := &pb.Tag{Image: "registry.example.com/unused:dev"}
	bustest.Put(s.T, s.watcher, marker)
	_, sequence := bustest.Get(s.T, s.watcher, marker)
	bustest.Eventually(s.T, func() error {
		progress := &pb.ProgressResponse{}
		query := &pb.PlannerQuery{Sequence: sequence, Push: &pb.Push{Image: marker.GetImage()}}
		if err := s.watcher.AskPlanner(s.Context(), query, progress); err != nil {
			return err
		}
		problem := strings.Join(progress.GetUnknown(), "; ")
		if !strings.Contains(problem, want) || want == "" && problem != "" {
			return fmt.Errorf("the planner says %q of the cluster, want %q", problem, want)
		}
		return nil
	})
}

func (s *stage) awaitSettled() {
	s.Helper()
	s.awaitProblem("")
}

// decided returns the commands that the stored cases list.
func (s *stage) decided() (commands []*pb.Command) {
	s.Helper()
	for _, stored := range bustest.Records[*pb.Case](s.T, s.watcher, bus.Cases(production)) {
		commands = append(commands, stored.GetCommands()...)
	}
	return commands
}

// awaitRollout waits until the one command that the push calls for is both stored and queued.
func (s *stage) awaitRollout() *pb.Command {
	s.Helper()
	bustest.AwaitQueued(s.T, s.watcher, production, 1)
	commands := s.decided()
	if len(commands) != 1 || commands[0].GetAction() != ledger.Rollout {
		s.Fatalf("the cases list %v, want one rollout", commands)
	}
	return commands[0]
}

func (s *stage) expectNoCommand() {
	s.Helper()
	if decided, queued := s.decided(), s.tap.Subjects(commandSubjects); len(decided) > 0 || len(queued) > 0 {
		s.Fatalf("the cases list %v, and commands were sent on %q", decided, queued)
	}
}

func (s *stage) loseQueue() {
	s.Helper()
	js, err := jetstream.New(bustest.Dial(s.T, s.options))
	s.check(err)
	queue, err := js.Stream(s.Context(), "SEXTON_COMMANDS")
	s.check(err)
	s.check(queue.Purge(s.Context()))
	bustest.AwaitQueued(s.T, s.watcher, production, 0)
}

func TestACommandWhoseCaseCannotBeStoredIsNotQueued(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	s.push()
	trap := bustest.NewTrap(t, s.options, caseSubjects)
	s.startPlanner(trap.Options, false)
	trap.Await(t)

	// While the planner is frozen with its decision in hand, another begins a term.
	successor, err := bustest.Connect(t, s.options, services.Planner).BeginTerm(t.Context(), "", false)
	s.check(err)
	trap.Release()

	// That one never takes the lease, so the first begins a new term, and only then may its decision count.
	command := s.awaitRollout()
	_, stored := bustest.Get(t, s.watcher, &pb.Case{Cluster: production, Key: command.GetCaseKey()})
	_, newTerm := bustest.Get(t, s.watcher, &pb.Term{Service: services.Planner})
	if newTerm <= successor.Sequence || stored < newTerm {
		t.Errorf("the successor's term is at %d, the last term at %d and the case at %d", successor.Sequence, newTerm, stored)
	}
	sent := s.tap.Subjects(plannerTerm, commandSubjects)
	if len(sent) < 4 || !slices.Equal(sent[:3], []string{plannerTerm, plannerTerm, plannerTerm}) {
		t.Errorf("a command was sent before the third term: %q", sent)
	}
}

func TestASuccessorQueuesWhatItsPredecessorOnlyStored(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	first := s.startPlanner(s.options, false)
	first.Await(t, bus.Ready)
	standby := s.startPlanner(s.options, false)
	standby.Await(t, bus.Standby)
	s.push()
	command := s.awaitRollout()
	s.awaitSettled()
	entries := len(bustest.Ledger(t, s.watcher))

	s.loseQueue()
	first.Stop()
	standby.Await(t, bus.Ready)
	s.awaitSettled()
	if again := s.awaitRollout(); !proto.Equal(again, command) {
		t.Errorf("the successor has decided anew: %v, and before %v", again, command)
	}
	if now := bustest.Ledger(t, s.watcher); len(now) != entries {
		t.Errorf("the ledger had %d entries, and now has %v", entries, now)
	}
}

func TestARestartQueuesNeitherASecondCopyNorAFinishedCommand(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	s.push()
	running := s.startPlanner(s.options, false)
	command := s.awaitRollout()

	running.Stop()
	running = s.startPlanner(s.options, false)
	s.awaitSettled()
	s.awaitRollout()

	running.Stop()
	done := ledger.ForCommand(command, ledger.Say(ledger.Done, ledger.ImagePushed, "restarted"))
	done.Time = timestamppb.Now()
	outcome := &pb.Outcome{Cluster: production, Id: command.GetId(), CaseKey: command.GetCaseKey(), Entry: done, Generation: 2}
	bustest.Put(t, s.watcher, outcome)
	s.loseQueue()
	sent := len(s.tap.Subjects(commandSubjects))
	s.startPlanner(s.options, false)
	s.awaitSettled()
	if now := s.tap.Subjects(commandSubjects); len(now) != sent {
		t.Errorf("after the command was done, the planner sent %q", now[sent:])
	}
}

func TestNothingIsDecidedUntilTheWatcherBehindTheFactsIsHeard(t *testing.T) {
	s := newStage(t)
	s.push()
	// Another watcher is no substitute until the facts are its own.
	s.beat(bustest.Connect(t, s.options, services.Watcher), bus.Ready)
	standingBy := s.beat(s.watcher, bus.Standby)
	bustest.Eventually(t, func() error {
		instances, err := s.watcher.Instances(t.Context())
		if err == nil && len(instances) < 2 {
			return errors.New("the watchers have not announced themselves")
		}
		return err
	})
	s.startPlanner(s.options, false)
	s.awaitProblem("no watcher is running")
	s.expectNoCommand()

	standingBy.State.Set(bus.Ready)
	s.awaitRollout()
}

func TestAPushWaitsWhileItsClustersWatcherIsSilent(t *testing.T) {
	s := newStage(t)
	heartbeat := s.beat(s.watcher, bus.Ready)
	s.startPlanner(s.options, false)
	s.awaitSettled()
	heartbeat.Stop()
	s.awaitProblem("no watcher is running")
	s.push()
	s.awaitProblem("no watcher is running")
	s.expectNoCommand()

	s.beat(s.watcher, bus.Ready)
	s.awaitRollout()
}

func TestAPushWaitsWhilePodsAreNotFollowed(t *testing.T) {
	s := newStage(t)
	s.reportKinds(func(kind *pb.KindState) {
		if kind.GetKind() == kinds.Pod {
			kind.Synced, kind.Problem = nil, "the watch is broken"
		}
	})
	s.beat(s.watcher, bus.Ready)
	s.push()
	s.startPlanner(s.options, false)
	s.awaitProblem("the watch is broken")
	s.expectNoCommand()

	s.reportKinds(func(*pb.KindState) {})
	s.awaitRollout()
}

func TestADryRunQueuesNothingAndUsesUpNoPush(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	s.push()
	rehearsing := s.startPlanner(s.options, true)
	s.awaitSettled()
	s.expectNoCommand()
	entries := bustest.Ledger(t, s.watcher)
	if len(entries) == 0 || slices.ContainsFunc(entries, func(entry *pb.Entry) bool { return entry.GetResult() != ledger.DryRun }) {
		t.Errorf("the ledger of a dry run has %v", entries)
	}

	rehearsing.Stop()
	s.startPlanner(s.options, false)
	s.awaitRollout()
}

func TestAnUndecodableRecordBecomesOneDeadLetterAndStopsNothing(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	_, err := bustest.Dial(t, s.options).RequestWithContext(t.Context(), "sexton.state.tag.garbage", []byte("not an event"))
	s.check(err)
	s.push()
	first := s.startPlanner(s.options, false)
	s.awaitRollout()
	first.Stop()
	s.startPlanner(s.options, false)
	s.awaitSettled()

	outcomes := bustest.Records[*pb.Outcome](t, s.watcher, bus.Outcomes(""))
	if len(outcomes) != 1 || !ledger.Dead(outcomes[0]) || outcomes[0].GetEntry().GetReason() != ledger.Undecodable {
		t.Errorf("the outcomes are %v, want one dead letter", outcomes)
	}
}
