package server_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const stateFolder = "jetstream/$G/streams/SEXTON_STATE"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open starts a server on a folder, and prepares it as the planner does.
func open(t *testing.T, dir string) (b *bus.Bus, options bus.Options, stop func()) {
	t.Helper()
	embedded := bustest.StartServer(t, server.Options{DataDir: dir})
	if problem := embedded.Problem(); problem != "" {
		t.Fatal(problem)
	}
	options = bus.Options{Embedded: embedded}
	b = bustest.Connect(t, options, services.Deleter)
	must(t, b.Prepare(t.Context(), bus.Layout{Retention: time.Hour}))
	must(t, b.PrepareCluster(t.Context(), "c"))
	return b, options, func() { b.Close(); embedded.Stop() }
}

// workOff finishes commands until it has seen the wanted ones.
func workOff(t *testing.T, b *bus.Bus, wanted []bus.Event) {
	t.Helper()
	queue, err := b.Commands(t.Context(), services.Deleter, "c")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	left := slices.Clone(wanted)
	err = queue.Work(ctx, 1, func(_ context.Context, message bus.QueueMessage) time.Duration {
		command, _ := message.Data.(*pb.Command)
		left = slices.DeleteFunc(left, func(e bus.Event) bool { return e.Data.(*pb.Command).GetId() == command.GetId() })
		if len(left) == 0 {
			cancel()
		}
		return 0
	})
	if len(left) > 0 {
		t.Fatalf("%d commands were not delivered: %v", len(left), err)
	}
}

func awaitInHistory(t *testing.T, b *bus.Bus, image string) {
	t.Helper()
	bustest.Eventually(t, func() error {
		missing := fmt.Errorf("history lacks %s", image)
		err := b.EachInHistory(t.Context(), []bus.Filter{bus.Tags}, func(event bus.Event) {
			if event.Data.(*pb.Tag).GetImage() == image {
				missing = nil
			}
		})
		return errors.Join(err, missing)
	})
}

func putTags(t *testing.T, b *bus.Bus, prefix string, n int) {
	t.Helper()
	for i := range n {
		must(t, b.Put(t.Context(), bus.Event{Data: &pb.Tag{Image: fmt.Sprint(prefix, i)}}))
	}
}

var damages = map[string]func(path string, content []byte) error{
	"removed": func(path string, _ []byte) error { return os.Remove(path) },
	"cut":     func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
	"zeroed": func(path string, content []byte) error {
		clear(content[len(content)/3 : min(len(content)/3+512, len(content)*3/4)])
		return os.WriteFile(path, content, 0o600)
	},
}

func TestTheBusOpensAfterDamageToAnyFileButTheStatesMessages(t *testing.T) {
	t.Parallel()
	const records = 10
	whole := t.TempDir()
	unfinished := bustest.Evictions("c", "unfinished", records)
	b, _, stop := open(t, whole)
	putTags(t, b, "old", records)
	must(t, b.Put(t.Context(), bus.Event{Data: &pb.Removed{Cluster: "c", Record: &pb.Removed_OutcomeId{OutcomeId: "gone"}}}))
	for i := range records {
		must(t, b.Put(t.Context(), bus.Event{Data: &pb.Entry{Id: fmt.Sprint(i), Cluster: "c"}}))
		must(t, b.KeepCopy(t.Context(), &pb.Copy{Id: fmt.Sprint(i), Cluster: "c", Manifest: []byte("{}")}))
	}
	must(t, b.PutAll(t.Context(), bustest.Evictions("c", "done", records)))
	workOff(t, b, bustest.Evictions("c", "done", records))
	must(t, b.PutAll(t.Context(), unfinished))
	awaitInHistory(t, b, fmt.Sprint("old", records-1))
	stop()

	must(t, fs.WalkDir(os.DirFS(whole), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !isToBeDamaged(file) {
			return err
		}
		for name, damage := range damages {
			t.Run(strings.TrimPrefix(file, "jetstream/$G/streams/")+" "+name, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				must(t, os.CopyFS(dir, os.DirFS(whole)))
				content, err := os.ReadFile(filepath.Join(dir, file))
				must(t, errors.Join(err, damage(filepath.Join(dir, file), content)))

				b, options, _ := open(t, dir)
				expectNoOtherLoss(t, options, file, records)
				expectToWork(t, b, unfinished)
			})
		}
		return nil
	}))
}

