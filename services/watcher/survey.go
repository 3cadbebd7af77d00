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
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// One answer to a survey takes so long, and has about so many bytes, at most.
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

// Survey lists some of the facts that would be published of a kind for a rule. It publishes nothing.
func Survey(ctx context.Context, cluster *kube.Cluster, query *pb.SurveyQuery) (*pb.SurveyAnswer, error) {
	asked := jobs.All.NewRuleSet()
	asked.Put(query.GetRule())
	own, others := asked.All(), []*rules.Common(nil)
	if query.GetRule().GetCluster() != cluster.Name {
		own, others = others, own
	}
	t, needed := tasksFor(cluster.Name, own, others)[query.GetKind()]
	if !needed {
		return nil, errors.New("the rule does not need this kind here")
	}
	answer := &pb.SurveyAnswer{State: &pb.KindState{Kind: query.GetKind(), OnDemand: !alwaysFollowed(query.GetKind()), Hashed: t.hasher != nil}}
	t.hasher = nil // one look cannot show a change
	err := t.survey(ctx, cluster, query.GetResume(), answer)
	if absent, notServed := errors.AsType[*kube.NotServedError](err); notServed {
		markAbsent(answer.State, absent)
	} else if apierrors.IsForbidden(err) {
		answer.State.Problem = err.Error()
	} else if err != nil {
		return nil, err
	}
	return answer, nil
}

func (t task) survey(ctx context.Context, cluster *kube.Cluster, resume string, answer *pb.SurveyAnswer) error {
	state, until := answer.GetState(), time.Now().Add(surveyTime)
	cluster.Forget(t.kind)
	resource, err := cluster.Resolve(ctx, t.kind)
	if state.Unwatched = !t.watched; err != nil || !t.watched {
		return err
	}
	if state.Fields, err = (&pathCheck{cluster: cluster, task: t, served: resource.Kind}).problems(ctx); err != nil {
		return err
	}
	lens := t.lens(cluster.Name, &resource, state)
	listing := kube.Listing{Resource: resource, Begin: func() { answer.Facts = nil }, Each: func(object runtime.Object) error {
		fact, err := lens.Fact(object)
		if err == nil && (t.all || len(fact.GetFields()) > 0) {
			answer.Facts = append(answer.Facts, fact)
		}
		return err
	}}
	enough := func() bool { return proto.Size(answer) > surveyBytes || time.Now().After(until) }
	if answer.Resume, err = cluster.ListPart(ctx, listing, surveyPage, resume, enough); err != nil {
		return err
	}
	state.Synced, state.ClusterScoped = timestamppb.Now(), !resource.Namespaced
	return nil
}
