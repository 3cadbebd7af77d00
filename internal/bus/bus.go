// Package bus is the only way in which services talk: CloudEvents on NATS JetStream.
//
// The state stream keeps the latest record per subject and never expires. It is the one ordered log that the planner
// folds. A reader may miss a record that was replaced at once, but never the last one. The history stream copies
// facts from it for a retention. The commands stream is a work queue, and the ledger is append-only.
//
// Every write returns only after JetStream has stored it. Delivery is at least once.
//
// This package is the client. The embedded server is in package server, which imports this one.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/support/coalesce"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// requestTimeout bounds one exchange with JetStream.
const requestTimeout = 5 * time.Second

// ErrDisconnected means that there is no connection to NATS at the moment.
var ErrDisconnected = errors.New("not connected to NATS")

// Options say how to reach NATS.
type Options struct {
	// URL is a comma-separated list of servers. It is not used if Embedded is set.
	URL      string
	Embedded Embedded

	Credentials, NKey     string
	User, Password, Token string
	CA, Cert, Key         string
}

// Bus is one service's connection. It reconnects for ever.
type Bus struct {
	conn *nats.Conn
	js   jetstream.JetStream
	log  *slog.Logger

	service string
	// instance tells this connection from every other, those of earlier runs included.
	instance string
	opened   atomic.Pointer[openedState]
	// removalTTL is how long a removal stays in the state, as the state stream's metadata last said.
	removalTTL atomic.Pointer[string]
	// embedded is nil unless the server is in this process.
	embedded   Embedded
	problem    atomic.Pointer[problem]
	kept       *keptReads
	heartbeats atomic.Pointer[heartbeatLog]
	// copyWrites yields how many copies were stored together.
	copyWrites coalesce.Calls[Event, int]
}

// Connect returns at once, even if NATS is not up yet.
func Connect(options Options, as User, log *slog.Logger) (*Bus, error) {
	b := &Bus{log: log, service: as.Service, instance: newInstanceID(), embedded: options.Embedded}
	b.removalTTL.Store(new(longestRemoval.String()))
	settings, err := options.settings()
	if err != nil {
		return nil, err
	}
	warn := connectionWarner(options, as, log)
	b.conn, err = nats.Connect(options.URL, append(settings,
		nats.Name("sexton-"+as.Name()),
		nats.CustomInboxPrefix(as.inbox()),
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250*time.Millisecond),
		nats.PingInterval(5*time.Second),
		// Without a buffer a write fails during an outage, instead of arriving after its caller was told that it failed.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(warn),
		nats.ReconnectErrHandler(warn),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { warn(conn, err) }),
	)...)
	// The error about a malformed URL quotes it, with any password in it, so it is not passed on.
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		return nil, errors.New("--nats is not a URL such as nats://host:4222")
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	b.js, err = jetstream.New(b.conn, jetstream.WithDefaultTimeout(requestTimeout), jetstream.WithPublishAsyncTimeout(requestTimeout))
	return b, err
}

// newInstanceID ends in random letters, which make it unique. The host and the process are a hint for people.
func newInstanceID() string {
	host, _ := os.Hostname() // The id is unique without it too.
	random := nuid.Next()
	return fmt.Sprintf("%s-%d-%s", host, os.Getpid(), random[len(random)-6:])
}

// connectionWarner returns a handler that logs the connection's errors, at most twice a minute. It needs no lock, since
// the client calls its handlers one at a time.
func connectionWarner(options Options, as User, log *slog.Logger) nats.ConnErrHandler {
	var logged time.Time
	return func(_ *nats.Conn, err error) {
		if err == nil || time.Since(logged) < 30*time.Second {
			return
		}
		logged = time.Now()
		if errors.Is(err, nats.ErrPermissionViolation) {
			log.Warn("NATS refuses this service something that it needs; check its user and its cluster's name",
				"needs_user", as.Name(), "error", err)
		} else {
			log.Warn("no connection to NATS; trying again", "url", options.redactedURL(), "error", err)
		}
	}
}

func (o Options) settings() ([]nats.Option, error) {
	var settings []nats.Option
	if o.Embedded != nil {
		settings = append(settings, nats.InProcessServer(o.Embedded))
	}
	if o.Credentials != "" {
		settings = append(settings, nats.UserCredentials(o.Credentials))
	}
	if o.NKey != "" {
		setting, err := nats.NkeyOptionFromSeed(o.NKey)
		if err != nil {
			return nil, fmt.Errorf("--nats-nkey: %w", err)
		}
		settings = append(settings, setting)
	}
	if o.User != "" {
		settings = append(settings, nats.UserInfo(o.User, o.Password))
	}
	if o.Token != "" {
		settings = append(settings, nats.Token(o.Token))
	}
	if o.CA != "" {
		settings = append(settings, nats.RootCAs(o.CA))
	}
	if o.Cert != "" || o.Key != "" {
		settings = append(settings, nats.ClientCert(o.Cert, o.Key))
	}
	return settings, nil
}

// redactedURL keeps only the hosts, since a URL may hold a password or a token.
func (o Options) redactedURL() string {
	servers := strings.Split(o.URL, ",")
	for i, server := range servers {
		servers[i] = server[strings.LastIndexByte(server, '@')+1:]
	}
	return strings.Join(servers, ",")
}

// Instance is the id of this service instance.
func (b *Bus) Instance() string { return b.instance }

// Connected reports whether there is a connection to NATS at the moment.
func (b *Bus) Connected() bool { return b.conn.IsConnected() }

// Connections counts the connections that this service has made. Each may have reached another store.
func (b *Bus) Connections() uint64 { return b.conn.Stats().Reconnects + 1 }

// AwaitConnection waits a while for the first connection, and otherwise says why there is none.
func (b *Bus) AwaitConnection(ctx context.Context) error {
	began := time.Now()
	for !b.Connected() {
		if time.Since(began) > requestTimeout || !backoff.Sleep(ctx, 20*time.Millisecond) {
			cause := cmp.Or(b.conn.LastError(), errors.New("nothing answers there"))
			return fmt.Errorf("%w; check --nats and the credentials: %w", ErrDisconnected, cause)
		}
	}
	return nil
}

// ServerVersion returns the version of the NATS server that the connection is to.
func (b *Bus) ServerVersion() string { return b.conn.ConnectedServerVersion() }

// isClustered reports whether that server is one of several.
func (b *Bus) isClustered() bool { return b.conn.ConnectedClusterName() != "" }

// Close sends what is still buffered, such as acknowledgements, and disconnects.
func (b *Bus) Close() {
	// A message whose acknowledgement does not get through is delivered again.
	_ = b.conn.FlushTimeout(time.Second)
	b.conn.Close()
}

// bounded returns the context for one exchange with JetStream. It fails at once during an outage.
func (b *Bus) bounded(ctx context.Context) (context.Context, context.CancelFunc, error) {
	return b.boundedBy(ctx, requestTimeout)
}

func (b *Bus) boundedBy(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc, error) {
	if b.embedded != nil {
		if err := b.embedded.Outage(); err != nil {
			return nil, nil, err
		}
	}
	if !b.Connected() {
		return nil, nil, ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	return ctx, cancel, nil
}

// encode turns an event into a message that has this service as its source.
func (b *Bus) encode(event Event) (*nats.Msg, error) {
	msg, err := b.encodeToFit("/sexton/"+b.service, event)
	if _, removal := event.Data.(*pb.Removed); removal && err == nil {
		msg.Header.Set(jetstream.MsgTTLHeader, *b.removalTTL.Load())
	}
	return msg, err
}
