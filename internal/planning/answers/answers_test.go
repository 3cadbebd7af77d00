package answers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	oneRule     = "ReapRule/one"
	anotherRule = "ReapRule/another"
)

// queue is a cluster with a case in each state that operators can answer. Its name is its id and its ticket too.
type queue struct{ *view.Cluster }

func deleteCase(name, rule string, standing *pb.Standing) *pb.Case {
	standing.Id, standing.ActionTicket, standing.Rules = name, name, []string{rule}
	return &pb.Case{
		Cluster: "c", Key: &pb.CaseKey{Job: "reap", Uid: name}, Subject: &pb.Ref{Name: name, Uid: name},
		Standings: []*pb.Standing{standing}, Progress: &pb.Case_Errand{Errand: &pb.Errand{Action: ledger.Delete}},
	}
}

func heldCase(name, rule string) *pb.Case {
	return deleteCase(name, rule, &pb.Standing{Result: ledger.Held, Reason: ledger.Brake, Ticket: name})
}

func newQueue() queue {
	q := queue{jobs.All.NewView().Cluster("c")}
	queued := deleteCase("queued", oneRule, &pb.Standing{})
	queued.Standings, queued.Commands = nil, []*pb.Command{{Id: "queued", Action: ledger.Delete}}
	for _, record := range []proto.Message{
		heldCase("held", oneRule), heldCase("other", anotherRule), heldCase("rejected", oneRule), heldCase("approved", anotherRule), queued,
		deleteCase("waiting", oneRule, &pb.Standing{Result: ledger.Waiting, Reason: ledger.Grace}),
		&pb.RuleReport{Cluster: "c", Rule: &pb.RuleRef{Kind: "ReapRule", Name: "another"}, Ticket: "whole"},
	} {
		q.View.Apply(record)
	}
	q.fold(q.answerTo(answers.Request{IDs: []string{"rejected"}}))
	q.fold(q.answerTo(answers.Request{Approve: true, IDs: []string{"approved"}}))
	q.View.Apply(deleteCase("approved", anotherRule, &pb.Standing{Result: ledger.Waiting, Reason: ledger.Grace}))
	return q
}

func (q queue) answerTo(request answers.Request) *pb.Answer {
	selection := answers.Select(q.Cluster, request)
	answer := &pb.Answer{
		Cluster: q.Name, Id: fmt.Sprint(request), Kind: pb.Ruling_KIND_REJECTED, Actor: "ada", Note: "why not",
		TakesBack: selection.TakesBack, Rulings: selection.Rulings(),
	}
	if request.Approve {
		answer.Kind = pb.Ruling_KIND_APPROVED
	}
	return answer
}

func (q queue) fold(answer *pb.Answer) []*pb.Entry {
	records, entries := answers.Fold(q.Cluster, answer)
	for _, record := range records {
		q.View.Apply(record)
	}
	return entries
}

func TestWhatARequestMeans(t *testing.T) {
	all := []string{"approved", "held", "other", "queued", "rejected", "unknown", "waiting", "whole"}
	for name, c := range map[string]struct {
		request   answers.Request
		want      string
		takesBack bool
	}{
		"approve a rule":       {request: answers.Request{Approve: true, Rule: oneRule}, want: "held"},
		"approve a held rule":  {request: answers.Request{Approve: true, Rule: anotherRule}, want: "other whole"},
		"reject that one":      {request: answers.Request{Rule: anotherRule}, want: "other"},
		"approve a part of it": {request: answers.Request{Approve: true, Rule: anotherRule, IDs: []string{"other"}}, want: "other"},
		"approve another's id": {request: answers.Request{Approve: true, Rule: oneRule, IDs: []string{"other"}}},
		"approve an old list":  {request: answers.Request{Approve: true, IDs: all, HeldOnly: true}, want: "held other whole"},
		"approve by id":        {request: answers.Request{Approve: true, IDs: all}, want: "held other rejected whole", takesBack: true},
		"reject by id":         {request: answers.Request{IDs: all}, want: "approved held other queued rejected waiting"},
	} {
		t.Run(name, func(t *testing.T) {
			selection := answers.Select(newQueue().Cluster, c.request)
			var found []string
			for _, id := range all {
				if selection.Found[id] {
					found = append(found, id)
				}
			}
			got := strings.Join(found, " ")
			if got != c.want || len(selection.Rulings()) != len(found) || selection.TakesBack != c.takesBack {
				t.Errorf("it means %q in %d rulings, and takes back: %t", got, len(selection.Rulings()), selection.TakesBack)
			}
		})
	}
}

