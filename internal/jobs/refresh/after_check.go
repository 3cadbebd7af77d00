package refresh

import (
	"cmp"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// longestUnanswered is how long a stage's API server may go without an answer to its watcher, which asks every 10 s.
	longestUnanswered = 25 * time.Second
	// No record tells of such an answer. So a stage is looked at after each answerWait at the end of its soak, and after each
	// outageWait once the answer is overdue.
	answerWait = 500 * time.Millisecond
	outageWait = 5 * time.Second
)

// stageCheck asks whether the stage of one rule lets a push go to a use.
type stageCheck struct {
	in   *input
	out  *output
	rule *Rule
	use  *use
	push *pb.Push
}

// whyNotPassed returns nil if the stage lets the push go.
func (c stageCheck) whyNotPassed() *stageWait {
	stage := c.rule.Stage
	name := stage.describe(c.in.cluster.Name)
	there, rule := stage.find(c.in.cluster.View)
	if why := c.rule.Unready(c.in.cluster); why != nil && why != policy.Pending {
		return failing("%s is not ready: %s", c.rule.Key, why.Message)
	}
	if why := whyUnseen(there); why != "" {
		return awaiting("it waits for %s, of which nothing is known at present: %s", name, why)
	}
	if rule.Problem != "" {
		return failing("it waits for %s, which is not ready: %s", name, rule.Problem)
	}
	all, repository := membersOf(c.in, c.rule, c.use), imagename.Repository(c.use.image())
	reached := filter(all, func(m member) bool { return pushes.IsForNamespace(c.push, m.decided.GetSubject().GetNamespace()) })
	if len(reached) > 0 {
		return c.byMembers(there, name, reached)
	}
	wait := failing("it waits for %s, which has no workload that uses %s", name, repository)
	if len(c.push.GetOnlyNamespaces()) == 0 {
		return wait
	}
	// Another token's push may bring the same build through the stage. Whoever pushed is told nothing of those workloads.
	message := wait.message + " in the namespaces that this push is for, so another push has to bring the same build " +
		"through that stage and its soak first"
	if len(all) > 0 {
		wait = c.byMembers(there, name, all)
	}
	if wait != nil {
		wait.message = message
	}
	return wait
}

// byMembers returns nil if the workloads of a stage let the push go.
func (c stageCheck) byMembers(there *view.Cluster, name string, members []member) *stageWait {
	members = addressedBy(c.push, members)
	// The stored cases are cheap to read, and while the stage is at work they tell enough.
	wait := cmp.Or(c.byFailures(members), c.byStandings(members))
	if wait == nil {
		wait = c.byPods(there, members)
	}
	if wait != nil {
		wait.message = "it waits for " + name + ", where " + wait.message
	}
	return wait
}

// whyUnseen says why the facts of a stage's cluster may be out of date, or returns "".
func whyUnseen(there *view.Cluster) string {
	switch {
	case there.Presence != view.Heard:
		return "its cluster is silent"
	case !there.Follows(kinds.BuiltIn...) || !there.Follows(RuleKind) || len(there.AwaitedWorkloads()) > 0:
		return "its watcher is not following its cluster"
	default:
		return ""
	}
}

// isAboutPush reports whether a member's cause is the push's build.
func (c stageCheck) isAboutPush(m member) bool {
	isVoidFailure := m.standing.GetResult() == ledger.Failed && c.isForcedSince(m.track.GetPush())
	return isSameBuild(c.push, m.track.GetPush()) && !isVoidFailure
}

// isForcedSince reports whether the push asks anew, whatever came of an earlier one of the same build.
func (c stageCheck) isForcedSince(earlier *pb.Push) bool {
	return c.push.GetForce() && newer(c.push, earlier)
}

// byFailures says in which member the push's build has failed, whatever that member has gone on to, or returns nil.
func (c stageCheck) byFailures(members []member) *stageWait {
	for _, m := range members {
		for _, failed := range m.decided.GetRefresh().GetFailedBuilds() {
			if isSameBuild(c.push, failed.GetPush()) && !c.isForcedSince(failed.GetPush()) {
				return failing("it has failed in %s: %s", m.name(), failed.GetWhy())
			}
		}
	}
	return nil
}

// byStandings says which member has failed on the push, or else which is still at work on it, or returns nil.
func (c stageCheck) byStandings(members []member) (wait *stageWait) {
	for _, m := range filter(members, c.isAboutPush) {
		verdict, shown := ledger.VerdictOf(m.standing), readStanding(m.standing)
		switch rollback := m.track.GetPush().GetRollback(); {
		case rollback != nil:
			return failing("it has failed in %s: %.300s", m.name(), rollback.GetWhy())
		case verdict.Result == ledger.Failed:
			return failing("it has failed in %s: %.300s", m.name(), verdict.Message)
		case verdict.Result == ledger.Waiting || shown.awaitsStage:
			wait = cmp.Or(wait, awaiting("%s has yet to be ready on it", m.name()))
		}
	}
	return wait
}

