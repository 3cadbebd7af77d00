package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
	"github.com/sexton-dev/sexton/internal/tokens"
)

var errBadToken = errors.New("the token is missing or wrong")

// caller is who sent a request.
type caller struct {
	// token is nil for a webhook whose signatures have yet to be checked against its body.
	token      *tokens.Token
	signatures [][]byte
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
		if !open {
			who = g.identify(r)
		}
		switch {
		case who.token == nil && len(who.signatures) == 0:
			g.turnAway(w, r, http.StatusUnauthorized, errBadToken.Error())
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

// turnAway refuses a request whose body has not been read. It closes the connection, or the server would wait for the body.
func (g *Gateway) turnAway(w http.ResponseWriter, r *http.Request, status int, problem string) {
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		g.noteRefusal(r, nil, status, problem)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)) // Only a test's recorder has no deadlines.
	w.Header().Set("Connection", "close")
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

// identify finds the caller's token. Every route takes a bearer token. A webhook also takes a token or a signature in each
// place where some sender puts one, since few senders can choose.
func (g *Gateway) identify(r *http.Request) (who caller) {
	var secrets []string
	authorization := r.Header.Get("Authorization")
	if scheme, secret, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		secrets = append(secrets, secret)
	}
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
	return who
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
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
