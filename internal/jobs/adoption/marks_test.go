package adoption_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAnOwnersMarksBindWhatItAdopts(t *testing.T) {
	w := newWorld(t)
	pool := w.pool("a", "pool", "app=web")
	pool.Annotations = map[string]string{annotation.Mode: "Approve", annotation.Window: "0 3 * * * 1h"}
	w.Put(pool)
	w.pod("a", "orphan", "web", nil)
	w.ExpectShown("orphan AwaitingApproval")
	w.RuleOnAll(pb.Ruling_KIND_APPROVED)
	w.ExpectShown("orphan OutsideWindow")
	w.Pass(3 * time.Hour)
	w.Expect("adopt orphan pool")
}
