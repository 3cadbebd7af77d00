package registry_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/sexton-dev/sexton/internal/image/registry"
)

func setIndexHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
	w.Header().Set("Content-Length", strconv.Itoa(len(index)))
	w.Header().Set("Docker-Content-Digest", digest.FromString(index).String())
}

func serveIndex(w http.ResponseWriter) {
	setIndexHeaders(w)
	_, _ = io.WriteString(w, index)
}

func TestWhatAHEADDoesNotTellIsFetchedAndHashed(t *testing.T) {
	without := func(header string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			setIndexHeaders(w)
			w.Header()[header] = nil // This also keeps the server from adding it.
			if r.Method == http.MethodGet {
				_, _ = io.WriteString(w, index)
			}
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"no digest": without("Docker-Content-Digest"),
		"no type":   without("Content-Type"),
		"no length": without("Content-Length"),
		"a vague type": func(w http.ResponseWriter, _ *http.Request) {
			setIndexHeaders(w)
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = io.WriteString(w, index)
		},
		"no HEAD": func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead {
				w.WriteHeader(http.StatusMethodNotAllowed)
			}
			serveIndex(w)
		},
	} {
		m := startMock(t, handler)
		found, err := registry.New(nil).Resolve(t.Context(), m.image, time.Time{})
		if err != nil || found.Digest != digest.FromString(index).String() || !slices.Equal(found.Children, []string{child}) {
			t.Errorf("%s: got %v, %v", name, found, err)
		}
		m.expect(t, "HEAD", "GET")
	}
}

func TestEachFailureNamesItsCauseAndTheWayOutInWordsThatStayTheSame(t *testing.T) {
	answering := func(status int, body string) string {
		return startMock(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}).image
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	for want, image := range map[string]func() string{
		"403 Forbidden to the login in DOCKER_CONFIG; renew": func() string { return answering(http.StatusForbidden, "hunter2") },
		"404 Not Found; check that the image exists":         func() string { return answering(http.StatusNotFound, "hunter2") },
		"503 Service Unavailable; see the registry's":        func() string { return answering(http.StatusServiceUnavailable, "hunter2") },
		"did not answer as a registry does; check":           func() string { return answering(http.StatusOK, `{"portal": "hunter2"}`) },
		"not trusted; give Sexton its CA":                    func() string { return untrusted.Listener.Addr().String() + "/web:dev" },
		"connection refused; check its address":              func() string { return closed.Listener.Addr().String() + "/web:dev" },
		"401 Unauthorized, and Sexton has no login for it; that takes imagePullSecrets": func() string {
			defer t.Setenv("DOCKER_CONFIG", t.TempDir())
			return answering(http.StatusOK, "")
		},
	} {
		client, image := registry.New(nil), image()
		_, first := client.Resolve(t.Context(), image, time.Time{})
		_, second := client.Resolve(t.Context(), image, time.Time{})
		if first == nil || second == nil {
			t.Fatalf("got no error, want %q", want)
		}
		if got := first.Error(); !strings.Contains(got, want) || strings.Contains(got, "hunter2") || got != second.Error() {
			t.Errorf("got %q and then %q, want %q", first, second, want)
		}
	}
}
