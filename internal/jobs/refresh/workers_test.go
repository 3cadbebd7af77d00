package refresh_test

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file is the part of the world that the restarter and the deleter play.

// work makes one attempt at a queued command. A worker that crashes stores no outcome.
func (w *world) work(command *pb.Command, crash bool) (changed bool) {
	decided := w.cluster().Case(view.KeyOf(command.GetCaseKey()))
	last := w.outcomes[command.GetId()]
	if !agenda.Lists(decided, command.GetId()) || ledger.Final(last) {
		w.queue = slices.DeleteFunc(w.queue, func(other *pb.Command) bool { return other == command })
		return true
	}
	if decided.GetParked() {
		return false
	}
	a := w.appOf(command.GetSubject().GetUid())
	verdict := w.attempt(a, command)
	if crash || verdict.Reason == last.GetEntry().GetReason() {
		return crash
	}
	outcome := &pb.Outcome{
		Id:         command.GetId(),
		Cluster:    clusterName,
		CaseKey:    command.GetCaseKey(),
		Entry:      ledger.ForCommand(command, verdict),
		Generation: a.fact.GetGeneration(),
	}
	if verdict.Reason == ledger.AwaitingApproval {
		outcome.Objection, outcome.Entry.Id = verdict.Message, ledger.ID(command.GetId(), verdict.Message)
	}
	w.outcomes[command.GetId()] = outcome
	w.tell("workers", outcome)
	return true
}

func (w *world) appOf(uid string) *app {
	return w.apps[slices.IndexFunc(w.apps, func(a *app) bool { return a.fact.GetRef().GetUid() == uid })]
}

func (w *world) attempt(a *app, command *pb.Command) *ledger.Verdict {
	live := &refresh.Workload{
		Surroundings: policy.Surroundings{
			Cluster: clusterName, Controls: w.controls, Namespace: w.namespace, Compat: command.GetCompat(), Now: w.now,
		},
		Ref: a.fact.GetRef(), Object: a.visible(), Pods: refresh.LivePods(a.pods),
	}
	for _, rule := range []*pb.Object{w.rule, w.secondRule} {
		if rule != nil {
			live.Rules = append(live.Rules, refresh.Compile(rule))
		}
	}
	if action := command.GetAction(); action == ledger.Repin || action == ledger.Disown {
		return w.keepPins(a, live, command)
	}
	// The gate reads a custom owner too.
	live.Surroundings = live.Around(a.fact)
	if ask := live.ApprovalByMarks(nil); ask != nil && !command.GetApproved() && !a.showsEffectOf(command) {
		return ask
	}
	var refusal *ledger.Verdict
	if refresh.WritesTemplate(command.GetAction()) {
		refusal = w.restart(a, live, command)
	} else {
		refusal = w.remove(a, live, command)
	}
	if refusal != nil {
		return refusal
	}
	return refresh.Success(command)
}

// showsEffectOf reports whether a worker would find a command's work done, and so not come to the gate.
func (a *app) showsEffectOf(command *pb.Command) bool {
	if refresh.WritesTemplate(command.GetAction()) {
		return a.fact.Annotations[annotation.RefreshedFor] == command.GetRefresh().GetStamp()
	}
	return !a.hasPod(command.GetTarget())
}

func (a *app) hasPod(ref *pb.Ref) bool {
	return slices.ContainsFunc(a.pods, func(pod *pb.Object) bool { return pod.GetRef().GetUid() == ref.GetUid() })
}

