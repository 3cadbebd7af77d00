package refresh

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file says whether a workload is reloaded when a ConfigMap or a Secret changes. It then has one more track, for all
// of them together, whose pushes are their changes.

// configTrack is that track's image.
const configTrack = "config"

func (u *use) isConfig() bool { return u.image() == configTrack }

func isChange(push *pb.Push) bool { return len(push.GetChanges()) > 0 }

// reasonFor returns the ledger's reason for what a push or a change causes.
func reasonFor(push *pb.Push) string {
	if isChange(push) {
		return ledger.ConfigChanged
	}
	return ledger.ImagePushed
}

// pushedAt is nil for a change.
func pushedAt(push *pb.Push) *timestamppb.Timestamp {
	if isChange(push) {
		return nil
	}
	return timestamppb.New(pushes.TakenAt(push))
}

// sources returns the ConfigMaps and Secrets that the pods read. Without a template, the newest pod stands in for it.
func (w *Workload) sources() []string {
	if w.spec() != nil || len(w.Pods) == 0 {
		return w.spec().GetSources()
	}
	return w.Pods[len(w.Pods)-1].GetPod().GetSources()
}

// configUse returns nil if there is nothing whose change could matter.
func (w *Workload) configUse(scope []*Rule) *use {
	if len(w.sources()) == 0 && !w.reloader().Reload {
		return nil
	}
	u := &use{names: []string{configTrack}, terms: w.reloadTerms(scope)}
	for _, pod := range w.Pods {
		u.pods = append(u.pods, podUse{Object: pod})
	}
	return u
}

// reloadValue returns never for each way to say no.
func reloadValue(annotations map[string]string) string {
	value := strings.TrimSpace(annotations[annotation.Reload])
	if value != "" && !annotation.Reloads(annotations) {
		return never
	}
	return value
}

// ownReloadValue is that of the template or the workload. It comes before Reloader's annotations.
func (w *Workload) ownReloadValue() string {
	_, template, _ := w.podTemplate()
	return cmp.Or(reloadValue(template), reloadValue(w.Object.GetAnnotations()))
}

// reloadChoice is choice for changes.
func (w *Workload) reloadChoice() (value string, since time.Time) {
	_, _, changed := w.podTemplate()
	switch reloader := w.reloader(); {
	case w.ownReloadValue() != "":
		return w.ownReloadValue(), changed
	case reloader.Reload:
		return string(Rollout), later(changed, w.watched)
	case reloader.Never || reloader.Refused:
		return never, changed
	}
	return w.distantReloadChoice()
}

// distantReloadChoice is reloadChoice for a workload that has no annotation for reloads.
func (w *Workload) distantReloadChoice() (value string, since time.Time) {
	_, _, changed := w.podTemplate()
	if strings.EqualFold(w.ownRefreshValue(), never) {
		return never, changed
	}
	if value = reloadValue(w.Namespace.GetAnnotations()); value == "" && strings.EqualFold(refreshValue(w.Namespace.GetAnnotations()), never) {
		value = never
	}
	return value, later(changed, w.Namespace.GetOptInChanged().AsTime())
}

// imageNames returns the tags of the workload's containers. One that names only a digest has an empty tag.
func (w *Workload) imageNames() (tags []string) {
	containers := w.spec().GetContainers()
	if w.spec() == nil && len(w.Pods) > 0 {
		containers = w.Pods[0].GetPod().GetContainers()
	}
	for _, container := range containers {
		tags = append(tags, cmp.Or(container.GetTag(), imagename.Untagged(container.GetImage())))
	}
	return tags
}

// reloadsFor reports whether Reloader's annotations, if any, leave a source among those that cause a reload. As with its
// --auto-reload-all, they add to the opt-in of a rule or a namespace, unless they decline that for the source's kind.
func (w *Workload) reloadsFor(source *pb.Object) bool {
	switch reloader := w.reloader(); {
	case reloader.Spares(source):
		return false
	case w.ownReloadValue() != "" || reloader.Wants(source):
		return true
	case reloader.Declines(source.GetRef().GetKind()):
		return false
	default:
		value, since := w.distantReloadChoice()
		return !reloader.Reload || newTerms(rulesFor(w.rulesInScope(), OnConfig, w.imageNames()), value, since).optedIn
	}
}

func (w *Workload) reloadTerms(scope []*Rule) terms {
	tags := w.imageNames()
	under := rulesFor(scope, OnConfig, tags)
	value, since := w.reloadChoice()
	if strings.EqualFold(value, "true") {
		forPushes, _ := w.choice()
		chosen, _ := ParseStrategy(forPushes)
		value = string(cmp.Or(chosen, newTerms(under, "", since).strategy, Auto))
	}
	// An annotation must not be a way around the window or the mode that the workload's pushes have.
	if len(under) == 0 && value != "" {
		under = rulesFor(scope, OnImage, tags)
	}
	return newTerms(under, value, since)
}

func revisionOf(pod *pb.Object) string {
	return cmp.Or(pod.GetLabels()["controller-revision-hash"], pod.GetLabels()["pod-template-hash"])
}

// byArrival orders pods as predates does. Creation times have whole seconds, so within one the watcher's order decides.
func byArrival(a, b *pb.Object) int {
	return cmp.Or(a.GetCreated().AsTime().Compare(b.GetCreated().AsTime()), a.GetOptInChanged().AsTime().Compare(b.GetOptInChanged().AsTime()))
}

// nothingToReload is nothingToDo for a change. A release that changes the template too needs no second rollout.
func (w *Workload) nothingToReload(u *use, a arrival) *ledger.Verdict {
	stale := a.stalePods(u)
	if len(stale) == 0 {
		return ledger.Say(ledger.Skipped, ledger.NewerThanChange, "no pod is older than %s", describePush(a.Push))
	}
	newest := revisionOf(slices.MaxFunc(w.Pods, byArrival))
	rolls := w.hasRollouts() && !w.spec().GetOnDelete() && w.spec().GetPartition() == 0
	if rolls && !slices.ContainsFunc(stale, func(pod podUse) bool { return revisionOf(pod.Object) == newest }) {
		return ledger.Say(ledger.Skipped, ledger.NewerThanChange, "a rollout is replacing the pods that are older than %s", describePush(a.Push))
	}
	return nil
}
