package bus_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startCluster starts three servers. A replicated stream checks writes on another path than a single one does.
func startCluster(t *testing.T) bus.Options {
	t.Helper()
	return startClusterWith(t, "")
}

// startClusterWith takes a configuration file for each server.
func startClusterWith(t *testing.T, config string) bus.Options {
	t.Helper()
	var (
		listeners []net.Listener
		routes    []string
		urls      []string
	)
	for range 3 {
		listener := bustest.ReservePort(t)
		listeners = append(listeners, listener)
		routes = append(routes, "nats://"+listener.Addr().String())
	}
	for i, listener := range listeners {
		options := outsideOptions(t, config)
		options.ServerName = fmt.Sprint("n", i)
		options.Routes = natsserver.RoutesFromStr(strings.Join(routes, ","))
		options.Cluster = natsserver.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port}
		must(t, listener.Close())
		urls = append(urls, startOutside(t, options).ClientURL())
	}
	return bus.Options{URL: strings.Join(urls, ",")}
}

func TestOnOneServerAndOnThree(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) bus.Options{"one": bustest.Start, "three": startCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := start(t)
			bustest.Prepare(t, bustest.Connect(t, options, "planner"))
			for name, test := range map[string]func(*testing.T, bus.Options){
				"a deposed writer stores nothing":       testFencing,
				"a scan has the last write":             testScanAfterWrite,
				"a scan ends although its end is gone":  testScanOfExpiredEnd,
				"concurrent updates lose nothing":       testUpdates,
				"a queue takes a command once":          testQueueingAgain,
				"parked commands hold up no fresh work": testParking,
				"tags expire only as they were read":    testExpiry,
				"a lease has one holder":                testLease,
				"a batch takes one round trip":          testOneRoundTrip,
				"an unknown action is never queued":     testUnknownAction,
				"a flood is stored once":                testFloodsWithDuplicates,
				"a swap is all or nothing":              testSwap,
				"a kept reader has the last write":      testKeptReadAfterWrite,
				"a line counts as backlog":              testLine,
				"a stream may refuse batches":           testStreamWithoutBatches,
			} {
				t.Run(name, func(t *testing.T) { test(t, options) })
			}
		})
	}
}

func testFencing(t *testing.T, options bus.Options) {
	ctx, b := t.Context(), bustest.Connect(t, options, "watcher")
	former, err := b.BeginTerm(ctx, "fenced", false)
	must(t, err)
	must(t, former.Put(ctx, bustest.Facts("early", 1200)...))
	latter, err := bustest.Connect(t, options, "watcher").BeginTerm(ctx, "fenced", false)
	must(t, err)
	for _, n := range []int{1, 3} {
		if err := former.Put(ctx, bustest.Facts("stale", n)...); !errors.Is(err, bus.ErrDeposed) {
			t.Errorf("%d stale facts: %v", n, err)
		}
	}
	removal := bus.Event{Data: &pb.Removed{Cluster: "fenced", Record: &pb.Removed_Object{Object: &pb.Ref{Kind: "Pod", Uid: "late0"}}}}
	must(t, latter.Put(ctx, append(bustest.Facts("late", 3), removal)...))

	counts := map[string]int{}
	must(t, bus.Scan(ctx, b, bus.Objects("fenced"), func(fact *pb.Object) {
		counts[strings.TrimRight(fact.GetRef().GetUid(), "0123456789")]++
	}))
	if fmt.Sprint(counts) != "map[early:1200 late:2]" {
		t.Errorf("the state holds %v", counts)
	}
}

// NATS has any replica serve a scan, and a replica stores a write a moment after the leader has acknowledged it.
func testScanAfterWrite(t *testing.T, options bus.Options) {
	const pods = 400
	b := bustest.Connect(t, options, "watcher")
	for round := range 20 {
		cluster := fmt.Sprint("scanned-", round)
		putPods(t, b, cluster, pods)
		if scanned := bustest.Records[*pb.Object](t, b, bus.Objects(cluster)); len(scanned) != pods {
			t.Errorf("scan %d has %d of %d facts", round, len(scanned), pods)
		}
	}
}

