package refresh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// changeTrigger reloads a workload when one of its ConfigMaps or Secrets changes. change_follow.go has how it finds the
// changes. A pod does not show which contents it has read, so only its age tells whether it is stale.
type changeTrigger struct{}

// isStale reports whether a pod may have started before the change. That is so if the watcher saw the pod before the change.
// Otherwise the creation time decides, with an allowance for clock skew. That allowance does not apply to a pod that the
// watcher saw after the change, unless the pod was created in an earlier second.
func (changeTrigger) isStale(t *track, pod podUse) bool {
	seen, changed := pod.GetOptInChanged().AsTime(), t.Push.GetDated().AsTime()
	if pod.GetOptInChanged() != nil && seen.Before(changed) {
		return true
	}
	isFromEarlierSecond := pod.GetCreated().AsTime().Before(madeAt(t.Push).Truncate(time.Second))
	// An edit that no watcher saw is dated by the end of its second, which is just the time that a pod from the next one has.
	isFromNextSecond := pod.GetCreated().AsTime().Equal(changed) && t.Push.GetReceived().AsTime().After(changed)
	cameAfter := (seen.After(changed) || isFromNextSecond) && !isFromEarlierSecond
	return olderThan(pod.Object, t.Push) && !cameAfter
}

// whyNeedless sees to it that a release which changes the template too gets no second rollout.
func (changeTrigger) whyNeedless(w *Workload, t *track) *needless {
	stale := t.stalePods()
	if len(stale) == 0 {
		return noPodStale(ledger.NewerThanChange, "no pod is older than %s", t.describe())
	}
	latest := revisionOf(slices.MaxFunc(w.Pods, byArrival))
	isOfLatest := func(pod podUse) bool { return revisionOf(pod.Object) == latest }
	if w.rollsByItself() && w.spec().GetPartition() == 0 && !slices.ContainsFunc(stale, isOfLatest) {
		return noPodStale(ledger.NewerThanChange, "a rollout is replacing the pods that are older than %s", t.describe())
	}
	return nil
}

func revisionOf(pod *pb.Object) string {
	return cmp.Or(pod.GetLabels()["controller-revision-hash"], pod.GetLabels()["pod-template-hash"])
}

// byArrival orders pods as isStale does. Creation times have whole seconds, so within one the watcher's order decides.
func byArrival(a, b *pb.Object) int {
	byCreation := a.GetCreated().AsTime().Compare(b.GetCreated().AsTime())
	return cmp.Or(byCreation, a.GetOptInChanged().AsTime().Compare(b.GetOptInChanged().AsTime()))
}

// arrivesWithRestart is true only for a rejected change. Any restart picks up a change that is merely held, and Sexton
// does not prevent that.
func (changeTrigger) arrivesWithRestart(t *track, isRejected bool) bool {
	return isRejected && t.hasStalePod()
}

func (changeTrigger) reason() string { return ledger.ConfigChanged }

func (changeTrigger) describe(change *pb.Push) string {
	return "the changed " + strings.Join(change.GetChanges(), " and ")
}

func (changeTrigger) pushedAt(*pb.Push) *timestamppb.Timestamp { return nil }

func (changeTrigger) outlook(in *input, u *use, action string) *ledger.Verdict {
	if !u.optedIn {
		return ledger.Say(ledger.Skipped, ledger.NotOptedIn, "%s for changes of its ConfigMaps and Secrets", notOptedIn.Message)
	}
	return ledger.Say(ledger.Waiting, ledger.NextChange, "the next change of %s would lead to: %s", describeSources(in, u), action)
}

// describeSources lists the sources whose change would cause a reload.
func describeSources(in *input, u *use) string {
	var reloading, unmounted []string
	keys := in.optIn().keyChoice(u.rules)
	for _, source := range followedSources(in) {
		kind, namespace, name := kinds.SplitSource(source)
		fact := in.cluster.Named(kind, namespace, name)
		if fact == nil {
			fact = &pb.Object{Ref: &pb.Ref{Kind: kind, Name: name}}
		}
		if in.optIn().reloadsFor(fact) && (kind != kinds.Secret || in.cluster.State.GetWatchesSecrets()) {
			reloading = append(reloading, in.optIn().withKeys(source, keys, fact))
		} else if in.optIn().useOfSource(fact).GetUnmounted() {
			unmounted = append(unmounted, kind+" "+name)
		}
	}
	if len(reloading) == 0 && len(unmounted) > 0 {
		return fmt.Sprintf("a source that it asks for, of which there is none at present (no container mounts %.500s),",
			strings.Join(unmounted, ", "))
	}
	if len(reloading) == 0 {
		return "a source that it asks for, of which there is none at present,"
	}
	return fmt.Sprintf("%.500s", strings.Join(reloading, ", "))
}

// flappingStreak is how many reloads in a row, each right after the last, get a warning.
const flappingStreak = 3

// reloadNotices says which changes do not lead to the reload that the workload asks for.
func reloadNotices(in *input, t *track, followed []string) (notices []*ledger.Verdict) {
	if t.GetStreak() >= flappingStreak {
		notices = append(notices, ledger.Say(ledger.Waiting, ledger.Flapping,
			"what it reads keeps changing, so it is reloaded as often as its cooldown allows"))
	}
	notWatched := func(format string, args ...any) {
		notices = append(notices, ledger.Say(ledger.Skipped, ledger.NotWatched, format, args...))
	}
	if len(followed) > maxSources {
		notWatched("only the first %d of its ConfigMaps and Secrets cause a reload", maxSources)
	}
	for _, kind := range sourceKinds {
		isOfKind := func(source string) bool { return strings.HasPrefix(source, kind) }
		if !in.optIn().reloader().NamesAny(kind) && !slices.ContainsFunc(followed, isOfKind) {
			continue
		}
		switch state := in.cluster.KindState(kind); {
		case kind == kinds.Secret && !in.cluster.State.GetWatchesSecrets():
			notWatched("its Secrets cause no reload, since the watcher runs without --watch-secrets")
		case state.GetHashed() && state.GetOnDemand():
			notWatched("its %ss cause no reload, since the watcher may not list and watch them", kind)
		}
	}
	return notices
}
