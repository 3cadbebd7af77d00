package worker

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestTheDoubtAfterACrashLastsUntilAnAttemptSeesTheTarget(t *testing.T) {
	w := &Worker{Cluster: &kube.Cluster{}, Config: Config{MaxAttempts: 5}}
	for reason, want := range map[string]bool{ledger.Throttled: true, ledger.DiscoveryUnavailable: true, ledger.DisruptionBudget: false} {
		for _, crashed := range []bool{true, false} {
			attempt := Attempt{Command: &pb.Command{}, Repeated: crashed}
			outcome := w.nextOutcome(t.Context(), attempt, nil, Wait(ledger.Say(ledger.Waiting, reason, "")))
			outcome.Delivery = 2
			another := &Worker{finishedDeliveries: cache.NewExpiring()}
			third := bus.QueueMessage{Message: bus.Message{Deliveries: 3}, MaybeRepeated: true}
			if got := another.mayHaveActed(third, outcome); got != (want && crashed) {
				t.Errorf("after %s, crashed=%t: %t", reason, crashed, got)
			}
		}
	}
}

func TestAnEvictionMayHaveGoneOutUnlessTheLastAttemptIsKnownToHaveEnded(t *testing.T) {
	w := &Worker{finishedDeliveries: cache.NewExpiring()}
	last := &pb.Outcome{Id: "evict", Delivery: 1, Entry: &pb.Entry{Result: ledger.Waiting, Reason: ledger.DisruptionBudget}}
	w.finishedDeliveries.Set("evict", uint64(5), time.Hour)
	for deliveries, want := range map[uint64]bool{2: false, 6: false, 7: true} {
		if got := w.mayHaveActed(bus.QueueMessage{Message: bus.Message{Deliveries: deliveries}, MaybeRepeated: true}, last); got != want {
			t.Errorf("at delivery %d: %t", deliveries, got)
		}
	}
}
