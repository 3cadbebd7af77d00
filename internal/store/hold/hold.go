// Package hold stops every write when the store turns out to be old or damaged, until an operator resumes.
package hold

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Loss is one thing that is wrong with the store.
type Loss struct {
	// Reason is ledger.StoreRestored or ledger.StoreDamaged.
	Reason string
	// Lost says what is lost. Every user can read it, so it names no cluster, namespace or object.
	Lost string
	// Since is when the store was last known to be sound. A hold from before then has come back with an old copy. Its time
	// is set to now, since that time says which graces and approvals count.
	Since time.Time
	// Cluster is set by a watcher, which may write only to the ledger of its own cluster.
	Cluster string
	// Actor and Note are set if an operator's command is the cause.
	Actor, Note string
}

// Raise stores a hold, or adds to the one in force, and tells of the loss in the log and the ledger.
func Raise(ctx context.Context, b *bus.Bus, log *slog.Logger, loss Loss) error {
	var hold *pb.Pause
	err := bus.Update(ctx, b, &pb.Controls{}, func(stored *pb.Controls) proto.Message {
		var controls *pb.Controls
		controls, hold = pauses.Hold(stored, loss.Reason, loss.Lost, time.Now())
		if hold.GetTime().AsTime().Before(loss.Since) {
			hold.Time = timestamppb.Now()
		}
		return controls
	})
	if err != nil {
		return err
	}
	log.ErrorContext(ctx, pauses.ExplainHold(hold))
	entry := pauses.About(&pb.Entry{
		Time:    timestamppb.Now(),
		Action:  ledger.Pause,
		Target:  &pb.Ref{},
		Result:  ledger.Done,
		Reason:  loss.Reason,
		Message: pauses.Summary(hold) + ": " + loss.Lost,
		Actor:   loss.Actor,
		Note:    loss.Note,
	}, hold)
	entry.Id = ledger.ID(entry.GetCause(), loss.Cluster, loss.Lost)
	entry.Cluster = loss.Cluster
	telemetry.Explain(ctx, log, entry)
	return b.Put(ctx, bus.Event{Data: entry, Cause: entry.GetCause()})
}
