package tokens

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-dev/sexton/internal/tokens/issuertest"
)

type claims = issuertest.Claims

const anyone = "grants: [{when: 'true', scope: read}]"

// trial is a file with one issuer, and that issuer's clock.
type trial struct {
	*testing.T
	*issuertest.Issuer
	file  File
	ahead atomic.Int64
}

func try(t *testing.T, issuer *issuertest.Issuer, fields string) *trial {
	t.Helper()
	file, err := Parse(fmt.Appendf(nil,
		"{tokens: [{name: ops, token: s3cret, scope: admin}], issuers: [{url: %q, audience: sexton, %s}]}", issuer.Name, fields))
	if err != nil {
		t.Fatal(err)
	}
	tr := &trial{T: t, Issuer: issuer, file: file}
	began := time.Now()
	p := file.Issuers[0].provider
	p.now = func() time.Time { return began.Add(time.Duration(tr.ahead.Load())) }
	// Whatever host is asked for, the call goes to the test's own server.
	p.dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, issuer.Listener.Addr().String())
	}
	return tr
}

func (t *trial) pass(d time.Duration) { t.ahead.Add(int64(d)) }

// verdict describes what a token may do, or gives the status that its error calls for.
func (t *trial) verdict(token string) string {
	identity, err := t.file.Identify(t.Context(), token)
	_, isUnknown := errors.AsType[*IssuerError](err)
	_, hasNoGrant := errors.AsType[*GrantError](err)
	switch {
	case isUnknown:
		return fmt.Sprint("503 ", errors.Unwrap(err))
	case hasNoGrant:
		return fmt.Sprint("403 ", err, ": ", errors.Unwrap(err))
	case err != nil:
		return fmt.Sprint("401 ", err)
	default:
		return fmt.Sprintf("%q may %s in %v", identity.Token.Name, identity.Token.Scope, identity.Token.Namespaces)
	}
}

// expect demands each of the pieces of want, which are separated by " … ".
func (t *trial) expect(what, token, want string) {
	t.Helper()
	got := t.verdict(token)
	for piece := range strings.SplitSeq(want, " … ") {
		if !strings.Contains(got, piece) {
			t.Errorf("%s: got %s, want %s", what, got, want)
		}
	}
}

func TestABadTokenIsRefusedWithoutACall(t *testing.T) {
	tr := try(t, issuertest.Start(t), anyone)
	stranger := issuertest.Start(t)
	payload := strings.Split(tr.Token(nil), ".")[1]
	text, _ := base64.RawURLEncoding.DecodeString(payload)
	publicKey, _ := x509.MarshalPKIXPublicKey(tr.Key())
	for what, c := range map[string]struct{ token, want string }{
		"expired":          {tr.Token(claims{"exp": time.Now().Unix() - 1}), "expired"},
		"for ever":         {tr.Token(claims{"exp": nil}), "no expiry"},
		"not yet":          {tr.Token(claims{"nbf": time.Now().Unix() + 120}), "not begun"},
		"other audience":   {tr.Token(claims{"aud": []string{"vault", "sexton2"}}), "audience"},
		"no audience":      {tr.Token(claims{"aud": nil}), "audience"},
		"empty audience":   {tr.Token(claims{"aud": ""}), "audience"},
		"other issuer":     {stranger.Token(nil), "issuer"},
		"below the issuer": {tr.Token(claims{"iss": tr.Name + "/other"}), "issuer"},
		"unsigned":         {base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + payload + ".", "not signed"},
		"HS256":            {oidctest.SignIDToken(publicKey, "1", "HS256", string(text)), "not signed"},
		"oversized":        {tr.Token(claims{"groups": strings.Repeat("x", maxJWT)}), "16 KiB"},
		"no token":         {"a.b.c", "malformed"},
	} {
		tr.expect(what, c.token, "401 … "+c.want)
	}
	if calls := tr.Requests.Load() + stranger.Requests.Load(); calls > 0 {
		t.Errorf("%d calls were made", calls)
	}
	tr.expect("another's key", stranger.Token(claims{"iss": tr.Name}), "401 … no key")
	tr.expect("a clock that is a little ahead", tr.Token(claims{"nbf": time.Now().Unix() + 20}), "may read")
	tr.expect("several audiences, and a slash", tr.Token(claims{"aud": []string{"vault", "sexton"}, "iss": tr.Name + "/"}), "may read")
}

