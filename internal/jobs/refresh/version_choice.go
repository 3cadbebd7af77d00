package refresh

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A track of versions chooses anew in each decision, among all tags that have come since it began to follow them. So the order in
// which their pushes arrive does not matter.

// candidate is a tag that a track may move to.
type candidate struct {
	// image is fully qualified.
	image string
	// push is nil for a tag that a poll has found.
	push *pb.Push
	// announced is when the tag was pushed, by its sender's word. taken is when Sexton heard of that.
	announced, taken time.Time
}

func (c candidate) tag() string { return imagename.BareTag(c.image) }

func compareDates(a, b candidate) int {
	return cmp.Or(a.announced.Compare(b.announced), a.taken.Compare(b.taken))
}

// dated returns a candidate for a push. A repeat moves a push's date forward, and that must not make it the last.
func dated(push *pb.Push) candidate {
	c := candidate{image: push.GetImage(), push: push, announced: pushes.TakenAt(push), taken: pushes.TakenAt(push)}
	if push.GetDated() != nil && !push.GetForce() {
		c.announced = earlier(c.announced, push.GetDated().AsTime())
	}
	return c
}

// choose returns the push that the track should follow in place of its own, or nil if it should keep that.
func (f versionFollower) choose() *pb.Push {
	t, candidates := f.track, f.candidates()
	if len(candidates) == 0 && t.state == Refreshed && !t.isDatedAhead(pushes.TakenAt(t.Push)) {
		t.ignoreUpTo(pushes.TakenAt(t.Push).Add(-gatewayLag)) // That keeps the pushes few which each decision has to look at.
	}
	for i, c := range f.stageFirst(candidates) {
		isCausesTag := t.state != Idle && c.tag() == imagename.BareTag(t.Push.GetImage())
		if isCausesTag && (c.push == nil || !t.isOtherBuild(c.push)) {
			if t.wantsCause() {
				return nil
			}
			continue
		}
		switch push, isAwaited := f.confirm(c, i == 0); {
		case isAwaited:
			return nil
		case push != nil && (!isCausesTag || t.isOtherBuild(push)):
			return push
		}
	}
	return nil
}

// candidates returns the tags that the track may move to, the best first.
func (f versionFollower) candidates() []candidate {
	t, u := f.track, f.track.use
	all := f.announced()
	if t.changesTag() && t.wantsCause() {
		all = append(all, dated(t.Push))
	}
	all = append(all, f.listed(all)...)
	order := func(a, b candidate) int {
		if a.tag() == b.tag() {
			return compareDates(a, b)
		}
		return versions.Prefer(u.follow.policy, u.tag(), a.tag(), b.tag())
	}
	if u.follow.policy.Order() != versions.Highest {
		order = compareDates
		all = f.afterPresent(all)
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Or(order(b, a), cmp.Compare(b.image, a.image)) })
	return all
}

// announcedTags returns the repository's tags that have been announced for the workload, under all of its names.
func (f versionFollower) announcedTags() iter.Seq[*pb.Tag] {
	return func(yield func(*pb.Tag) bool) {
		for _, name := range withSynonyms(f.track.use.names...) {
			for tag := range f.in.cluster.TagsOf(imagename.Repository(name), f.in.Ref.GetNamespace()) {
				if !yield(tag) {
					return
				}
			}
		}
	}
}

// announced returns a candidate for each tag that has been pushed since the track began to follow, and that it may move to.
func (f versionFollower) announced() (all []candidate) {
	t, since := f.track, f.memory().GetSince().AsTime()
	// A namespace's own polls leave nothing in the common records.
	images := []string{t.use.image()}
	if t.state != Idle {
		images = append(images, t.Push.GetImage())
	}
	for tag := range f.announcedTags() {
		if pushes.Newest(tag).AsTime().After(since) {
			images = append(images, tag.GetImage())
		}
	}
	slices.Sort(images)
	for _, image := range slices.Compact(images) {
		if c, isAnnounced := f.lastAnnouncement(image); isAnnounced && t.isNew(c.taken) && f.mayTake(c) {
			all = append(all, c)
		}
	}
	return all
}

// lastAnnouncement returns a tag's current push, with the dates of its last that shows it to have moved. A first poll does not.
func (f versionFollower) lastAnnouncement(image string) (_ candidate, found bool) {
	tag, cluster := f.registry().tag(image), f.in.cluster.Name
	for _, push := range slices.Backward(tag.GetPushes()) {
		if pushes.Covers(push, cluster) && push.GetRepeats() == "" && !push.GetBaseline() {
			c := dated(push)
			c.push = pushes.Current(tag, cluster)
			return c, true
		}
	}
	return candidate{}, false
}

// mayTake reports whether the policy allows a candidate. The present tag counts only while the move to it is unfinished.
func (f versionFollower) mayTake(c candidate) bool {
	u := f.track.use
	if c.tag() != u.tag() {
		return u.whyNotFollow(c.image) == ""
	}
	moved := f.past.writes.moveTo(u)
	return moved != nil && !moved.GetFinished() && !covers(moved, c.push)
}