func holdsMessages(file string) bool { return strings.HasSuffix(file, ".blk") }

// isToBeDamaged leaves out the state's messages, and the files of all consumers but two, since the others are just like them.
func isToBeDamaged(file string) bool {
	if strings.Contains(file, "/obs/") {
		return strings.Contains(file, "/deleter-c/") || strings.Contains(file, "/events-c/")
	}
	return !holdsMessages(file) || !strings.HasPrefix(file, stateFolder)
}

// expectNoOtherLoss demands that each stream has all its messages, unless the damaged file held some of them.
func expectNoOtherLoss(t *testing.T, options bus.Options, damaged string, records uint64) {
	t.Helper()
	for stream, want := range map[string]uint64{"STATE": records + 1, "HISTORY": records, "LEDGER": records, "COPIES": records} {
		mayHaveLost := holdsMessages(damaged) && strings.Contains(damaged, stream)
		held := bustest.StreamInfo(t, bustest.JetStream(t, options), "SEXTON_"+stream).State.Msgs
		if held < want && !mayHaveLost {
			t.Errorf("%s has %d of %d messages", stream, held, want)
		}
	}
}

// expectToWork writes to each stream, and reads it to its end.
func expectToWork(t *testing.T, b *bus.Bus, unfinished []bus.Event) {
	t.Helper()
	commands := slices.Concat(unfinished, bustest.Evictions("c", "new", 1))
	must(t, b.PutAll(t.Context(), commands))
	workOff(t, b, commands)
	putTags(t, b, "new", 1)
	awaitInHistory(t, b, "new0")
	must(t, b.Put(t.Context(), bus.Event{Data: &pb.Entry{Id: "new", Cluster: "c"}}))
	found, err := b.NewestEntries(t.Context(), bus.LedgerFilter{}, bus.Page{Size: 100})
	must(t, err)
	if len(found.Events) == 0 || found.Events[0].Data.(*pb.Entry).GetId() != "new" {
		t.Errorf("the ledger has %v", found.Events)
	}
	must(t, b.KeepCopy(t.Context(), &pb.Copy{Id: "new", Cluster: "c", Manifest: []byte("{}")}))
	if kept, err := b.ReadCopy(t.Context(), "c", "new"); err != nil || kept == nil {
		t.Errorf("the copy is not there: %v", err)
	}
}

func TestHistoryCarriesOnWhenTheStatesSequenceGoesBackwards(t *testing.T) {
	t.Parallel()
	dir, older := t.TempDir(), t.TempDir()
	b, _, stop := open(t, dir)
	putTags(t, b, "first", 2)
	stop()
	must(t, os.CopyFS(older, os.DirFS(filepath.Join(dir, stateFolder))))
	for round := range 2 {
		b, _, stop = open(t, dir)
		putTags(t, b, fmt.Sprint("lost", round), 5)
		awaitInHistory(t, b, fmt.Sprintf("lost%d4", round))
		stop()
		must(t, os.RemoveAll(filepath.Join(dir, stateFolder)))
		must(t, os.CopyFS(filepath.Join(dir, stateFolder), os.DirFS(older)))

		b, _, stop = open(t, dir)
		putTags(t, b, fmt.Sprint("later", round), 1)
		awaitInHistory(t, b, fmt.Sprintf("later%d0", round))
		stop()
	}
	_, options, _ := open(t, dir)
	if held := bustest.StreamInfo(t, bustest.JetStream(t, options), "SEXTON_HISTORY").State.Msgs; held != 2+2*6 {
		t.Errorf("history has %d messages", held)
	}
}

func TestStreamsThatAreDeletedComeBackWhileItRuns(t *testing.T) {
	t.Parallel()
	b, options, _ := open(t, t.TempDir())
	js := bustest.JetStream(t, options)
	maintained := make(chan struct{})
	go func() {
		defer close(maintained)
		b.Maintain(t.Context(), bus.Layout{Retention: time.Hour}, func() bool { return true })
	}()
	t.Cleanup(func() { <-maintained })
	for _, name := range []string{"SEXTON_HISTORY", "SEXTON_COMMANDS", "SEXTON_LEDGER", "SEXTON_COPIES", "KV_SEXTON_PRESENCE"} {
		must(t, js.DeleteStream(t.Context(), name))
	}
	bustest.Eventually(t, func() error {
		condition, err := b.Inspect(t.Context())
		for _, stream := range condition.Streams {
			err = errors.Join(err, stream.Err)
		}
		return err
	})
	must(t, b.PrepareCluster(t.Context(), "c"))
	expectToWork(t, b, nil)
}

