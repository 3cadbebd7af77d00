package bus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A restore creates the state stream first, and gives it this format, followed by its own instance, until it has finished.
// No release reads that format, so nothing runs on a bus that is half restored.
const restoringFormat = "unfinished restore by "

// restoreHeadroom is the room that a stream gets beyond its snapshot where it must have a size. The planner sets the real one.
const restoreHeadroom = 8 << 20

const (
	// restoreBlock is how many bytes of messages a server is given at a time.
	restoreBlock = 32 << 10
	// restoreRate is how many it is given in a second, since it keeps in memory what it has stored in the last ten.
	restoreRate = 6 << 20
)

var (
	// ErrNotEmpty means that a bus has some of Sexton's streams, and so cannot be restored into.
	ErrNotEmpty = errors.New("the bus is not empty")

	errUnfinishedRestore = fmt.Errorf("%w: a `sexton restore` is under way or has failed; let it finish, or run it again", ErrFormat)
)

// checkFormat refuses a stream that this connection must not use.
func (b *Bus) checkFormat(config jetstream.StreamConfig) error {
	switch found := config.Metadata[formatKey]; {
	case found == format || found == restoringFormat+b.instance:
		return nil
	case isBeingRestored(config):
		return errUnfinishedRestore
	default:
		return fmt.Errorf("%w: stream %s has format %q, and this release reads format %s; "+
			"run the release that wrote it, or use another account or data folder", ErrFormat, config.Name, found, format)
	}
}

func isBeingRestored(config jetstream.StreamConfig) bool {
	return strings.HasPrefix(config.Metadata[formatKey], restoringFormat)
}

// HasStreams reports whether a data folder has any, other than those of an unfinished restore. It goes by the files, since a
// server that is started on a folder changes it.
func HasStreams(dataDir string) bool {
	streams := storedStreams(dataDir)
	return len(streams) > 0 && !slices.ContainsFunc(streams, func(stream storedStream) bool {
		description, _ := os.ReadFile(stream.file(server.JetStreamMetaFile)) // One that cannot be read has no mark.
		return strings.Contains(string(description), restoringFormat)
	})
}

// Restore is the loading of snapshots into an empty bus. Until Finish, only its own connection can use that bus.
type Restore struct {
	bus       *Bus
	replicas  int
	needsSize bool
}

// BeginRestore checks that the bus is empty, apart from what an unfinished restore has left, which it removes. replicas is as
// in a Layout.
func (b *Bus) BeginRestore(ctx context.Context, snapshots []Snapshot, replicas int) (*Restore, error) {
	for _, snapshot := range snapshots {
		if err := b.checkFormat(snapshot.Config); err != nil {
			return nil, fmt.Errorf("the backup is from another release: %w", err)
		}
	}
	if err := b.checkVersion(); err != nil {
		return nil, err
	}
	if replicas > 1 && b.conn.ConnectedClusterName() == "" {
		return nil, fmt.Errorf("--replicas %d needs a NATS cluster, and this is one server", replicas)
	}
	account, err := b.js.AccountInfo(ctx)
	if err != nil {
		return nil, fmt.Errorf("JetStream does not answer: %w", b.explainTransfer(err))
	}
	r := &Restore{bus: b, replicas: b.complete(Layout{Replicas: replicas}).Replicas}
	r.needsSize = account.Limits.MaxBytesRequired || account.Tiers[fmt.Sprint("R", r.replicas)].Limits.MaxBytesRequired
	return r, b.clearUnfinishedRestore(ctx)
}

func (b *Bus) clearUnfinishedRestore(ctx context.Context) error {
	var present []string
	unfinished := false
	for _, config := range (Layout{}).streams() {
		stream, err := b.js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return fmt.Errorf("looking for stream %s: %w", config.Name, b.explainTransfer(err))
		}
		if isBeingRestored(stream.CachedInfo().Config) {
			unfinished = true
		} else {
			present = append(present, config.Name)
		}
	}
	if !unfinished && len(present) > 0 {
		return fmt.Errorf("%w: it has the streams %s", ErrNotEmpty, strings.Join(present, ", "))
	}
	// The checkpoint of the store that was here would take the backup for damaged.
	if err := b.js.DeleteStream(ctx, checkpointStream); err != nil && !IsMissing(err) {
		return fmt.Errorf("removing stream %s: %w", checkpointStream, b.explainTransfer(err))
	}
	if !unfinished {
		return nil
	}
	for _, name := range append(present, stateStream) { // The mark goes last.
		if err := b.js.DeleteStream(ctx, name); err != nil {
			return fmt.Errorf("removing stream %s, which an unfinished restore has left: %w", name, b.explainTransfer(err))
		}
	}
	return nil
}

// Order returns snapshots in the order in which they must be loaded.
func (r *Restore) Order(snapshots []Snapshot) []Snapshot {
	isState := func(s Snapshot) bool { return s.Config.Name == stateStream }
	state := slices.IndexFunc(snapshots, isState)
	return append([]Snapshot{snapshots[state]}, slices.DeleteFunc(slices.Clone(snapshots), isState)...)
}

// Load creates a stream from its snapshot. The server gives up if a read blocks for 5 s.
func (r *Restore) Load(ctx context.Context, snapshot Snapshot, data io.Reader, tailBytes int64) error {
	config := r.adapt(snapshot, tailBytes)
	subject, err := r.open(ctx, config, snapshot.State)
	if errorCode(err) == codeInvalidConfig { // A server may limit the window for duplicates, and then its default is within that.
		config.Duplicates = 0
		subject, err = r.open(ctx, config, snapshot.State)
	}
	if err == nil {
		err = r.sendChunks(ctx, subject, data)
	}
	if err == nil { // A cluster needs a moment to elect the stream's leader.
		err = r.awaitStream(ctx, config.Name)
	}
	if err != nil {
		return fmt.Errorf("restoring stream %s: %w", config.Name, r.bus.explainTransfer(err))
	}
	return nil
}

