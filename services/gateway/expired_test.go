package gateway_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAReplayOfAPushWhoseTagHasExpiredIsLate(t *testing.T) {
	s := start(t, "")
	key := &pb.Tag{Image: "docker.io/library/app:latest"}
	send := func(digest string, dated time.Time) pushes.Accepted {
		t.Helper()
		got := s.post("/v1/images", fmt.Sprintf(`{"image": "app", "digest": %q, "time": %q}`, digest, dated.Format(time.RFC3339Nano)))
		if len(got.Accepted) != 1 {
			t.Fatalf("got %+v", got)
		}
		return got.Accepted[0]
	}
	longAgo := time.Now().Add(-30 * 24 * time.Hour)
	if send(d1, longAgo).Late {
		t.Error("a push is late although no tag has ever expired")
	}
	term, err := s.connect(services.Planner).BeginTerm(t.Context(), "", false)
	if err != nil {
		t.Fatal(err)
	}
	_, revision := bustest.Get(t, s.bus, key)
	if removed, err := term.ExpireTags(t.Context(), map[string]uint64{key.GetImage(): revision}, time.Now()); !removed {
		t.Fatalf("the tag has not expired: %v", err)
	}

	if !send(d1, longAgo).Late {
		t.Error("the replay counts as a push")
	}
	tag, _ := bustest.Get(t, s.bus, key)
	for digest, counts := range map[string]bool{d1: true, d2: false} {
		if reviewed := pushes.ReviewLate(tag, tag.GetLate(), &pb.LookUp{Digest: digest}); (len(reviewed.GetPushes()) > 0) != counts {
			t.Errorf("if the registry has %s, the tag becomes %v", digest, reviewed)
		}
	}
	if send(d2, time.Now()).Late {
		t.Error("a new push is late")
	}
}