// A removal expires, and it may be the last record that a scan waits for.
func testScanOfExpiredEnd(t *testing.T, options bus.Options) {
	const pods = 3 * jetstream.DefaultMaxMessages // That is more than a reader asks for at once.
	b := bustest.Connect(t, options, "watcher")
	putPods(t, b, "expiring", pods)
	state, err := bustest.JetStream(t, options).Stream(t.Context(), "SEXTON_STATE")
	must(t, err)
	last, err := state.GetLastMsgForSubject(t.Context(), string(bus.Objects("expiring")))
	must(t, err)
	scanned := 0
	must(t, bus.Scan(t.Context(), b, bus.Objects("expiring"), func(*pb.Object) {
		if scanned == 0 {
			must(t, state.DeleteMsg(t.Context(), last.Sequence))
		}
		scanned++
	}))
	if scanned < pods-1 {
		t.Errorf("the scan has %d of %d facts", scanned, pods)
	}
}

func putPods(t *testing.T, b *bus.Bus, cluster string, count int) {
	t.Helper()
	term, err := b.BeginTerm(t.Context(), cluster, false)
	must(t, err)
	var facts []bus.Event
	for uid := range count {
		facts = append(facts, bus.Event{Data: &pb.Object{Cluster: cluster, Ref: &pb.Ref{Kind: "Pod", Uid: fmt.Sprint(uid)}}})
	}
	must(t, term.Put(t.Context(), facts...))
}

