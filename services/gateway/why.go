package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// whyEntries is how many of the newest entries are read about each object.
const whyEntries = 30

// Why tells what was done to an object, and where it stands now. Without a cluster it asks in all, of which just one may
// know the object.
func (a api) Why(ctx context.Context, request *pb.WhyRequest) (*pb.WhyResponse, error) {
	if request.GetObject().GetKind() == "" || request.GetObject().GetName() == "" {
		return nil, invalid("give a kind and a name")
	}
	clusters, err := a.clustersMeant(ctx, request.GetCluster())
	if err != nil {
		return nil, err
	}
	answers := make([]*pb.WhyResponse, len(clusters))
	failures := make([]error, len(clusters))
	var asking sync.WaitGroup
	for i, cluster := range clusters {
		asking.Go(func() { answers[i], failures[i] = a.why(ctx, cluster, proto.CloneOf(request.GetObject())) })
	}
	asking.Wait()
	switch found := slices.DeleteFunc(slices.Clone(answers), isUnknown); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, invalid("it is known in %d clusters, such as %s and %s; choose one with --cluster",
			len(found), found[0].GetCluster(), found[1].GetCluster())
	case cmp.Or(failures...) != nil:
		return nil, cmp.Or(failures...)
	default:
		object := answers[0].GetObject()
		notes := answers[0].GetNotes()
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

// why answers for one cluster. If the watcher cannot say which kind is meant, the ledger may still know the object.
func (a api) why(ctx context.Context, cluster string, ref *pb.Ref) (*pb.WhyResponse, error) {
	unresolved := a.resolveKind(ctx, cluster, ref)
	if err := needObject(callerOf(ctx).token, ref); err != nil {
		return nil, err
	}
	history, err := a.entriesAbout(ctx, cluster, ref, time.Time{})
	if err != nil {
		return nil, err
	}
	if unresolved != nil {
		if len(history) == 0 {
			return nil, refused("%v", unresolved)
		}
		ref = history[0].GetTarget()
	}
	answer := &pb.WhyResponse{}
	if err := a.Bus.AskPlanner(ctx, &pb.PlannerQuery{Cluster: cluster, Why: ref}, answer); err != nil {
		answer.Notes = []string{"Where it stands now is unknown: " + err.Error() + "."}
	}
	answer.Cluster = cluster
	answer.Object = cmp.Or(answer.GetObject(), ref)
	answer.History = history
	for _, add := range []func(context.Context, *pb.WhyResponse) error{a.addRelatives, a.addDependents, a.addNamespace, a.addOperators} {
		if err := add(ctx, answer); err != nil {
			return nil, err
		}
	}
	answer.History = oldestFirst(withoutRepeats(answer.History))
	return answer, nil
}

// resolveKind has the watcher spell out a kind that was given as a user types it, such as deploy. It edits ref in place.
func (a api) resolveKind(ctx context.Context, cluster string, ref *pb.Ref) error {
	if ref.GetApiVersion() != "" {
		return nil
	}
	answer, err := a.Bus.AskService(ctx, watcherOf(cluster), &pb.ServiceQuery{Query: &pb.ServiceQuery_Kind{Kind: ref.GetKind()}})
	if err != nil {
		return err
	}
	kind := answer.GetKind()
	ref.ApiVersion = kind.GetApiVersion()
	ref.Kind = kind.GetKind()
	if !kind.GetNamespaced() {
		ref.Namespace = ""
	}
	return nil
}

// withoutRepeats keeps the first of the entries that have one id.
func withoutRepeats(entries []*pb.Entry) []*pb.Entry {
	seen := map[string]bool{}
	return slices.DeleteFunc(entries, func(entry *pb.Entry) bool {
		repeated := seen[entry.GetId()]
		seen[entry.GetId()] = true
		return repeated
	})
}

// entriesAbout returns the newest entries whose target is an object, and that pass some further tests. A kind without an API
// version matches in any letter case, and an empty name matches all.
func (a api) entriesAbout(
	ctx context.Context, cluster string, ref *pb.Ref, since time.Time, tests ...func(*pb.Entry) bool,
) ([]*pb.Entry, error) {
	filter := bus.LedgerFilter{
		Cluster:       cluster,
		Namespace:     ref.GetNamespace(),
		ClusterScoped: ref.GetNamespace() == "",
		Kind:          ref.GetKind(),
		Name:          ref.GetName(),
	}
	isUnresolved := ref.GetApiVersion() == ""
	if isUnresolved {
		filter.Kind = ""
	}
	matches := func(event bus.Event) bool {
		entry, _ := event.Data.(*pb.Entry)
		target := entry.GetTarget()
		sameKind := kinds.KeyOf(target) == kinds.KeyOf(ref) || isUnresolved && strings.EqualFold(target.GetKind(), ref.GetKind())
		fails := func(test func(*pb.Entry) bool) bool { return !test(entry) }
		return sameKind && !slices.ContainsFunc(tests, fails)
	}
	found, err := a.Bus.NewestEntries(ctx, filter, bus.Page{Size: whyEntries, Since: since, Timeout: searchTimeout / 2, Match: matches})
	return entriesIn(found), err
}
