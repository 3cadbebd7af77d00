package planner

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// store makes a batch of decisions durable, and then queues its commands. Each note and each new command gets a
// span in the trace of its cause.
func (l *loop) store(ctx context.Context, batch *agenda.Batch, isNew bool) error {
	var spans []trace.Span
	defer func() {
		for _, span := range spans {
			span.End()
		}
	}()
	begin := func(cause telemetry.Trace, entry *pb.Entry) context.Context {
		ctx, span := telemetry.Tracer().Start(cause.Continue(ctx), "plan "+entry.GetAction(),
			trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attribute.String("sexton.service", services.Planner)))
		spans = append(spans, span)
		telemetry.Annotate(ctx, entry)
		return ctx
	}

	var notes, records, commands []bus.Event
	for _, note := range batch.Notes {
		ctx := begin(telemetry.Trace{Parent: note.Traceparent, State: note.Tracestate}, note.Entry)
		note.Entry.TraceId = telemetry.TraceID(ctx)
		notes = append(notes, bus.Event{Data: note.Entry, Cause: note.Entry.GetCause(), Trace: telemetry.TraceOf(ctx)})
	}
	for _, record := range batch.Records {
		records = append(records, bus.Event{Data: record})
	}
	for _, command := range batch.Commands {
		cause := telemetry.Trace{Parent: command.GetTraceparent(), State: command.GetTracestate()}
		if isNew {
			cause = telemetry.TraceOf(begin(cause, ledger.ForCommand(command, &ledger.Verdict{Result: ledger.Waiting, Reason: command.GetReason()})))
			issued.WithLabelValues(command.GetCluster(), command.GetAction()).Inc()
		}
		commands = append(commands, bus.Event{Data: command, Cause: command.GetCause(), Trace: cause})
	}

	if err := l.putAll(ctx, notes); err != nil {
		return err
	}
	for i, note := range batch.Notes {
		telemetry.Explain(notes[i].Trace.Continue(ctx), l.Log, note.Entry)
	}
	if err := l.term.Put(ctx, records...); err != nil {
		return err
	}
	return l.putAll(ctx, commands)
}

// putAll stores entries or commands. The ledger and the queues take each only once, so it can send them again.
func (l *loop) putAll(ctx context.Context, events []bus.Event) error {
	if len(events) == 0 {
		return nil
	}
	return l.term.Persist(ctx, func() error { return l.Bus.PutAll(ctx, events) })
}
