package bus_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func outsideOptions(t *testing.T, config string) *natsserver.Options {
	t.Helper()
	file := filepath.Join(t.TempDir(), "nats.conf")
	must(t, os.WriteFile(file, []byte("debug: false\n"+config), 0o600))
	options, err := natsserver.ProcessConfigFile(file)
	must(t, err)
	options.Host, options.Port = "127.0.0.1", natsserver.RANDOM_PORT
	options.JetStream, options.StoreDir, options.NoSigs = true, t.TempDir(), true
	return options
}

func startOutside(t *testing.T, options *natsserver.Options) *natsserver.Server {
	t.Helper()
	node, err := natsserver.NewServer(options)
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
			testEverythingWorks(t, c.start(t, c.config))
		})
	}
}

func testEverythingWorks(t *testing.T, options bus.Options) {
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
}

func TestAnAccountWithTooFewStreamsIsToldANumberThatIsEnough(t *testing.T) {
	t.Parallel()
	layout := bus.Layout{Retention: time.Hour}
	cramped := bustest.Connect(t, startOneWith(t, account("max_streams: 3")), services.Planner)
	bustest.ExpectText(t, cramped.Prepare(t.Context(), layout), "raise its max_streams, since Sexton needs 8")

	options := startOneWith(t, account("max_streams: 8"))
	b := bustest.Connect(t, options, services.Planner)
	must(t, b.Prepare(t.Context(), layout))
	must(t, b.PrepareCheckpoint(t.Context(), layout))
	// Measuring the room takes a stream of its own, while all the others exist.
	_, err := bustest.JetStream(t, options).CreateStream(t.Context(), jetstream.StreamConfig{Name: "SEXTON_PROBE"})
	must(t, err)
}

func TestTheStateRefusesAWriteRatherThanDropARecord(t *testing.T) {
	t.Parallel()
	b := bustest.Connect(t, startOneWith(t, account("max_bytes_required: true")), services.Planner)
	must(t, b.Prepare(t.Context(), bus.Layout{Retention: time.Hour, Storage: bus.LeastStorage}))
	must(t, b.Put(t.Context(), bus.Event{Data: &pb.Controls{Pauses: []*pb.Pause{{Note: "oldest"}}}}))
	var err error
	for i := 0; i < 100 && err == nil; i++ {
		err = b.Put(t.Context(), bus.Event{Data: bustest.BulkyFact(i)})
	}
	bustest.ExpectText(t, err, "raise --storage")
	if controls, _, err := bus.Get(t.Context(), b, &pb.Controls{}); err != nil || len(controls.GetPauses()) != 1 {
		t.Errorf("the pause is now %v: %v", controls, err)
	}
}

func TestAnOutsideNATSThatIsFullOrHasStoppedIsNamedWithTheRemedy(t *testing.T) {
	t.Parallel()
	node := startOutside(t, outsideOptions(t, "jetstream: {max_file_store: 20M}"))
	options := bus.Options{URL: node.ClientURL()}
	b, js := bustest.Connect(t, options, services.Gateway), bustest.JetStream(t, options)
	bustest.Prepare(t, b)
	other, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"})
	must(t, err)
	// Another stream takes all the room, with ever smaller messages.
	for size := 512 << 10; size > 0; size /= 2 {
		var refused error
		for refused == nil {
			_, refused = js.Publish(t.Context(), "other", make([]byte, size))
		}
	}
	_, _ = js.Publish(t.Context(), "other", nil)
	bustest.ExpectText(t, b.Put(t.Context(), bus.Event{Data: bustest.BulkyFact(0)}), "raise the limit on storage")
	bustest.ExpectText(t, b.Problem(), "raise the limit on storage")

	must(t, other.Purge(t.Context()))
	must(t, b.TryWrite(t.Context()))
	if b.Problem() != "" {
		t.Errorf("the problem outlasts its cause: %s", b.Problem())
	}

	must(t, node.ShutdownJetStream())
	_, err = b.Inspect(t.Context())
	bustest.ExpectText(t, err, "make room and restart")
	bustest.ExpectText(t, b.AwaitStreams(t.Context()), "make room and restart")
	bustest.ExpectText(t, b.Problem(), "make room and restart")
}

// unfinishedState is what the first release asks for first. A server before 2.10 keeps no more of it than this.
var unfinishedState = jetstream.StreamConfig{
	Name: "SEXTON_STATE", Description: "The latest state of each object, tag, control, decision and command",
	Subjects: []string{"sexton.state.>"}, MaxMsgsPerSubject: 1,
}

func TestAStreamWithoutMetadataIsTakenOverOnlyIfItIsSextons(t *testing.T) {
	t.Parallel()
	options := bustest.Start(t)
	b, js := bustest.Connect(t, options, services.Planner), bustest.JetStream(t, options)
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
