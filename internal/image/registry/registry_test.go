package registry_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/sexton-dev/sexton/internal/image/registry"
)

var (
	child = digest.FromString("amd64").String()
	index = `{"schemaVersion": 2, "manifests": [{"digest": "` + child + `", "size": 1}]}`
)

// mock is a registry that demands a login, and has one index under every tag.
type mock struct {
	image string

	mu        sync.Mutex
	manifests []string
	// trouble, if set, answers for manifests.
	trouble http.HandlerFunc
}

func startMock(t *testing.T, trouble http.HandlerFunc) *mock {
	t.Helper()
	m := &mock{trouble: trouble}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.image = server.Listener.Addr().String() + "/shop/web:dev"
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	m.logIn(t, "hunter2")
	return m
}

func (m *mock) logIn(t *testing.T, password string) {
	t.Helper()
	host, _, _ := strings.Cut(m.image, "/")
	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ci:"+password)))
	if err := os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, password, _ := r.BasicAuth(); password != "hunter2" {
		w.Header().Set("WWW-Authenticate", `Basic realm="mock"`)
		http.Error(w, "not "+password, http.StatusUnauthorized)
		return
	}
	m.mu.Lock()
	m.manifests = append(m.manifests, r.Method)
	m.mu.Unlock()
	if m.trouble != nil {
		m.trouble(w, r)
		return
	}
	const ociIndex = "application/vnd.oci.image.index.v1+json"
	if strings.Contains(r.URL.Path, "/manifests/") && !strings.Contains(r.Header.Get("Accept"), ociIndex) { // ghcr.io does this too.
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", ociIndex)
	w.Header().Set("Docker-Content-Digest", digest.FromString(index).String())
	_, _ = w.Write([]byte(index))
}

func (m *mock) expect(t *testing.T, methods ...string) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(m.manifests, methods) {
		t.Errorf("the registry got %q, want %q", m.manifests, methods)
	}
}

func TestALookUpIsOneHEADAndAnIndexIsFetchedOnce(t *testing.T) {
	m := startMock(t, nil)
	client := registry.New(nil)
	m.logIn(t, "wrong-password")
	_, err := client.Resolve(t.Context(), m.image, time.Time{})
	if err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "wrong-password") {
		t.Errorf("with a wrong password: %v", err)
	}
	m.logIn(t, "hunter2")
	for range 3 {
		found, err := client.Resolve(t.Context(), m.image, time.Time{})
		if err != nil || found.Digest != digest.FromString(index).String() || !slices.Equal(found.Children, []string{child}) {
			t.Errorf("got %v, %v", found, err)
		}
	}
	m.expect(t, "HEAD", "GET", "HEAD", "HEAD")
}

func TestARegistryThatThrottlesOrHangsIsLeftAlone(t *testing.T) {
	for want, trouble := range map[string]http.HandlerFunc{
		"429": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusTooManyRequests)
		},
		"did not answer within": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		m := startMock(t, trouble)
		client := registry.New(nil)
		for _, image := range []string{m.image, m.image, m.image + "2"} {
			if _, err := client.Resolve(t.Context(), image, time.Time{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		m.expect(t, "HEAD")
	}
}
