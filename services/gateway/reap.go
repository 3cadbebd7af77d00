package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// factTimeout is how long a watcher gets to publish an object that exists.
const factTimeout = 5 * time.Second

// Reap only stores the request, bound to the object's UID. The planner and the deleter check it all again.
func (a api) Reap(ctx context.Context, request *pb.ReapRequest) (*pb.ReapResponse, error) {
	if request.GetKind() == "" || request.GetName() == "" || request.GetRule() == "" {
		return nil, invalid("give a kind, a name and a rule")
	}
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	if err := a.checkCluster(ctx, request.GetCluster()); err != nil {
		return nil, err
	}
	found, err := a.findRule(ctx, request.GetCluster(), request.GetRule(), reap.RuleKind)
	if err != nil {
		return nil, err
	}
	if len(found) > 1 {
		return nil, invalid("%d clusters have %s; choose one with --cluster", len(found), keyOf(found[0]))
	}
	cluster := found[0].GetCluster()
	rule := reap.Compile(found[0])
	report, _, err := bus.Get(ctx, a.Bus, &pb.RuleReport{Cluster: cluster, Rule: rule.Ref})
	if err != nil {
		return nil, err
	}
	if problem := cmp.Or(rule.Problem, report.GetProblem()); problem != "" {
		return nil, refused("%s is not ready: %s", rule.Key, teamOf(ctx).Message(ledger.RuleNotReady, problem))
	}
	object, err := a.lookUpOwn(ctx, cluster, &pb.Ref{Kind: request.GetKind(), Namespace: request.GetNamespace(), Name: request.GetName()})
	if err != nil {
		return nil, err
	}
	obstacle, err := a.checkReap(ctx, rule, object)
	if err != nil {
		return nil, err
	}
	ref := object.GetRef()
	if err := a.awaitFact(ctx, object); err != nil {
		return nil, err
	}
	if err := a.storeReapRequest(ctx, cluster, rule, ref, by); err != nil {
		return nil, err
	}
	a.Gateway.Log.InfoContext(ctx, "queued an object for reaping", "cluster", cluster, "rule", rule.Key, "target", ledger.Describe(ref),
		"actor", by.actor, "note", by.note)
	return &pb.ReapResponse{Cluster: cluster, Target: ref, Obstacle: cmp.Or(obstacle, teamOf(ctx).Report(report).GetHeldMessage())}, nil
}

// storeReapRequest stores an operator's request to delete an object under a rule.
func (a api) storeReapRequest(ctx context.Context, cluster string, rule *reap.Rule, target *pb.Ref, by attribution) error {
	answer := by.answer(pb.Ruling_KIND_REQUESTED)
	answer.TakesBack = true // The request overrides an earlier rejection of the same delete.
	ruling := &pb.Ruling{
		Cluster:   cluster,
		Ticket:    policy.RequestTicket(&rule.Common, target.GetUid()),
		CaseKey:   reap.CaseKey(rule, target).Proto(),
		Action:    ledger.Delete,
		Rules:     []string{rule.Key},
		Target:    target,
		TargetUid: target.GetUid(),
	}
	return a.storeAnswer(ctx, jobs.All.NewView(), answers.Split(answer, []*pb.Ruling{ruling}))
}

// lookUpOwn is lookUp for an object that the caller names. A team is refused another's, whether or not it exists.
func (a api) lookUpOwn(ctx context.Context, cluster string, ref *pb.Ref) (*pb.Object, error) {
	if teamOf(ctx).IsTeam() {
		if err := a.resolveKind(ctx, cluster, ref); err != nil {
			return nil, refused("%w", err)
		}
	}
	if err := needObject(callerOf(ctx).token, ref); err != nil {
		return nil, err
	}
	return a.lookUp(ctx, cluster, ref)
}

// lookUp has a cluster's watcher read the object that has a name now.
func (a api) lookUp(ctx context.Context, cluster string, ref *pb.Ref) (*pb.Object, error) {
	switch answer, err := a.Bus.AskObject(ctx, cluster, &pb.ObjectQuery{Ref: ref}); {
	case err != nil:
		return nil, err
	case answer.GetGone():
		return nil, notFound("there is no %s in cluster %s", ledger.Describe(ref), cluster)
	case answer.GetMistake() != "":
		return nil, refused("%s", answer.GetMistake())
	case answer.GetObject() == nil:
		return nil, fmt.Errorf("reading %s: %s", ledger.Describe(ref), answer.GetProblem())
	default:
		return answer.GetObject(), nil
	}
}

// checkReap refuses what the planner would ignore, and returns what it would wait for.
func (a api) checkReap(ctx context.Context, rule *reap.Rule, object *pb.Object) (obstacle string, err error) {
	state, _, err := bus.Get(ctx, a.Bus, &pb.Cluster{Name: object.GetCluster()})
	if err != nil {
		return "", err
	}
	controls, _, err := bus.Get(ctx, a.Bus, &pb.Controls{})
	if err != nil {
		return "", err
	}
	place := policy.Surroundings{Cluster: object.GetCluster(), OwnNamespace: state.GetOwnNamespace(), Controls: controls, Now: time.Now()}
	place = place.Around(object)
	if home := kinds.Home(object.GetRef()); home != "" {
		namespace := &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: home}
		if place.Namespace, err = a.lookUp(ctx, object.GetCluster(), namespace); err != nil {
			return "", err
		}
	}
	what := ledger.Describe(object.GetRef())
	under := []*rules.Common{&rule.Common}
	switch protection := place.Protection(under, object); {
	case rule.Rank(object.GetRef()) < 0:
		return "", refused("%s is outside the rule's scope: its kind is not among spec.kinds", what)
	case !rule.Covers(place.Namespace):
		return "", refused("%s is outside the rule's scope: its namespace is not among the rule's", what)
	case !rule.Selects(object):
		return "", refused("%s is outside the rule's scope: the selector does not match it, or it holds the current id", what)
	case protection != nil:
		return "", refused("%s", protection.Message)
	case object.GetDeleting():
		return "", refused("%s is being deleted already", what)
	}
	if hold := cmp.Or(place.Hold(under), place.NeedsApproval(under)); hold != nil {
		return hold.Message, nil
	}
	return "", nil
}

// awaitFact waits until the state has an object, so that the planner reads it before a request about it.
func (a api) awaitFact(ctx context.Context, object *pb.Object) error {
	deadline := time.Now().Add(factTimeout)
	for time.Now().Before(deadline) {
		fact, _, err := bus.Get(ctx, a.Bus, object)
		isCurrent := fact != nil && !fact.GetDeleting() && maps.Equal(fact.GetLabels(), object.GetLabels())
		if err != nil || isCurrent {
			return err
		}
		if !backoff.Sleep(ctx, 50*time.Millisecond) {
			break
		}
	}
	return errors.New("the watcher has not caught up with this object; try again")
}
