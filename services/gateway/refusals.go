package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
	"github.com/sexton-dev/sexton/internal/tokens"
)

// refuse answers a request for a push with the status that an error calls for. Any error that is not the sender's fault is
// the bus's, and asks for a retry.
func (g *Gateway) refuse(w http.ResponseWriter, r *http.Request, who caller, err error) {
	status := http.StatusServiceUnavailable
	problem := pushes.Problem{Error: err.Error()}
	bad, isBad := errors.AsType[*pushes.FieldError](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	_, forbidden := errors.AsType[tokens.Refusal](err)
	switch {
	case isBad:
		status = http.StatusBadRequest
		problem.Field = bad.Field
	case errors.Is(err, errBadToken):
		status = http.StatusUnauthorized
	case forbidden:
		status = http.StatusForbidden
	case tooLarge:
		status = http.StatusRequestEntityTooLarge
		problem.Error = fmt.Sprintf("the body may have at most %d bytes", maxBody)
	case errors.Is(err, errBatchTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, errBusy) || errors.Is(err, errTooFast):
		status = http.StatusTooManyRequests
	default:
		problem.Error = "the push could not be stored; send it again: " + err.Error()
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	if tooLarge || errors.Is(err, errBusy) { // The server would otherwise wait for the rest of the body.
		w.Header().Set("Connection", "close")
	}
	g.noteRefusal(r, who.token, status, problem.Error)
	reply(w, status, problem)
}

// noteRefusal counts a push that was not taken, and logs it. It logs the route only if that exists, since a mistyped one may
// hold a token.
func (g *Gateway) noteRefusal(r *http.Request, token *tokens.Token, status int, problem string) {
	result := "refused"
	if status == http.StatusServiceUnavailable {
		result = "unstored"
	}
	deliveries.WithLabelValues(result).Inc()
	if !g.logLimit.Allow() {
		return
	}
	var route, sender string
	if isPushRoute(r.URL.Path) {
		route = r.URL.Path
	}
	if token != nil {
		sender = token.Name
	}
	g.Log.InfoContext(r.Context(), "did not take a push",
		"route", route, "status", status, "sender", sender, "from", r.RemoteAddr, "error", problem)
}

func isPushRoute(path string) bool {
	isWebhook := slices.Contains(webhook.Senders(), strings.TrimPrefix(path, pushes.WebhooksRoute))
	return isWebhook || path == pushes.ImagesRoute || path == pushes.EventsRoute
}