func TestTheFirstGrantThatHoldsCounts(t *testing.T) {
	tr := try(t, issuertest.Start(t), `clientId: console, grants: [
		{name: admins, when: "'sre' in claims.groups", scope: admin, namespaces: [team-a-*]},
		{when: "claims.repository == 'shop/web' && claims.runner % 2 == 1", scope: push, images: [r.example.com/shop/*]},
		{when: "claims.list.all(a, claims.list.all(b, a == b))", scope: admin},
		{when: "claims.verified", scope: read}]`)
	for what, c := range map[string]struct {
		claims claims
		want   string
	}{
		"two hold":            {claims{"groups": []string{"sre"}, "verified": true}, `"alice" may admin in team-a-*`},
		"a missing claim":     {claims{"verified": true}, "may read"},
		"a whole number":      {claims{"repository": "shop/web", "runner": 7}, "may push"},
		"the client's token":  {claims{"verified": true, "aud": "console"}, "may read"},
		"none holds":          {nil, `403 … "alice" is valid, but no grant … grant 1 admins: when fails … the token has no "groups"`},
		"a string is no true": {claims{"verified": "true"}, "403"},
		"too costly":          {claims{"list": make([]int, 1000)}, "403"},
		"no name":             {claims{"verified": true, "sub": nil}, "403 … finds no name"},
		"a blank name":        {claims{"verified": true, "sub": " "}, "403 … finds no name"},
	} {
		tr.expect(what, tr.Token(c.claims), c.want)
	}
	token := tr.Token(claims{"repository": "shop/web", "runner": 7})
	identity, err := tr.file.Identify(t.Context(), token)
	if err != nil || identity.Token.NeedImage("r.example.com/shop/web") != nil || identity.Token.NeedImage("r.example.com/bank") == nil {
		t.Errorf("the grant's images do not count: %v", err)
	}
	if printed := fmt.Sprintf("%+v %#v", *identity, *identity); strings.Contains(printed, token) {
		t.Errorf("an identity prints as %s", printed)
	}
}

func TestAnActorPassesForNobodyElse(t *testing.T) {
	tr := try(t, issuertest.Start(t), "actor: claims.name, "+anyone)
	for name, want := range map[string]string{
		"José Ortega":            `"José Ortega"`,
		"SEXTON_TOKEN":           `"SEXTON_TOKEN (` + tr.Name + `)"`,
		"poll":                   `"poll (http`,
		" docker\n":              `"docker (http`,
		"OPS":                    `"OPS (http`,
		"o\u200bps\x1b":          "\"o\ufffdps\ufffd\"",
		"a\r\nb":                 `"a b"`,
		strings.Repeat("é", 999): `"` + strings.Repeat("é", maxActor) + "…",
	} {
		tr.expect(name, tr.Token(claims{"name": name}), want)
	}
	long := strings.Repeat("x", 300)
	if tr.verdict(tr.Token(claims{"name": long + "a"})) == tr.verdict(tr.Token(claims{"name": long + "b"})) {
		t.Error("two long names have become one")
	}
}

func TestKeysRotateAndForgeriesCauseFewCalls(t *testing.T) {
	tr := try(t, issuertest.Start(t), anyone)
	first := tr.Token(nil)
	tr.expect("the first key", first, "may read")
	tr.Rotate()
	second := tr.Token(nil)
	tr.expect("a new key", second, "may read")
	tr.expect("the key before it", first, "401")
	tr.Rotate()
	tr.pass(keysFresh)
	tr.expect("a key that was withdrawn unnoticed", second, "401")

	forger := issuertest.Start(t)
	before := tr.Requests.Load()
	var senders sync.WaitGroup
	for range 10 {
		senders.Go(func() {
			for range 20 {
				tr.expect("a forgery", forger.Token(claims{"iss": tr.Name}), "401")
			}
		})
	}
	senders.Wait()
	if calls := tr.Requests.Load() - before; calls > 2*fetchBurst {
		t.Errorf("200 forgeries caused %d calls", calls)
	}
	tr.Rotate()
	tr.pass(fetchPeriod)
	tr.expect("a new key after the forgeries", tr.Token(nil), "may read")
}

func TestKnownKeysOutlastAnOutageByAnHour(t *testing.T) {
	tr := try(t, issuertest.Start(t), anyone)
	down := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
	known := tr.Token(nil)
	tr.Override(down)
	tr.expect("down from the start", known, "503 … 502")
	tr.Override(nil)
	tr.expect("back", known, "may read")

	tr.Override(down)
	tr.pass(keysLast - time.Minute)
	tr.expect("a known key", known, "may read")
	tr.Rotate()
	tr.expect("a key that may be new", tr.Token(nil), "503")
	if health := tr.file.Issuers[0].Check(t.Context()); health.Err == nil || health.KeysUntil.IsZero() {
		t.Errorf("its health is %+v", health)
	}
	edited := try(t, tr.Issuer, anyone)
	edited.file.Inherit(tr.file)
	edited.expect("after an edit of the file", known, "may read")
	tr.pass(time.Minute)
	tr.expect("a key that is too old", known, "503")
}

