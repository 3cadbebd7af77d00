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
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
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
	switch found := slices.DeleteFunc(slices.Clone(answers), isUnknown); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, invalid("it is known in %d clusters, such as %s and %s; choose one with --cluster", len(found), found[0].GetCluster(), found[1].GetCluster())
	case cmp.Or(failures...) != nil:
		return nil, cmp.Or(failures...)
	default:
		object, notes := answers[0].GetObject(), answers[0].GetNotes()
		if object.GetNamespace() != "" {
			notes = append(notes, "If it is in another namespace, name that with -n.")
		}
		return nil, notFound("the ledger has nothing on %s. %s", ledger.Describe(object), strings.Join(notes, " "))
	}
}

// isUnknown reports whether an answer has nothing to tell of its object.
func isUnknown(answer *pb.WhyResponse) bool {
	return !answer.GetExists() && len(answer.GetHistory())+len(answer.GetNow()) == 0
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
		answer, err := a.Bus.AskService(ctx, bus.User{Service: services.Watcher, Cluster: cluster}, &pb.ServiceQuery{Query: &pb.ServiceQuery_Kind{Kind: ref.GetKind()}})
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
	for _, add := range []func(context.Context, *pb.WhyResponse) error{a.addRelatives, a.addDependents, a.addNamespace, a.addOperators} {
		if err := add(ctx, answer); err != nil {
			return nil, err
		}
	}
	seen := map[string]bool{}
	answer.History = oldestFirst(slices.DeleteFunc(answer.History, func(entry *pb.Entry) bool {
		repeated := seen[entry.GetId()]
		seen[entry.GetId()] = true
		return repeated
	}))
	return answer, nil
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

// addRelatives adds what its workload, its owner and the related objects have in the ledger, as far as that bears on it.
func (a api) addRelatives(ctx context.Context, answer *pb.WhyResponse) (err error) {
	ref, own := answer.GetObject(), answer.GetHistory()
	add := func(relative *pb.Ref, also ...func(*pb.Entry) bool) (added int) {
		entries, unread := a.entriesAbout(ctx, answer.GetCluster(), relative, time.Time{}, also...)
		answer.History, err = append(answer.History, entries...), cmp.Or(err, unread)
		return len(entries)
	}
	sameCause := func(entry *pb.Entry) bool {
		return slices.ContainsFunc(own, func(mine *pb.Entry) bool { return mine.GetCause() == entry.GetCause() })
	}
	for _, related := range answer.GetRelated() {
		add(related)
	}
	// The newest entry may be an operator's, which names neither.
	relative := slices.IndexFunc(own, func(entry *pb.Entry) bool { return entry.GetWorkload() != nil || entry.GetOwner() != nil })
	switch {
	case answer.GetWorkload() != nil:
		add(answer.GetWorkload())
	case relative >= 0:
		add(cmp.Or(own[relative].GetWorkload(), own[relative].GetOwner()), sameCause)
	case len(own) == 0 && kinds.IsPod(ref) && !answer.GetExists():
		for _, workload := range namesakes(ref) {
			if add(workload) > 0 {
				answer.Workload = workload
				answer.Notes = append(answer.Notes, "Sexton did not remove it itself. By its name it belonged to "+ledger.Describe(workload)+", whose rollouts replace its pods.")
			}
		}
	}
	return err
}

// addDependents adds the entries that name the object as their workload or owner, or as their rule.
func (a api) addDependents(ctx context.Context, answer *pb.WhyResponse) error {
	ref := answer.GetObject()
	if kinds.IsPod(ref) {
		return nil
	}
	// An owner reference does not say whether the owner has a namespace, so entries give each owner that of its child.
	isObject := func(other *pb.Ref) bool {
		sameNamespace := ref.GetNamespace() == "" || other.GetNamespace() == ref.GetNamespace()
		return other.GetName() == ref.GetName() && kinds.KeyOf(other) == kinds.KeyOf(ref) && sameNamespace
	}
	filter := bus.LedgerFilter{Cluster: answer.GetCluster(), Namespace: ref.GetNamespace()}
	if slices.ContainsFunc(answer.GetHistory(), func(entry *pb.Entry) bool { return entry.GetAction() == ledger.Finalize }) {
		filter.Namespace = "" // An inventory can reach into others.
	}
	page := bus.Page{Size: whyEntries, Patience: searchPatience, Match: func(event bus.Event) bool {
		entry, _ := event.Data.(*pb.Entry)
		if rules.IsRule(ref) {
			return slices.Contains(entry.GetRules(), ruleKeyOf(ref)) && !pauses.IsEntry(entry)
		}
		return isObject(entry.GetWorkload()) || isObject(entry.GetOwner()) || ref.GetNamespace() == "" && isObject(entry.GetTarget())
	}}
	found, err := a.Bus.NewestEntries(ctx, filter, page)
	answer.History = append(answer.History, entriesIn(found)...)
	return err
}

func ruleKeyOf(rule *pb.Ref) string { return rule.GetKind() + "/" + rule.GetName() }

// addNamespace tells of an object that is not known to exist that Sexton has deleted its namespace since its last entry.
func (a api) addNamespace(ctx context.Context, answer *pb.WhyResponse) error {
	name := answer.GetObject().GetNamespace()
	isDelete := func(entry *pb.Entry) bool {
		return entry.GetAction() == ledger.Delete && entry.GetResult() == ledger.Done
	}
	if name == "" || answer.GetExists() || slices.ContainsFunc(answer.GetHistory(), isDelete) {
		return nil
	}
	_, last := span(answer.GetHistory())
	deletes, err := a.entriesAbout(ctx, answer.GetCluster(), &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: name}, last, isDelete)
	if len(deletes) > 0 {
		answer.History = append(answer.History, deletes[0])
		answer.Notes = append(answer.Notes, "Sexton deleted its Namespace, and with that whatever was in it then.")
	}
	return err
}

// span returns the times of the oldest and the newest entry, which are zero if there is none.
func span(entries []*pb.Entry) (first, last time.Time) {
	if len(entries) == 0 {
		return first, last
	}
	sorted := oldestFirst(slices.Clone(entries))
	return sorted[0].GetTime().AsTime(), sorted[len(sorted)-1].GetTime().AsTime()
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
