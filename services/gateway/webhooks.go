package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/sexton-dev/sexton/internal/pushes"
	"github.com/sexton-dev/sexton/internal/tokens"
	"github.com/sexton-dev/sexton/internal/webhook"
)

func decodeWebhook(sender string) decoder {
	return func(r *http.Request, body []byte) (announcement, error) {
		request := webhook.Request{Sender: sender, Header: r.Header, Query: r.URL.Query(), Body: body}
		result, err := webhook.Decode(request)
		if result.Ignored != "" {
			trace.SpanFromContext(r.Context()).SetAttributes(attribute.String("sexton.ignored", result.Ignored))
		}
		return announcement{
			deliveries: result.Deliveries, ignored: result.Ignored, anyCase: result.AnyCase, validationCode: webhook.ValidationCode(request),
		}, err
	}
}

// consentToEvents answers the handshake of the CloudEvents webhook specification, which Event Grid uses.
func (g *Gateway) consentToEvents(w http.ResponseWriter, r *http.Request) {
	if token := callerOf(r.Context()).token; token == nil {
		g.refuse(w, r, caller{}, errBadToken)
	} else if err := token.Need(tokens.Push); err != nil {
		g.refuse(w, r, callerOf(r.Context()), err)
	} else {
		w.Header().Set("Allow", "POST")
		w.Header().Set("WebHook-Allowed-Origin", cmp.Or(r.Header.Get("WebHook-Request-Origin"), "*"))
		w.Header().Set("WebHook-Allowed-Rate", "*")
	}
}

func (g *Gateway) unknownSender(w http.ResponseWriter, r *http.Request) {
	if callerOf(r.Context()).token == nil {
		g.refuse(w, r, caller{}, errBadToken)
		return
	}
	senders := strings.Join(webhook.Senders(), ", ")
	g.turnAway(w, r, http.StatusNotFound, fmt.Sprintf("webhooks go by POST to %sSENDER, which is one of %s", pushes.WebhooksRoute, senders))
}
