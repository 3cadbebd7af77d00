package finalizer

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// finalizerPolicy has one case for each finalizer of an object, which goes by UID/FINALIZER.
type finalizerPolicy struct{ policy.NeverBlocked }

// Decide implements policy.Policy.
func (finalizerPolicy) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	uid, finalizer, _ := strings.Cut(id, "/")
	object := cluster.Object(uid)
	key := view.Key{Job: jobName, UID: id}
	intent, known := intentFor(cluster, object, finalizer, tracker.StandingOf(cluster.Case(key)).GetRules())
	if !known {
		return policy.Decision{Case: cluster.Case(key)}
	}
	return tracker.CommandTracker{
		Cluster:       cluster,
		Key:           key,
		Object:        object,
		Intent:        intent,
		LeaveToWorker: func(command *pb.Command) bool { return TookEffect(command, object) },
	}.Decide(now)
}

// intentFor returns what is wanted for one finalizer of an object. That is not known while the view is incomplete. former
// holds the keys of the rules that the case last stood under.
func intentFor(cluster *view.Cluster, object *pb.Object, finalizer string, former []string) (intent *tracker.Intent, known bool) {
	if object == nil {
		return nil, true
	}
	surroundings, known := policy.Place(cluster, object.GetRef())
	owner := Owner{
		Surroundings: surroundings,
		Object:       object,
		Finalizer:    finalizer,
		Rules:        Naming(RulesIn(cluster.Rules), finalizer, former...),
		Former:       former,
		Unready:      func(rule *rules.Common) *ledger.Verdict { return policy.Unready(cluster, rule) },
	}
	isPending := func(rule *Rule) bool { return owner.Unready(&rule.Common) == policy.Pending }
	if !known || !cluster.Follows(RuleKind) || slices.ContainsFunc(owner.Rules, isPending) {
		return nil, false
	}
	intent = owner.Intent()
	if intent.HasCommand() && len(intent.Rules) == 0 {
		// The rules have been deleted. The command names them all the same, so that their ledger shows the finalizer's removal.
		for _, key := range former {
			kind, name, _ := strings.Cut(key, "/")
			intent.Command.Rules = append(intent.Command.Rules, &pb.RuleRef{Kind: kind, Name: name})
		}
	}
	return intent, true
}

// Affected implements policy.Policy.
func (finalizerPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	tracker.Reach{
		Cluster:        cluster,
		Job:            jobName,
		RuleKind:       RuleKind,
		Touch:          touch,
		IgnoresParents: true,
		Object:         func(object *pb.Object) { touchOwner(cluster, object, touch) },
	}.Of(record)
}

// Candidates implements policy.Policy. Any object may have a finalizer whose rule is gone.
func (finalizerPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for key := range cluster.Kinds() {
		for object := range cluster.OfKind(key) {
			touchOwner(cluster, object, touch)
		}
	}
}

// touchOwner touches the cases about the finalizers that an object has, and about those that a rule may put on it.
func touchOwner(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	ref := object.GetRef()
	for _, finalizer := range object.GetFinalizers() {
		key := CaseKey(ref, finalizer)
		isSextons := rules.IsOwnFinalizer(finalizer) && !rules.IsRule(ref)
		if isSextons || cluster.Case(key) != nil {
			touch(key.UID)
		}
	}
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.Owner.Key() == kinds.KeyOf(ref) {
			touch(CaseKey(ref, rule.Finalizer).UID)
		}
	}
}
