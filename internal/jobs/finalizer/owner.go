package finalizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Owner is what the policy needs to know about one finalizer of one object. The planner fills it from its view, and
// a worker from live reads.
type Owner struct {
	policy.Surroundings
	Object    *pb.Object
	Finalizer string
	// Rules holds those that Naming returns.
	Rules []*Rule
	// Former holds the keys of the rules that this case last stood under.
	Former []string
	// Unready says why a rule is not ready, or returns nil.
	Unready func(*rules.Common) *ledger.Verdict
}

// Naming returns the rules that use a finalizer, whatever their scope, and those with the given keys.
func Naming(all []*Rule, finalizer string, former ...string) []*Rule {
	return slices.DeleteFunc(slices.Clone(all), func(rule *Rule) bool {
		return rule.Finalizer != finalizer && !slices.Contains(former, rule.Key)
	})
}

// Claims returns the rules that hold the owner by this finalizer, which comes off once all of their inventories are gone.
func (o Owner) Claims() []*Rule {
	return slices.DeleteFunc(slices.Clone(o.Rules), func(rule *Rule) bool {
		return o.hasMovedOn(rule) || !rule.AppliesTo(o.Object, o.Namespace)
	})
}

// hasMovedOn reports whether a rule that has been given another finalizer no longer needs this one. It needs it until the
// owner has the new one, which an owner that is being deleted never will.
func (o Owner) hasMovedOn(rule *Rule) bool {
	if rule.Finalizer == o.Finalizer {
		return false
	}
	return !o.hasFinalizer() || slices.Contains(o.Object.GetFinalizers(), rule.Finalizer)
}

func (o Owner) hasFinalizer() bool { return slices.Contains(o.Object.GetFinalizers(), o.Finalizer) }

// Intent returns a command, a verdict on why there is none, or nil.
func (o Owner) Intent() *tracker.Intent {
	switch claims := o.Claims(); {
	case len(claims) == 0:
		return o.unclaimed()
	case o.Object.GetDeleting():
		return o.finalization(claims)
	case o.hasFinalizer():
		return o.inPlace(claims)
	default:
		return o.addition(claims)
	}
}

// command returns the intent to put the finalizer on or take it off, before anything holds that back.
func (o Owner) command(action, reason, would string, under []*Rule) *tracker.Intent {
	order := &pb.FinalizerOrder{Finalizer: o.Finalizer, Orphaning: o.Object.GetOrphaning()}
	for _, rule := range under {
		if rule.Finalizer != o.Finalizer {
			order.Former = append(order.Former, rule.Key)
		}
	}
	return &tracker.Intent{
		Action: action,
		Rules:  rules.Commons(under),
		Would:  would,
		Stuck:  o.Object.GetDeleting(),
		Command: &pb.Command{
			Reason:   reason,
			Order:    &pb.Command_Finalizer{Finalizer: order},
			Persists: action == ledger.Finalize, // The owner is stuck until this succeeds, so workers never give up.
		},
	}
}

// unready names the first of some rules that is not ready, or returns nil.
func (o Owner) unready(under []*Rule) *ledger.Verdict {
	for _, rule := range under {
		if why := o.Unready(&rule.Common); why != nil {
			return ledger.Say(ledger.Held, ledger.RuleNotReady, "%s is not ready: %s", rule.Key, why.Message)
		}
	}
	return nil
}

// unclaimed removes a finalizer of Sexton's that no rule would ever remove. A rule that is not ready keeps it on, since
// that rule may have a typo in its scope. Anybody else's finalizer stays, and is reported if a rule once claimed it.
func (o Owner) unclaimed() *tracker.Intent {
	switch {
	case !o.hasFinalizer():
		return nil
	case rules.IsOwnFinalizer(o.Finalizer):
		would := "remove the finalizer " + o.Finalizer + ", which no rule covers here"
		intent := o.command(ledger.Finalize, ledger.RuleRemoved, would, o.Rules)
		return intent.Unless(o.unready(o.Rules)).Within(o.WithoutMarks())
	case len(o.Former) > 0:
		return &tracker.Intent{Action: ledger.Finalize, Verdict: ledger.Say(ledger.Skipped, ledger.RuleRemoved,
			"%s no longer covers it, and the finalizer %s stays, since it is not Sexton's; `sexton finalizers remove` takes it off",
			o.Former[0], o.Finalizer)}
	default:
		return nil
	}
}

// addition puts the finalizer on a live owner that lacks it, if a rule adds it.
func (o Owner) addition(claims []*Rule) *tracker.Intent {
	adds := func(rule *Rule) bool { return rule.Add }
	if o.unready(claims) != nil || !slices.ContainsFunc(claims, adds) {
		return nil
	}
	// With the zero time, no window holds the finalizer back. An owner that came and went while a window was closed would
	// otherwise leave its inventory behind.
	o.Now = time.Time{}
	intent := o.command(ledger.AddFinalizer, ledger.FinalizerAdded, "add the finalizer "+o.Finalizer, claims)
	return intent.Unless(o.Protection(intent.Rules, o.Object)).Within(o.Around(o.Object))
}

// inPlace returns the verdict on a live owner that has the finalizer. It warns early of an inventory that cannot be read.
func (o Owner) inPlace(claims []*Rule) *tracker.Intent {
	intent := &tracker.Intent{Action: ledger.AddFinalizer, Rules: rules.Commons(claims), Verdict: Added(o.Finalizer)}
	for _, rule := range claims {
		if problem := o.Object.GetFields()[rule.Inventory.Key].GetProblem(); problem != "" {
			intent.Action = ledger.Finalize
			intent.Verdict = ledger.Say(ledger.Skipped, ledger.InvalidInventory,
				"%s; until that is mended, the owner's deletion cannot finish", problem)
		}
	}
	return intent
}

