package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/support/keypair"
	"github.com/sexton-dev/sexton/services/gateway"
)

const (
	// drainTimeout is how long requests in hand may take after a signal.
	drainTimeout = 15 * time.Second
	// maxConnections bounds the memory that senders can take up. Further ones wait.
	maxConnections = 2048
)

func (s *settings) openListener(ctx context.Context) (_ net.Listener, err error) {
	var config *tls.Config
	if s.tlsCert != "" {
		if config, err = keypair.Serve(s.tlsCert, s.tlsKey); err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.NextProtos = []string{"http/1.1"} // HTTP/2 would buffer up to a megabyte of unread body for each connection
	}
	listener, err := listenOnFirstFree(ctx, s.listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	if listener = netutil.LimitListener(gateway.BoundBuffers(listener), maxConnections); config != nil {
		listener = tls.NewListener(listener, config)
	}
	return listener, nil
}

// listenOnFirstFree also takes a range of ports, such as :7410-7419, for replicas that share a host's network.
func listenOnFirstFree(ctx context.Context, address string) (listener net.Listener, err error) {
	host, ports, _ := net.SplitHostPort(address) // it has been checked
	span, err := utilnet.ParsePortRange(ports)
	if err != nil || span.Size <= 1 {
		return new(net.ListenConfig).Listen(ctx, "tcp", address)
	}
	for port := span.Base; span.Contains(port); port++ {
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			break
		}
	}
	return listener, err
}

// part is something in this process that must be ready.
type part struct {
	bus.User
	ready func() bool
	// problem says what is known to be wrong with it, or is "".
	problem func() string
}

// problems returns a line for each that the parts have.
func problems(parts []part) string {
	var lines []string
	for _, p := range parts {
		if problem := p.problem(); problem != "" && !slices.Contains(lines, "\n"+problem) {
			lines = append(lines, "\n"+problem)
		}
	}
	return strings.Join(lines, "")
}

func measureStorage(server *bus.Server) {
	promauto.NewGaugeFunc(prometheus.GaugeOpts{Name: "sexton_bus_storage_ratio", Help: "The part of its limit on disk that a NATS server uses."}, func() float64 {
		stored, limit := server.Storage()
		return stored / max(limit, 1)
	})
	writable := prometheus.GaugeOpts{Name: "sexton_bus_writable", Help: "0 while a NATS server cannot write to its disk."}
	promauto.NewGaugeFunc(writable, func() float64 {
		if server.Trouble() != nil {
			return 0
		}
		return 1
	})
}

// routes serves what every service has, and the API if this process has the gateway. embedded may be nil.
func routes(parts []part, embedded *bus.Server, api http.Handler) http.Handler {
	for _, p := range parts {
		promauto.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "sexton_service_ready", Help: "1 while a service can do its job, or stands by.", ConstLabels: prometheus.Labels{"component": p.Service, "cluster": p.Cluster},
		}, func() float64 {
			if p.ready() {
				return 1
			}
			return 0
		})
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		// A restart of this process does nothing for an outside NATS, so its troubles are only told.
		if embedded != nil {
			if trouble := embedded.Trouble(); trouble != nil {
				http.Error(w, trouble.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		services := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return p.Service == natsService })
		_, _ = io.WriteString(w, "ok"+problems(services)+"\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		var starting []string
		for _, p := range parts {
			if !p.ready() {
				starting = append(starting, strings.TrimSuffix(p.Service+" of "+p.Cluster, " of "))
			}
		}
		if len(starting) > 0 {
			http.Error(w, "not ready: "+strings.Join(starting, ", ")+problems(parts), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok"+problems(parts)+"\n")
	})
	if api != nil {
		mux.Handle("/", api)
	}
	return mux
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 30 * time.Second, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug), // anyone can fail a TLS handshake
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(draining) != nil {
		return server.Close()
	}
	return nil
}
