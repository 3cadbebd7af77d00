//go:build console

package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	cdp "github.com/go-rod/rod/lib/proto"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const adminToken, readToken = "0123456789abcdef-admin", "0123456789abcdef-read"

// tab is the console in a real Chromium. Its methods fail the test once their time is up.
type tab struct {
	*rod.Page
	s *scene
}

func (s *scene) openConsole() tab {
	s.Helper()
	path, found := launcher.LookPath()
	if !found {
		s.Fatal("these tests need Chromium: apt-get install chromium")
	}
	// No name resolves, so the browser's own traffic cannot leave this machine. Chromium's sandbox does not work as root.
	process := launcher.New().Bin(path).Leakless(false).NoSandbox(os.Geteuid() == 0).UserDataDir(s.TempDir()).
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1").Set("no-proxy-server").Set("disable-component-update")
	address, err := process.Launch()
	s.must(err)
	browser := rod.New().ControlURL(address).NoDefaultDevice()
	s.must(browser.Connect())
	s.Cleanup(func() {
		_ = browser.Close() // The browser hangs up before it answers.
		process.Cleanup()
	})
	page := browser.WithPanic(func(failure any) { s.Fatal(failure) }).MustPage().Timeout(5*time.Minute).MustSetViewport(1280, 800, 1, false)

	// A script's error, or a breach of the content policy, is a failure wherever it happens.
	go page.Context(s.Context()).EachEvent(
		func(e *cdp.RuntimeExceptionThrown) { s.Errorf("the console threw %+v", e.ExceptionDetails.Exception) },
		func(e *cdp.LogEntryAdded) {
			if e.Entry.Source == cdp.LogLogEntrySourceSecurity {
				s.Errorf("the browser says: %s", e.Entry.Text)
			}
		})()
	return tab{page.MustNavigate("http://" + s.sexton.Address + "/"), s}
}

// await waits until the page shows each piece of want, which are separated by " … ".
func (t tab) await(want string) {
	t.s.Helper()
	t.s.eventually(func() error {
		text := t.MustElement("body").MustText()
		for piece := range strings.SplitSeq(want, " … ") {
			if !strings.Contains(text, piece) {
				return fmt.Errorf("the page lacks %q:\n%s", piece, text)
			}
		}
		return nil
	})
}

// press goes to a link or a button with the Tab key alone, and presses Enter.
func (t tab) press(label string) {
	t.s.Helper()
	t.s.eventually(func() error {
		for range 20 {
			const hasFocus = `(label) => document.activeElement.matches("a, button") && document.activeElement.innerText.startsWith(label)`
			if t.MustEval(hasFocus, label).Bool() {
				return t.Keyboard.Type(input.Enter)
			}
			t.Keyboard.MustType(input.Tab)
		}
		return fmt.Errorf("the keyboard does not reach %q:\n%s", label, t.MustElement("body").MustText())
	})
}

func (t tab) confirm(label string) {
	t.s.Helper()
	t.press(label)
	t.MustElement("dialog[open]")
	t.press(label)
}

func (t tab) signIn(token string) {
	t.s.Helper()
	t.MustElement("input[name=token]").MustInput(token + " ").MustType(input.Enter)
}

// picture saves the page in both themes, if SEXTON_SCREENSHOTS names a folder.
func (t tab) picture(name string) {
	if folder := os.Getenv("SEXTON_SCREENSHOTS"); folder != "" {
		for _, theme := range []string{"dark", "light"} {
			features := []*cdp.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: theme}}
			t.s.must(cdp.EmulationSetEmulatedMedia{Features: features}.Call(t))
			t.MustScreenshotFullPage(filepath.Join(folder, name+"-"+theme+".png"))
		}
	}
}