// Added is the verdict on an owner that has got its finalizer.
func Added(finalizer string) *ledger.Verdict {
	return ledger.Say(ledger.Done, ledger.FinalizerAdded, "the finalizer %s now holds it until its inventory is gone", finalizer)
}

// finalization deletes the inventory of an owner that is being deleted, and then takes the finalizer off.
func (o Owner) finalization(claims []*Rule) *tracker.Intent {
	if !o.hasFinalizer() {
		return nil
	}
	would := "remove the finalizer " + o.Finalizer
	inventory := &pb.Field{}
	if o.KeepsInventory() == nil {
		inventory = o.inventory(claims)
		would = "delete " + o.describeInventory(claims, inventory) + " and " + would
	}
	intent := o.command(ledger.Finalize, ledger.OwnerDeleted, would, claims)
	intent.Inventory = inventory
	order := intent.Command.GetFinalizer()
	intent.OnApproval = func(approval *pb.Ruling) {
		order.Approved = cmp.Or(approval.GetInventory(), &pb.Field{})
		order.Waives = approval.GetWaives()
	}
	// Sexton's own finalizer comes off a protected owner too. Anybody else's stays, since their controller may deal with it.
	if !rules.IsOwnFinalizer(o.Finalizer) {
		intent.Unless(o.Protection(intent.Rules, o.Object))
	}
	return o.restrained(intent.Unless(o.unready(claims)).Unless(o.doubt(claims)))
}

// restrained holds a finalization back as rules, pauses and marks demand. No mark keeps Sexton's own finalizer on an owner
// whose inventory stays anyway. An owner that one does hold cannot finish its deletion, so the verdict says the way out.
func (o Owner) restrained(intent *tracker.Intent) *tracker.Intent {
	if rules.IsOwnFinalizer(o.Finalizer) && o.KeepsInventory() != nil {
		return intent.Within(o.WithoutMarks())
	}
	intent.Within(o.Around(o.Object))
	if !intent.HasCommand() && intent.Verdict.Result != ledger.Waiting && policy.IsByMark(intent.Verdict) {
		intent.Verdict.Message += "; the owner cannot go meanwhile, and `sexton finalizers remove` lets it go with nothing deleted"
	}
	return intent
}

// doubt holds an owner with a misspelt key, which may be meant to keep its inventory. Neither deleting the inventory nor
// taking the finalizer off could be undone. It holds a paused owner likewise.
func (o Owner) doubt(claims []*Rule) *ledger.Verdict {
	protection := o.DeleteProtection(rules.Commons(claims), o.Object)
	if o.Object.GetOrphaning() || protection == nil || !holdsOwner(protection) {
		return nil
	}
	until := "mended or removed"
	if protection.Reason == ledger.Paused {
		until = "removed"
	}
	return ledger.Say(ledger.Held, protection.Reason,
		"%s, so the inventory and the finalizer stay until that key is %s", protection.Message, until)
}

// holdsOwner reports whether an owner's mark only puts its finalization off. Any other lets it go without its inventory.
func holdsOwner(protection *ledger.Verdict) bool {
	return protection.Reason == ledger.InvalidAnnotation || protection.Reason == ledger.Paused
}

// KeepsInventory says why the finalizer goes with nothing deleted, or returns nil.
func (o Owner) KeepsInventory() *ledger.Verdict {
	if o.Object.GetOrphaning() {
		return ledger.Say(ledger.Done, ledger.InventoryKept, "the owner was deleted with --cascade=orphan, so its inventory stays")
	}
	protection := o.DeleteProtection(rules.Commons(o.Claims()), o.Object)
	if protection != nil && !holdsOwner(protection) {
		return ledger.Say(ledger.Done, ledger.InventoryKept, "%s, so the inventory stays", protection.Message)
	}
	return nil
}

// inventory sums up the inventories of all claims. Its sample is in the order of deletion.
func (o Owner) inventory(claims []*Rule) *pb.Field {
	all := &pb.Field{}
	for _, rule := range claims {
		field := o.Object.GetFields()[rule.Inventory.Key]
		all.Entries += field.GetEntries()
		all.Hashes = append(all.Hashes, field.GetHashes()...)
		for _, entry := range slices.Backward(field.GetSample()) {
			all.Sample = append(all.Sample, entry)
		}
	}
	return all
}

func (o Owner) describeInventory(claims []*Rule, inventory *pb.Field) string {
	var names []string
	for _, entry := range inventory.GetSample() {
		names = append(names, ledger.Describe(entry))
	}
	entries := int(inventory.GetEntries())
	switch {
	case o.unready(claims) != nil:
		return "its inventory"
	case entries == 0:
		return "nothing"
	case entries > len(names):
		return fmt.Sprintf("up to %d objects (%s, …)", entries, strings.Join(names, ", "))
	default:
		return strings.Join(names, ", ")
	}
}

// TookEffect reports whether an owner, which is nil if it is gone, shows what a command asked for.
func TookEffect(command *pb.Command, owner *pb.Object) bool {
	return slices.Contains(owner.GetFinalizers(), command.GetFinalizer().GetFinalizer()) == (command.GetAction() == ledger.AddFinalizer)
}
