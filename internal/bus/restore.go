package bus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// RestoringFormat marks a restore that has not finished. A restore creates the state stream first, with this as its format,
// followed by its own instance. No release reads that format, so nothing runs on a bus that is half restored.
const RestoringFormat = "unfinished restore by "

// restoreHeadroom is the room that a stream gets beyond its snapshot where it must have a size. The planner sets the real one.
const restoreHeadroom = 8 << 20

const (
	// restoreBlock is how many bytes of messages a server is given at a time.
	restoreBlock = 32 << 10
	// restoreRate is how many bytes it is given in a second. A server keeps in memory what it has stored in the last ten
	// seconds.
	restoreRate = 6 << 20
)

var (
	// ErrNotEmpty means that a bus has some of Sexton's streams, and so cannot be restored into.
	ErrNotEmpty = errors.New("the bus is not empty")

	errUnfinishedRestore = fmt.Errorf("%w: a `sexton restore` is under way or has failed; let it finish, or run it again", ErrFormat)
)

// Restore is the loading of snapshots into an empty bus. Until Finish, only its own connection can use that bus.
type Restore struct {
	bus      *Bus
	replicas int
	// needsSize is set if the account demands a limit for each stream.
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
	if replicas > 1 && !b.isClustered() {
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

// clearUnfinishedRestore fails if the bus has streams, unless an unfinished restore has left them. Those it deletes.
func (b *Bus) clearUnfinishedRestore(ctx context.Context) error {
	unmarked, unfinished, err := b.findStreams(ctx)
	if err != nil {
		return err
	}
	if !unfinished && len(unmarked) > 0 {
		return fmt.Errorf("%w: it has the streams %s", ErrNotEmpty, strings.Join(unmarked, ", "))
	}
	// Compared with the checkpoint of the store that was here before, the backup would look damaged.
	if err := b.js.DeleteStream(ctx, checkpointStream); err != nil && !IsMissing(err) {
		return fmt.Errorf("removing stream %s: %w", checkpointStream, b.explainTransfer(err))
	}
	if !unfinished {
		return nil
	}
	// The state stream is deleted last, since it is what marks the others as left by a restore.
	for _, name := range append(unmarked, stateStream) {
		if err := b.js.DeleteStream(ctx, name); err != nil {
			return fmt.Errorf("removing stream %s, which an unfinished restore has left: %w", name, b.explainTransfer(err))
		}
	}
	return nil
}

// findStreams reports whether a stream has the mark of an unfinished restore, and names those that exist without it.
func (b *Bus) findStreams(ctx context.Context) (unmarked []string, unfinished bool, err error) {
	for _, config := range (Layout{}).streams() {
		stream, err := b.js.Stream(ctx, config.Name)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			continue
		case err != nil:
			return nil, false, fmt.Errorf("looking for stream %s: %w", config.Name, b.explainTransfer(err))
		case isBeingRestored(stream.CachedInfo().Config):
			unfinished = true
		default:
			unmarked = append(unmarked, config.Name)
		}
	}
	return unmarked, unfinished, nil
}

// Order returns snapshots in the order in which they must be loaded: the state first, since it marks the restore as
// unfinished.
func (r *Restore) Order(snapshots []Snapshot) []Snapshot {
	isState := func(s Snapshot) bool { return s.Config.Name == stateStream }
	state := slices.IndexFunc(snapshots, isState)
	return append([]Snapshot{snapshots[state]}, slices.DeleteFunc(slices.Clone(snapshots), isState)...)
}

// Load creates a stream from its snapshot. The server gives up if a read blocks for 5 s.
func (r *Restore) Load(ctx context.Context, snapshot Snapshot, data io.Reader, tailBytes int64) error {
	config := r.adapt(snapshot, tailBytes)
	subject, err := r.open(ctx, config, snapshot.State)
	// A server may limit the window for duplicates. Its default, which 0 asks for, is within that limit.
	if errorCode(err) == codeInvalidConfig {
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

// adapt leaves out of a stream's settings what belonged to the NATS that it came from.
func (r *Restore) adapt(snapshot Snapshot, tailBytes int64) jetstream.StreamConfig {
	config := snapshot.Config
	config.Replicas = r.replicas
	config.Placement = nil
	config.ConsumerLimits = jetstream.StreamConsumerLimits{}
	config.MaxBytes = -1
	if r.needsSize {
		config.MaxBytes = int64(snapshot.State.Bytes) + tailBytes + restoreHeadroom
	}
	config.Metadata = maps.Clone(config.Metadata)
	maps.DeleteFunc(config.Metadata, func(key, _ string) bool { return strings.HasPrefix(key, "_nats") })
	if config.Name == stateStream {
		config.Metadata[FormatKey] = RestoringFormat + r.bus.instance
	}
	return config
}

// open asks the server to begin restoring a stream, and returns the subject that takes the snapshot's chunks.
func (r *Restore) open(ctx context.Context, config jetstream.StreamConfig, state jetstream.StreamState) (string, error) {
	var response struct {
		Subject string `json:"deliver_subject"`
	}
	err := r.bus.requestTransfer(ctx, jsAPI+"STREAM.RESTORE."+config.Name, Snapshot{Config: config, State: state}, &response)
	return response.Subject, err
}

// sendChunks sends a snapshot, compressed anew in small blocks. The server stores a whole block before it takes the next,
// syncs each message, and ends the restore as stalled if that takes 5 s. The blocks that it makes itself have thousands of
// messages, which is too many for a slow disk.
func (r *Restore) sendChunks(ctx context.Context, subject string, data io.Reader) error {
	var chunk bytes.Buffer
	block := make([]byte, restoreBlock)
	limiter := rate.NewLimiter(restoreRate, restoreRate)
	plain := s2.NewReader(data)
	blocks := s2.NewWriter(&chunk, s2.WriterBlockSize(restoreBlock), s2.WriterConcurrency(1))
	for {
		chunk.Reset()
		size, err := io.ReadFull(plain, block)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if err := limiter.WaitN(ctx, size); err != nil {
			return err
		}
		if _, err := blocks.Write(block[:size]); err != nil {
			return err
		}
		if err := blocks.Flush(); err != nil {
			return err
		}
		// An empty chunk ends the transfer, and its answer says how the restore went.
		if err := r.bus.exchange(ctx, transferTimeout, subject, chunk.Bytes(), nil); err != nil || chunk.Len() == 0 {
			return err
		}
	}
}

func (r *Restore) awaitStream(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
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
		// The record's conditions are dropped. They held when it was first stored, and name sequences that are now others.
		maps.DeleteFunc(record.Header, func(name string, _ []string) bool {
			return strings.HasPrefix(name, "Nats-") && name != jetstream.MsgTTLHeader
		})
		if _, err := r.bus.js.PublishMsg(ctx, &nats.Msg{Subject: record.Subject, Header: record.Header, Data: record.Data}); err != nil {
			return fmt.Errorf("restoring the newest records: %w", r.bus.explainTransfer(err))
		}
	}
	return nil
}

// EndTerms fences off any planner or watcher that has been left running. It would otherwise go on as if the state still had
// what it stored after the backup.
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
	config.Metadata[FormatKey] = Format
	if _, err := r.bus.js.UpdateStream(ctx, config); err != nil {
		return fmt.Errorf("marking the restore as finished: %w", err)
	}
	return r.sync()
}

// sync puts on the disk all that an embedded server has stored. For a restore, that does not sync each write.
func (r *Restore) sync() error {
	if r.bus.embedded == nil {
		return nil
	}
	return r.bus.embedded.Sync()
}
