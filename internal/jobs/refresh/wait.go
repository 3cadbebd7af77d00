package refresh

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// `sexton wait` goes by a workload's template, its controller and its pods, whether it is opted in or not. Sexton's own
// verdicts only keep it waiting or end it early. wait_image.go says which containers are meant.

// Readiness says how each workload of a cluster that uses an image's repository stands with that image, in no order.
func Readiness(cluster *view.Cluster, image imagename.Name, isWanted func(namespace string) bool) (all []*pb.WorkloadProgress) {
	for uid, ref := range usersOfRepository(cluster, image.Tag) {
		if !isWanted(ref.GetNamespace()) || cluster.Object(uid).GetDeleting() {
			continue
		}
		if status, verdict := readinessOf(cluster, ref, image); verdict != nil {
			all = append(all, &pb.WorkloadProgress{
				Cluster: cluster.Name, Workload: ref, State: status,
				Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message,
			})
		}
	}
	return all
}

// usersOfRepository returns, by UID, the workloads that may use a tag's repository under any of its names. One that uses the
// template of another is stood for by that one.
func usersOfRepository(cluster *view.Cluster, tag string) map[string]*pb.Ref {
	users := map[string]*pb.Ref{}
	for _, repository := range repositoriesOf(withSynonyms(affected{cluster: cluster}.namesOf(tag)...)) {
		for object := range cluster.UsingAnyTagOf(repository) {
			ref := cluster.WorkloadOf(object)
			ref = cmp.Or(cluster.TemplateOwner(cluster.Object(ref.GetUid())).GetRef(), ref)
			users[ref.GetUid()] = ref
		}
	}
	return users
}

// readinessOf returns no verdict if the workload does not use the repository after all.
func readinessOf(cluster *view.Cluster, ref *pb.Ref, image imagename.Name) (status string, verdict *ledger.Verdict) {
	if !isSynced(cluster, ref) {
		return pushes.Pending, notReadyYet("the watcher has yet to list its kind")
	}
	stored := cluster.Case(caseKey(ref.GetUid()))
	// Without a case, gather would pass over a workload that is not opted in.
	w := gather(cluster, ref.GetUid(), cmp.Or(stored, &pb.Case{Subject: ref}))
	if w.isGone() {
		return "", nil
	}
	if w.usesOthersTemplate() {
		own := newUpdate(cluster, w.Object)
		w.updates, w.Pods = []update{own}, slices.DeleteFunc(w.Pods, own.isRetired)
	}
	r := readiness{cluster: cluster, w: w, image: newAwaitedImage(cluster, w, stored, image)}
	r.template = r.image.meantAmong(w.spec().GetContainers())
	for _, pod := range w.Pods {
		if containers := r.meantIn(pod); len(containers) > 0 || len(r.template) > 0 {
			r.pods = append(r.pods, podUse{Object: pod, containers: containers})
		}
	}
	if len(r.template)+len(r.pods) == 0 {
		return "", nil
	}
	if skip := r.whyIgnored(); skip != nil {
		return pushes.Ignored, skip
	}
	return r.judge(stored)
}

func notReadyYet(format string, args ...any) *ledger.Verdict {
	return ledger.Say(ledger.Waiting, ledger.AwaitingReady, format, args...)
}

// readiness works out how one workload stands with an awaited image.
type readiness struct {
	cluster *view.Cluster
	w       *Workload
	image   awaitedImage
	// template holds the template's containers that are to have the image. It is empty if only the pods use the repository.
	template []*pb.Container
	// pods holds those that are to run the image. One of a revision that lacks the template's containers has none.
	pods []podUse
}

// meantIn returns the containers of a pod that are to run the image.
func (r readiness) meantIn(pod *pb.Object) []*pb.Container {
	containers := pod.GetPod().GetContainers()
	if len(r.template) == 0 {
		return r.image.meantAmong(containers)
	}
	return filter(containers, func(c *pb.Container) bool { return slices.Contains(r.template, r.w.inTemplate(c)) })
}

