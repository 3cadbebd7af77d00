package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// whyEntries is how many of the newest entries are read about each object.
const whyEntries = 30

func (a api) Why(ctx context.Context, request *pb.WhyRequest) (*pb.WhyResponse, error) {
	if request.GetObject().GetKind() == "" || request.GetObject().GetName() == "" {
		return nil, invalid("give a kind and a name")
	}
	clusters, err := a.clustersMeant(ctx, request.GetCluster())
	if err != nil {
		return nil, err
	}
	answers, failures := make([]*pb.WhyResponse, len(clusters)), make([]error, len(clusters))
	var asking sync.WaitGroup
	for i, cluster := range clusters {
		asking.Go(func() { answers[i], failures[i] = a.why(ctx, cluster, proto.CloneOf(request.GetObject())) })
	}
	asking.Wait()
	switch found := slices.DeleteFunc(slices.Clone(answers), func(w *pb.WhyResponse) bool { return !w.GetExists() && len(w.GetHistory()) == 0 }); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, invalid("it is known in %d clusters, such as %s and %s; choose one with --cluster", len(found), found[0].GetCluster(), found[1].GetCluster())
	case cmp.Or(failures...) != nil:
		return nil, cmp.Or(failures...)
	default:
		object, notes := answers[0].GetObject(), answers[0].GetNotes()
		if object.GetNamespace() == "default" {
			notes = append(notes, "If it is in another namespace, name that with -n.")
		}
		return nil, notFound("the ledger has nothing on %s. %s", ledger.Describe(object), strings.Join(notes, " "))
	}
}

// clustersMeant returns the named cluster, or all.
func (a api) clustersMeant(ctx context.Context, name string) ([]string, error) {
	if name != "" {
		return []string{name}, a.checkCluster(ctx, name)
	}
	names, err := a.clusterNames(ctx)
	if err == nil && len(names) == 0 {
		err = errors.New("no watcher has reported a cluster yet")
	}
	return names, err
}

func (a api) why(ctx context.Context, cluster string, ref *pb.Ref) (*pb.WhyResponse, error) {
	var unresolved error
	if ref.GetApiVersion() == "" {
		answer, err := a.Bus.AskService(ctx, bus.User{Service: bus.Watcher, Cluster: cluster}, &pb.ServiceQuery{Query: &pb.ServiceQuery_Kind{Kind: ref.GetKind()}})
		if unresolved = err; err == nil {
			if ref.ApiVersion, ref.Kind = answer.GetKind().GetApiVersion(), answer.GetKind().GetKind(); !answer.GetKind().GetNamespaced() {
				ref.Namespace = ""
			}
		}
	}
	history, err := a.entriesAbout(ctx, cluster, ref, time.Time{})
	if err != nil {
		return nil, err
	}
	if unresolved != nil && len(history) == 0 {
		return nil, refused("%v", unresolved)
	} else if unresolved != nil {
		ref = history[0].GetTarget()
	}
	answer := &pb.WhyResponse{}
	if err := a.Bus.AskPlanner(ctx, &pb.PlannerQuery{Cluster: cluster, Why: ref}, answer); err != nil {
		answer.Notes = []string{"Where it stands now is unknown: " + err.Error() + "."}
	}
	answer.Cluster, answer.Object, answer.History = cluster, cmp.Or(answer.GetObject(), ref), history
	err = a.addRelatives(ctx, answer)
	oldestFirst(answer.History)
	return answer, err
}

// entriesAbout takes a kind without an API version in any letter case, and a name that is empty for all.
func (a api) entriesAbout(ctx context.Context, cluster string, ref *pb.Ref, since time.Time, also ...func(*pb.Entry) bool) ([]*pb.Entry, error) {
	filter := bus.LedgerFilter{Cluster: cluster, Namespace: ref.GetNamespace(), ClusterScoped: ref.GetNamespace() == "", Kind: ref.GetKind(), Name: ref.GetName()}
	if ref.GetApiVersion() == "" {
		filter.Kind = ""
	}
	found, err := a.Bus.NewestEntries(ctx, filter, bus.Page{Size: whyEntries, Since: since, Patience: searchPatience / 2, Match: func(event bus.Event) bool {
		entry, _ := event.Data.(*pb.Entry)
		sameKind := kinds.KeyOf(entry.GetTarget()) == kinds.KeyOf(ref) || ref.GetApiVersion() == "" && strings.EqualFold(entry.GetTarget().GetKind(), ref.GetKind())
		return sameKind && !slices.ContainsFunc(also, func(holds func(*pb.Entry) bool) bool { return !holds(entry) })
	}})
	return entriesIn(found), err
}

// addRelatives adds what its workload, its owner and its pods have in the ledger, as far as that bears on it.
func (a api) addRelatives(ctx context.Context, answer *pb.WhyResponse) (err error) {
	ref, own := answer.GetObject(), answer.GetHistory()
	add := func(relative *pb.Ref, since time.Time, also ...func(*pb.Entry) bool) (added int) {
		entries, unread := a.entriesAbout(ctx, answer.GetCluster(), relative, since, also...)
		answer.History, err = append(answer.History, entries...), cmp.Or(err, unread)
		return len(entries)
	}
	sameCause := func(entry *pb.Entry) bool {
		return slices.ContainsFunc(own, func(mine *pb.Entry) bool { return mine.GetCause() == entry.GetCause() })
	}
	switch {
	case answer.GetWorkload() != nil:
		add(answer.GetWorkload(), time.Time{})
	case len(own) > 0 && kinds.Workload(ref) != "" && own[0].GetOwner() == nil:
		add(&pb.Ref{ApiVersion: "v1", Kind: kinds.Pod, Namespace: ref.GetNamespace()}, own[0].GetPushed().AsTime(), sameCause,
			func(entry *pb.Entry) bool { return entry.GetWorkload().GetUid() == own[0].GetTarget().GetUid() })
	case len(own) > 0:
		if relative := cmp.Or(own[0].GetWorkload(), own[0].GetOwner()); relative != nil {
			add(relative, time.Time{}, sameCause)
		}
	case kinds.IsPod(ref) && !answer.GetExists():
		for _, workload := range namesakes(ref) {
			if add(workload, time.Time{}) > 0 {
				answer.Workload = workload
				answer.Notes = append(answer.Notes, "Sexton did not remove it itself. By its name it belonged to "+ledger.Describe(workload)+", whose rollouts replace its pods.")
			}
		}
	}
	return err
}

// namesakes returns the workloads that would give a pod its name.
func namesakes(pod *pb.Ref) (all []*pb.Ref) {
	parts := strings.Split(pod.GetName(), "-")
	for kind, suffixes := range map[string]int{kinds.Deployment: 2, kinds.StatefulSet: 1, kinds.DaemonSet: 1} {
		if len(parts) > suffixes {
			all = append(all, &pb.Ref{ApiVersion: kinds.AppsVersion, Kind: kind, Namespace: pod.GetNamespace(), Name: strings.Join(parts[:len(parts)-suffixes], "-")})
		}
	}
	return all
}
