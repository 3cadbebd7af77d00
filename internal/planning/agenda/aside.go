package agenda

import (
	"cmp"
	"slices"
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

// decideCase asks a policy about one case, and carries its decision out. If that fails, it sets the case aside.
func (a *Agenda) decideCase(cluster *view.Cluster, key view.Key, decide func() policy.Decision, now time.Time, batch *Batch) {
	letter := cluster.SetAside(key)
	if letter != nil && letter.GetResolution() != pb.Outcome_RESOLUTION_RETRY {
		decision, isOver := a.reviewSetAside(cluster, letter, decide)
		if isOver {
			a.store(batch, removalOf(letter))
		}
		a.carryOut(cluster, key, decision, now, batch)
		return
	}
	decision, failure := a.ask(decide, true)
	if failure != nil {
		letter = newDeadLetter(cluster, key, decision.Case, failure, now)
		batch.Notes = append(batch.Notes, policy.Note{Entry: proto.CloneOf(letter.GetEntry())})
		a.store(batch, letter)
		decision = policy.Decision{Case: atRest(cluster, letter)}
	} else if letter != nil { // An operator's retry has worked.
		a.store(batch, removalOf(letter))
	}
	a.carryOut(cluster, key, decision, now, batch)
}

// reviewSetAside decides a case that is set aside, and reports whether that is over. The policy is asked only once the
// object has gone, so that it can end the case.
func (a *Agenda) reviewSetAside(cluster *view.Cluster, letter *pb.Outcome, decide func() policy.Decision) (policy.Decision, bool) {
	if !isGone(cluster, view.KeyOf(letter.GetCaseKey())) {
		return policy.Decision{Case: atRest(cluster, letter)}, false
	}
	decision, failure := a.ask(decide, false)
	if failure != nil && letter.GetResolution() == pb.Outcome_RESOLUTION_DROP {
		return policy.Decision{}, true
	}
	// An owner that has no fact may only be between pods, so a case that still follows pushes has not ended.
	if failure == nil && len(decision.Case.GetCommands()) == 0 && !view.FollowsPushes(decision.Case) {
		return decision, true
	}
	return policy.Decision{Case: atRest(cluster, letter), WakeAt: decision.WakeAt}, false
}

func removalOf(outcome *pb.Outcome) *pb.Removed {
	return &pb.Removed{Cluster: outcome.GetCluster(), Record: &pb.Removed_OutcomeId{OutcomeId: outcome.GetId()}}
}

// ask returns a policy's decision, and the failure if that cannot be carried out. Only the case's size is checked, since
// it holds its commands.
func (a *Agenda) ask(decide func() policy.Decision, isNews bool) (decision policy.Decision, failure *ledger.Verdict) {
	if cause := a.recovering(isNews, func() { decision = decide() }); cause != nil {
		return decision, ledger.Say(ledger.Failed, ledger.Internal,
			"its policy panicked (%.300v), which is a bug; the planner's log has the stack", cause)
	}
	encoded, err := proto.MarshalOptions{}.MarshalAppend(a.scratch[:0], decision.Case)
	switch {
	case err != nil:
		return decision, ledger.Say(ledger.Failed, ledger.Internal, "the decision cannot be encoded (%.300v), which is a bug", err)
	case len(encoded) > a.MaxRecord:
		return decision, ledger.Say(ledger.Failed, ledger.CaseTooLarge,
			"the decision takes %d KiB with its %d commands, and the bus holds %d KiB in a record; "+
				"use a strategy that does not name each pod, such as Rollout, or raise max_payload in NATS",
			len(encoded)>>10, len(decision.Case.GetCommands()), a.MaxRecord>>10)
	}
	a.scratch = encoded
	return decision, nil
}

func isGone(cluster *view.Cluster, key view.Key) bool {
	return cluster.Object(key.ObjectUID()) == nil && len(cluster.PodsOf(key.ObjectUID())) == 0
}

// newDeadLetter returns the dead letter for a case. The decision that failed is nil after a panic.
func newDeadLetter(cluster *view.Cluster, key view.Key, failed *pb.Case, failure *ledger.Verdict, now time.Time) *pb.Outcome {
	id := ledger.SetAsideID(cluster.Name, key.Job, key.UID)
	before := cluster.Case(key)
	subject := cmp.Or(before.GetSubject(), cluster.Object(key.ObjectUID()).GetRef())
	if pods := cluster.PodsOf(key.ObjectUID()); subject == nil && len(pods) > 0 {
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
		Id:       ledger.ID(id, now.UTC().Format(time.RFC3339Nano)),
		Time:     timestamppb.New(now),
		Cluster:  cluster.Name,
		Action:   ledger.Decide,
		Target:   subject,
		Rule:     ledger.LeadRule(rules),
		Rules:    rules,
		Attempts: cluster.SetAside(key).GetEntry().GetAttempts() + 1,
		Result:   failure.Result,
		Reason:   failure.Reason,
		Message:  failure.Message + "; the " + key.Job + " job leaves it alone until `sexton dead retry " + id + "`",
	}
	return &pb.Outcome{Id: id, Cluster: cluster.Name, CaseKey: key.Proto(), Entry: entry}
}

// atRest returns a case that is set aside: it keeps its memory, but has no command and neither holds nor awaits a slot.
func atRest(cluster *view.Cluster, letter *pb.Outcome) *pb.Case {
	decided := proto.CloneOf(cluster.Case(view.KeyOf(letter.GetCaseKey())))
	if decided == nil {
		return &pb.Case{Cluster: cluster.Name, Key: letter.GetCaseKey(), Subject: letter.GetEntry().GetTarget()}
	}
	decided.Commands, decided.Parked = nil, false
	decided.Occupies, decided.Awaits = nil, ""
	decided.Watches = nil
	if decided.GetDoom().GetStage() == pb.Doom_STAGE_DUE {
		decided.Doom.Stage = pb.Doom_STAGE_PENDING
	}
	return decided
}
