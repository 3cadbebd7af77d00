package watcher

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/watchspec"
	"github.com/sexton-dev/sexton/internal/jobs"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// An answer to a survey ends with the page that passes surveyTime or surveyBytes. A page has surveyPage objects.
	surveyTime  = time.Second
	surveyBytes = 256 << 10
	surveyPage  = 100
)

// ResolveKind returns the kind that one of kubectl's spellings means.
func ResolveKind(ctx context.Context, cluster *kube.Cluster, typed string) (*pb.ResolvedKind, error) {
	catalogue, _, err := cluster.Catalogue(ctx)
	if err != nil {
		return nil, err
	}
	resource, err := kube.Pick(catalogue, typed)
	return &pb.ResolvedKind{ApiVersion: resource.Kind.APIVersion, Kind: resource.Kind.Name, Namespaced: resource.Namespaced}, err
}

// Survey lists some of the facts that would be published of a kind if a rule were applied. It publishes nothing.
func Survey(ctx context.Context, cluster *kube.Cluster, query *pb.SurveyQuery) (*pb.SurveyAnswer, error) {
	key := query.GetKind()
	spec, needed := watchSpecsForRule(cluster.Name, query.GetRule())[key]
	if !needed {
		return nil, errors.New("the rule does not need this kind here")
	}
	state := &pb.KindState{Kind: key, OnDemand: !watchspec.IsAlwaysWatched(key), Hashed: spec.Hasher != nil}
	answer := &pb.SurveyAnswer{State: state}
	spec.Hasher = nil // Hashes are of no use here, since one list cannot show a change.
	err := fillSurvey(ctx, cluster, spec, query.GetResume(), answer)
	switch notServed, isNotServed := errors.AsType[*kube.NotServedError](err); {
	case isNotServed:
		markNotInstalled(state, notServed)
	case apierrors.IsForbidden(err):
		state.Problem = err.Error()
	case err != nil:
		return nil, err
	}
	return answer, nil
}

// watchSpecsForRule returns what a cluster would watch if this rule, which may be another cluster's, were the only one.
func watchSpecsForRule(cluster string, rule *pb.Object) map[string]watchspec.Spec {
	set := jobs.All.NewRuleSet()
	set.Put(rule)
	if rule.GetCluster() == cluster {
		return watchspec.For(cluster, set.All(), nil)
	}
	return watchspec.For(cluster, nil, set.All())
}

// fillSurvey puts the kind's state and the next part of its list into the answer.
func fillSurvey(ctx context.Context, cluster *kube.Cluster, spec watchspec.Spec, resume string, answer *pb.SurveyAnswer) error {
	deadline := time.Now().Add(surveyTime)
	state := answer.GetState()
	state.Unwatched = !spec.Watched
	cluster.Forget(spec.Kind)
	resource, err := cluster.Resolve(ctx, spec.Kind)
	if err != nil || !spec.Watched {
		return err
	}
	schema := watchspec.NewSchemaCheck(cluster, spec, resource.Kind)
	if state.Fields, err = schema.Problems(ctx); err != nil {
		return err
	}
	lens := spec.Lens(cluster.Name, &resource, state)
	listing := kube.Listing{
		Resource: resource,
		Begin:    func() { answer.Facts = nil },
		Each: func(object runtime.Object) error {
			fact, err := lens.Fact(object)
			if err == nil && (spec.AllObjects || len(fact.GetFields()) > 0) {
				answer.Facts = append(answer.Facts, fact)
			}
			return err
		},
	}
	enough := func() bool { return proto.Size(answer) > surveyBytes || time.Now().After(deadline) }
	if answer.Resume, err = cluster.ListPart(ctx, listing, surveyPage, resume, enough); err != nil {
		return err
	}
	state.Synced = timestamppb.Now()
	state.ClusterScoped = !resource.Namespaced
	return nil
}
