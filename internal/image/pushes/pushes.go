// Package pushes decides what a delivery means for a tag: a new push, a repeat, or one that came too late.
package pushes

import (
	"cmp"
	"hash/fnv"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// How much a tag remembers. A cluster's current push is kept besides.
const (
	keptPushes     = 32
	keptDeliveries = 128
)

// Delivery is one announcement, checked and normalised.
type Delivery struct {
	// Push has no Received yet, and Dated only if the sender gave a time.
	Push *pb.Push
	// SenderID is what the sender would repeat in a retry, if anything.
	SenderID string
	// ExpiredUpTo, if set, is when the youngest tag that has expired was written.
	ExpiredUpTo *timestamppb.Timestamp
}

// Kind is what a delivery turned out to be.
type Kind string

// The kinds.
const (
	New    Kind = "new"
	Repeat Kind = "repeat"
	Late   Kind = "late"
)

// Answer is the result of Accept.
type Answer struct {
	Kind Kind
	// PushID is the id of the push that stands for the delivery.
	PushID string
	// Tag is the state to store, or nil if it is unchanged.
	Tag *pb.Tag
}

// Accept folds a delivery into a tag's state, which may be nil.
func Accept(stored *pb.Tag, delivery Delivery, now time.Time) Answer {
	push := proto.CloneOf(delivery.Push)
	tag := &pb.Tag{Image: push.GetImage()}
	proto.Merge(tag, stored)

	key := delivery.key()
	if i := slices.IndexFunc(tag.Deliveries, func(d *pb.Delivery) bool { return d.GetKey() == key }); i >= 0 && delivery.SenderID != "" {
		return Answer{Kind: Repeat, PushID: tag.Deliveries[i].GetPushId()}
	}
	// A date in the future would make every honest delivery after it look late.
	if push.Dated == nil || push.Dated.AsTime().After(now) {
		push.Dated = timestamppb.New(now)
	}

	answer := Answer{Kind: New, PushID: push.GetId(), Tag: tag}
	current := currentFor(tag, push.GetClusters())
	switch {
	case isRepeat(current, push):
		answer.Kind, answer.PushID = Repeat, current[0].GetId()
		for _, same := range current {
			if push.Dated.AsTime().After(same.GetDated().AsTime()) && delivery.Push.Dated != nil {
				same.Dated = push.Dated // the tag is known to have stood here until then
			}
		}
	case delivery.Push.Dated != nil && isLate(append(currentFor(credible(tag), push.GetClusters()), delivery.expired(tag)), push, now):
		push.Received = timestamppb.New(now)
		tag.Late = push
		return Answer{Kind: Late, PushID: push.GetId(), Tag: tag}
	default:
		add(tag, push, now)
	}
	if delivery.SenderID != "" {
		tag.Deliveries = append(tag.Deliveries, &pb.Delivery{Key: key, PushId: answer.PushID})
		tag.Deliveries = tag.Deliveries[max(0, len(tag.Deliveries)-keptDeliveries):]
	}
	if proto.Equal(tag, stored) {
		answer.Tag = nil
	}
	return answer
}

func add(tag *pb.Tag, push *pb.Push, now time.Time) {
	push.Received = timestamppb.New(now)
	if last := Newest(tag).AsTime(); !now.After(last) { // A clock is wrong, or was.
		push.Received, push.Taken = timestamppb.New(last.Add(time.Nanosecond)), push.Received
	}
	tag.Pushes = trim(append(tag.Pushes, push))
}

// TakenAt returns what the gateway's clock said when it took a push. Unlike Received, that does not stay ahead because
// the clock once was.
func TakenAt(push *pb.Push) time.Time {
	return cmp.Or(push.GetTaken(), push.GetReceived()).AsTime()
}

// key covers the digest and the clusters too, since a CI job that is run again, or that goes from staging to
// production, may keep its id.
func (d Delivery) key() uint64 {
	hash := fnv.New64a()
	for _, part := range append([]string{d.SenderID, d.Push.GetDigest()}, d.Push.GetClusters()...) {
		_, _ = hash.Write(append([]byte(part), 0)) // a hash takes everything
	}
	return hash.Sum64()
}

// currentFor returns the current push of each of the clusters; an element is nil where there is none.
func currentFor(tag *pb.Tag, clusters []string) []*pb.Push {
	if len(clusters) == 0 {
		clusters = append([]string{""}, namedClusters(tag.GetPushes())...) // "" stands for every cluster not named
	}
	current := make([]*pb.Push, len(clusters))
	for i, cluster := range clusters {
		current[i] = Current(tag, cluster)
	}
	return current
}

func namedClusters(pushes []*pb.Push) []string {
	var clusters []string
	for _, push := range pushes {
		clusters = append(clusters, push.GetClusters()...)
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

func isRepeat(current []*pb.Push, push *pb.Push) bool {
	if push.GetDigest() == "" || push.GetForce() || push.GetLocal() {
		return false
	}
	return !slices.ContainsFunc(current, func(c *pb.Push) bool { return c.GetLocal() || c.GetRefuted() || c.GetDigest() != push.GetDigest() })
}

func trim(pushes []*pb.Push) []*pb.Push {
	old := max(0, len(pushes)-keptPushes)
	current := currentFor(&pb.Tag{Pushes: pushes}, nil)
	kept := slices.DeleteFunc(slices.Clone(pushes[:old]), func(push *pb.Push) bool { return !slices.Contains(current, push) })
	return append(kept, pushes[old:]...)
}

// Covers reports whether a push is meant for a cluster.
func Covers(push *pb.Push, cluster string) bool {
	return len(push.GetClusters()) == 0 || slices.Contains(push.GetClusters(), cluster)
}

// Current returns the tag's last push for a cluster that was no repeat, or nil.
func Current(tag *pb.Tag, cluster string) *pb.Push {
	for _, push := range slices.Backward(tag.GetPushes()) {
		if Covers(push, cluster) && push.GetRepeats() == "" {
			return push
		}
	}
	return nil
}

// Find returns the tag's last push with this id that covers the cluster, if one is given, or nil. For a
// repeat it returns the push that was repeated.
func Find(tag *pb.Tag, id, cluster string) *pb.Push {
	for _, push := range slices.Backward(tag.GetPushes()) {
		if push.GetId() == id && (cluster == "" || Covers(push, cluster)) {
			if id = push.GetRepeats(); id == "" {
				return push
			}
		}
	}
	return nil
}

// Key identifies a push among all tags. Its id alone does not, since senders choose ids.
func Key(push *pb.Push) string {
	return push.GetImage() + " " + push.GetReceived().AsTime().Format(time.RFC3339Nano)
}
