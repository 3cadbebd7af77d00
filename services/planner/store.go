package planner

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// store writes a batch's ledger entries, then its records, and only then queues its commands. Each entry and each command
// gets a span in the trace of its cause.
func (l *loop) store(ctx context.Context, batch *agenda.Batch) error {
	var spans batchSpans
	defer spans.end()

	var entries, records, commands []bus.Event
	for _, note := range batch.Notes {
		spanCtx := spans.start(ctx, telemetry.Trace{Parent: note.Traceparent, State: note.Tracestate}, note.Entry)
		note.Entry.TraceId = telemetry.TraceID(spanCtx)
		if cluster := l.agenda.View.Known(note.Entry.GetCluster()); cluster != nil {
			note.Entry.Notify = policy.ChannelsFor(cluster, note.Entry)
		}
		entries = append(entries, bus.Event{Data: note.Entry, Cause: note.Entry.GetCause(), Trace: telemetry.TraceOf(spanCtx)})
	}
	for _, record := range batch.Records {
		records = append(records, bus.Event{Data: record})
	}
	for _, command := range batch.Commands {
		waiting := ledger.ForCommand(command, &ledger.Verdict{Result: ledger.Waiting, Reason: command.GetReason()})
		spanCtx := spans.start(ctx, traceOfCause(command), waiting)
		issuedCounter.WithLabelValues(command.GetCluster(), command.GetAction()).Inc()
		commands = append(commands, bus.Event{Data: command, Cause: command.GetCause(), Trace: telemetry.TraceOf(spanCtx)})
	}

	if err := l.record(ctx, entries); err != nil {
		return err
	}
	for i, note := range batch.Notes {
		telemetry.Explain(entries[i].Trace.Continue(ctx), l.Log, note.Entry)
	}
	if err := l.term.Put(ctx, records...); err != nil {
		return err
	}
	return l.dispatcher.issue(ctx, commands, batch.Ended)
}

// record stores ledger entries. The ledger takes each only once, so they can be sent again.
func (l *loop) record(ctx context.Context, entries []bus.Event) error {
	if len(entries) == 0 {
		return nil
	}
	return l.term.Retry(ctx, func() error { return l.Bus.PutAll(ctx, entries) })
}

func traceOfCause(command *pb.Command) telemetry.Trace {
	return telemetry.Trace{Parent: command.GetTraceparent(), State: command.GetTracestate()}
}

// batchSpans holds the spans of one batch, which all last until it has been stored.
type batchSpans []trace.Span

// start begins the span of one decision, and returns its context.
func (s *batchSpans) start(ctx context.Context, cause telemetry.Trace, entry *pb.Entry) context.Context {
	ctx, span := telemetry.Tracer().Start(cause.Continue(ctx), "plan "+entry.GetAction(),
		trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(attribute.String("sexton.service", services.Planner)))
	*s = append(*s, span)
	telemetry.Annotate(ctx, entry)
	return ctx
}

func (s *batchSpans) end() {
	for _, span := range *s {
		span.End()
	}
}
