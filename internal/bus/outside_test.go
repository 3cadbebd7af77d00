package bus_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func outsideOptions(t *testing.T, config string) *server.Options {
	t.Helper()
	file := filepath.Join(t.TempDir(), "nats.conf")
	must(t, os.WriteFile(file, []byte("debug: false\n"+config), 0o600))
	options, err := server.ProcessConfigFile(file)
	must(t, err)
	options.Host, options.Port = "127.0.0.1", server.RANDOM_PORT
	options.JetStream, options.StoreDir, options.NoSigs = true, t.TempDir(), true
	return options
}

func startOutside(t *testing.T, options *server.Options) *server.Server {
	t.Helper()
	node, err := server.NewServer(options)
	must(t, err)
	node.Start()
	t.Cleanup(func() { node.Shutdown(); node.WaitForShutdown() })
	if !node.ReadyForConnections(time.Minute) {
		t.Fatal("a server did not start")
	}
	return node
}

func startOneWith(t *testing.T, config string) bus.Options {
	t.Helper()
	return bus.Options{URL: startOutside(t, outsideOptions(t, config)).ClientURL()}
}

func account(limits string) string {
	return "accounts: {A: {users: [{user: a}], jetstream: {" + limits + "}}}\nno_auth_user: a\n"
}

// plainClient sees the streams as an operator's tools do.
func plainClient(t *testing.T, options bus.Options) jetstream.JetStream {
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

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func expectText(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("%q lacks %q", fmt.Sprint(got), want)
	}
}

func TestANATSWithLimitsWorks(t *testing.T) {
	t.Parallel()
	const noMemory = "jetstream: {max_memory_store: 0, max_file_store: 10Gi}"
	for name, c := range map[string]struct {
		start  func(*testing.T, string) bus.Options
		config string
	}{
		"no memory store":                  {startOneWith, noMemory},
		"no memory store, three servers":   {startClusterWith, noMemory},
		"no memory in the account":         {startOneWith, account("max_mem: 0, max_file: 1G")},
		"a tiny server":                    {startOneWith, "jetstream: {max_memory_store: 0, max_file_store: 5M}"},
		"a short duplicate window":         {startOneWith, `jetstream: {limits: {duplicate_window: "30s"}}`},
		"sizes are demanded":               {startOneWith, account("max_bytes_required: true")},
		"sizes are demanded and capped":    {startOneWith, account("max_bytes_required: true, disk_max_stream_bytes: 10M")},
		"sizes are demanded, of a quota":   {startOneWith, account("max_bytes_required: true, max_mem: 0, max_file: 100M")},
		"sizes are demanded, three copies": {startClusterWith, account("max_bytes_required: true, max_file: 300M")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := c.start(t, c.config)
			b := bustest.Connect(t, options, services.Planner)
			bustest.Prepare(t, b)
			bustest.Prepare(t, b)
			testFencing(t, options)
			testQueueingAgain(t, options)
			testLease(t, options)
			must(t, b.KeepCopy(t.Context(), &pb.Copy{Id: "a", Cluster: "c", Manifest: []byte("{}")}))
			for _, want := range []bool{true, false} {
				if first, err := b.Record(t.Context(), bus.Event{Data: &pb.Entry{Id: "a"}}); err != nil || first != want {
					t.Errorf("an entry is the first: %v, %v", first, err)
				}
			}
			condition, err := b.Inspect(t.Context())
			must(t, err)
			for _, stream := range condition.Streams {
				if stream.Err != nil || stream.Unbudgeted {
					t.Errorf("%+v", stream)
				}
			}
		})
	}
}

func TestTheStateRefusesAWriteRatherThanDropARecord(t *testing.T) {
	t.Parallel()
	b := bustest.Connect(t, startOneWith(t, account("max_bytes_required: true")), services.Planner)
	must(t, b.Prepare(t.Context(), bus.Layout{Retention: time.Hour, Storage: bus.LeastStorage}))
	must(t, b.Put(t.Context(), bus.Event{Data: &pb.Controls{Pauses: []*pb.Pause{{Note: "oldest"}}}}))
	var err error
	for i := 0; i < 100 && err == nil; i++ {
		err = b.Put(t.Context(), bus.Event{Data: bulkyFact(i)})
	}
	expectText(t, err, "raise --storage")
	if controls, _, err := bus.Get(t.Context(), b, &pb.Controls{}); err != nil || len(controls.GetPauses()) != 1 {
		t.Errorf("the pause is now %v: %v", controls, err)
	}
}

func TestAnOutsideNATSThatIsFullOrHasStoppedIsNamedWithTheRemedy(t *testing.T) {
	t.Parallel()
	node := startOutside(t, outsideOptions(t, "jetstream: {max_file_store: 20M}"))
	options := bus.Options{URL: node.ClientURL()}
	b, js := bustest.Connect(t, options, services.Gateway), plainClient(t, options)
	bustest.Prepare(t, b)
	other, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"})
	for size := 512 << 10; size > 0; size /= 2 {
		for must(t, err); err == nil; {
			_, err = js.Publish(t.Context(), "other", make([]byte, size))
		}
		err = nil
	}
	_, _ = js.Publish(t.Context(), "other", nil)
	expectText(t, b.Put(t.Context(), bus.Event{Data: bulkyFact(0)}), "raise the limit on storage")
	expectText(t, b.Problem(), "raise the limit on storage")

	must(t, other.Purge(t.Context()))
	if must(t, b.TryWrite(t.Context())); b.Problem() != "" {
		t.Errorf("the problem outlasts its cause: %s", b.Problem())
	}

	must(t, node.ShutdownJetStream())
	_, err = b.Inspect(t.Context())
	expectText(t, err, "make room and restart")
	expectText(t, b.AwaitStreams(t.Context()), "make room and restart")
	expectText(t, b.Problem(), "make room and restart")
}

// unfinishedState is what the first release asks for first. A server before 2.10 keeps no more of it than this.
var unfinishedState = jetstream.StreamConfig{
	Name: "SEXTON_STATE", Description: "The latest state of each object, tag, control, decision and command",
	Subjects: []string{"sexton.state.>"}, MaxMsgsPerSubject: 1,
}

func TestAStreamWithoutMetadataIsTakenOverOnlyIfItIsSextons(t *testing.T) {
	t.Parallel()
	options := bustest.Start(t)
	b, js := bustest.Connect(t, options, services.Planner), plainClient(t, options)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: unfinishedState.Name, Subjects: unfinishedState.Subjects})
	must(t, err)
	if err := b.Prepare(t.Context(), bus.Layout{Retention: time.Hour}); !errors.Is(err, bus.ErrFormat) {
		t.Errorf("another's stream: %v", err)
	}
	_, err = js.UpdateStream(t.Context(), unfinishedState)
	must(t, err)
	must(t, b.Prepare(t.Context(), bus.Layout{Retention: time.Hour}))
	testFencing(t, options)
}
