package policy

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Ticket returns the key under which operators rule on an action. It includes the rules' UIDs and generations, so an
// approval ends with any edit of a rule.
func Ticket(under []*rules.Common, action ...string) string {
	for _, rule := range under {
		action = append(action, rule.Ref.GetUid(), strconv.FormatInt(rule.Ref.GetGeneration(), 10))
	}
	return ledger.ID(action...)
}

// DeleteTicket is the ticket of a rule's delete of an object.
func DeleteTicket(rule *rules.Common, uid string) string {
	return Ticket([]*rules.Common{rule}, ledger.Delete, uid)
}

// RequestTicket is the ticket of `sexton reap` for an object.
func RequestTicket(rule *rules.Common, uid string) string {
	return Ticket([]*rules.Common{rule}, ledger.Requested, uid)
}

// NeedsApproval says which of the rules or of the marks asks before each action, or returns nil.
func (s Surroundings) NeedsApproval(under []*rules.Common) *ledger.Verdict {
	for _, rule := range under {
		if rule.Mode == rules.Approve {
			return ledger.Say(ledger.Held, ledger.AwaitingApproval, "%s is in Approve mode, and waits for `sexton approve`", rule.Key)
		}
	}
	return s.ApprovalByMarks(under)
}

// Approval returns the ruling on a ticket if it is an approval that stands, or else nil.
func Approval(cluster *view.Cluster, ticket string) *pb.Ruling {
	if ruling := cluster.Ruling(ticket); ruling.GetKind() == pb.Ruling_KIND_APPROVED && !isVoid(cluster, ruling) {
		return ruling
	}
	return nil
}

// Action is what a rejection or a drop is about. It leaves out the rules' UIDs and generations, so that a refusal
// outlasts their edits and their being applied anew.
type Action struct {
	Case view.Key
	// Name is the ledger's action.
	Name string
	// Push is set for an action that a push caused. Its refusal is about that push, and holds under any rule.
	Push *pb.Push
	// Rules holds the rules that call for it, as KIND/NAME.
	Rules []string
}

// ActionOf returns the action that a ruling is about.
func ActionOf(ruling *pb.Ruling) Action {
	return Action{Case: view.KeyOf(ruling.GetCaseKey()), Name: ruling.GetAction(), Push: ruling.GetPush(), Rules: ruling.GetRules()}
}

// Is reports whether both are the same action. One that names no rule, as after its rule was deleted, matches any.
func (a Action) Is(other Action) bool {
	switch {
	case a.Case != other.Case || a.Name != other.Name:
		return false
	case a.Push != nil || other.Push != nil:
		return pushes.Key(a.Push) == pushes.Key(other.Push)
	case len(a.Rules) == 0 || len(other.Rules) == 0:
		return true
	default:
		return slices.ContainsFunc(a.Rules, func(rule string) bool { return slices.Contains(other.Rules, rule) })
	}
}

// Refusals returns the rejections and drops of the action.
func (a Action) Refusals(cluster *view.Cluster) []*pb.Ruling {
	return slices.DeleteFunc(cluster.Refusals(a.Case), func(ruling *pb.Ruling) bool { return !a.Is(ActionOf(ruling)) })
}

// Refused says who has rejected or dropped the action, or returns nil if nobody has.
func (a Action) Refused(cluster *view.Cluster) *ledger.Verdict {
	refusals := a.Refusals(cluster)
	if len(refusals) == 0 {
		return nil
	}
	ruling := refusals[0]
	id := "ID"
	if len(ruling.GetIds()) > 0 {
		id = ruling.GetIds()[0]
	}
	reason, deed := ledger.RejectedByOperator, "rejected it"
	if ruling.GetKind() == pb.Ruling_KIND_DROPPED {
		reason, deed = ledger.Dropped, "dropped its dead letter"
	}
	when := ruling.GetTime().AsTime().Format(time.RFC3339)
	return ledger.Say(ledger.Skipped, reason, "%s %s at %s%s; `sexton approve %s` takes that back",
		ledger.Who(ruling.GetActor()), deed, when, ledger.Because(ruling.GetNote()), id)
}

// IsRefusal reports whether a reason says that an operator has rejected or dropped an action.
func IsRefusal(reason string) bool {
	return reason == ledger.RejectedByOperator || reason == ledger.Dropped
}

// Objection is a harm that an action would do besides its purpose. An approval overrides it only if it was shown.
type Objection struct {
	// ID changes with the harm.
	ID      string
	Verdict *ledger.Verdict
	// Doubt, if set, says why a search for mentions proves nothing, in words that assume no running Sexton.
	Doubt string
	// Patience, if set, is the least time before the worker looks again whether the harm has gone.
	Patience time.Duration
}

// ObjectionOf returns the objection that a verdict is the whole of, or nil for none.
func ObjectionOf(verdict *ledger.Verdict) *Objection {
	if verdict == nil {
		return nil
	}
	return &Objection{ID: ledger.ID(verdict.Reason, verdict.Message), Verdict: verdict}
}

// Keeps reports whether the objection, which may be nil, is a reason to keep the object that no approval overrides.
func (o *Objection) Keeps() bool { return o != nil && o.Verdict.Result == ledger.Skipped }

// IsWaived reports whether the objection is among those that an approval lists, with spaces between them.
func (o *Objection) IsWaived(waives string) bool {
	return slices.Contains(strings.Fields(waives), o.ID)
}

// RuleRefs names rules as a command does.
func RuleRefs(under []*rules.Common) (refs []*pb.RuleRef) {
	for _, rule := range under {
		refs = append(refs, rule.Ref)
	}
	return refs
}

// CoversInventory reports whether an approval that was shown one list of objects to delete holds for another.
// The list may shrink, as when its controller takes off what is gone, but it may gain no entry.
func CoversInventory(shown, present *pb.Field) bool {
	approved := map[uint32]bool{}
	for _, hash := range shown.GetHashes() {
		approved[hash] = true
	}
	for _, hash := range present.GetHashes() {
		if !approved[hash] {
			return false
		}
	}
	return present.GetEntries() <= shown.GetEntries()
}
