package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Doctor runs every check. It stops after that of NATS if the bus cannot be read or written, since it learns all else
// through the bus.
func (a api) Doctor(ctx context.Context, request *pb.DoctorRequest) (*pb.DoctorResponse, error) {
	if teamOf(ctx).IsTeam() {
		return a.doctorForTeam(ctx, request.GetCluster())
	}
	condition, err := a.inspect(ctx, true)
	response := &pb.DoctorResponse{Findings: append(doctor.JudgeBus(condition, err), a.checkTokens(ctx)...)}
	if err != nil || !isReadable(condition) || condition.Unwritable != nil {
		return response, nil
	}
	status, err := a.status(ctx, request.GetCluster())
	if err != nil {
		return nil, err
	}
	status.Troubles = append(status.Troubles, doctor.JudgeInstances(status.GetServices(), status.GetTroubles())...)
	known, err := a.surveyClusters(ctx, status.GetClusters())
	if err != nil {
		return nil, err
	}
	asked := append([]string{services.Watcher}, services.Workers()...)
	findings := make([][]*pb.Finding, len(status.GetClusters())*len(asked))
	var asking sync.WaitGroup
	for i, cluster := range status.GetClusters() {
		needs := doctor.NeedsOf(known[cluster.GetName()], known)
		for j, service := range asked {
			asking.Go(func() { findings[i*len(asked)+j] = a.examine(ctx, needs, service) })
		}
	}
	asking.Wait()
	response.Findings = slices.Concat(response.GetFindings(), status.GetTroubles(), doctor.JudgeStatus(status),
		doctor.JudgeClocks(status.GetServices()), slices.Concat(findings...), a.examineChannels(ctx, status))
	return response, nil
}

// doctorForTeam runs the checks that can go by a team's own records.
func (a api) doctorForTeam(ctx context.Context, only string) (*pb.DoctorResponse, error) {
	status, err := a.status(ctx, only)
	if err != nil {
		return nil, err
	}
	if err := a.cutStatus(ctx, status); err != nil {
		return nil, err
	}
	findings := doctor.JudgeStatus(status)
	for _, described := range status.GetClusters() {
		cluster := rights.NewCluster(described.GetName(), jobs.RuleKinds)
		if err := eachOwn(ctx, a.Bus.EachInState, []bus.Filter{bus.Cases(cluster.Name)}, func(event bus.Event) {
			if decided, ok := event.Data.(*pb.Case); ok {
				doctor.Survey(cluster, decided)
			}
		}); err != nil {
			return nil, err
		}
		for _, service := range services.PerCluster() {
			findings = append(findings, doctor.JobWarnings(cluster, service)...)
		}
	}
	return &pb.DoctorResponse{Findings: append(findings, &pb.Finding{
		Check: "token", Result: doctor.OK,
		Message: "this covers " + teamOf(ctx).Namespaces.String() + "; NATS, rights and registries take a token without namespaces",
	})}, nil
}

// examine has one service of a cluster try the rights that it needs, and judges its answer.
func (a api) examine(ctx context.Context, needs *rights.Needs, service string) []*pb.Finding {
	cluster := needs.Cluster
	user := bus.User{Service: service, Cluster: cluster.Name}
	query := &pb.AccessQuery{
		Rights: needs.Rights[service], Crds: service == services.Watcher, Searched: doctor.Searched(needs.Searches[service]),
		GroupSearches: doctor.GroupQueries(needs.GroupSearches[service]),
	}
	if service == services.Restarter {
		query.Probed = doctor.Probed(cluster)
	}
	answer, err := a.Bus.AskService(ctx, user, &pb.ServiceQuery{Query: &pb.ServiceQuery_Access{Access: query}})
	access := answer.GetAccess()
	findings := slices.Concat(doctor.JudgeAccess(user, query.GetRights(), access, err),
		doctor.JudgeSearch(needs, service, access),
		doctor.JudgeGroupSearches(needs, service, access),
		doctor.JudgeGaps(needs, service, access))
	if service == services.Restarter {
		findings = append(findings, doctor.JudgeAdmission(cluster, access)...)
	}
	switch {
	case service != services.Watcher:
		return append(findings, doctor.JobWarnings(cluster, service)...)
	case err != nil: // Without a watcher, what is known of the cluster may be stale.
		return findings
	default:
		return slices.Concat(
			doctor.JudgeCRDs(cluster.Name, access), doctor.JudgeScopes(cluster), doctor.JobWarnings(cluster, service), findings)
	}
}

