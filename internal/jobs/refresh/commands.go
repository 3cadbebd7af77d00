package refresh

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keptUnconfirmed bounds the withdrawn writes that a case remembers.
const keptUnconfirmed = 4

// commands holds what a case wants of the workers: one write of the template, or removals of pods. A command that is
// taken off the list is withdrawn.
type commands struct {
	in   *input
	out  *output
	list []*pb.Command
	// unconfirmed holds the writes of the template that were withdrawn with no word on whether they had been made.
	unconfirmed []*pb.Command
}

func (c *commands) outcomeOf(command *pb.Command) outcome {
	return outcome{c.in.cluster.Outcome(command.GetId())}
}

// write returns the command that writes the template, or nil.
func (c *commands) write() *pb.Command {
	if len(c.list) > 0 && isWrite(c.list[0]) {
		return c.list[0]
	}
	return nil
}

func (c *commands) writeOutcome() outcome { return c.outcomeOf(c.write()) }

func isWrite(command *pb.Command) bool { return methodOf(command.GetAction()).writesTemplate }

// inFlight returns the removals that have taken effect, but of which either the outcome or the pod's end is not in the
// view yet. Going on without both would lose a ledger entry, or count a removed pod as ready.
func (c *commands) inFlight() []*pb.Command {
	return filter(c.list, func(command *pb.Command) bool {
		outcome := c.outcomeOf(command)
		if pod := c.in.cluster.Object(command.GetTarget().GetUid()); pod == nil || pod.GetDeleting() {
			return !outcome.isFinal()
		}
		return outcome.isFinal() && !outcome.isFailed()
	})
}

func (c *commands) anyTookEffect() bool {
	return slices.ContainsFunc(c.list, func(command *pb.Command) bool { return c.outcomeOf(command).tookEffect() })
}

func (c *commands) withdrawAll() { c.list = nil }

// withdrawAllBut also leaves the dead letters, since only an operator may have one tried again.
func (c *commands) withdrawAllBut(kept []*pb.Command) {
	c.list = filter(c.list, func(command *pb.Command) bool {
		return slices.Contains(kept, command) || c.outcomeOf(command).isDeadLetter()
	})
}

// withdrawRetried withdraws the dead letters that an operator wants tried again, so that they are issued afresh.
func (c *commands) withdrawRetried() {
	c.list = filter(c.list, func(command *pb.Command) bool { return !c.outcomeOf(command).isToBeRetried() })
}

func (c *commands) haveChanged() bool { return !equalAll(c.list, c.in.stored.GetCommands()) }

// unconfirmedIfWithdrawn returns the writes of the template that may have been made without the ledger saying so, once
// the one that was out before this decision is withdrawn.
func (c *commands) unconfirmedIfWithdrawn() []*pb.Command {
	all := slices.Clone(c.unconfirmed)
	for _, command := range c.in.stored.GetCommands() {
		if isWrite(command) && !c.outcomeOf(command).isDone() {
			withdrawn := proto.CloneOf(command)
			withdrawn.GetRefresh().Unconfirmed = nil
			all = append(all, withdrawn)
		}
	}
	if len(all) > keptUnconfirmed {
		// The second oldest goes. The oldest is the likeliest to have been written, since an outage probably began then.
		all = slices.Delete(all, 1, 2)
	}
	return all
}

// request is what all commands of one step of a rollout have in common.
type request struct {
	method *method
	// tracks holds the running tracks.
	tracks   []*track
	progress *pb.Attempt
	stamps   *pb.Stamps
	// undoable is set if what the write replaces can be put back.
	undoable bool
	// approved is set if no mode has to hold the commands for an operator.
	approved bool
}

// want makes the list the commands in kept, and one for each target. A command that is out already keeps its id, and so
// its place in the queue, its attempts and its dead letter.
func (c *commands) want(kept []*pb.Command, asked request, targets ...*pb.Ref) {
	former := c.list
	c.list = kept
	if len(targets) == 0 {
		return
	}
	order, under := c.order(asked), ruleRefs(asked.tracks)
	for _, target := range targets {
		command := firstOf(former, func(command *pb.Command) bool {
			isSameAction := command.GetTarget().GetUid() == target.GetUid() && command.GetAction() == asked.method.action
			isAnswered := asked.approved && ledger.AsksForApproval(c.outcomeOf(command).Outcome)
			return isSameAction && !isAnswered && c.stillServes(command, order, under)
		})
		if command == nil {
			command = c.issue(asked, target, order, under)
		}
		c.list = append(c.list, command)
	}
}

