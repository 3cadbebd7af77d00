package tracker_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestTheFinalizersOfAPausedRuleStayWhenItIsDeleted(t *testing.T) {
	c := jobtest.New(t)
	c.Apply(&pb.Controls{Pauses: []*pb.Pause{{Rule: "stacks"}}})
	rule, _ := deletedStack(c, "")
	c.Expect()
	c.Remove(rule)
	c.Expect()
	c.Failover()
	c.ExpectShown("stack Paused")
	c.Apply(&pb.Controls{})
	c.Expect("finalize stack")
}

func TestWhatAwaitsAnOperatorOutlastsARuleThatIsAppliedAnew(t *testing.T) {
	c := jobtest.New(t)
	expiryRule := c.Rule(expiry.RuleKind, "ttl", "{kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Pod}]}")
	overdue := c.Object("v1", "ConfigMap", "a", "a")
	overdue.Annotations = map[string]string{annotation.Expires: c.Now.Add(-24 * time.Hour).Format(time.RFC3339)}
	c.Put(overdue)
	c.Answer(c.Commands()[0], ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	finalizerRule, _ := deletedStack(c, "mode: Approve")
	c.Settle()

	c.Remove(expiryRule, finalizerRule)
	c.Pass(policy.ReapplyTime - time.Second)
	c.Expect()
	c.Put(expiryRule)
	c.Pass(time.Second)
	c.Expect("finalize stack") // The dead letter has stayed. The other rule has stayed away, so its finalizer comes off.
}
