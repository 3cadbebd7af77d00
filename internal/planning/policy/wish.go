package policy

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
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

	// tickets lists those whose rulings bear on the wish, and ticket is that of its action.
	tickets []string
	ticket  string
	// asks is set while an operator is asked about the action, and objection is the harm that they are warned of.
	asks      bool
	objection string
	// obstructed is set if there would be a command but for an obstacle, and refused if that is an operator's word.
	obstructed, refused bool
	// amends is set if a verdict with the standing's reason only brings its message up to date.
	amends bool
}

// Unless turns a wish for a command into a verdict, if there is an obstacle.
func (w *Intent) Unless(obstacle *ledger.Verdict) *Intent {
	if obstacle != nil && w.Command != nil {
		w.obstructed = true
		w.Command, w.Verdict = nil, w.but(obstacle)
	}
	return w
}

func (w *Intent) but(obstacle *ledger.Verdict) *ledger.Verdict {
	return ledger.Say(obstacle.Result, obstacle.Reason, "would %s, but %s", w.Would, obstacle.Message)
}

// commandFor returns the wish's command with all that identifies it, or nil. The wish may be nil.
func (w *Intent) commandFor(object *pb.Object) *pb.Command {
	if w == nil || w.Command == nil {
		return nil
	}
	command := proto.CloneOf(w.Command)
	command.Action, command.Target, command.Subject = w.Action, object.GetRef(), object.GetRef()
	command.Rules = append(command.Rules, RuleRefs(w.Rules)...)
	return command
}

// word is what operators have said about an action, and whether they have to be asked.
type word struct {
	ticket   string
	refusal  *ledger.Verdict
	approval *pb.Ruling
	// ask, if set, is why the action needs an approval, and objection identifies a harm that it names.
	ask       *ledger.Verdict
	objection string
}

// seek lets the command stand only if operators do. A refusal comes before every other obstacle, since it outlasts them.
func (w *Intent) seek(said word) *Intent {
	w.tickets, w.ticket = append(w.tickets, said.ticket), said.ticket
	switch {
	case said.refusal != nil:
		w.Command, w.Verdict, w.obstructed, w.refused = nil, w.but(said.refusal), true, true
	case said.approval != nil:
		if w.Command != nil {
			w.Command.Approved = true
		}
		if order := w.Command.GetFinalizer(); order != nil && w.Inventory != nil {
			order.Approved, order.Waives = cmp.Or(said.approval.GetInventory(), &pb.Field{}), said.approval.GetWaives()
		}
	// Nobody should have to be there when a window opens, so it is asked about beforehand.
	case said.ask != nil && (w.Command != nil || w.Verdict.Reason == ledger.OutsideWindow):
		w.Command, w.Verdict, w.obstructed = nil, w.but(said.ask), true
		w.asks, w.objection = true, said.objection
	}
	return w
}

// RuleRefs names rules as a command does.
func RuleRefs(under []*rules.Common) (refs []*pb.RuleRef) {
	for _, rule := range under {
		refs = append(refs, rule.Ref)
	}
	return refs
}
