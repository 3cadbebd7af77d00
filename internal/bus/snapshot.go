package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A snapshot travels in chunks. The window is how much of it may be unacknowledged, and so in memory.
	snapshotChunk, snapshotWindow = 128 << 10, 1 << 20
	// transferTimeout is how long a server gets to send or take one chunk.
	transferTimeout = time.Minute
)

// BackedUp names the streams that cannot be rebuilt, in the order in which their snapshots must be taken. Each then has all
// that the ones before it refer to: the state is no older than its history, an outcome has its entry, and a delete its copy.
func BackedUp() []string { return []string{historyStream, stateStream, ledgerStream, copiesStream} }

// Snapshot describes JetStream's snapshot of one stream.
type Snapshot struct {
	Config jetstream.StreamConfig `json:"config"`
	State  jetstream.StreamState  `json:"state"`

	began time.Time
}

// NeedsTail reports whether the snapshot may lack records. The server leaves out a record that is replaced before it is
// read, and also its replacement. Tail copies the replacements.
func (s Snapshot) NeedsTail() bool { return s.Config.Name == stateStream }

// Snapshot writes a snapshot of a stream, without its consumers. The server gives up if a write blocks for 5 s.
func (b *Bus) Snapshot(ctx context.Context, name string, w io.Writer) (Snapshot, error) {
	snapshot := Snapshot{began: time.Now()}
	if _, err := b.stream(ctx, name); err != nil {
		return snapshot, err
	}
	chunks, err := b.conn.SubscribeSync(b.conn.NewInbox())
	if err != nil {
		return snapshot, err
	}
	defer func() { _ = chunks.Unsubscribe() }() // It fails only if the connection is closed.
	reconnects := b.conn.Stats().Reconnects
	request := snapshotRequest{
		DeliverSubject: chunks.Subject, NoConsumers: true, ChunkSize: snapshotChunk, WindowSize: snapshotWindow,
	}
	err = b.requestTransfer(ctx, jsAPI+"STREAM.SNAPSHOT."+name, request, &snapshot)
	if err == nil {
		err = receiveChunks(ctx, chunks, w)
	}
	if err == nil && b.conn.Stats().Reconnects != reconnects {
		err = errors.New("the connection to NATS broke, so a part may be missing")
	}
	if err != nil {
		return snapshot, fmt.Errorf("taking a snapshot of stream %s: %w", name, b.explainTransfer(err))
	}
	return snapshot, nil
}

func receiveChunks(ctx context.Context, chunks *nats.Subscription, w io.Writer) error {
	for {
		waiting, cancel := context.WithTimeout(ctx, transferTimeout)
		chunk, err := chunks.NextMsgWithContext(waiting)
		cancel()
		if err != nil {
			return err
		}
		if len(chunk.Data) == 0 {
			return endOfSnapshot(chunk.Header)
		}
		if _, err := w.Write(chunk.Data); err != nil {
			return err
		}
		if chunk.Reply == "" {
			continue
		}
		if err := chunk.Respond(nil); err != nil {
			return err
		}
	}
}

// endOfSnapshot reads the status of the empty chunk that ends a snapshot.
func endOfSnapshot(header nats.Header) error {
	switch status := header.Get("Status"); status {
	case "", "204":
		return nil
	case "408":
		return errors.New("NATS gave up, since nothing was taken off it for 5 s; write the backup to a faster place")
	default:
		return fmt.Errorf("NATS gave up: %s %s", status, header.Get("Description"))
	}
}

// requestTransfer makes a request of the snapshot API, for which nats.go has no calls.
func (b *Bus) requestTransfer(ctx context.Context, subject string, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return b.exchange(ctx, requestTimeout, subject, body, response)
}

// exchange sends bytes to JetStream, and reads the answer into response, which may be nil.
func (b *Bus) exchange(ctx context.Context, timeout time.Duration, subject string, body []byte, response any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := b.conn.RequestWithContext(ctx, subject, body)
	if err != nil || len(reply.Data) == 0 {
		return err
	}
	var failure struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(reply.Data, &failure); err != nil {
		return err
	}
	if failure.Error != nil {
		return failure.Error
	}
	if response == nil {
		return nil
	}
	return json.Unmarshal(reply.Data, response)
}

// explainTransfer names a lack of permissions, if there was one. To the caller that shows only as a timeout.
func (b *Bus) explainTransfer(err error) error {
	if !errors.Is(b.conn.LastError(), nats.ErrPermissionViolation) {
		return err
	}
	return fmt.Errorf("%w; connect as the user planner, with the permissions that this release's `sexton nats-users` prints",
		b.conn.LastError())
}
