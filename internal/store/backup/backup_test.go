package backup_test

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/store/backup"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func emptyBus(t *testing.T) *bus.Bus { return bustest.Connect(t, bustest.Start(t), services.Planner) }

func fact(uid, version string) *pb.Object {
	return &pb.Object{Cluster: "eu", Ref: &pb.Ref{ApiVersion: "v1", Kind: "ConfigMap", Name: uid, Uid: uid}, ResourceVersion: version}
}

func deletion(id string) *pb.Entry {
	return &pb.Entry{Id: id, Cluster: "eu", Action: ledger.Delete, Result: ledger.Done, Target: &pb.Ref{Kind: "ConfigMap", Name: id}}
}

// filledBus has something in each stream.
func filledBus(t *testing.T) *bus.Bus {
	b := emptyBus(t)
	bustest.Prepare(t, b)
	must(t, b.PrepareCluster(t.Context(), "eu"))
	must(t, b.KeepCopy(t.Context(), &pb.Copy{Id: "gone", Cluster: "eu", Manifest: []byte("kind: ConfigMap")}))
	bustest.Put(t, b, fact("a", "1"), &pb.Tag{Image: "example.com/web:dev"}, deletion("gone"),
		&pb.Controls{Pauses: []*pb.Pause{{Rule: "old"}}}, &pb.Command{Id: "queued", Cluster: "eu", Action: ledger.Delete})
	awaitHistory(t, b, "1")
	bustest.Put(t, b, fact("a", "2"))
	return b
}

func awaitHistory(t *testing.T, b *bus.Bus, versions ...string) {
	t.Helper()
	bustest.Eventually(t, func() error {
		var got []string
		err := b.EachInHistory(t.Context(), []bus.Filter{bus.Objects("eu")}, func(event bus.Event) {
			if object, ok := event.Data.(*pb.Object); ok {
				got = append(got, object.GetResourceVersion())
			}
		})
		if err == nil && !slices.Equal(slices.Compact(got), versions) {
			return fmt.Errorf("history has the versions %q, want %q", got, versions)
		}
		return err
	})
}

func take(t *testing.T, b *bus.Bus) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, backup.Write(t.Context(), b, &file))
	return file.Bytes()
}

func restore(ctx context.Context, data []byte, into *bus.Bus) error {
	file, err := backup.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	return file.Restore(ctx, into, backup.Options{Actor: "ops", Note: "the disk failed"})
}

// expectRestored starts on a bus as a planner would, and demands what filledBus had, under a hold.
func expectRestored(t *testing.T, options bus.Options) {
	t.Helper()
	b := bustest.Connect(t, options, services.Planner)
	must(t, b.AwaitConnection(t.Context()))
	controls, _ := bustest.Get(t, b, &pb.Controls{})
	if pauses := controls.GetPauses(); len(pauses) != 2 || pauses[0].GetRule() != "old" || pauses[1].GetReason() != ledger.StoreRestored {
		t.Errorf("the pauses are %v", pauses)
	}
	if got, _ := bustest.Get(t, b, fact("a", "")); !proto.Equal(got, fact("a", "2")) {
		t.Errorf("the fact is %v", got)
	}
	entries := bustest.Ledger(t, b)
	if len(entries) != 2 || entries[0].GetId() != "gone" || entries[1].GetActor() != "ops" || entries[1].GetNote() != "the disk failed" {
		t.Errorf("the ledger is %v", entries)
	}
	if kept, err := b.ReadCopy(t.Context(), "eu", "gone"); err != nil || string(kept.GetManifest()) != "kind: ConfigMap" {
		t.Errorf("the copy is %v: %v", kept, err)
	}
	awaitHistory(t, b, "1", "2")
	bustest.Put(t, b, fact("a", "3"))
	awaitHistory(t, b, "1", "2", "3")
}

