package refresh

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// recheckEvery is how often a registry that contradicts a push is asked again, while it may merely lag.
	recheckEvery = 3 * time.Second
	// retryEvery is how often a digest that a pin lacks is asked for, and retryFor is for how long.
	retryEvery = 15 * time.Second
	retryFor   = 10 * time.Minute
	// retryPollEvery is how often a poll that fails is repeated, however long its interval is.
	retryPollEvery = 2 * time.Minute
)

// registry asks the registries about tags, and reads their answers. A policy does no I/O, so a case lists the tags that
// it wants looked up. The planner stores an answer, or that there was none, in the tag's record.
type registry struct {
	in  *input
	out *output
}

// isAsked is false if the planner runs with --registry-lookups=false.
func (r registry) isAsked() bool { return r.in.cluster.View.LookUps }

func (r registry) tag(name string) *pb.Tag { return tagOf(r.in.cluster, r.in.Workload, name) }

// watch asks the planner to look a tag up for the workload, with its pull secrets if it has any.
func (r registry) watch(watch *pb.TagWatch) {
	watch.Image = recordOf(r.in.cluster, r.in.Workload, watch.GetImage()).Name()
	watch.PullSecrets = pullSecretsOf(r.in.cluster, r.in.Workload)
	r.out.watch(watch)
}

// vet returns the push that a track should follow in place of the one that it has, or nil if it should keep its own.
// That is the tag's current push, unless the registry has yet to be asked about it, or contradicts it.
func (r registry) vet(t *track, push *pb.Push) *pb.Push {
	if !r.isAsked() || push.GetLocal() || precedesOptIn(push, t) {
		return push
	}
	if findsSettledAgain(push, t) || t.state.isRunning() && tellsNothingNew(push, t.Push) {
		return nil
	}
	// Without a pin, a late delivery costs a needless restart and no rollback, so most such pushes do not wait for the registry.
	tag := r.tag(push.GetImage())
	mustAgree := wouldPin(r.in.Workload, t.use, push) || pushes.Suspect(tag, push)
	switch {
	case push.GetDigest() != "" && !mustAgree:
		return push
	case !pushes.LookedUp(tag, push):
		r.watch(&pb.TagWatch{Image: push.GetImage()})
		return nil
	case !mustAgree || !pushes.Refuted(tag, push):
		return push
	}
	if isRecorded := proto.Equal(t.GetRefused(), push.GetReceived()); !isRecorded {
		t.Refused = push.GetReceived()
		r.out.record(push, t.use.ruleKeys(), TagMoved(push, tag.GetLookUp().GetDigest()))
	}
	r.watchFor(pushes.RegistryLag, push, &pb.TagWatch{Every: durationpb.New(recheckEvery)})
	return r.confirmedBefore(push, tag)
}

// confirmedBefore returns the push that the registry confirms, if it was received before a late delivery, or else nil.
// The track may not have seen it yet.
func (r registry) confirmedBefore(late *pb.Push, tag *pb.Tag) *pb.Push {
	for _, push := range slices.Backward(tag.GetPushes()) {
		counts := push.GetRepeats() == "" && !push.GetLocal() && pushes.Covers(push, r.in.cluster.Name)
		if counts && newer(late, push) && pushes.Names(tag.GetLookUp(), push.GetDigest()) {
			return push
		}
	}
	return nil
}

// tellsNothingNew reports whether a push is likely to be about the image that another is bringing in already.
func tellsNothingNew(push, underWay *pb.Push) bool {
	if underWay.GetDigest() == "" {
		return push.GetSender() == pushes.Poller
	}
	return push.GetDigest() == underWay.GetDigest() && !push.GetForce() && !underWay.GetLocal()
}

// findsSettledAgain reports whether a poll has only found the build that the track is done with, as by a rejection or a
// rollback. It may, since a workload that gains or loses its pull secrets goes by another record of the tag.
func findsSettledAgain(push *pb.Push, t *track) bool {
	isOfOtherRecord := push.GetBaseline() || push.GetNamespace() != t.Push.GetNamespace()
	isSettled := t.last.refused || t.state.isSettled() && isOfOtherRecord
	return isSettled && push.GetSender() == pushes.Poller && push.GetDigest() == t.Push.GetDigest()
}

// TagMoved is the verdict on a push for whose tag the registry has another digest.
func TagMoved(push *pb.Push, digest string) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.TagMoved, "the push was of %s, but the registry has %s under that tag",
		describeCause(push), imagename.Short(digest))
}

// recheckPin asks again about a pin that the restarter refuses. It returns the verdict once the registry has had the
// time to catch up and still contradicts the pin, and nil until then.
func (r registry) recheckPin(t *track) *ledger.Verdict {
	r.watch(&pb.TagWatch{Image: t.Push.GetImage(), Every: durationpb.New(recheckEvery)})
	tag := r.tag(t.Push.GetImage())
	switch {
	case r.out.waitsUntil(t.seenAt().Add(pushes.RegistryLag)):
		return nil
	case t.method() == bySetImage && tag.GetLookUp().GetMissing():
		return TagNotFound(t.Push)
	case pushes.Refuted(tag, t.Push):
		return TagMoved(t.Push, tag.GetLookUp().GetDigest())
	default:
		return nil
	}
}

