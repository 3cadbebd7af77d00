package bus_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func testLine(t *testing.T, options bus.Options) {
	ctx, b := t.Context(), bustest.Connect(t, options, services.Deleter)
	must(t, b.PutAll(ctx, bustest.Evictions("lined", "c", 2)))
	must(t, b.PrepareCluster(ctx, "lined"))
	expect := func(when string, count int, isOld bool) {
		t.Helper()
		backlogs, err := b.Backlogs(ctx, "lined")
		must(t, err)
		for _, backlog := range backlogs {
			if backlog.Worker != services.Deleter && backlog != (bus.Backlog{Worker: backlog.Worker}) {
				t.Errorf("%s, another worker has %+v", when, backlog)
			}
		}
		own := backlogs[slices.IndexFunc(backlogs, func(backlog bus.Backlog) bool { return backlog.Worker == services.Deleter })]
		untaken, err := b.Untaken(ctx, "lined")
		if err != nil || untaken != count || own.Unfinished != count || (own.Lag >= time.Hour) != isOld {
			t.Errorf("%s, the backlog is %+v with %d untaken, want %d: %v", when, own, untaken, count, err)
		}
	}
	deleter, line := bus.User{Service: services.Deleter, Cluster: "lined"}, bus.Line{Length: 40, Since: time.Now().Add(-time.Hour)}
	must(t, b.NoteLine(ctx, deleter, line))
	expect("with a line", 42, true)
	if demand, err := b.Demand(ctx, deleter); err != nil || demand != (bus.Demand{Untaken: 2}) {
		t.Errorf("the demand is %+v, and should leave the line out: %v", demand, err)
	}
	must(t, b.NoteLine(ctx, deleter, bus.Line{}))
	expect("once the line is empty", 2, false)
	must(t, b.NoteLine(ctx, deleter, line))
	must(t, b.PrepareCluster(ctx, "lined"))
	expect("under a new planner", 2, false)
}

func TestACommandIsUnqueuedUnlessItsOwnClusterHasIt(t *testing.T) {
	t.Parallel()
	b := bustest.Connect(t, bustest.Start(t), services.Planner)
	bustest.Prepare(t, b)
	must(t, b.PutAll(t.Context(), slices.Concat(bustest.Evictions("eu.1", "c", 2), bustest.Evictions("us", "c", 3))))
	var commands []*pb.Command
	for _, event := range bustest.Evictions("eu.1", "c", 4) {
		commands = append(commands, event.Data.(*pb.Command))
	}
	if unqueued, err := b.Unqueued(t.Context(), "eu.1", commands); err != nil || !slices.Equal(unqueued, commands[2:]) {
		t.Errorf("got %v, %v", unqueued, err)
	}
}
