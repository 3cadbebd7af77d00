package adoption

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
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
	// TooManyOwners is set if a worker is not to read them all, so that the planner's choice among them stands.
	TooManyOwners bool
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

// Intent returns an adoption, a release, the verdict that the child is where it belongs, or nil.
func (c Child) Intent() *tracker.Intent {
	switch {
	case c.Object.GetDeleting() || c.Object.GetPod().GetFinished():
		return nil
	case c.Object.GetController() == nil:
		return c.adoption()
	case c.Controller == nil || !c.mayBeOwnedBy(c.Controller): // An owner that is unknown or being deleted releases nothing.
		return nil
	default:
		return c.release()
	}
}

// adoption gives an orphan to the oldest owner that wants it, or returns nil if none does.
func (c Child) adoption() *tracker.Intent {
	var oldest *pb.Object
	for _, rule := range c.Rules {
		if !c.IsReady(rule) {
			continue
		}
		for owner := range c.Owners(rule) {
			if (oldest == nil || isOlder(owner, oldest)) && c.mayBeAdoptedBy(rule, owner) {
				oldest = owner
			}
		}
	}
	if oldest == nil {
		return nil
	}
	return c.command(ledger.Adopt, ledger.SelectorMatches, oldest, "give it to ")
}

// release lets the child go only if every rule for its owner's kind can read a selector, and none of those matches.
func (c Child) release() *tracker.Intent {
	owner := c.Controller
	under := c.rulesOf(owner)
	matches := func(rule *Rule) bool { return c.selects(rule, owner, c.Object) }
	if slices.ContainsFunc(under, matches) {
		return &tracker.Intent{Action: ledger.Adopt, Rules: c.deciding(ledger.Adopt, owner), Verdict: Success(ledger.Adopt, owner.GetRef())}
	}
	cannotTell := func(rule *Rule) bool { return !c.IsReady(rule) || rule.selectorOf(owner).GetSelector() == "" }
	if len(under) == 0 || slices.ContainsFunc(under, cannotTell) {
		return nil
	}
	return c.command(ledger.Release, ledger.SelectorMismatch, owner, "take it from ")
}

// command returns the intent to adopt or release the child, or the verdict on what holds that back.
func (c Child) command(action, reason string, owner *pb.Object, would string) *tracker.Intent {
	under := c.deciding(action, owner)
	order := &pb.AdoptionOrder{Owner: owner.GetRef(), Unready: c.Unready, Crowded: c.TooManyOwners}
	intent := &tracker.Intent{
		Action:  action,
		Rules:   under,
		Owner:   owner.GetRef(),
		Would:   would + ledger.Describe(owner.GetRef()),
		Command: &pb.Command{Reason: reason, Order: &pb.Command_Adoption{Adoption: order}},
	}
	var ancestors []*pb.Object
	if c.Ancestors != nil {
		ancestors = slices.Concat(c.Ancestors(c.Object), c.Ancestors(owner))
	}
	protection := c.protectionOfEither(under, owner, ancestors)
	if protection != nil && action == ledger.Release {
		protection.Message += "; it will still be deleted with that owner"
	}
	return intent.Unless(protection).Within(c.Around(c.Object, owner).Around(ancestors...))
}

// protectionOfEither says why the child, the owner or an ancestor of either must be left alone, or returns nil.
func (c Child) protectionOfEither(under []*rules.Common, owner *pb.Object, ancestors []*pb.Object) *ledger.Verdict {
	if protection := c.Protection(under, c.Object, owner); protection != nil {
		return protection
	}
	if protection := policy.Protected(ancestors...); protection != nil {
		return policy.BecauseOfParent(protection)
	}
	return nil
}

// deciding returns the rules that have a say in an action. A rule that is not ready has one only if it holds the action
// back, and a rule under which the owner does not select the child has none in an adoption.
func (c Child) deciding(action string, owner *pb.Object) []*rules.Common {
	hasNoSay := func(rule *Rule) bool {
		if !c.IsReady(rule) {
			return !rule.Restrains()
		}
		return action == ledger.Adopt && !c.selects(rule, owner, c.Object)
	}
	return rules.Commons(slices.DeleteFunc(c.rulesOf(owner), hasNoSay))
}

// rulesOf returns those of the child's rules that are for an owner's kind.
func (c Child) rulesOf(owner *pb.Object) []*Rule {
	return slices.DeleteFunc(slices.Clone(c.Rules), func(rule *Rule) bool { return !rule.isOwnerKind(owner) })
}

func (c Child) selects(rule *Rule, owner, child *pb.Object) bool {
	return c.Selector(rule.selectorOf(owner)).Matches(labels.Set(child.GetLabels()))
}

func (c Child) mayBeAdoptedBy(rule *Rule, owner *pb.Object) bool {
	return rule.isOwnerKind(owner) && c.selects(rule, owner, c.Object) && c.mayBeOwnedBy(owner) && !c.wouldFormCircle(rule, owner)
}

// mayBeOwnedBy reports whether an owner stays, and is in the child's namespace or in none.
func (c Child) mayBeOwnedBy(owner *pb.Object) bool {
	namespace := owner.GetRef().GetNamespace()
	return !owner.GetDeleting() && (namespace == "" || namespace == c.Object.GetRef().GetNamespace())
}

// wouldFormCircle reports whether an adoption would have the child own itself, or have the two own each other. Of two
// that select each other, the older one adopts.
func (c Child) wouldFormCircle(rule *Rule, owner *pb.Object) bool {
	uid := c.Object.GetRef().GetUid()
	if owner.GetRef().GetUid() == uid || owner.GetController().GetUid() == uid {
		return true
	}
	return rule.isOwnerKind(c.Object) && c.selects(rule, c.Object, owner) && isOlder(c.Object, owner)
}

// isOlder reports whether a was created before b. Kubernetes records only the second, so the name breaks a tie.
func isOlder(a, b *pb.Object) bool {
	return cmp.Or(
		cmp.Compare(a.GetCreated().GetSeconds(), b.GetCreated().GetSeconds()),
		cmp.Compare(a.GetRef().GetName(), b.GetRef().GetName()),
		cmp.Compare(a.GetRef().GetUid(), b.GetRef().GetUid()),
	) < 0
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
