package refresh

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file lets `plan`, `backtest` and `why` look further ahead than the next command.

// preview is the beginning of a decision that is never stored. Its tracks have their causes, but have not advanced.
type preview struct {
	in  *input
	out *output
	*memory
}

// newPreview returns either a preview, or an entry that says why this planner will not refresh the workload.
func newPreview(cluster *view.Cluster, uid string) (_ *preview, whyNot *pb.Entry) {
	stored := cluster.Case(caseKey(uid))
	if isOfLaterRelease(stored) {
		return nil, laterReleaseEntry(stored)
	}
	w := gather(cluster, uid, stored)
	if w == nil || w.isGone() {
		return nil, notOptedInEntry(cluster.Object(uid))
	}
	in := newInput(cluster, w, cluster.View.Now)
	out := newOutput(in)
	memory := load(in, out)
	followCauses(in, out, memory)
	return &preview{in: in, out: out, memory: memory}, nil
}

// Intended returns all that a workload's rollout has yet to write, if one is under way and nothing holds it.
func Intended(cluster *view.Cluster, uid string) (actions []*pb.Entry) {
	p, whyNot := newPreview(cluster, uid)
	if whyNot != nil || isWritten(p.progress) {
		return nil
	}
	running := running(p.tracks)
	consent := newConsent(p.in, p.out, p.memory)
	if len(running) == 0 || slices.ContainsFunc(running, func(t *track) bool { return consent.hold(t) != nil }) {
		return nil
	}
	method := sharedMethod(running)
	targets := []*pb.Ref{p.in.Ref}
	if !method.writesTemplate {
		targets = refsOf(newReplacement(p.in, p.out, p.progress, running).old)
	}
	lead := newest(running)
	for _, target := range targets {
		actions = append(actions, p.out.recordAction(lead.Push, lead.standing.GetRules(), method.action, target, method.wouldBe(lead)))
	}
	return actions
}

// Outlook says what the next push of each of a workload's images would do, and the next change of its sources.
func Outlook(cluster *view.Cluster, uid string) (entries []*pb.Entry) {
	p, whyNot := newPreview(cluster, uid)
	if whyNot != nil {
		return append([]*pb.Entry{whyNot}, pinsLeftBehind(cluster.Object(uid), nil)...)
	}
	entries = p.failingLookUps()
	for _, notice := range noticesOf(p.in, p.tracks) {
		entries = append(entries, p.out.record(nil, nil, notice))
	}
	for _, u := range p.in.optIn().uses() {
		if u.follow.unusable == nil { // A notice has told of that.
			entries = append(entries, p.outlookOf(u))
		}
		if pull := describeHeldPull(u); pull != "" && u.optedIn {
			entries = append(entries, p.out.record(nil, nil, ledger.Say(ledger.Skipped, ledger.PullsHeldImage, "%s", pull)))
		}
	}
	for _, container := range p.in.spec().GetContainers() {
		if container.GetDigest() != "" && !container.GetPinnedBySexton() {
			pinned := ledger.Say(ledger.Skipped, ledger.PinnedByUser,
				"container %s names a digest that Sexton did not write", container.GetName())
			entries = append(entries, p.out.record(nil, nil, pinned))
		}
	}
	return append(entries, pinsLeftBehind(p.in.Object, p.in.optIn().uses())...)
}

// pinsLeftBehind returns an entry for each container that Sexton has pinned, and no longer refreshes.
func pinsLeftBehind(workload *pb.Object, uses []*use) (entries []*pb.Entry) {
	for _, container := range workload.GetWorkload().GetContainers() {
		isFollowed := slices.ContainsFunc(uses, func(u *use) bool { return u.optedIn && slices.Contains(u.template, container) })
		if isFollowed || !container.GetPinnedBySexton() && !hasAdmissionPin(container) {
			continue
		}
		entries = append(entries, &pb.Entry{
			Action: ledger.Refresh, Target: workload.GetRef(), Result: ledger.Skipped, Reason: ledger.PinnedBySexton,
			Message: fmt.Sprintf("container %s is still pinned to %s, even if it always pulls; `sexton unpin` ends that",
				container.GetName(), imagename.Short(cmp.Or(container.GetDigest(), container.GetAdmissionDigest()))),
		})
	}
	return entries
}

func notOptedInEntry(object *pb.Object) *pb.Entry {
	message := notOptedIn.Message
	if isNever(refreshValue(object.GetAnnotations())) {
		message = "it opts out with " + annotation.Refresh + "=never, as an annotation or a label"
	}
	return &pb.Entry{Action: ledger.Refresh, Target: object.GetRef(), Result: ledger.Skipped, Reason: ledger.NotOptedIn, Message: message}
}

func laterReleaseEntry(stored *pb.Case) *pb.Entry {
	const message = "its refresh is in a state that only a later release of Sexton knows, and stands still until that release runs again"
	return &pb.Entry{Action: ledger.Refresh, Target: stored.GetSubject(), Result: ledger.Held, Reason: ledger.Internal, Message: message}
}

func (p *preview) outlookOf(u *use) *pb.Entry {
	if !u.optedIn {
		return p.out.record(nil, nil, u.trigger.outlook(p.in, u, ""))
	}
	method, skip := chooseMethod(p.in.Workload, u, &pb.Push{Digest: anyDigest})
	if skip = cmp.Or(skip, u.whyNeverMoves()); skip != nil {
		return p.out.record(nil, u.ruleKeys(), skip)
	}
	action := method.action + method.place(u.atAdmission) + describeStages(p.in, u) + describeOnStall(u)
	if hold := cmp.Or(p.in.Hold(u.commonRules()), p.in.NeedsApproval(u.commonRules())); hold != nil {
		action += ", but " + hold.Message
	}
	return p.out.record(nil, u.ruleKeys(), u.trigger.outlook(p.in, u, action))
}

// Reloaded names the workloads that follow the changes of a ConfigMap or a Secret, sorted.
func Reloaded(cluster *view.Cluster, source *pb.Object) (workloads []string) {
	if source.GetContents() == nil {
		return nil
	}
	ref := source.GetRef()
	name := kinds.Source(ref.GetKind(), ref.GetNamespace(), ref.GetName())
	follows := func(t *track) bool { return t.GetSources()[name] != nil }
	check := func(uid string) {
		p, whyNot := newPreview(cluster, uid)
		if whyNot == nil && p.in.optIn().reloadsFor(source) && slices.ContainsFunc(p.tracks, follows) {
			workloads = append(workloads, p.in.optIn().withKeys(ledger.Describe(p.in.Ref), p.in.optIn().presentKeyChoice(), source))
		}
	}
	affected{cluster, check}.byObject(source)
	slices.Sort(workloads)
	return slices.Compact(workloads)
}
