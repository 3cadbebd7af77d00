package bus

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
)

// ServerOptions configure the embedded nats-server.
type ServerOptions struct {
	DataDir string
	// Listen is a host and port. If it is empty, only this process can connect.
	Listen string
	// Clients must present the user and password, or the token, if set.
	User, Password, Token string
}

// Server is an embedded, file-backed nats-server.
type Server struct {
	server *server.Server
	lock   *flock.Flock
}

// StartServer locks the data folder and starts the server on it.
func StartServer(options ServerOptions, log *slog.Logger) (*Server, error) {
	settings := &server.Options{
		ServerName: "sexton", JetStream: true, StoreDir: options.DataDir, NoSigs: true, DontListen: options.Listen == "",
		Username: options.User, Password: options.Password, Authorization: options.Token,
		// By default an acknowledged write can wait two minutes for its fsync.
		SyncAlways: true,
	}
	if options.Listen != "" {
		address, err := net.ResolveTCPAddr("tcp", options.Listen)
		if err != nil {
			return nil, fmt.Errorf("--nats-listen: %w", err)
		}
		if !address.IP.IsLoopback() && options.Password == "" && options.Token == "" {
			return nil, errors.New("--nats-listen is not a loopback address, and whoever reaches the bus commands the workers: " +
				"set --nats-token, or --nats-user and --nats-password")
		}
		settings.Host, settings.Port = "0.0.0.0", address.Port
		if address.IP != nil {
			settings.Host = address.IP.String()
		}
		if address.Port == 0 {
			settings.Port = server.RANDOM_PORT
		}
	}
	lock, err := lockFolder(options.DataDir)
	if err != nil {
		return nil, err
	}
	embedded, err := server.NewServer(settings)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the bus: %w", err), lock.Close())
	}
	logger := &serverLog{log: log, fatal: make(chan error, 1)}
	embedded.SetLogger(logger, false, false)
	embedded.Start()
	s := &Server{server: embedded, lock: lock}
	for !embedded.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-logger.fatal:
			s.Stop()
			return nil, fmt.Errorf("starting the bus: %w", err)
		default:
		}
	}
	return s, nil
}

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
	if address := s.server.Addr(); address != nil {
		return address.String()
	}
	return ""
}

// Stop shuts the server down and unlocks the folder.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	_ = s.lock.Close() // the lock ends with the process in any case
}

// serverLog passes on the server's warnings and errors.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}

func (l *serverLog) Errorf(format string, args ...any)  { l.log.Error(fmt.Sprintf(format, args...)) }
func (l *serverLog) Warnf(format string, args ...any)   { l.log.Warn(fmt.Sprintf(format, args...)) }
func (l *serverLog) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (*serverLog) Debugf(string, ...any)                {}
func (*serverLog) Tracef(string, ...any)                {}
