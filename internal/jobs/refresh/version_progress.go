package refresh

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// byVersions says how a workload that follows the versions of a push's repository stands with that. It returns no verdict if
// the workload does not, or if the push is for the track of a tag that it has.
func (p pushProgress) byVersions(cluster *view.Cluster) (status string, verdict *ledger.Verdict) {
	isConcerned := func(u *use) bool { return u.useKind == ofVersions && u.isOfRepository(p.push.GetImage()) }
	if !slices.ContainsFunc(p.w.optIn().uses(), isConcerned) {
		return "", nil
	}
	ahead, whyNot := newPreview(cluster, p.w.Ref.GetUid())
	if whyNot != nil {
		return "", nil
	}
	movers := filter(ahead.tracks, func(t *track) bool { return isConcerned(t.use) })
	tag := imagename.BareTag(p.push.GetImage())
	isItsCause := func(t *track) bool { return imagename.BareTag(t.Push.GetImage()) == tag && !t.isOtherBuild(p.push) }
	if t := firstOf(movers, isItsCause); t != nil {
		return p.byMove(t)
	}
	if t := firstOf(movers, func(t *track) bool { return t.use.tag() == tag }); t != nil {
		return p.byPresentTag(t, ahead.writes.moveTo(t.use))
	}
	if p.use != nil && p.use.optedIn {
		return "", nil
	}
	for _, t := range movers {
		if status, verdict = p.asCandidate(ahead, t); status != pushes.Ignored {
			break
		}
	}
	return status, verdict
}

// byMove is for a track whose cause has the pushed tag.
func (p pushProgress) byMove(t *track) (status string, verdict *ledger.Verdict) {
	p.use = t.use
	verdict, shown := ledger.VerdictOf(t.standing), readStanding(t.standing)
	switch {
	case !shown.assessed:
		return pushes.Pending, notDecided
	case p.nobodyAsked():
		return pushes.Ignored, verdict
	case p.push.GetDigest() != "" && !hasDigest(t.Push, p.push.GetDigest()):
		return pushes.Failed, pushedAgain(t.Push)
	case t.changesTag() && shown.noPodStale: // Somebody else had set the tag, and has set another since.
		return pushes.Failed, setByHand(t)
	default:
		return p.byVerdict(t.Track, verdict, shown)
	}
}

// byPresentTag is for a track whose containers have the pushed tag. The write is nil unless a move has given them that.
func (p pushProgress) byPresentTag(t *track, moved *pb.Write) (status string, verdict *ledger.Verdict) {
	isCovered := moved != nil && covers(moved, p.push)
	switch {
	case isCovered && p.w.startsRuns():
		return pushes.Ready, p.w.nextRunVerdict(p.push)
	case isCovered:
		p.use = t.use
		current := ledger.Say(ledger.Skipped, ledger.AlreadyCurrent, "it has that tag")
		push := proto.CloneOf(p.push)
		push.Move = moved.GetPush().GetMove()
		return p.byVerdict(&pb.Track{Push: push}, current, standingFacts{noPodStale: true})
	case moved != nil && !moved.GetFinished():
		return pushes.Pending, awaitsEarlier(t.Push)
	default:
		return "", nil
	}
}

// asCandidate says why a push is not a track's cause.
func (p pushProgress) asCandidate(ahead *preview, t *track) (status string, verdict *ledger.Verdict) {
	if unusable := t.use.follow.unusable; unusable != nil {
		return pushes.Failed, unusable
	}
	if why := notFollowed(t.use, p.push); why != nil {
		return pushes.Ignored, why
	}
	in, tag := ahead.in, tagOf(ahead.in.cluster, p.w, p.push.GetImage())
	if doubt := whyUnconfirmed(tag, p.push); doubt != nil && in.cluster.View.LookUps && !p.push.GetLocal() && pushes.LookedUp(tag, p.push) {
		return pushes.Failed, doubt
	}
	candidates := versionFollower{in: in, out: ahead.out, past: ahead.history(in), track: t}.candidates()
	rank := slices.IndexFunc(candidates, func(c candidate) bool { return c.tag() == imagename.BareTag(p.push.GetImage()) })
	causesRank := slices.IndexFunc(candidates, func(c candidate) bool { return c.image == t.Push.GetImage() })
	switch stage := newConsent(in, ahead.out, ahead.memory).stageObjection(tentative(t, p.push)); {
	case rank < 0:
		return pushes.Failed, cameTooEarly(t, p.push)
	case causesRank >= 0 && causesRank < rank:
		return pushes.Failed, supersededBy(t.Push)
	case stage != nil && stage.hasFailed:
		return pushes.Failed, stage.question()
	case t.last.waits:
		return pushes.Pending, awaitsEarlier(t.Push)
	default:
		return pushes.Pending, notDecided
	}
}

// cameTooEarly is the verdict on a push that a track's policy allows, and that is no candidate.
func cameTooEarly(t *track, push *pb.Push) *ledger.Verdict {
	if precedesOptIn(push, t) {
		return ledger.Say(ledger.Skipped, ledger.OptedInAfterPush,
			"the push came before the workload opted in; announce it again with --force")
	}
	return ledger.Say(ledger.Skipped, ledger.Superseded,
		"it is on %s, and another push, a person or an edit of its policy has come since this push; announce it again with --force",
		t.use.tag())
}
