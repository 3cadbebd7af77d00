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

// This file holds what the registry's word changes. A policy does no I/O, so a case lists the tags that it wants
// looked up. The planner stores an answer, or that there was none, in the tag's record.

const (
	// recheckEvery is how often a registry that contradicts a push is asked again, while it may merely lag.
	recheckEvery = 3 * time.Second
	// A digest that a pin lacks is asked for this often, and for this long.
	retryEvery, retryFor = 15 * time.Second, 10 * time.Minute
)

// vet returns the push that a track should follow in place of the one that it has. That is the tag's current push,
// unless the registry has yet to be asked about it, or contradicts it. Until then the former goes on.
func (d *decision) vet(t *track, push *pb.Push) *pb.Push {
	tag := d.cluster.View.Tag(push.GetImage())
	if !d.cluster.View.LookUps || push.GetLocal() || optedInAfter(t, push) {
		return push
	}
	if t.Phase == running && tellsNothingNew(push, t.Push) {
		return nil
	}
	// Without a pin, a late delivery costs a needless restart and no rollback, so most such pushes do not wait for the registry.
	mustAgree := d.wouldPin(t.use, push) || pushes.Suspect(tag, push)
	switch {
	case push.GetDigest() != "" && !mustAgree:
		return push
	case !pushes.LookedUp(tag, push):
		d.ask(&pb.TagWatch{Image: push.GetImage()})
		return nil
	case !mustAgree || !pushes.Refuted(tag, push):
		return push
	}
	if !proto.Equal(t.GetRefused(), push.GetReceived()) {
		t.Refused = push.GetReceived()
		refused := &track{Track: &pb.Track{Push: push}, standing: &pb.Standing{Rules: t.use.ruleKeys()}}
		d.record(refused, ledger.Refresh, d.Ref, TagMoved(push, tag.GetLookUp().GetDigest()))
	}
	d.askFor(pushes.RegistryLag, push, &pb.TagWatch{Every: durationpb.New(recheckEvery)})
	// The push that the late one overtook may not have been seen yet.
	for _, earlier := range slices.Backward(tag.GetPushes()) {
		if newer(push, earlier) && earlier.GetRepeats() == "" && !earlier.GetLocal() && pushes.Covers(earlier, d.cluster.Name) &&
			pushes.Names(tag.GetLookUp(), earlier.GetDigest()) {
			return earlier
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

// TagMoved is the verdict on a push for whose tag the registry has another digest.
func TagMoved(push *pb.Push, digest string) *ledger.Verdict {
	return ledger.Say(ledger.Skipped, ledger.TagMoved, "the push was of %s, but the registry has %s under that tag", describePush(push), imagename.Short(digest))
}

// pinIsRefused reports whether the restarter waits because a registry contradicts one of the pins.
func (d *decision) pinIsRefused() bool {
	return d.cluster.Outcome(d.writeCommand().GetId()).GetEntry().GetReason() == ledger.TagMoved
}

// dropMovedPins ends the tracks that the restarter waits for in vain, so that the workload's other images go on.
func (d *decision) dropMovedPins() {
	for _, t := range d.running() {
		if !d.pinIsRefused() || t.GetAction() != ledger.Pin {
			continue
		}
		d.ask(&pb.TagWatch{Image: t.Push.GetImage(), Every: durationpb.New(recheckEvery)})
		if until := t.seenAt().Add(pushes.RegistryLag); d.now.Before(until) {
			d.plan.Wake(until)
		} else if tag := d.cluster.View.Tag(t.Push.GetImage()); pushes.Refuted(tag, t.Push) {
			t.Phase, t.standing.Reason = settled, ""
			d.stand(t, TagMoved(t.Push, tag.GetLookUp().GetDigest()))
		}
	}
}

// consult adds to a track's push what the registry has said since, and asks for what is still to be learned.
func (d *decision) consult(t *track) {
	if !d.cluster.View.LookUps {
		return
	}
	tag := d.cluster.View.Tag(cmp.Or(t.Push.GetImage(), t.GetImage()))
	found := tag.GetLookUp()
	// A sender may announce one platform's digest. Pinning that would break the nodes of the others.
	mayChange := found.GetDigest() == t.Push.GetDigest() || t.GetAction() != ledger.Pin || t.Phase == open || d.pinIsRefused()
	if pinnable(t.Push) && pushes.Names(found, t.Push.GetDigest()) && mayChange {
		t.Push.Digest, t.Push.Children = found.GetDigest(), found.GetChildren()
	}
	d.takeComparisons(t)
	d.askAboutLate(t)
	d.pursueDigest(t, tag)
	if d.awaitsChildren(t) && t.Phase != settled && !optedInAfter(t, t.Push) {
		d.ask(&pb.TagWatch{Image: tag.GetImage()})
	}
	d.reportPollTypo(t)
	if t.use.poll == 0 {
		return
	}
	watch := &pb.TagWatch{Image: t.GetImage(), Every: durationpb.New(t.use.poll), Poll: true}
	if t.Push != nil && optedInAfter(t, t.Push) {
		// The push is no cause for this workload, but its own first poll is a baseline like any other.
		polled := found.GetTime().AsTime().After(t.GetOptedIn().AsTime())
		t.arrival.baseline, watch.Renew = polled && pushes.Names(found, t.Push.GetDigest()), !polled
	}
	d.ask(watch)
}

// askAboutLate has the registry asked about a delivery that was ignored for its date, since a clock may be to blame.
func (d *decision) askAboutLate(t *track) {
	for _, name := range withSynonyms(t.use.names...) {
		late := d.cluster.View.Tag(name).GetLate()
		if late != nil && pushes.Covers(late, d.cluster.Name) && !optedInAfter(t, late) {
			d.ask(&pb.TagWatch{Image: name})
		}
	}
}

// pursueDigest polls for a while after a push without a digest, if the look-up may have missed what was pushed.
func (d *decision) pursueDigest(t *track, tag *pb.Tag) {
	if t.Push == nil || t.Push.GetLocal() {
		return
	}
	if all := tag.GetPushes(); len(all) > 0 && all[len(all)-1].GetFilled() && (all[len(all)-1].GetRepeats() != "" || t.Phase == open) &&
		pushes.Covers(all[len(all)-1], d.cluster.Name) {
		d.askFor(pushes.RegistryLag, all[len(all)-1], &pb.TagWatch{Every: durationpb.New(recheckEvery), Poll: true})
	}
	if t.Phase == open && t.Push.GetDigest() == "" && tag.GetLookUp().GetProblem() != "" && d.wouldPin(t.use, t.Push) {
		d.askFor(retryFor, t.Push, &pb.TagWatch{Every: durationpb.New(retryEvery), Poll: true})
	}
}

// awaitsChildren reports whether a digest that differs from the pushed one may yet turn out to be one of its platforms'.
func (d *decision) awaitsChildren(t *track) bool {
	tag := d.cluster.View.Tag(t.Push.GetImage())
	return d.cluster.View.LookUps && pinnable(t.Push) && tag != nil && !pushes.LookedUp(tag, t.Push)
}

func (d *decision) ask(watch *pb.TagWatch) { d.plan.Case.Watches = append(d.plan.Case.Watches, watch) }

// askFor watches a push's tag for a time after the push.
func (d *decision) askFor(span time.Duration, push *pb.Push, watch *pb.TagWatch) {
	if until := pushes.TakenAt(push).Add(span); d.now.Before(until) {
		watch.Image = push.GetImage()
		d.ask(watch)
		d.plan.Wake(until)
	}
}

// reportPollTypo leaves pushes to go on as they would without the annotation.
func (d *decision) reportPollTypo(t *track) {
	if t.use.pollTypo != "" && t.use.pollTypo != t.GetPollTypo() {
		d.record(&track{Track: &pb.Track{}, standing: &pb.Standing{Rules: t.use.ruleKeys()}}, ledger.Refresh, d.Ref,
			ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s is not polled: sexton.dev/poll is %.40q; use a time of at least 1s, such as 5m, or never", t.GetImage(), t.use.pollTypo))
	}
	t.PollTypo = t.use.pollTypo
}
