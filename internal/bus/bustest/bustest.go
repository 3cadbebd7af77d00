// Package bustest gives tests a real JetStream.
package bustest

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/server"
)

// Log discards what it is given.
var Log = slog.New(slog.DiscardHandler)

// Start starts an embedded server that lasts as long as the test.
func Start(t *testing.T) bus.Options {
	t.Helper()
	return bus.Options{Embedded: StartServer(t, server.Options{DataDir: t.TempDir()})}
}

// StartListening is Start for a server on a loopback port, as Dial, NewLink, NewTap and NewTrap need.
func StartListening(t *testing.T) bus.Options {
	t.Helper()
	embedded := StartServer(t, server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0"})
	return bus.Options{URL: "nats://" + embedded.Address()}
}

// StartServer starts an embedded server with any options, and stops it at the end of the test.
func StartServer(tb testing.TB, options server.Options) *server.Server {
	tb.Helper()
	embedded, err := server.Start(options, Log)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(embedded.Stop)
	return embedded
}

// Connect connects as a service.
func Connect(tb testing.TB, options bus.Options, service string) *bus.Bus {
	tb.Helper()
	b, err := bus.Connect(options, bus.User{Service: service}, Log)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(b.Close)
	return b
}

// Prepare creates the streams, as the planner would. It retries while a NATS cluster elects its leader.
func Prepare(t *testing.T, b *bus.Bus) {
	t.Helper()
	Eventually(t, func() error { return b.Prepare(t.Context(), bus.Layout{Retention: time.Hour}) })
}

// JetStream returns a plain client, which sees the streams as an operator's tools do.
func JetStream(t *testing.T, options bus.Options) jetstream.JetStream {
	t.Helper()
	var settings []nats.Option
	if options.Embedded != nil {
		settings = append(settings, nats.InProcessServer(options.Embedded))
	}
	conn, err := nats.Connect(options.URL, settings...)
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

// StreamInfo returns the settings and the state of a stream.
func StreamInfo(t *testing.T, js jetstream.JetStream, name string) *jetstream.StreamInfo {
	t.Helper()
	stream, err := js.Stream(t.Context(), name)
	must(t, err)
	return stream.CachedInfo()
}

// ExpectText demands that a value, such as an error, has some text in it when it is printed.
func ExpectText(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("%q lacks %q", fmt.Sprint(got), want)
	}
}