// byPods says which member is not ready on the push, or has not been for the soak, or returns nil.
func (c stageCheck) byPods(there *view.Cluster, members []member) *stageWait {
	var readySince time.Time
	hasPods := false
	c.out.Case.StagedByPods = true
	for _, m := range c.onePerTag(members) {
		w := gather(there, m.decided.GetKey().GetUid(), m.decided)
		if w.isGone() || w.startsRuns() || w.spec() != nil && w.wantedPods(0) == 0 {
			continue
		}
		hasPods = true
		if obstacle := c.whyNotReady(w, m); obstacle != nil {
			wakeWhenAvailable(w, c.out, there.Skew)
			return obstacle
		}
		for _, pod := range w.Pods {
			// Kubernetes rounds the time of readiness down to the second.
			readySince = later(readySince, cmp.Or(pod.GetReadySince(), pod.GetCreated()).AsTime().Add(time.Second))
		}
	}
	if !hasPods {
		return failing("no workload that uses %s has any pods", imagename.Repository(c.use.image()))
	}
	return c.soak(there, readySince)
}

// onePerTag keeps one of the two members that the same containers may be: that which has the push, if either does.
func (c stageCheck) onePerTag(members []member) (kept []member) {
	type containers struct {
		decided *pb.Case
		tag     string
	}
	position := map[containers]int{}
	for _, m := range members {
		i, isSeen := position[containers{m.decided, m.tag()}]
		switch {
		case !isSeen:
			position[containers{m.decided, m.tag()}] = len(kept)
			kept = append(kept, m)
		case c.isAboutPush(m) && (!c.isAboutPush(kept[i]) || newer(m.track.GetPush(), kept[i].track.GetPush())):
			kept[i] = m
		}
	}
	return kept
}

// whyNotReady says that a member's pods are not all available on the push's build, or returns nil.
func (c stageCheck) whyNotReady(w *Workload, m member) *stageWait {
	u, build := useOf(w.optIn().uses(), m.track), c.push
	verdict, shown := ledger.VerdictOf(m.standing), readStanding(m.standing)
	if u == nil {
		return awaiting("%s does not run it yet", m.name())
	}
	// Where a node tells no digest, as of a volume, the member's own verdict has to do.
	isVouchedFor := false
	if c.isAboutPush(m) {
		build = m.track.GetPush()
		hasItsTag := u.tag() == imagename.BareTag(build.GetImage())
		isVouchedFor = hasItsTag && (verdict.Result == ledger.Done || c.push.GetDigest() == "" && shown.noPodStale)
	}
	_, complete := w.tally(u, build)
	isProven := len(u.pods) > 0 && !slices.ContainsFunc(u.pods, func(pod podUse) bool { return !provablyHas(pod, build) })
	switch {
	case !isProven && !isVouchedFor:
		return c.whyNotRun(u, m)
	case !complete || len(u.pods) == 0:
		return awaiting("%s is not ready on it%s", m.name(), w.nameUnavailable(w.Pods))
	case m.decided.GetRefresh().GetAttempt() != nil:
		return awaiting("%s is in the middle of a refresh", m.name())
	default:
		return nil
	}
}

// whyNotRun is for a member whose pods lack the push's build. That is a failure if Sexton will not bring it in. A member that
// does not follow versions may yet get it from Git or from a person.
func (c stageCheck) whyNotRun(u *use, m member) *stageWait {
	var never *ledger.Verdict
	shown := readStanding(m.standing)
	switch {
	case c.isAboutPush(m):
		if m.standing.GetResult() != ledger.Done && !shown.noPodStale && !shown.superseded {
			never = ledger.VerdictOf(m.standing)
		}
	case u.useKind == ofVersions && u.tag() != imagename.BareTag(c.push.GetImage()):
		never = c.whyNotTaken(u, m)
	}
	if never != nil {
		return failing("%s does not get it (%s: %.300s)", m.name(), never.Reason, never.Message)
	}
	return awaiting("%s does not run it yet", m.name())
}

// whyNotTaken says why a member that follows versions will not move to the push's tag, or returns nil.
func (c stageCheck) whyNotTaken(u *use, m member) *ledger.Verdict {
	switch {
	case u.follow.unusable != nil:
		return u.follow.unusable
	case u.poll == 0 && !pushes.TakenAt(c.push).After(m.track.GetFollowing().GetSince().AsTime()):
		return ledger.Say(ledger.Skipped, ledger.OptedInAfterPush, "it has opted in, or been given another tag, since the push")
	default:
		return notFollowed(u, c.push)
	}
}

// soak says that a stage has not been seen to be ready for long enough, or returns nil. The time is on its cluster's clock.
func (c stageCheck) soak(there *view.Cluster, readySince time.Time) *stageWait {
	until := readySince.Add(c.rule.Stage.Soak)
	soaking := awaiting("it is ready, and has to stay so until %s", until.UTC().Format(time.RFC3339))
	hasSoak, now := c.rule.Stage.Soak > 0, c.in.clock.now
	// Facts stand still if their watcher has just died, or if their API server hangs.
	switch {
	case hasSoak && c.out.waitsUntil(until.Add(there.Skew)):
		return soaking
	case there.Reached.IsZero():
		return nil
	case now.Sub(there.Reached) > longestUnanswered:
		c.out.Wake(now.Add(outageWait))
		return awaiting("it was ready, but the API server has stopped answering")
	case hasSoak && there.Reached.Before(until.Add(there.Skew)):
		c.out.Wake(now.Add(answerWait))
		return soaking
	default:
		return nil
	}
}
