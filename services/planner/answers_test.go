package planner_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// approveAll stores an approval of what the stored cases hold, as the gateway would.
func (f *fixture) approveAll() {
	f.Helper()
	stored := jobs.All.NewView()
	f.check(f.watcher.EachInState(f.Context(), []bus.Filter{bus.Everything}, func(event bus.Event) { stored.Apply(event.Data) }))
	held := answers.Select(stored.Cluster(production), answers.Request{Approve: true, HeldOnly: true}).Rulings()
	if len(held) == 0 {
		f.Fatalf("nothing waits for approval; the ledger has %v", bustest.Ledger(f.T, f.watcher))
	}
	approval := &pb.Answer{Id: "approval", Kind: pb.Ruling_KIND_APPROVED, Actor: "ops", Time: timestamppb.Now()}
	for _, part := range answers.Split(approval, held) {
		bustest.Put(f.T, f.watcher, part)
	}
}

func TestAnApprovalOutlastsAPlannerThatIsDeposedWhileActingOnIt(t *testing.T) {
	t.Parallel()
	for name, subjects := range map[string]string{"before the ruling": "sexton.state.ruling.", "before the case": caseSubjects} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			longAgo := timestamppb.New(time.Now().Add(-time.Hour))
			bustest.Put(t, f.watcher, &pb.Object{
				Cluster:      production,
				Ref:          &pb.Ref{ApiVersion: "sexton.dev/v1alpha1", Kind: refresh.RuleKind, Name: "careful", Uid: "careful"},
				Generation:   1,
				Created:      longAgo,
				OptInChanged: longAgo,
				Detail:       &pb.Object_Rule{Rule: &pb.Rule{SpecJson: `{"mode": "Approve", "images": ["` + optedIn + `"]}`}},
			})
			f.startHeartbeat(f.watcher, bus.Ready)
			f.push()
			asking := f.startPlanner(f.options, false)
			f.awaitSettled()
			asking.Stop()
			f.expectNoCommand()

			f.approveAll()
			trap := bustest.NewTrap(t, f.options, subjects)
			f.startPlanner(trap.Options, false)
			trap.Await(t)
			_, err := bustest.Connect(t, f.options, services.Planner).BeginTerm(t.Context(), "", false)
			f.check(err)
			trap.Release()

			if command := f.awaitRollout(); !command.GetApproved() {
				t.Errorf("%v is not approved", command)
			}
			bustest.Eventually(t, func() error {
				if left := bustest.Records[*pb.Answer](t, f.watcher, bus.Answers(production)); len(left) > 0 {
					return fmt.Errorf("these answers are left: %v", left)
				}
				return nil
			})
			entries := bustest.Ledger(t, f.watcher)
			approvals := slices.DeleteFunc(entries, func(entry *pb.Entry) bool { return entry.GetAction() != ledger.Approve })
			if len(approvals) != 1 || approvals[0].GetActor() != "ops" {
				t.Errorf("the ledger has the approvals %v", approvals)
			}
		})
	}
}
