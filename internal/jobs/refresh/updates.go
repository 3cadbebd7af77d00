package refresh

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// An Argo Rollout is updated in steps: each change of the template becomes a revision, which its controller or a person
// promotes or aborts. Sexton writes the template and then only looks on. It removes pods only if the strategy says so, and
// only between updates.
//
// Such a workload may use the pod template of another, such as a Deployment. That one is then the subject of the refresh:
// it opts in and is written, and the pods of its users count as its own.

// update is what the controller of one such workload says of its present revision.
type update struct {
	workload *pb.Object
	// stamp is the one in the revision's template. It ties the status to a write, which the observed generation does not:
	// the controller may note a generation before it has replaced the status of the revision before.
	stamp string
	// isSextons is set if the revision is the only one with its stamp. Somebody else's change keeps the stamp that it found.
	isSextons bool
}

func newUpdate(cluster *view.Cluster, workload *pb.Object) update {
	u := update{workload: workload}
	var otherStamps []string
	for revision := range cluster.ControlledBy(workload.GetRef().GetUid()) {
		stamp := revision.GetWorkload().GetTemplateAnnotations()[annotation.RefreshedFor]
		if kinds.LinksPods(revision) && u.revisionOf(revision) == u.status().GetRevision() {
			u.stamp = stamp
		} else {
			otherStamps = append(otherStamps, stamp)
		}
	}
	u.isSextons = u.stamp != "" && !slices.Contains(otherStamps, u.stamp)
	return u
}

func (u update) status() *pb.ControllerStatus { return u.workload.GetWorkload().GetStatus() }

func (u update) is(stage pb.ControllerStatus_Stage) bool { return u.status().GetStage() == stage }

func (u update) revisionOf(object *pb.Object) string {
	return object.GetLabels()[kinds.RolloutOf(u.workload.GetRef()).RevisionLabel]
}

func (u update) isObserved() bool {
	return u.workload.GetWorkload().GetObservedGeneration() >= u.workload.GetGeneration()
}

// isAbout reports whether the status is the controller's present word on the write with a stamp.
func (u update) isAbout(stamp string) bool { return u.isObserved() && u.stamp == stamp }

// isUnfinished reports whether a revision stands beside a stable one. The very first has none to fall back on.
func (u update) isUnfinished() bool {
	stable := u.status().GetStableRevision()
	return stable != "" && stable != u.status().GetRevision()
}

func (u update) hasFailed() bool {
	return u.is(pb.ControllerStatus_STAGE_ABORTED) || u.is(pb.ControllerStatus_STAGE_DEGRADED)
}

// isRetired reports whether a pod is of a revision that a promoted one has replaced. The controller may keep it for hours.
func (u update) isRetired(pod *pb.Object) bool {
	revision, stable := u.revisionOf(pod), u.status().GetStableRevision()
	return stable != "" && !u.isUnfinished() && revision != "" && revision != stable
}

func (u update) describe() string {
	return ledger.Describe(u.workload.GetRef()) + " " + u.status().GetDetail()
}

// gatherUpdates adds to a workload what its own controller says, or the workloads that use its template.
func (w *Workload) gatherUpdates(cluster *view.Cluster) {
	switch {
	case w.usesOthersTemplate():
		if isRefreshedThrough(cluster, cluster.TemplateOwner(w.Object)) {
			w.Pods = nil
		}
	case w.spec().GetStatus() != nil:
		own := newUpdate(cluster, w.Object)
		w.updates = []update{own}
		w.Pods = slices.DeleteFunc(w.Pods, own.isRetired)
	case w.spec() != nil:
		for _, user := range cluster.TemplateUsers(w.Ref) {
			if !cluster.IsWithheld(kinds.KeyOf(user.GetRef())) && !user.GetDeleting() {
				w.addUser(cluster, user)
			}
		}
	}
}

// isRefreshedThrough reports whether the owner of a template, which may be nil, has a case that covers its users.
func isRefreshedThrough(cluster *view.Cluster, owner *pb.Object) bool {
	return owner != nil && gather(cluster, owner.GetRef().GetUid(), nil) != nil
}

// addUser makes the pods and the replicas of a workload that uses the template count as this one's.
func (w *Workload) addUser(cluster *view.Cluster, user *pb.Object) {
	u := newUpdate(cluster, user)
	w.updates = append(w.updates, u)
	w.Pods = LivePods(append(w.Pods, slices.DeleteFunc(cluster.PodsOf(user.GetRef().GetUid()), u.isRetired)...))
	w.Object = proto.CloneOf(w.Object)
	spec := w.spec()
	spec.Replicas += user.GetWorkload().GetReplicas()
	spec.MinReadySeconds = max(spec.GetMinReadySeconds(), user.GetWorkload().GetMinReadySeconds())
	spec.Paused = spec.GetPaused() || user.GetWorkload().GetPaused()
}

