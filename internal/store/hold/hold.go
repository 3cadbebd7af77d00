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

// Finding is one thing that is wrong with the store.
type Finding struct {
	// Reason is ledger.StoreRestored or ledger.StoreDamaged.
	Reason string
	// Lost says what is lost. Every user can read it, so it names no cluster, namespace or object.
	Lost string
	// Since is when the store was last known to be sound. A hold from before then is one that an old copy has brought
	// with it. It begins anew, since its time says which graces and approvals count.
	Since time.Time
	// Cluster is set by a watcher, which may write only to the ledger of its own cluster.
	Cluster string
	// Actor and Note are set if an operator's command is the cause.
	Actor, Note string
}

// Raise stores a hold, or adds to the one in force, and tells of the finding in the log and the ledger.
func Raise(ctx context.Context, b *bus.Bus, log *slog.Logger, finding Finding) error {
	var hold *pb.Pause
	err := bus.Update(ctx, b, &pb.Controls{}, func(stored *pb.Controls) proto.Message {
		var controls *pb.Controls
		controls, hold = pauses.Hold(stored, finding.Reason, finding.Lost, time.Now())
		if hold.GetTime().AsTime().Before(finding.Since) {
			hold.Time = timestamppb.Now()
		}
		return controls
	})
	if err != nil {
		return err
	}
	log.ErrorContext(ctx, pauses.ExplainHold(hold))
	entry := pauses.About(&pb.Entry{
		Time: timestamppb.Now(), Action: ledger.Pause, Target: &pb.Ref{}, Result: ledger.Done, Reason: finding.Reason,
		Message: pauses.Summary(hold) + ": " + finding.Lost, Actor: finding.Actor, Note: finding.Note,
	}, hold)
	entry.Id, entry.Cluster = ledger.ID(entry.GetCause(), finding.Cluster, finding.Lost), finding.Cluster
	telemetry.Explain(ctx, log, entry)
	return b.Put(ctx, bus.Event{Data: entry, Cause: entry.GetCause()})
}
