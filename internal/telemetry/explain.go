package telemetry

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var results = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "sexton_results_total", Help: "Ledger entries written.",
}, []string{"cluster", "action", "result", "reason"})

var actionsDone atomic.Uint64

// ActionsDone counts the entries with the result done that Explain has been given.
func ActionsDone() uint64 { return actionsDone.Load() }

// Explain reports a ledger entry in the log and in metrics, under the same reason.
func Explain(ctx context.Context, log *slog.Logger, entry *pb.Entry) {
	results.WithLabelValues(entry.GetCluster(), entry.GetAction(), entry.GetResult(), entry.GetReason()).Inc()
	if entry.GetResult() == ledger.Done {
		actionsDone.Add(1)
	}
	level := slog.LevelInfo
	if entry.GetResult() == ledger.Failed {
		level = slog.LevelWarn
	}
	if entry.GetActor() != "" || entry.GetNote() != "" {
		log = log.With("actor", entry.GetActor(), "note", entry.GetNote())
	}
	log.Log(ctx, level, entry.GetMessage(), "cluster", entry.GetCluster(), "action", entry.GetAction(),
		"target", ledger.Describe(entry.GetTarget()), "result", entry.GetResult(), "reason", entry.GetReason(),
		"rule", entry.GetRule(), "cause", entry.GetCause())
}

// Annotate puts a ledger entry's fields on the span in ctx.
func Annotate(ctx context.Context, entry *pb.Entry) {
	if !IsExporting() {
		return
	}
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(
		attribute.String("k8s.cluster.name", entry.GetCluster()),
		attribute.String("k8s.namespace.name", entry.GetTarget().GetNamespace()),
		attribute.String("sexton.target", ledger.Describe(entry.GetTarget())),
		attribute.String("sexton.action", entry.GetAction()),
		attribute.String("sexton.result", entry.GetResult()),
		attribute.String("sexton.reason", entry.GetReason()),
		attribute.String("sexton.cause", entry.GetCause()),
	)
	if entry.GetResult() == ledger.Failed {
		span.SetStatus(codes.Error, entry.GetMessage())
	}
}