// whyIgnored says why the workload counts neither way, or returns nil.
func (r readiness) whyIgnored() *ledger.Verdict {
	namesTag := func(c *pb.Container) bool { return c.GetTag() != "" }
	isScaledToZero := !r.w.startsRuns() && r.w.wantedPods(0) == 0 && len(r.pods) == 0
	switch behind := r.templateObstacle(); {
	case r.w.isBarePod():
		return ledger.Say(ledger.Skipped, ledger.BarePod, "it is a pod that nothing would recreate")
	case r.image.Digest == "" && len(r.template) > 0 && !slices.ContainsFunc(r.template, namesTag):
		return ledger.Say(ledger.Skipped, ledger.PinnedByUser, "its template names a digest and no tag; give the digest to wait for")
	case isScaledToZero && behind != "":
		// It may be a revision that has been retired for good. The result tells the command that it may yet count.
		return ledger.Say(ledger.Waiting, ledger.NoPods, "it has no pods, and %s", behind)
	default:
		return nil
	}
}

// judge puts together what the cluster shows and what Sexton has decided.
func (r readiness) judge(stored *pb.Case) (status string, verdict *ledger.Verdict) {
	own, push := r.ownVerdict(stored)
	summary, isComplete := r.tally()
	switch {
	case own == nil || isComplete && r.provesBuild(push):
	case own.Result == ledger.Failed:
		if !isComplete || r.lacks(push) {
			return pushes.Failed, own
		}
	default:
		return pushes.Pending, own
	}
	if failure := r.updateFailure(); failure != nil {
		return pushes.Failed, failure
	}
	if !isComplete {
		return pushes.Pending, notReadyYet("%s", summary)
	}
	return pushes.Ready, ledger.Say(ledger.Done, ledger.AlreadyCurrent, "%s", summary)
}

// ownVerdict returns Sexton's verdict on bringing the image into the workload, and the push that it is about. It returns
// none unless that is still to come or has failed.
func (r readiness) ownVerdict(stored *pb.Case) (verdict *ledger.Verdict, push *pb.Push) {
	if undecided := r.undecidedPush(); undecided != nil {
		return notDecided, undecided
	}
	for i, t := range view.Tracks(stored) {
		if !r.image.isAbout(t.GetPush()) {
			continue
		}
		standing := standingAt(stored, i)
		switch shown := readStanding(standing); {
		case standing.GetResult() == ledger.Failed || shown.stageFailed:
			return ledger.VerdictOf(standing).WithResult(ledger.Failed), t.GetPush()
		case shown.waits:
			verdict, push = ledger.VerdictOf(standing), t.GetPush()
		}
	}
	return verdict, push
}

// undecidedPush returns a push of the tag that the workload's case has yet to take up, as during its look-up, or nil.
func (r readiness) undecidedPush() *pb.Push {
	for _, name := range r.image.names {
		push := pushes.Current(tagOf(r.cluster, r.w, name), r.cluster.Name)
		if !r.image.isAbout(push) {
			continue
		}
		if _, _, verdict := progressOf(r.cluster, r.w.Ref.GetUid(), push); verdict == notDecided {
			return push
		}
	}
	return nil
}

// provesBuild reports whether the pods of a workload that is ready are known to run the awaited digest or, without one, a
// push's. That leaves nothing to the verdict on the push.
func (r readiness) provesBuild(push *pb.Push) bool {
	isUnproven := func(c *pb.Container) bool { return r.image.Digest == "" && !isCurrent(c, push) }
	return len(r.pods) > 0 && !r.anyInPods(isUnproven)
}

func (r readiness) anyInPods(holds func(*pb.Container) bool) bool {
	return slices.ContainsFunc(r.pods, func(pod podUse) bool { return slices.ContainsFunc(pod.containers, holds) })
}

// lacks reports whether a workload that is ready on the tag is without a push that has failed. If not, it has recovered.
func (r readiness) lacks(push *pb.Push) bool {
	hasMissed := func(c *pb.Container) bool { return missed(c, push, nil) }
	if push.GetDigest() == "" {
		return push.GetRollback() != nil && push.GetMove() == nil
	}
	return slices.ContainsFunc(r.template, hasMissed) || r.anyInPods(hasMissed)
}

