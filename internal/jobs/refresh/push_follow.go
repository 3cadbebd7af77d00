package refresh

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// optInLag is how long the watcher may take to see an opt-in that was made just before a push.
const optInLag = 100 * time.Millisecond

func (pushTrigger) follow(in *input, out *output, past history, t *track) causeFacts {
	takeLatestPush(in, out, past, t)
	isFirstPoll := registry{in, out}.consult(t, past.pinContradicted)
	registry{in, out}.reportFailures(t)
	notices := registry{in, out}.unusedPullSecret(t)
	if t.state == Idle {
		return causeFacts{notices: notices}
	}
	facts := causeFacts{
		notices:       notices,
		precedesOptIn: precedesOptIn(t.Push, t) && !t.rollsBack(),
		overtaken:     pushOvertaken(t.Push, past.stamps),
		builds:        buildsOf(in, t, isFirstPoll),
	}
	// A push with a digest does not wait, since a repeat of it can be told from a new build.
	if t.Push.GetDigest() == "" {
		facts.quietAt = t.seenAt().Add(t.use.limits().debounce)
	}
	return facts
}

// takeLatestPush makes the last push under any of the tag's names the track's cause, if the registry lets it.
func takeLatestPush(in *input, out *output, past history, t *track) {
	current := past.withoutMoves(t, currentPushes(in.cluster, in.Workload, t.use.names))
	news := lastNews(t, current)
	knewOptInFirst := false
	if news != nil {
		knewOptInFirst = dateOptIn(in, t, news)
		news = registry{in, out}.vet(t, news)
	}
	if news == nil || !isNews(news, t.Track) || past.keepsOut(in, out, t, news) {
		noteEarlier(t, slices.DeleteFunc(current, func(push *pb.Push) bool { return isNews(push, t.Track) }))
		return
	}
	if t.needsFinalEntry() {
		out.report(t, ledger.Say(ledger.Skipped, ledger.Superseded, "push %s came before this one was finished", news.GetId()))
	}
	push := proto.CloneOf(news)
	push.ClusterTime = timestamppb.New(datePush(in, push, knewOptInFirst))
	t.startOver(&pb.Track{
		Push:     push,
		Seen:     timestamppb.New(in.clock.now),
		OptedIn:  t.GetOptedIn(),
		Refused:  t.GetRefused(),
		PollTypo: t.GetPollTypo(),
		KeptPin:  t.GetKeptPin(),
	})
	noteEarlier(t, current)
}

// currentPushes returns the last push under each of a tag's names that has had one.
func currentPushes(cluster *view.Cluster, w *Workload, names []string) (current []*pb.Push) {
	for _, name := range withSynonyms(names...) {
		if push := pushes.Current(tagOf(cluster, w, name), cluster.Name); push != nil {
			current = append(current, push)
		}
	}
	return current
}

// isNews reports whether a push came after a track's own.
func isNews(push *pb.Push, t *pb.Track) bool { return pushes.CompareToTrack(push, t) > 0 }

func newer(a, b *pb.Push) bool { return a.GetReceived().AsTime().After(b.GetReceived().AsTime()) }

// lastNews returns the last of the pushes that came after the track's own, or nil.
func lastNews(t *track, current []*pb.Push) (last *pb.Push) {
	for _, push := range current {
		if isNews(push, t.Track) && (last == nil || pushes.TakenAt(push).After(pushes.TakenAt(last))) {
			last = push
		}
	}
	return last
}

// noteEarlier records that these pushes did not come after the track's own, whatever their dates say.
func noteEarlier(t *track, earlier []*pb.Push) {
	if t.state == Idle {
		return
	}
	received := map[string]*timestamppb.Timestamp{}
	maps.Copy(received, t.GetEarlierPushes().GetReceived())
	for _, push := range earlier {
		name := push.GetImage()
		if name != t.Push.GetImage() && push.GetReceived().AsTime().After(received[name].AsTime()) {
			received[name] = push.GetReceived()
		}
	}
	t.EarlierPushes = &pb.EarlierPushes{Received: received}
}

// dateOptIn reports whether the planner knew of a track's opt-in before it knew of a push. If so, it moves the date of
// the opt-in to before the push, since that order holds whatever the clocks said.
func dateOptIn(in *input, t *track, push *pb.Push) (knewOptInFirst bool) {
	if !t.wasStored {
		return false
	}
	// A new alias is an opt-in to that name.
	if isNewName := !hasName(t.GetNames(), push.GetImage()); isNewName {
		t.OptedIn = timestamppb.New(later(t.GetOptedIn().AsTime(), in.optIn().aliasesChanged()))
		return false
	}
	t.OptedIn = timestamppb.New(earlier(t.GetOptedIn().AsTime(), pushes.TakenAt(push)))
	return true
}

// datePush returns when a track's new push was made at the latest, on the cluster's clock. If it came while the track was
// there, no date is trusted: it counts as newer than each pod that the planner knows of. That does not hold for a push
// that an old store has brought back, since the pods may be from later pushes that the store has lost.
func datePush(in *input, push *pb.Push, knewOptInFirst bool) time.Time {
	if !knewOptInFirst || pauses.HeldAfter(in.Controls, pushes.TakenAt(push)) {
		return in.clock.onClusterClock(pushes.TakenAt(push))
	}
	if len(in.Pods) == 0 {
		return in.clock.clusterNow()
	}
	newestPod := in.Pods[len(in.Pods)-1]
	return later(in.clock.clusterNow(), newestPod.GetCreated().AsTime())
}

// precedesOptIn reports whether a push came before the workload opted in for a track.
func precedesOptIn(push *pb.Push, t *track) bool {
	return t.GetOptedIn().AsTime().After(pushes.TakenAt(push).Add(optInLag))
}

// pushOvertaken says that a foreign refresh came after a push, or returns nil.
func pushOvertaken(push *pb.Push, stamps stamps) *ledger.Verdict {
	if !stamps.hasForeign() || !pushes.TakenAt(push).Before(stamps.foreignDate()) {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.Superseded,
		"a refresh of %s, which this store has no record of, came after the push of %s; if that is still the image to run, "+
			"announce it again with --force", stamps.describeForeign(), describeCause(push))
}
