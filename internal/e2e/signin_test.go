package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/tokens/issuertest"
)

const rootToken = "SEXTON_TOKEN=0123456789abcdef-root"

// runWithIssuers starts `sexton run` with a tokens file. The scene's own commands use SEXTON_TOKEN.
func (s *scene) runWithIssuers(issuers string, env ...string) {
	s.Helper()
	s.sexton = s.launch(append(env, rootToken),
		"run", "--ephemeral", "--kubeconfig", s.cluster.Kubeconfig, "--tokens-file", s.file("issuers: ["+issuers+"]"))
	s.must(s.sexton.AwaitReady(s.Context()))
}

// keyless runs a client command that is given no secret of Sexton's.
func (s *scene) keyless(env []string, args ...string) rig.Output {
	return s.lab.Binary.Run(s.Context(), append([]string{"SEXTON_SERVER=http://" + s.sexton.Address}, env...), args...)
}

// tunnelTo returns the URL of a proxy that connects every caller to one address, whatever host they ask for.
func (s *scene) tunnelTo(address string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = server.Close() }()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = client.Close() }()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // A tunnel that breaks fails the call in it.
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	s.Cleanup(proxy.Close)
	return proxy.URL
}

func TestAServiceAccountAnnouncesAPushWithNoSharedSecret(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	folder := t.TempDir()
	save := func(name, text string) string {
		s.must(os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
		return filepath.Join(folder, name)
	}
	tokenOf := func(account string, flags ...string) string {
		return save(account, s.kubectl("", append([]string{"create", "token", account}, flags...)...)+"\n")
	}
	s.kubectl("", "create", "serviceaccount", "gateway")
	s.kubectl("", "create", "serviceaccount", "builder")
	// The proxy stands in for the cluster's DNS. The gateway's account has no role, and at first no valid token.
	s.runWithIssuers(fmt.Sprintf(`{url: https://kubernetes.default.svc, audience: sexton, caFile: %q, tokenFile: %q,
		grants: [{when: "claims.sub == 'system:serviceaccount:%s:builder'", scope: push, images: [%q]}]}`,
		save("ca.crt", string(s.cluster.Config.CAData)), save("gateway", "none"), s.ns, s.image),
		"HTTPS_PROXY="+s.tunnelTo(strings.TrimPrefix(s.cluster.Config.Host, "https://")))
	s.rule("")
	web := s.deploy(rig.App{Name: "web"})
	s.cli(1, "the issuer https://kubernetes.default.svc fails … answered 401 … tokenFile", "doctor")
	tokenOf("gateway")

	notify := func(tokenFile string, flags ...string) rig.Output {
		return s.keyless(nil, append([]string{"notify", s.image, "--token-file", tokenFile}, flags...)...)
	}
	s.expect(notify(tokenOf("builder", "--audience", "sexton"), "--digest", s.push(s.image, "v2"), "--wait"), 0, "accepted")
	s.expectBuild("v2", web)
	s.awaitOutput(`"sender":"system:serviceaccount:`+s.ns+`:builder"`, "log", "-n", s.ns, "-o", "json")
	s.expect(notify(tokenOf("builder")), 1, "its audience")
	inVariable := []string{"SEXTON_TOKEN_FILE=" + tokenOf("builder")}
	s.expect(s.keyless(inVariable, "status"), 1, "its audience")
	s.expect(s.keyless(inVariable, "status", "--token", ""), 1, "its audience")
	s.expect(s.keyless(inVariable, "status", "--token-file", ""), 2, "--token-file … must not be empty")
	s.expect(s.keyless(inVariable, "status", "--token", "mistaken"), 1, "missing or wrong")
	s.expect(s.keyless(nil, "log", "--token-file", tokenOf("default", "--audience", "sexton")), 1, ":default … no grant")
}

// GitHub's two services are mocks here.
func TestAWaitOutlastsItsFirstToken(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	issuer := issuertest.Start(t)
	// No token outlasts the time in until.
	var until atomic.Int64
	until.Store(time.Now().Add(time.Hour).Unix())
	token := func(audience string) string {
		return issuer.Token(issuertest.Claims{"aud": audience, "repository": "shop/web", "exp": until.Load()})
	}
	actions := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer of-the-job" || r.FormValue("api-version") != "2.0" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		issuertest.Reply(w, http.StatusOK, issuertest.Claims{"value": token(r.FormValue("audience"))})
	}))
	defer actions.Close()
	job := func(secret string) []string {
		return []string{"ACTIONS_ID_TOKEN_REQUEST_URL=" + actions.URL + "/?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=" + secret}
	}
	const audience = "https://sexton.example.com"
	s.runWithIssuers(fmt.Sprintf(`{url: %q, audience: %q, grants: [{when: "claims.repository == 'shop/web'", scope: push}]}`,
		issuer.URL, audience), job("of-the-job")...)
	s.deploy(rig.App{Name: "web"})
	s.expect(s.keyless([]string{"GITHUB_ACTIONS=true"}, "notify", s.image), 1, "missing or wrong … id-token: write")
	s.expect(s.keyless(job("wrong"), "notify", s.image), 1, "cannot get a token from GitHub Actions … 403")
	s.expect(s.keyless(job("of-the-job"), "notify", s.image), 1, "its audience")
	s.expect(s.keyless(job("of-the-job"), "notify", s.image, "--audience", audience), 0, "accepted")

	next := s.imageTagged("next")
	s.push(next, "v2")
	until.Store(time.Now().Add(10 * time.Second).Unix())
	first, tokenFile := token(audience), filepath.Join(t.TempDir(), "token")
	s.must(os.WriteFile(tokenFile, []byte(first), 0o600))
	waits := []runningWait{s.beginWait(next, "--token=", "--audience", audience), s.beginWait(next, "--token-file", tokenFile)}
	for _, waiting := range waits {
		waiting.readUntil("its template has web:dev")
	}
	until.Store(time.Now().Add(time.Hour).Unix())
	s.must(os.WriteFile(tokenFile, []byte("\ufeff"+token(audience)+"\r\n"), 0o600))
	s.awaitValue("the first token's having expired", "true", func() string {
		return fmt.Sprint(strings.Contains(s.keyless(nil, "status", "--token", first).Stderr, "has expired"))
	})
	s.kubectl("", "set", "image", "deployment/web", "app="+next)
	for _, waiting := range waits {
		waiting.readUntil("1 workload ready")
	}
}

