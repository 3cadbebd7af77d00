package packages_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const maxAttempts = 3

func startWorker(t *testing.T, options bus.Options, name string, concurrency int, handler worker.Handler) *bustest.Service {
	t.Helper()
	w := &worker.Worker{
		Config: worker.Config{Concurrency: concurrency, MaxAttempts: maxAttempts, RetryDelay: time.Millisecond, Copies: true},
		Name:   name, Handler: handler, Bus: bustest.Connect(t, options, name), Cluster: connect(t, apiServer.Kubeconfig), Log: bustest.Log,
	}
	return bustest.Run(t, w.Bus, clusterName, w.Run)
}

// awaitOutcome waits until a command's outcome is "result reason".
func awaitOutcome(t *testing.T, b *bus.Bus, command *pb.Command, want string) (outcome *pb.Outcome) {
	t.Helper()
	bustest.Eventually(t, func() error {
		outcome, _ = bustest.Get(t, b, &pb.Outcome{Cluster: clusterName, Id: command.GetId()})
		if entry := outcome.GetEntry(); entry.GetResult()+" "+entry.GetReason() != want {
			return fmt.Errorf("the outcome is %v, want %s", outcome, want)
		}
		return nil
	})
	return outcome
}

// loop is the worker loop with a handler of the test's, which takes one command at a time. The test plays the planner.
type loop struct {
	*fixture
	options bus.Options
	planner *bus.Bus

	mu sync.Mutex
	// repeated holds, for each command's id, what each attempt was told of earlier ones.
	repeated map[string][]bool
}

func newLoop(t *testing.T) *loop {
	t.Helper()
	t.Parallel()
	l := &loop{fixture: newFixture(t), options: bustest.StartListening(t), repeated: map[string][]bool{}}
	l.planner = bustest.Connect(t, l.options, services.Planner)
	bustest.Prepare(t, l.planner)
	must(t, l.planner.PrepareCluster(t.Context(), clusterName))
	return l
}

func (l *loop) start(handler worker.Handler) *bustest.Service {
	return l.startThrough(l.options, handler)
}

func (l *loop) startThrough(options bus.Options, handler worker.Handler) *bustest.Service {
	l.Helper()
	return startWorker(l.T, options, services.Deleter, 1, func(ctx context.Context, attempt worker.Attempt) worker.Result {
		l.mu.Lock()
		l.repeated[attempt.Command.GetId()] = append(l.repeated[attempt.Command.GetId()], attempt.Repeated)
		l.mu.Unlock()
		return handler(ctx, attempt)
	})
}

// command returns one that deletes a new pod. Its id is the pod's name.
func (l *loop) command(name string) *pb.Command {
	l.Helper()
	target := refOf(l.pod(name, ""))
	return &pb.Command{
		Id: name, Cluster: clusterName, CaseKey: &pb.CaseKey{Job: "refresh", Uid: target.GetUid()}, Decided: timestamppb.Now(),
		Action: ledger.Delete, Target: target, Subject: target, Order: &pb.Command_Refresh{Refresh: &pb.RefreshOrder{}},
	}
}

func caseOf(command *pb.Command) *pb.Case {
	return &pb.Case{Cluster: clusterName, Key: command.GetCaseKey(), Subject: command.GetSubject(), Commands: []*pb.Command{command}}
}

func withdrawn(command *pb.Command) *pb.Case {
	return &pb.Case{Cluster: clusterName, Key: command.GetCaseKey(), Subject: command.GetSubject()}
}

func (l *loop) issue(name string) *pb.Command {
	l.Helper()
	command := l.command(name)
	bustest.Put(l.T, l.planner, caseOf(command), command)
	return command
}

func (l *loop) attempts(id string) []bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.repeated[id])
}

func (l *loop) expectAttempts(id string, want int) {
	l.Helper()
	if got := len(l.attempts(id)); got != want {
		l.Errorf("%s had %d attempts, want %d", id, got, want)
	}
}

func (l *loop) awaitAttempts(id string, atLeast int) {
	l.Helper()
	bustest.Eventually(l.T, func() error {
		if got := len(l.attempts(id)); got < atLeast {
			return fmt.Errorf("%s had %d attempts, want %d", id, got, atLeast)
		}
		return nil
	})
}

func (l *loop) awaitEmptyQueue() {
	l.Helper()
	bustest.AwaitQueued(l.T, l.planner, clusterName, 0)
}

// expectLedger takes lines of "name result reason", by name and then oldest first.
func (l *loop) expectLedger(want ...string) {
	l.Helper()
	entries := bustest.Ledger(l.T, l.planner)
	slices.SortStableFunc(entries, func(a, b *pb.Entry) int { return cmp.Compare(a.GetTarget().GetName(), b.GetTarget().GetName()) })
	var got []string
	for _, entry := range entries {
		got = append(got, entry.GetTarget().GetName()+" "+entry.GetResult()+" "+entry.GetReason())
	}
	if !slices.Equal(got, want) {
		l.Errorf("the ledger has %q, want %q", got, want)
	}
}