func testUpdates(t *testing.T, options bus.Options) {
	b := bustest.Connect(t, options, "gateway")
	var writers sync.WaitGroup
	for range 10 {
		writers.Go(func() {
			if err := bus.Update(t.Context(), b, &pb.Controls{}, func(stored *pb.Controls) proto.Message {
				return &pb.Controls{Pauses: append(stored.GetPauses(), &pb.Pause{})}
			}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if controls, _, err := bus.Get(t.Context(), b, &pb.Controls{}); err != nil || len(controls.GetPauses()) != 10 {
		t.Errorf("got %v, %v", controls, err)
	}
}

func testQueueingAgain(t *testing.T, options bus.Options) {
	ctx, b := t.Context(), bustest.Connect(t, options, "planner")
	must(t, b.PutAll(ctx, bustest.Evictions("again", "c", 2)))
	must(t, b.PutAll(ctx, bustest.Evictions("again", "c", 3)))
	must(t, b.PrepareCluster(ctx, "again"))
	if backlogs, err := b.Backlogs(ctx, "again"); err != nil || backlogs[0].Unfinished != 3 {
		t.Errorf("the queues are %v: %v", backlogs, err)
	}
}

func testUnknownAction(t *testing.T, options bus.Options) {
	unknown := bus.Event{Data: &pb.Command{Cluster: "unknown", Id: "u", Action: "prune"}}
	if err := bustest.Connect(t, options, "planner").Put(t.Context(), unknown); !errors.Is(err, bus.ErrNoSubject) {
		t.Errorf("got %v", err)
	}
}

func testOneRoundTrip(t *testing.T, options bus.Options) {
	// A subscription is in force at once only on the server that it is made on, so both connect to the first.
	options.URL, _, _ = strings.Cut(options.URL, ",")
	onlooker := bustest.JetStream(t, options).Conn()
	published, err := onlooker.SubscribeSync("sexton.state.cursor.*")
	must(t, err)
	must(t, onlooker.Flush())
	b := bustest.Connect(t, options, "gateway")
	for _, size := range []int{1, 3} {
		var batch []bus.Event
		for i := range size {
			batch = append(batch, bus.Event{Data: &pb.Cursor{Source: fmt.Sprint(i)}})
		}
		must(t, b.PutAtomically(t.Context(), batch))
		for i := range size {
			msg, err := published.NextMsg(time.Minute)
			must(t, err)
			awaitsReply := msg.Reply != ""
			isBatched := msg.Header.Get(natsserver.JSBatchId) != ""
			if awaitsReply != (i == size-1) || isBatched != (size > 1) {
				t.Errorf("message %d of %d awaits a reply: %t, and is part of a batch: %t", i+1, size, awaitsReply, isBatched)
			}
		}
	}
}

func testParking(t *testing.T, options bus.Options) {
	const parked = 1100 // That is more than JetStream leaves unacknowledged by default.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	b := bustest.Connect(t, options, "deleter")
	must(t, b.PrepareCluster(ctx, "parking"))
	must(t, b.PutAll(ctx, append(bustest.Evictions("parking", "blocked", parked), bustest.Evictions("parking", "fresh", 1)...)))
	queue, err := b.Commands(ctx, services.Deleter, "parking")
	must(t, err)
	err = queue.Work(ctx, 8, func(_ context.Context, message bus.QueueMessage) time.Duration {
		if message.Data.(*pb.Command).GetId() == "fresh0" {
			cancel()
		}
		return time.Hour
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the fresh command never came: %v", err)
	}
}

func testLease(t *testing.T, options bus.Options) {
	var order []string
	second := bustest.Connect(t, options, "watcher")
	standingBy := make(chan struct{})
	done := make(chan error)
	must(t, bustest.Connect(t, options, "watcher").Lead(t.Context(), "leased", func() {}, func(context.Context) error {
		go func() {
			done <- second.Lead(t.Context(), "leased", sync.OnceFunc(func() { close(standingBy) }), func(context.Context) error {
				order = append(order, "second")
				return nil
			})
		}()
		<-standingBy
		order = append(order, "first")
		return nil
	}))
	must(t, <-done)
	if !slices.Equal(order, []string{"first", "second"}) {
		t.Errorf("they led in the order %q", order)
	}
}

func TestACommandFromBeforeARestartOfNATSMayHaveBeenDelivered(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	repeated := map[string]bool{}
	for _, prefix := range []string{"before", "after"} {
		embedded, err := server.Start(server.Options{DataDir: dir}, bustest.Log)
		must(t, err)
		b := bustest.Connect(t, bus.Options{Embedded: embedded}, "deleter")
		bustest.Prepare(t, b)
		must(t, errors.Join(b.PrepareCluster(t.Context(), "c"), b.PutAll(t.Context(), bustest.Evictions("c", prefix, 1))))
		if prefix == "after" {
			queue, err := b.Commands(t.Context(), services.Deleter, "c")
			must(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			_ = queue.Work(ctx, 1, func(_ context.Context, message bus.QueueMessage) time.Duration {
				repeated[message.Data.(*pb.Command).GetId()] = message.MaybeRepeated
				if len(repeated) == 2 {
					cancel()
				}
				return 0
			})
			cancel()
		}
		b.Close()
		embedded.Stop()
	}
	if fmt.Sprint(repeated) != "map[after0:false before0:true]" {
		t.Errorf("got %v", repeated)
	}
}

func TestDataOfAnotherFormatIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	embedded, err := server.Start(server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Token: "secret"}, bustest.Log)
	must(t, err)
	defer embedded.Stop()
	if _, err := nats.Connect(embedded.Address()); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("without the token: %v", err)
	}
	conn, err := nats.Connect(embedded.Address(), nats.Token("secret"))
	must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(t, err)
	later := jetstream.StreamConfig{Name: "SEXTON_STATE", Metadata: map[string]string{"sexton.dev/format": "2"}}
	stream, err := js.CreateStream(t.Context(), later)
	must(t, err)

	b := bustest.Connect(t, bus.Options{URL: embedded.Address(), Token: "secret"}, "planner")
	_, _, read := bus.Get(t.Context(), b, &pb.Controls{})
	for _, err := range []error{b.Prepare(t.Context(), bus.Layout{Retention: time.Hour}), read} {
		if !errors.Is(err, bus.ErrFormat) {
			t.Errorf("got %v", err)
		}
	}
	if info, err := stream.Info(t.Context()); err != nil || info.Config.Metadata["sexton.dev/format"] != "2" {
		t.Errorf("the stream is now %+v: %v", info, err)
	}
}
