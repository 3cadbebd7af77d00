package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/rulefile"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// simulation is what a plan and a backtest begin with.
type simulation struct {
	cluster string
	drafts  []simulate.Draft
	// facts selects the records that the simulation reads both from the state and from the history.
	facts []bus.Filter
}

// runSimulation reads a file of rules, checks that the caller may know of every cluster that they name, and calls run
// once no other plan or backtest is running.
func (a api) runSimulation(ctx context.Context, cluster string, file []byte, run func(simulation) error) (err error) {
	var sim simulation
	if sim.drafts, err = rulefile.Read(ctx, file); err != nil {
		return refused("the file: %w", err)
	}
	if sim.cluster, err = a.oneCluster(ctx, cluster); err != nil {
		return err
	}
	sim.facts = []bus.Filter{bus.Tags, bus.Controls, bus.Rulings(sim.cluster)}
	for _, name := range simulate.Clusters(jobs.All, sim.cluster, sim.drafts) {
		if err := denied(callerOf(ctx).token.NeedCluster(name)); err != nil {
			return err
		}
		sim.facts = append(sim.facts, bus.Clusters(name), bus.Objects(name))
	}
	if err := a.simulating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.simulating.Release(1)
	return run(sim)
}

// sendReport sends a report's entries and then its notes. It fails at the end if a rule would not be ready.
func sendReport(ctx context.Context, report simulate.Report, send func(*pb.Entry, string) error) error {
	if filter := teamOf(ctx); filter.IsTeam() {
		report.Notes = append(report.Notes, "This goes only by what is in "+filter.Namespaces.String()+". "+
			"What is elsewhere may yet keep an object, be a stage, or count against a brake.")
	}
	for _, entry := range report.Entries {
		if err := send(entry, ""); err != nil {
			return err
		}
	}
	for _, note := range report.Notes {
		if err := send(nil, note); err != nil {
			return err
		}
	}
	if report.Unready != nil {
		return refused("%v", report.Unready)
	}
	return nil
}

// Plan shows what a file of rules would do if it were applied now. It writes nothing.
func (a api) Plan(ctx context.Context, request *pb.PlanRequest, stream *connect.ServerStream[pb.PlanResponse]) error {
	var report simulate.Report
	if err := a.runSimulation(ctx, request.GetCluster(), request.GetRules(), func(sim simulation) (err error) {
		report, err = a.plan(ctx, sim)
		return err
	}); err != nil {
		return err
	}
	if planner, _, err := bus.Get(ctx, a.Bus, &pb.Term{Service: services.Planner}); err == nil && planner.GetDryRun() {
		report.Notes = append(report.Notes, "Sexton runs with --dry-run, so it only records. This shows what it would do otherwise.")
	}
	for _, finding := range doctor.JudgeStorage(a.Bus.Inspect(ctx)) {
		if finding.GetResult() == doctor.Problem && !teamOf(ctx).IsTeam() {
			report.Notes = append(report.Notes, "Actions would wait for the bus: "+finding.GetMessage()+".")
		}
	}
	return sendReport(ctx, report, func(entry *pb.Entry, note string) error {
		return stream.Send(&pb.PlanResponse{Entry: entry, Note: note})
	})
}

// plan gathers the state, runs the policies on it, and asks the workers for what only they can see.
func (a api) plan(ctx context.Context, sim simulation) (simulate.Report, error) {
	plan := simulate.NewPlan(jobs.All, sim.cluster, sim.drafts, time.Now())
	state := slices.Concat(sim.facts, []bus.Filter{
		bus.Identities(""), bus.Cases(sim.cluster), bus.Outcomes(sim.cluster), bus.Answers(sim.cluster), bus.Downtimes(sim.cluster),
	})
	if err := eachOwn(ctx, a.Bus.EachInState, state, func(event bus.Event) { plan.Load(event.Data) }); err != nil {
		return simulate.Report{}, err
	}
	if err := a.survey(ctx, sim.cluster, plan); err != nil {
		return simulate.Report{}, err
	}
	instances, err := a.Bus.Instances(ctx)
	if err != nil {
		return simulate.Report{}, err
	}
	for _, instance := range instances {
		if isActiveWatcher(instance) && instance.GetCluster() == sim.cluster {
			plan.SetSkew(plan.View.Cluster(sim.cluster), bus.ClusterSkew(instance, time.Now()))
		}
	}
	report := plan.Run(ctx)
	plan.Inspect(&report, func(query *pb.RemovalQuery) (*pb.RemovalAnswer, error) {
		deleter := bus.User{Service: services.Deleter, Cluster: sim.cluster}
		answer, err := a.Bus.AskService(ctx, deleter, &pb.ServiceQuery{Query: &pb.ServiceQuery_Removal{Removal: query}})
		return answer.GetRemoval(), err
	})
	err = a.addInventories(ctx, sim.cluster, plan, &report)
	return report, err
}

