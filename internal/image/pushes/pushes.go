// Package pushes decides what a delivery means for a tag: a new push, a repeat, or one that came too late. It also folds
// what the registry says into a tag's state.
//
// It does no I/O, and returns a new state in place of editing the stored one. A tag's pushes are in a strict order, whatever
// the clocks say. Its state is bounded, and always has each cluster's current push.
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

// Accept folds a delivery into its record of a tag, which may be nil.
func Accept(stored *pb.Tag, delivery Delivery, now time.Time) Answer {
	push := proto.CloneOf(delivery.Push)
	tag := &pb.Tag{Image: RecordOf(push).Name()}
	proto.Merge(tag, stored)

	key := delivery.key()
	seen := slices.IndexFunc(tag.Deliveries, func(d *pb.Delivery) bool { return d.GetKey() == key })
	if delivery.SenderID != "" && seen >= 0 {
		return Answer{Kind: Repeat, PushID: tag.Deliveries[seen].GetPushId()}
	}
	// A date in the future would make every honest delivery after it look late.
	if push.Dated == nil || push.Dated.AsTime().After(now) {
		push.Dated = timestamppb.New(now)
	}

	isDated := delivery.Push.Dated != nil
	answer := Answer{Kind: New, PushID: push.GetId(), Tag: tag}
	current := currentFor(tag, push.GetClusters())
	switch {
	case isRepeat(current, push):
		answer.Kind = Repeat
		answer.PushID = current[0].GetId()
		if isDated {
			advanceDates(current, push.GetDated())
		}
		keepRepeat(tag, push, answer.PushID, now)
	case isDated && isLate(append(currentFor(credible(tag), push.GetClusters()), delivery.expired(tag)), push, now):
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

// advanceDates moves the dates of pushes up to that of their repeat, since the tag is known to have had their digest until then.
func advanceDates(repeated []*pb.Push, dated *timestamppb.Timestamp) {
	for _, push := range repeated {
		if dated.AsTime().After(push.GetDated().AsTime()) {
			push.Dated = dated
		}
	}
}

// add appends a push to a tag.
func add(tag *pb.Tag, push *pb.Push, now time.Time) {
	receive(push, now, Newest(tag))
	tag.Pushes = trim(append(tag.Pushes, push))
}

// receive dates a push. If a clock is wrong, or was, Received is moved past that of the earlier pushes, so that it still gives
// their order, and Taken keeps what the clock said.
func receive(push *pb.Push, now time.Time, earlier ...*timestamppb.Timestamp) {
	push.Received = timestamppb.New(now)
	for _, last := range earlier {
		if !push.GetReceived().AsTime().After(last.AsTime()) {
			push.Taken = timestamppb.New(now)
			push.Received = timestamppb.New(last.AsTime().Add(time.Nanosecond))
		}
	}
}

// TakenAt returns what the gateway's clock said when it took a push. Unlike Received, that does not stay ahead because
// the clock once was.
func TakenAt(push *pb.Push) time.Time {
	return cmp.Or(push.GetTaken(), push.GetReceived()).AsTime()
}

// key identifies a delivery. It covers the digest and the clusters too, since a CI job that is run again, or goes from staging to
// production, may keep its id.
func (d Delivery) key() uint64 {
	hash := fnv.New64a()
	for _, part := range append([]string{d.SenderID, d.Push.GetDigest()}, d.Push.GetClusters()...) {
		_, _ = hash.Write(append([]byte(part), 0)) // Writing to a hash never fails.
	}
	return hash.Sum64()
}

// currentFor returns the current push of each of the clusters; an element is nil where there is none.
func currentFor(tag *pb.Tag, clusters []string) []*pb.Push {
	if len(clusters) == 0 {
		clusters = append([]string{""}, namedClusters(tag.GetPushes())...) // "" stands for every cluster that no push names.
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

// isRepeat reports whether each of the current pushes has brought a push's digest from the registry already.
func isRepeat(current []*pb.Push, push *pb.Push) bool {
	if push.GetDigest() == "" || push.GetForce() || push.GetLocal() {
		return false
	}
	return !slices.ContainsFunc(current, func(last *pb.Push) bool {
		return last.GetLocal() || last.GetRefuted() || last.GetDigest() != push.GetDigest()
	})
}

// trim keeps the newest pushes, and any older one that is still some cluster's current push.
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
		if push.GetId() != id || cluster != "" && !Covers(push, cluster) {
			continue
		}
		if push.GetRepeats() == "" {
			return push
		}
		id = push.GetRepeats() // The push that it repeats is further back.
	}
	return nil
}

// Key identifies a push among all tags. Its id alone does not, since senders choose ids.
func Key(push *pb.Push) string {
	return push.GetImage() + " " + push.GetReceived().AsTime().Format(time.RFC3339Nano)
}
