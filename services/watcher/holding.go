package watcher

import (
	"maps"
	"slices"
	"time"
	"unique"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The state keeps only the last fact of an object, so a planner may never see a pod that used a ConfigMap for a moment,
// or a condition that was false for a moment. A rule's `for` has to begin again all the same. So a fact, and a removal,
// says when each reference and condition that the object once had has ended.

const (
	// endedRetention is how long an entry is passed on from one fact of an object to the next.
	endedRetention = time.Hour
	// maxEnded bounds the entries of one record.
	maxEnded = 200
)

// holding is the part of a fact that can end: its references and its true conditions, with what has ended already. It is
// kept encoded, so that the replicas of a workload share one copy. The zero value holds nothing.
type holding unique.Handle[string]

func holdingOf(fact *pb.Object) holding {
	part := &pb.Object{Ended: fact.GetEnded(), Fields: map[string]*pb.Field{}}
	for key, field := range fact.GetFields() {
		holds := field.GetHolds() && field.GetTime() == nil // A rule that counts from a time in the object ignores breaks.
		if holds || len(field.GetReferences()) > 0 {
			part.Fields[key] = &pb.Field{Holds: holds, References: field.GetReferences()}
		}
	}
	if len(part.GetEnded())+len(part.GetFields()) == 0 {
		return holding{}
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(part) // It is a part of a fact, so it encodes.
	return holding(unique.Make(string(encoded)))
}

// endedBy returns what has ended, and when, once the object has its next fact. read lists the fields that are read at
// present. What a fact lacks only because no rule reads it any more has not ended.
func (h holding) endedBy(next *pb.Object, read []fieldpath.Field, now time.Time) map[string]*timestamppb.Timestamp {
	if h == (holding{}) {
		return nil
	}
	before := &pb.Object{}
	_ = proto.Unmarshal([]byte(unique.Handle[string](h).Value()), before) // It decodes, since holdingOf encoded it.

	ended := map[string]*timestamppb.Timestamp{}
	for _, field := range read {
		for _, key := range lost(field.Key, before.GetFields()[field.Key], next.GetFields()[field.Key]) {
			if len(ended) < maxEnded {
				ended[key] = timestamppb.New(now)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before.GetEnded())) {
		at := before.GetEnded()[key]
		if ended[key] == nil && len(ended) < maxEnded && now.Sub(at.AsTime()) < endedRetention {
			ended[key] = at
		}
	}
	return ended
}

// lost returns the references that a field has ceased to have, and its own key if its condition has ceased to hold.
func lost(key string, before, next *pb.Field) (keys []string) {
	if before.GetHolds() && !next.GetHolds() {
		keys = append(keys, key)
	}
	for _, reference := range before.GetReferences() {
		if _, remains := slices.BinarySearch(next.GetReferences(), reference); !remains {
			keys = append(keys, reference)
		}
	}
	return keys
}

// noteEnded adds to a fact what has ended, unless the fact would then be too large for a message.
func (r *reflector) noteEnded(fact *pb.Object, before factSummary) {
	fact.Ended = before.holding.endedBy(fact, r.lens.Fields, r.Cluster.Now())
	if len(fact.GetEnded()) > 0 && !r.Bus.Fits(fact) {
		fact.Ended = nil
	}
}

// removalOf returns the removal of a fact, with which all that it held ends.
func (r *reflector) removalOf(ref *pb.Ref, before factSummary) *pb.Removed {
	nothing := &pb.Object{Cluster: r.Cluster.Name, Ref: ref}
	r.noteEnded(nothing, before)
	return &pb.Removed{Cluster: r.Cluster.Name, Record: &pb.Removed_Object{Object: ref}, Ended: nothing.GetEnded()}
}
