package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// addOversizedWorkload adds a Deployment whose case cannot fit a message: its 100 pods are to be deleted, and its 12
// images have long names. It pushes them all, and returns the last push.
func (f *fixture) addOversizedWorkload() (deployment *pb.Object, push *pb.Push) {
	f.Helper()
	var (
		containers []*pb.Container
		events     []bus.Event
	)
	for i := range 12 {
		image := fmt.Sprintf("registry.example.com/%s/part-%d:%s", strings.Repeat("n", 220), i, strings.Repeat("t", 128))
		containers = append(containers, &pb.Container{Name: fmt.Sprint("c", i), Image: image, Tag: image, PullPolicy: "Always"})
		push = &pb.Push{Id: strings.Repeat("i", 64), Image: image, Digest: "sha256:" + strings.Repeat("e", 64), Received: timestamppb.Now()}
		events = append(events, bus.Event{Data: &pb.Tag{Image: image, Pushes: []*pb.Push{push}}})
	}
	longAgo := timestamppb.New(time.Now().Add(-time.Hour))
	for _, record := range bustest.GeneratePods(production, 100, 1000, 100) {
		fact := record.(*pb.Object)
		fact.Created, fact.OptInChanged = longAgo, longAgo
		switch fact.GetRef().GetKind() {
		case kinds.Deployment:
			deployment = fact
			fact.GetWorkload().Containers = containers
			fact.Annotations["sexton.dev/refresh"] = "delete"
		case kinds.Pod:
			fact.GetPod().Containers = containers
		}
		events = append(events, bus.Event{Data: fact})
	}
	f.check(f.watcher.PutAtomically(f.Context(), events))
	return deployment, push
}

func (f *fixture) awaitDeadLetter(reason string, attempts int32) (letter *pb.Outcome) {
	f.Helper()
	bustest.Eventually(f.T, func() error {
		outcomes := bustest.Records[*pb.Outcome](f.T, f.watcher, bus.Outcomes(""))
		if len(outcomes) != 1 || outcomes[0].GetEntry().GetReason() != reason || outcomes[0].GetEntry().GetAttempts() != attempts {
			return fmt.Errorf("the outcomes are %v, want attempt %d at one dead letter for %s", outcomes, attempts, reason)
		}
		letter = outcomes[0]
		return nil
	})
	return letter
}

func (f *fixture) retry(letter *pb.Outcome) {
	f.Helper()
	letter = proto.CloneOf(letter)
	letter.Resolution = pb.Outcome_RESOLUTION_RETRY
	bustest.Put(f.T, f.watcher, letter)
}

func (f *fixture) expectTerms(want int) {
	f.Helper()
	if terms := len(f.tap.Subjects(plannerTerm)); terms != want {
		f.Errorf("%d terms have begun, want %d", terms, want)
	}
}

func TestAnOversizedCaseIsADeadLetterThatIsExplainedAndStopsNoOther(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	oversized, push := f.addOversizedWorkload()
	f.push()
	first := f.startPlanner(f.options, false)
	letter := f.awaitDeadLetter(ledger.CaseTooLarge, 1)
	f.awaitRollout()
	first.Stop()
	f.startPlanner(f.options, false)
	f.awaitSettled()
	f.awaitRollout()

	why := &pb.WhyResponse{}
	progress := &pb.ProgressResponse{}
	f.check(f.watcher.AskPlanner(t.Context(), &pb.PlannerQuery{Cluster: production, Why: oversized.GetRef()}, why))
	f.check(f.watcher.AskPlanner(t.Context(), &pb.PlannerQuery{Push: push}, progress))
	explains := func(entry *pb.Entry) bool {
		return entry.GetReason() == ledger.CaseTooLarge && strings.Contains(entry.GetMessage(), "sexton dead retry "+letter.GetId())
	}
	entries := slices.DeleteFunc(bustest.Ledger(t, f.watcher), func(entry *pb.Entry) bool { return !explains(entry) })
	if len(entries) != 1 || !proto.Equal(entries[0].GetTarget(), oversized.GetRef()) || !slices.ContainsFunc(why.GetNow(), explains) {
		t.Errorf("the ledger has %v, and why says %v", entries, why)
	}
	if workloads := progress.GetWorkloads(); len(workloads) != 1 || workloads[0].GetState() != pushes.Failed {
		t.Errorf("the push stands at %v", progress)
	}

	f.retry(letter)
	letter = f.awaitDeadLetter(ledger.CaseTooLarge, 2)
	oversized.Annotations["sexton.dev/refresh"] = "rollout"
	bustest.Put(t, f.watcher, oversized)
	f.retry(letter)
	bustest.AwaitQueued(t, f.watcher, production, 2)
	if outcomes := bustest.Records[*pb.Outcome](t, f.watcher, bus.Outcomes("")); len(outcomes) > 0 {
		t.Errorf("after a retry that worked, the outcomes are %v", outcomes)
	}
	f.expectTerms(2)
}

func TestACaseOnWhichItsPolicyPanicsIsADeadLetterAndStopsNoOther(t *testing.T) {
	f := newFixture(t)
	f.startHeartbeat(f.watcher, bus.Ready)
	facts := generate(100, 10)
	bustest.Put(t, f.watcher, facts...)
	workload := facts[0].(*pb.Object).GetRef()
	push := &pb.Push{Image: "registry.example.com/shop/service-10:dev", Received: timestamppb.Now()}
	// No planner stores a track that runs without an attempt.
	track := &pb.Track{Image: push.GetImage(), Push: push, Phase: pb.Track_PHASE_RUNNING, Action: ledger.Rollout}
	bustest.Put(t, f.watcher, &pb.Case{
		Cluster:  production,
		Key:      &pb.CaseKey{Job: refresh.JobName, Uid: workload.GetUid()},
		Subject:  workload,
		Progress: &pb.Case_Refresh{Refresh: &pb.Refresh{Tracks: []*pb.Track{track}}},
	})
	f.push()
	f.startPlanner(f.options, false)
	f.awaitDeadLetter(ledger.Internal, 1)
	f.awaitRollout()
	f.expectTerms(1)
}