func (w *Workload) usesOthersTemplate() bool {
	return w.Object.GetWorkload().GetStatus().GetTemplateName() != ""
}

// whyUsersLeftAlone says which of the workloads that use the template is protected or opts out, or returns nil.
func (w *Workload) whyUsersLeftAlone(u *use) *ledger.Verdict {
	for _, update := range w.updates {
		user := update.workload
		if user == w.Object {
			continue
		}
		if protection := policy.Protected(user); protection != nil {
			return protection
		}
		if key, value := u.podChoice(user.GetAnnotations()); isNever(value) {
			return ledger.Say(ledger.Skipped, ledger.NotOptedIn, "%s uses its pod template, and is annotated %s: %s",
				ledger.Describe(user.GetRef()), key, user.GetAnnotations()[key])
		}
	}
	return nil
}

// whyNotObserved says that a controller has yet to see the last edit, which may begin an update. Otherwise it returns nil.
func (w *Workload) whyNotObserved() *ledger.Verdict {
	for _, u := range w.updates {
		if !u.isObserved() {
			return ledger.Say(ledger.Waiting, ledger.AwaitingReady,
				"the controller of %s has yet to see its last edit", ledger.Describe(u.workload.GetRef()))
		}
	}
	return nil
}

// whyNotUpdateNow says why a track must not be refreshed by a method now, or returns nil. A write would begin an
// unfinished update anew, and take back its abort. Sexton does that only to an update of its own.
func (w *Workload) whyNotUpdateNow(t *track, by *method, all []*track) *ledger.Verdict {
	if !by.writesTemplate {
		return whyNotRemovePods(w.updates...)
	}
	// A reload leaves the images as they are, so it would try the one that has failed again.
	retriesImage := !t.use.canPin && slices.ContainsFunc(all, func(other *track) bool { return other.use.canPin && other.state == Stalled })
	for _, u := range w.updates {
		switch {
		case !u.isUnfinished():
		case u.hasFailed() && (!u.isSextons || retriesImage):
			return ledger.Say(ledger.Skipped, ledger.UpdateFailed,
				"%s, and a write would try that update again; retry it or roll it back first", u.describe())
		case !u.isSextons:
			return ledger.Say(ledger.Waiting, ledger.UpdateInProgress,
				"it comes after an update that Sexton did not begin: %s", u.describe())
		}
	}
	return nil
}

// whyNotRemovePods keeps Sexton from replacing the stable pods that an unfinished update is to fall back on.
func whyNotRemovePods(updates ...update) *ledger.Verdict {
	for _, u := range updates {
		if u.isUnfinished() {
			return ledger.Say(ledger.Waiting, ledger.UpdateInProgress,
				"no pod is removed until an update is promoted or rolled back: %s", u.describe())
		}
	}
	return nil
}

// updateFailure is the verdict on a write whose revision a controller has given up, or nil.
func (w *Workload) updateFailure(stamp string) *ledger.Verdict {
	for _, u := range w.updates {
		if !u.isAbout(stamp) || !u.hasFailed() {
			continue
		}
		reason := ledger.Degraded
		if u.is(pb.ControllerStatus_STAGE_ABORTED) {
			reason = ledger.Aborted
		}
		return ledger.Say(ledger.Failed, reason, "%s", u.describe())
	}
	return nil
}

// updateWait says what the revision of a write waits for, or returns nil.
func (w *Workload) updateWait(stamp string) *ledger.Verdict {
	for _, u := range w.updates {
		if u.isAbout(stamp) && u.is(pb.ControllerStatus_STAGE_WAITING) {
			return ledger.Say(ledger.Waiting, ledger.AwaitingPromotion, "%s; Sexton never promotes", u.describe())
		}
	}
	return nil
}

// isPromoted reports whether every controller that updates in steps is done with the revision of a write.
func (w *Workload) isPromoted(stamp string) bool {
	return !slices.ContainsFunc(w.updates, func(u update) bool { return !u.isAbout(stamp) || !u.is(pb.ControllerStatus_STAGE_HEALTHY) })
}

// describeUpdates returns a clause on each controller that is not done, for the end of a message.
func (w *Workload) describeUpdates() string {
	if unseen := w.whyNotObserved(); unseen != nil {
		return "; " + unseen.Message
	}
	var clauses strings.Builder
	for _, u := range w.updates {
		if !u.is(pb.ControllerStatus_STAGE_HEALTHY) {
			clauses.WriteString("; " + u.describe())
		}
	}
	return clauses.String()
}
