package refresh

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The functions in this file let a worker ask the policy again, about a workload that it has just read live. A
// verdict with result waiting is not final: either the planner sees the same and withdraws the command, or the
// obstacle passes.

// confirm checks that each track of a command would be decided the same way now, under the same rules. It returns the
// tracks with their uses, and nothing else.
func (w *Workload) confirm(command *pb.Command) ([]*track, *ledger.Verdict) {
	w.admission = admission{installed: command.GetRefresh().GetAtAdmission()}
	uses := w.optIn().uses()
	// After a write of the template, evictions carry on what was decided then.
	carriesOn := w.hasStamp(command.GetRefresh().GetStamp())
	var tracks []*track
	for _, decided := range command.GetRefresh().GetTracks() {
		if !pushes.IsForNamespace(decided.GetPush(), w.Ref.GetNamespace()) {
			return nil, ledger.Say(ledger.Waiting, ledger.OutOfScope, "the push of %s is not for its namespace", decided.GetImage())
		}
		u := useOf(uses, decided)
		if u == nil || !u.optedIn {
			return nil, ledger.Say(ledger.Waiting, ledger.NotOptedIn, "the workload is no longer opted in for %s", decided.GetImage())
		}
		method, skip := chooseMethod(w, u, decided.GetPush())
		if skip != nil {
			return nil, skip.WithResult(ledger.Waiting)
		}
		if hold := w.holdOn(u, decided.GetPush()); hold != nil {
			return nil, hold
		}
		if !carriesOn && !startedAs(decided, method, u.strategy) {
			return nil, ledger.Say(ledger.Waiting, ledger.RuleChanged, "the strategy for %s has changed", decided.GetImage())
		}
		tracks = append(tracks, &track{Track: decided, use: u})
	}
	if len(tracks) == 0 || !equalAll(ruleRefs(tracks), command.GetRules()) {
		return nil, ledger.Say(ledger.Waiting, ledger.RuleChanged, "the rules that apply have changed since this was decided")
	}
	return tracks, nil
}

// ConfirmRestart returns the change that a command which writes the template needs now. If there is none to make, the verdict
// says why: done if it has been made, skipped if a later one has.
func (w *Workload) ConfirmRestart(command *pb.Command) (policy.TemplateChange, *ledger.Verdict) {
	if verdict := w.checkStamps(command); verdict != nil {
		return policy.TemplateChange{}, verdict
	}
	tracks, verdict := w.confirm(command)
	if verdict != nil {
		return policy.TemplateChange{}, verdict
	}
	change := policy.TemplateChange{
		Stamp:       command.GetRefresh().GetStamp(),
		Tags:        map[string]string{},
		Digests:     map[string]string{},
		RolledBack:  w.rollbacksAfter(tracks).String(),
		AtAdmission: w.admission.isReliedOn(),
	}
	for _, t := range tracks {
		for _, container := range t.use.template {
			addToChange(&change, t, container.GetName())
		}
	}
	return change, nil
}

// addToChange adds what a track does to one container.
func addToChange(change *policy.TemplateChange, t *track, container string) {
	tag, digest := targetOf(t.Push, container)
	if t.use.useKind == ofVersions {
		change.Tags[container] = tag
	}
	if t.pinsDigest() || t.rollsBack() {
		change.Digests[container] = digest
	} else {
		change.Unpinned = append(change.Unpinned, container)
	}
}

// checkStamps says why the workload's stamps leave no room for a command's write, or returns nil.
func (w *Workload) checkStamps(command *pb.Command) *ledger.Verdict {
	switch order := command.GetRefresh(); {
	case w.hasStamp(order.GetStamp()):
		return Success(command)
	case isLater(w.lastStamp(), order.GetStamp()):
		return ledger.Say(ledger.Skipped, ledger.Superseded, "a later refresh has been written already")
	case order.GetStamps() != nil && isForeign(w.lastStamp(), order.GetStamps()):
		return ledger.Say(ledger.Waiting, ledger.Superseded, "the workload has had a refresh that the planner has yet to see")
	default:
		return nil
	}
}

// WithdrawnButWritten returns the withdrawn command whose write the workload shows, or nil. The write of this command is about to
// replace that stamp, so it is the last chance to put the withdrawn one in the ledger.
func (w *Workload) WithdrawnButWritten(command *pb.Command) *pb.Command {
	wasWritten := func(withdrawn *pb.Command) bool { return w.hasStamp(withdrawn.GetRefresh().GetStamp()) }
	return firstOf(command.GetRefresh().GetUnconfirmed(), wasWritten)
}

// ConfirmRemoval returns the pod that an evict or delete command may remove now, or says why it may not.
func (w *Workload) ConfirmRemoval(command *pb.Command) (*pb.Object, *ledger.Verdict) {
	pod := firstOf(w.Pods, func(pod *pb.Object) bool { return pod.GetRef().GetUid() == command.GetTarget().GetUid() })
	if pod == nil {
		return nil, ledger.Say(ledger.Waiting, ledger.NoLongerWanted, "the pod has finished, or has left %s", ledger.Describe(w.Ref))
	}
	tracks, verdict := w.confirm(command)
	if verdict != nil {
		return nil, verdict
	}
	// A pod from before a written template goes, whatever it runs.
	mustGo := w.hasStamp(command.GetRefresh().GetStamp())
	for _, t := range tracks {
		i := slices.IndexFunc(t.use.pods, func(used podUse) bool { return used.Object == pod })
		if i < 0 {
			continue
		}
		if skip := w.optIn().whyPodLeftAlone(t.use, pod); skip != nil {
			return nil, skip.WithResult(ledger.Waiting)
		}
		mustGo = mustGo || !provablyHas(t.use.pods[i], t.Push)
	}
	if !mustGo {
		return nil, ledger.Say(ledger.Waiting, ledger.AlreadyCurrent, "the pod runs the pushed image by now")
	}
	if wait := whyNotRemovePods(update{workload: w.Object}); wait != nil {
		return nil, wait
	}
	if methodOf(command.GetAction()).keepsAvailability {
		if wait := w.whyNotEvict(pod, command.GetRefresh().GetExpectedPods()); wait != nil {
			return nil, wait
		}
	}
	return pod, nil
}

// provablyHas reports whether a pod's containers show that it has a cause. They never show that of a change.
func provablyHas(pod podUse, cause *pb.Push) bool {
	isBehind := func(c *pb.Container) bool { return !isCurrent(c, cause) }
	return len(pod.containers) > 0 && !slices.ContainsFunc(pod.containers, isBehind)
}

// Success is the verdict on a command that has taken effect.
func Success(command *pb.Command) *ledger.Verdict {
	var parts []string
	for _, t := range command.GetRefresh().GetTracks() {
		method := methodOf(command.GetAction())
		// One write does for each track what that needs. For one that needs no write, it has only restarted the pods.
		if own := methodOf(t.GetAction()); method.writesTemplate && own.writesTemplate {
			method = own
		} else if method.writesTemplate {
			method = byRollout
		}
		parts = append(parts, method.describe(t.GetPush(), command.GetRefresh().GetAtAdmission()))
	}
	return ledger.Say(ledger.Done, command.GetReason(), "%s", strings.Join(parts, ", and "))
}
