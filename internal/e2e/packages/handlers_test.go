package packages_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/planner"
)

// trial is a command that a real planner decides on, and that its worker gets only after the cluster has moved on.
type trial struct {
	// prepare makes what calls for the command, and returns its target.
	prepare func(*fixture) rig.Object
	// change, if set, changes the cluster after the decision.
	change func(*fixture, rig.Object)
	// outcome is "result reason", and writes what the audit log then has, sorted.
	outcome string
	writes  []string
	// check, if set, looks at the target in the end.
	check func(*fixture, rig.Object)
}

const unwanted = "skipped NoLongerWanted"

type runningTrial struct {
	trial
	name    string
	fixture *fixture
	target  rig.Object
	command *pb.Command
}

// runTrials runs each trial in a namespace of its own. Each command that is done is then delivered again, and must write
// nothing more.
func runTrials(t *testing.T, service string, handler worker.Handler, trials map[string]trial) {
	t.Helper()
	options := bustest.Start(t)
	b := bustest.Connect(t, options, services.Gateway)
	var running []*runningTrial
	for name, next := range trials {
		f := newFixture(t)
		running = append(running, &runningTrial{trial: next, name: name, fixture: f, target: next.prepare(f)})
	}
	decideAll(t, options, b, running)
	for _, next := range running {
		if next.change != nil {
			next.change(next.fixture, next.target)
		}
	}

	// This stands in for a watcher that has seen none of that yet, and so vouches for facts that are out of date.
	lagging := bustest.Connect(t, options, services.Watcher)
	bustest.Run(t, lagging, clusterName, func(ctx context.Context, _ *bus.State) {
		_ = lagging.ServeVersions(ctx, clusterName, (*pb.Object).GetResourceVersion) // it ends with ctx
	})
	bustest.Eventually(t, func() error {
		_, err := b.AskVersion(t.Context(), &pb.Object{Cluster: clusterName})
		return err
	})

	startWorker(t, options, service, len(trials), handler)
	for _, next := range running {
		t.Run(next.name, func(t *testing.T) {
			f := *next.fixture
			f.T = t
			outcome := awaitOutcome(t, b, next.command, next.outcome)
			if outcome.GetEntry().GetResult() == ledger.Done {
				deliverAgain(t, b, next.command)
			}
			f.expectWrites(next.writes...)
			if next.check != nil {
				next.check(&f, next.target)
			}
		})
	}
}

// decideAll runs a watcher and a planner until each trial's command is queued. The image of each namespace is pushed.
func decideAll(t *testing.T, options bus.Options, b *bus.Bus, running []*runningTrial) {
	t.Helper()
	p := &planner.Planner{Bus: bustest.Connect(t, options, services.Planner), Layout: bus.Layout{Retention: time.Hour}, Log: bustest.Log}
	defer bustest.Run(t, p.Bus, "", p.Run).Stop()
	watching := startWatcher(t, options, apiServer.Kubeconfig)
	defer watching.Stop()
	watching.Await(t, bus.Ready)
	for _, next := range running {
		push := &pb.Push{Id: next.fixture.ns, Image: next.fixture.image(), Digest: newDigest, Received: timestamppb.Now()}
		bustest.Put(t, b, &pb.Tag{Image: push.GetImage(), Pushes: []*pb.Push{push}})
	}
	bustest.Eventually(t, func() error {
		var commands []*pb.Command
		for _, decided := range bustest.Records[*pb.Case](t, b, bus.Cases(clusterName)) {
			commands = append(commands, decided.GetCommands()...)
		}
		for _, next := range running {
			i := slices.IndexFunc(commands, func(command *pb.Command) bool { return command.GetTarget().GetUid() == next.target.UID })
			if i < 0 {
				return fmt.Errorf("%s: there is no command; the ledger has %v", next.name, bustest.Ledger(t, b))
			}
			next.command = commands[i]
		}
		return nil
	})
	// The planner may be stopped between storing a case and queueing its command, so the test queues each too.
	for _, next := range running {
		must(t, b.PutAll(t.Context(), []bus.Event{{Data: next.command}}))
	}
}

// deliverAgain has a worker take a command as if it had never been tried.
func deliverAgain(t *testing.T, b *bus.Bus, command *pb.Command) {
	t.Helper()
	bustest.Put(t, b, &pb.Removed{Cluster: clusterName, Record: &pb.Removed_OutcomeId{OutcomeId: command.GetId()}})
	bustest.Eventually(t, func() error {
		if outcome, _ := bustest.Get(t, b, &pb.Outcome{Cluster: clusterName, Id: command.GetId()}); ledger.Final(outcome) {
			return nil
		}
		// Until the first delivery is acknowledged, queueing it again does nothing.
		must(t, b.PutAll(t.Context(), []bus.Event{{Data: command}}))
		return fmt.Errorf("the second delivery of %v has not finished", command)
	})
}

// These changes suit the trials of every worker.

func protectTarget(f *fixture, target rig.Object) { f.protect(target) }
func replaceTarget(f *fixture, target rig.Object) { f.replace(target) }
func deleteTarget(f *fixture, target rig.Object)  { f.delete(target) }
func suspendRule(f *fixture, _ rig.Object)        { f.patch(f.rule, "{spec: {suspend: true}}") }

func editTarget(patch string) func(*fixture, rig.Object) {
	return func(f *fixture, target rig.Object) { f.patch(target, patch) }
}

// harmlessEdit changes the target's fact and version, and nothing that a decision depends on.
var harmlessEdit = editTarget("{metadata: {labels: {team: shop}}}")
