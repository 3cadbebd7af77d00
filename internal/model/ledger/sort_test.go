package ledger_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestEntriesAreSortedByTimeThenByTargetAndOtherwiseKeepTheirOrder(t *testing.T) {
	entry := func(id string, nanoseconds int64, name string) *pb.Entry {
		target := &pb.Ref{ApiVersion: "v1", Kind: "Pod", Namespace: "shop", Name: name}
		return &pb.Entry{Id: id, Time: timestamppb.New(time.Unix(1, nanoseconds)), Target: target}
	}
	entries := []*pb.Entry{entry("latest", 2, "a"), entry("last by name", 1, "c")}
	want := []string{"timeless", "earliest"}
	// A short list would keep its order even under a sort that is not stable.
	for i := 50; i > 0; i-- {
		entries, want = append(entries, entry(fmt.Sprint(i), 1, "b")), append(want, fmt.Sprint(i))
	}
	entries, want = append(entries, entry("earliest", 0, "z"), &pb.Entry{Id: "timeless"}), append(want, "last by name", "latest")

	ledger.SortOldestFirst(entries)
	var got []string
	for _, sorted := range entries {
		got = append(got, sorted.GetId())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the order is %q, want %q", got, want)
	}
}
