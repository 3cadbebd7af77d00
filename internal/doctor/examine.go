package doctor

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Examine tries a service's rights in its cluster.
func Examine(ctx context.Context, cluster *kube.Cluster, query *pb.AccessQuery) (*pb.AccessAnswer, error) {
	e := &examination{cluster: cluster, answer: &pb.AccessAnswer{}}
	missing := make([]*pb.Right, len(query.GetRights()))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(16)
	tasks.Go(func() (err error) {
		e.answer.User, err = cluster.Whoami(ctx)
		return err
	})
	if query.GetCrds() {
		tasks.Go(func() error { return e.compareCRDs(ctx) })
	}
	if len(query.GetSearched())+len(query.GetGroupSearches()) > 0 {
		tasks.Go(func() error { return e.trySearches(ctx, query) })
	}
	tasks.Go(func() error { return e.probeAdmission(ctx, query.GetProbed()) })
	for i, right := range query.GetRights() {
		tasks.Go(func() (err error) {
			missing[i], err = e.try(ctx, right)
			return err
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	e.answer.Missing = slices.DeleteFunc(missing, func(right *pb.Right) bool { return right == nil })
	e.answer.Unserved = slices.Compact(slices.Sorted(slices.Values(e.answer.GetUnserved())))
	return e.answer, nil
}

// examination is one run of Examine. Its methods run at the same time, and mu guards the answer's list of unserved kinds.
type examination struct {
	cluster *kube.Cluster
	answer  *pb.AccessAnswer
	// asked holds each question's answer, since many rules need the same rights.
	asked sync.Map
	mu    sync.Mutex
}

func (e *examination) may(ctx context.Context, question authorizationv1.ResourceAttributes) (bool, error) {
	once, _ := e.asked.LoadOrStore(question, sync.OnceValues(func() (bool, error) { return e.cluster.May(ctx, question) }))
	return once.(func() (bool, error))()
}

// trySearches notes what a service's searches of the cluster's kinds would not see.
func (e *examination) trySearches(ctx context.Context, query *pb.AccessQuery) error {
	stored, err := e.cluster.Stored(ctx)
	if err != nil {
		return err
	}
	e.answer.Unanswered = stored.Unanswered
	if err := e.findUnlistable(ctx, stored.Resources, query.GetSearched()); err != nil {
		return err
	}
	return e.findUnsearchable(ctx, stored, query.GetGroupSearches())
}

// try returns the part of a right that is refused, or nil.
func (e *examination) try(ctx context.Context, right *pb.Right) (*pb.Right, error) {
	kind := kinds.Kind{APIVersion: right.GetApiVersion(), Name: right.GetKind()}
	resource, err := e.resolve(ctx, kind)
	if kube.IsNotServed(err) {
		e.noteUnserved(kind)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	namespaces := right.GetNamespaces()
	if !resource.Namespaced || len(namespaces) == 0 {
		namespaces = []string{""}
	}
	refused := proto.CloneOf(right)
	refused.Resource = resource.Plural
	refused.Verbs = nil
	refused.Namespaces = nil
	for _, verb := range right.GetVerbs() {
		question := authorizationv1.ResourceAttributes{
			Verb: verb, Group: kind.Group(), Resource: resource.Plural, Subresource: right.GetSubresource(), Name: right.GetName(),
		}
		refusedIn, err := e.whereRefused(ctx, question, namespaces)
		if err != nil {
			return nil, err
		}
		if len(refusedIn) > 0 {
			refused.Verbs = append(refused.Verbs, verb)
			refused.Namespaces = append(refused.Namespaces, refusedIn...)
		}
	}
	if len(refused.Verbs) == 0 {
		return nil, nil
	}
	refused.Verbs = slices.Compact(refused.Verbs)
	refused.Namespaces = slices.Compact(slices.Sorted(slices.Values(refused.Namespaces)))
	if refused.Namespaces[0] == "" {
		refused.Namespaces = nil
	}
	return refused, nil
}

// resolve finds a kind's resource. It needs no discovery for rules, since a right to them can be given before their CRDs
// are installed.
func (e *examination) resolve(ctx context.Context, kind kinds.Kind) (kube.Resource, error) {
	if kind.APIVersion == rules.APIVersion {
		return kube.Known(kind.Name), nil
	}
	return e.cluster.Resolve(ctx, kind)
}

// noteUnserved notes a kind that the cluster does not serve, unless it is a kind of workload whose CRD may well be absent.
func (e *examination) noteUnserved(kind kinds.Kind) {
	if workload := kinds.Workloads.Find(kind); workload != nil && workload.Optional {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answer.Unserved = append(e.answer.Unserved, kind.String())
}

// whereRefused returns those of some namespaces in which a request is refused. It asks cluster-wide first, since a yes to
// that saves the other questions.
func (e *examination) whereRefused(
	ctx context.Context, question authorizationv1.ResourceAttributes, namespaces []string,
) (refusedIn []string, err error) {
	if everywhere, err := e.may(ctx, question); everywhere || err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		question.Namespace = namespace
		allowed, err := e.may(ctx, question)
		if err != nil {
			return nil, err
		}
		if !allowed {
			refusedIn = append(refusedIn, namespace)
		}
	}
	return refusedIn, nil
}
