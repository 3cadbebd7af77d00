package packages_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/deleter"
)

func TestAWorkerDropsACommandThatItsCaseDoesNotList(t *testing.T) {
	l := newLoop(t)
	unlisted := l.command("unlisted")
	caseless := l.command("caseless")
	bustest.Put(t, l.planner, withdrawn(unlisted), unlisted, caseless)
	l.issue("listed")
	l.start(deletePod)
	l.awaitEmptyQueue()
	l.expectLedger("listed " + succeeded)
	l.expectWrites("delete listed")
}

func TestAWorkerGoesByTheStoredCommandAndNotByTheQueuedOne(t *testing.T) {
	l := newLoop(t)
	stored := l.command("stored")
	queued := l.command("queued")
	queued.Id = stored.GetId()
	queued.CaseKey = stored.GetCaseKey()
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

func TestARepeatOfADoneDeleteIsNotEnteredAsASecondOne(t *testing.T) {
	l := newLoop(t)
	queue, err := bustest.JetStream(t, l.options).Consumer(t.Context(), "SEXTON_COMMANDS", services.Deleter+"-"+clusterName)
	must(t, err)
	var firstDeliveries []jetstream.Msg
	for name, caseFor := range map[string]func(*pb.Command) *pb.Case{"standing": caseOf, "withdrawn": withdrawn} {
		repeat := l.command(name)
		repeat.RepeatsDoneDelete = true
		repeat.Target.Uid = "of-a-pod-that-is-gone"
		bustest.Put(t, l.planner, caseFor(repeat), repeat)
		delivery, err := queue.Next()
		must(t, err)
		firstDeliveries = append(firstDeliveries, delivery)
	}
	for _, delivery := range firstDeliveries {
		must(t, delivery.Nak())
	}
	l.start(deletePod)
	l.awaitEmptyQueue()
	l.expectLedger("standing skipped AlreadyDone")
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

// A planner of a later release can issue such a command during a rolling upgrade.
func TestACommandThatNoJobIssuesBecomesADeadLetterAndWritesNothing(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]string{
		"an unknown job":                       "unheard-of",
		"an action that its job does not have": adoption.Job().Name,
	} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(t)
			command := l.command("it")
			command.CaseKey.Job = job
			bustest.Put(t, l.planner, caseOf(command), command)
			l.start(deleter.Handle)
			l.awaitEmptyQueue()

			outcome := awaitOutcome(t, l.planner, command, "failed "+ledger.Internal)
			if !ledger.Dead(outcome) {
				t.Errorf("%v is no dead letter", outcome)
			}
			if message := outcome.GetEntry().GetMessage(); !strings.Contains(message, gate.ErrUnknownCommand.Error()) {
				t.Errorf("the dead letter says %q", message)
			}
			l.expectAttempts("it", 0) // The gate turns the command away before any handler sees it.
			l.expectLedger("it failed " + ledger.Internal)
			l.expectWrites()
		})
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
			_, err = apiServer.Kubectl(ctx, "", "label", "pod/it", "-n", l.ns, "edited=since")
			err = errors.Join(err, l.namespace.Patch(ctx, "{metadata: {annotations: {sexton.dev/protect: 'true'}}}"))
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