func TestARejectionWithoutIDsAlsoCoversWhatAPauseHolds(t *testing.T) {
	for _, request := range []answers.Request{{Rule: oneRule}, {HeldOnly: true}} {
		q := newQueue()
		q.View.Apply(deleteCase("paused", oneRule, &pb.Standing{Result: ledger.Held, Reason: ledger.Paused}))
		if selection := answers.Select(q.Cluster, request); !selection.Found["paused"] || selection.Waiting == 0 {
			t.Errorf("%+v means %v, and leaves %d waiting", request, selection.Found, selection.Waiting)
		}
	}
}

func TestARejectionWithoutIDsCountsWhatAWorkerHasYetToDo(t *testing.T) {
	q := newQueue()
	for name, result := range map[string]string{"blocked": ledger.Waiting, "over": ledger.Done} {
		decided := deleteCase(name, anotherRule, &pb.Standing{})
		decided.Standings = nil
		decided.Commands = []*pb.Command{{Id: name, Action: ledger.Delete, Rules: []*pb.RuleRef{{Kind: "ReapRule", Name: "third"}}}}
		q.View.Apply(decided)
		q.View.Apply(&pb.Outcome{Cluster: "c", Id: name, CaseKey: decided.GetKey(), Entry: &pb.Entry{Result: result}})
	}
	// The queue has two graces, one for each of its rules, and a command under no rule.
	for rule, want := range map[string]int{"ReapRule/third": 1, oneRule: 1, "": 4} {
		if got := answers.Select(q.Cluster, answers.Request{Rule: rule, HeldOnly: true}).Waiting; got != want {
			t.Errorf("rule %q: %d are left waiting, want %d", rule, got, want)
		}
	}
}

func TestAnApprovalForOneReasonLeavesWhatIsHeldForAnother(t *testing.T) {
	q := newQueue()
	q.View.Apply(deleteCase("asked", anotherRule, &pb.Standing{Result: ledger.Held, Reason: ledger.AwaitingApproval, Ticket: "asked"}))
	selection := answers.Select(q.Cluster, answers.Request{Approve: true, Rule: anotherRule, HeldFor: ledger.Brake})
	if len(selection.Questions) != 1 || !selection.Found["other"] || len(selection.Released) > 0 {
		t.Errorf("it means %v, and releases %v", selection.Questions, selection.Released)
	}
}

// expectSigned checks that an entry says who answered, why, and to what.
func expectSigned(t *testing.T, entry *pb.Entry) {
	t.Helper()
	if entry.GetActor() != "ada" || entry.GetNote() != "why not" || entry.GetCause() != "held" {
		t.Errorf("the entry is %v", entry)
	}
}

func TestWhichOfTwoAnswersStands(t *testing.T) {
	const approved, rejected = pb.Ruling_KIND_APPROVED, pb.Ruling_KIND_REJECTED
	ids := []string{"held"}
	reject, approve := answers.Request{IDs: ids}, answers.Request{Approve: true, IDs: ids}
	approveRule := answers.Request{Approve: true, Rule: oneRule}
	for name, c := range map[string]struct {
		first, second answers.Request
		want          pb.Ruling_Kind
		entries       int
	}{
		"a rejection, then the rule's approval": {reject, approveRule, rejected, 1},
		"a rejection, then an approval by id":   {reject, approve, approved, 2},
		"an approval, then a rejection":         {approveRule, reject, rejected, 2},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueue()
			first, second := q.answerTo(c.first), q.answerTo(c.second) // Neither gateway has seen the other's.
			recorded := map[string]bool{}
			for range 2 { // A planner that takes over folds them again.
				for _, entry := range slices.Concat(q.fold(first), q.fold(second)) {
					recorded[entry.GetId()] = true
					expectSigned(t, entry)
				}
				if got := q.Ruling("held").GetKind(); got != c.want || len(recorded) != c.entries {
					t.Fatalf("the ruling is %s, with %d entries", got, len(recorded))
				}
			}
		})
	}
}

