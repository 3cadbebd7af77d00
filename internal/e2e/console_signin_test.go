//go:build console

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
	"github.com/sexton-dev/sexton/internal/tokens/issuertest"
)

// askGitea posts to Gitea's API as its user, and returns the client id in the answer, if there is one.
func (s *scene) askGitea(url, body string) string {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, url, strings.NewReader(body))
	s.must(err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(sandbox.GiteaUser, sandbox.GiteaPassword)
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		ClientID string `json:"client_id"`
	}
	if json.NewDecoder(response.Body).Decode(&answer) != nil || response.StatusCode != http.StatusCreated {
		s.Fatalf("%s answered %s", url, response.Status)
	}
	return answer.ClientID
}

// replaceToken leaves the tab its refresh token.
func (t tab) replaceToken(token string) {
	t.MustEval(`(token) => import("./api.js").then(({ session, setToken }) => setToken(token, session.renewal))`, token)
}

func TestConsoleSignsAPersonInThroughARealGitea(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	host := fmt.Sprint("127.0.0.1:", rig.FreePort(t.Context()))
	gitea, err := sandbox.StartGitea(t.Context(), t.TempDir(), host)
	s.must(err)
	defer gitea.Stop()
	s.askGitea("http://"+host+"/api/v1/orgs", `{"username": "platform"}`)
	clientID := s.askGitea("http://"+host+"/api/v1/user/applications/oauth2",
		`{"name": "Sexton", "confidential_client": false, "redirect_uris": ["http://127.0.0.1/console/", "http://127.0.0.1/"]}`)
	s.runWithIssuers(fmt.Sprintf(`{url: "http://%s", audience: sexton, clientId: %s, actor: claims.preferred_username,
		grants: [{when: "'platform:owners' in claims.groups", scope: admin}]}`, host, clientID))
	held := s.stampedMany("old", 2)
	s.reapRule(reapConfigMaps+", brake: {deletes: 1}", "value: new")

	page := s.openConsole()
	page.MustNavigate("http://" + s.sexton.Address + "/console/#attention")
	page.await("Sign in with " + host)
	page.picture("sign-in-with-issuer")
	page.click(".issuers", host, "Sign in with "+host)
	page.MustElement("input[name=user_name]").MustInput(sandbox.GiteaUser)
	page.MustElement("input[name=password]").MustInput(sandbox.GiteaPassword).MustType(input.Enter)
	page.MustElement("button[name=granted][value=false]").MustClick()
	page.MustElement(".sign-in")
	page.await("Signing in failed: the issuer refused")
	page.click(".issuers", host, "Sign in with "+host)
	page.MustElement("#authorize-app").MustClick()
	page.MustElement("#controls button")
	page.await("Shop (admin) … holds 2 actions")
	if address := page.MustInfo().URL; !strings.HasSuffix(address, "/console/#attention") {
		t.Errorf("the sign-in has led to %s", address)
	}
	page.picture("signed-in")

	// A token that is refused is renewed, as an expired one would be.
	page.replaceToken("spoilt")
	page.click("section", "holds 2 actions", "Approve all")
	page.agree("Approve all", "they are stale")
	s.awaitGone(held...)
	s.cli(0, `"actor":"Shop" … Shop approved … they are stale`, "log", "-o", "json")
	page.press("Sign out")
	page.await("Sign in with " + host)
	if kept := page.MustEval(`() => JSON.stringify(sessionStorage)`).Str(); strings.Contains(kept, "eyJ") {
		t.Error("a token has outlasted signing out")
	}

	env := []string{"HOME=" + t.TempDir()}
	said := s.login(env, func(address string) {
		page.MustNavigate(address).MustElement("#authorize-app").MustClick()
		page.MustElementR("pre", "You can close this tab")
	})
	if !strings.Contains(said, "as Shop, with the scope admin") {
		t.Errorf("login said %s", said)
	}
	s.expect(s.keyless(env, "pause"), 0, "Paused")
	s.cli(0, "Shop paused everything", "log")
}

func TestConsoleTakesOnlyItsOwnSignInAndNoticesItsEnd(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	issuer := issuertest.Start(t)
	s.runWithIssuers(`{url: "` + issuer.URL + `", audience: sexton, clientId: console, grants: [{when: "true", scope: read}]}`)
	page := s.openConsole()
	page.MustNavigate("http://" + s.sexton.Address + "/console/?code=another&state=another")
	page.await("that sign-in was not begun in this tab … Sign in with")
	page.press("Sign in with")
	page.MustElement("#controls button")
	page.await("alice (read)")
	page.MustReload().MustElement("#controls button")
	expired := issuer.Token(issuertest.Claims{"exp": 1})
	page.replaceToken(expired)
	s.awaitValue("the token's being renewed", "true", func() string {
		token := page.MustEval(`() => sessionStorage.getItem("token")`).Str()
		return fmt.Sprint(token != expired && token != "")
	})
	issuer.Override(issuertest.RefuseGrants)
	page.replaceToken(expired)
	page.await("Your sign-in has ended")
}
