// Package telemetry sets up traces, logs and metrics, and reports a ledger entry in all three under one reason. No OTEL_*
// setting keeps a service from starting, and nothing is exported unless one asks for that.
package telemetry

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sexton-dev/sexton/internal/version"
)

// Tracer returns the tracer of all of Sexton's own spans.
func Tracer() trace.Tracer {
	return otel.Tracer("github.com/sexton-dev/sexton")
}

var exporting atomic.Bool

// IsExporting reports whether this process's spans go anywhere. If not, only their ids are of any use.
func IsExporting() bool { return exporting.Load() }

// StartTracing installs the process's tracer, configured by the standard OTEL_* variables, and returns a function
// that flushes it. Spans get ids even when nothing exports them, since the ledger and the log carry the trace id.
//
// As the specification demands, a setting that cannot be used gets a warning, and is no error.
func StartTracing(ctx context.Context, log *slog.Logger, serviceName string) (flush func(), err error) {
	if err := mendEnvironment(log); err != nil {
		return nil, err
	}
	otel.SetErrorHandler(&exportErrors{log: log})
	otel.SetLogger(sdkLogger(log))
	described, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", serviceName), attribute.String("service.version", version.String())),
		resource.WithProcessPID(), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		log.WarnContext(ctx, "spans will lack some resource attributes", "error", err)
	}
	options := exporters(ctx, log)
	exporting.Store(len(options) > 0)
	provider := sdktrace.NewTracerProvider(append(options, sdktrace.WithResource(described))...)
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(autoprop.NewTextMapPropagator())
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.WarnContext(ctx, "could not export the last spans", "error", err)
		}
	}, nil
}

// sdkLogger puts what the SDK says, such as that it cannot read a certificate, into Sexton's log and format.
func sdkLogger(log *slog.Logger) logr.Logger {
	const onlyErrors, warnings, everything = 0, 1, 8 // These are the SDK's verbosities.
	level, verbosity := slog.LevelWarn, warnings
	switch os.Getenv(logLevelVariable) {
	case "error", "fatal":
		verbosity = onlyErrors
	case "debug", "trace":
		level, verbosity = slog.LevelInfo, everything
	}
	write := func(_, text string) {
		log.Log(context.Background(), level, "the OpenTelemetry SDK reports", "report", text)
	}
	return funcr.New(write, funcr.Options{Verbosity: verbosity})
}

// exporters starts the exporters that the environment names. It departs from the specification in one thing: with no
// setting at all, nothing is sent to localhost.
func exporters(ctx context.Context, log *slog.Logger) (options []sdktrace.TracerProviderOption) {
	if os.Getenv(disabledVariable) == "true" {
		return nil
	}
	names := os.Getenv(exporterVariable)
	if names == "" && otlpSetting("ENDPOINT") != "" {
		names = "otlp"
	}
	for name := range strings.SplitSeq(names, ",") {
		var (
			exporter sdktrace.SpanExporter
			err      error
		)
		switch {
		case name == "otlp" && otlpSetting("PROTOCOL") == "grpc":
			exporter, err = otlptracegrpc.New(ctx)
		case name == "otlp":
			exporter, err = otlptracehttp.New(ctx)
		case name == "console":
			exporter, err = stdouttrace.New(stdouttrace.WithWriter(os.Stdout))
		default:
			continue
		}
		if err != nil {
			log.WarnContext(ctx, "an exporter of spans could not start", "exporter", name, "error", err)
			continue
		}
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	return options
}

// exportErrors logs at most one failure a minute, since a collector that is down fails every batch.
type exportErrors struct {
	log    *slog.Logger
	mu     sync.Mutex
	logged time.Time
}

func (e *exportErrors) Handle(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.logged) > time.Minute {
		e.logged = time.Now()
		e.log.Warn("could not export spans", "error", err)
	}
}

// Trace is a W3C trace context in the form in which it is stored.
type Trace struct {
	Parent, State string
}

// TraceOf returns the context of the span in ctx.
func TraceOf(ctx context.Context) Trace {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return Trace{Parent: carrier["traceparent"], State: carrier["tracestate"]}
}

// Continue returns a context whose next span is a child of t.
func (t Trace) Continue(ctx context.Context) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": t.Parent, "tracestate": t.State})
}

// TraceID returns the id of the trace in ctx, or "".
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		return span.TraceID().String()
	}
	return ""
}
