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
		Config:  worker.Config{Concurrency: concurrency, MaxAttempts: maxAttempts, RetryDelay: time.Millisecond, Copies: true},
		Name:    name,
		Handler: handler,
		Bus:     bustest.Connect(t, options, name),
		Cluster: connect(t, apiServer.Kubeconfig),
		Log:     bustest.Log,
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

// command returns a command that deletes a new pod. Its id is the pod's name.
func (l *loop) command(name string) *pb.Command {
	l.Helper()
	target := refOf(l.pod(name, ""))
	return &pb.Command{
		Id:      name,
		Cluster: clusterName,
		CaseKey: &pb.CaseKey{Job: "refresh", Uid: target.GetUid()},
		Decided: timestamppb.Now(),
		Action:  ledger.Delete,
		Target:  target,
		Subject: target,
		Order:   &pb.Command_Refresh{Refresh: &pb.RefreshOrder{}},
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
