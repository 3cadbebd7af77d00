package gateway

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// signature is who changes something, why and when.
type signature struct {
	// actor is empty if the API has no tokens.
	actor, note string
	time        *timestamppb.Timestamp
}

// sign returns the caller's signature, with a request's reason as its note, on one line.
func sign(ctx context.Context, reason string) (signature, error) {
	note := strings.Join(strings.Fields(reason), " ")
	if length := utf8.RuneCountInString(note); length > ledger.MaxNote {
		return signature{}, invalid("the reason has %d characters, and may have %d", length, ledger.MaxNote)
	}
	return signature{actor: callerOf(ctx).token.Name, note: note, time: timestamppb.Now()}, nil
}

// entry returns the ledger's entry for what the caller has done. deed follows their name in its message.
func (s signature) entry(action, reason, deed string) *pb.Entry {
	return &pb.Entry{
		Id: ledger.ID(nuid.Next()), Time: s.time, Action: action, Result: ledger.Done, Reason: reason, Target: &pb.Ref{},
		Actor: s.actor, Note: s.note, Message: ledger.Who(s.actor) + " " + deed + ledger.Because(s.note),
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
