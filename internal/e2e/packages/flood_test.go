package packages_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// floodSize is how many commands make a flood whose results share a commit.
const floodSize = bus.MinBatch + 4

// issueFlood queues commands, whose ids are in order.
func (l *loop) issueFlood() (commands []*pb.Command) {
	l.Helper()
	for i := range floodSize {
		commands = append(commands, l.issue(fmt.Sprintf("pod-%02d", i)))
	}
	return commands
}

// startOnFlood starts a worker whose first attempts wait for each other, so that their results come together.
func (l *loop) startOnFlood(options bus.Options, handler worker.Handler) {
	l.Helper()
	var started sync.Map
	var toStart sync.WaitGroup
	toStart.Add(floodSize)
	startWorker(l.T, options, services.Deleter, floodSize, func(ctx context.Context, attempt worker.Attempt) worker.Result {
		if _, isRepeat := started.LoadOrStore(attempt.Command.GetId(), true); !isRepeat {
			toStart.Done()
		}
		toStart.Wait()
		return handler(ctx, attempt)
	})
}

// expectEachDoneOnce waits until the queue is empty, and demands one entry and an outcome of success for each command.
func (l *loop) expectEachDoneOnce(commands []*pb.Command) {
	l.Helper()
	l.awaitEmptyQueue()
	var want []string
	for _, command := range commands {
		awaitOutcome(l.T, l.planner, command, succeeded)
		want = append(want, command.GetId()+" "+succeeded)
	}
	l.expectLedger(want...)
}

func TestInAFloodEachCommandGetsOneEntryAndOneOutcomeInASharedCommit(t *testing.T) {
	l := newLoop(t)
	commands := l.issueFlood()
	onlooker := bustest.Dial(t, l.options)
	outcomes, err := onlooker.SubscribeSync("sexton.state.outcome.>")
	must(t, err)
	must(t, onlooker.Flush())
	l.startOnFlood(l.options, succeed)
	l.expectEachDoneOnce(commands)

	must(t, onlooker.Flush())
	if sent, _, err := outcomes.Pending(); err != nil || sent != floodSize {
		t.Fatalf("%d outcomes were sent: %v", sent, err)
	}
	if first, err := outcomes.NextMsgWithContext(t.Context()); err != nil || first.Header.Get(natsserver.JSBatchId) == "" {
		t.Errorf("the first outcome was not part of a batch: %v", err)
	}
}

func TestAFloodLosesNothingIfTheLedgerHasOneOfItsEntries(t *testing.T) {
	l := newLoop(t)
	commands := l.issueFlood()
	earlier := ledger.ForCommand(commands[7], ledger.Say(ledger.Done, ledger.ImagePushed, "a replica that crashed has entered this"))
	earlier.Id = ledger.ID(commands[7].GetId(), ledger.Done)
	bustest.Put(t, l.planner, earlier)
	l.startOnFlood(l.options, succeed)
	l.expectEachDoneOnce(commands)
}

func TestAFloodLosesNothingIfSomeOfItsOutcomesHaveChanged(t *testing.T) {
	l := newLoop(t)
	commands := l.issueFlood()
	trap := bustest.NewTrap(t, l.options, "sexton.ledger.")
	l.startOnFlood(trap.Options, succeed)
	trap.Await(t)
	waiting := &pb.Outcome{Cluster: clusterName, Id: commands[3].GetId(), Entry: &pb.Entry{Result: ledger.Waiting}}
	final := &pb.Outcome{Cluster: clusterName, Id: commands[7].GetId(), Entry: &pb.Entry{Result: ledger.Done, Reason: ledger.ImagePushed}}
	bustest.Put(t, l.planner, waiting, final)
	trap.Release()
	l.expectEachDoneOnce(commands)
	if stored, _ := bustest.Get(t, l.planner, final); !proto.Equal(stored, final) {
		t.Errorf("the final outcome of another replica was replaced with %v", stored)
	}
}

func TestAFloodStaysQueuedUntilItsCommitIsStored(t *testing.T) {
	for _, subjects := range []string{"sexton.ledger.", "sexton.state.outcome."} {
		t.Run(subjects, func(t *testing.T) {
			l := newLoop(t)
			commands := l.issueFlood()
			trap := bustest.NewTrap(t, l.options, subjects)
			l.startOnFlood(trap.Options, succeed)
			trap.Await(t)
			bustest.AwaitQueued(t, l.planner, clusterName, floodSize)
			if stored := bustest.Records[*pb.Outcome](t, l.planner, bus.Outcomes(clusterName)); len(stored) > 0 {
				t.Errorf("%d outcomes are stored already", len(stored))
			}
			trap.Cut()
			l.expectEachDoneOnce(commands)
		})
	}
}

func TestAPauseHoldsTheWholeOfTheNextBatch(t *testing.T) {
	l := newLoop(t)
	var cases, commands []bus.Event
	for i := range floodSize {
		command := l.command(fmt.Sprint("pod-", i))
		cases, commands = append(cases, bus.Event{Data: caseOf(command)}), append(commands, bus.Event{Data: command})
	}
	must(t, l.planner.PutAll(t.Context(), cases))
	// The worker has then only just read that nothing is paused.
	startWorker(t, l.options, services.Deleter, 2*floodSize, deletePod)
	awaitOutcome(t, l.planner, l.issue("early"), succeeded)
	bustest.Put(t, l.planner, pausing(&pb.Pause{}))
	must(t, l.planner.PutAll(t.Context(), commands))
	for _, command := range commands {
		awaitOutcome(t, l.planner, command.Data.(*pb.Command), "held Paused")
	}
	l.expectWrites("delete early")
}
