package modeltest_test

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// heldIDs returns what `sexton queue` shows of a rule, or of all.
func (m *model) heldIDs(rule string) (ids []string) {
	for decided := range m.Logged().Cases() {
		for _, standing := range decided.GetStandings() {
			if standing.GetTicket() != "" && (rule == "" || slices.Contains(standing.GetRules(), rule)) {
				ids = append(ids, standing.GetId())
			}
		}
	}
	slices.Sort(ids)
	return ids
}

// pausedIDs returns the actions of a rule that are held without asking for an approval.
func (m *model) pausedIDs(rule string) (ids []string) {
	for decided := range m.Logged().Cases() {
		for _, standing := range decided.GetStandings() {
			if standing.GetTicket() == "" && standing.GetResult() == ledger.Held && slices.Contains(standing.GetRules(), rule) {
				ids = append(ids, standing.GetId())
			}
		}
	}
	slices.Sort(ids)
	return ids
}

func answerByRule(m *model) {
	m.answer(answers.Request{Approve: !m.oneIn(3), Rule: pick(m, m.rules...).key()}, m.Decide)
}

// answerTwice gives the planner no time between two answers.
func answerTwice(m *model) {
	answerByID(m)
	pick(m, answerByRule, answerOldList)(m)
}

func answerOldList(m *model) {
	if len(m.lists) == 0 {
		return
	}
	if ids := pick(m, m.lists[max(0, len(m.lists)-8):]...); len(ids) > 0 {
		m.answer(answers.Request{Approve: !m.oneIn(4), IDs: ids, HeldOnly: true}, m.Decide)
	}
}

// answerByID answers what is held, or anything that has lately had an id.
func answerByID(m *model) {
	ids := m.heldIDs("")
	if len(ids) == 0 || m.oneIn(2) {
		ids = m.ids[max(0, len(m.ids)-5):]
	}
	if len(ids) == 0 {
		return
	}
	request := answers.Request{Approve: m.oneIn(2), IDs: []string{pick(m, ids...)}}
	if request.Approve || !m.oneIn(3) {
		m.answer(request, m.Decide)
		return
	}
	m.t.Logf("the gateway dies before it recalls any command")
	m.excuseCommands()
	m.answer(request, m.DecideWithoutRecall)
}

func takeBack(m *model) {
	if refused := m.refusedActions(); len(refused) > 0 {
		m.answer(answers.Request{Approve: true, IDs: []string{m.refused[pick(m, refused...)]}}, m.Decide)
	}
}

func (m *model) answer(request answers.Request, gateway func(answers.Request) []answers.Question) []answers.Question {
	ids := request.IDs
	if len(ids) == 0 {
		ids = m.heldIDs(request.Rule)
	}
	if len(request.IDs) == 0 && request.Rule != "" && !request.Approve {
		ids = append(ids, m.pausedIDs(request.Rule)...)
	}
	held := m.heldIDs("")
	questions := gateway(request)
	m.t.Logf("%+v covers %d", request, len(questions))
	m.answered(request, ids, held, questions)
	return questions
}

// deadLetters returns the commands that have failed, and that nobody has answered.
func (m *model) deadLetters() (commands []*pb.Command) {
	for decided := range m.Logged().Cases() {
		for _, command := range decided.GetCommands() {
			if ledger.Dead(m.Logged().Outcome(command.GetId())) {
				commands = append(commands, command)
			}
		}
	}
	slices.SortFunc(commands, func(a, b *pb.Command) int { return slices.Index(m.ids, a.GetId()) - slices.Index(m.ids, b.GetId()) })
	return commands
}

func answerDeadLetter(m *model) {
	letters := m.deadLetters()
	if len(letters) == 0 {
		return
	}
	command := pick(m, letters...)
	if m.oneIn(2) {
		m.retry(command)
		return
	}
	m.t.Logf("dropped: %v", keyOfCommand(command))
	m.Drop(command)
	m.noteAnswer(keyOfCommand(command), ledger.Drop, command.GetId())
}

func (m *model) retry(command *pb.Command) {
	m.t.Logf("retried: %v", keyOfCommand(command))
	delete(m.dead, keyOfCommand(command))
	m.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_RETRY)
}
