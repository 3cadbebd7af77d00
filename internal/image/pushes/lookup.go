package pushes

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// Poller is the sender of the pushes that a poll finds.
	Poller = "poll"
	// Docker is the sender of those that a Docker engine tells of.
	Docker = "docker"
	// RegistryLag is how long a registry may go on serving a tag's former digest after a push.
	RegistryLag = 30 * time.Second
)

// Newest returns when a tag's last push was received, or nil.
func Newest(tag *pb.Tag) *timestamppb.Timestamp {
	for _, push := range slices.Backward(tag.GetPushes()) {
		return push.GetReceived()
	}
	return nil
}

// LookedUp reports whether the registry has been asked since a push, whether or not it answered.
func LookedUp(tag *pb.Tag, push *pb.Push) bool {
	return !tag.GetLookUp().GetAfter().AsTime().Before(push.GetReceived().AsTime())
}

// Names reports whether a digest is the one that a look-up found, or that of one of its platforms.
func Names(found *pb.LookUp, digest string) bool {
	return digest != "" && (digest == found.GetDigest() || slices.Contains(found.GetChildren(), digest))
}

// Refuted reports whether the registry has said, since a push, that the tag has another digest.
func Refuted(tag *pb.Tag, push *pb.Push) bool {
	found := tag.GetLookUp()
	isCheckable := push.GetDigest() != "" && !push.GetLocal()
	return isCheckable && LookedUp(tag, push) && found.GetDigest() != "" && !Names(found, push.GetDigest())
}

// Suspect reports whether a push is likely to be a late delivery: its digest has been refuted before, or its sender
// dated it before a poll found another.
func Suspect(tag *pb.Tag, push *pb.Push) bool {
	return push.GetSender() != Poller && slices.ContainsFunc(tag.GetPushes(), func(earlier *pb.Push) bool {
		received := earlier.GetReceived().AsTime()
		sameDigest := earlier.GetDigest() == push.GetDigest()
		wasRefuted := sameDigest && earlier.GetRefuted()
		pollFoundAnother := earlier.GetSender() == Poller && !sameDigest && push.GetDated().AsTime().Before(received)
		return received.Before(push.GetReceived().AsTime()) && (wasRefuted || pollFoundAnother)
	})
}

// Resolve folds a look-up into a tag's state, which may be nil, and returns the state to store, or nil. The clusters
// are those that poll the tag. With renew, a look-up that found nothing new is stored too.
func Resolve(stored *pb.Tag, image string, found *pb.LookUp, polling []string, renew bool) *pb.Tag {
	tag := &pb.Tag{Image: image}
	proto.Merge(tag, stored)
	previous := stored.GetLookUp()
	switch {
	case found.GetDigest() != "":
		fillIn(tag, found)
		// If a push has come since the look-up began, what it found may be from before that push.
		if proto.Equal(Newest(tag), found.GetAfter()) {
			refute(tag, found)
			announce(tag, found, polling)
		}
	case previous.GetDigest() != "" && proto.Equal(found.GetAfter(), previous.GetAfter()):
		// A look-up that failed does not take back what the registry has said since the last push.
		found = &pb.LookUp{
			After:    found.GetAfter(),
			Time:     previous.GetTime(),
			Problem:  found.GetProblem(),
			Missing:  found.GetMissing() || previous.GetMissing(),
			Digest:   previous.GetDigest(),
			Children: previous.GetChildren(),
		}
		renew = false
	case previous.GetMissing() && proto.Equal(found.GetAfter(), previous.GetAfter()):
		found = proto.CloneOf(found)
		found.Missing = true // Nor does it take back that the registry lacks the tag.
	}
	// The new time is left out of the comparison, since it alone is not worth a write.
	tag.LookUp = proto.CloneOf(found)
	tag.LookUp.Time = previous.GetTime()
	if proto.Equal(tag, stored) && !renew {
		return nil
	}
	tag.LookUp.Time = found.GetTime()
	return tag
}

// fillIn gives a digest to the pushes that came without, and marks those that turn out to be repeats.
func fillIn(tag *pb.Tag, found *pb.LookUp) {
	before := proto.CloneOf(tag)
	for i, push := range tag.GetPushes() {
		needsDigest := push.GetDigest() == "" && !push.GetLocal()
		cameAfterLookUp := push.GetReceived().AsTime().After(found.GetAfter().AsTime())
		if !needsDigest || cameAfterLookUp || LookedUp(before, push) {
			continue
		}
		// Pushes that waited for the same look-up are not repeats of each other, since pods may have pulled another image
		// in between. So each is compared with the pushes as they were before.
		push.Digest = found.GetDigest()
		push.Filled = true
		current := currentFor(&pb.Tag{Pushes: before.GetPushes()[:i]}, push.GetClusters())
		if isRepeat(current, push) {
			push.Repeats = current[0].GetId()
			before.Pushes[i] = push
		}
	}
}

// refute marks the last push if the registry contradicts it at once, and takes that back if the registry only lagged.
func refute(tag *pb.Tag, found *pb.LookUp) {
	if len(tag.GetPushes()) == 0 {
		return
	}
	last := tag.GetPushes()[len(tag.GetPushes())-1]
	isSendersDigest := last.GetDigest() != "" && !last.GetFilled() && last.GetSender() != Poller
	if isSendersDigest && !last.GetLocal() && isSoonAfter(found, last) {
		last.Refuted = !Names(found, last.GetDigest())
	}
}

// credible returns the tag without its refuted pushes.
func credible(tag *pb.Tag) *pb.Tag {
	return &pb.Tag{Pushes: slices.DeleteFunc(slices.Clone(tag.GetPushes()), (*pb.Push).GetRefuted)}
}

// announce adds a push for the clusters that have not heard of what a poll found.
func announce(tag *pb.Tag, found *pb.LookUp, polling []string) {
	remote := &pb.Tag{Pushes: slices.DeleteFunc(credible(tag).GetPushes(), (*pb.Push).GetLocal)}
	var moved, first []string
	for _, cluster := range polling {
		last := Current(remote, cluster)
		if last.GetDigest() == "" {
			first = append(first, cluster)
		} else if found.GetDigest() != last.GetDigest() && !mayLag(found, remote, last) {
			moved = append(moved, cluster)
		}
	}
	if len(moved) > 0 {
		addPolled(tag, found, &pb.Push{Clusters: moved})
	}
	if len(first) > 0 { // These clusters knew of no digest before, so the poll does not show that the tag has moved.
		addPolled(tag, found, &pb.Push{Clusters: first, Baseline: true})
	}
}

// addPolled completes a push with what a poll found, and adds it to the tag.
func addPolled(tag *pb.Tag, found *pb.LookUp, push *pb.Push) {
	push.Image = tag.GetImage()
	push.Digest = found.GetDigest()
	push.Sender = Poller
	// Nobody knows when the tag moved, so the push keeps the date of the one before. A later date would make a
	// sender's next push seem to be a late delivery.
	if last := Current(credible(tag), push.GetClusters()[0]); last != nil {
		push.Dated = last.GetDated()
	}
	add(tag, push, found.GetTime().AsTime())
	push.Id = ledger.ID(Key(push))
}

// NeverLookedUp stands in a backtest for the look-up after a tag's last push, if history has none.
func NeverLookedUp(tag *pb.Tag) *pb.LookUp {
	return &pb.LookUp{After: Newest(tag), Problem: "it was not looked up at the time"}
}
