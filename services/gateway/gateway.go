// Package gateway turns pushes into facts, and serves the API for the command line. It has no rights in Kubernetes.
package gateway

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"connectrpc.com/connect"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/sexton-dev/sexton/internal/backoff"
	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/pushes"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

// Gateway is the gateway service.
type Gateway struct {
	Bus *bus.Bus
	// Token allows everything. Without one, the caller must listen on loopback only.
	Token string
	Log   *slog.Logger

	// stopping ends the calls that follow the ledger, which would otherwise hold up a shutdown.
	stopping <-chan struct{}
}

// Run keeps the state up to date until ctx ends.
func (g *Gateway) Run(ctx context.Context, state *bus.State) {
	backoff.Supervise(ctx, g.Log, "taking pushes", func(ctx context.Context) error {
		defer state.Set(bus.Starting)
		for {
			if err := g.Bus.AwaitStreams(ctx); err != nil {
				return err
			}
			if state.Set(bus.Ready); !backoff.Sleep(ctx, time.Second) {
				return nil
			}
		}
	})
}

// Handler returns the API. Streaming calls end when ctx does.
func (g *Gateway) Handler(ctx context.Context) http.Handler {
	g.stopping = ctx.Done()
	routes := http.NewServeMux()
	for route, decode := range map[string]decoder{pushes.ImagesRoute: decodeImage, pushes.EventsRoute: decodeEvents} {
		routes.Handle("POST "+route, otelhttp.NewHandler(g.takePushes(decode), "",
			otelhttp.WithSpanNameFormatter(func(string, *http.Request) string { return "POST " + route })))
	}
	routes.Handle(sextonv1connect.NewSextonServiceHandler(api{g}, connect.WithReadMaxBytes(maxBody), connect.WithInterceptors(busErrors{})))
	return g.guard(routes)
}

func (g *Gateway) guard(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case g.Token != "" && !hasToken(r, g.Token):
			w.Header().Set("WWW-Authenticate", "Bearer")
			reply(w, http.StatusUnauthorized, pushes.Problem{Error: "the bearer token is missing or wrong"})
		case g.Token == "" && crossOrigin.Check(r) != nil:
			reply(w, http.StatusForbidden, pushes.Problem{Error: "requests from another site's page are refused"})
		case g.Token == "" && !IsLoopback(r.Host): // a page can point its own name at 127.0.0.1
			reply(w, http.StatusForbidden, pushes.Problem{Error: "without SEXTON_TOKEN, the API answers only to localhost or a loopback address"})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// hasToken compares hashes, so that not even the token's length shows in the timing.
func hasToken(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(strings.TrimSpace(given)))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(want[:], got[:]) == 1
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func reply[Body pushes.Response | pushes.Problem](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
