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
	// crowd is the most owners that a worker lists to confirm which is the oldest.
	crowd = 100
)

type adoptionPolicy struct{ policy.NeverBlocked }

// Decide implements policy.Policy.
func (adoptionPolicy) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	uid, isOwner := strings.CutSuffix(id, ownerSuffix)
	object, key := cluster.Object(uid), view.Key{Job: jobName, UID: id}
	errand := tracker.Tracker{Cluster: cluster, Key: key, Object: object, Spare: func(command *pb.Command) bool {
		// An adoption that its owner's deletion overtook may have to be taken back.
		owner := cluster.Object(command.GetAdoption().GetOwner().GetUid())
		return TookEffect(command, object) || command.GetAction() == ledger.Adopt && object != nil && (owner == nil || owner.GetDeleting())
	}}
	if object == nil {
		return errand.Decide(now)
	}
	surroundings, known := policy.Place(cluster, object.GetRef())
	if known = known && cluster.Follows(RuleKind); known && isOwner {
		errand.Intent, known = selectorReport(cluster, object, surroundings)
	} else if known {
		errand.Intent, known = childWish(cluster, object, surroundings)
	}
	if !known {
		return policy.Decision{Case: cluster.Case(key)}
	}
	if errand.Intent != nil && errand.Intent.Command == nil && errand.Intent.Verdict.Result == ledger.Done && cluster.Case(key) == nil {
		return policy.Decision{} // a child that came with its owner needs no record
	}
	return errand.Decide(now)
}

// childWish is not known while a rule's owners are being listed, since the eldest may be among them.
func childWish(cluster *view.Cluster, object *pb.Object, surroundings policy.Surroundings) (wish *tracker.Intent, known bool) {
	child := Child{
		Surroundings: surroundings, Object: object, Controller: cluster.Object(object.GetController().GetUid()), Selector: cluster.Selector,
		Rules:     RulesFor(RulesIn(cluster.Rules), object, surroundings.Namespace),
		Ancestors: func(of *pb.Object) []*pb.Object { return policy.Ancestors(cluster, of) },
		Owners: func(rule *Rule) iter.Seq[*pb.Object] {
			return cluster.MaySelect(rule.Owner.Key(), object)
		},
	}
	for _, rule := range child.Rules {
		switch unready := policy.Unready(cluster, &rule.Common); {
		case unready == policy.Pending:
			return nil, false
		case unready != nil:
			child.Unready = append(child.Unready, rule.Key)
		case cluster.CountSelectors(rule.Owner.Key(), object.GetRef().GetNamespace()) > crowd:
			child.Crowded = true
		}
	}
	return child.Wish(), true
}

func selectorReport(cluster *view.Cluster, owner *pb.Object, surroundings policy.Surroundings) (wish *tracker.Intent, known bool) {
	for _, rule := range RulesIn(cluster.Rules) {
		if rule.Owner.Key() != kinds.KeyOf(owner.GetRef()) || owner.GetDeleting() || owner.GetRef().GetNamespace() != "" && !rule.Covers(surroundings.Namespace) {
			continue
		}
		unready, field := policy.Unready(cluster, &rule.Common), owner.GetFields()[rule.Selector.Key]
		if unready == policy.Pending {
			return nil, false
		}
		if unready != nil || field.GetSelector() != "" {
			continue
		}
		verdict := ledger.Say(ledger.Skipped, ledger.EmptySelector, "%s is empty or missing, so this owner neither adopts nor releases", rule.Selector.Path)
		if field.GetProblem() != "" {
			verdict = ledger.Say(ledger.Skipped, ledger.InvalidSelector, "%s; this owner neither adopts nor releases", field.GetProblem())
		}
		return &tracker.Intent{Action: ledger.Adopt, Rules: []*rules.Common{&rule.Common}, Verdict: verdict}, true
	}
	return nil, true
}

// Affected implements policy.Policy.
func (adoptionPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	r := reach{cluster, touch}
	tracker.Reach{
		Cluster: cluster, Job: jobName, RuleKind: RuleKind, Touch: touch,
		Object: r.object, Dependents: r.children, Descendant: r.children,
	}.Of(record)
}

// Candidates implements policy.Policy.
func (adoptionPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for key := range cluster.Kinds() {
		if slices.ContainsFunc(RulesIn(cluster.Rules), func(rule *Rule) bool { return rule.Owner.Key() == key || rule.HasTarget(key) }) {
			for object := range cluster.OfKind(key) {
				reach{cluster, touch}.object(object)
			}
		}
	}
}

type reach struct {
	cluster *view.Cluster
	touch   func(id string)
}

func (r reach) object(object *pb.Object) {
	uid, key := object.GetRef().GetUid(), kinds.KeyOf(object.GetRef())
	for _, id := range []string{uid, uid + ownerSuffix} {
		if r.cluster.Case(view.Key{Job: jobName, UID: id}) != nil {
			r.touch(id)
		}
	}
	for _, rule := range RulesIn(r.cluster.Rules) {
		if rule.HasTarget(key) {
			r.touch(uid)
		}
		if rule.Owner.Key() == key {
			r.touch(uid + ownerSuffix)
		}
	}
}

// children touches what an owner has, and the orphans that it selects.
func (r reach) children(owner *pb.Object) {
	for _, rule := range RulesIn(r.cluster.Rules) {
		if rule.Owner.Key() != kinds.KeyOf(owner.GetRef()) {
			continue
		}
		for child := range r.cluster.ControlledBy(owner.GetRef().GetUid()) {
			r.object(child)
		}
		selector := r.cluster.Selector(owner.GetFields()[rule.Selector.Key])
		for _, kind := range rule.Targets {
			for child := range r.cluster.Orphans(kind.Key(), owner.GetRef().GetNamespace(), selector) {
				r.object(child)
			}
		}
	}
}