func TestConsole(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.ns = "shop"
	s.must(rig.CreateNamespace(t.Context(), s.cluster.Client, s.ns))
	s.image = s.newImage("web")
	tokens := s.file("tokens: [{name: on-call, scope: admin, token: " + adminToken + "}, " +
		"{name: wall, scope: read, token: " + readToken + "}]")
	kubeconfig := s.userWith("sexton", "get,list,watch "+readKinds+","+ruleKinds+",services", "patch deployments", "create,delete services")
	s.sexton = s.launch([]string{"SEXTON_TOKEN=0123456789abcdef-root"}, "run", "--data-dir", t.TempDir(), "--kubeconfig", kubeconfig,
		"--tokens-file", tokens, "--max-attempts", "1", "--trace-url", "http://127.0.0.1:16686/trace/{traceId}")
	s.must(s.sexton.AwaitReady(t.Context()))

	page := s.openConsole()
	page.signIn("wrong")
	page.await("That token is not known")
	page.picture("sign-in")
	page.signIn(adminToken)
	for _, empty := range [][2]string{
		{"Overview", "Nothing has happened yet"},
		{"Rules", "There are no rules"},
		{"Ledger", "The ledger is empty"},
		{"Needs you", "Nothing is held"},
		{"Pushes", "No push has been announced"},
	} {
		page.press(empty[0])
		page.await(empty[1])
	}
	page.picture("empty")

	s.rule("")
	apps := s.deployAll(
		rig.App{Name: "web", Replicas: 2}, rig.App{Name: "checkout", Policy: cached}, rig.App{Name: "cart", Kind: "StatefulSet"})
	s.ship("v2", 1, "Forbidden: dead letter")
	page.await("shop/web:dev … 2 of 3 ready … Forbidden")
	page.picture("pushes")
	page.press("Overview")
	page.await("Refreshed")
	s.awaitValue("the rates' being unknown", "false", func() string {
		return fmt.Sprint(strings.Contains(page.MustElement("main").MustText(), "…"))
	})
	page.picture("overview")

	const markup = "<img src=x onerror=alert(1)>"
	old := []thing{s.stamped("Service", "search-v1", "k3j9"), s.stamped("Service", "search-v2", markup)}
	s.ruleOfKind("ReapRule", "functions", "{mode: Enforce, grace: 0s, brake: {deletes: 1}, "+
		"kinds: [{apiVersion: v1, kind: Service}], namespaces: [shop], "+
		"selector: {matchLabels: {executorType: poolmgr}}, instance: {key: executorInstanceId, current: {value: x0ab}}}")
	held := s.heldID("search-v2")

	page.press("Sign out")
	page.signIn(readToken)
	page.press("Needs you")
	page.await("holds 2 actions … Forbidden")
	buttons := page.MustEval(`() => [...document.querySelectorAll("button")].map((button) => button.textContent).join()`).Str()
	if buttons != "Sign out" {
		t.Errorf("a read token is offered %s", buttons)
	}
	for method, body := range map[string]string{
		"Decide":      `{"approve": true, "id": "` + held + `"}`,
		"ResolveDead": `{"all": true, "resolution": "RESOLUTION_RETRY"}`,
		"SetPause":    `{"paused": true}`,
		"Undo":        `{"id": "x"}`,
	} {
		const call = `(method, body) => import("./api.js").then(({ call }) => call(method, JSON.parse(body)))` +
			`.catch((error) => error.status)`
		if status := page.MustEval(call, method, body).Int(); status != http.StatusForbidden {
			t.Errorf("%s with a read token: %d", method, status)
		}
	}
	s.expectUntouched(old...)

	page.press("Sign out")
	page.signIn(adminToken)
	page.await("Approve all … Retry")
	page.picture("attention")
	page.confirm("Approve all")
	s.awaitGone(old...)
	s.kubectl("", "create", "role", "patch", "--verb", "patch", "--resource", "statefulsets")
	s.kubectl("", "create", "rolebinding", "patch", "--role", "patch", "--user", s.ns+"-sexton")
	s.kubectl("", "auth", "can-i", "patch", "statefulsets", "--as", s.ns+"-sexton")
	page.press("Retry")
	s.awaitBuild("v2", apps...)
	page.await("Nothing is held … No command has kept failing")

	page.press("Ledger")
	page.await(markup)
	page.picture("ledger")
	page.MustElement("input[name=text]").MustInput("search-v1").MustType(input.Enter)
	s.awaitValue("the other Service's being listed", "false", func() string {
		return fmt.Sprint(strings.Contains(page.MustElement("main").MustText(), "search-v2"))
	})
	page.confirm("Undo")
	page.await("Service shop/search-v1 is back")
	s.kubectl("", "get", "service/search-v1")

	page.press("Rules")
	page.await("ReapRule/functions … RefreshRule/shop")
	page.picture("rules")
	page.press("Overview")
	page.await("Restored")
	page.press("StatefulSet shop/cart")
	page.await("The gateway took the push … Forbidden … Refreshed … Trace")
	page.picture("why")

	page.confirm("Pause")
	page.await("Paused: everything")
	s.ship("v3", 1, "Paused")
	page.confirm("Resume")
	s.awaitBuild("v3", apps...)
}

