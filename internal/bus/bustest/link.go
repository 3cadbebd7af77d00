package bustest

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
)

// Link stands between services and NATS, and can be interrupted.
type Link struct {
	// Options lead to NATS through the link.
	Options bus.Options

	mu      sync.Mutex
	address string
	down    bool
	clients map[net.Conn]bool
	// marker and lose are set while the link waits for a publish. lose gets what has the marker, in the place of NATS.
	marker []byte
	lose   func(server net.Conn, sent []byte)

	connections atomic.Int64
}

// NewLink returns a link to a server on a loopback port.
func NewLink(t *testing.T, options bus.Options) *Link {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	l := &Link{Options: bus.Options{URL: "nats://" + listener.Addr().String()}, clients: map[net.Conn]bool{}}
	l.Up(options)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.relay(t, client)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close() // This only ends the loop above.
		l.Down()
	})
	return l
}

// Down cuts every connection, and refuses new ones.
func (l *Link) Down() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for client := range l.clients {
		_ = client.Close() // It may have ended by itself.
	}
	clear(l.clients)
}

// Up lets new connections through to a server.
func (l *Link) Up(options bus.Options) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.address = strings.TrimPrefix(options.URL, "nats://")
	l.down = false
}

// Blip takes the link down until so many attempts to connect have failed, and returns once one has worked.
func (l *Link) Blip(t *testing.T, attempts int64) {
	t.Helper()
	awaitAttempts := func(count int64) {
		count += l.connections.Load()
		Eventually(t, func() error {
			if l.connections.Load() < count {
				return errors.New("nobody tries to connect")
			}
			return nil
		})
	}
	l.Down()
	awaitAttempts(attempts)
	l.mu.Lock()
	l.down = false
	l.mu.Unlock()
	Eventually(t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.clients) == 0 {
			return errors.New("nobody has connected again")
		}
		return nil
	})
}

// Delay cuts the client off as it next publishes on a subject with this prefix. The function that then arrives delivers
// the publish after all, and returns once NATS has dealt with it.
func (l *Link) Delay(prefix string) <-chan func() {
	delayed := make(chan func(), 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marker = []byte("PUB " + prefix)
	l.lose = func(server net.Conn, sent []byte) {
		delayed <- func() {
			_, _ = server.Write(sent) // The test sees what came of it.
			_ = server.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, server)
			_ = server.Close()
		}
	}
	return delayed
}

// relay ignores errors, since each of them ends the connection, and the client then makes another.
func (l *Link) relay(t *testing.T, client net.Conn) {
	defer func() { _ = client.Close() }()
	l.connections.Add(1)
	l.mu.Lock()
	address, down := l.address, l.down
	if !down {
		l.clients[client] = true
	}
	l.mu.Unlock()
	if down {
		return
	}
	server, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	buffer := make([]byte, 1<<20)
	for size, err := client.Read(buffer); err == nil; size, err = client.Read(buffer) {
		if lose := l.catch(buffer[:size]); lose != nil {
			_ = client.Close()
			lose(server, buffer[:size])
			return
		}
		_, _ = server.Write(buffer[:size])
	}
	_ = server.Close()
}

func (l *Link) catch(sent []byte) (lose func(net.Conn, []byte)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lose != nil && bytes.Contains(sent, l.marker) {
		lose, l.lose = l.lose, nil
	}
	return lose
}
