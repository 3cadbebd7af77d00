// Package gateway turns pushes into facts, and serves the API for the command line and the console.
//
// It answers a push with 200 only once JetStream has stored it. Every request is held to its token's scope, clusters and
// namespaces, and no answer tells a token of others. Its memory is bounded whatever clients send or fail to read. It has no
// rights in Kubernetes: what only a cluster knows, it asks that cluster's watcher or workers.
package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/support/coalesce"
	"github.com/sexton-dev/sexton/internal/support/livefile"
	"github.com/sexton-dev/sexton/internal/tokens"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

// Gateway is the gateway service.
type Gateway struct {
	Bus *bus.Bus
	// Token allows everything. Without it or a TokensFile, the API is open, and the caller must listen on loopback only.
	Token string
	// TokensFile holds tokens with narrower scopes. It is read again whenever it changes.
	TokensFile string
	// Rate is how many pushes a token may send in a second.
	Rate int
	// TraceURL is for the console's links.
	TraceURL string
	// Backups is set in a process that has the planner too, and so may read all of the bus.
	Backups bool
	// SendTimeout is how long a client may take nothing of a stream before it is dropped. 0 means 10 s.
	SendTimeout time.Duration
	// Engine, if set, is followed for local pushes.
	Engine *Engine
	Log    *slog.Logger

	root       *tokens.Token
	tokensFile *livefile.File[tokens.File]
	// logLimit paces the log lines about requests that caused nothing, which anyone can send.
	logLimit *rate.Limiter
	limits   *limits
	// simulating is held by the one plan or backtest that runs, since each takes as much memory as a planner.
	simulating *semaphore.Weighted
	// writes coalesces the deliveries of one tag into one write.
	writes  coalesce.Calls[*pendingDelivery, struct{}]
	started time.Time
	// stopping ends the calls that follow the ledger, which would otherwise hold up a shutdown.
	stopping <-chan struct{}
}

// Run keeps the state and the tokens up to date, and follows the engine, until ctx ends.
func (g *Gateway) Run(ctx context.Context, state *bus.State) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { g.followTokens(ctx) })
	g.started = time.Now()
	if g.Engine != nil {
		tasks.Go(func() { backoff.Supervise(ctx, g.Log, "following the Docker engine", g.followEngine) })
	}
	backoff.Supervise(ctx, g.Log, "taking pushes", func(ctx context.Context) error {
		defer state.Set(bus.Starting)
		for {
			if err := g.Bus.AwaitStreams(ctx); err != nil {
				return err
			}
			state.Set(bus.Ready)
			if !backoff.Sleep(ctx, time.Second) {
				return nil
			}
		}
	})
}

// Handler returns the API. Streaming calls end when ctx does.
func (g *Gateway) Handler(ctx context.Context) http.Handler {
	g.Bus.KeepReaders()
	g.simulating = semaphore.NewWeighted(1)
	g.logLimit = rate.NewLimiter(rate.Every(time.Second), 20)
	g.stopping = ctx.Done()
	g.limits = newLimits(cmp.Or(g.Rate, DefaultRate))
	for _, result := range []string{string(pushes.New), string(pushes.Repeat), string(pushes.Late), "refused", "unstored"} {
		deliveries.WithLabelValues(result) // The counter starts at 0, so that the first delivery shows as an increase.
	}
	if g.Token != "" {
		g.root = tokens.New(tokens.RootName, g.Token, tokens.Admin)
	}
	routes := http.NewServeMux()
	g.routePushes(routes)
	g.routeAPI(routes)
	return g.withWriteDeadlines(g.withSignIn(g.guard(routes)))
}

// routePushes adds the routes that take pushes: Sexton's own two, and one for each sender of webhooks.
func (g *Gateway) routePushes(routes *http.ServeMux) {
	decoders := map[string]decoder{
		pushes.ImagesRoute: ownFormat(decodeImage),
		pushes.EventsRoute: ownFormat(decodeEvents),
	}
	for _, sender := range webhook.Senders() {
		decoders[pushes.WebhooksRoute+sender] = g.readWebhook(sender)
	}
	for route, decode := range decoders {
		routes.Handle("POST "+route, otelhttp.NewHandler(g.takePushes(decode), "",
			otelhttp.WithSpanNameFormatter(func(string, *http.Request) string { return "POST " + route })))
	}
	routes.HandleFunc("OPTIONS "+pushes.WebhooksRoute+webhook.EventGrid, g.consentToEvents)
	routes.HandleFunc("OPTIONS "+pushes.EventsRoute, g.consentToEvents)
	routes.HandleFunc(pushes.WebhooksRoute, g.unknownSender)
}

// smallestCompressed spares the entries of a stream, since each is compressed on its own, at more cost than all else it takes.
const smallestCompressed = 4 << 10

// routeAPI adds the methods that the command line and the console call.
func (g *Gateway) routeAPI(routes *http.ServeMux) {
	options := connect.WithHandlerOptions(
		connect.WithReadMaxBytes(maxRequest),
		connect.WithCompressMinBytes(smallestCompressed),
		connect.WithInterceptors(authorizer{g}, slowReaders{g}, busErrors{}, teamGuard{api{g}}, api{g}.hideOtherClusters()),
	)
	routes.Handle(sextonv1connect.NewSextonServiceHandler(api{g}, options))
	routes.Handle(sextonv1connect.NewOperatorServiceHandler(api{g}, options))
	routes.Handle(sextonv1connect.NewReadinessServiceHandler(api{g}, options))
	routes.Handle(sextonv1connect.NewBackupServiceHandler(api{g}, options))
	routes.Handle(sextonv1connect.NewChannelServiceHandler(api{g}, options))
}

func reply[Body replyBody](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
