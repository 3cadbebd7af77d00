package bustest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sexton-dev/sexton/internal/bus"
)

// Dial returns a plain NATS client, for what no service would do.
func Dial(t *testing.T, options bus.Options) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(options.URL)
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// Tap notes the subjects of the records and commands that services publish, whether or not a stream then stores them.
type Tap struct {
	t        *testing.T
	conn     *nats.Conn
	messages chan *nats.Msg
	subjects []string
}

// NewTap begins to listen, also on any further subjects.
func NewTap(t *testing.T, options bus.Options, further ...string) *Tap {
	t.Helper()
	tap := &Tap{t: t, conn: Dial(t, options), messages: make(chan *nats.Msg, 1<<16)}
	// The tap does not listen to queries. With a listener, one that nobody serves would time out instead of failing at
	// once.
	for _, subjects := range append([]string{"sexton.state.>", "sexton.command.>"}, further...) {
		_, err := tap.conn.ChanSubscribe(subjects, tap.messages)
		must(t, err)
	}
	must(t, tap.conn.Flush())
	return tap
}

// Subjects returns the subjects published so far that begin with one of the prefixes, in order.
func (tap *Tap) Subjects(prefixes ...string) (found []string) {
	tap.t.Helper()
	must(tap.t, tap.conn.Flush())
	for len(tap.messages) > 0 {
		tap.subjects = append(tap.subjects, (<-tap.messages).Subject)
	}
	for _, subject := range tap.subjects {
		for _, prefix := range prefixes {
			if strings.HasPrefix(subject, prefix) {
				found = append(found, subject)
			}
		}
	}
	return found
}

// Trap stands between a service and NATS. It holds up the first publish on a subject, and all that the service sends
// after it, as if the service had frozen just then.
type Trap struct {
	// Options lead to NATS through the trap.
	Options bus.Options

	marker []byte
	caught atomic.Bool
	// deliver says what becomes of the publish.
	deliver chan bool
}

// NewTrap returns a trap for subjects that begin with a prefix.
func NewTrap(t *testing.T, options bus.Options, prefix string) *Trap {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	trap := &Trap{
		Options: bus.Options{URL: "nats://" + listener.Addr().String()},
		marker:  []byte("PUB " + prefix),
		deliver: make(chan bool, 1),
	}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go trap.relay(t, client, strings.TrimPrefix(options.URL, "nats://"))
		}
	})
	t.Cleanup(func() {
		_ = listener.Close() // This only ends the loop above.
		accepting.Wait()
	})
	return trap
}

// relay ignores errors, since each of them ends the connection, and the client then makes another.
func (trap *Trap) relay(t *testing.T, client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() { _, _ = io.Copy(client, server) }()
	// The client writes whole messages at a time, and this takes more than it ever has in hand.
	buffer := make([]byte, 4<<20)
	for {
		size, err := client.Read(buffer)
		if err != nil {
			return
		}
		if !trap.letsThrough(t.Context(), buffer[:size]) {
			return
		}
		if _, err := server.Write(buffer[:size]); err != nil {
			return
		}
	}
}

// letsThrough holds up the first publish that has the marker, until Release or Cut.
func (trap *Trap) letsThrough(ctx context.Context, sent []byte) bool {
	if !bytes.Contains(sent, trap.marker) || trap.caught.Swap(true) {
		return true
	}
	select {
	case deliver := <-trap.deliver:
		return deliver
	case <-ctx.Done():
		return false
	}
}

// Await waits until the publish is held up.
func (trap *Trap) Await(t *testing.T) {
	t.Helper()
	Eventually(t, func() error {
		if !trap.caught.Load() {
			return errors.New("the publish has not come")
		}
		return nil
	})
}

// Release lets the publish through.
func (trap *Trap) Release() { trap.deliver <- true }

// Cut loses the publish, with its connection.
func (trap *Trap) Cut() { trap.deliver <- false }
