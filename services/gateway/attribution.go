package gateway

import (
	"context"

	"github.com/nats-io/nuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// attribution says who makes a change, why and when.
type attribution struct {
	// actor is the name of the caller's token. It is empty if the API has no tokens.
	actor string
	// note is the reason that the caller gave, on one line.
	note string
	time *timestamppb.Timestamp
}

// attributionOf attributes a change to the caller, now, with the reason that their request gives.
func attributionOf(ctx context.Context, reason string) (attribution, error) {
	note, err := ledger.Note(reason)
	if err != nil {
		return attribution{}, invalid("%w", err)
	}
	return attribution{actor: callerOf(ctx).token.Name, note: note, time: timestamppb.Now()}, nil
}

// entry returns the ledger's entry for what the caller has done. did, such as "paused everything", follows their name in
// its message.
func (by attribution) entry(action, reason, did string) *pb.Entry {
	return &pb.Entry{
		Id:      ledger.ID(nuid.Next()),
		Time:    by.time,
		Action:  action,
		Result:  ledger.Done,
		Reason:  reason,
		Target:  &pb.Ref{},
		Actor:   by.actor,
		Note:    by.note,
		Message: ledger.Who(by.actor) + " " + did + ledger.Because(by.note),
	}
}

// record puts entries for a change that has been made into the ledger and the log, even if the caller has hung up.
func (a api) record(ctx context.Context, entries ...*pb.Entry) error {
	ctx = context.WithoutCancel(ctx)
	var events []bus.Event
	for _, entry := range entries {
		telemetry.Explain(ctx, a.Gateway.Log, entry)
		events = append(events, bus.Event{Data: entry, Cause: entry.GetCause()})
	}
	return a.Bus.PutAll(ctx, events)
}