// updateFailure says that a controller has given up a revision with the image, or returns nil. The revision is looked at,
// since for a moment after an edit the status can still be that of the one before.
func (r readiness) updateFailure() *ledger.Verdict {
	for _, u := range r.w.updates {
		if !u.hasFailed() || !u.isObserved() || r.templateObstacle() != "" {
			continue
		}
		for revision := range r.cluster.ControlledBy(u.workload.GetRef().GetUid()) {
			containers := r.image.meantAmong(revision.GetWorkload().GetContainers())
			if u.revisionOf(revision) != u.status().GetRevision() || len(containers) == 0 || r.image.firstLacking(containers) != nil {
				continue
			}
			if u.is(pb.ControllerStatus_STAGE_ABORTED) {
				return ledger.Say(ledger.Failed, ledger.Aborted, "%s%s", u.describe(), r.w.nameUnavailable(r.current()))
			}
			return ledger.Say(ledger.Failed, ledger.Degraded, "%s%s", u.describe(), r.w.nameUnavailable(r.current()))
		}
	}
	return nil
}

// templateObstacle says that the template has another image, or returns "".
func (r readiness) templateObstacle() string {
	if c := r.image.firstLacking(r.template); c != nil {
		return fmt.Sprintf("its template has %s in container %s", describeNamed(c), c.GetName())
	}
	return ""
}

// tally says how far the workload is, and whether it is ready on the image.
func (r readiness) tally() (summary string, isComplete bool) {
	if obstacle := r.templateObstacle(); obstacle != "" {
		return obstacle, false
	}
	if r.w.startsRuns() {
		return fmt.Sprintf("the next %s runs %s", r.w.runName(), path.Base(r.image.Tag)), true
	}
	current := r.current()
	available, wanted := count(current, r.w.isAvailable), int32(len(r.pods))
	if len(r.template) > 0 {
		wanted = r.w.wantedPods(0)
	}
	obstacle := cmp.Or(r.w.nameUnavailable(current), r.controllerObstacle(), r.podObstacle())
	summary = fmt.Sprintf("%d of %d pods are ready on %s%s", available, max(wanted, available), r.image.describe(), obstacle)
	return summary, obstacle == "" && available >= wanted
}

// current returns the pods that have the image. They need not have started.
func (r readiness) current() (pods []*pb.Object) {
	for _, pod := range r.pods {
		if r.whyBehind(pod) == "" {
			pods = append(pods, pod.Object)
		}
	}
	return pods
}

// whyBehind says what a pod has in the image's place, or returns "".
func (r readiness) whyBehind(pod podUse) string {
	if len(pod.containers) < len(r.template) {
		return "is of a revision with other containers"
	}
	for _, c := range pod.containers {
		if other := r.image.whyNotRunBy(c, isReady(pod.Object)); other != "" {
			return other
		}
	}
	return ""
}

// controllerObstacle returns a clause on a controller that is not done, for the end of a message, or "".
func (r readiness) controllerObstacle() string {
	if r.w.spec() != nil && r.w.spec().GetObservedGeneration() < r.w.Object.GetGeneration() {
		return "; its controller has yet to see its last edit"
	}
	return r.w.describeUpdates()
}

// podObstacle returns a clause on a pod that has to go or to come, for the end of a message, or "".
func (r readiness) podObstacle() string {
	for _, pod := range r.pods {
		if other := r.whyBehind(pod); other != "" {
			return fmt.Sprintf("; pod %s %s%s", pod.GetRef().GetName(), other, r.whyPodsStay())
		}
	}
	if len(r.template) > 0 {
		return ""
	}
	// Only the pods tell how many are wanted, so one that is going stands for its replacement.
	if pod := firstOf(r.cluster.PodsOf(r.w.Ref.GetUid()), (*pb.Object).GetDeleting); pod != nil {
		return fmt.Sprintf("; pod %s is terminating", pod.GetRef().GetName())
	}
	if missing := r.w.wantedPods(0) - int32(len(r.w.Pods)); missing > 0 {
		return fmt.Sprintf("; %d more are to come", missing)
	}
	return ""
}

// whyPodsStay returns a clause on what keeps the controller from replacing old pods, or "".
func (r readiness) whyPodsStay() string {
	switch spec := r.w.spec(); {
	case spec.GetPaused():
		return ", and the workload is paused"
	case spec.GetPartition() > 0:
		return ", and the workload has a partition"
	case spec != nil && !r.w.rollsByItself():
		return ", and is replaced only once it is deleted"
	default:
		return ""
	}
}
