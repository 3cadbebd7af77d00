package tracker

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// viewLag is how long the view gets to show the effect of a command, before the command is issued again.
	viewLag = 5 * time.Second
	// freeRepeats is how often an undone change is made again at once. After that something is fighting Sexton.
	freeRepeats    = 3
	longestRespite = 5 * time.Minute
	// memory is how long a case remembers its last command, beyond the respite that a repeat would get.
	memory = time.Minute
)

// Tracker is a case that wants at most one command at a time.
type Tracker struct {
	Cluster *view.Cluster
	Key     view.Key
	// Object is nil if it is gone.
	Object *pb.Object
	// Intent is nil if nothing is wanted.
	Intent *Intent
	// Spare reports whether a command that is no longer wanted is left to its worker, who may have yet to record its
	// effect or to clear up after it.
	Spare func(*pb.Command) bool
}

// pursuit is one decision on an errand.
type pursuit struct {
	Tracker
	now    time.Time
	before *pb.Case
	plan   policy.Decision
	memory *pb.Errand
	// deletedRules holds the keys of the rules that the case stood under, if its wish has none.
	deletedRules []string
}

// Decide issues, keeps or withdraws the errand's command, and records each change of where it stands.
func (e Tracker) Decide(now time.Time) policy.Decision {
	p := &pursuit{Tracker: e, now: now, before: e.Cluster.Case(e.Key), memory: &pb.Errand{}}
	if p.before == nil && e.Intent == nil {
		return policy.Decision{}
	}
	proto.Merge(p.memory, p.before.GetErrand())
	p.memory.Dropped = false // A ruling has taken its place.
	p.plan.Case = &pb.Case{
		Cluster: e.Cluster.Name, Key: e.Key.Proto(), Subject: p.before.GetSubject(), Serial: p.before.GetSerial(),
		Progress: &pb.Case_Errand{Errand: p.memory},
	}
	if e.Object != nil {
		p.plan.Case.Subject = e.Object.GetRef()
	}
	if p.awaitsDeletedRule() {
		return p.plan
	}
	if wish := e.Intent; wish != nil {
		if wish.Ticket == "" && (wish.Command != nil || wish.Obstructed) {
			p.obeyDeletedRules()
			wish.Obey(e.operatorsWord())
		}
		p.plan.Case.Tickets = wish.Tickets
	}
	wanted := e.Intent.CommandFor(e.Object)
	if p.carryOn(wanted) {
		return p.plan
	}
	if !p.memory.GetInterrupted() && p.memory.GetWish() != "" && p.memory.GetWish() != Identify(wanted) {
		p.memory.Interrupted = true
	}
	if !now.Before(p.forgetAt()) && p.memory.GetInterrupted() {
		p.forget()
	}
	switch {
	case wanted != nil:
		p.issue(wanted)
	case e.Intent != nil:
		p.stand(e.Intent.Verdict, e.Intent.Verdict.Result != ledger.Done && !e.Intent.Quiet)
	case e.Object == nil || p.memory.GetWish() == "":
		return policy.Decision{}
	}
	if p.memory.GetInterrupted() {
		p.plan.Wake(p.forgetAt())
	}
	return p.plan
}

// awaitsDeletedRule leaves a dead letter, or an owner whose finalization awaits approval, as it is for a while after its
// rules were deleted. It reports whether it does.
func (p *pursuit) awaitsDeletedRule() bool {
	deleted := cmp.Or(p.memory.GetRuleDeleted(), timestamppb.New(p.now))
	p.memory.RuleDeleted = nil
	if len(p.before.GetStandings()) == 0 {
		return false
	}
	standing := p.before.GetStandings()[0]
	isDead := slices.ContainsFunc(p.before.GetCommands(), func(command *pb.Command) bool {
		return !command.GetPersists() && ledger.Dead(p.Cluster.Outcome(command.GetId()))
	})
	isAsked := standing.GetStuck() && standing.GetTicket() != "" && p.Object != nil
	if !isDead && !isAsked || p.now.Sub(deleted.AsTime()).Abs() >= policy.ReapplyTime {
		return false
	}
	if slices.ContainsFunc(p.Cluster.Rules.All(), func(rule *rules.Common) bool { return slices.Contains(standing.GetRules(), rule.Key) }) {
		return false
	}
	p.memory.RuleDeleted = deleted
	p.plan.Case.Commands, p.plan.Case.Standings, p.plan.Case.Tickets = p.before.GetCommands(), p.before.GetStandings(), p.before.GetTickets()
	p.plan.Wake(deleted.AsTime().Add(policy.ReapplyTime))
	return true
}

