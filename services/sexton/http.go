package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
	utilnet "k8s.io/apimachinery/pkg/util/net"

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
		// HTTP/2 would buffer up to a megabyte of unread body for each connection.
		config.NextProtos = []string{"http/1.1"}
	}
	listener, err := listenOnFirstFree(ctx, s.listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	listener = netutil.LimitListener(gateway.BoundBuffers(listener), maxConnections)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	return listener, nil
}

// listenOnFirstFree listens at an address that may have a range of ports, such as :7410-7419. That is for replicas that
// share a host's network.
func listenOnFirstFree(ctx context.Context, address string) (listener net.Listener, err error) {
	host, ports, _ := net.SplitHostPort(address) // settings.check has refused a malformed address.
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

// routes serves what every service has, and the API unless that is nil.
func routes(p probes, api http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /healthz", p.healthz)
	mux.HandleFunc("GET /readyz", p.readyz)
	if api != nil {
		mux.Handle("/", api)
	}
	return mux
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       30 * time.Second,
		MaxHeaderBytes:    32 << 10,
		// These errors are logged only for debugging, since anyone can cause one by failing a TLS handshake.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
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
