// Package server runs nats-server inside this process, on a data folder.
//
// A write is on the disk before it is acknowledged, except during a restore. Only one process at a time can use a data
// folder. Before each start the folder is repaired, without changing a message, and after a failed write the server
// restarts itself once the disk takes writes again. With a folder of passwords, each user gets only the permissions that
// package bus derives for it.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/bus"
)

// Server is an embedded, file-backed nats-server. It restarts itself after a failed write.
type Server struct {
	running atomic.Pointer[run]
	trouble atomic.Pointer[error]
	// address is where the first run listened, and so each later one. It is nil if only this process can connect.
	address *net.TCPAddr
	lock    *flock.Flock
	options Options
	log     *slog.Logger
	// stopRestarts returns once no restart can follow.
	stopRestarts func()

	// changing guards a restart, a reload and the fields below.
	changing sync.Mutex
	// settings and passwords are those in force. The passwords are keyed by the user's name.
	settings  *natsserver.Options
	passwords map[string]string
}

// run is one run of the server, from a start to a stop.
type run struct {
	*natsserver.Server
	log *serverLog
	// limit is how many bytes it may store.
	limit int64
}

func (r *run) stop() {
	r.Shutdown()
	r.WaitForShutdown()
}

// awaitReady returns once the run takes connections, or has logged why it never will.
func (r *run) awaitReady() error {
	for !r.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-r.log.fatal:
			return err
		default:
		}
	}
	return nil
}

// unhealthy returns what the server's own check finds, or "". That check allows 1 ms to see that the server has started,
// and so fails whenever it has to wait for a processor. Such a failure counts only if a patient look confirms it.
func (r *run) unhealthy() (cause string) {
	const tries = 10
	for range tries {
		cause = r.Healthz(nil).Error
		if !strings.HasPrefix(cause, "failed to be ready for connections") || !r.ReadyForConnections(time.Second) {
			break
		}
	}
	return cause
}

// Start locks the data folder and starts the server on it.
func Start(options Options, log *slog.Logger) (*Server, error) {
	passwords, settings, err := options.load()
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(options.DataDir)
	if err != nil {
		return nil, err
	}
	s := &Server{lock: lock, options: options, log: log, settings: settings, passwords: passwords.byUser}
	if err := s.start(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.address, _ = s.running.Load().Addr().(*net.TCPAddr)
	ctx, cancel := context.WithCancel(context.Background())
	var restarting sync.WaitGroup
	restarting.Go(func() { s.keepWritable(ctx) })
	s.stopRestarts = func() {
		cancel()
		restarting.Wait()
	}
	return s, nil
}

func (s *Server) start() error {
	started, err := s.startRun()
	if err == nil {
		s.running.Store(started)
		return nil
	}
	if unwritable := tryDisk(s.options.DataDir); unwritable != nil {
		return fmt.Errorf("starting the bus: %w: %w", diskTrouble(unwritable), err)
	}
	return fmt.Errorf("starting the bus: %w", err)
}

func (s *Server) startRun() (*run, error) {
	streams := storedStreams(s.options.DataDir)
	reserved, err := repairFolder(streams, s.options.isClustered(), s.log)
	if err != nil {
		return nil, err
	}
	var consumers []string
	for _, stream := range streams {
		consumers = append(consumers, stream.consumers()...)
	}
	size, err := diskOf(s.options.DataDir)
	if err != nil {
		return nil, err
	}
	started := &run{
		log: &serverLog{log: s.log, fatal: make(chan error, 1)},
		// The server's default limit goes by the room that is free at its start, and would stay too low after a disk that was
		// full for a moment. The limit must also cover what the streams reserve, even if they came from a larger disk, or no
		// stream could be changed.
		limit: max(bus.Usable(size.total), 2*reserved),
	}
	if started.Server, err = natsserver.NewServer(s.settingsFor(started, s.settings)); err != nil {
		return nil, err
	}
	started.SetLogger(started.log, false, false)
	started.Start()
	if err := started.awaitReady(); err != nil {
		started.stop()
		return nil, err
	}
	if err := dropUnopened(started.Server, consumers, s.log); err != nil {
		started.stop()
		return nil, err
	}
	return started, nil
}

// settingsFor adds a run's limit to the settings. It keeps the port of the first run, in case that was chosen at random.
func (s *Server) settingsFor(r *run, loaded *natsserver.Options) *natsserver.Options {
	settings := loaded.Clone()
	settings.JetStreamMaxStore = r.limit
	if s.address != nil {
		settings.Port = s.address.Port
	}
	return settings
}

// InProcessConn connects a client to whichever run of the server is the present one.
func (s *Server) InProcessConn() (net.Conn, error) { return s.running.Load().InProcessConn() }

// lockFolder keeps a second process out, since two servers on one folder would corrupt it.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another sexton; stop it, or pass another --data-dir or --ephemeral", dir)
	}
	return lock, nil
}

// Address is where the server listens, or "".
func (s *Server) Address() string {
	if s.address != nil {
		return s.address.String()
	}
	return ""
}

// Problem says why the server is not healthy, and what ends that. It is "" if the server takes writes, has a quorum, and
// has caught up with its peers.
func (s *Server) Problem() string {
	if trouble := s.Trouble(); trouble != nil {
		return trouble.Error()
	}
	switch cause := s.running.Load().unhealthy(); {
	case cause == "":
		return ""
	case s.options.isClustered():
		return cause + "; if that lasts while its peers are ready, empty this server's data folder, and they fill it again"
	default:
		return cause + "; if that lasts, stop Sexton and move that stream's folder out of the data folder, or restore a backup"
	}
}

// Stop shuts the server down and unlocks the folder.
func (s *Server) Stop() {
	s.stopRestarts()
	s.running.Load().stop()
	_ = s.lock.Close() // The lock ends with the process in any case.
}
