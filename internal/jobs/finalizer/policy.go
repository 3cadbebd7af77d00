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
	object, key := cluster.Object(uid), view.Key{Job: jobName, UID: id}
	errand := tracker.Tracker{Cluster: cluster, Key: key, Object: object, Spare: func(command *pb.Command) bool { return TookEffect(command, object) }}
	if object == nil {
		return errand.Decide(now)
	}
	surroundings, known := policy.Place(cluster, object.GetRef())
	var former []string
	for _, standing := range cluster.Case(key).GetStandings() {
		former = standing.GetRules()
	}
	owner := Owner{
		Surroundings: surroundings, Object: object, Finalizer: finalizer, Former: former, Rules: Naming(RulesIn(cluster.Rules), finalizer, former...),
		Unready: func(rule *rules.Common) *ledger.Verdict { return policy.Unready(cluster, rule) },
	}
	if !known || !cluster.Follows(RuleKind) ||
		slices.ContainsFunc(owner.Rules, func(rule *Rule) bool { return owner.Unready(&rule.Common) == policy.Pending }) {
		return policy.Decision{Case: cluster.Case(key)}
	}
	if errand.Intent = owner.Wish(); errand.Intent != nil && errand.Intent.Command != nil && len(errand.Intent.Rules) == 0 {
		for _, key := range former { // so that the ledger of a deleted rule shows the finalizer's removal
			kind, name, _ := strings.Cut(key, "/")
			errand.Intent.Command.Rules = append(errand.Intent.Command.Rules, &pb.RuleRef{Kind: kind, Name: name})
		}
	}
	return errand.Decide(now)
}

// Affected implements policy.Policy.
func (finalizerPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	tracker.Reach{
		Cluster: cluster, Job: jobName, RuleKind: RuleKind, Touch: touch, IgnoresParents: true,
		Object: func(object *pb.Object) { touchOwner(cluster, object, touch) },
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

func touchOwner(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	ref := object.GetRef()
	for _, finalizer := range object.GetFinalizers() {
		id := ref.GetUid() + "/" + finalizer
		if rules.IsOwnFinalizer(finalizer) && !rules.IsRule(ref) || cluster.Case(view.Key{Job: jobName, UID: id}) != nil {
			touch(id)
		}
	}
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.Owner.Key() == kinds.KeyOf(ref) {
			touch(ref.GetUid() + "/" + rule.Finalizer)
		}
	}
}
