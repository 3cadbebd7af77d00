package telemetry_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/sexton-dev/sexton/internal/telemetry"
)

// collector takes OTLP on loopback, over HTTP and over gRPC without TLS, and keeps it as text.
type collector struct {
	*httptest.Server
	mu   sync.Mutex
	text string
}

func startCollector(t *testing.T) *collector {
	t.Helper()
	c := &collector{}
	c.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.text += r.Header.Get("Content-Type") + " " + r.Header.Get("X-Key") + " " + string(body)
		if r.ProtoMajor == 2 {
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			_, _ = w.Write(make([]byte, 5)) // This is gRPC's frame of an empty message.
		}
	}))
	c.Config.Protocols = new(http.Protocols)
	c.Config.Protocols.SetHTTP1(true)
	c.Config.Protocols.SetUnencryptedHTTP2(true)
	c.Start()
	t.Cleanup(c.Close)
	return c
}

// traced is what came of one span.
type traced struct {
	exported, printed, log string
	headers                propagation.MapCarrier
}

// traceUnder starts tracing with the settings, which lack OTEL_ and in which ADDRESS is the collector's, and makes a span.
func traceUnder(t *testing.T, settings string) traced {
	t.Helper()
	for _, inherited := range os.Environ() {
		if name, _, _ := strings.Cut(inherited, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	c := startCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.URL)
	for setting := range strings.SplitSeq(settings, " ; ") {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("OTEL_"+name, strings.ReplaceAll(value, "ADDRESS", c.Listener.Addr().String()))
	}
	console, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = console
	defer func() {
		os.Stdout = stdout
		_ = console.Close()
	}()

	var log strings.Builder
	flush, err := telemetry.StartTracing(t.Context(), slog.New(slog.NewTextHandler(&log, nil)), "sexton")
	if err != nil {
		t.Fatal(err)
	}
	ctx, span := telemetry.Tracer().Start(context.Background(), "the-span")
	if telemetry.TraceID(ctx) == "" {
		t.Error("the span has no trace id")
	}
	got := traced{headers: propagation.MapCarrier{}}
	otel.GetTextMapPropagator().Inject(ctx, got.headers)
	span.End()
	flush()

	printed, err := os.ReadFile(console.Name())
	if err != nil {
		t.Fatal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	got.exported = c.text
	got.printed = string(printed)
	got.log = log.String()
	return got
}

func TestEverySettingWorksOrGetsAWarning(t *testing.T) {
	const span, otlp = "the-span", "EXPORTER_OTLP_"
	// An empty field means that there is nothing of the kind.
	for settings, want := range map[string]struct{ exported, printed, warning string }{
		"TRACES_EXPORTER=":                 {exported: span},
		"TRACES_EXPORTER=OTLP":             {exported: span},
		"TRACES_EXPORTER=console":          {printed: span},
		"TRACES_EXPORTER=otlp, Console,":   {exported: span, printed: span},
		"TRACES_EXPORTER=None":             {},
		"TRACES_EXPORTER=otlp,none":        {warning: "none is listed with others"},
		"TRACES_EXPORTER=zipkin":           {exported: span, warning: "zipkin"},
		"TRACES_EXPORTER=zipkin,console":   {printed: span, warning: "zipkin"},
		"SDK_DISABLED=TRUE":                {},
		"SDK_DISABLED=1":                   {exported: span, warning: "OTEL_SDK_DISABLED"},
		"METRICS_EXPORTER=otlp":            {exported: span, warning: "OTEL_METRICS_EXPORTER"},
		"LOGS_EXPORTER=none":               {exported: span},
		"CONFIG_FILE=otel.yaml":            {exported: span, warning: "OTEL_CONFIG_FILE"},
		"LOG_LEVEL=loud":                   {exported: span, warning: "OTEL_LOG_LEVEL"},
		"PROPAGATORS=tracecontext,pigeon":  {exported: span, warning: "pigeon"},
		"SERVICE_NAME=chores":              {exported: "chores"},
		"RESOURCE_ATTRIBUTES=team=a%20b,":  {exported: "a b"},
		"RESOURCE_ATTRIBUTES=s3cret,k=old": {exported: "old", warning: "item 1"},
		"RESOURCE_ATTRIBUTES=k=%ff":        {exported: span, warning: "item 1"},
		"TRACES_SAMPLER=Always_Off":        {},
		"TRACES_SAMPLER=xray":              {exported: span, warning: "OTEL_TRACES_SAMPLER"},
		"BSP_MAX_QUEUE_SIZE=2147483647":    {exported: span, warning: "OTEL_BSP_MAX_QUEUE_SIZE"},
		"BSP_SCHEDULE_DELAY=5s":            {exported: span, warning: "OTEL_BSP_SCHEDULE_DELAY"},
		"SPAN_EVENT_COUNT_LIMIT=-1":        {exported: span, warning: "OTEL_SPAN_EVENT_COUNT_LIMIT"},

		"TRACES_SAMPLER=traceidratio ; TRACES_SAMPLER_ARG=0":   {},
		"TRACES_SAMPLER=traceidratio ; TRACES_SAMPLER_ARG=NaN": {exported: span, warning: "OTEL_TRACES_SAMPLER_ARG"},

		otlp + "PROTOCOL=HTTP/JSON":                     {exported: "application/json"},
		otlp + "PROTOCOL=GRPC":                          {exported: "application/grpc"},
		otlp + "PROTOCOL=thrift":                        {exported: "application/x-protobuf", warning: "thrift"},
		otlp + "COMPRESSION=zstd":                       {exported: span, warning: "zstd"},
		otlp + "TIMEOUT=-1":                             {exported: span, warning: "OTEL_EXPORTER_OTLP_TIMEOUT"},
		otlp + "HEADERS=x-key=right,s3cret":             {exported: "right", warning: "OTEL_EXPORTER_OTLP_HEADERS"},
		otlp + "CERTIFICATE=ca.pem":                     {exported: span, warning: "has no TLS"},
		otlp + "TRACES_ENDPOINT=user:s3cret@ADDRESS/v1": {exported: span, warning: "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"},

		otlp + "PROTOCOL=http/json ; " + otlp + "TRACES_PROTOCOL=thrift": {exported: "application/json", warning: "thrift"},

		otlp + "PROTOCOL=grpc ; " + otlp + "ENDPOINT=ADDRESS ; " + otlp + "INSECURE=True": {exported: span},
	} {
		t.Run(settings, func(t *testing.T) {
			got := traceUnder(t, settings)
			expect := func(what, got, want string) {
				if !strings.Contains(got, want) || want == "" && got != "" {
					t.Errorf("%s: got %q, want %q", what, got, want)
				}
			}
			expect("the collector", got.exported, want.exported)
			expect("the console", got.printed, want.printed)
			expect("the log", got.log, want.warning)
			if strings.Contains(got.log, "s3cret") || strings.Contains(got.log, "could not export") {
				t.Errorf("the log has %q", got.log)
			}
		})
	}
}

func TestThePropagatorsAreThoseNamed(t *testing.T) {
	for names, want := range map[string]string{"": "traceparent", "pigeon": "traceparent", "B3,b3,": "b3", "none": ""} {
		t.Run(names, func(t *testing.T) {
			if got := strings.Join(traceUnder(t, "PROPAGATORS="+names).headers.Keys(), ","); got != want {
				t.Errorf("got the headers %q, want %q", got, want)
			}
		})
	}
}