// click presses the button with a label in the first element that matches a selector and has a text.
func (t tab) click(selector, text, label string) {
	t.s.Helper()
	const script = `(selector, text, label) => {
		const holder = [...document.querySelectorAll(selector)].find((element) => element.innerText.includes(text));
		const button = [...holder?.querySelectorAll("button") ?? []].find((button) => button.innerText === label);
		button?.click();
		return Boolean(button);
	}`
	t.s.eventually(func() error {
		if !t.MustEval(script, selector, text, label).Bool() {
			return fmt.Errorf("there is no %q beside %q:\n%s", label, text, t.MustElement("body").MustText())
		}
		return nil
	})
}

// agree confirms the dialog that is open, with a reason unless that is empty.
func (t tab) agree(label, reason string) {
	t.s.Helper()
	if reason != "" {
		t.MustElement("dialog[open] input").MustInput(reason)
	}
	t.click("dialog[open]", "", label)
}

// signedIn returns a scene whose console is open, under the name on-call.
func signedIn(t *testing.T) (*scene, tab) {
	t.Helper()
	s := newScene(t)
	tokens := s.file("tokens: [{name: on-call, scope: admin, token: " + adminToken + "}]")
	s.sexton = s.launch([]string{"SEXTON_TOKEN=0123456789abcdef-root"},
		"run", "--data-dir", t.TempDir(), "--kubeconfig", s.cluster.Kubeconfig, "--tokens-file", tokens)
	s.must(s.sexton.AwaitReady(t.Context()))
	page := s.openConsole()
	page.signIn(adminToken)
	return s, page
}

func TestConsoleApprovesJustWhatItCounted(t *testing.T) {
	ownsCluster(t)
	s, page := signedIn(t)
	counted := s.stampedMany("counted", 105) // The page lists 100.
	s.reapRule(reapConfigMaps+", brake: {deletes: 2}", "value: new")
	page.press("Needs you")
	page.await("holds 105 actions … And 5 more")
	page.click("section", "holds 105 actions", "Approve all")
	page.await("105 actions")

	late := s.stampedMany("late", 3)
	s.cli(0, "Rejected 1 action", "reject", s.heldID(counted[0].GetName()))
	page.await("holds 107 actions")
	page.agree("Approve all", "")
	s.awaitGone(counted[1:]...)
	s.awaitIdle()
	s.expectUntouched(append(late, counted[0])...)
	page.await("holds 3 actions")

	page.click("section", "holds 3 actions", "Reject all")
	later := s.stampedMany("later", 1)
	s.cli(0, "Rejected 1 action", "reject", s.heldID(late[0].GetName()))
	s.heldID(later[0].GetName())
	const reason = "<b>billing</b> reads them"
	page.agree("Reject all", reason)
	page.await("Rejected 2 actions. 1 had changed or been answered since you were asked")
	page.await("holds 1 action … Rejected or dropped … on-call rejected it … " + reason)

	page.click("tr", late[1].GetName(), "Take back")
	page.agree("Take back", "it has moved")
	s.awaitGone(late[1])
	page.press("Ledger")
	page.await("on-call approved this delete (it has moved)")
	page.MustNavigate("http://" + s.sexton.Address + "/console/#why?kind=cm&namespace=" + s.ns + "&name=" + late[2].GetName())
	page.await("An operator's action … by on-call … " + reason)
	page.click("tr", "RejectedByOperator", "Take back")
	page.agree("Take back", "")
	s.awaitGone(late[2])
	s.expectUntouched(counted[0], late[0], later[0])
}