// startAs serves an issuer under a real one's name, with a certificate of its own. Only a trial's calls reach it.
func startAs(t *testing.T, host string, otherHosts ...string) (_ *issuertest.Issuer, caFile string) {
	t.Helper()
	issuer := issuertest.New(t)
	chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, otherHosts)
	pair, badPair := tls.X509KeyPair(chain, key)
	if err := errors.Join(err, badPair); err != nil {
		t.Fatal(err)
	}
	issuer.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	issuer.StartTLS()
	issuer.Name = "https://" + host
	return issuer, issuer.CAFile(t)
}

func withField(issuer *issuertest.Issuer, name, value string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/.well-known/") {
			issuer.Answer(w, r)
			return
		}
		document := issuer.Document()
		document[name] = value
		issuertest.Reply(w, http.StatusOK, document)
	}
}

func TestGooglesTokensCountWithOrWithoutTheScheme(t *testing.T) {
	google, caFile := startAs(t, "accounts.google.com", "www.googleapis.com")
	google.Override(withField(google, "jwks_uri", "https://www.googleapis.com/keys"))
	tr := try(t, google, "caFile: "+caFile+`, actor: claims.email,
		grants: [{when: "claims.email == 'push@shop.iam.gserviceaccount.com' && claims.email_verified", scope: push}]`)
	for _, iss := range []string{"accounts.google.com", "https://accounts.google.com"} {
		tr.expect(iss, tr.Token(claims{"iss": iss, "email": "push@shop.iam.gserviceaccount.com", "email_verified": true}), "may push")
	}
	tr.expect("any account", tr.Token(claims{"email": "someone@example.com", "email_verified": true}), "403")
}

func TestAnIssuerIsReachedOnlySafely(t *testing.T) {
	issuer, caFile := startAs(t, "id.example.com")
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantsToken := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer hunter2" {
			issuer.Answer(w, r)
		} else {
			http.Error(w, "no", http.StatusForbidden)
		}
	}
	echoes := func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.Header.Get("Authorization"), http.StatusNotFound)
	}
	ca := "caFile: " + caFile + ", "
	for what, c := range map[string]struct {
		fields  string
		handler http.HandlerFunc
		want    string
	}{
		"its CA":          {ca, nil, "may read"},
		"the system's":    {"", nil, "503 … certificate"},
		"a missing CA":    {"caFile: " + caFile + "x, ", nil, "503 … caFile: "},
		"no token":        {ca, wantsToken, "503 … tokenFile"},
		"a token":         {ca + "tokenFile: " + tokenFile + ", ", wantsToken, "may read"},
		"an echo":         {ca + "tokenFile: " + tokenFile + ", ", echoes, "503 … 404"},
		"a redirect":      {ca, http.RedirectHandler("/keys", http.StatusFound).ServeHTTP, "503 … redirect"},
		"plain keys":      {ca, withField(issuer, "jwks_uri", "http://id.example.com/keys"), "503 … not https"},
		"loopback's keys": {ca, withField(issuer, "jwks_uri", "http://"+issuer.Listener.Addr().String()), "503 … not https"},
		"another issuer":  {ca, withField(issuer, "issuer", "https://other.example.com"), "503 … other.example.com"},
		"no end":          {ca, withField(issuer, "padding", strings.Repeat("x", maxAnswer)), "503 … too large"},
	} {
		issuer.Override(c.handler)
		tr := try(t, issuer, c.fields+anyone)
		tr.expect(what, tr.Token(nil), c.want)
		if got := tr.verdict(tr.Token(nil)); strings.Contains(got, "hunter2") {
			t.Errorf("%s: %s", what, got)
		}
	}
}

func TestATokenIsRenewedHalfwayEvenByASlowClock(t *testing.T) {
	issued := time.Now().Truncate(time.Second)
	token := issuertest.Start(t).Token(claims{"iat": issued.Unix(), "exp": issued.Unix() + 300})
	const half = 150 * time.Second
	for off, want := range map[time.Duration]time.Duration{0: half, -time.Hour: half, 4 * time.Minute: 30 * time.Second} {
		if now := issued.Add(off); RenewalOf(token, now).Sub(now) != want {
			t.Errorf("at %s: after %s", off, RenewalOf(token, now).Sub(now))
		}
	}
}