const codeInvalidConfig jetstream.ErrorCode = 10052

// adapt leaves out of a stream's settings what belonged to the NATS that it came from.
func (r *Restore) adapt(snapshot Snapshot, tailBytes int64) jetstream.StreamConfig {
	config := snapshot.Config
	config.Replicas, config.Placement, config.MaxBytes, config.ConsumerLimits = r.replicas, nil, -1, jetstream.StreamConsumerLimits{}
	if r.needsSize {
		config.MaxBytes = int64(snapshot.State.Bytes) + tailBytes + restoreHeadroom
	}
	config.Metadata = maps.Clone(config.Metadata)
	maps.DeleteFunc(config.Metadata, func(key, _ string) bool { return strings.HasPrefix(key, "_nats") })
	if config.Name == stateStream {
		config.Metadata[formatKey] = restoringFormat + r.bus.instance
	}
	return config
}

// open returns the subject that takes a snapshot's chunks.
func (r *Restore) open(ctx context.Context, config jetstream.StreamConfig, state jetstream.StreamState) (string, error) {
	var response struct {
		Subject string `json:"deliver_subject"`
	}
	err := r.bus.requestTransfer(ctx, jsAPI+"STREAM.RESTORE."+config.Name, Snapshot{Config: config, State: state}, &response)
	return response.Subject, err
}

// sendChunks compresses a snapshot anew, in small blocks. The server stores a whole block before it takes the next, syncs each
// message, and gives up on itself if that takes 5 s. One of its own blocks has thousands of messages.
func (r *Restore) sendChunks(ctx context.Context, subject string, data io.Reader) error {
	var chunk bytes.Buffer
	block, pace := make([]byte, restoreBlock), rate.NewLimiter(restoreRate, restoreRate)
	plain, blocks := s2.NewReader(data), s2.NewWriter(&chunk, s2.WriterBlockSize(restoreBlock), s2.WriterConcurrency(1))
	for {
		chunk.Reset()
		size, err := io.ReadFull(plain, block)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if err := pace.WaitN(ctx, size); err != nil {
			return err
		}
		if _, err := blocks.Write(block[:size]); err != nil {
			return err
		}
		if err := blocks.Flush(); err != nil {
			return err
		}
		// An empty chunk ends the transfer, and its answer says how the restore went.
		if err := r.bus.exchange(ctx, transferPatience, subject, chunk.Bytes(), nil); err != nil || chunk.Len() == 0 {
			return err
		}
	}
}

func (r *Restore) awaitStream(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, transferPatience)
	defer cancel()
	for {
		stream, err := r.bus.stream(ctx, name)
		if err == nil && (stream.CachedInfo().Cluster == nil || stream.CachedInfo().Cluster.Leader != "") {
			return nil
		}
		if errors.Is(err, ErrFormat) || !backoff.Sleep(ctx, 50*time.Millisecond) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// LoadTail stores the records of a tail, after their stream has been loaded.
func (r *Restore) LoadTail(ctx context.Context, tail io.Reader) error {
	for lines := json.NewDecoder(tail); lines.More(); {
		var record tailRecord
		if err := lines.Decode(&record); err != nil {
			return fmt.Errorf("reading the newest records: %w", err)
		}
		// Its conditions held when it was first stored, and name sequences that it no longer has.
		maps.DeleteFunc(record.Header, func(name string, _ []string) bool {
			return strings.HasPrefix(name, "Nats-") && name != server.JSMessageTTL
		})
		if _, err := r.bus.js.PublishMsg(ctx, &nats.Msg{Subject: record.Subject, Header: record.Header, Data: record.Data}); err != nil {
			return fmt.Errorf("restoring the newest records: %w", r.bus.explainTransfer(err))
		}
	}
	return nil
}

// EndTerms fences off a planner or a watcher that has been left running, and takes for granted what it stored after the backup.
func (r *Restore) EndTerms(ctx context.Context) error {
	var ends []Event
	err := Scan(ctx, r.bus, statePrefix+"term.>", func(term *pb.Term) {
		ends = append(ends, Event{Data: &pb.Term{Service: term.GetService(), Cluster: term.GetCluster(), Holder: r.bus.instance}})
	})
	if err != nil {
		return err
	}
	return r.bus.PutAll(ctx, ends)
}

// Finish lets Sexton use the bus.
func (r *Restore) Finish(ctx context.Context) error {
	if err := r.sync(); err != nil {
		return err
	}
	stream, err := r.bus.stream(ctx, stateStream) // It fails if another restore has taken over.
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	config.Metadata[formatKey] = format
	if _, err := r.bus.js.UpdateStream(ctx, config); err != nil {
		return fmt.Errorf("marking the restore as finished: %w", err)
	}
	return r.sync()
}

// sync puts on the disk all that an embedded server has stored, in case that does not sync its writes.
func (r *Restore) sync() error {
	if r.bus.embedded == nil || !r.bus.embedded.options.Unsynced {
		return nil
	}
	folder := filepath.Join(r.bus.embedded.options.DataDir, server.JetStreamStoreDir)
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		var file *os.File
		if err == nil {
			file, err = os.Open(path)
		}
		if errors.Is(err, fs.ErrNotExist) { // The server has removed it meanwhile.
			return nil
		}
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil && !entry.IsDir() { // Not every system can sync a folder.
			return fmt.Errorf("syncing the data folder: %w", err)
		}
		return nil
	})
}
