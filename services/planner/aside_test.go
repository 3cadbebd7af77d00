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
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// addWide adds a Deployment of 100 pods whose pods are to be deleted, and pushes its 12 images with their long names.
func (s *stage) addWide() (deployment *pb.Object, push *pb.Push) {
	s.Helper()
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
	for _, record := range generateIn(100, 1000, 100) {
		fact := record.(*pb.Object)
		fact.Created, fact.OptInChanged = longAgo, longAgo
		switch fact.GetRef().GetKind() {
		case kinds.Deployment:
			deployment, fact.GetWorkload().Containers, fact.Annotations["sexton.dev/refresh"] = fact, containers, "delete"
		case kinds.Pod:
			fact.GetPod().Containers = containers
		}
		events = append(events, bus.Event{Data: fact})
	}
	s.check(s.watcher.PutAtomically(s.Context(), events))
	return deployment, push
}

func (s *stage) awaitLetter(reason string, attempts int32) (letter *pb.Outcome) {
	s.Helper()
	bustest.Eventually(s.T, func() error {
		outcomes := bustest.Records[*pb.Outcome](s.T, s.watcher, bus.Outcomes(""))
		if len(outcomes) != 1 || outcomes[0].GetEntry().GetReason() != reason || outcomes[0].GetEntry().GetAttempts() != attempts {
			return fmt.Errorf("the outcomes are %v, want attempt %d at one dead letter for %s", outcomes, attempts, reason)
		}
		letter = outcomes[0]
		return nil
	})
	return letter
}

func (s *stage) retry(letter *pb.Outcome) {
	s.Helper()
	letter = proto.CloneOf(letter)
	letter.Resolution = pb.Outcome_RESOLUTION_RETRY
	bustest.Put(s.T, s.watcher, letter)
}

func (s *stage) expectTerms(want int) {
	s.Helper()
	if terms := len(s.tap.Subjects(plannerTerm)); terms != want {
		s.Errorf("%d terms have begun, want %d", terms, want)
	}
}

func TestAnOversizedCaseIsADeadLetterThatIsExplainedAndStopsNoOther(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	wide, push := s.addWide()
	s.push()
	first := s.startPlanner(s.options, false)
	letter := s.awaitLetter(ledger.CaseTooLarge, 1)
	s.awaitRollout()
	first.Stop()
	s.startPlanner(s.options, false)
	s.awaitSettled()
	s.awaitRollout()

	why, progress := &pb.WhyResponse{}, &pb.ProgressResponse{}
	s.check(s.watcher.AskPlanner(t.Context(), &pb.PlannerQuery{Cluster: production, Why: wide.GetRef()}, why))
	s.check(s.watcher.AskPlanner(t.Context(), &pb.PlannerQuery{Push: push}, progress))
	explains := func(entry *pb.Entry) bool {
		return entry.GetReason() == ledger.CaseTooLarge && strings.Contains(entry.GetMessage(), "sexton dead retry "+letter.GetId())
	}
	entries := slices.DeleteFunc(bustest.Ledger(t, s.watcher), func(entry *pb.Entry) bool { return !explains(entry) })
	if len(entries) != 1 || !proto.Equal(entries[0].GetTarget(), wide.GetRef()) || !slices.ContainsFunc(why.GetNow(), explains) {
		t.Errorf("the ledger has %v, and why says %v", entries, why)
	}
	if workloads := progress.GetWorkloads(); len(workloads) != 1 || workloads[0].GetState() != refresh.Failed {
		t.Errorf("the push stands at %v", progress)
	}

	s.retry(letter)
	letter = s.awaitLetter(ledger.CaseTooLarge, 2)
	wide.Annotations["sexton.dev/refresh"] = "rollout"
	bustest.Put(t, s.watcher, wide)
	s.retry(letter)
	bustest.AwaitQueued(t, s.watcher, production, 2)
	if outcomes := bustest.Records[*pb.Outcome](t, s.watcher, bus.Outcomes("")); len(outcomes) > 0 {
		t.Errorf("after a retry that worked, the outcomes are %v", outcomes)
	}
	s.expectTerms(2)
}

func TestACaseOnWhichItsPolicyPanicsIsADeadLetterAndStopsNoOther(t *testing.T) {
	s := newStage(t)
	s.beat(s.watcher, bus.Ready)
	facts := generate(100, 10)
	bustest.Put(t, s.watcher, facts...)
	workload := facts[0].(*pb.Object).GetRef()
	push := &pb.Push{Image: "registry.example.com/shop/service-10:dev", Received: timestamppb.Now()}
	// No planner stores a track that runs without an attempt.
	track := &pb.Track{Image: push.GetImage(), Push: push, Phase: pb.Track_PHASE_RUNNING, Action: ledger.Rollout}
	bustest.Put(t, s.watcher, &pb.Case{
		Cluster: production, Key: &pb.CaseKey{Job: refresh.JobName, Uid: workload.GetUid()}, Subject: workload,
		Progress: &pb.Case_Refresh{Refresh: &pb.Refresh{Tracks: []*pb.Track{track}}},
	})
	s.push()
	s.startPlanner(s.options, false)
	s.awaitLetter(ledger.Internal, 1)
	s.awaitRollout()
	s.expectTerms(1)
}
