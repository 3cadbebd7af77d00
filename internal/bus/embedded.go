package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// Server is an embedded, file-backed nats-server. It restarts itself after a failed write.
type Server struct {
	running atomic.Pointer[instance]
	trouble atomic.Pointer[error]
	// address is where the first run listened, and so each later one. It is nil if only this process can connect.
	address *net.TCPAddr
	lock    *flock.Flock
	options ServerOptions
	log     *slog.Logger
	// stopKeeping returns once no restart can follow.
	stopKeeping func()

	// changing guards a restart, a reload and the fields below.
	changing sync.Mutex
	// settings and passwords, by user, are those in force.
	settings  *server.Options
	passwords map[string]string
}

// instance is one run of the server.
type instance struct {
	*server.Server
	log *serverLog
	// limit is how many bytes it may store.
	limit int64
}

func (i *instance) stop() {
	i.Shutdown()
	i.WaitForShutdown()
}

// StartServer locks the data folder and starts the server on it.
func StartServer(options ServerOptions, log *slog.Logger) (*Server, error) {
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
	var keeping sync.WaitGroup
	keeping.Go(func() { s.keepWritable(ctx) })
	s.stopKeeping = func() { cancel(); keeping.Wait() }
	return s, nil
}

func (s *Server) start() error {
	started, err := s.startInstance()
	if err == nil {
		s.running.Store(started)
		return nil
	}
	if unwritable := tryDisk(s.options.DataDir); unwritable != nil {
		return fmt.Errorf("starting the bus: %w: %w", diskTrouble(unwritable), err)
	}
	return fmt.Errorf("starting the bus: %w", err)
}

func (s *Server) startInstance() (*instance, error) {
	streams, clustered := storedStreams(s.options.DataDir), len(s.options.Peers) > 0
	reserved, err := repairFolder(streams, clustered, s.log)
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
	// By default the limit goes by the room that is free at the start, and so would outlast a disk that is full for a moment.
	// It must cover what the streams reserve, even if they came from a larger disk, or no stream could be changed.
	started := &instance{log: &serverLog{log: s.log, fatal: make(chan error, 1)}, limit: max(usable(size.total), 2*reserved)}
	if started.Server, err = server.NewServer(s.settingsFor(started, s.settings)); err != nil {
		return nil, err
	}
	started.SetLogger(started.log, false, false)
	started.Start()
	for !started.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-started.log.fatal:
			started.stop()
			return nil, err
		default:
		}
	}
	if err := dropUnopened(started.Server, consumers, s.log); err != nil {
		started.stop()
		return nil, err
	}
	return started, nil
}

// settingsFor keeps the port of the first run, in case that was chosen at random.
func (s *Server) settingsFor(run *instance, loaded *server.Options) *server.Options {
	settings := loaded.Clone()
	settings.JetStreamMaxStore = run.limit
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

// FollowUsers applies changes of the users' folder until ctx ends. A connection whose password has gone is closed.
func (s *Server) FollowUsers(ctx context.Context, log *slog.Logger) {
	for complaint := ""; s.options.UsersDir != "" && backoff.Sleep(ctx, time.Second); {
		passwords, settings, err := s.options.load()
		if err == nil {
			err = s.changeUsers(ctx, passwords.byUser, settings, log)
		}
		isNews := complaint != fmt.Sprint(err, passwords.ignored)
		if complaint = fmt.Sprint(err, passwords.ignored); isNews && err != nil {
			log.WarnContext(ctx, "the former users of the bus stay in force", "error", err)
		} else if isNews && len(passwords.ignored) > 0 {
			log.WarnContext(ctx, "these files of --nats-users are empty or name no user, and are ignored", "files", passwords.ignored)
		}
	}
}

func (s *Server) changeUsers(ctx context.Context, passwords map[string]string, settings *server.Options, log *slog.Logger) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if maps.Equal(passwords, s.passwords) {
		return nil
	}
	running := s.running.Load()
	if err := running.ReloadOptions(s.settingsFor(running, settings)); err != nil {
		return err
	}
	s.settings, s.passwords = settings, passwords
	log.InfoContext(ctx, "the users of the bus have changed", "users", len(settings.Users))
	return nil
}

// Storage returns how many bytes the data folder holds, and how many it can with the room that the disk has left.
func (s *Server) Storage() (stored, limit float64) {
	held, most := folderSize(s.options.DataDir), s.running.Load().limit
	if size, err := diskOf(s.options.DataDir); err == nil {
		most = min(most, held+size.free)
	}
	return float64(held), float64(most)
}

// room is how many bytes the streams can have. A disk that is full at the moment does not make that next to nothing.
func (s *Server) room() int64 {
	_, limit := s.Storage()
	return max(usable(int64(limit)), min(LeastStorage, s.running.Load().limit))
}

// Healthy reports whether the server takes writes, has a quorum, and has caught up with its peers.
func (s *Server) Healthy() bool { return s.Problem() == "" }

// Problem says why the server is not healthy and what ends that, or is "".
func (s *Server) Problem() string {
	if trouble := s.Trouble(); trouble != nil {
		return trouble.Error()
	}
	switch cause := s.running.Load().Healthz(nil).Error; {
	case cause == "":
		return ""
	case len(s.options.Peers) > 0:
		return cause + "; if that lasts while its peers are ready, empty this server's data folder, and they fill it again"
	default:
		return cause + "; if that lasts, stop Sexton and move that stream's folder out of the data folder, or restore a backup"
	}
}

// Stop shuts the server down and unlocks the folder.
func (s *Server) Stop() {
	s.stopKeeping()
	s.running.Load().stop()
	_ = s.lock.Close() // the lock ends with the process in any case
}

// serverLog passes on the server's warnings and errors.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
	// failedWrite is set once the server has told of one.
	failedWrite atomic.Bool
}

func (l *serverLog) pass(level slog.Level, line string) {
	// After the first failure, each write that is refused would be a line of its own.
	if !tellsOfFailedWrite(line) || !l.failedWrite.Swap(true) {
		l.log.Log(context.Background(), level, line)
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.pass(slog.LevelError, fmt.Sprintf(format, args...))
}
func (l *serverLog) Warnf(format string, args ...any) {
	l.pass(slog.LevelWarn, fmt.Sprintf(format, args...))
}
func (l *serverLog) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (*serverLog) Debugf(string, ...any)                {}
func (*serverLog) Tracef(string, ...any)                {}
