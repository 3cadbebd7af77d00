package doctor

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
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
	if len(query.GetSearched()) > 0 {
		tasks.Go(func() error { return e.findUnlistable(ctx, query.GetSearched()) })
	}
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

type examination struct {
	cluster *kube.Cluster
	answer  *pb.AccessAnswer
	// asked holds each question's answer, since rules need much the same.
	asked sync.Map
	mu    sync.Mutex
}

func (e *examination) may(ctx context.Context, question authorizationv1.ResourceAttributes) (bool, error) {
	once, _ := e.asked.LoadOrStore(question, sync.OnceValues(func() (bool, error) { return e.cluster.May(ctx, question) }))
	return once.(func() (bool, error))()
}

// try returns the part of a right that is refused, or nil.
func (e *examination) try(ctx context.Context, right *pb.Right) (*pb.Right, error) {
	kind := kinds.Kind{APIVersion: right.GetApiVersion(), Name: right.GetKind()}
	resource := kube.Known(kind.Name)
	if kind.APIVersion != rules.APIVersion { // a right to the rules can be given before their CRDs are there
		var err error
		if resource, err = e.cluster.Resolve(ctx, kind); kube.IsNotServed(err) {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.answer.Unserved = append(e.answer.Unserved, kind.String())
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	places := right.GetNamespaces()
	if !resource.Namespaced || len(places) == 0 {
		places = []string{""}
	}
	refused := proto.CloneOf(right)
	refused.Resource, refused.Verbs, refused.Namespaces = resource.Plural, nil, nil
	for _, verb := range right.GetVerbs() {
		question := authorizationv1.ResourceAttributes{Verb: verb, Group: kind.Group(), Resource: resource.Plural, Subresource: right.GetSubresource(), Name: right.GetName()}
		everywhere, err := e.may(ctx, question)
		for i := 0; i < len(places) && !everywhere && err == nil; i++ {
			var there bool
			question.Namespace = places[i]
			if there, err = e.may(ctx, question); !there {
				refused.Verbs, refused.Namespaces = append(refused.Verbs, verb), append(refused.Namespaces, places[i])
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if refused.Verbs = slices.Compact(refused.Verbs); len(refused.Verbs) == 0 {
		return nil, nil
	}
	refused.Namespaces = slices.Compact(slices.Sorted(slices.Values(refused.Namespaces)))
	if refused.Namespaces[0] == "" {
		refused.Namespaces = nil
	}
	return refused, nil
}

// compareCRDs goes by the published schemas, which every user may read.
func (e *examination) compareCRDs(ctx context.Context) error {
	address, err := e.cluster.SchemaAddress(ctx, rules.APIVersion)
	if err != nil {
		return err
	}
	schemas, err := deploy.Schemas()
	if err != nil {
		return err
	}
	for _, name := range jobs.RuleKinds.Names() {
		kind, wanted := kube.Known(name).Kind, schemas[name]
		e.cluster.Forget(kind)
		if _, err := e.cluster.Resolve(ctx, kind); kube.IsNotServed(err) {
			e.answer.AbsentCrds = append(e.answer.AbsentCrds, kind.Name)
		} else if err != nil {
			return err
		} else if address != "" {
			served, err := e.cluster.Schema(ctx, address, kind)
			if err != nil {
				return err
			}
			e.answer.AbsentFields = append(e.answer.AbsentFields, absentFields(kind.Name, wanted, served.Root)...)
		}
	}
	return nil
}

func absentFields(path string, wanted, served *spec.Schema) (absent []string) {
	if served == nil { // it is published a moment after the CRD is served
		return nil
	}
	if wanted.Items != nil && served.Items != nil {
		return absentFields(path+"[]", wanted.Items.Schema, served.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.Properties)) {
		if property, declared := served.Properties[name]; declared {
			absent = append(absent, absentFields(path+"."+name, new(wanted.Properties[name]), &property)...)
		} else {
			absent = append(absent, path+"."+name)
		}
	}
	return absent
}