func TestARestoredBusHasAllButItsQueuesAndIsHeld(t *testing.T) {
	t.Parallel()
	data := take(t, filledBus(t))
	target := bustest.Start(t)
	b := bustest.Connect(t, target, services.Planner)
	must(t, restore(t.Context(), data, b))
	bustest.Prepare(t, b)
	must(t, b.PrepareCluster(t.Context(), "eu"))
	bustest.AwaitQueued(t, b, "eu", 0)
	expectRestored(t, target)
}

// A NATS cluster that is choosing its leader drops such a request without an answer.
func TestABackupAsksAgainIfItsRequestForTheNewestRecordsIsLost(t *testing.T) {
	t.Parallel()
	link := bustest.NewLink(t, bustest.StartListening(t))
	b := bustest.Connect(t, link.Options, services.Planner)
	bustest.Prepare(t, b)
	lost := link.Delay("$JS.API.CONSUMER.CREATE.SEXTON_STATE")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, backup.Write(ctx, b, io.Discard))
	if len(lost) == 0 {
		t.Fatal("no request was lost")
	}
	(<-lost)()
}

func TestARestoreEndsTheTermsInItsBackup(t *testing.T) {
	t.Parallel()
	source, target := filledBus(t), emptyBus(t)
	term, err := source.BeginTerm(t.Context(), "", false)
	must(t, err)
	must(t, restore(t.Context(), take(t, source), target))
	if _, sequence := bustest.Get(t, target, &pb.Term{Service: services.Planner}); sequence <= term.Sequence {
		t.Errorf("the term that began at %d still stands, at %d", term.Sequence, sequence)
	}
}

func TestAHoldInABackupBeginsAnew(t *testing.T) {
	t.Parallel()
	source, target := filledBus(t), emptyBus(t)
	then := time.Now().Add(-time.Hour)
	controls, _ := pauses.Hold(nil, ledger.StoreRestored, "an earlier loss", then)
	bustest.Put(t, source, controls)
	must(t, restore(t.Context(), take(t, source), target))
	controls, _ = bustest.Get(t, target, &pb.Controls{})
	if !pauses.HeldAfter(controls, then) || !strings.Contains(controls.GetPauses()[0].GetNote(), "an earlier loss") {
		t.Errorf("the controls are %v", controls)
	}
}

// roundWriter gives all its records a higher version in each round, a batch at a time and atomically. So at any one moment
// their versions fall by one at most once, and that between two batches.
type roundWriter struct {
	bus    *bus.Bus
	rounds atomic.Int32
}

const roundRecords, roundBatch = 1200, 100

func (w *roundWriter) writeRound(ctx context.Context) error {
	version := strconv.Itoa(int(w.rounds.Load()))
	for first := 0; first < roundRecords; first += roundBatch {
		if err := w.writeBatch(ctx, first, version); err != nil {
			return err
		}
	}
	w.rounds.Add(1)
	return nil
}

// writeBatch also stores a copy and then the ledger's entry for its delete, as a worker does.
func (w *roundWriter) writeBatch(ctx context.Context, first int, version string) error {
	var events []bus.Event
	for i := range roundBatch {
		object := fact(fmt.Sprintf("%04d", first+i), version)
		object.Labels = map[string]string{"ballast": ballast()}
		events = append(events, bus.Event{Data: object})
	}
	if err := w.bus.PutAtomically(ctx, events); err != nil {
		return err
	}
	id := fmt.Sprint(version, "-", first)
	if err := w.bus.KeepCopy(ctx, &pb.Copy{Id: id, Cluster: "eu"}); err != nil {
		return err
	}
	return w.bus.Put(ctx, bus.Event{Data: deletion(id)})
}

// awaitTwoRounds gives up after 2 s, since a server ends a snapshot that stalls for long.
func (w *roundWriter) awaitTwoRounds() {
	goal := w.rounds.Load() + 2
	began := time.Now()
	for w.rounds.Load() < goal && time.Since(began) < 2*time.Second {
		time.Sleep(time.Millisecond)
	}
}

