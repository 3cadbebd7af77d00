package answers

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Request says which actions an approval or a rejection is for.
type Request struct {
	Approve bool
	// Rule, as KIND/NAME, selects all the actions that the rule holds. IDs narrows that, or selects on its own.
	Rule string
	IDs  []string
	// HeldOnly lets an id mean only an action that waits for approval. A Rule implies it. With neither ids nor a Rule it selects all those.
	HeldOnly bool
	// HeldFor, if set, narrows HeldOnly to the actions that are held for this reason.
	HeldFor string
	// Namespaces, if set, leaves out all other actions, and releases no rule as a whole.
	Namespaces namespaces.Set
}

// Selection is what a request means in one cluster.
type Selection struct {
	Questions []Question
	// Released holds the reports of the rules that were held as a whole, and that the request releases.
	Released []*pb.RuleReport
	// Found holds those of the request's ids that mean something.
	Found map[string]bool
	// TakesBack is set if an approval ends the rejections and drops of its actions.
	TakesBack bool
	// Waiting counts the actions of a rejected rule or namespace that only wait, and so are not rejected.
	Waiting int
}

// Select finds what a request means. The cluster must have its pending answers folded in, so that the request does not
// undo one that the planner has yet to see.
func Select(cluster *view.Cluster, request Request) Selection {
	heldOnly := request.HeldOnly || request.Rule != ""
	s := selector{
		Selection: Selection{Found: map[string]bool{}, TakesBack: request.Approve && !heldOnly},
		cluster:   cluster, request: request, wanted: map[string]bool{}, chosen: map[string]bool{},
	}
	for _, id := range request.IDs {
		s.wanted[id] = true
	}
	for decided := range cluster.Cases() {
		switch {
		case !request.Namespaces.HasObject(decided.GetSubject()):
		case heldOnly:
			s.held(decided)
		default:
			s.named(decided)
		}
	}
	if !heldOnly {
		s.answeredBefore()
	}
	for _, report := range cluster.Reports {
		s.release(report)
	}
	slices.SortFunc(s.Questions, func(a, b Question) int { return cmp.Compare(a.Shown.GetId(), b.Shown.GetId()) })
	return s.Selection
}

// Rulings returns what an answer to the selection holds.
func (s Selection) Rulings() (rulings []*pb.Ruling) {
	for _, question := range s.Questions {
		rulings = append(rulings, question.Ruling)
	}
	for _, report := range s.Released {
		rule := report.GetRule()
		rulings = append(rulings, &pb.Ruling{
			Cluster: report.GetCluster(), Ticket: report.GetTicket(), Action: ledger.Delete, Rules: []string{ledger.RuleKey(rule)},
			Target: &pb.Ref{Kind: rule.GetKind(), Name: rule.GetName()},
		})
	}
	return rulings
}

type selector struct {
	Selection
	cluster *view.Cluster
	request Request
	// wanted holds the request's ids, and chosen the tickets that have been selected.
	wanted, chosen map[string]bool
}

// means reports whether the request covers what has this id and is under these rules.
func (s *selector) means(id string, rules ...string) bool {
	return (s.request.Rule == "" || slices.Contains(rules, s.request.Rule)) && (len(s.wanted) == 0 || s.wanted[id])
}

func (s *selector) choose(id string, question Question) {
	s.Found[id] = true
	if ticket := question.Ruling.GetTicket(); !s.chosen[ticket] {
		s.chosen[ticket] = true
		s.Questions = append(s.Questions, question)
	}
}

func (s *selector) isRefused(ruling *pb.Ruling) bool {
	return len(policy.ActionOf(ruling).Refusals(s.cluster)) > 0
}

func (s *selector) isApprovable(question Question) bool {
	return question.Held || question.Refused || s.isRefused(question.Ruling)
}

// held selects what waits for approval in a case.
func (s *selector) held(decided *pb.Case) {
	// A rejection of a whole rule or namespace also covers what a pause holds, which would otherwise go ahead after a resume.
	rejectsAll := !s.request.Approve && len(s.wanted) == 0
	questions := Standing(decided)
	if rejectsAll {
		s.Waiting += s.countIssued(decided, questions)
	}
	for _, question := range questions {
		id := question.Shown.GetId()
		if !s.means(id, question.Shown.GetRules()...) || !s.hasReason(question) || s.isRefused(question.Ruling) || s.keepsStage(question) {
			continue
		}
		switch result := question.Shown.GetResult(); {
		case question.Held, rejectsAll && result == ledger.Held:
			s.choose(id, question)
		case rejectsAll && result == ledger.Waiting:
			s.Waiting++
		}
	}
}

