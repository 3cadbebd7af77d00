package gateway_test

import (
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestTheQueueDoesNotSayThatAFinishedCommandWaitsForAWorker(t *testing.T) {
	s := start(t, "")
	client := s.client()
	expectQueue := func(want ...string) {
		t.Helper()
		stream, err := client.Queue(t.Context(), &pb.QueueRequest{})
		if err != nil {
			t.Fatal(err)
		}
		var messages []string
		for stream.Receive() {
			messages = append(messages, stream.Msg().GetEntry().GetMessage())
		}
		if stream.Err() != nil || !slices.Equal(messages, want) {
			t.Errorf("the queue says %q, want %q: %v", messages, want, stream.Err())
		}
	}

	key := &pb.CaseKey{Job: "reap", Uid: "u"}
	s.put(&pb.Case{
		Cluster: "c", Key: key,
		Commands:  []*pb.Command{{Id: "first", Cluster: "c", CaseKey: key, Action: ledger.Delete}},
		Standings: []*pb.Standing{{Result: ledger.Waiting, Reason: ledger.Queued, Message: "waiting for a worker"}},
	})
	expectQueue("waiting for a worker")

	s.put(&pb.Outcome{Id: "first", Cluster: "c", CaseKey: key, Entry: &pb.Entry{Action: ledger.Delete, Result: ledger.Done}})
	expectQueue("a worker has dealt with it, which the planner has yet to take in")
}
