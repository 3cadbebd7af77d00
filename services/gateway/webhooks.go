package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
	"github.com/sexton-dev/sexton/internal/tokens"
)

func decodeWebhook(sender string) decoder {
	return func(r *http.Request, body []byte) (announcement, error) {
		request := webhook.Request{Sender: sender, Header: r.Header, Query: r.URL.Query(), Body: body}
		result, err := webhook.Decode(request)
		if result.Ignored != "" {
			trace.SpanFromContext(r.Context()).SetAttributes(attribute.String("sexton.ignored", result.Ignored))
		}
		return announcement{
			deliveries:     result.Deliveries,
			ignored:        result.Ignored,
			anyCase:        result.AnyCase,
			validationCode: webhook.ValidationCode(request),
		}, err
	}
}

// readWebhook is decodeWebhook with a line in the log for what is no push.
func (g *Gateway) readWebhook(sender string) decoder {
	decode := decodeWebhook(sender)
	// Each route is paced by itself, so that a busy registry hides neither another's events nor the refusals.
	logLimit := rate.NewLimiter(rate.Every(time.Second), 20)
	return func(r *http.Request, body []byte) (announcement, error) {
		said, err := decode(r, body)
		if said.ignored != "" && logLimit.Allow() {
			g.Log.InfoContext(r.Context(), "a webhook's event is no push", "route", r.URL.Path, "from", r.RemoteAddr, "why", said.ignored)
		}
		return said, err
	}
}

// consentToEvents answers the handshake of the CloudEvents webhook specification, which Event Grid uses.
func (g *Gateway) consentToEvents(w http.ResponseWriter, r *http.Request) {
	who := callerOf(r.Context())
	if who.token == nil {
		g.refuse(w, r, caller{}, errBadToken)
		return
	}
	if err := who.token.Need(tokens.Push); err != nil {
		g.refuse(w, r, who, err)
		return
	}
	w.Header().Set("Allow", "POST")
	w.Header().Set("WebHook-Allowed-Origin", cmp.Or(r.Header.Get("WebHook-Request-Origin"), "*"))
	w.Header().Set("WebHook-Allowed-Rate", "*")
}

// unknownSender answers a request under the webhooks' route that no sender's route has taken.
func (g *Gateway) unknownSender(w http.ResponseWriter, r *http.Request) {
	if callerOf(r.Context()).token == nil {
		g.refuse(w, r, caller{}, errBadToken)
		return
	}
	senders := strings.Join(webhook.Senders(), ", ")
	g.turnAway(w, r, http.StatusNotFound, fmt.Sprintf("webhooks go by POST to %sSENDER, which is one of %s", pushes.WebhooksRoute, senders))
}