func (s *selector) hasReason(question Question) bool {
	return s.request.HeldFor == "" || question.Shown.GetReason() == s.request.HeldFor
}

// countIssued counts the unfinished commands of a case that none of its questions is about, such as an eviction that a
// disruption budget blocks.
func (s *selector) countIssued(decided *pb.Case, questions []Question) (count int) {
	var asked []*pb.Command
	for _, question := range questions {
		asked = append(asked, CommandsFor(decided, question.Ruling)...)
	}
	for _, command := range decided.GetCommands() {
		goesAhead := !ledger.OnlyLooks(command) && !ledger.Final(s.cluster.Outcome(command.GetId()))
		if goesAhead && !slices.Contains(asked, command) && s.means(command.GetId(), ledger.RuleKeys(command.GetRules())...) {
			count++
		}
	}
	return count
}

// keepsStage reports whether an approval without ids leaves an action to its earlier stage. That of a rule does so where the mode
// is Approve, since it is then the routine answer to what has been through. One of whole namespaces always does.
func (s *selector) keepsStage(question Question) bool {
	if !s.request.Approve || len(s.wanted) > 0 || question.Shown.GetReason() != ledger.AwaitingStage {
		return false
	}
	return s.request.Rule == "" || slices.Contains(strings.Fields(question.Ruling.GetWaives()), policy.StageThenApproval)
}

// release selects a rule that is held as a whole, unless that would let an action go which the request leaves out.
func (s *selector) release(report *pb.RuleReport) {
	ticket, rule := report.GetTicket(), ledger.RuleKey(report.GetRule())
	if !s.request.Approve || ticket == "" || !s.means(ticket, rule) || !s.request.Namespaces.IsAll() {
		return
	}
	s.Found[ticket] = true
	for decided := range s.cluster.Cases() {
		for _, question := range Standing(decided) {
			isOpen := question.Held && !s.chosen[question.Ruling.GetTicket()] && !s.isRefused(question.Ruling)
			if isOpen && slices.Contains(question.Shown.GetRules(), rule) {
				return
			}
		}
	}
	s.Released = append(s.Released, report)
}

// named selects by id. Whatever waits can be rejected, even once a worker has it. Only what is held or refused can be approved.
func (s *selector) named(decided *pb.Case) {
	for _, question := range Standing(decided) {
		id := question.Shown.GetId()
		if s.wanted[id] && (!s.request.Approve || s.isApprovable(question)) {
			s.choose(id, question)
		}
	}
	for _, command := range decided.GetCommands() {
		outcome := s.cluster.Outcome(command.GetId())
		for _, id := range []string{command.GetId(), outcome.GetEntry().GetId()} {
			if s.request.Approve || !s.wanted[id] || s.Found[id] || ledger.Final(outcome) {
				continue
			}
			for _, ruling := range Issued(decided, command) {
				ruling.Ids = []string{id}
				s.choose(id, Question{Shown: shownAs(ruling, id), Ruling: ruling})
			}
		}
	}
}

// answeredBefore selects by the ids of earlier answers, so that the id that gave one also takes it back. An id that
// was approved approves nothing more, since the action may have become another since.
func (s *selector) answeredBefore() {
	for earlier := range s.cluster.Rulings() {
		if earlier.GetCaseKey() == nil || s.request.Approve && !view.IsRefusal(earlier.GetKind()) {
			continue
		}
		for _, id := range earlier.GetIds() {
			if s.wanted[id] && s.request.Namespaces.HasObject(earlier.GetTarget()) {
				s.choose(id, s.present(earlier, id))
			}
		}
	}
}

// present returns the question that the action of an earlier ruling puts now.
func (s *selector) present(earlier *pb.Ruling, id string) Question {
	for _, question := range Standing(s.cluster.Case(view.KeyOf(earlier.GetCaseKey()))) {
		if sameAction(question.Ruling, earlier) {
			question.Ruling.Ids = slices.Compact(append([]string{id}, question.Ruling.GetIds()...))
			return question
		}
	}
	ruling := proto.CloneOf(earlier)
	ruling.Kind, ruling.Ids = pb.Ruling_KIND_UNSPECIFIED, []string{id}
	ruling.Actor, ruling.Note, ruling.Time = "", "", nil
	return Question{Shown: shownAs(ruling, id), Ruling: ruling}
}

// shownAs describes the action of a ruling, where no standing does.
func shownAs(ruling *pb.Ruling, id string) *pb.Entry {
	return &pb.Entry{
		Id: id, Cluster: ruling.GetCluster(), Action: ruling.GetAction(), Target: ruling.GetTarget(),
		Rule: ledger.LeadRule(ruling.GetRules()), Rules: ruling.GetRules(),
	}
}
