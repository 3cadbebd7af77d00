package agenda

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A case whose policy panics, or whose decision cannot be stored, is set aside by a dead letter. It keeps its memory
// and has no commands, until an operator asks for a retry or its object has gone.

// defaultMaxRecord leaves room for headers in the 1 MiB that NATS allows a message by default.
const defaultMaxRecord = 960 << 10

// decideCase asks a policy about one case, and carries out what may be.
func (a *Agenda) decideCase(cluster *view.Cluster, key view.Key, decide func() policy.Decision, now time.Time, batch *Batch) {
	letter := cluster.SetAside(key)
	stands := letter != nil && letter.GetResolution() != pb.Outcome_RESOLUTION_RETRY
	if stands && !isGone(cluster, key) {
		a.carryOut(cluster, key, policy.Decision{Case: atRest(cluster, letter)}, now, batch)
		return
	}
	plan, failure := a.ask(decide, !stands)
	// An owner that has no fact may only be between pods, so one that is still tracked has not ended.
	hasEnded := failure == nil && len(plan.Case.GetCommands()) == 0 && !view.FollowsPushes(plan.Case)
	switch {
	case stands && failure != nil && letter.GetResolution() == pb.Outcome_RESOLUTION_DROP:
		plan = policy.Decision{}
	case stands && !hasEnded:
		a.carryOut(cluster, key, policy.Decision{Case: atRest(cluster, letter), WakeAt: plan.WakeAt}, now, batch)
		return
	case failure != nil:
		letter = newLetter(cluster, key, plan.Case, failure, now)
		batch.Notes = append(batch.Notes, policy.Note{Entry: proto.CloneOf(letter.GetEntry())})
		a.store(batch, letter)
		a.carryOut(cluster, key, policy.Decision{Case: atRest(cluster, letter)}, now, batch)
		return
	}
	if letter != nil {
		a.store(batch, &pb.Removed{Cluster: cluster.Name, Record: &pb.Removed_OutcomeId{OutcomeId: letter.GetId()}})
	}
	a.carryOut(cluster, key, plan, now, batch)
}

// ask returns a policy's plan, and why it cannot be carried out, if so. A case holds its commands, so they fit if it does.
func (a *Agenda) ask(decide func() policy.Decision, isNews bool) (plan policy.Decision, failure *ledger.Verdict) {
	if cause := a.recovering(isNews, func() { plan = decide() }); cause != nil {
		return plan, ledger.Say(ledger.Failed, ledger.Internal,
			"its policy panicked (%.300v), which is a bug; the planner's log has the stack", cause)
	}
	encoded, err := proto.MarshalOptions{}.MarshalAppend(a.scratch[:0], plan.Case)
	switch {
	case err != nil:
		return plan, ledger.Say(ledger.Failed, ledger.Internal, "the decision cannot be encoded (%.300v), which is a bug", err)
	case len(encoded) > a.MaxRecord:
		return plan, ledger.Say(ledger.Failed, ledger.CaseTooLarge,
			"the decision takes %d KiB with its %d commands, and the bus holds %d KiB in a record; "+
				"use a strategy that does not name each pod, such as Rollout, or raise max_payload in NATS",
			len(encoded)>>10, len(plan.Case.GetCommands()), a.MaxRecord>>10)
	}
	a.scratch = encoded
	return plan, nil
}

// objectOf returns the UID of the object that a case is about.
func objectOf(key view.Key) string {
	uid, _, _ := strings.Cut(key.UID, "/")
	return uid
}

func isGone(cluster *view.Cluster, key view.Key) bool {
	return cluster.Object(objectOf(key)) == nil && len(cluster.PodsOf(objectOf(key))) == 0
}

// newLetter returns the dead letter for a case. The decision that failed is nil after a panic.
func newLetter(cluster *view.Cluster, key view.Key, failed *pb.Case, failure *ledger.Verdict, now time.Time) *pb.Outcome {
	id, before := ledger.SetAsideID(cluster.Name, key.Job, key.UID), cluster.Case(key)
	subject := cmp.Or(before.GetSubject(), cluster.Object(objectOf(key)).GetRef())
	if pods := cluster.PodsOf(objectOf(key)); subject == nil && len(pods) > 0 {
		subject = cluster.WorkloadOf(pods[0])
	}
	var rules []string
	for _, standing := range slices.Concat(failed.GetStandings(), before.GetStandings()) {
		for _, rule := range standing.GetRules() {
			if !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
		}
	}
	entry := &pb.Entry{
		Id: ledger.ID(id, now.UTC().Format(time.RFC3339Nano)), Time: timestamppb.New(now), Cluster: cluster.Name,
		Action: ledger.Decide, Target: subject, Rule: ledger.LeadRule(rules), Rules: rules,
		Attempts: cluster.SetAside(key).GetEntry().GetAttempts() + 1, Result: failure.Result, Reason: failure.Reason,
		Message: failure.Message + "; the " + key.Job + " job leaves it alone until `sexton dead retry " + id + "`",
	}
	return &pb.Outcome{Id: id, Cluster: cluster.Name, CaseKey: key.Proto(), Entry: entry}
}

// atRest returns a case that is set aside: with all that it remembers, but wanting nothing and in nobody's way.
func atRest(cluster *view.Cluster, letter *pb.Outcome) *pb.Case {
	decided := proto.CloneOf(cluster.Case(view.KeyOf(letter.GetCaseKey())))
	if decided == nil {
		return &pb.Case{Cluster: cluster.Name, Key: letter.GetCaseKey(), Subject: letter.GetEntry().GetTarget()}
	}
	decided.Commands, decided.Parked, decided.Occupies, decided.Awaits, decided.Watches = nil, false, nil, "", nil
	if decided.GetDoom().GetStage() == pb.Doom_STAGE_DUE {
		decided.Doom.Stage = pb.Doom_STAGE_PENDING
	}
	return decided
}