const succeeded = "done ImagePushed"

func succeed(context.Context, worker.Attempt) worker.Result {
	return worker.Done(ledger.Say(ledger.Done, ledger.ImagePushed, "it worked"))
}

func forbidden(context.Context, worker.Attempt) worker.Result {
	return worker.Retry(ledger.Forbidden, errors.New("no rights"))
}

// deletePod deletes the command's target through the gate.
func deletePod(ctx context.Context, attempt worker.Attempt) worker.Result {
	pod, err := attempt.Live.Object(ctx, attempt.Command.GetTarget())
	if err == nil && pod == nil {
		return attempt.Found(ledger.Say(ledger.Done, ledger.AlreadyGone, "it is gone"))
	}
	if err == nil {
		err = attempt.Delete(ctx, pod)
	}
	if err != nil {
		return worker.Classify(err)
	}
	return succeed(ctx, attempt)
}

func TestAWorkerDropsACommandThatItsCaseDoesNotList(t *testing.T) {
	l := newLoop(t)
	unlisted, caseless := l.command("unlisted"), l.command("caseless")
	bustest.Put(t, l.planner, withdrawn(unlisted), unlisted, caseless)
	l.issue("listed")
	l.start(deletePod)
	l.awaitEmptyQueue()
	l.expectLedger("listed " + succeeded)
	l.expectWrites("delete listed")
}

func TestAWorkerGoesByTheStoredCommandAndNotByTheQueuedOne(t *testing.T) {
	l := newLoop(t)
	stored, queued := l.command("stored"), l.command("queued")
	queued.Id, queued.CaseKey = stored.GetId(), stored.GetCaseKey()
	bustest.Put(t, l.planner, caseOf(stored), queued)
	l.start(deletePod)
	l.awaitEmptyQueue()
	l.expectWrites("delete stored")
}

func TestAParkedCommandStaysQueuedAndHoldsUpNoOther(t *testing.T) {
	l := newLoop(t)
	command := l.command("parked")
	parked := caseOf(command)
	parked.Parked = true
	bustest.Put(t, l.planner, parked, command)
	next := l.issue("next")
	l.start(deletePod)
	awaitOutcome(t, l.planner, next, succeeded)
	bustest.AwaitQueued(t, l.planner, clusterName, 1)
	l.expectAttempts("parked", 0)

	bustest.Put(t, l.planner, caseOf(command))
	awaitOutcome(t, l.planner, command, succeeded)
	l.expectWrites("delete next", "delete parked")
}

func TestAFinishedCommandThatIsQueuedAgainIsNotTriedAgain(t *testing.T) {
	l := newLoop(t)
	command := l.issue("twice")
	l.start(succeed)
	l.awaitEmptyQueue()
	bustest.Put(t, l.planner, command)
	l.awaitEmptyQueue()
	l.expectAttempts("twice", 1)
	l.expectLedger("twice " + succeeded)
}

func TestACommandWhoseOutcomeIsLostComesBackAndIsRecordedOnce(t *testing.T) {
	l := newLoop(t)
	command := l.issue("lost")
	trap := bustest.NewTrap(t, l.options, "sexton.state.outcome.")
	l.startThrough(trap.Options, deletePod)
	trap.Await(t)
	trap.Cut()

	awaitOutcome(t, l.planner, command, "done AlreadyGone")
	l.awaitEmptyQueue()
	if told := l.attempts("lost"); told[0] || !told[len(told)-1] {
		t.Errorf("the attempts were told %v of an earlier one", told)
	}
	l.expectLedger("lost " + succeeded)
	l.expectWrites("delete lost")
}

func TestAWriteWhoseReplyWasLostIsRecordedThoughItsCommandIsWithdrawn(t *testing.T) {
	l := newLoop(t)
	l.issue("arrived")
	l.issue("lost")
	l.start(func(ctx context.Context, attempt worker.Attempt) worker.Result {
		if attempt.Repeated {
			return deletePod(ctx, attempt)
		}
		if attempt.Command.GetId() == "arrived" {
			deletePod(ctx, attempt)
		}
		err := l.planner.Put(ctx, bus.Event{Data: withdrawn(attempt.Command)})
		return worker.Classify(errors.Join(err, errors.New("the connection was reset")))
	})
	l.awaitEmptyQueue()
	l.expectLedger("arrived waiting ClusterUnavailable", "arrived done AlreadyGone", "lost waiting ClusterUnavailable")
	l.expectWrites("delete arrived")
}

func TestAnUndecodableCommandBecomesADeadLetterAndHoldsUpNoOther(t *testing.T) {
	l := newLoop(t)
	const subject = "sexton.command." + clusterName + ".deleter.garbage"
	_, err := bustest.Dial(t, l.options).RequestWithContext(t.Context(), subject, []byte("garbage"))
	must(t, err)
	l.issue("next")
	l.start(succeed)
	l.awaitEmptyQueue()
	l.expectLedger(" failed Undecodable", "next "+succeeded)
	if outcomes := bustest.Records[*pb.Outcome](t, l.planner, bus.Outcomes(clusterName)); !slices.ContainsFunc(outcomes, ledger.Dead) {
		t.Errorf("there is no dead letter among %v", outcomes)
	}
}