func TestTheIDOfARejectionTakesItBackAfterAnEdit(t *testing.T) {
	q := newQueue()
	edited := deleteCase("rejected", oneRule, &pb.Standing{Result: ledger.Skipped, Reason: ledger.RejectedByOperator})
	edited.Standings[0].Id, edited.Standings[0].ActionTicket = "new id", "new ticket"
	q.View.Apply(edited)
	q.fold(q.answerTo(answers.Request{Approve: true, IDs: []string{"rejected"}}))
	if left := q.Refusals(view.KeyOf(edited.GetKey())); len(left) > 0 || q.Ruling("new ticket").GetKind() != pb.Ruling_KIND_APPROVED {
		t.Errorf("the rulings are %v", slices.Collect(q.Rulings()))
	}
}

// largeQueue returns a cluster in which one rule holds so many deletes, with names as long as Kubernetes allows.
func largeQueue(count int) (q queue, rule string) {
	long := func(length int) string { return strings.Repeat("x", length) }
	q, rule = queue{jobs.All.NewView().Cluster(long(253))}, "ExpiryRule/"+long(253)
	for i := range count {
		uid := fmt.Sprintf("%036d", i)
		decided := heldCase(ledger.ID(uid), rule)
		decided.Cluster, decided.Key.Uid, decided.Doom = q.Name, uid+"/"+long(253), &pb.Doom{Cause: ledger.ID()}
		decided.Subject = &pb.Ref{ApiVersion: long(253) + "/" + long(63), Kind: long(63), Namespace: long(63), Name: long(253), Uid: uid}
		q.View.Apply(decided)
	}
	return q, rule
}

func TestTheLargestAnswerFitsOneAtomicBatchOfMessages(t *testing.T) {
	const held, maxParts, maxMessage, headers = 35_000, 500, 1 << 20, 64 << 10
	q, rule := largeQueue(held)
	answer := &pb.Answer{Id: ledger.ID(), Actor: strings.Repeat("a", 1000), Note: strings.Repeat("𝄞", 500), Time: timestamppb.Now()}
	parts := answers.Split(answer, answers.Select(q.Cluster, answers.Request{Approve: true, Rule: rule}).Rulings())
	ids, tickets := map[string]bool{}, map[string]bool{}
	for _, part := range parts {
		if size := proto.Size(part); size > maxMessage-headers || part.GetCluster() != q.Name {
			t.Fatalf("a part of cluster %q has %d bytes", part.GetCluster(), size)
		}
		ids[part.GetId()] = true
		for _, ruling := range part.GetRulings() {
			tickets[ruling.GetTicket()] = true
		}
	}
	if len(parts) > maxParts || len(ids) != len(parts) || len(tickets) != held {
		t.Errorf("%d parts with %d ids answer %d actions", len(parts), len(ids), len(tickets))
	}
}

// Allocations stand for time here, since they do not depend on the machine's load.
func TestAnsweringCostsInStepWithTheCount(t *testing.T) {
	cost := func(count int) float64 {
		return testing.AllocsPerRun(1, func() {
			q, rule := largeQueue(count)
			q.fold(q.answerTo(answers.Request{Rule: rule}))
			var ids []string
			for ruling := range q.Rulings() {
				ids = append(ids, ruling.GetIds()[0])
			}
			if entries := q.fold(q.answerTo(answers.Request{Approve: true, IDs: ids})); len(entries) != count {
				t.Fatalf("%d of %d were taken back", len(entries), count)
			}
		})
	}
	if few, many := cost(200), cost(2000); many > 11*few {
		t.Errorf("ten times as many cost %.0f allocations, against %.0f", many, few)
	}
}

func TestARuleIsNotReleasedWhileItHoldsWhatWasNotShown(t *testing.T) {
	selection := answers.Select(newQueue().Cluster, answers.Request{Approve: true, IDs: []string{"whole"}, HeldOnly: true})
	if rulings := selection.Rulings(); len(rulings) > 0 {
		t.Errorf("the answer has %v", rulings)
	}
}
