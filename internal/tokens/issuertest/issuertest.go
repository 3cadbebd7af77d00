// Package issuertest is an OpenID Connect issuer on loopback, for tests.
package issuertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
)

// ClientID is the one client that the issuer knows.
const ClientID = "console"

// Claims are those of a token.
type Claims map[string]any

// Issuer publishes one key at a time. Whoever comes to sign in is alice.
type Issuer struct {
	*httptest.Server
	// Name is the issuer's URL in its document and its tokens. It may be changed before the first request.
	Name string
	// Requests counts them all.
	Requests atomic.Int32

	mu       sync.Mutex
	key      *ecdsa.PrivateKey
	override http.HandlerFunc
	// codes holds the query of each sign-in, by its code or by its one valid refresh token.
	codes map[string]url.Values
}

// Start serves an issuer over HTTP.
func Start(t *testing.T) *Issuer {
	t.Helper()
	i := New(t)
	i.Start()
	i.Name = i.URL
	return i
}

// New returns an issuer that has yet to be started and named.
func New(t *testing.T) *Issuer {
	t.Helper()
	i := &Issuer{codes: map[string]url.Values{}}
	i.Rotate()
	i.Server = httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	t.Cleanup(func() {
		i.CloseClientConnections()
		i.Close()
	})
	return i
}

// CAFile writes the certificate of an issuer that serves TLS.
func (i *Issuer) CAFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Rotate withdraws the key, and publishes another.
func (i *Issuer) Rotate() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // It cannot fail with this reader.
}

// Key returns the public key.
func (i *Issuer) Key() *ecdsa.PublicKey { return &i.privateKey().PublicKey }

func (i *Issuer) privateKey() *ecdsa.PrivateKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.key
}

// Override has a handler answer in the issuer's place, until it is called with nil.
func (i *Issuer) Override(handler http.HandlerFunc) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.override = handler
}

// Token signs a token of alice for the audience sexton, which lasts a day. The claims replace those, and a nil one is left out.
func (i *Issuer) Token(claims Claims) string {
	all := Claims{"iss": i.Name, "aud": "sexton", "sub": "alice", "exp": time.Now().Add(24 * time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	text, _ := json.Marshal(all) // Tests give plain values.
	return oidctest.SignIDToken(i.privateKey(), rand.Text(), oidc.ES256, string(text))
}

// Document returns the discovery document.
func (i *Issuer) Document() Claims {
	return Claims{
		"issuer": i.Name, "jwks_uri": i.Name + "/keys",
		"authorization_endpoint": i.Name + "/authorize", "token_endpoint": i.Name + "/token",
	}
}

// RefuseGrants is a handler for Override, as of an issuer that has ended every sign-in.
func RefuseGrants(w http.ResponseWriter, _ *http.Request) {
	Reply(w, http.StatusBadRequest, Claims{"error": "invalid_grant"})
}

// Reply answers with JSON.
func Reply(w http.ResponseWriter, status int, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.Requests.Add(1)
	i.mu.Lock()
	handler := i.override
	i.mu.Unlock()
	if handler == nil {
		handler = i.Answer
	}
	handler(w, r)
}

// Answer is the issuer's own handler.
func (i *Issuer) Answer(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		Reply(w, http.StatusOK, i.Document())
	case "/keys":
		Reply(w, http.StatusOK, Claims{"keys": []any{Claims{"kty": "of the future"}, jose.JSONWebKey{Key: i.Key()}}})
	case "/authorize":
		back := url.Values{"code": {i.remember(r.URL.Query())}, "state": {r.FormValue("state")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	case "/token":
		i.exchange(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (i *Issuer) remember(attempt url.Values) (code string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	code = rand.Text()
	i.codes[code] = attempt
	return code
}

// exchange takes each code and each refresh token once.
func (i *Issuer) exchange(w http.ResponseWriter, r *http.Request) {
	code := r.FormValue("code") + r.FormValue("refresh_token")
	i.mu.Lock()
	attempt := i.codes[code]
	delete(i.codes, code)
	i.mu.Unlock()
	isProven := r.FormValue("grant_type") == "refresh_token" ||
		oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == attempt.Get("code_challenge") &&
			r.FormValue("redirect_uri") == attempt.Get("redirect_uri")
	if attempt == nil || !isProven || r.FormValue("client_id") != ClientID {
		Reply(w, http.StatusBadRequest, Claims{"error": "invalid_grant", "error_description": "nobody has " + code})
		return
	}
	token := i.Token(Claims{"aud": ClientID, "nonce": attempt.Get("nonce")})
	Reply(w, http.StatusOK, Claims{"access_token": "for-the-issuer", "id_token": token, "refresh_token": i.remember(attempt)})
}
