package bustest

import (
	"fmt"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Bulk is a text of 256 KiB, to fill a stream with.
var Bulk = strings.Repeat("x", 256<<10)

// BulkyFact returns a fact of the cluster "c" that has Bulk in it.
func BulkyFact(uid int) *pb.Object {
	return &pb.Object{Cluster: "c", Ref: &pb.Ref{Kind: "Pod", Uid: fmt.Sprint(uid)}, Annotations: map[string]string{"a": Bulk}}
}

// Facts returns facts about n pods of the cluster "fenced", whose UIDs are a prefix and a number.
func Facts(prefix string, n int) (events []bus.Event) {
	for i := range n {
		events = append(events, bus.Event{Data: &pb.Object{Cluster: "fenced", Ref: &pb.Ref{Kind: "Pod", Uid: fmt.Sprint(prefix, i)}}})
	}
	return events
}

// Evictions returns n commands for the deleter, whose ids are a prefix and a number.
func Evictions(cluster, prefix string, n int) (events []bus.Event) {
	for i := range n {
		events = append(events, bus.Event{Data: &pb.Command{Cluster: cluster, Id: fmt.Sprint(prefix, i), Action: ledger.Evict}})
	}
	return events
}