// survey has the watchers list the objects that the rules need and the state lacks, page by page.
func (a api) survey(ctx context.Context, cluster string, plan *simulate.Plan) error {
	// Even a rule that needs no survey rests on facts that only a live watcher keeps true. An empty query shows that one runs.
	empty := &pb.ServiceQuery{Query: &pb.ServiceQuery_Access{Access: &pb.AccessQuery{}}}
	if _, err := a.Bus.AskService(ctx, watcherOf(cluster), empty); err != nil {
		return err
	}
	for _, survey := range plan.Surveys() {
		for more := true; more; more = survey.Query.GetResume() != "" {
			query := &pb.ServiceQuery{Query: &pb.ServiceQuery_Survey{Survey: survey.Query}}
			answer, err := a.Bus.AskService(ctx, watcherOf(survey.Cluster), query)
			if err != nil {
				return fmt.Errorf("listing %s: %w", survey.Query.GetKind(), err)
			}
			page := cmp.Or(answer.GetSurvey(), &pb.SurveyAnswer{})
			page.Facts = slices.DeleteFunc(page.GetFacts(), func(fact *pb.Object) bool { return !teamOf(ctx).Has(fact) })
			plan.Take(survey.Cluster, page)
			survey.Query.Resume = page.GetResume()
		}
	}
	return nil
}

// addInventories puts before each owner's finalization what would become of its inventory.
func (a api) addInventories(ctx context.Context, cluster string, plan *simulate.Plan, report *simulate.Report) error {
	var all []*pb.Entry
	for _, entry := range report.Entries {
		for _, query := range plan.Inventories(entry) {
			for _, item := range a.listInventory(ctx, cluster, query, report) {
				item.Time = entry.GetTime()
				all = append(all, item)
			}
		}
		all = append(all, entry)
	}
	report.Entries = all
	return ctx.Err()
}

// listInventory asks the finalizer about an inventory, page by page. It adds its notes, or why it cannot say, to a report.
func (a api) listInventory(ctx context.Context, cluster string, query *pb.InventoryQuery, report *simulate.Report) (items []*pb.Entry) {
	finalizer := bus.User{Service: services.Finalizer, Cluster: cluster}
	for more := true; more; more = query.GetResume() > 0 {
		answer, err := a.Bus.AskService(ctx, finalizer, &pb.ServiceQuery{Query: &pb.ServiceQuery_Inventory{Inventory: query}})
		if err != nil {
			note := fmt.Sprintf("The inventory of %s is not listed: %v.", ledger.Describe(query.GetOwner().GetRef()), err)
			report.Notes = append(report.Notes, note)
		}
		page := answer.GetInventory()
		if len(teamOf(ctx).Entries(page.GetEntries())) == len(page.GetEntries()) {
			report.AddNotes(page.GetNotes()) // These say what is inside the items, whoever's they are.
		}
		items = append(items, page.GetEntries()...)
		query.Resume = page.GetResume()
	}
	return items
}

// Backtest shows what a file of rules would have done, by the recorded history.
func (a api) Backtest(ctx context.Context, request *pb.BacktestRequest, stream *connect.ServerStream[pb.BacktestResponse]) error {
	if request.GetSince() == nil {
		return invalid("give a time to begin at")
	}
	var report simulate.Report
	if err := a.runSimulation(ctx, request.GetCluster(), request.GetRules(), func(sim simulation) error {
		totals, err := a.Bus.Totals(ctx)
		if err != nil {
			return err
		}
		test := simulate.NewBacktest(jobs.All, sim.cluster, sim.drafts, request.GetSince().AsTime(), totals.HistoryBegins)
		if err := eachOwn(ctx, a.Bus.EachInState, sim.facts, func(event bus.Event) { test.Load(event.Data, event.Time) }); err != nil {
			return err
		}
		for _, pass := range []func(proto.Message, time.Time){test.Scan, test.Replay} {
			if err := eachOwn(ctx, a.Bus.EachInHistory, sim.facts, func(event bus.Event) { pass(event.Data, event.Time) }); err != nil {
				return err
			}
		}
		report = test.Finish(time.Now())
		return nil
	}); err != nil {
		return err
	}
	return sendReport(ctx, report, func(entry *pb.Entry, note string) error {
		return stream.Send(&pb.BacktestResponse{Entry: entry, Note: note})
	})
}
