package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/tokens"
)

// reloadEvery is how often the tokens file is read. A change counts once two reads agree. Polling also sees a Secret's
// volume being swapped.
const reloadEvery = time.Second

var errBadToken = errors.New("the token is missing or wrong")

// LoadTokens reads the tokens file, if there is one. Call it before Handler.
func (g *Gateway) LoadTokens() error {
	_, err := g.reloadTokens()
	return err
}

func (g *Gateway) reloadTokens() (changed bool, err error) {
	if g.TokensFile == "" {
		return false, nil
	}
	text, err := tokens.ReadFile(g.TokensFile)
	// The first half of a file may be valid, and allow more than the whole.
	settled := g.tokensSeen != nil && bytes.Equal(text, g.tokensSeen)
	if g.tokensSeen = text; err == nil && g.fromFile.Load() != nil && (!settled || bytes.Equal(text, g.tokensText)) {
		return false, nil
	}
	set, malformed := tokens.Parse(text)
	if err = errors.Join(err, malformed); err == nil && g.Token != "" && set.Find(g.Token) != nil {
		err = errors.New("one of its tokens is the same as SEXTON_TOKEN, which allows everything")
	}
	if err != nil {
		return false, fmt.Errorf("--tokens-file: %w", err)
	}
	g.tokensText = text
	g.fromFile.Store(&set)
	return true, nil
}

// followTokens keeps the former tokens while the file is broken, so that a slip locks out no pipeline.
func (g *Gateway) followTokens(ctx context.Context) {
	for reported := ""; backoff.Sleep(ctx, reloadEvery); {
		changed, err := g.reloadTokens()
		if changed {
			g.Log.InfoContext(ctx, "read the tokens file again", "tokens", len(*g.fromFile.Load()))
		} else if err != nil && err.Error() != reported {
			g.Log.WarnContext(ctx, "the former tokens stay in force", "error", err)
		}
		reported = fmt.Sprint(err)
	}
}

func (g *Gateway) inForce() (set tokens.Set) {
	if g.root != nil {
		set = append(set, g.root)
	}
	if fromFile := g.fromFile.Load(); fromFile != nil {
		set = append(set, *fromFile...)
	}
	return set
}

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

// guard turns away a request that has no chance, before its body is read.
func (g *Gateway) guard(next http.Handler) http.Handler {
	crossOrigin, open := http.NewCrossOriginProtection(), g.Token == "" && g.TokensFile == ""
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
		case open && !IsLoopback(r.Host): // a page can point its own name at 127.0.0.1
			g.turnAway(w, r, http.StatusForbidden, "without SEXTON_TOKEN, the API answers only to localhost or a loopback address")
		default:
			next.ServeHTTP(w, withoutQueryToken(r.WithContext(context.WithValue(r.Context(), callerKey{}, who))))
		}
	})
}

// turnAway closes the connection, or the server would wait for the rest of the body.
func (g *Gateway) turnAway(w http.ResponseWriter, r *http.Request, status int, problem string) {
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		g.noteRefusal(r, nil, status, problem)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)) // only a test's recorder has no deadlines
	w.Header().Set("Connection", "close")
	reply(w, status, pushes.Problem{Error: problem})
}

// withoutQueryToken keeps ?token= out of spans.
func withoutQueryToken(r *http.Request) *http.Request {
	address, query := *r.URL, r.URL.Query()
	query.Del("token")
	address.RawQuery = query.Encode()
	r.URL, r.RequestURI = &address, address.RequestURI()
	return r
}

// identify takes a bearer token anywhere, and on a webhook whatever a sender may be able to send.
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
		for _, header := range []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature", "X-JFrog-Event-Auth"} {
			signature, err := hex.DecodeString(strings.TrimPrefix(r.Header.Get(header), "sha256="))
			if err == nil && len(signature) == sha256.Size {
				who.signatures = append(who.signatures, signature)
			}
		}
	}
	set := g.inForce()
	for _, secret := range secrets {
		who.token = cmp.Or(who.token, set.Find(strings.TrimSpace(secret)))
	}
	return who
}

// signer returns the token that signed a body, or nil. Of a form, GitHub signs the whole and Gitea the JSON in it.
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