func TestAnOlderBlockOfTheLedgerThatIsDamagedHidesNoLaterEntry(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	b, _, stop := open(t, dir)
	for i := range 40 { // A block has 8 MB.
		must(t, b.Put(t.Context(), bus.Event{Data: &pb.Entry{Id: fmt.Sprint(i), Cluster: "c", Message: bustest.Bulk}}))
	}
	stop()
	block := filepath.Join(dir, "jetstream/$G/streams/SEXTON_LEDGER/msgs/1.blk")
	must(t, os.Truncate(block, 1<<20))
	b, _, _ = open(t, dir)
	expectToWork(t, b, nil)
}

// startPeers starts a cluster of three embedded servers, with their data folders in dir, and prepares it.
func startPeers(t *testing.T, dir string) (servers []*server.Server, options []server.Options, planner *bus.Bus) {
	t.Helper()
	users := t.TempDir()
	for _, user := range []string{server.PeerUser, services.Planner} {
		must(t, os.WriteFile(filepath.Join(users, user), []byte("secret"), 0o600))
	}
	var (
		peers, urls []string
		listeners   []net.Listener
	)
	for range 3 {
		listener := bustest.ReservePort(t)
		listeners = append(listeners, listener)
		peers = append(peers, listener.Addr().String())
	}
	for i, listener := range listeners {
		must(t, listener.Close())
		name := fmt.Sprint("n", i)
		options = append(options, server.Options{
			DataDir: filepath.Join(dir, name), Listen: "127.0.0.1:0", UsersDir: users, Peers: peers, Name: name, PeerListen: peers[i],
		})
		embedded := bustest.StartServer(t, options[i])
		servers = append(servers, embedded)
		urls = append(urls, embedded.Address())
	}
	planner = bustest.Connect(t, bus.Options{URL: strings.Join(urls, ","), User: services.Planner, Password: "secret"}, services.Planner)
	bustest.Prepare(t, planner)
	return servers, options, planner
}

func awaitHealthy(t *testing.T, b *bus.Bus, servers ...*server.Server) {
	t.Helper()
	bustest.Eventually(t, func() error {
		for _, embedded := range servers {
			if problem := embedded.Problem(); problem != "" {
				return errors.New(problem)
			}
		}
		return b.TryWrite(t.Context())
	})
}

// repairs counts the lines of a log that tell of a repair.
type repairs struct{ atomic.Int32 }

func (r *repairs) Write(line []byte) (int, error) {
	r.Add(int32(strings.Count(string(line), "made anew")))
	return len(line), nil
}

func TestOneOfThreeServersMendsJustWhatIsDamaged(t *testing.T) {
	t.Parallel()
	servers, options, b := startPeers(t, t.TempDir())
	bustest.Eventually(t, func() error { return b.PrepareCluster(t.Context(), "c") })
	putTags(t, b, "old", 3)
	awaitHealthy(t, b, servers...)
	servers[0].Stop()
	for _, file := range []string{"SEXTON_STATE/meta.inf", "SEXTON_LEDGER/meta.sum", "SEXTON_COMMANDS/obs/deleter-c/meta.inf"} {
		must(t, os.Truncate(filepath.Join(options[0].DataDir, "jetstream/$G/streams", file), 5))
	}
	var count repairs
	mended, err := server.Start(options[0], slog.New(slog.NewTextHandler(&count, nil)))
	must(t, err)
	t.Cleanup(mended.Stop)
	awaitHealthy(t, b, mended)
	if count.Load() != 3 {
		t.Errorf("it made %d repairs", count.Load())
	}
}

func TestAServerIsHealthyHoweverLongItsCheckWaitsForAProcessor(t *testing.T) {
	t.Parallel()
	embedded := bustest.StartServer(t, server.Options{DataDir: t.TempDir()})
	// There are many more checks than processors, so that some are interrupted halfway.
	var checks sync.WaitGroup
	for range 8 * runtime.GOMAXPROCS(0) {
		checks.Go(func() {
			for range 2000 {
				if problem := embedded.Problem(); problem != "" {
					t.Error(problem)
					return
				}
			}
		})
	}
	checks.Wait()
}