// obeyDeletedRules keeps what clears up after deleted rules under their pauses. Otherwise applying a paused rule anew
// would take its finalizers off.
func (p *pursuit) obeyDeletedRules() {
	if len(p.Intent.Rules) > 0 {
		return
	}
	for _, standing := range p.before.GetStandings() {
		p.deletedRules = standing.GetRules()
	}
	p.Intent.Unless(policy.SurroundingsIn(p.Cluster, "").Pause(p.deletedRules))
}

// operatorsWord gathers what operators have said about the wish, and whether they have to be asked.
func (e Tracker) operatorsWord() Consent {
	wish := e.Intent
	ticket := policy.Ticket(wish.Rules, e.Cluster.Name, e.Key.UID, wish.Action, wish.Owner.GetUid())
	action := policy.Action{Case: e.Key, Name: wish.Action, Rules: ledger.RuleKeys(policy.RuleRefs(wish.Rules))}
	said := Consent{Ticket: ticket, Refusal: action.Refused(e.Cluster), Ask: policy.NeedsApproval(wish.Rules)}
	if approval := policy.Approval(e.Cluster, ticket); policy.CoversInventory(approval.GetInventory(), wish.Inventory) {
		said.Approval = approval
	}
	return said
}

// Identify returns an id that is the same for two commands if they ask for the same, or "" for nil.
func Identify(wanted *pb.Command) string {
	if wanted == nil {
		return ""
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(wanted) // its text comes from records, which encode
	return ledger.ID(string(encoded))
}

// carryOn keeps the command that is out, if it should stay. Otherwise it notes how the command ended.
func (p *pursuit) carryOn(wanted *pb.Command) bool {
	if len(p.before.GetCommands()) == 0 {
		return false
	}
	command := p.before.GetCommands()[0]
	outcome, same := p.Cluster.Outcome(command.GetId()), Identify(wanted) == p.memory.GetWish()
	verdict := ledger.Say(ledger.Waiting, ledger.Queued, "waiting for a worker")
	if outcome != nil {
		verdict = ledger.VerdictOf(outcome.GetEntry())
	}
	spared := p.Spare != nil && p.Spare(command)
	if policy.Outdated(p.Cluster.View.Controls, command) != nil && !ledger.Final(outcome) { // Its worker may record a write, and makes none.
		same, spared = false, spared && !ledger.IsPause(outcome.GetEntry().GetReason())
	}
	unanswered := ledger.Dead(outcome) && (same || p.stillCallsFor(command))
	underWay := !ledger.Final(outcome) && (same || spared)
	switch {
	case unanswered || underWay:
		p.plan.Case.Commands = []*pb.Command{command}
		p.setStanding(verdict, ledger.RuleKeys(command.GetRules()), command.GetCause())
		p.askAbout(command, outcome)
		return true
	case verdict.Result != ledger.Done && verdict.Result != ledger.Skipped: // withdrawn, or to be decided afresh
		p.forget()
		return false
	}
	p.memory.Ended = timestamppb.New(p.now)
	return false
}

// stillCallsFor reports whether the wish is for the same action as a command, if only once a pause or the like has
// ended. A dead letter then stays, since only an operator may have it tried again. One that persists is tried anyway.
func (p *pursuit) stillCallsFor(command *pb.Command) bool {
	switch wish := p.Intent; {
	case command.GetPersists():
		return false
	case wish == nil:
		return p.hasUnreadyRule(command)
	case wish.refused, wish.Command == nil && !wish.Obstructed:
		return false
	default:
		return wish.Action == command.GetAction() && wish.Owner.GetUid() == ledger.OwnerOf(command).GetUid()
	}
}

// hasUnreadyRule reports whether one of a command's rules cannot say at present whether it still calls for it.
func (p *pursuit) hasUnreadyRule(command *pb.Command) bool {
	keys := ledger.RuleKeys(command.GetRules())
	return slices.ContainsFunc(p.Cluster.Rules.All(), func(rule *rules.Common) bool {
		return slices.Contains(keys, rule.Key) && policy.Unready(p.Cluster, rule) != nil
	})
}

// askAbout lets operators answer a command that its worker holds, under the id of the worker's entry.
func (p *pursuit) askAbout(command *pb.Command, outcome *pb.Outcome) {
	standing := proto.CloneOf(p.plan.Case.GetStandings()[0])
	standing.Id, standing.Ticket, standing.ActionTicket, standing.Objection = "", "", "", ""
	if p.Intent != nil && outcome.GetObjection() != "" && outcome.GetEntry().GetResult() == ledger.Held {
		// The approval of this takes the place of any earlier one, so it must accept the harms that that one did.
		waived := ledger.WaivedBy(command)
		standing.Objection = strings.TrimSpace(waived + " " + outcome.GetObjection())
		standing.Id, standing.Inventory = outcome.GetEntry().GetId(), p.Intent.Inventory
		standing.Ticket, standing.ActionTicket = p.Intent.Ticket, p.Intent.Ticket
	}
	p.plan.Case.Standings = []*pb.Standing{standing}
}

// respite is how long after the last command the same one may be issued again.
func (p *pursuit) respite() time.Duration {
	first, doublings := viewLag, p.memory.GetRepeats()
	if p.memory.GetInterrupted() { // its effect was seen, and has been undone
		if first, doublings = time.Second, doublings-freeRepeats; doublings < 0 {
			return 0
		}
	}
	return min(first<<min(doublings, 10), longestRespite)
}

// forget drops the memory of the last command.
func (p *pursuit) forget() {
	action := p.memory.GetAction()
	p.memory.Reset()
	p.memory.Action = action
}

func (p *pursuit) forgetAt() time.Time { return p.memory.GetEnded().AsTime().Add(p.respite() + memory) }

func (p *pursuit) issue(command *pb.Command) {
	wish, repeats := Identify(command), int32(0)
	if wish == p.memory.GetWish() {
		if due := p.memory.GetEnded().AsTime().Add(p.respite()); p.now.Before(due) {
			p.plan.Wake(due)
			if p.memory.GetInterrupted() {
				p.stand(ledger.Say(ledger.Waiting, ledger.Contested, "something keeps undoing this %s, so Sexton repeats it ever more slowly", command.GetAction()), true)
			} else { // the command's own result stands until the view catches up
				p.plan.Case.Standings = p.lastWord()
			}
			return
		}
		repeats = p.memory.GetRepeats() + 1
	}
	p.plan.Case.Serial++
	command.Id = ledger.ID(p.Cluster.Name, p.Key.Job, p.Key.UID, strconv.FormatUint(p.plan.Case.GetSerial(), 10), p.now.UTC().Format(time.RFC3339Nano))
	command.Cluster, command.CaseKey, command.Cause = p.Cluster.Name, p.Key.Proto(), ledger.FactID(p.Object)
	command.Decided = policy.DateAfterHolds(p.Cluster.View.Controls, p.now)
	command.Would, p.plan.Case.Commands = p.Intent.Would, []*pb.Command{command}
	p.memory.Reset()
	p.memory.Wish, p.memory.Repeats, p.memory.Action = wish, repeats, command.GetAction()
	p.setStanding(ledger.Say(ledger.Waiting, ledger.Queued, "waiting for a worker"), ledger.RuleKeys(command.GetRules()), command.GetCause())
}

// lastWord returns the standing that the last command left.
func (p *pursuit) lastWord() []*pb.Standing {
	for _, command := range p.before.GetCommands() {
		p.setStanding(ledger.VerdictOf(p.Cluster.Outcome(command.GetId()).GetEntry()), ledger.RuleKeys(command.GetRules()), command.GetCause())
		return p.plan.Case.GetStandings()
	}
	return p.before.GetStandings()
}

// stand makes a verdict the case's standing, and if asked puts a change of it into the ledger.
func (p *pursuit) stand(verdict *ledger.Verdict, record bool) {
	keys, cause := append(ledger.RuleKeys(policy.RuleRefs(p.Intent.Rules)), p.deletedRules...), ledger.FactID(p.Object)
	awaited := ""
	if p.Intent.asks {
		awaited = p.Intent.Ticket
	}
	if before := p.before.GetStandings(); p.Intent.Amends && len(before) > 0 && before[0].GetReason() == verdict.Reason {
		amended := proto.CloneOf(before[0])
		amended.Message, amended.ActionTicket = verdict.Message, p.Intent.Ticket
		p.plan.Case.Standings = []*pb.Standing{amended}
		return
	}
	changed := p.setStanding(verdict, keys, cause) || p.memory.GetAction() != p.Intent.Action
	standing := proto.CloneOf(p.plan.Case.GetStandings()[0])
	// What is asked about anew gets another id, so that an answer to the former question does not cover it.
	askedAnew := standing.GetTicket() != awaited || standing.GetObjection() != p.Intent.objection ||
		p.Intent.asks && !proto.Equal(standing.GetInventory(), p.Intent.Inventory)
	if changed || askedAnew {
		standing = newStanding(verdict, keys, cause, p.now)
	}
	standing.ActionTicket, standing.Inventory = p.Intent.Ticket, p.Intent.Inventory
	p.plan.Case.Standings, p.memory.Action = []*pb.Standing{standing}, p.Intent.Action
	if !changed && !askedAnew || !record && p.Intent.Ticket == "" {
		return
	}
	p.plan.Case.Serial++
	// The serial starts again in a case that is made anew, and then only the message tells another owner or current id.
	serial := strconv.FormatUint(p.plan.Case.GetSerial(), 10)
	id := []string{p.Cluster.Name, p.Key.Job, p.Key.UID, serial, cause, verdict.Reason, verdict.Message}
	for _, rule := range p.Intent.Rules {
		id = append(id, rule.Ref.GetUid(), strconv.FormatInt(rule.Ref.GetGeneration(), 10))
	}
	standing.Id, standing.Stuck, standing.Ticket, standing.Objection = ledger.ID(id...), p.Intent.Stuck, awaited, p.Intent.objection
	if record {
		entry := ledger.ForStanding(p.plan.Case, standing)
		entry.Owner = p.Intent.Owner
		p.plan.Notes = append(p.plan.Notes, policy.Note{Entry: entry})
	}
}

// setStanding reports whether that is a change.
func (p *pursuit) setStanding(verdict *ledger.Verdict, ruleKeys []string, cause string) (changed bool) {
	for _, before := range p.before.GetStandings() {
		if *ledger.VerdictOf(before) == *verdict && slices.Equal(before.GetRules(), ruleKeys) {
			p.plan.Case.Standings = []*pb.Standing{before}
			return false
		}
	}
	p.plan.Case.Standings = []*pb.Standing{newStanding(verdict, ruleKeys, cause, p.now)}
	return true
}

func newStanding(verdict *ledger.Verdict, ruleKeys []string, cause string, now time.Time) *pb.Standing {
	return &pb.Standing{Rules: ruleKeys, Cause: cause, Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message, Since: timestamppb.New(now)}
}

// Intended is a job's Simulation.Intended. It returns the command that a case has out, if any.
func Intended(cluster *view.Cluster, decided *pb.Case) []*pb.Entry {
	commands := decided.GetCommands()
	if len(commands) == 0 || ledger.Final(cluster.Outcome(commands[0].GetId())) {
		return nil
	}
	entry := ledger.ForCommand(commands[0], ledger.Say(ledger.DryRun, commands[0].GetReason(), "would %s", commands[0].GetWould()))
	entry.Time = commands[0].GetDecided()
	return []*pb.Entry{entry}
}
