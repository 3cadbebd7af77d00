package planner_test

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestACommandWhoseCaseCannotBeStoredIsNotQueued(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	f.push()
	trap := bustest.NewTrap(t, f.options, caseSubjects)
	f.startPlanner(trap.Options, false)
	trap.Await(t)

	// While the planner is frozen with its decision in hand, another begins a term.
	successor, err := bustest.Connect(t, f.options, services.Planner).BeginTerm(t.Context(), "", false)
	f.check(err)
	trap.Release()

	// That one never takes the lease, so the first begins a new term, and only then may its decision count.
	command := f.awaitRollout()
	_, stored := bustest.Get(t, f.watcher, &pb.Case{Cluster: production, Key: command.GetCaseKey()})
	_, newTerm := bustest.Get(t, f.watcher, &pb.Term{Service: services.Planner})
	if newTerm <= successor.Sequence || stored < newTerm {
		t.Errorf("the successor's term is at %d, the last term at %d and the case at %d", successor.Sequence, newTerm, stored)
	}
	sent := f.tap.Subjects(plannerTerm, commandSubjects)
	if len(sent) < 4 || !slices.Equal(sent[:3], []string{plannerTerm, plannerTerm, plannerTerm}) {
		t.Errorf("a command was sent before the third term: %q", sent)
	}
}

func TestASuccessorQueuesWhatItsPredecessorOnlyStored(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	first := f.startPlanner(f.options, false)
	first.Await(t, bus.Ready)
	standby := f.startPlanner(f.options, false)
	standby.Await(t, bus.Standby)
	f.push()
	command := f.awaitRollout()
	f.awaitSettled()
	entries := len(bustest.Ledger(t, f.watcher))

	f.loseQueue()
	first.Stop()
	standby.Await(t, bus.Ready)
	f.awaitSettled()
	if again := f.awaitRollout(); !proto.Equal(again, command) {
		t.Errorf("the successor has decided anew: %v, and before %v", again, command)
	}
	if now := bustest.Ledger(t, f.watcher); len(now) != entries {
		t.Errorf("the ledger had %d entries, and now has %v", entries, now)
	}
}

func TestARestartQueuesNeitherASecondCopyNorAFinishedCommand(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	f.push()
	running := f.startPlanner(f.options, false)
	command := f.awaitRollout()

	running.Stop()
	running = f.startPlanner(f.options, false)
	f.awaitSettled()
	f.awaitRollout()

	running.Stop()
	done := ledger.ForCommand(command, ledger.Say(ledger.Done, ledger.ImagePushed, "restarted"))
	done.Time = timestamppb.Now()
	outcome := &pb.Outcome{Cluster: production, Id: command.GetId(), CaseKey: command.GetCaseKey(), Entry: done, Generation: 2}
	bustest.Put(t, f.watcher, outcome)
	f.loseQueue()
	sent := len(f.tap.Subjects(commandSubjects))
	f.startPlanner(f.options, false)
	f.awaitSettled()
	if now := f.tap.Subjects(commandSubjects); len(now) != sent {
		t.Errorf("after the command was done, the planner sent %q", now[sent:])
	}
}

func TestNothingIsDecidedUntilTheWatcherBehindTheFactsIsHeard(t *testing.T) {
	f := newFixture(t)
	f.push()
	// Another watcher is no substitute until the facts are its own.
	f.startHeartbeat(bustest.Connect(t, f.options, services.Watcher), bus.Ready)
	standingBy := f.startHeartbeat(f.watcher, bus.Standby)
	bustest.Eventually(t, func() error {
		instances, err := f.watcher.Instances(t.Context())
		if err == nil && len(instances) < 2 {
			return errors.New("the watchers have not announced themselves")
		}
		return err
	})
	f.startPlanner(f.options, false)
	f.awaitProblem("no watcher is running")
	f.expectNoCommand()

	standingBy.State.Set(bus.Ready)
	f.awaitRollout()
}

func TestAPushWaitsWhileItsClustersWatcherIsSilent(t *testing.T) {
	f := newFixture(t)
	heartbeat := f.startHeartbeat(f.watcher, bus.Ready)
	f.startPlanner(f.options, false)
	f.awaitSettled()
	heartbeat.Stop()
	f.awaitProblem("no watcher is running")
	f.push()
	f.awaitProblem("no watcher is running")
	f.expectNoCommand()

	f.startHeartbeat(f.watcher, bus.Ready)
	f.awaitRollout()
}

func TestAPushWaitsWhilePodsAreNotFollowed(t *testing.T) {
	f := newFixture(t)
	f.reportKinds(breakPodWatch)
	f.startHeartbeat(f.watcher, bus.Ready)
	f.push()
	f.startPlanner(f.options, false)
	f.awaitProblem("the watch is broken")
	f.expectNoCommand()

	f.reportKinds(keepSynced)
	f.awaitRollout()
}

func TestADryRunQueuesNothingAndUsesUpNoPush(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	f.push()
	dryRun := f.startPlanner(f.options, true)
	f.awaitSettled()
	f.expectNoCommand()
	entries := bustest.Ledger(t, f.watcher)
	if len(entries) == 0 || slices.ContainsFunc(entries, func(entry *pb.Entry) bool { return entry.GetResult() != ledger.DryRun }) {
		t.Errorf("the ledger of a dry run has %v", entries)
	}

	dryRun.Stop()
	f.startPlanner(f.options, false)
	f.awaitRollout()
}

func TestAnUndecodableRecordBecomesOneDeadLetterAndStopsNothing(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	_, err := bustest.Dial(t, f.options).RequestWithContext(t.Context(), "sexton.state.tag.garbage", []byte("not an event"))
	f.check(err)
	f.push()
	first := f.startPlanner(f.options, false)
	f.awaitRollout()
	first.Stop()
	f.startPlanner(f.options, false)
	f.awaitSettled()

	outcomes := bustest.Records[*pb.Outcome](t, f.watcher, bus.Outcomes(""))
	if len(outcomes) != 1 || !ledger.Dead(outcomes[0]) || outcomes[0].GetEntry().GetReason() != ledger.Undecodable {
		t.Errorf("the outcomes are %v, want one dead letter", outcomes)
	}
}