// afterPresent drops the candidates that were pushed before the present tag, as a late delivery was.
func (f versionFollower) afterPresent(all []candidate) []candidate {
	u := f.track.use
	for _, name := range withSynonyms(u.names...) {
		if present, isAnnounced := f.lastAnnouncement(name); isAnnounced && !f.track.isDatedAhead(present.taken) {
			all = filter(all, func(c candidate) bool { return c.tag() == u.tag() || compareDates(c, present) > 0 })
		}
	}
	return all
}

// stageFirst puts the best candidate first that an earlier stage has. So a version that has been through that stage is not kept
// waiting by a later one which has been rolled back there, or has yet to get there.
func (f versionFollower) stageFirst(candidates []candidate) []candidate {
	t := f.track
	if len(candidates) < 2 || !t.use.hasStage() {
		return candidates
	}
	staged := f.tagsInStages()
	if t.state.isRunning() { // It has been through, or an operator has let it past.
		staged = append(staged, imagename.BareTag(t.Push.GetImage()))
	}
	i := slices.IndexFunc(candidates, func(c candidate) bool { return slices.Contains(staged, c.tag()) && c.tag() != t.use.tag() })
	if i <= 0 {
		return candidates
	}
	return slices.Concat(candidates[i:i+1], candidates[:i], candidates[i+1:])
}

// tagsInStages returns the bare tags that the workloads of the track's earlier stages have.
func (f versionFollower) tagsInStages() (tags []string) {
	for _, rule := range f.track.use.stagedRules() {
		f.out.consultsStage(f.track.use)
		for _, m := range membersOf(f.in, rule, f.track.use) {
			tags = append(tags, m.tag())
		}
	}
	return tags
}

// confirm returns a candidate's push if the registry lets that be written. Otherwise it reports whether the registry has yet to
// answer. A candidate that it does not confirm is passed over, so that a mistyped tag keeps no real one waiting.
func (f versionFollower) confirm(c candidate, isBest bool) (_ *pb.Push, isAwaited bool) {
	if c.push == nil {
		return f.confirmListed(c)
	}
	r := f.registry()
	if !r.isAsked() || c.push.GetLocal() {
		return c.push, false
	}
	tag := r.tag(c.image)
	if !pushes.LookedUp(tag, c.push) {
		r.watch(&pb.TagWatch{Image: c.image})
		return nil, true
	}
	doubt := whyUnconfirmed(tag, c.push)
	if doubt == nil {
		return c.push, false
	}
	if memory := f.memory(); c.push.GetReceived().AsTime().After(memory.GetUnconfirmed().AsTime()) {
		memory.Unconfirmed = c.push.GetReceived()
		f.out.record(c.push, f.track.use.ruleKeys(), doubt)
	}
	f.askAgain(c, isBest && !tag.GetLookUp().GetMissing() && c.push.GetDigest() == "")
	if earlier := r.confirmedBefore(c.push, tag); earlier != nil && f.track.isNew(pushes.TakenAt(earlier)) {
		return earlier, false
	}
	return nil, false
}

// askAgain has an unconfirmed tag looked up for a while, since its registry may lag or be down, or with untilAnswered for good.
func (f versionFollower) askAgain(c candidate, untilAnswered bool) {
	watch := &pb.TagWatch{Image: c.image, Poll: c.push.GetDigest() == ""}
	switch {
	case f.out.waitsUntil(c.taken.Add(pushes.RegistryLag)):
		watch.Every = durationpb.New(recheckEvery)
	case f.out.waitsUntil(c.taken.Add(retryFor)):
		watch.Every = durationpb.New(retryEvery)
	case untilAnswered:
		watch.Every = durationpb.New(retryFor)
	default:
		return
	}
	f.registry().watch(watch)
}

// whyUnconfirmed says why a push's tag is not written after what its look-up has found, or returns nil. If the registry gives no
// answer, a digest is the sender's proof that there was a push.
func whyUnconfirmed(tag *pb.Tag, push *pb.Push) *ledger.Verdict {
	switch found := tag.GetLookUp(); {
	case found.GetMissing():
		return TagNotFound(push)
	case pushes.Refuted(tag, push):
		return TagMoved(push, found.GetDigest())
	case push.GetDigest() == "":
		return ledger.Say(ledger.Skipped, ledger.DigestUnknown,
			"%s is not written until its registry answers, or it is announced with its digest: %s", push.GetImage(), found.GetProblem())
	default:
		return nil
	}
}

// TagNotFound is the verdict on a move to a tag that the registry does not have.
func TagNotFound(push *pb.Push) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.TagNotFound,
		"the registry does not have %s, so it is not written; push it, and announce it again with --force", push.GetImage())
}