// surveyClusters returns the wanted clusters, and the others' rules, which may name them.
func (a api) surveyClusters(ctx context.Context, wanted []*pb.ClusterStatus) (map[string]*rights.Cluster, error) {
	known := map[string]*rights.Cluster{}
	named := func(name string) *rights.Cluster {
		if known[name] == nil {
			known[name] = rights.NewCluster(name, jobs.RuleKinds)
		}
		return known[name]
	}
	var err error
	for _, kind := range jobs.RuleKinds.Names() {
		err = errors.Join(err, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind("", kind), func(fact *pb.Object) {
			named(fact.GetCluster()).Rules.Put(fact)
		}))
	}
	for _, cluster := range wanted {
		err = errors.Join(err, a.surveyCluster(ctx, named(cluster.GetName())))
	}
	return known, err
}

// surveyCluster fills in what the doctor needs to know of a cluster besides its rules, which must be there already.
func (a api) surveyCluster(ctx context.Context, cluster *rights.Cluster) error {
	obeysJanitor := false
	noteNamespace := func(fact *pb.Object) { cluster.Namespaces = append(cluster.Namespaces, fact) }
	noteState := func(state *pb.Cluster) {
		cluster.Admission = state.GetAdmission()
		obeysJanitor = slices.Contains(state.GetCompat(), compat.Janitor)
		cluster.UsesPullSecrets = state.GetUsesPullSecrets()
		for _, kind := range state.GetKinds() {
			if kind.GetHashed() {
				cluster.Hashed = append(cluster.Hashed, kinds.Kind{APIVersion: "v1", Name: kind.GetKind()})
			}
		}
	}
	noteCase := func(decided *pb.Case) { doctor.Survey(cluster, decided) }
	err := errors.Join(
		bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(cluster.Name, kinds.Namespace), noteNamespace),
		bus.Scan(ctx, a.Bus, bus.Clusters(cluster.Name), noteState),
		bus.Scan(ctx, a.Bus, bus.Cases(cluster.Name), noteCase),
		a.surveyParents(ctx, cluster),
	)
	if obeysJanitor {
		err = errors.Join(err, a.surveyJanitor(ctx, cluster))
	}
	return err
}

// surveyJanitor finds the namespaces and workloads that have kube-janitor's annotations.
func (a api) surveyJanitor(ctx context.Context, cluster *rights.Cluster) (err error) {
	for _, key := range append([]string{kinds.Namespace}, kinds.Workloads.Rollable().Keys()...) {
		err = errors.Join(err, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(cluster.Name, key), func(fact *pb.Object) {
			if len(compat.Keys(compat.Janitor, fact.GetAnnotations())) > 0 {
				cluster.ForJanitor = append(cluster.ForJanitor, fact)
			}
		}))
	}
	return err
}

// surveyParents finds the kinds of the controllers of workloads, and of the objects that rules delete.
func (a api) surveyParents(ctx context.Context, cluster *rights.Cluster) (err error) {
	children := map[string]bool{}
	for _, key := range kinds.Workloads.Keys() {
		children[key] = true
	}
	for _, rule := range cluster.Rules.Deleting() {
		for _, kind := range rule.Targets {
			children[kind.Key()] = true
		}
	}
	for key := range children {
		err = errors.Join(err, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(cluster.Name, key), func(fact *pb.Object) {
			cluster.NoteParent(fact.GetRef(), fact.GetController())
		}))
	}
	return err
}
