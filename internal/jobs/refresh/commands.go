package refresh

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// want makes the case's commands those in kept, and one for each target. A command that stands keeps its id, and so
// its place in the queue, its attempts and its dead letter.
func (d *decision) want(kept []*pb.Command, action string, targets ...*pb.Ref) {
	tracks := d.running()
	cause := newest(tracks).Push
	order := &pb.RefreshOrder{Stamp: d.attempt().GetStamp(), ExpectedPods: d.attempt().GetExpectedPods(), Controllers: d.controllers()}
	for _, t := range tracks {
		push := &pb.Push{Id: t.Push.GetId(), Image: t.Push.GetImage(), Digest: t.Push.GetDigest(), Local: t.Push.GetLocal(), Changes: t.Push.GetChanges()} // each command has a copy
		order.Tracks = append(order.Tracks, &pb.Track{Image: t.GetImage(), Push: push, Strategy: t.GetStrategy(), Action: t.GetAction()})
	}
	if writesTemplate(action) {
		order.Stamps = d.memory.GetStamps()
		order.Unconfirmed = slices.DeleteFunc(d.unconfirmed(), func(c *pb.Command) bool { return c.GetRefresh().GetStamp() == order.GetStamp() })
	}
	under := ruleRefs(tracks)

	standing := d.plan.Case.GetCommands()
	d.plan.Case.Commands = kept
	for _, target := range targets {
		i := slices.IndexFunc(standing, func(c *pb.Command) bool {
			// Only an operator may have a dead letter tried again, and not an edit of a rule.
			sameRules := equalAll(c.GetRules(), under) || ledger.Dead(d.cluster.Outcome(c.GetId()))
			stands := policy.Outdated(d.Controls, c) == nil || ledger.Dead(d.cluster.Outcome(c.GetId()))
			return c.GetTarget().GetUid() == target.GetUid() && c.GetAction() == action && !d.overlooksPods(c, order) &&
				stands && sameRules && equalAll(c.GetRefresh().GetTracks(), order.GetTracks())
		})
		if i >= 0 {
			d.plan.Case.Commands = append(d.plan.Case.Commands, standing[i])
			continue
		}
		d.plan.Case.Commands = append(d.plan.Case.Commands, &pb.Command{
			Id: d.nextID(order.GetStamp()), Cluster: d.cluster.Name, CaseKey: d.plan.Case.GetKey(),
			Decided: policy.DateAfterHolds(d.Controls, d.now),
			Action:  action, Target: target, Subject: d.Ref, Rules: under, Order: &pb.Command_Refresh{Refresh: order},
			Approved: policy.NeedsApproval(rules.Commons(rulesOf(tracks))) != nil, // or else it would be held
			Reason:   reasonFor(cause), Cause: cause.GetId(), Sender: cause.GetSender(), Pushed: pushedAt(cause), Traceparent: cause.GetTraceparent(), Tracestate: cause.GetTracestate(),
		})
	}
}

// keptUnconfirmed bounds the withdrawn writes that a case remembers.
const keptUnconfirmed = 4

// unconfirmed returns the writes of the template that may have been made without the ledger saying so, if the one
// that was out before this decision is withdrawn.
func (d *decision) unconfirmed() []*pb.Command {
	all := slices.Clone(d.memory.GetUnconfirmed())
	for _, command := range d.before.GetCommands() {
		if writesTemplate(command.GetAction()) && d.cluster.Outcome(command.GetId()).GetEntry().GetResult() != ledger.Done {
			withdrawn := proto.CloneOf(command)
			withdrawn.GetRefresh().Unconfirmed = nil
			all = append(all, withdrawn)
		}
	}
	if len(all) > keptUnconfirmed { // the first stays, since an outage that began during its write is the likeliest case
		all = slices.Delete(all, 1, 2)
	}
	return all
}

// overlooksPods reports whether a worker keeps refusing a command that was issued before some of the pods' owners existed.
func (d *decision) overlooksPods(command *pb.Command, now *pb.RefreshOrder) bool {
	outcome := d.cluster.Outcome(command.GetId())
	refused := slices.Contains([]string{ledger.NotOptedIn, ledger.RuleChanged, ledger.AwaitingReady}, outcome.GetEntry().GetReason())
	return refused && slices.ContainsFunc(now.GetControllers(), func(uid string) bool { return !slices.Contains(command.GetRefresh().GetControllers(), uid) })
}

// ruleRefs names the rules of some tracks. A worker compares them with a command's, so both sides must list them alike.
func ruleRefs(tracks []*track) (refs []*pb.RuleRef) {
	for _, rule := range rulesOf(tracks) {
		refs = append(refs, rule.Ref)
	}
	return refs
}

func equalAll[T proto.Message](a, b []T) bool {
	return slices.EqualFunc(a, b, func(x, y T) bool { return proto.Equal(x, y) })
}

func (w *Workload) controllers() []string {
	var uids []string
	for _, pod := range w.Pods {
		if uid := pod.GetController().GetUid(); uid != "" && !slices.Contains(uids, uid) {
			uids = append(uids, uid)
		}
	}
	return uids
}

// held withdraws the commands, apart from those in kept and dead letters, if a running track may not be written for now.
func (d *decision) held(kept []*pb.Command) bool {
	var hold *ledger.Verdict
	for _, t := range d.running() {
		if _, hold = d.method(t.use, t.Push); hold == nil {
			hold = d.hold(t)
		}
		if hold != nil {
			break
		}
	}
	if hold == nil {
		return false
	}
	if policy.IsRefusal(hold.Reason) {
		d.settleRefused(hold)
		return true
	}
	d.plan.Case.Commands = slices.DeleteFunc(d.plan.Case.Commands, func(command *pb.Command) bool {
		return !slices.Contains(kept, command) && !ledger.Dead(d.cluster.Outcome(command.GetId()))
	})
	d.plan.Case.Occupies, d.attempt().WaitingSince = nil, nil
	for _, t := range d.running() {
		d.stand(t, hold)
	}
	if until := d.running()[0].standing.GetSince().AsTime().Add(linger); d.now.Before(until) {
		d.plan.Case.Occupies = d.before.GetOccupies()
		d.plan.Wake(until)
	}
	return true
}

// track shows what the workers say of the case's commands, and keeps or gives up its place under the limits.
// The timeout does not run while a command is out.
func (d *decision) track() {
	d.attempt().WaitingSince = nil
	first := d.plan.Case.GetCommands()[0]
	verdict := ledger.Say(ledger.Waiting, ledger.Queued, "%s of %s is queued", first.GetAction(), ledger.Describe(first.GetTarget()))
	for _, command := range d.plan.Case.GetCommands() {
		outcome := d.cluster.Outcome(command.GetId())
		entry := outcome.GetEntry()
		if ledger.Dead(outcome) {
			d.plan.Case.Occupies = nil
			d.standRunning(ledger.Say(ledger.Failed, entry.GetReason(), "dead letter %s: %s", outcome.GetId(), entry.GetMessage()))
			return
		}
		if outcome != nil && !ledger.Final(outcome) {
			verdict = ledger.VerdictOf(entry).WithResult(ledger.Waiting)
		}
	}
	blocked := verdict.Reason == ledger.DisruptionBudget || verdict.Reason == ledger.Protected
	if wait := d.takeTurn(rulesOf(d.running()), blocked); wait != nil {
		d.plan.Case.Parked = true
		if !blocked {
			verdict = wait
		}
	}
	d.standRunning(verdict)
}