func TestABackupUnderWritesIsOfOneMoment(t *testing.T) {
	t.Parallel()
	source := emptyBus(t)
	bustest.Prepare(t, source)
	writer := &roundWriter{bus: source}
	must(t, writer.writeRound(t.Context()))
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for writer.writeRound(ctx) == nil {
			continue
		}
	})
	defer writing.Wait()
	defer stop()

	// The backup stalls early in the state's snapshot, until the records that are still to be read have been replaced.
	var file bytes.Buffer
	var stall sync.Once
	must(t, backup.Write(t.Context(), source, writerFunc(func(data []byte) (int, error) {
		if bytes.Contains(data, []byte("SEXTON_STATE.snapshot")) {
			stall.Do(writer.awaitTwoRounds)
		}
		return file.Write(data)
	})))
	stop()
	target := emptyBus(t)
	must(t, restore(t.Context(), file.Bytes(), target))

	expectOneMoment(t, bustest.Records[*pb.Object](t, target, bus.Objects("eu")))
	entries := slices.DeleteFunc(bustest.Ledger(t, target), func(entry *pb.Entry) bool { return entry.GetAction() != ledger.Delete })
	if kept, err := target.ReadCopy(t.Context(), "eu", entries[len(entries)-1].GetId()); kept == nil || err != nil {
		t.Errorf("the last delete has no copy: %v", err)
	}
}

// expectOneMoment demands that the records of a roundWriter are as they were between two of its batches.
func expectOneMoment(t *testing.T, facts []*pb.Object) {
	t.Helper()
	if len(facts) != roundRecords {
		t.Fatalf("%d of %d records were restored", len(facts), roundRecords)
	}
	slices.SortFunc(facts, func(a, b *pb.Object) int { return strings.Compare(a.GetRef().GetUid(), b.GetRef().GetUid()) })
	versionOf := func(i int) int {
		version, err := strconv.Atoi(facts[i].GetResourceVersion())
		must(t, err)
		return version
	}
	for i := 1; i < roundRecords; i++ {
		fall := versionOf(i-1) - versionOf(i)
		fallsInsideBatch := fall > 0 && i%roundBatch != 0
		if fall < 0 || fallsInsideBatch || versionOf(0)-versionOf(i) > 1 {
			t.Fatalf("record 0 has version %d, record %d has %d, and the next has %d", versionOf(0), i-1, versionOf(i-1), versionOf(i))
		}
	}
}

