package tracker

import (
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Intent is what a job wants for one object: a command, or a verdict on why there is none.
type Intent struct {
	Action string
	Rules  []*rules.Common
	// Command, if set, has its reason and order. The rest is filled in when it is issued.
	Command *pb.Command
	// Verdict is where the object stands if there is no command. It goes into the ledger, unless its result is done.
	Verdict *ledger.Verdict
	// Owner goes into that entry.
	Owner *pb.Ref
	// Stuck is set if the object cannot finish its deletion without the command.
	Stuck bool
	// Quiet keeps a verdict that passes at once out of the ledger.
	Quiet bool
	// Would says what the command does, as in "would delete it".
	Would string
	// Inventory is what a finalization would delete. An approval covers no more than was shown of it.
	Inventory *pb.Field
	// OnApproval, if set, lets the job copy into its command what an approval covers.
	OnApproval func(approval *pb.Ruling)

	// Tickets lists those whose rulings bear on the wish, and ticket is that of its action.
	Tickets []string
	Ticket  string
	// asks is set while an operator is asked about the action, and objection is the harm that they are warned of.
	asks      bool
	objection string
	// Obstructed is set if there would be a command but for an obstacle, and refused if that is an operator's word.
	Obstructed, refused bool
	// Amends is set if a verdict with the standing's reason only brings its message up to date.
	Amends bool
}

// Unless turns a wish for a command into a verdict, if there is an obstacle.
func (w *Intent) Unless(obstacle *ledger.Verdict) *Intent {
	if obstacle != nil && w.Command != nil {
		w.Obstructed = true
		w.Command, w.Verdict = nil, w.But(obstacle)
	}
	return w
}

// But returns an obstacle as a verdict that also says what the intent would do.
func (w *Intent) But(obstacle *ledger.Verdict) *ledger.Verdict {
	return ledger.Say(obstacle.Result, obstacle.Reason, "would %s, but %s", w.Would, obstacle.Message)
}

// CommandFor returns the wish's command with all that identifies it, or nil. The wish may be nil.
func (w *Intent) CommandFor(object *pb.Object) *pb.Command {
	if w == nil || w.Command == nil {
		return nil
	}
	command := proto.CloneOf(w.Command)
	command.Action, command.Target, command.Subject = w.Action, object.GetRef(), object.GetRef()
	command.Rules = append(command.Rules, policy.RuleRefs(w.Rules)...)
	return command
}

// Consent is what operators have said about an action, and whether they have to be asked.
type Consent struct {
	Ticket   string
	Refusal  *ledger.Verdict
	Approval *pb.Ruling
	// Ask, if set, is why the action needs an approval, and objection identifies a harm that it names.
	Ask       *ledger.Verdict
	Objection string
}

// Obey lets the command stand only if operators do. A refusal comes before every other obstacle, since it outlasts them.
func (w *Intent) Obey(said Consent) *Intent {
	w.Tickets, w.Ticket = append(w.Tickets, said.Ticket), said.Ticket
	switch {
	case said.Refusal != nil:
		w.Command, w.Verdict, w.Obstructed, w.refused = nil, w.But(said.Refusal), true, true
	case said.Approval != nil:
		if w.Command != nil {
			w.Command.Approved = true
		}
		if w.Command != nil && w.OnApproval != nil {
			w.OnApproval(said.Approval)
		}
	// Nobody should have to be there when a window opens, so it is asked about beforehand.
	case said.Ask != nil && (w.Command != nil || w.Verdict.Reason == ledger.OutsideWindow):
		w.Command, w.Verdict, w.Obstructed = nil, w.But(said.Ask), true
		w.asks, w.objection = true, said.Objection
	}
	return w
}
