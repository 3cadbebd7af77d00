package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

// examineLedger demands an entry for each write and each acknowledged action of an operator since the bus last lost its
// data, and no failure that the churn does not explain.
func (r *run) examineLedger(ctx context.Context, expected []expectedEntry) (problems []error) {
	entries, err := r.readLedger(ctx)
	if err != nil {
		return []error{err}
	}
	writes := map[string]int{}
	byOperators := map[string]bool{}
	for _, entry := range entries {
		name := entry.GetTarget().GetName()
		switch {
		case ledger.ByOperator(entry):
			byOperators[entry.GetAction()+" "+entry.GetNote()] = true
		case entry.GetResult() == ledger.Done:
			writes[entry.GetAction()+" "+name]++
		case entry.GetResult() == ledger.Failed && !r.explains(entry):
			problems = append(problems, harmf("needs help: %s of %s failed: %s", entry.GetAction(), name, entry.GetMessage()))
		}
	}
	for _, want := range expected {
		line := want.action + " " + want.write.Name
		if r.isWiped(want.write.Time) {
			continue
		}
		writes[line]--
		if writes[line] < 0 {
			problems = append(problems, fmt.Errorf("missing from the ledger: %s, at %s", line, want.write.Time.Format(clock)))
		}
	}
	for _, want := range r.operatorActions {
		if !r.isWiped(want.time) && !byOperators[want.action+" "+want.note] {
			problems = append(problems, fmt.Errorf("missing from the ledger: the operator's %s, at %s", want.note, want.time.Format(clock)))
		}
	}
	return problems
}

func (r *run) readLedger(ctx context.Context) (entries []*pb.Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerPatience)
	defer cancel()
	stream, err := sextonv1connect.NewSextonServiceClient(http.DefaultClient, "http://"+r.gateway().Address).Log(ctx, &pb.LogRequest{})
	if err != nil {
		return nil, err
	}
	for stream.Receive() {
		entries = append(entries, stream.Msg().GetEntry())
	}
	return entries, errors.Join(stream.Err(), stream.Close())
}

// explains reports whether the churn or a fault is the cause of a failure.
func (r *run) explains(failure *pb.Entry) bool {
	// A pod that pulls gets the newer build even before that is announced.
	pulledNewer := failure.GetReason() == ledger.StillStale && slices.Contains(r.overtaken, failure.GetCause())
	return pulledNewer || r.mayStall(failure) || isMeantToFail(failure.GetTarget().GetName()) || ranOutOfAttempts(failure)
}

// isWiped reports whether the bus has lost its data since a time.
func (r *run) isWiped(since time.Time) bool {
	return len(r.wipes) > 0 && since.Before(r.wipes[len(r.wipes)-1])
}