// ballast does not compress, so that a snapshot outgrows what the server sends ahead.
func ballast() string {
	var text strings.Builder
	for range 200 {
		text.WriteString(rand.Text())
	}
	return text.String()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// partsOf returns what each part of an archive holds, as far as it can be read.
func partsOf(t *testing.T, data []byte) map[string]string {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	parts := map[string]string{}
	for _, file := range archive.File {
		part, err := file.Open()
		must(t, err)
		text, err := io.ReadAll(part)
		must(t, err)
		parts[file.Name] = string(text)
	}
	return parts
}

func TestACutOrDamagedFileIsRefused(t *testing.T) {
	t.Parallel()
	whole := take(t, filledBus(t))
	parts := partsOf(t, whole)
	for i := range whole {
		if _, err := backup.Open(bytes.NewReader(whole), int64(i)); !errors.Is(err, backup.ErrDamaged) {
			t.Fatalf("the first %d of %d bytes: %v", i, len(whole), err)
		}
		damaged := bytes.Clone(whole)
		damaged[i] ^= 0x10
		// Some bytes of an archive, such as a part's date, have no bearing on what it holds.
		if _, err := backup.Open(bytes.NewReader(damaged), int64(len(damaged))); err == nil && !maps.Equal(partsOf(t, damaged), parts) {
			t.Fatalf("a change of byte %d went unnoticed", i)
		}
	}

	replace := func(part, old, text string) func(map[string]string) {
		return func(parts map[string]string) { parts[part] = strings.ReplaceAll(parts[part], old, text) }
	}
	target := emptyBus(t)
	for want, edit := range map[string]func(map[string]string){
		"SEXTON_LEDGER.snapshot does not have the checksum": func(parts map[string]string) { parts["SEXTON_LEDGER.snapshot"] += "x" },
		"SEXTON_STATE.tail.jsonl":                           func(parts map[string]string) { delete(parts, "SEXTON_STATE.tail.jsonl") },
		"not a file of `sexton backup`":                     func(parts map[string]string) { delete(parts, "manifest.json") },
		"does not list Sexton's streams":                    replace("manifest.json", "SEXTON_COPIES", "ORDERS"),
		"it has format 2":                                   replace("manifest.json", `"format": 1`, `"format": 2`),
		"from another release":                              replace("manifest.json", `/format": "1"`, `/format": "2"`),
	} {
		edited := maps.Clone(parts)
		edit(edited)
		var file bytes.Buffer
		archive := zip.NewWriter(&file)
		for name, text := range edited {
			part, err := archive.Create(name)
			must(t, err)
			_, err = io.WriteString(part, text)
			must(t, err)
		}
		must(t, archive.Close())
		if err := restore(t.Context(), file.Bytes(), target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := target.Epoch(t.Context()); !bus.IsMissing(err) {
			t.Fatalf("%s: the bus is no longer empty: %v", want, err)
		}
	}
}

func TestARestoreNeverOverwrites(t *testing.T) {
	t.Parallel()
	data := take(t, filledBus(t))
	prepared := emptyBus(t)
	bustest.Prepare(t, prepared)
	bustest.Put(t, prepared, fact("a", "9"))
	if err := restore(t.Context(), data, prepared); !errors.Is(err, bus.ErrNotEmpty) {
		t.Fatalf("got %v", err)
	}
	if got, _ := bustest.Get(t, prepared, fact("a", "")); got.GetResourceVersion() != "9" {
		t.Errorf("the fact is %v", got)
	}
}

// failingFile fails a read that begins at an offset.
type failingFile struct {
	io.ReaderAt
	bad int64
}

func (f *failingFile) ReadAt(data []byte, offset int64) (int, error) {
	if offset == f.bad {
		return 0, errors.New("the disk has gone")
	}
	return f.ReaderAt.ReadAt(data, offset)
}

// awaitRemovals waits until the server has removed the folders of deleted streams, which it renames and then removes in the
// background. If a stream is deleted again before that, the server silently keeps its messages, and restoring it fails.
func awaitRemovals(t *testing.T, dataDir string) {
	t.Helper()
	bustest.Eventually(t, func() error {
		renamed, err := filepath.Glob(filepath.Join(dataDir, natsserver.JetStreamStoreDir, "*", "streams", ".*"))
		if len(renamed) > 0 {
			return fmt.Errorf("the server has not removed %v", renamed)
		}
		return err
	})
}

func TestARestoreThatFailsLeavesNothingThatRunsAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	data := take(t, filledBus(t))
	folder := t.TempDir()
	embedded, err := server.Start(server.Options{DataDir: folder, Unsynced: true}, bustest.Log)
	must(t, err)
	defer embedded.Stop()
	target := bus.Options{Embedded: embedded}
	planner := bustest.Connect(t, target, services.Planner)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	for _, part := range archive.File {
		if !strings.HasSuffix(part.Name, ".snapshot") {
			continue
		}
		source := &failingFile{bytes.NewReader(data), -1}
		file, err := backup.Open(source, int64(len(data)))
		must(t, err)
		source.bad, err = part.DataOffset()
		must(t, err)
		err = file.Restore(t.Context(), bustest.Connect(t, target, services.Planner), backup.Options{})
		if err == nil || !strings.Contains(err.Error(), "the disk has gone") || server.HasStreams(folder) {
			t.Fatalf("without %s: %v", part.Name, err)
		}
		awaitRemovals(t, folder)
		if _, err := planner.Epoch(t.Context()); bus.IsMissing(err) && part.Name == "SEXTON_STATE.snapshot" {
			continue // The bus is as empty as it was.
		}
		err = planner.Prepare(t.Context(), bus.Layout{Retention: time.Hour})
		if err == nil || !strings.Contains(err.Error(), "run it again") {
			t.Fatalf("without %s, a planner got %v", part.Name, err)
		}
	}
	must(t, restore(t.Context(), data, bustest.Connect(t, target, services.Planner)))
	if !server.HasStreams(folder) {
		t.Error("the folder counts as empty")
	}
	expectRestored(t, target)
}

func TestARestoreFitsTheLimitsOfAnotherNATS(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	config := filepath.Join(folder, "nats.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `
listen: "127.0.0.1:-1"
max_payload: 64KB
jetstream: {store_dir: %q, max_memory_store: 0, limits: {duplicate_window: "1m"}}
accounts: {SEXTON: {jetstream: {max_file: 64MB, max_bytes_required: true}, users: [{user: ops, password: secret}]}}
`, folder), 0o600))
	settings, err := natsserver.ProcessConfigFile(config)
	must(t, err)
	settings.NoSigs = true
	outside, err := natsserver.NewServer(settings)
	must(t, err)
	outside.Start()
	defer outside.WaitForShutdown()
	defer outside.Shutdown()
	if !outside.ReadyForConnections(time.Minute) {
		t.Fatal("NATS has not started")
	}
	target := bus.Options{URL: outside.ClientURL(), User: "ops", Password: "secret"}
	must(t, restore(t.Context(), take(t, filledBus(t)), bustest.Connect(t, target, services.Planner)))
	expectRestored(t, target)
}

// On a slow disk, a server does not get through one of its own blocks before it takes the restore for stalled.
func TestARestoreSendsFewMessagesAtATime(t *testing.T) {
	t.Parallel()
	outside, err := server.Start(server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0"}, bustest.Log)
	must(t, err)
	defer outside.Stop()
	onlooker, err := nats.Connect(outside.Address())
	must(t, err)
	defer onlooker.Close()
	chunks, err := onlooker.SubscribeSync("$JS.SNAPSHOT.RESTORE.SEXTON_COPIES.*")
	must(t, err)
	must(t, onlooker.Flush())

	source := filledBus(t)
	must(t, source.KeepCopy(t.Context(), &pb.Copy{Id: "blank", Cluster: "eu", Manifest: make([]byte, 320<<10)}))
	must(t, restore(t.Context(), take(t, source), bustest.Connect(t, bus.Options{URL: outside.Address()}, services.Planner)))
	must(t, onlooker.Flush())
	if count, _, err := chunks.Pending(); err != nil || count < 10 {
		t.Errorf("320 KiB went in %d chunks: %v", count, err)
	}
}

func TestOnlyThePlannersUserBacksUpAndRestores(t *testing.T) {
	t.Parallel()
	users := t.TempDir()
	for _, name := range []string{services.Planner, services.Gateway} {
		must(t, os.WriteFile(filepath.Join(users, name), []byte("secret"), 0o600))
	}
	outside, err := server.Start(server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", UsersDir: users}, bustest.Log)
	must(t, err)
	defer outside.Stop()
	as := func(user string) bus.Options {
		return bus.Options{URL: outside.Address(), User: user, Password: "secret"}
	}

	planner := bustest.Connect(t, as(services.Planner), services.Planner)
	must(t, restore(t.Context(), take(t, filledBus(t)), planner))
	expectRestored(t, as(services.Planner))
	take(t, planner)
	err = backup.Write(t.Context(), bustest.Connect(t, as(services.Gateway), services.Gateway), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "as the user planner") {
		t.Errorf("the gateway's user got %v", err)
	}
}
