package kube_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
)

// idToken returns an unsigned token, since a client reads only when it ends.
func idToken(ends time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, ends.Unix())) + ".e30"
}

// signIn is an API server that calls each user by their token, and an OpenID Connect issuer.
type signIn struct {
	*httptest.Server
	ca string
	// issued is what the issuer gives for the refresh token "first".
	issued string
}

func startSignIn(t *testing.T) *signIn {
	t.Helper()
	s := &signIn{issued: idToken(time.Now().Add(time.Hour))}
	s.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/.well-known/openid-configuration":
			_, _ = fmt.Fprintf(w, `{"token_endpoint": "https://%s/token"}`, r.Host)
		case r.URL.Path == "/token" && r.FormValue("refresh_token") == "first":
			_, _ = fmt.Fprintf(w, `{"access_token": "a", "refresh_token": "second", "id_token": %q}`, s.issued)
		default:
			_, _ = fmt.Fprintf(w, `{"status": {"userInfo": {"username": %q}}}`, r.Header.Get("Authorization"))
		}
	}))
	t.Cleanup(s.Close)
	s.ca = base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
	return s
}

func (s *signIn) kubeconfig(t *testing.T, user string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}], users: [{name: u, user: {%s}}]}`, s.URL, s.ca, user)
	if err := os.WriteFile(path, []byte("---\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (s *signIn) oidcUser(token string) string {
	return fmt.Sprintf(`auth-provider: {name: oidc, config: {
idp-issuer-url: %q, idp-certificate-authority-data: %s, client-id: sexton, id-token: %s, refresh-token: first}}`, s.URL, s.ca, token)
}

func expectToken(t *testing.T, kubeconfig, want string) {
	t.Helper()
	cluster, err := kube.Connect(kube.Options{Kubeconfig: kubeconfig})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := cluster.Whoami(t.Context()); err != nil || got != "Bearer "+want {
		t.Fatalf("the API server got %q, want the token %q: %v", got, want, err)
	}
}

func TestAnOIDCTokenIsSent(t *testing.T) {
	s := startSignIn(t)
	token := idToken(time.Now().Add(2 * time.Hour))
	expectToken(t, s.kubeconfig(t, s.oidcUser(token)), token)
}

func TestAnOIDCTokenIsRenewedAndKeptForKubectl(t *testing.T) {
	s := startSignIn(t)
	kubeconfig := s.kubeconfig(t, s.oidcUser(idToken(time.Now().Add(-time.Hour))))
	expectToken(t, kubeconfig, s.issued)
	if text, err := os.ReadFile(kubeconfig); err != nil || !strings.Contains(string(text), "refresh-token: second") {
		t.Errorf("the kubeconfig lacks the new refresh token: %v\n%s", err, text)
	}
}

func TestAnOIDCTokenIsRenewedThoughItCannotBeKept(t *testing.T) {
	s := startSignIn(t)
	kubeconfig := s.kubeconfig(t, s.oidcUser(idToken(time.Now().Add(-time.Hour))))
	// Unlike a file's mode, client-go's lock stops root from writing too.
	if err := os.WriteFile(kubeconfig+".lock", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	expectToken(t, kubeconfig, s.issued)
}

func TestAnExecPluginGivesTheToken(t *testing.T) {
	const version = "client.authentication.k8s.io/v1"
	credential := fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": "from-plugin"}}`, version)
	user := fmt.Sprintf("exec: {apiVersion: %s, interactiveMode: Never, command: echo, args: [%q]}", version, credential)
	expectToken(t, startSignIn(t).kubeconfig(t, user), "from-plugin")
}

func TestARemovedAuthProviderNamesItsSuccessor(t *testing.T) {
	s := startSignIn(t)
	for provider, want := range map[string]string{"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"} {
		_, err := kube.Connect(kube.Options{Kubeconfig: s.kubeconfig(t, "auth-provider: {name: "+provider+"}")})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a word of %s", provider, err, want)
		}
	}
}