// login runs `sexton login`, has visit open the address that it prints, and returns what it prints after that.
func (s *scene) login(env []string, visit func(address string)) string {
	s.Helper()
	cmd := s.lab.Binary.Command(s.Context(), env, "login", "--server", s.sexton.Address, "--timeout", "2m")
	output, err := cmd.StdoutPipe()
	s.must(err)
	cmd.Stderr = cmd.Stdout
	s.must(cmd.Start())
	var said string
	for lines := bufio.NewScanner(output); lines.Scan(); said += lines.Text() + "\n" {
		if strings.HasPrefix(lines.Text(), "http") {
			visit(lines.Text())
		}
	}
	if err := cmd.Wait(); err != nil {
		s.Fatalf("sexton login: %v\n%s", err, said)
	}
	return said
}

func TestALoginIsKeptForItsServerAndRenewed(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	issuer := issuertest.Start(t)
	s.runWithIssuers(`{url: "` + issuer.URL + `", audience: sexton, clientId: console, grants: [{when: "true", scope: read}]}`)
	home := t.TempDir()
	env := []string{"HOME=" + home}
	said := s.login(env, func(address string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		s.must(err)
		response, err := http.DefaultClient.Do(request)
		s.must(err)
		s.must(response.Body.Close())
	})
	if !strings.Contains(said, "as alice, with the scope read") {
		t.Errorf("login said %s", said)
	}
	var stored string
	s.must(filepath.Walk(home, func(path string, info os.FileInfo, err error) error {
		if err == nil && path != home && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		if strings.HasSuffix(path, ".json") {
			stored = path
		}
		return err
	}))
	s.expect(s.keyless(env, "status", "--server", strings.Replace(s.sexton.Address, "127.0.0.1", "localhost", 1)), 1, "missing or wrong")

	rewrite := func(field, value string) {
		text, err := os.ReadFile(stored)
		s.must(err)
		s.must(os.WriteFile(stored, regexp.MustCompile(`("`+field+`":")[^"]*`).ReplaceAll(text, []byte("${1}"+value)), 0o600))
	}
	const past = "2020-01-01T00:00:00Z"
	expired := issuer.Token(issuertest.Claims{"exp": 1})
	rewrite("renewAt", past)
	rewrite("token", expired)
	// The issuer takes each refresh token once, and several commands find the token due together.
	outputs := make(chan rig.Output, 4)
	for range cap(outputs) {
		go func() { outputs <- s.keyless(env, "queue") }()
	}
	for range cap(outputs) {
		s.expect(<-outputs, 0, "")
	}
	issuer.Override(issuertest.RefuseGrants)
	rewrite("renewAt", past)
	s.expect(s.keyless(env, "queue"), 0, "")
	rewrite("token", expired)
	s.expect(s.keyless(env, "log"), 1, "invalid_grant; run `sexton login`")
	s.expect(s.keyless(env, "logout"), 0, "Signed out")
	s.expect(s.keyless(env, "status"), 1, "missing or wrong")
}
