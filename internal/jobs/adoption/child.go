// Package adoption decides which owner a child belongs to, as Kubernetes' ReplicaSet controller does for its pods.
//
// A case is about one child. An owner has a case only while its selector is unusable, to report that.
package adoption

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Child is what the policy needs to know about an object that may be adopted or released. The planner fills it from
// its view, and a worker from live reads.
type Child struct {
	policy.Surroundings
	Object *pb.Object
	// Rules holds those that RulesFor returns, and Unready the keys of the ones that are not ready.
	Rules   []*Rule
	Unready []string
	// Controller is the fact of the child's controller, if that is known.
	Controller *pb.Object
	// Ancestors returns the parents of the child or of an owner, and theirs. It is nil if they are not known.
	Ancestors func(*pb.Object) []*pb.Object
	// Crowded is set if there are too many owners for a worker to read.
	Crowded bool
	// Owners yields the owners of a ready rule, or at least those whose selector matches.
	Owners func(*Rule) iter.Seq[*pb.Object]
	// Selector compiles an owner's selector.
	Selector func(*pb.Field) labels.Selector
}

// RulesFor returns the rules that have a child in their scope.
func RulesFor(all []*Rule, child, namespace *pb.Object) []*Rule {
	return slices.DeleteFunc(slices.Clone(all), func(rule *Rule) bool {
		return !rule.AppliesTo(child, namespace)
	})
}

// IsReady reports whether a rule may cause anything.
func (c Child) IsReady(rule *Rule) bool {
	return rule.Problem == "" && !slices.Contains(c.Unready, rule.Key)
}

// Wish returns an adoption, a release, the verdict that the child is where it belongs, or nil.
func (c Child) Wish() *tracker.Intent {
	switch {
	case c.Object.GetDeleting() || c.Object.GetPod().GetFinished():
		return nil
	case c.Object.GetController() == nil:
		return c.adoption()
	case c.Controller == nil || !c.mayBeOwnedBy(c.Controller):
		return nil
	default:
		return c.release()
	}
}

func (c Child) adoption() *tracker.Intent {
	var eldest *pb.Object
	for _, rule := range c.Rules {
		if !c.IsReady(rule) {
			continue
		}
		for owner := range c.Owners(rule) {
			if (eldest == nil || older(owner, eldest)) && kinds.KeyOf(owner.GetRef()) == rule.Owner.Key() && c.selects(rule, owner, c.Object) && c.mayBeOwnedBy(owner) && !c.outranks(rule, owner) {
				eldest = owner
			}
		}
	}
	if eldest == nil {
		return nil
	}
	return c.command(ledger.Adopt, ledger.SelectorMatches, eldest, "give it to ")
}

// release lets go only if every rule for the owner's kind can read a selector, and none of those matches.
func (c Child) release() *tracker.Intent {
	owner, under := c.Controller, c.rulesOf(c.Controller)
	if slices.ContainsFunc(under, func(rule *Rule) bool { return c.selects(rule, owner, c.Object) }) {
		return &tracker.Intent{Action: ledger.Adopt, Rules: c.deciding(ledger.Adopt, owner), Verdict: Success(ledger.Adopt, owner.GetRef())}
	}
	if len(under) == 0 || slices.ContainsFunc(under, func(rule *Rule) bool {
		return !c.IsReady(rule) || owner.GetFields()[rule.Selector.Key].GetSelector() == ""
	}) {
		return nil
	}
	return c.command(ledger.Release, ledger.SelectorMismatch, owner, "take it from ")
}

func (c Child) command(action, reason string, owner *pb.Object, would string) *tracker.Intent {
	under := c.deciding(action, owner)
	wish := &tracker.Intent{Action: action, Rules: under, Owner: owner.GetRef(), Would: would + ledger.Describe(owner.GetRef()), Command: &pb.Command{
		Reason: reason, Order: &pb.Command_Adoption{Adoption: &pb.AdoptionOrder{Owner: owner.GetRef(), Unready: c.Unready, Crowded: c.Crowded}},
	}}
	protection := c.Protection(under, c.Object, owner)
	if protection == nil && c.Ancestors != nil {
		if above := policy.Protected(slices.Concat(c.Ancestors(c.Object), c.Ancestors(owner))...); above != nil {
			protection = policy.BecauseOfParent(above)
		}
	}
	if protection != nil && action == ledger.Release {
		protection.Message += "; it will still be deleted with that owner"
	}
	return wish.Unless(cmp.Or(protection, c.Hold(under)))
}

// deciding returns the rules that have a say in an action. One that is not ready can only hold it back.
func (c Child) deciding(action string, owner *pb.Object) []*rules.Common {
	return rules.Commons(slices.DeleteFunc(c.rulesOf(owner), func(rule *Rule) bool {
		if !c.IsReady(rule) {
			return !rule.Restrains()
		}
		return action == ledger.Adopt && !c.selects(rule, owner, c.Object)
	}))
}

func (c Child) rulesOf(owner *pb.Object) []*Rule {
	return slices.DeleteFunc(slices.Clone(c.Rules), func(rule *Rule) bool { return rule.Owner.Key() != kinds.KeyOf(owner.GetRef()) })
}

func (c Child) selects(rule *Rule, owner, child *pb.Object) bool {
	return c.Selector(owner.GetFields()[rule.Selector.Key]).Matches(labels.Set(child.GetLabels()))
}

func (c Child) mayBeOwnedBy(owner *pb.Object) bool {
	namespace := owner.GetRef().GetNamespace()
	return !owner.GetDeleting() && (namespace == "" || namespace == c.Object.GetRef().GetNamespace())
}

// outranks keeps an object from owning itself, and two objects from owning each other.
func (c Child) outranks(rule *Rule, owner *pb.Object) bool {
	uid := c.Object.GetRef().GetUid()
	mutual := kinds.KeyOf(c.Object.GetRef()) == rule.Owner.Key() && c.selects(rule, c.Object, owner)
	return owner.GetRef().GetUid() == uid || owner.GetController().GetUid() == uid || mutual && older(c.Object, owner)
}

// older goes by name within a second, which is all that Kubernetes records.
func older(a, b *pb.Object) bool {
	return cmp.Or(cmp.Compare(a.GetCreated().GetSeconds(), b.GetCreated().GetSeconds()),
		cmp.Compare(a.GetRef().GetName(), b.GetRef().GetName()), cmp.Compare(a.GetRef().GetUid(), b.GetRef().GetUid())) < 0
}

// TookEffect reports whether a child shows what a command asked for.
func TookEffect(command *pb.Command, child *pb.Object) bool {
	owned := child.GetController().GetUid() == command.GetAdoption().GetOwner().GetUid()
	return child != nil && owned == (command.GetAction() == ledger.Adopt)
}

// Success is the verdict on an adoption or a release that has taken effect.
func Success(action string, owner *pb.Ref) *ledger.Verdict {
	if action == ledger.Adopt {
		return ledger.Say(ledger.Done, ledger.SelectorMatches, "adopted by %s, whose selector matches it", ledger.Describe(owner))
	}
	return ledger.Say(ledger.Done, ledger.SelectorMismatch, "released by %s, whose selector no longer matches it", ledger.Describe(owner))
}
