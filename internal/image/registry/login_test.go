package registry_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/image/cloud"
	"github.com/sexton-dev/sexton/internal/image/registry"
)

const printLogin = `echo '{"Username": "ci", "Secret": "hunter2"}'`

// withHelper has a shell script serve as the credential helper of a mock. It returns a function that counts the script's runs.
func withHelper(t *testing.T, m *mock, script string) (runs func() int) {
	t.Helper()
	dir := os.Getenv("DOCKER_CONFIG")
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	for name, content := range map[string]string{
		"config.json":            fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, m.host()),
		"docker-credential-test": fmt.Sprintf("#!/bin/sh\necho >>'%s/runs'\n%s\n", dir, script),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return func() int {
		lines, _ := os.ReadFile(filepath.Join(dir, "runs"))
		return len(lines)
	}
}

func TestACredentialHelperMayTakeLongerThanARegistryAndIsRunOnce(t *testing.T) {
	m := startMock(t, nil)
	runs := withHelper(t, m, "sleep 3.2; "+printLogin)
	client := registry.New(nil)
	for range 2 {
		var asking sync.WaitGroup
		for i := range 17 {
			asking.Go(func() {
				if _, err := client.Resolve(t.Context(), fmt.Sprintf("%s/shop/web%d:dev", m.host(), i), time.Time{}); err != nil {
					t.Error(err)
				}
			})
		}
		asking.Wait()
	}
	if runs() != 1 {
		t.Errorf("the helper ran %d times", runs())
	}
}

func TestAHelperThatHangsIsEndedAndHoldsUpNoOtherHost(t *testing.T) {
	open := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { serveIndex(w) }))
	defer open.Close()
	m := startMock(t, nil)
	runs := withHelper(t, m, "exec sleep 60")
	client := registry.New(nil)
	client.SetLoginTimeout(time.Second)
	for range 2 {
		_, err := client.Resolve(t.Context(), m.image, time.Time{})
		if err == nil || !strings.Contains(err.Error(), "docker-credential-test did not answer in time") || runs() != 1 {
			t.Errorf("after %d runs: %v", runs(), err)
		}
		if _, err := client.Resolve(t.Context(), open.Listener.Addr().String()+"/web:dev", time.Time{}); err != nil {
			t.Error(err)
		}
	}
}

func TestWhatAHelperPrintsIsNeverPassedOn(t *testing.T) {
	for script, want := range map[string]string{
		"echo hunter2; exit 1": "docker-credential-test failed; run",
		"echo hunter2":         "docker-credential-test failed; run",
		"echo credentials not found in native keychain; exit 1": "Sexton has no login for it",
		`rm "$0"; exit 1`: "docker-credential-test is not on Sexton's PATH; mount it",
	} {
		m := startMock(t, nil)
		withHelper(t, m, script)
		t.Setenv("PATH", os.Getenv("DOCKER_CONFIG")+":/usr/bin:/bin") // This leaves out the helpers of the other rows.
		client := registry.New(nil)
		_, _ = client.Resolve(t.Context(), m.image, time.Time{})
		_, err := client.Resolve(t.Context(), m.image, time.Time{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

func TestOnlyADockerConfigurationThatIsThereCanBeMalformed(t *testing.T) {
	m := startMock(t, nil)
	if err := os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", os.DevNull)
	for dir, want := range map[string]string{os.Getenv("DOCKER_CONFIG"): "cannot be read; correct it", os.DevNull: "has no login for it"} {
		t.Setenv("DOCKER_CONFIG", dir)
		if _, err := registry.New(nil).Resolve(t.Context(), m.image, time.Time{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALoginThatHasExpiredIsRenewedWithoutAFailure(t *testing.T) {
	var password atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, got, _ := r.BasicAuth(); got != password.Load() {
			w.Header().Set("WWW-Authenticate", `Basic realm="mock"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		serveIndex(w)
	}))
	defer server.Close()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	m := &mock{image: server.Listener.Addr().String() + "/web:dev"}
	client := registry.New(nil)
	for _, next := range []string{"first", "second"} {
		password.Store(next)
		m.logIn(t, next)
		if _, err := client.Resolve(t.Context(), m.image, time.Time{}); err != nil {
			t.Errorf("with the %s password: %v", next, err)
		}
	}
}

// No registry is asked here. The cloud is a mock of Google's metadata server on loopback, which the library takes in place of the real one.
func TestACloudIsAskedOnlyIfItIsNamedAndOnlyForItsOwnHosts(t *testing.T) {
	var tokens atomic.Int32
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/token") {
			tokens.Add(1)
			_, _ = fmt.Fprint(w, `{"access_token": "of-google", "expires_in": 3600, "token_type": "Bearer"}`)
		}
	}))
	defer metadata.Close()
	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	(&mock{image: "eu.gcr.io/web:dev"}).logIn(t, "of-docker")
	clouds, err := cloud.Named("gar")
	if err != nil {
		t.Fatal(err)
	}
	named := registry.New(nil, clouds...)
	for i, c := range []struct {
		client     *registry.Client
		repository string
		hasTLS     bool
		want       string
		wantTokens int32
	}{
		{registry.New(nil), "gcr.io/shop/web", true, "", 0},
		{named, "gcr.io.evil.test/shop/web", true, "", 0},
		{named, "gcr.io/shop/web", false, "", 0},
		{named, "eu.gcr.io/shop/web", true, "of-docker", 0},
		{named, "gcr.io/shop/web", true, "of-google", 1},
		{named, "gcr.io/shop/other", true, "of-google", 1},
	} {
		got, err := c.client.OwnPassword(t.Context(), c.repository, c.hasTLS)
		if err != nil || got != c.want || tokens.Load() != c.wantTokens {
			t.Errorf("row %d: got %q after %d tokens: %v", i, got, tokens.Load(), err)
		}
	}
}
