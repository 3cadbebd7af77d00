package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/jobs/spelling"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Doctor stops at NATS if that cannot be read or written, since all else is learned through it.
func (a api) Doctor(ctx context.Context, request *pb.DoctorRequest) (*pb.DoctorResponse, error) {
	condition, err := a.inspect(ctx, true)
	response := &pb.DoctorResponse{Findings: doctor.JudgeBus(condition, err)}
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
	services := append([]string{bus.Watcher}, bus.Workers()...)
	findings := make([][]*pb.Finding, len(status.GetClusters())*len(services))
	var asking sync.WaitGroup
	for i, cluster := range status.GetClusters() {
		c := known[cluster.GetName()]
		needs := doctor.NeedsOf(c, known)
		for j, service := range services {
			asking.Go(func() { findings[i*len(services)+j] = a.examine(ctx, c, service, needs[service]) })
		}
	}
	asking.Wait()
	response.Findings = slices.Concat(response.GetFindings(), status.GetTroubles(), doctor.JudgeStatus(status),
		doctor.JudgeClocks(status.GetServices()), slices.Concat(findings...))
	return response, nil
}

func (a api) examine(ctx context.Context, c *doctor.Cluster, service string, needs []*pb.Right) []*pb.Finding {
	user := bus.User{Service: service, Cluster: c.Name}
	query := &pb.AccessQuery{Rights: needs, Crds: service == bus.Watcher, Searched: doctor.Searched(c, service)}
	answer, err := a.Bus.AskService(ctx, user, &pb.ServiceQuery{Query: &pb.ServiceQuery_Access{Access: query}})
	findings := append(doctor.JudgeAccess(user, needs, answer.GetAccess(), err), doctor.JudgeSearch(c, service, answer.GetAccess())...)
	if service == bus.Watcher && err == nil {
		return slices.Concat(doctor.JudgeCRDs(c.Name, answer.GetAccess()), doctor.JudgeJanitor(c), doctor.JudgeWishes(c), findings)
	}
	if service == bus.Finalizer {
		return append(findings, doctor.JudgeInventories(c)...)
	}
	return findings
}

// surveyClusters returns the wanted clusters, and the others' rules, which may name them.
func (a api) surveyClusters(ctx context.Context, wanted []*pb.ClusterStatus) (map[string]*doctor.Cluster, error) {
	known := map[string]*doctor.Cluster{}
	named := func(name string) *doctor.Cluster {
		if known[name] == nil {
			known[name] = &doctor.Cluster{Name: name}
		}
		return known[name]
	}
	var err error
	for _, kind := range rules.Kinds {
		err = errors.Join(err, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind("", kind), func(fact *pb.Object) { named(fact.GetCluster()).Rules.Put(fact) }))
	}
	for _, cluster := range wanted {
		c, janitor := named(cluster.GetName()), false
		err = errors.Join(err,
			bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(c.Name, kinds.Namespace), func(fact *pb.Object) { c.Namespaces = append(c.Namespaces, fact) }),
			bus.Scan(ctx, a.Bus, bus.Clusters(c.Name), func(state *pb.Cluster) {
				janitor = slices.Contains(state.GetCompat(), compat.Janitor)
				for _, kind := range state.GetKinds() {
					if kind.GetHashed() {
						c.Hashed = append(c.Hashed, kinds.Kind{APIVersion: "v1", Name: kind.GetKind()})
					}
				}
			}),
			bus.Scan(ctx, a.Bus, bus.Cases(c.Name), func(decided *pb.Case) {
				ruleless := slices.ContainsFunc(decided.GetStandings(), func(s *pb.Standing) bool { return len(s.GetRules()) == 0 })
				if namespace := decided.GetSubject().GetNamespace(); decided.GetRefresh() != nil && ruleless && !slices.Contains(c.Annotated, namespace) {
					c.Annotated = append(c.Annotated, namespace)
				}
				if decided.GetRefresh() != nil && !kinds.RunsContainers(decided.GetSubject()) {
					c.NoteParent(&pb.Ref{ApiVersion: "v1", Kind: kinds.Pod}, decided.GetSubject())
				}
				for _, standing := range decided.GetStandings() {
					if decided.GetKey().GetJob() == spelling.JobName {
						c.Misspelt = append(c.Misspelt, standing.GetMessage())
					}
				}
			}),
			a.surveyParents(ctx, c))
		for _, kind := range []string{kinds.Namespace, kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet} {
			if !janitor {
				break
			}
			err = errors.Join(err, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(c.Name, kind), func(fact *pb.Object) {
				if len(compat.Keys(compat.Janitor, fact.GetAnnotations())) > 0 {
					c.ForJanitor = append(c.ForJanitor, fact)
				}
			}))
		}
	}
	return known, err
}

// surveyParents finds the kinds of the controllers that workloads have, and the objects that rules delete.
func (a api) surveyParents(ctx context.Context, c *doctor.Cluster) (err error) {
	children := map[string]bool{kinds.Deployment: true, kinds.StatefulSet: true, kinds.DaemonSet: true, kinds.ReplicaSet: true}
	for _, rule := range c.Rules.Deleting() {
		for _, kind := range rule.Targets {
			children[kind.Key()] = true
		}
	}
	for key := range children {
		err = errors.Join(err, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(c.Name, key), func(fact *pb.Object) {
			c.NoteParent(fact.GetRef(), fact.GetController())
		}))
	}
	return err
}