// consult adds to a track's push what the registry has said since, and asks for what is still to be learned. It reports
// whether a push from before the opt-in is also what the workload's first poll found.
func (r registry) consult(t *track, pinContradicted bool) (isFirstPoll bool) {
	if !r.isAsked() {
		return false
	}
	tag := r.tag(cmp.Or(t.Push.GetImage(), t.use.image()))
	takeIndexDigest(t, tag.GetLookUp(), pinContradicted)
	r.takeComparisons(t)
	r.askAboutLate(t)
	r.pollForDigest(t, tag)
	if r.awaitsChildren(t) && !t.state.isSettled() && !precedesOptIn(t.Push, t) {
		r.watch(&pb.TagWatch{Image: tag.GetImage()})
	}
	r.reportPollTypo(t)
	return r.poll(t, tag.GetLookUp())
}

// takeIndexDigest gives a track's push the digest of the tag's index, and those of its platforms. A sender may announce
// one platform's digest, and to pin that would break the nodes of the others.
func takeIndexDigest(t *track, found *pb.LookUp, pinContradicted bool) {
	pinIsOut := t.pinsDigest() && t.state != Open && !pinContradicted
	if pinIsOut && found.GetDigest() != t.Push.GetDigest() {
		return
	}
	if pinnable(t.Push) && pushes.Names(found, t.Push.GetDigest()) {
		t.Push.Digest = found.GetDigest()
		t.Push.Children = found.GetChildren()
	}
}

// poll has the track's tag polled, if its terms ask for that. Its result is that of consult.
func (r registry) poll(t *track, found *pb.LookUp) (isFirstPoll bool) {
	if t.use.poll == 0 {
		return false
	}
	watch := &pb.TagWatch{Image: t.use.image(), Every: durationpb.New(t.use.poll), Poll: true}
	if t.state != Idle && precedesOptIn(t.Push, t) {
		// The push is no cause for this workload, but its own first poll is a baseline like any other.
		polledSinceOptIn := found.GetTime().AsTime().After(t.GetOptedIn().AsTime())
		watch.Renew = !polledSinceOptIn
		isFirstPoll = polledSinceOptIn && pushes.Names(found, t.Push.GetDigest())
	}
	r.watch(watch)
	// What a poll without pull secrets finds is for the whole cluster, and a team's push must not take that from the others.
	if len(watch.GetPullSecrets()) == 0 && watch.GetImage() != t.use.image() {
		r.out.watch(&pb.TagWatch{Image: t.use.image(), Every: watch.GetEvery(), Poll: true})
	}
	return isFirstPoll
}

// askAboutLate has the registry asked about a delivery that was ignored for its date, since a clock may be to blame.
func (r registry) askAboutLate(t *track) {
	for _, name := range withSynonyms(t.use.names...) {
		late := r.tag(name).GetLate()
		if late != nil && pushes.Covers(late, r.in.cluster.Name) && !precedesOptIn(late, t) {
			r.watch(&pb.TagWatch{Image: name})
		}
	}
}

// pollForDigest polls for a while after a push without a digest, if the look-up may have missed what was pushed.
func (r registry) pollForDigest(t *track, tag *pb.Tag) {
	if t.state == Idle || t.Push.GetLocal() {
		return
	}
	if all := tag.GetPushes(); len(all) > 0 {
		// A registry that lags answers with the former digest, so that the push seems to change nothing.
		last := all[len(all)-1]
		ledToNothing := last.GetRepeats() != "" || t.state == Open
		if last.GetFilled() && ledToNothing && pushes.Covers(last, r.in.cluster.Name) {
			r.watchFor(pushes.RegistryLag, last, &pb.TagWatch{Every: durationpb.New(recheckEvery), Poll: true})
		}
	}
	lookUpFailed := t.Push.GetDigest() == "" && tag.GetLookUp().GetProblem() != ""
	if t.state == Open && lookUpFailed && wouldPin(r.in.Workload, t.use, t.Push) {
		r.watchFor(retryFor, t.Push, &pb.TagWatch{Every: durationpb.New(retryEvery), Poll: true})
	}
}

// awaitsChildren reports whether a digest that differs from the pushed one may yet turn out to be one of its platforms'.
func (r registry) awaitsChildren(t *track) bool {
	tag := r.tag(t.Push.GetImage())
	return r.isAsked() && pinnable(t.Push) && tag != nil && !pushes.LookedUp(tag, t.Push)
}

// watchFor watches a push's tag for a time after the push.
func (r registry) watchFor(span time.Duration, push *pb.Push, watch *pb.TagWatch) {
	if r.out.waitsUntil(pushes.TakenAt(push).Add(span)) {
		watch.Image = push.GetImage()
		r.watch(watch)
	}
}

// explainSkip adds to a skip why the push has no digest, since a failed look-up is the likely cause of the skip.
func (r registry) explainSkip(push *pb.Push, skip *ledger.Verdict) *ledger.Verdict {
	problem := r.tag(push.GetImage()).GetLookUp().GetProblem()
	if problem == "" || push.GetDigest() != "" || isProtection(skip) {
		return skip
	}
	return ledger.Say(skip.Result, skip.Reason, "%s (its digest was not found: %s)", skip.Message, problem)
}

// reportPollTypo records once that the poll annotation cannot be read. Pushes go on as they would without it.
func (r registry) reportPollTypo(t *track) {
	if typo := t.use.pollTypo; typo != "" && typo != t.GetPollTypo() {
		r.out.record(nil, t.use.ruleKeys(), ledger.Say(ledger.Skipped, ledger.InvalidAnnotation,
			"%s is not polled: sexton.dev/poll is %.40q; use a time of at least 1s, such as 5m, or never", t.use.image(), typo))
	}
	t.PollTypo = t.use.pollTypo
}