func TestFailuresEndInADeadLetter(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		handler  worker.Handler
		attempts int
		ledger   []string
	}{
		"after the last attempt": {forbidden, maxAttempts, []string{"waiting Forbidden", "failed Forbidden"}},
		"at once if the handler gives up": {func(context.Context, worker.Attempt) worker.Result {
			return worker.GiveUp(ledger.Internal, errors.New("unknown"))
		}, 1, []string{"failed " + ledger.Internal}},
		"at once if it panics": {func(context.Context, worker.Attempt) worker.Result {
			panic("poison")
		}, 1, []string{"failed " + ledger.Internal}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(t)
			command := l.issue("it")
			l.start(c.handler)
			l.awaitEmptyQueue()
			if outcome := awaitOutcome(t, l.planner, command, c.ledger[len(c.ledger)-1]); !ledger.Dead(outcome) {
				t.Errorf("%v is no dead letter", outcome)
			}
			l.expectAttempts("it", c.attempts)
			var lines []string
			for _, line := range c.ledger {
				lines = append(lines, "it "+line)
			}
			l.expectLedger(lines...)
		})
	}
}

func TestACommandThatPersistsIsStillTriedAsADeadLetter(t *testing.T) {
	l := newLoop(t)
	command := l.command("stuck")
	command.Persists = true
	bustest.Put(t, l.planner, caseOf(command), command)
	l.start(func(ctx context.Context, attempt worker.Attempt) worker.Result {
		if len(l.attempts("stuck")) <= maxAttempts+1 {
			return forbidden(ctx, attempt)
		}
		return succeed(ctx, attempt)
	})
	l.awaitEmptyQueue()
	l.expectLedger("stuck waiting Forbidden", "stuck failed Forbidden", "stuck "+succeeded)
}

func TestWaitingUsesUpNoAttemptHoldsUpNoOtherAndIsRecordedOnce(t *testing.T) {
	l := newLoop(t)
	blocked := l.issue("blocked")
	l.issue("next")
	l.start(func(ctx context.Context, attempt worker.Attempt) worker.Result {
		if attempt.Command.GetId() == "blocked" {
			return worker.Wait(ledger.Say(ledger.Waiting, ledger.DisruptionBudget, "not now"))
		}
		return succeed(ctx, attempt)
	})
	l.awaitAttempts("blocked", maxAttempts+1)
	bustest.AwaitQueued(t, l.planner, clusterName, 1)
	if outcome := awaitOutcome(t, l.planner, blocked, "waiting DisruptionBudget"); outcome.GetFailures() > 0 {
		t.Errorf("waiting has counted as failing: %v", outcome)
	}
	l.expectLedger("blocked waiting DisruptionBudget", "next "+succeeded)
}

func TestAfterAConflictTheWorkerReadsEverythingAgain(t *testing.T) {
	l := newLoop(t)
	command := l.issue("it")
	l.start(func(ctx context.Context, attempt worker.Attempt) worker.Result {
		pod, err := attempt.Live.Object(ctx, command.GetTarget())
		if err == nil && len(l.attempts("it")) == 1 {
			// The first edit makes the write conflict. Only a new read of the namespace shows the second.
			_, edited := apiServer.Kubectl(ctx, "", "label", "pod/it", "-n", l.ns, "edited=since")
			err = errors.Join(edited, l.namespace.Patch(ctx, "{metadata: {annotations: {sexton.dev/protect: 'true'}}}"))
		}
		if err == nil {
			err = attempt.Delete(ctx, pod)
		}
		return worker.Classify(err)
	})
	awaitOutcome(t, l.planner, command, "waiting Protected")
	l.expectLedger("it waiting Protected")
	l.expectWrites()
}

func TestAPauseOnTheBusHoldsACommandThatIsQueuedAlready(t *testing.T) {
	l := newLoop(t)
	command := l.issue("it")
	bustest.Put(t, l.planner, pausing(&pb.Pause{}))
	l.start(deletePod)
	awaitOutcome(t, l.planner, command, "held Paused")
	l.expectWrites()

	bustest.Put(t, l.planner, &pb.Controls{})
	awaitOutcome(t, l.planner, command, succeeded)
	l.expectWrites("delete it")
}

func TestAWorkerThatIsStoppedFinishesTheCommandInHand(t *testing.T) {
	l := newLoop(t)
	l.issue("it")
	stopping := make(chan struct{})
	service := l.start(func(ctx context.Context, attempt worker.Attempt) worker.Result {
		<-stopping
		return deletePod(ctx, attempt)
	})
	l.awaitAttempts("it", 1)
	service.Signal()
	close(stopping)
	service.Stop()
	l.expectLedger("it " + succeeded)
	l.awaitEmptyQueue()
}