func TestConsoleResumesJustThePauseBesideTheButton(t *testing.T) {
	ownsCluster(t)
	s, page := signedIn(t)
	s.reapRule("", "value: new")
	s.cli(0, "Paused", "pause", "--rule", s.ns)
	old := s.stamped("Service", "old", "old")
	s.awaitStory("delete old held Paused")
	s.cli(0, "Paused", "pause")

	page.click("#pauses > div", "Paused: everything", "Resume")
	page.agree("Resume", "")
	s.awaitValue("the pause of everything", "false", func() string {
		return fmt.Sprint(strings.Contains(s.cli(0, "", "status").Stdout, "Paused: everything"))
	})
	s.cli(0, "Paused: rule ReapRule/"+s.ns, "status")
	s.awaitIdle()
	s.expectUntouched(old)

	// The pause that was shown is replaced by another while the dialog is open.
	page.click("#pauses > div", "Paused: ReapRule/", "Resume")
	s.cli(0, "Paused", "pause")
	s.cli(1, "stays paused", "resume", "--rule", s.ns)
	s.cli(0, "Paused", "pause", "--rule", s.ns, "--reason", "a second incident")
	s.cli(0, "Resumed: everything", "resume", "--exact")
	page.agree("Resume", "")
	page.await("Resume failed: that pause has ended … By SEXTON_TOKEN at … : a second incident")
	page.picture("paused")
	s.expectUntouched(old)

	page.click("#pauses > div", "a second incident", "Resume")
	page.agree("Resume", "it is over")
	s.awaitGone(old)
	s.cli(0, "on-call lifted the pause of rule ReapRule/"+s.ns+" (it is over)", "log")
}

func TestConsoleShowsAHoldAndASecondSextonAndEndsJustTheHold(t *testing.T) {
	ownsCluster(t)
	s, page := signedIn(t)
	s.cli(0, "Paused", "pause", "--reason", "the incident")
	data := t.TempDir()
	backup := filepath.Join(t.TempDir(), "sexton.zip")
	s.cli(0, "", "backup", backup)
	s.cli(0, "", "restore", backup, "--data-dir", data)
	s.restart(s.sexton, "--data-dir", data)
	s.launch(nil, "run", "--ephemeral", "--kubeconfig", s.cluster.Kubeconfig)

	page.await("Held since … older than its clusters (StoreRestored) … Warning in cluster sandbox: another Sexton")
	page.picture("held")
	page.click("#pauses > div", "Held since", "Resume")
	page.agree("Resume", "nothing is missing")
	s.awaitOutput("ended the hold for StoreRestored (nothing is missing)", "log")
	s.cli(0, "Paused: everything … the incident", "status")
}

func TestConsoleReleasesARuleOnlyIfItHoldsNothingUnseen(t *testing.T) {
	ownsCluster(t)
	s, page := signedIn(t)
	s.reapRule(reapConfigMaps, "value: new")
	s.cli(0, "Forgot", "clusters", "forget", "sandbox", "--reason", "rebuilt")
	shown := s.stampedMany("shown", 2)
	page.press("Needs you")
	page.await("ClusterReplaced")
	page.click("section", "holds 2 actions", "Approve all")
	unseen := s.stampedMany("unseen", 1)
	page.await("holds 3 actions")
	page.picture("dialog")
	page.agree("Approve all", "")
	page.await("Approved 2 actions. The rule stays held as a whole")
	s.awaitGone(shown...)
	s.awaitIdle()
	s.expectUntouched(unseen...)

	page.click("section", "holds 1 action", "Approve all")
	page.agree("Approve all", "")
	page.await("Approved 1 action. The rule is no longer held as a whole")
	s.awaitGone(append(unseen, s.stampedMany("unasked", 1)...)...)
}

