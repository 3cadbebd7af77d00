package cleanup

import (
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// cleanupPolicy also follows what refers to an object, and the other members of its group.
type cleanupPolicy struct{ deletion.Policy }

// Affected implements policy.Policy. A change costs as much as it changes references, however large the cluster is.
func (p cleanupPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	reach := p.Reach(cluster, record, touch, func(rule *rules.Common, object *pb.Object) {
		rules.As[*Rule](rule).touchIfPossible(cluster, object, touch)
	})
	reach.Of(record)
	if !cluster.Rules.Has(RuleKind) {
		return
	}
	changes := changes{cluster: cluster, touch: touch, touchObject: reach.Object}
	switch record := record.(type) {
	case *pb.Object:
		changes.ofObject(cluster.Object(record.GetRef().GetUid()), record)
	case *pb.Case:
		changes.ofCase(record.GetKey(), record)
	case *pb.Removed:
		changes.ofObject(cluster.Object(record.GetObject().GetUid()), &pb.Object{Ended: record.GetEnded()})
		changes.ofCase(record.GetCaseKey(), nil)
	}
}

// CandidatesOf implements policy.PerRule. It is asked whenever a kind has been listed, and a rule may need a dozen kinds. So
// it passes over a rule that is not ready, which can only bear on the cases that are stored.
func (cleanupPolicy) CandidatesOf(cluster *view.Cluster, common *rules.Common, touch func(string)) {
	if policy.Unready(cluster, common) != nil {
		return
	}
	rule := rules.As[*Rule](common)
	// The index of conditions is for the whole cluster, so a rule for some namespaces does better to look at those.
	if len(rule.conditions) == 0 || !rule.CoversAll() {
		for object := range policy.InScope(cluster, common) {
			rule.touchIfPossible(cluster, object, touch)
		}
		return
	}
	for _, kind := range rule.Targets {
		objects := cluster.OfKind(kind.Key())
		if condition, hasExpressions := rule.conditions[kind.Key()]; hasExpressions {
			objects = cluster.WithCondition(condition.Key, rule.latestSince(cluster))
		}
		for object := range objects {
			rule.touchIfPossible(cluster, object, touch)
		}
	}
}

// NeedsReviews implements policy.Nearsighted.
func (cleanupPolicy) NeedsReviews(cluster *view.Cluster) bool {
	return slices.ContainsFunc(cluster.Rules.OfKind(RuleKind), func(rule *rules.Common) bool { return rules.As[*Rule](rule).Since != nil })
}

// touchIfPossible touches the case about an object if there may soon be one. For most objects the rule's condition is false,
// or its date is far off.
func (r *Rule) touchIfPossible(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	if !r.Selects(object) {
		return
	}
	condition := r.conditionOf(object)
	isFarOff := condition.GetTime() != nil && condition.GetTime().GetSeconds() > r.latestSince(cluster)
	if condition != nil && !isFarOff {
		touch(deletion.CaseID(object.GetRef(), &r.Common))
	}
}

// latestSince returns the last Unix second that `since` may give for an object that is within the horizon.
func (r *Rule) latestSince(cluster *view.Cluster) int64 {
	if r.KeepNewest > 0 { // An object that is not due yet takes a place among the newest all the same.
		return math.MaxInt64
	}
	return cluster.View.Now.Add(policy.Horizon - r.untilDue()).Unix()
}

// changes touches the cases about other objects than the one that a record is about.
type changes struct {
	cluster     *view.Cluster
	touch       func(id string)
	touchObject func(*pb.Object)
}

// ofObject touches the cases about what an object has begun or ceased to refer to. before is nil for a new object.
func (c changes) ofObject(before, after *pb.Object) {
	had, has := slices.Sorted(usage.References(before)), slices.Sorted(usage.References(after))
	for _, key := range slices.Concat(had, has) {
		_, wasThere := slices.BinarySearch(had, key)
		if _, isThere := slices.BinarySearch(has, key); wasThere != isThere {
			c.ofReference(key)
		}
	}
	for key, at := range after.GetEnded() {
		if !proto.Equal(at, before.GetEnded()[key]) {
			c.ofReference(key)
		}
	}
	if before.GetFields()[revision.Key].GetText() != after.GetFields()[revision.Key].GetText() {
		c.ofReference(usage.WorkloadsKey(after.GetRef().GetNamespace()))
	}
}

// ofReference touches the cases about the objects that a key refers to.
func (c changes) ofReference(key string) {
	if usage.IsUnknown(key) {
		c.touch(policy.Everything)
		return
	}
	kind, namespace, name := kinds.SplitSource(key)
	targets := c.cluster.ServicesSelecting(key)
	targets = append(targets, c.cluster.Named(kind, namespace, name), c.cluster.Namespace(usage.SplitWorkloadsKey(key)))
	if kind == kinds.Claim && strings.HasSuffix(name, "*") {
		for claim := range c.cluster.OfKindIn(kind, namespace) {
			if slices.Contains(usage.KeysOf(claim.GetRef()), key) {
				targets = append(targets, claim)
			}
		}
	}
	for _, target := range targets {
		if target != nil {
			c.touchObject(target)
		}
	}
}

// ofCase follows who is spared in a group. The case of such an object awaits its group. next is nil for a case that goes.
func (c changes) ofCase(key *pb.CaseKey, next *pb.Case) {
	if key.GetJob() != jobName {
		return
	}
	left, joined := c.cluster.Case(view.KeyOf(key)).GetAwaits(), next.GetAwaits()
	if left == joined {
		return
	}
	// One of those that were spared may have lost its place to the newcomer.
	if rule, _ := c.groupOf(joined); rule != nil {
		for spared := range c.cluster.Waiters(joined) {
			c.touch(spared.GetKey().GetUid())
		}
	}
	// Unless a newcomer has just taken its place, that place goes to the next newest, which may be any of the others.
	if rule, group := c.groupOf(left); rule != nil && len(slices.Collect(c.cluster.Waiters(left))) <= rule.KeepNewest {
		for member := range c.cluster.Referrers(group) {
			c.touch(deletion.CaseID(member.GetRef(), &rule.Common))
		}
	}
}

// groupOf splits what a case awaits into its rule and the key of its group. The rule is nil if it awaits anything else.
func (c changes) groupOf(awaited string) (rule *Rule, group string) {
	ruleKey, group, _ := strings.Cut(awaited, " ")
	name, isOfJob := strings.CutPrefix(ruleKey, RuleKind+"/")
	if !isOfJob {
		return nil, ""
	}
	return rules.As[*Rule](c.cluster.Rules.Named(RuleKind, name)), group
}
