package planner

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestACommandThatWaitsForAnOperatorIsNotStuck(t *testing.T) {
	for name, c := range map[string]struct {
		result, objection string
		want              time.Duration
	}{
		"blocked by a disruption budget": {ledger.Waiting, "", time.Hour},
		"kept by a parent":               {ledger.Waiting, "harm", time.Hour},
		"held for approval":              {ledger.Held, "harm", 0},
		"a dead letter":                  {ledger.Failed, "", 0},
		"finished":                       {ledger.Done, "", 0},
	} {
		w := jobtest.New(t)
		cluster, key := w.View(), &pb.CaseKey{Job: "cleanup", Uid: "target"}
		command := &pb.Command{Id: "command", Decided: timestamppb.New(w.Now)}
		cluster.View.Apply(&pb.Case{Cluster: w.Name, Key: key, Commands: []*pb.Command{command}})
		cluster.View.Apply(&pb.Outcome{
			Cluster: w.Name, CaseKey: key, Id: command.GetId(), Objection: c.objection, Entry: &pb.Entry{Result: c.result},
		})
		if got := oldestCommandAge(cluster, w.Now.Add(time.Hour)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
