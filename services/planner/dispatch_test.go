package planner

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const dispatchCluster = "c"

// dispatching is a dispatcher on a bus. The test plays the loop, and so need not wait for its next check of the queues.
type dispatching struct {
	*dispatcher
	t      *testing.T
	stream jetstream.Stream
	tap    *bustest.Tap
}

func newDispatching(t *testing.T) *dispatching {
	t.Helper()
	t.Parallel()
	options := bustest.StartListening(t)
	b := bustest.Connect(t, options, services.Planner)
	bustest.Prepare(t, b)
	d := &dispatching{dispatcher: newDispatcher(b, bustest.Log), t: t, tap: bustest.NewTap(t, options)}
	term, err := b.BeginTerm(t.Context(), "", false)
	d.check(err)
	d.begin(term)
	d.check(d.prepare(t.Context(), dispatchCluster, nil))
	d.stream, err = bustest.JetStream(t, options).Stream(t.Context(), "SEXTON_COMMANDS")
	d.check(err)
	bustest.Run(t, b, "", func(ctx context.Context, _ *bus.State) {
		if err := d.run(ctx); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	return d
}

func (d *dispatching) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// issueEvictions issues so many commands, and returns them.
func (d *dispatching) issueEvictions(count int) (commands []*pb.Command) {
	d.t.Helper()
	events := bustest.Evictions(dispatchCluster, "e", count)
	d.check(d.issue(d.t.Context(), events, nil))
	for _, event := range events {
		commands = append(commands, event.Data.(*pb.Command))
	}
	return commands
}

func (d *dispatching) sent() int { return len(d.tap.Subjects("sexton.command.")) }

func (d *dispatching) awaitBacklog(want int) {
	d.t.Helper()
	bustest.AwaitQueued(d.t, d.bus, dispatchCluster, want)
}

func (d *dispatching) awaitSent(want int) {
	d.t.Helper()
	bustest.Eventually(d.t, func() error {
		if sent := d.sent(); sent != want {
			return fmt.Errorf("%d commands were sent, want %d", sent, want)
		}
		return nil
	})
}

func TestACheckBringsBackWhatAQueueHasLostAndNothingElse(t *testing.T) {
	d := newDispatching(t)
	commands := d.issueEvictions(2 * queueDepth)
	d.awaitBacklog(2 * queueDepth)
	d.check(d.prepare(t.Context(), dispatchCluster, slices.Clone(commands)))
	if sent := d.sent(); sent != queueDepth {
		t.Errorf("%d commands were sent while none was lost, want %d", sent, queueDepth)
	}
	if backlogs, err := d.bus.Backlogs(t.Context(), dispatchCluster); err != nil || !slices.ContainsFunc(backlogs,
		func(backlog bus.Backlog) bool { return backlog.Unfinished == 2*queueDepth }) {
		t.Errorf("after the check the backlogs are %v (%v), and lack the line", backlogs, err)
	}

	d.check(d.stream.Purge(t.Context()))
	d.awaitSent(2 * queueDepth)
	d.check(d.prepare(t.Context(), dispatchCluster, slices.Clone(commands)))
	d.check(d.stream.Purge(t.Context()))
	d.awaitSent(3 * queueDepth)
	bustest.Eventually(t, func() error { // What is sent is not yet stored.
		lost, err := d.bus.Unqueued(t.Context(), dispatchCluster, commands[:queueDepth])
		if len(lost) > 0 {
			return fmt.Errorf("%d of the lost commands have not come back", len(lost))
		}
		return err
	})
}

func TestALineWhoseCommandsAreAllWithdrawnLeavesTheBacklog(t *testing.T) {
	d := newDispatching(t)
	commands := d.issueEvictions(2 * queueDepth)
	d.awaitBacklog(2 * queueDepth)
	d.check(d.issue(t.Context(), nil, commands[queueDepth:]))
	d.awaitBacklog(queueDepth)
}

func TestAQueueThatHasGoneIsMadeAnewAndFed(t *testing.T) {
	d := newDispatching(t)
	d.issueEvictions(queueDepth + 1)
	d.check(d.stream.DeleteConsumer(t.Context(), services.WorkerFor(ledger.Evict)+"-"+dispatchCluster))
	d.check(d.stream.Purge(t.Context()))
	d.awaitSent(queueDepth + 1)
	d.awaitBacklog(1)
}

func TestACommandWithAnUnknownActionHoldsNoOtherUp(t *testing.T) {
	d := newDispatching(t)
	commands := []*pb.Command{
		{Cluster: dispatchCluster, Id: "later", Action: "teleport"},
		{Cluster: dispatchCluster, Id: "known", Action: ledger.Evict},
	}
	d.check(d.prepare(t.Context(), dispatchCluster, slices.Clone(commands)))
	left, err := d.bus.Unqueued(t.Context(), dispatchCluster, commands)
	if err != nil || !slices.Equal(left, commands[:1]) {
		t.Errorf("%v are not queued (%v), want only the unknown one", left, err)
	}
}

func TestAForgottenClustersLineIsNotQueuedWhenItReturns(t *testing.T) {
	d := newDispatching(t)
	d.issueEvictions(2 * queueDepth)
	d.check(d.drop(t.Context(), dispatchCluster))
	d.check(d.prepare(t.Context(), dispatchCluster, nil))
	d.issueEvictions(1)
	if sent := d.sent(); sent != queueDepth+1 {
		t.Errorf("%d commands were sent, want the %d from before and one more", sent, queueDepth)
	}
}
