package adoption

import (
	"iter"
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

const (
	// ownerSuffix tells an owner's case from the one that the same object may have as a child.
	ownerSuffix = "/selector"
	// maxListedOwners is the most owners that a worker lists to confirm which is the oldest.
	maxListedOwners = 100
)

type adoptionPolicy struct{ policy.NeverBlocked }

// Decide implements policy.Policy.
func (adoptionPolicy) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	uid, isOwner := strings.CutSuffix(id, ownerSuffix)
	object := cluster.Object(uid)
	key := view.Key{Job: jobName, UID: id}
	intent, known := intentFor(cluster, object, isOwner)
	if !known {
		return policy.Decision{Case: cluster.Case(key)}
	}
	isInPlace := intent != nil && !intent.HasCommand() && intent.Verdict.Result == ledger.Done
	if isInPlace && cluster.Case(key) == nil {
		return policy.Decision{} // A child that has had its owner all along needs no case.
	}
	return tracker.CommandTracker{
		Cluster: cluster,
		Key:     key,
		Object:  object,
		Intent:  intent,
		LeaveToWorker: func(command *pb.Command) bool {
			return TookEffect(command, object) || mayNeedUndoing(cluster, command, object)
		},
	}.Decide(now)
}

// mayNeedUndoing reports whether a command is an adoption whose owner has been deleted since. Its worker may have made it
// just too late, and then has to take it back.
func mayNeedUndoing(cluster *view.Cluster, command *pb.Command, child *pb.Object) bool {
	if command.GetAction() != ledger.Adopt || child == nil {
		return false
	}
	owner := cluster.Object(command.GetAdoption().GetOwner().GetUid())
	return owner == nil || owner.GetDeleting()
}

// intentFor returns what is wanted for an object as an owner or as a child. That is not known while the view is incomplete.
func intentFor(cluster *view.Cluster, object *pb.Object, asOwner bool) (intent *tracker.Intent, known bool) {
	if object == nil {
		return nil, true
	}
	surroundings, known := policy.Place(cluster, object.GetRef())
	switch {
	case !known || !cluster.Follows(RuleKind):
		return nil, false
	case asOwner:
		return ownerIntent(cluster, object, surroundings)
	default:
		return childIntent(cluster, object, surroundings)
	}
}

// childIntent is intentFor for a child. That is not known while a rule's owners are being listed, since the oldest may be
// among them.
func childIntent(cluster *view.Cluster, object *pb.Object, surroundings policy.Surroundings) (intent *tracker.Intent, known bool) {
	child := Child{
		Surroundings: surroundings,
		Object:       object,
		Rules:        RulesFor(RulesIn(cluster.Rules), object, surroundings.Namespace),
		Controller:   cluster.Object(object.GetController().GetUid()),
		Ancestors:    func(of *pb.Object) []*pb.Object { return policy.Ancestors(cluster, of) },
		Owners:       func(rule *Rule) iter.Seq[*pb.Object] { return cluster.MaySelect(rule.Owner.Key(), object) },
		Selector:     cluster.Selector,
	}
	for _, rule := range child.Rules {
		switch unready := policy.Unready(cluster, &rule.Common); {
		case unready == policy.Pending:
			return nil, false
		case unready != nil:
			child.Unready = append(child.Unready, rule.Key)
		case cluster.CountSelectors(rule.Owner.Key(), object.GetRef().GetNamespace()) > maxListedOwners:
			child.TooManyOwners = true
		}
	}
	return child.Intent(), true
}

// ownerIntent is intentFor for an owner. It reports a selector that cannot be used, and never has a command.
func ownerIntent(cluster *view.Cluster, owner *pb.Object, surroundings policy.Surroundings) (intent *tracker.Intent, known bool) {
	for _, rule := range RulesIn(cluster.Rules) {
		if !rule.hasOwner(owner, surroundings.Namespace) {
			continue
		}
		unready := policy.Unready(cluster, &rule.Common)
		if unready == policy.Pending {
			return nil, false
		}
		if unready == nil && rule.selectorOf(owner).GetSelector() == "" {
			return &tracker.Intent{Action: ledger.Adopt, Rules: []*rules.Common{&rule.Common}, Verdict: unusableSelector(rule, owner)}, true
		}
	}
	return nil, true
}

func unusableSelector(rule *Rule, owner *pb.Object) *ledger.Verdict {
	if problem := rule.selectorOf(owner).GetProblem(); problem != "" {
		return ledger.Say(ledger.Skipped, ledger.InvalidSelector, "%s; this owner neither adopts nor releases", problem)
	}
	return ledger.Say(ledger.Skipped, ledger.EmptySelector,
		"%s is empty or missing, so this owner neither adopts nor releases", rule.Selector.Path)
}

// Affected implements policy.Policy.
func (adoptionPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	children := func(owner *pb.Object) { touchChildren(cluster, owner, touch) }
	tracker.Reach{
		Cluster:    cluster,
		Job:        jobName,
		RuleKind:   RuleKind,
		Touch:      touch,
		Object:     func(object *pb.Object) { touchObject(cluster, object, touch) },
		Dependents: children,
		Descendant: children,
	}.Of(record)
}

// Candidates implements policy.Policy.
func (adoptionPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for kind := range cluster.Kinds() {
		namesKind := func(rule *Rule) bool { return rule.Owner.Key() == kind || rule.HasTarget(kind) }
		if !slices.ContainsFunc(RulesIn(cluster.Rules), namesKind) {
			continue
		}
		for object := range cluster.OfKind(kind) {
			touchObject(cluster, object, touch)
		}
	}
}

// touchObject touches the cases that an object has or may need, as a child and as an owner.
func touchObject(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	uid := object.GetRef().GetUid()
	for _, id := range []string{uid, uid + ownerSuffix} {
		if cluster.Case(view.Key{Job: jobName, UID: id}) != nil {
			touch(id)
		}
	}
	kind := kinds.KeyOf(object.GetRef())
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.HasTarget(kind) {
			touch(uid)
		}
		if rule.Owner.Key() == kind {
			touch(uid + ownerSuffix)
		}
	}
}

// touchChildren touches the cases about what an owner controls, and about the orphans that it selects.
func touchChildren(cluster *view.Cluster, owner *pb.Object, touch func(string)) {
	for _, rule := range RulesIn(cluster.Rules) {
		if !rule.isOwnerKind(owner) {
			continue
		}
		for child := range cluster.ControlledBy(owner.GetRef().GetUid()) {
			touchObject(cluster, child, touch)
		}
		selector := cluster.Selector(rule.selectorOf(owner))
		for _, kind := range rule.Targets {
			for orphan := range cluster.Orphans(kind.Key(), owner.GetRef().GetNamespace(), selector) {
				touchObject(cluster, orphan, touch)
			}
		}
	}
}
