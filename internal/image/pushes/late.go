package pushes

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// senderTolerance is how far a sender's clock may seem to be off before that counts. A request takes time to arrive.
const senderTolerance = 10 * time.Second

// isLate reports whether a push is dated before a current one. A date that is still to come was stored by a wrong clock,
// and makes nothing late.
func isLate(current []*pb.Push, push *pb.Push, now time.Time) bool {
	if push.GetLocal() || push.GetForce() {
		return false
	}
	return slices.ContainsFunc(current, func(last *pb.Push) bool {
		dated := last.GetDated().AsTime()
		return push.GetDated().AsTime().Before(dated) && !dated.After(now)
	})
}

// expired stands in for the pushes that a tag may have had before it expired, so that a replay of one is late. It
// returns nil if the tag has pushes, or none has expired.
func (d Delivery) expired(tag *pb.Tag) *pb.Push {
	if len(tag.GetPushes()) > 0 || d.ExpiredUpTo == nil {
		return nil
	}
	return &pb.Push{Dated: d.ExpiredUpTo}
}

// CorrectDate moves a push's date to the gateway's clock, given what the sender's clock said as it sent the push.
func CorrectDate(push *pb.Push, sent, now time.Time) {
	if behind := now.Sub(sent); push.GetDated() != nil && behind.Abs() > senderTolerance {
		push.Dated = timestamppb.New(push.GetDated().AsTime().Add(behind))
	}
}

// ReviewLate makes a push of a late delivery, if a look-up that began after it shows that the tag has moved as it said.
// It was then only its sender's clock that was behind. ReviewLate returns the state to store, or nil.
func ReviewLate(stored *pb.Tag, late *pb.Push, found *pb.LookUp) *pb.Tag {
	if late == nil || !proto.Equal(late, stored.GetLate()) {
		return nil
	}
	tag := proto.CloneOf(stored)
	tag.Late = nil
	if proto.Equal(Newest(tag), found.GetAfter()) && confirms(found, tag, late) {
		push := proto.CloneOf(late)
		push.Digest = found.GetDigest()
		push.Filled = late.GetDigest() == ""
		// The sender's date is too early, and with it no later delivery would ever look late.
		push.Dated = late.GetReceived()
		add(tag, push, found.GetTime().AsTime())
	}
	return tag
}

// confirms reports whether a look-up shows that the tag has moved from its current push to what a late delivery said.
func confirms(found *pb.LookUp, tag *pb.Tag, late *pb.Push) bool {
	if found.GetDigest() == "" || late.GetDigest() != "" && !Names(found, late.GetDigest()) {
		return false
	}
	if len(tag.GetPushes()) == 0 { // It was late only for being as old as tags that have expired.
		return true
	}
	return slices.ContainsFunc(currentFor(tag, late.GetClusters()), func(last *pb.Push) bool {
		if last == nil || last.GetLocal() { // The registry knows nothing of a local push, and so cannot show that it is older.
			return false
		}
		return !Names(found, last.GetDigest()) && !mayLag(found, tag, last)
	})
}

// mayLag reports whether a registry that shows one of a tag's former digests may only have yet to show its last push.
func mayLag(found *pb.LookUp, tag *pb.Tag, last *pb.Push) bool {
	former := slices.ContainsFunc(tag.GetPushes(), func(push *pb.Push) bool { return push.GetDigest() == found.GetDigest() })
	return former && last.GetSender() != Poller && isSoonAfter(found, last)
}

// isSoonAfter reports whether a look-up was made so near a push that the registry may not have caught up with it.
func isSoonAfter(found *pb.LookUp, push *pb.Push) bool {
	return found.GetTime().AsTime().Sub(TakenAt(push)).Abs() < RegistryLag
}