func TestConsoleShowsWhyACleanUpWaitsOrKeepsAnObject(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	tokens := s.file("tokens: [{name: on-call, scope: admin, token: " + adminToken + "}]")
	// It may list Widgets, and no other custom kind.
	kubeconfig := s.userWith("sexton", "get,list,watch "+readKinds+","+ruleKinds+",configmaps,jobs,cronjobs,rc,controllerrevisions",
		"list widgets,podtemplates,roles,clusterroles,ingresses,ingressclasses,validatingadmissionpolicybindings",
		"create,delete configmaps")
	s.sexton = s.launch([]string{"SEXTON_TOKEN=0123456789abcdef-root"},
		"run", "--data-dir", t.TempDir(), "--kubeconfig", kubeconfig, "--tokens-file", tokens)
	s.must(s.sexton.AwaitReady(t.Context()))
	page := s.openConsole()
	page.signIn(adminToken)

	rule := func(name, spec string) {
		s.ruleOfKind("CleanupRule", name, "{mode: Enforce, namespaces: ["+s.ns+"], kinds: [{apiVersion: v1, kind: ConfigMap}], "+
			"selector: {matchLabels: {chore: "+name+"}}, "+spec+"}")
	}
	unproven := s.configMap("unproven", "labels: {chore: soon}")
	s.configMap("mentioned", "labels: {chore: soon}")
	s.create("Widget", "reader", "", "spec: {settings: mentioned}")
	s.configMap("mounted", "labels: {chore: soon}")
	s.create("Pod", "user", "",
		"spec: {schedulerName: none, containers: [{name: app, image: app, envFrom: [configMapRef: {name: mounted}]}]}")
	s.configMap("ageing", "labels: {chore: later}")
	s.configMap("odd", "labels: {chore: state}")
	rule("soon", "unused: true, for: 1s")
	rule("later", "unused: true, for: 30d")
	rule("state", `when: "object.data.count < '2'", for: 1s`)
	rule("broken", "when: object.dta.done == 'yes', for: 1s")

	page.press("Rules")
	page.await("CleanupRule/soon … 1 wait for an answer … CleanupRule/later … 1 waiting … CleanupRule/broken … not ready … dta")
	page.await("CleanupRule/state … an expression fails on 1 object")
	page.picture("cleanup-rules")
	page.press("Needs you")
	page.await("holds 1 action … UnusedUnproven … fleets.example.com … Nothing waits for a window … In their grace … ageing")
	page.picture("cleanup-attention")
	for name, want := range map[string]string{
		"ageing":    "Grace … has seen it unused since … sexton plan searches now",
		"mentioned": "Mentioned … Widget " + s.ns + "/reader",
		"mounted":   "InUse … Pod " + s.ns + "/user",
		"odd":       "ExpressionFailed … has() or in",
	} {
		page.MustNavigate("http://" + s.sexton.Address + "/console/#why?kind=cm&namespace=" + s.ns + "&name=" + name)
		page.await(want)
		page.picture("cleanup-" + name)
	}

	page.press("Needs you")
	page.click("section", "holds 1 action", "Approve all")
	page.agree("Approve all", "")
	s.awaitGone(unproven)
	page.press("Ledger")
	page.await("CleanedUp")
	page.picture("cleanup-ledger")
	page.click("tr", "CleanedUp", "Undo")
	page.agree("Undo", "")
	page.await("ConfigMap " + s.ns + "/unproven is back")
}

func TestConsoleApprovesPastAStageAndUndoesTheChangeOfTag(t *testing.T) {
	ownsCluster(t)
	s, page := signedIn(t)
	web := s.deployFollower("web", s.image)
	s.namedRule("staging", "{namespaces: [staging]}")
	s.rule("after: {rule: staging, soak: 1h}")
	next := s.imageTagged("1.5.0")
	s.cli(0, "accepted", "notify", next, "--digest", s.push(next, "v2"))

	page.press("Needs you")
	page.await("Nothing is held … Waiting for an earlier stage … AwaitingStage")
	page.click("tr", "AwaitingStage", "Approve")
	page.await("It will not wait for its stage")
	page.agree("Approve", "")
	s.awaitStory("refresh web done Refreshed")

	page.press("Ledger")
	page.click("tr", "setImage", "Undo")
	page.await("Put back the image that Deployment")
	page.agree("Undo", "it is slow")
	page.await("The template is written … asked with … RolledBack")
	s.awaitBuild("v1", web)
}
