package gateway_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestTheDeadLetterOfACaseCanBeDroppedAndARetryTakesThatBack(t *testing.T) {
	s := start(t, "")
	client := s.client()
	letter := &pb.Outcome{
		Id: ledger.SetAsideID("c", "refresh", "u"), Cluster: "c", CaseKey: &pb.CaseKey{Job: "refresh", Uid: "u"},
		Entry: &pb.Entry{Action: ledger.Decide, Result: ledger.Failed, Reason: ledger.CaseTooLarge},
	}
	s.put(letter)
	const drop, retry = pb.Outcome_RESOLUTION_DROP, pb.Outcome_RESOLUTION_RETRY
	for _, step := range []struct {
		request *pb.ResolveDeadRequest
		want    pb.Outcome_Resolution
	}{
		{&pb.ResolveDeadRequest{Id: letter.GetId(), Resolution: drop}, drop},
		{&pb.ResolveDeadRequest{All: true, Resolution: retry}, drop},
		{&pb.ResolveDeadRequest{Id: letter.GetId(), Resolution: retry}, retry},
	} {
		_, err := client.ResolveDead(t.Context(), step.request)
		if stored, _ := bustest.Get(t, s.bus, letter); err != nil || stored.GetResolution() != step.want {
			t.Fatalf("after %v the letter is %v: %v", step.request, stored, err)
		}
	}
	if entries := bustest.Ledger(t, s.bus); len(entries) != 2 {
		t.Errorf("the ledger has %v", entries)
	}
}
