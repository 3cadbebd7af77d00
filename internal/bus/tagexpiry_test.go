package bus_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func testExpiry(t *testing.T, options bus.Options) {
	b := bustest.Connect(t, options, services.Planner)
	term, err := b.BeginTerm(t.Context(), "", false)
	must(t, err)
	push := func(image string) (revision uint64) {
		bustest.Put(t, b, &pb.Tag{Image: image})
		_, revision = bustest.Get(t, b, &pb.Tag{Image: image})
		return revision
	}
	expire := func(revisions map[string]uint64, left int) {
		t.Helper()
		removed, err := term.ExpireTags(t.Context(), revisions, time.Now())
		if tags := bustest.Records[*pb.Tag](t, b, bus.Tags); err != nil || removed != (left == 0) || len(tags) != left {
			t.Errorf("removed: %t, %v; the state has %v, want %d tags", removed, err, tags, left)
		}
	}
	revisions := map[string]uint64{"a": push("a"), "b": push("b")}
	pushedAgain := push("b")
	expire(revisions, 2)
	revisions["b"] = pushedAgain
	expire(revisions, 0)
	_, err = bustest.Connect(t, options, services.Planner).BeginTerm(t.Context(), "", false)
	must(t, err)
	expire(map[string]uint64{"c": push("c")}, 1)
}
