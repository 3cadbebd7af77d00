package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// oneCluster returns the cluster that is meant.
func (a api) oneCluster(ctx context.Context, name string) (string, error) {
	if name != "" {
		return name, a.checkCluster(ctx, name)
	}
	switch names, err := a.clusterNames(ctx); {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", errors.New("no watcher has reported a cluster yet")
	case len(names) > 1:
		return "", invalid("there are several clusters; choose one of %s with --cluster", strings.Join(names, ", "))
	default:
		return names[0], nil
	}
}

// rehearsal is what a plan and a backtest begin with.
type rehearsal struct {
	cluster string
	drafts  []simulate.Draft
	// facts selects what has a history.
	facts []bus.Filter
}

// rehearse runs try, once no other plan or backtest does.
func (a api) rehearse(ctx context.Context, cluster string, file []byte, try func(rehearsal) error) (err error) {
	var r rehearsal
	if r.drafts, err = simulate.ReadRules(jobs.All, file); err != nil {
		return refused("the file: %w", err)
	}
	if r.cluster, err = a.oneCluster(ctx, cluster); err != nil {
		return err
	}
	r.facts = []bus.Filter{bus.Tags, bus.Controls, bus.Rulings(r.cluster)}
	for _, name := range simulate.Clusters(jobs.All, r.cluster, r.drafts) {
		if err := denied(callerOf(ctx).token.NeedCluster(name)); err != nil {
			return err
		}
		r.facts = append(r.facts, bus.Clusters(name), bus.Objects(name))
	}
	if err := a.rehearsing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.rehearsing.Release(1)
	return try(r)
}

func send(report simulate.Report, send func(*pb.Entry, string) error) error {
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

func (a api) Plan(ctx context.Context, request *pb.PlanRequest, stream *connect.ServerStream[pb.PlanResponse]) error {
	var report simulate.Report
	if err := a.rehearse(ctx, request.GetCluster(), request.GetRules(), func(r rehearsal) error {
		plan := simulate.NewPlan(jobs.All, r.cluster, r.drafts, time.Now())
		state := slices.Concat(r.facts, []bus.Filter{
			bus.Identities(""), bus.Cases(r.cluster), bus.Outcomes(r.cluster), bus.Answers(r.cluster), bus.Downtimes(r.cluster),
		})
		if err := bus.Each(ctx, a.Bus.ReadState, state, func(event bus.Event) { plan.Load(event.Data) }); err != nil {
			return err
		}
		if err := a.survey(ctx, r.cluster, plan); err != nil {
			return err
		}
		instances, err := a.Bus.Instances(ctx)
		if err != nil {
			return err
		}
		for _, instance := range instances {
			if instance.GetService() == services.Watcher && instance.GetCluster() == r.cluster && bus.IsActive(instance.GetState()) {
				plan.SetSkew(plan.View.Cluster(r.cluster), bus.ClusterSkew(instance, time.Now()))
			}
		}
		report = plan.Run(ctx)
		plan.Inspect(&report, func(query *pb.RemovalQuery) (*pb.RemovalAnswer, error) {
			deleter := bus.User{Service: services.Deleter, Cluster: r.cluster}
			answer, err := a.Bus.AskService(ctx, deleter, &pb.ServiceQuery{Query: &pb.ServiceQuery_Removal{Removal: query}})
			return answer.GetRemoval(), err
		})
		return a.addInventories(ctx, r.cluster, plan, &report)
	}); err != nil {
		return err
	}
	if planner, _, err := bus.Get(ctx, a.Bus, &pb.Term{Service: services.Planner}); err == nil && planner.GetDryRun() {
		report.Notes = append(report.Notes, "Sexton runs with --dry-run, so it only records. This shows what it would do otherwise.")
	}
	for _, trouble := range doctor.JudgeStorage(a.Bus.Inspect(ctx)) {
		if trouble.GetResult() == doctor.Problem {
			report.Notes = append(report.Notes, "Actions would wait for the bus: "+trouble.GetMessage()+".")
		}
	}
	return send(report, func(entry *pb.Entry, note string) error {
		return stream.Send(&pb.PlanResponse{Entry: entry, Note: note})
	})
}

func (a api) survey(ctx context.Context, cluster string, plan *simulate.Plan) error {
	// Even a rule that needs no survey rests on facts that only a live watcher keeps true.
	if _, err := a.Bus.AskService(ctx, bus.User{Service: services.Watcher, Cluster: cluster}, &pb.ServiceQuery{Query: &pb.ServiceQuery_Access{Access: &pb.AccessQuery{}}}); err != nil {
		return err
	}
	for _, survey := range plan.Surveys() {
		for more := true; more; more = survey.Query.GetResume() != "" {
			answer, err := a.Bus.AskService(ctx, bus.User{Service: services.Watcher, Cluster: survey.Cluster}, &pb.ServiceQuery{Query: &pb.ServiceQuery_Survey{Survey: survey.Query}})
			if err != nil {
				return fmt.Errorf("listing %s: %w", survey.Query.GetKind(), err)
			}
			plan.Take(survey.Cluster, answer.GetSurvey())
			survey.Query.Resume = answer.GetSurvey().GetResume()
		}
	}
	return nil
}

// addInventories puts before each owner's finalization what would become of its inventory.
func (a api) addInventories(ctx context.Context, cluster string, plan *simulate.Plan, report *simulate.Report) error {
	var all []*pb.Entry
	for _, entry := range report.Entries {
		for _, query := range plan.Inventories(entry) {
			for more := true; more; more = query.GetResume() > 0 {
				answer, err := a.Bus.AskService(ctx, bus.User{Service: services.Finalizer, Cluster: cluster}, &pb.ServiceQuery{Query: &pb.ServiceQuery_Inventory{Inventory: query}})
				if err != nil {
					report.Notes = append(report.Notes, fmt.Sprintf("The inventory of %s is not listed: %v.", ledger.Describe(entry.GetTarget()), err))
				}
				for _, item := range answer.GetInventory().GetEntries() {
					item.Time, all = entry.GetTime(), append(all, item)
				}
				report.AddNotes(answer.GetInventory().GetNotes())
				query.Resume = answer.GetInventory().GetResume()
			}
		}
		all = append(all, entry)
	}
	report.Entries = all
	return ctx.Err()
}

func (a api) Backtest(ctx context.Context, request *pb.BacktestRequest, stream *connect.ServerStream[pb.BacktestResponse]) error {
	if request.GetSince() == nil {
		return invalid("give a time to begin at")
	}
	var report simulate.Report
	if err := a.rehearse(ctx, request.GetCluster(), request.GetRules(), func(r rehearsal) error {
		totals, err := a.Bus.Totals(ctx)
		if err != nil {
			return err
		}
		test := simulate.NewBacktest(jobs.All, r.cluster, r.drafts, request.GetSince().AsTime(), totals.HistoryBegins)
		if err := bus.Each(ctx, a.Bus.ReadState, r.facts, func(event bus.Event) { test.Load(event.Data, event.Time) }); err != nil {
			return err
		}
		for _, pass := range []func(proto.Message, time.Time){test.Scan, test.Replay} {
			if err := bus.Each(ctx, a.Bus.ReadHistory, r.facts, func(event bus.Event) { pass(event.Data, event.Time) }); err != nil {
				return err
			}
		}
		report = test.Finish(time.Now())
		return nil
	}); err != nil {
		return err
	}
	return send(report, func(entry *pb.Entry, note string) error {
		return stream.Send(&pb.BacktestResponse{Entry: entry, Note: note})
	})
}