// restart plays the restarter. It returns nil if it has written the template.
func (w *world) restart(a *app, live *refresh.Workload, command *pb.Command) *ledger.Verdict {
	change, verdict := live.ConfirmRestart(command)
	if verdict != nil {
		return verdict
	}
	containers := a.fact.GetWorkload().GetContainers()
	if slices.ContainsFunc(command.GetRefresh().GetTracks(), w.contradicts) {
		return ledger.Say(ledger.Waiting, ledger.TagMoved, "")
	}
	if change.AtAdmission && a.outsideBinding && (len(change.Digests) > 0 || slices.ContainsFunc(containers, hasAdmissionPin)) {
		return ledger.Say(ledger.Waiting, ledger.AdmissionNotInForce, "the probe got no digest")
	}
	w.noteWrite(a, command)
	a.fact.Generation++
	a.fact.Annotations[annotation.RefreshedFor] = change.Stamp
	a.fact.GetWorkload().TemplateAnnotations[annotation.RefreshedFor] = change.Stamp
	for _, container := range containers {
		setPin(container, change)
	}
	if len(change.Digests)+len(change.Tags) > 0 {
		delete(a.fact.Annotations, annotation.Repinned)
	}
	a.fact.Annotations[annotation.RolledBack] = change.RolledBack
	if len(change.Tags) > 0 {
		a.fact.OptInChanged = timestamppb.New(w.clock())
	}
	w.publishApp(a)
	return nil
}

// contradicts reports whether the registry says that the tag of a pin or a move has another digest, or none.
func (w *world) contradicts(track *pb.Track) bool {
	push, isChecked := track.GetPush(), track.GetAction() == ledger.Pin || track.GetAction() == ledger.SetImage
	isAnswered := w.lookUps && !w.registryDown && !push.GetLocal()
	return isChecked && isAnswered && push.GetDigest() != w.repositoryOf(push.GetImage()).registry
}

// setPin changes a template's container as the gate's write would.
func setPin(container *pb.Container, change policy.TemplateChange) {
	pin := change.Digests[container.GetName()]
	if tag := change.Tags[container.GetName()]; tag != "" {
		container.Tag = imagename.WithTag(container.GetTag(), tag)
		container.Image = container.GetTag()
	}
	if pin == "" && !slices.Contains(change.Unpinned, container.GetName()) {
		return
	}
	container.Digest, container.AdmissionDigest, container.LostPin = pin, "", ""
	if change.AtAdmission {
		container.Digest, container.AdmissionDigest = "", pin
	}
	container.PinnedBySexton = container.GetDigest() != ""
}

func hasAdmissionPin(container *pb.Container) bool { return container.GetAdmissionDigest() != "" }

// keepPins plays the restarter for a repin or a disown.
func (w *world) keepPins(a *app, live *refresh.Workload, command *pb.Command) *ledger.Verdict {
	if command.GetAction() == ledger.Repin {
		count, verdict := live.ConfirmRepin(command, w.now)
		if verdict != nil {
			return verdict
		}
		a.fact.Generation++
		a.fact.Annotations[annotation.Repinned] = count.String()
	}
	w.noteWrite(a, command)
	a.fact.GetWorkload().ImagesOwned = nil
	for _, container := range a.fact.GetWorkload().GetContainers() {
		if pin := command.GetRepin().GetDigests()[container.GetName()]; pin != "" {
			container.Digest, container.PinnedBySexton, container.LostPin = pin, true, ""
		}
	}
	w.publishApp(a)
	return refresh.UpkeepSuccess(command)
}

func (w *world) noteWrite(a *app, command *pb.Command) {
	w.effects = append(w.effects, strings.Join([]string{command.GetAction(), command.GetTarget().GetName(), command.GetCause()}, " "))
	if w.beforeWrite != nil {
		w.beforeWrite(a, command)
	}
}

// remove plays the deleter. It returns nil if it has removed the pod.
func (w *world) remove(a *app, live *refresh.Workload, command *pb.Command) *ledger.Verdict {
	if !a.hasPod(command.GetTarget()) {
		return ledger.Say(ledger.Skipped, ledger.AlreadyGone, "")
	}
	pod, verdict := live.ConfirmRemoval(command)
	if verdict != nil {
		return verdict
	}
	if command.GetAction() == ledger.Evict {
		if a.blocked {
			return ledger.Say(ledger.Waiting, ledger.DisruptionBudget, "")
		}
		others := w.available(a, func(other *pb.Object) bool { return other != pod })
		if pod.GetPod().GetReady() && others < int(a.fact.GetWorkload().GetReplicas())-1 {
			w.t.Fatalf("%s was evicted while only %d other pods were available", pod.GetRef().GetName(), others)
		}
	}
	w.noteWrite(a, command)
	w.removePod(a, pod)
	return nil
}
