package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/tokens"
	"github.com/sexton-dev/sexton/internal/tokens/signin"
)

// replyBody is the JSON of an answer outside the API's methods.
type replyBody interface {
	pushes.Response | pushes.Problem | signin.Issuers | signin.Attempt | signin.Session
}

// withSignIn serves the routes that need no token, and leaves every other request to the API.
func (g *Gateway) withSignIn(api http.Handler) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+signin.IssuersRoute, g.listIssuers)
	routes.Handle("POST "+signin.StartRoute, signInStep(g, tokens.File.Start))
	routes.Handle("POST "+signin.FinishRoute, signInStep(g, tokens.File.Finish))
	routes.Handle("POST "+signin.RefreshRoute, signInStep(g, tokens.File.Refresh))
	routes.Handle("/", api)
	return routes
}

// listIssuers names the issuers that are for people, and no others. It calls none of them.
func (g *Gateway) listIssuers(w http.ResponseWriter, _ *http.Request) {
	list := signin.Issuers{Issuers: []string{}}
	for _, issuer := range g.tokensFile.Get().Issuers {
		if issuer.ClientID != "" {
			list.Issuers = append(list.Issuers, issuer.URL)
		}
	}
	w.Header().Set("Cache-Control", "no-store")
	reply(w, http.StatusOK, list)
}

func signInStep[Answer signin.Attempt | signin.Session](
	g *Gateway, step func(tokens.File, context.Context, signin.Request) (Answer, error),
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request signin.Request
		r.Body = http.MaxBytesReader(w, r.Body, smallBody)
		if g.limits.withBody(w, r, func(body []byte) error { return json.Unmarshal(body, &request) }) != nil {
			g.turnAway(w, r, http.StatusBadRequest, "the body must be a JSON object of less than 16 KiB")
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		answer, err := step(g.tokensFile.Get(), r.Context(), request)
		if err != nil {
			g.logUnidentified(r, err)
			reply(w, statusOfSigningIn(err), pushes.Problem{Error: err.Error()})
			return
		}
		reply(w, http.StatusOK, answer)
	}
}

func statusOfSigningIn(err error) int {
	switch {
	case errors.Is(err, tokens.ErrNoSuchIssuer):
		return http.StatusBadRequest
	case errors.Is(err, tokens.ErrTooManySignIns):
		return http.StatusTooManyRequests
	default:
		return statusOfIdentifying(err)
	}
}
