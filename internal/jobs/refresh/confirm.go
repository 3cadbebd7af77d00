package refresh

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The functions in this file let a worker ask the policy again, about a workload that it has just read live. A
// refusal with result waiting is not final: either the planner sees the same and withdraws the command, or the
// obstacle passes.

// confirm checks that each image of a command would be decided the same way now, under the same rules.
func (w *Workload) confirm(command *pb.Command) ([]*track, *ledger.Verdict) {
	uses := w.uses()
	var tracks []*track
	for _, decided := range command.GetRefresh().GetTracks() {
		u := useOf(uses, decided)
		if u == nil || !u.optedIn {
			return nil, ledger.Say(ledger.Waiting, ledger.NotOptedIn, "the workload is no longer opted in for %s", decided.GetImage())
		}
		action, skip := w.method(u, decided.GetPush())
		if skip != nil {
			return nil, skip.WithResult(ledger.Waiting)
		}
		if hold := w.Hold(u.common()); hold != nil {
			return nil, hold
		}
		// After a pin, evictions carry on what was decided then.
		carriesOn := w.hasStamp(command.GetRefresh().GetStamp())
		if !carriesOn && (action != decided.GetAction() || string(u.strategy) != decided.GetStrategy()) {
			return nil, ledger.Say(ledger.Waiting, ledger.RuleChanged, "the strategy for %s has changed", decided.GetImage())
		}
		tracks = append(tracks, &track{Track: decided, use: u})
	}
	if len(tracks) == 0 || !equalAll(ruleRefs(tracks), command.GetRules()) {
		return nil, ledger.Say(ledger.Waiting, ledger.RuleChanged, "the rules that apply have changed since this was decided")
	}
	return tracks, nil
}

// ConfirmRestart returns the change that a rollout or pin command needs now. If there is none to make, the verdict
// says why: done if it has been made, skipped if a later one has.
func (w *Workload) ConfirmRestart(command *pb.Command) (policy.TemplateChange, *ledger.Verdict) {
	stamp := command.GetRefresh().GetStamp()
	if w.hasStamp(stamp) {
		return policy.TemplateChange{}, Success(command)
	}
	if w.lastStampTime().After(annotation.StampTime(stamp)) {
		return policy.TemplateChange{}, ledger.Say(ledger.Skipped, ledger.Superseded, "a later refresh has been written already")
	}
	if known := command.GetRefresh().GetStamps(); known != nil && isForeign(w.lastStamp(), known) {
		return policy.TemplateChange{}, ledger.Say(ledger.Waiting, ledger.Superseded, "the workload has had a refresh that the planner has yet to see")
	}
	tracks, verdict := w.confirm(command)
	if verdict != nil {
		return policy.TemplateChange{}, verdict
	}
	restart := policy.TemplateChange{Stamp: stamp, Digests: map[string]string{}}
	for _, t := range tracks {
		for _, container := range t.use.template {
			if t.GetAction() == ledger.Pin {
				restart.Digests[container.GetName()] = t.Push.GetDigest()
			}
		}
	}
	return restart, nil
}

// Uncovers returns the withdrawn command whose write the workload shows, and that this one is about to cover up, or nil.
func (w *Workload) Uncovers(command *pb.Command) *pb.Command {
	for _, withdrawn := range command.GetRefresh().GetUnconfirmed() {
		if w.hasStamp(withdrawn.GetRefresh().GetStamp()) {
			return withdrawn
		}
	}
	return nil
}

// ConfirmRemoval returns the pod that an evict or delete command may remove now, or says why it may not.
func (w *Workload) ConfirmRemoval(command *pb.Command) (*pb.Object, *ledger.Verdict) {
	i := slices.IndexFunc(w.Pods, func(pod *pb.Object) bool { return pod.GetRef().GetUid() == command.GetTarget().GetUid() })
	if i < 0 {
		return nil, ledger.Say(ledger.Waiting, ledger.NoLongerWanted, "the pod has finished, or has left %s", ledger.Describe(w.Ref))
	}
	pod := w.Pods[i]
	tracks, verdict := w.confirm(command)
	if verdict != nil {
		return nil, verdict
	}
	// A pod from before a written template goes, whatever it runs.
	wanted := w.hasStamp(command.GetRefresh().GetStamp())
	for _, t := range tracks {
		for _, used := range t.use.pods {
			if used.Object != pod {
				continue
			}
			if skip := w.podLeftAlone(t.use, pod); skip != nil {
				return nil, skip.WithResult(ledger.Waiting)
			}
			wanted = wanted || t.use.isConfig() || slices.ContainsFunc(used.containers, func(c *pb.Container) bool { return !isCurrent(c, t.Push) })
		}
	}
	if !wanted {
		return nil, ledger.Say(ledger.Waiting, ledger.AlreadyCurrent, "the pod runs the pushed image by now")
	}
	if command.GetAction() == ledger.Evict {
		if wait := w.whyNotEvict(pod, command.GetRefresh().GetExpectedPods()); wait != nil {
			return nil, wait
		}
	}
	return pod, nil
}

var pastTense = map[string]string{
	ledger.Rollout: "restarted for", ledger.Pin: "pinned to", ledger.Evict: "evicted for", ledger.Delete: "deleted for",
}

// Success is the verdict on a command that has taken effect.
func Success(command *pb.Command) *ledger.Verdict {
	var parts []string
	for _, t := range command.GetRefresh().GetTracks() {
		action := command.GetAction()
		if action == ledger.Pin && t.GetAction() != ledger.Pin { // another image's pin restarted its pods
			action = ledger.Rollout
		}
		parts = append(parts, pastTense[action]+" "+describePush(t.GetPush()))
	}
	return ledger.Say(ledger.Done, command.GetReason(), "%s", strings.Join(parts, ", and "))
}
