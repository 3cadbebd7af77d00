// Package finalizer decides when a finalizer goes on an owner and comes off, and which objects of the owner's
// inventory may be deleted.
//
// A case is about one finalizer of one owner. The planner never sees a whole inventory: one command stands for it,
// and its worker reads it live.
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

// Claims returns the rules that have the owner in their scope. The finalizer goes once all their inventories have. A rule
// that has been given another finalizer keeps its claim until the owner has that one, which a deleted owner never will.
func (o Owner) Claims() []*Rule {
	return slices.DeleteFunc(slices.Clone(o.Rules), func(rule *Rule) bool {
		movedOn := rule.Finalizer != o.Finalizer && (!o.hasFinalizer() || slices.Contains(o.Object.GetFinalizers(), rule.Finalizer))
		return movedOn || !rule.AppliesTo(o.Object, o.Namespace)
	})
}

func (o Owner) hasFinalizer() bool { return slices.Contains(o.Object.GetFinalizers(), o.Finalizer) }

// Wish returns a command, a verdict on why there is none, or nil.
func (o Owner) Wish() *tracker.Intent {
	switch claims := o.Claims(); {
	case len(claims) == 0:
		return o.stray()
	case o.Object.GetDeleting():
		return o.finalization(claims)
	default:
		return o.addition(claims)
	}
}

func (o Owner) command(action, reason, would string, under []*Rule) *tracker.Intent {
	order := &pb.FinalizerOrder{Finalizer: o.Finalizer, Orphaning: o.Object.GetOrphaning()}
	for _, rule := range under {
		if rule.Finalizer != o.Finalizer {
			order.Former = append(order.Former, rule.Key)
		}
	}
	return &tracker.Intent{Action: action, Rules: rules.Commons(under), Would: would, Stuck: o.Object.GetDeleting(), Command: &pb.Command{
		Reason: reason, Order: &pb.Command_Finalizer{Finalizer: order}, Persists: action == ledger.Finalize,
	}}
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

// stray removes a finalizer of Sexton's that no rule would ever remove. A rule that is not ready may be one with a
// typo in its scope, so that keeps it on.
func (o Owner) stray() *tracker.Intent {
	if !o.hasFinalizer() || !rules.IsOwnFinalizer(o.Finalizer) && len(o.Former) == 0 {
		return nil
	}
	if !rules.IsOwnFinalizer(o.Finalizer) {
		return &tracker.Intent{Action: ledger.Finalize, Verdict: ledger.Say(ledger.Skipped, ledger.RuleRemoved,
			"%s no longer covers it, and the finalizer %s stays, since it is not Sexton's; `sexton finalizers remove` takes it off", o.Former[0], o.Finalizer)}
	}
	wish := o.command(ledger.Finalize, ledger.RuleRemoved, "remove the finalizer "+o.Finalizer+", which no rule covers here", o.Rules)
	return wish.Unless(cmp.Or(o.unready(o.Rules), o.Hold(wish.Rules)))
}

func (o Owner) addition(claims []*Rule) *tracker.Intent {
	wish := o.command(ledger.AddFinalizer, ledger.FinalizerAdded, "add the finalizer "+o.Finalizer, claims)
	if !o.hasFinalizer() {
		if o.unready(claims) != nil || !slices.ContainsFunc(claims, func(rule *Rule) bool { return rule.Add }) {
			return nil
		}
		o.Now = time.Time{} // an owner that came and went outside the window would leave its inventory behind
		return wish.Unless(cmp.Or(o.Protection(wish.Rules, o.Object), o.Hold(wish.Rules)))
	}
	wish.Command, wish.Verdict = nil, Added(o.Finalizer)
	for _, rule := range claims {
		if problem := o.Object.GetFields()[rule.Inventory.Key].GetProblem(); problem != "" {
			wish.Action = ledger.Finalize
			wish.Verdict = ledger.Say(ledger.Skipped, ledger.InvalidInventory, "%s; until that is mended, the owner's deletion cannot finish", problem)
		}
	}
	return wish
}

// Added is the verdict on an owner that has got its finalizer.
func Added(finalizer string) *ledger.Verdict {
	return ledger.Say(ledger.Done, ledger.FinalizerAdded, "the finalizer %s now holds it until its inventory is gone", finalizer)
}

func (o Owner) finalization(claims []*Rule) *tracker.Intent {
	if !o.hasFinalizer() {
		return nil
	}
	would, inventory := "remove the finalizer "+o.Finalizer, &pb.Field{}
	if o.KeepsInventory() == nil {
		inventory = o.inventory(claims)
		would = "delete " + o.describeInventory(claims, inventory) + " and " + would
	}
	wish := o.command(ledger.Finalize, ledger.OwnerDeleted, would, claims)
	wish.Inventory = inventory
	if order := wish.Command.GetFinalizer(); inventory != nil {
		wish.OnApproval = func(approval *pb.Ruling) {
			order.Approved, order.Waives = cmp.Or(approval.GetInventory(), &pb.Field{}), approval.GetWaives()
		}
	}
	if !rules.IsOwnFinalizer(o.Finalizer) { // another controller may be there to deal with it
		wish.Unless(o.Protection(wish.Rules, o.Object))
	}
	return wish.Unless(cmp.Or(o.unready(claims), o.doubt(claims), o.Hold(wish.Rules)))
}

// doubt holds an owner that may or may not be meant to keep its inventory. Neither a delete nor a release could be taken back.
func (o Owner) doubt(claims []*Rule) *ledger.Verdict {
	protection := o.DeleteProtection(rules.Commons(claims), o.Object)
	if o.Object.GetOrphaning() || protection == nil || protection.Reason != ledger.InvalidAnnotation {
		return nil
	}
	return ledger.Say(ledger.Held, ledger.InvalidAnnotation, "%s, so the inventory and the finalizer stay until that key is mended or removed",
		protection.Message)
}

// KeepsInventory says why the finalizer goes with nothing deleted, or returns nil.
func (o Owner) KeepsInventory() *ledger.Verdict {
	if o.Object.GetOrphaning() {
		return ledger.Say(ledger.Done, ledger.InventoryKept, "the owner was deleted with --cascade=orphan, so its inventory stays")
	}
	protection := o.DeleteProtection(rules.Commons(o.Claims()), o.Object)
	if protection != nil && protection.Reason != ledger.InvalidAnnotation {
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
