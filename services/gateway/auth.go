package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
	"github.com/sexton-dev/sexton/internal/support/loopback"
	"github.com/sexton-dev/sexton/internal/tokens"
)

var errBadToken = errors.New("the token is missing or wrong")

// caller is who sent a request.
type caller struct {
	// token is nil for a webhook whose signatures have yet to be checked against its body.
	token      *tokens.Token
	signatures [][]byte
	// identity is set if the token is what a grant allows an issuer's token.
	identity *tokens.Identity
}

// rateKey keeps apart the callers to whom two issuers have given the same name.
func (c caller) rateKey() string {
	if c.identity != nil {
		return c.identity.Issuer + " " + c.token.Name
	}
	return c.token.Name
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
}

// guard identifies the caller. It turns away a request that cannot be allowed whatever its body is, before that is read.
func (g *Gateway) guard(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	open := g.Token == "" && g.TokensFile == ""
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who := caller{token: tokens.Anyone}
		var err error
		if !open {
			who, err = g.identify(r)
		}
		switch {
		case err != nil && len(who.signatures) == 0:
			g.turnAway(w, r, statusOfIdentifying(err), err.Error())
		case open && crossOrigin.Check(r) != nil:
			g.turnAway(w, r, http.StatusForbidden, "requests from another site's page are refused")
		case open && !IsLoopback(r.Host): // A page can point its own name at 127.0.0.1.
			g.turnAway(w, r, http.StatusForbidden, "without SEXTON_TOKEN, the API answers only to localhost or a loopback address")
		default:
			identified := r.WithContext(context.WithValue(r.Context(), callerKey{}, who))
			next.ServeHTTP(w, withoutQueryToken(identified))
		}
	})
}

// statusOfIdentifying returns the status for a caller who could not be given a token.
func statusOfIdentifying(err error) int {
	if _, isUnknown := errors.AsType[*tokens.IssuerError](err); isUnknown {
		return http.StatusServiceUnavailable
	}
	if _, hasNoGrant := errors.AsType[*tokens.GrantError](err); hasNoGrant {
		return http.StatusForbidden
	}
	return http.StatusUnauthorized
}

// turnAway refuses a request whose body has not been read. It closes the connection, or the server would wait for the body.
func (g *Gateway) turnAway(w http.ResponseWriter, r *http.Request, status int, problem string) {
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		g.noteRefusal(r, nil, status, problem)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)) // Only a test's recorder has no deadlines.
	w.Header().Set("Connection", "close")
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "5")
	}
	reply(w, status, pushes.Problem{Error: problem})
}

// withoutQueryToken keeps ?token= out of spans.
func withoutQueryToken(r *http.Request) *http.Request {
	address := *r.URL
	query := r.URL.Query()
	query.Del("token")
	address.RawQuery = query.Encode()
	r.URL = &address
	r.RequestURI = address.RequestURI()
	return r
}

// identify finds the caller's token, or says why there is none. Every route takes a bearer token, which may be an issuer's.
// A webhook also takes a token or a signature in each place where some sender puts one, since few senders can choose.
func (g *Gateway) identify(r *http.Request) (who caller, err error) {
	authorization := r.Header.Get("Authorization")
	scheme, bearer, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	secrets := []string{bearer}
	if strings.HasPrefix(r.URL.Path, pushes.WebhooksRoute) {
		user, password, _ := r.BasicAuth()
		// In a query, a + that the user did not escape arrives as a space.
		inQuery := r.URL.Query().Get("token")
		secrets = append(secrets, authorization, password, user, inQuery, strings.ReplaceAll(inQuery, " ", "+"),
			r.Header.Get("X-Api-Key"), r.Header.Get("X-JFrog-Event-Auth"))
		who.signatures = signaturesIn(r.Header)
	}
	set := g.inForce()
	for _, secret := range secrets {
		who.token = cmp.Or(who.token, set.Find(strings.TrimSpace(secret)))
	}
	file := g.tokensFile.Get()
	switch {
	case who.token != nil:
		return who, nil
	case len(file.Issuers) == 0 || strings.Count(bearer, ".") != 2: // An issuer's token has three parts.
		return who, errBadToken
	}
	who.identity, err = file.Identify(r.Context(), strings.TrimSpace(bearer))
	if err != nil {
		g.logUnidentified(r, err)
		return who, err
	}
	who.token = who.identity.Token
	return who, nil
}

// logUnidentified logs the cause of a refusal, which is for the gateway's admin and not for a stranger.
func (g *Gateway) logUnidentified(r *http.Request, err error) {
	if cause := errors.Unwrap(err); cause != nil && g.logLimit.Allow() {
		g.Log.InfoContext(r.Context(), "did not admit an issuer's token", "from", r.RemoteAddr, "error", err, "cause", cause)
	}
}

// isRevoked reports whether a caller who was let in would no longer be, or no longer to see the same.
func (g *Gateway) isRevoked(ctx context.Context) bool {
	who := callerOf(ctx)
	if who.identity != nil {
		return !g.tokensFile.Get().StillAdmits(context.WithoutCancel(ctx), who.identity)
	}
	return who.token != tokens.Anyone && !g.inForce().Has(who.token)
}

// signaturesIn returns the well-formed HMACs in a webhook's headers.
func signaturesIn(header http.Header) (signatures [][]byte) {
	for _, name := range []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature", "X-JFrog-Event-Auth"} {
		signature, err := hex.DecodeString(strings.TrimPrefix(header.Get(name), "sha256="))
		if err == nil && len(signature) == sha256.Size {
			signatures = append(signatures, signature)
		}
	}
	return signatures
}

// signer returns the token that signed a body, or nil. If the body is a form, GitHub signs all of it, and Gitea only the
// JSON in it.
func (g *Gateway) signer(who caller, body []byte) *tokens.Token {
	for _, text := range slices.CompactFunc([][]byte{body, webhook.Payload(body)}, bytes.Equal) {
		if token := g.inForce().Signer(text, who.signatures); token != nil {
			return token
		}
	}
	return nil
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(address string) bool { return loopback.Is(address) }
