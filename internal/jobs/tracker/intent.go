package tracker

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Intent is what a job wants for one object: a command, or a verdict on why there is none.
type Intent struct {
	// Action is the ledger's action, and Rules holds the rules that call for it.
	Action string
	Rules  []*rules.Common
	// Command, if set, needs only its reason and its order. The rest is filled in when it is issued.
	Command *pb.Command
	// Would says what the command does, as in "would delete it".
	Would string
	// Verdict is where the object stands if there is no command. It goes into the ledger, unless its result is done.
	Verdict *ledger.Verdict
	// Obstructed is set if there would be a command but for an obstacle, which the verdict names.
	Obstructed bool
	// Look, if set, is a command that changes nothing, for an intent that has no other. The verdict stands meanwhile.
	Look *pb.Command

	// Owner is the other object that the action involves, if there is one. An approval holds for that owner alone.
	Owner *pb.Ref
	// Stuck is set if the object cannot finish its deletion without the command.
	Stuck bool
	// Quiet keeps the verdict out of the ledger. It is for a wait that is routine.
	Quiet bool
	// Amends is set if a verdict with the stored standing's reason only brings its message up to date. The standing then
	// keeps its id, and the ledger gets no new entry.
	Amends bool

	// Inventory lists what the command would delete besides. An approval covers no more than was shown of it.
	Inventory *pb.Field
	// OnApproval, if set, lets the job copy into its command what an approval covers.
	OnApproval func(approval *pb.Ruling)
	// Ticket is the key under which operators rule on the action. If the job leaves it empty, the tracker consults them.
	Ticket string
	// Tickets lists every ticket that bears on the intent. An approval lapses once no case lists its ticket.
	Tickets []string

	// place is what Within was given.
	place policy.Surroundings
	// refused is set if the obstacle is an operator's rejection or drop.
	refused bool
	// asks is set while an operator is asked about the action, and objection identifies the harm that they are warned of.
	asks      bool
	objection string
}

// HasCommand reports whether the intent, which may be nil, is for a command that nothing holds back.
func (i *Intent) HasCommand() bool { return i != nil && i.Command != nil }

func (i *Intent) hasLook() bool { return i != nil && i.Look != nil }

// callsForAction reports whether the intent has a command, or would have one but for an obstacle.
func (i *Intent) callsForAction() bool { return i.Command != nil || i.Obstructed }

// Unless replaces the intent's command with a verdict, if there is an obstacle. The first obstacle is the one that shows.
func (i *Intent) Unless(obstacle *ledger.Verdict) *Intent {
	if obstacle != nil && i.Command != nil {
		i.obstruct(obstacle)
	}
	return i
}

// Within is Unless for what holds an action back in its surroundings. The tracker then also asks for an approval if a mark
// there does, and decides again when a mark's window opens or closes.
func (i *Intent) Within(place policy.Surroundings) *Intent {
	i.place = place
	return i.Unless(place.Hold(i.Rules))
}

// NeedsApproval says which of the intent's rules, or of the marks that it is Within, asks before the action, or returns nil.
func (i *Intent) NeedsApproval() *ledger.Verdict { return i.place.NeedsApproval(i.Rules) }

func (i *Intent) obstruct(obstacle *ledger.Verdict) {
	i.Command = nil
	i.Verdict = i.WouldBut(obstacle)
	i.Obstructed = true
}

// WouldBut returns an obstacle as a verdict that also says what the intent would do.
func (i *Intent) WouldBut(obstacle *ledger.Verdict) *ledger.Verdict {
	return ledger.Say(obstacle.Result, obstacle.Reason, "would %s, but %s", i.Would, obstacle.Message)
}

// CommandFor returns the intent's command or look with its action, its target and its rules, or nil. The intent may be nil.
func (i *Intent) CommandFor(object *pb.Object) *pb.Command {
	if !i.HasCommand() && !i.hasLook() {
		return nil
	}
	command := proto.CloneOf(cmp.Or(i.Command, i.Look))
	command.Action = i.Action
	command.Target = object.GetRef()
	command.Subject = object.GetRef()
	command.Rules = append(command.Rules, policy.RuleRefs(i.Rules)...)
	return command
}

// Fingerprint returns a hash that is the same for two results of CommandFor if they ask for the same. It is "" for nil.
func Fingerprint(wanted *pb.Command) string {
	if wanted == nil {
		return ""
	}
	// Encoding fails only on text that is not UTF-8, and a command's text comes from records that have been encoded.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(wanted)
	return ledger.ID(string(encoded))
}

// LastFingerprint returns the fingerprint of the last command that a stored case issued, or "" if it remembers none.
func LastFingerprint(stored *pb.Case) string { return stored.GetErrand().GetWish() }
