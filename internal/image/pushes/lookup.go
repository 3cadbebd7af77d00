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
	return push.GetDigest() != "" && !push.GetLocal() && LookedUp(tag, push) && found.GetDigest() != "" && !Names(found, push.GetDigest())
}

// Suspect reports whether a push is likely to be a late delivery: its digest has been refuted before, or its sender
// dated it before a poll found another.
func Suspect(tag *pb.Tag, push *pb.Push) bool {
	return push.GetSender() != Poller && slices.ContainsFunc(tag.GetPushes(), func(earlier *pb.Push) bool {
		at, same := earlier.GetReceived().AsTime(), earlier.GetDigest() == push.GetDigest()
		overtook := earlier.GetSender() == Poller && !same && push.GetDated().AsTime().Before(at)
		return at.Before(push.GetReceived().AsTime()) && (overtook || same && earlier.GetRefuted())
	})
}

// Resolve folds a look-up into a tag's state, which may be nil, and returns the state to store, or nil. The clusters
// are those that poll the tag. With renew, a look-up that found nothing new is stored too.
func Resolve(stored *pb.Tag, image string, found *pb.LookUp, polling []string, renew bool) *pb.Tag {
	tag := &pb.Tag{Image: image}
	proto.Merge(tag, stored)
	if found.GetDigest() == "" && proto.Equal(found.GetAfter(), stored.GetLookUp().GetAfter()) && stored.GetLookUp().GetDigest() != "" {
		// Silence does not take back what the registry has said since the last push.
		found, renew = &pb.LookUp{After: found.GetAfter(), Time: stored.GetLookUp().GetTime(), Problem: found.GetProblem()}, false
		found.Digest, found.Children = stored.GetLookUp().GetDigest(), stored.GetLookUp().GetChildren()
	} else if found.GetDigest() != "" {
		overtaken := !proto.Equal(Newest(tag), found.GetAfter()) // what was found may be from before that push
		fillIn(tag, found)
		if !overtaken {
			refute(tag, found)
			announce(tag, found, polling)
		}
	}
	tag.LookUp = proto.CloneOf(found)
	if tag.LookUp.Time = stored.GetLookUp().GetTime(); proto.Equal(tag, stored) && !renew {
		return nil
	}
	tag.LookUp.Time = found.GetTime()
	return tag
}

// fillIn gives a digest to the pushes that came without, and marks those that turn out to be repeats.
func fillIn(tag *pb.Tag, found *pb.LookUp) {
	before := proto.CloneOf(tag)
	for i, push := range tag.GetPushes() {
		if push.GetDigest() != "" || push.GetLocal() || LookedUp(before, push) || push.GetReceived().AsTime().After(found.GetAfter().AsTime()) {
			continue
		}
		// Of several that waited together the last stands, since pods may have pulled another image in between.
		push.Digest, push.Filled = found.GetDigest(), true
		current := currentFor(&pb.Tag{Pushes: before.GetPushes()[:i]}, push.GetClusters())
		if isRepeat(current, push) {
			push.Repeats = current[0].GetId()
			before.Pushes[i] = push
		}
	}
}

// refute marks the last push if the registry contradicts it at once, and takes that back if the registry only lagged.
func refute(tag *pb.Tag, found *pb.LookUp) {
	for _, push := range tag.GetPushes()[max(0, len(tag.GetPushes())-1):] {
		told := push.GetDigest() != "" && !push.GetLocal() && !push.GetFilled() && push.GetSender() != Poller
		if told && isSoonAfter(found, push) {
			push.Refuted = !Names(found, push.GetDigest())
		}
	}
}

// credible returns the tag without its refuted pushes.
func credible(tag *pb.Tag) *pb.Tag {
	return &pb.Tag{Pushes: slices.DeleteFunc(slices.Clone(tag.GetPushes()), (*pb.Push).GetRefuted)}
}

// announce adds a push for the clusters that have not heard of what a poll found.
func announce(tag *pb.Tag, found *pb.LookUp, polling []string) {
	now, remote := found.GetTime().AsTime(), &pb.Tag{Pushes: slices.DeleteFunc(credible(tag).GetPushes(), (*pb.Push).GetLocal)}
	var moved, first []string
	for _, cluster := range polling {
		switch last := Current(remote, cluster); {
		case last.GetDigest() == "":
			first = append(first, cluster)
		case found.GetDigest() == last.GetDigest():
		case mayLag(found, remote, last):
		default:
			moved = append(moved, cluster)
		}
	}
	for i, clusters := range [][]string{moved, first} {
		if len(clusters) == 0 {
			continue
		}
		// Nobody knows when the tag moved, so this push makes no sender's look late.
		push := &pb.Push{Image: tag.GetImage(), Digest: found.GetDigest(), Clusters: clusters, Sender: Poller, Baseline: i == 1}
		if last := Current(credible(tag), clusters[0]); last != nil {
			push.Dated = last.GetDated()
		}
		add(tag, push, now)
		push.Id = ledger.ID(Key(push))
	}
}