// order returns what a worker needs in order to ask the policy again.
func (c *commands) order(asked request) *pb.RefreshOrder {
	stamp := asked.progress.GetStamp()
	order := &pb.RefreshOrder{
		Stamp:        stamp,
		ExpectedPods: asked.progress.GetExpectedPods(),
		Controllers:  c.in.controllers(),
		AtAdmission:  c.in.admission.isReliedOn(),
	}
	for _, t := range asked.tracks {
		// Each command stores a copy of the cause, so that is cut down to what a worker reads.
		cause := &pb.Push{
			Id:       t.Push.GetId(),
			Image:    t.Push.GetImage(),
			Digest:   t.Push.GetDigest(),
			Local:    t.Push.GetLocal(),
			Changes:  t.Push.GetChanges(),
			Move:     proto.CloneOf(t.Push.GetMove()),
			Rollback: t.Push.GetRollback(),

			OnlyNamespaces: t.Push.GetOnlyNamespaces(),
		}
		if t.rollsBack() { // The workload's record of the rollback says up to when it covers pushes.
			cause.Received, cause.Taken = t.Push.GetReceived(), t.Push.GetTaken()
		}
		decided := &pb.Track{Image: trackName(t.use), Push: cause, Strategy: t.GetStrategy(), Action: t.GetAction()}
		if following := t.GetFollowing(); following != nil {
			decided.Following = &pb.Following{Containers: following.GetContainers()}
		}
		order.Tracks = append(order.Tracks, decided)
	}
	if asked.method.writesTemplate {
		order.Stamps = asked.stamps
		order.PullSecrets = pullSecretsOf(c.in.cluster, c.in.Workload)
		isOfOtherRollout := func(write *pb.Command) bool { return write.GetRefresh().GetStamp() != stamp }
		order.Unconfirmed = filter(c.unconfirmedIfWithdrawn(), isOfOtherRollout)
	}
	return order
}

// stillServes reports whether a command that is out can stand for one with this order and these rules.
func (c *commands) stillServes(command *pb.Command, order *pb.RefreshOrder, under []*pb.RuleRef) bool {
	outcome := c.outcomeOf(command)
	// A worker finds the pods by their owners, so it keeps refusing a command from before one of those existed.
	isUnknown := func(uid string) bool { return !slices.Contains(command.GetRefresh().GetControllers(), uid) }
	if outcome.mayHaveMissedPods() && slices.ContainsFunc(order.GetControllers(), isUnknown) {
		return false
	}
	if !equalAll(command.GetRefresh().GetTracks(), order.GetTracks()) {
		return false
	}
	isAsDecided := equalAll(command.GetRules(), under) && command.GetRefresh().GetAtAdmission() == order.GetAtAdmission()
	// Only an operator may have a dead letter tried again, and not an edit of a rule or a hold on the store.
	return outcome.isDeadLetter() || isAsDecided && policy.Outdated(c.in.Controls, command) == nil
}

func (c *commands) issue(asked request, target *pb.Ref, order *pb.RefreshOrder, under []*pb.RuleRef) *pb.Command {
	cause := newest(asked.tracks).Push
	return &pb.Command{
		Id:             c.out.nextID(order.GetStamp()),
		Cluster:        c.in.cluster.Name,
		CaseKey:        c.out.Case.GetKey(),
		Decided:        policy.DateAfterHolds(c.in.Controls, c.in.clock.now),
		Action:         asked.method.action,
		Target:         target,
		Subject:        c.in.Ref,
		Rules:          under,
		Order:          &pb.Command_Refresh{Refresh: order},
		Approved:       asked.approved,
		Reason:         wordingOf(cause).reason(),
		Cause:          cause.GetId(),
		Undoable:       asked.undoable,
		Requested:      slices.ContainsFunc(asked.tracks, (*track).isUndo),
		IgnoresWindows: slices.ContainsFunc(asked.tracks, (*track).rollsBack),
		Sender:         cause.GetSender(),
		Pushed:         wordingOf(cause).pushedAt(cause),
		Traceparent:    cause.GetTraceparent(),
		Tracestate:     cause.GetTracestate(),
	}
}

// ruleRefs names the rules of some tracks. A worker compares them with a command's, so both sides must list them alike.
func ruleRefs(tracks []*track) (refs []*pb.RuleRef) {
	for _, rule := range rulesOf(tracks) {
		refs = append(refs, rule.Ref)
	}
	return refs
}

// commandStatus is what the workers say of a case's commands.
type commandStatus struct {
	*ledger.Verdict
	// isDead is set if one is a dead letter, and isBlocked if they wait for something that can last indefinitely.
	isDead, isBlocked bool
	// question is the id of the ledger entry in which a worker asks for an approval, if one does.
	question string
}

// status gives the first dead letter or call for an approval, or else the last wait. The list must not be empty.
func (c *commands) status() commandStatus {
	var waiting outcome
	for _, command := range c.list {
		switch outcome := c.outcomeOf(command); {
		case outcome.isDeadLetter():
			verdict := ledger.Say(ledger.Failed, outcome.reason(), "dead letter %s: %s", outcome.GetId(), outcome.verdict().Message)
			return commandStatus{Verdict: verdict, isDead: true}
		case ledger.AsksForApproval(outcome.Outcome):
			return commandStatus{Verdict: outcome.verdict(), isBlocked: true, question: outcome.GetEntry().GetId()}
		case outcome.Outcome != nil && !outcome.isFinal():
			waiting = outcome
		}
	}
	if waiting.Outcome != nil {
		isBlocked := waiting.isBlocked() || policy.IsByMark(waiting.verdict())
		return commandStatus{Verdict: waiting.verdict().WithResult(ledger.Waiting), isBlocked: isBlocked}
	}
	first := c.list[0]
	queued := ledger.Say(ledger.Waiting, ledger.Queued, "%s of %s is queued", first.GetAction(), ledger.Describe(first.GetTarget()))
	return commandStatus{Verdict: queued}
}
