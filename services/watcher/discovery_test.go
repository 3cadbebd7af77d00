package watcher

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestASpareKindIsAskedForOnceAMinuteOrAfterASignOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		row, poller := kinds.Workloads.Called("rollout"), newDiscoveryPoller(nil)
		for _, c := range []struct {
			controller *pb.Ref
			want       time.Duration
		}{
			{nil, installPoll + sparePoll},
			{&pb.Ref{ApiVersion: kinds.AppsVersion, Kind: kinds.Deployment}, installPoll + sparePoll},
			{&pb.Ref{ApiVersion: row.APIVersion, Kind: row.Name}, installPoll},
		} {
			began := time.Now()
			poller.noteController(c.controller)
			poller.awaitSpare(t.Context(), row.Key())
			if waited := time.Since(began); waited != c.want {
				t.Errorf("after an object of %v it waited %s, want %s", c.controller, waited, c.want)
			}
		}
	})
}
