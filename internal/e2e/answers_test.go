package e2e_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// stampedMany makes ConfigMaps of an old instance, called PREFIX-0 and so on.
func (s *scene) stampedMany(prefix string, n int) (made []thing) {
	s.Helper()
	for i := range n {
		made = append(made, s.stamped("ConfigMap", fmt.Sprint(prefix, "-", i), "old"))
	}
	return made
}

func (s *scene) awaitHeld(n int) {
	s.Helper()
	s.awaitValue("the held actions", fmt.Sprint(n), func() string {
		return fmt.Sprint(strings.Count(s.cli(0, "", "queue", "-o", "json").Stdout, `"result":"held"`))
	})
}

// deleteRule deletes the scene's rule of a kind, and waits until Sexton has seen that.
func (s *scene) deleteRule(kind string) {
	s.Helper()
	s.kubectl("", "delete", kind, s.ns)
	s.awaitValue("whether the rule is known", "false", func() string {
		return fmt.Sprint(strings.Contains(s.cli(0, "", "status", "-o", "json").Stdout, `"kind":"`+kind+`"`))
	})
}

func (s *scene) pauseAndResume() {
	s.Helper()
	s.cli(0, "Paused", "pause")
	s.awaitIdle()
	s.cli(0, "Resumed", "resume")
	s.awaitIdle()
}

func TestDropsAndDeadLettersOutlastPausesAndEdits(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.run(s.userWith("reader", "get,list,watch "+readKinds+",configmaps,pools,"+ruleKinds), "--max-attempts", "1")
	s.reapRule(reapConfigMaps, "value: new")
	s.adoptionRule("")
	dropped, unanswered := s.stamped("ConfigMap", "dropped", "old"), s.stamped("ConfigMap", "unanswered", "old")
	pool, stray := s.pool("pool", "{app: web}"), s.pod("stray", "labels: {app: web}")
	s.awaitOutput("3 dead letters", "status")
	ids := map[string]string{}
	for _, letter := range s.entries("dead", "list") {
		ids[letter.Target.Name] = letter.ID
	}
	s.cli(0, "is dropped", "dead", "drop", ids["dropped"])
	s.cli(0, "is dropped", "dead", "drop", ids["stray"])
	s.awaitStory("delete dropped skipped Dropped", "adopt stray skipped Dropped")
	s.kubectl("", "create", "role", "write", "--verb", "patch,update,delete", "--resource", "configmaps,pods,pools/finalizers")
	s.kubectl("", "create", "rolebinding", "write", "--role", "write", "--user", s.ns+"-reader")

	s.pauseAndResume()
	s.expectWrites()
	s.reapRule(reapConfigMaps+", suspend: true", "value: new")
	s.reapRule(reapConfigMaps, "value: new")
	s.deleteRule("AdoptionRule")
	s.adoptionRule("")
	s.restart(s.sexton)
	s.awaitIdle()
	s.expectWrites()

	s.cli(0, "decided afresh", "dead", "retry", ids["unanswered"], "--reason", "the role is there now")
	s.awaitGone(unanswered)
	s.cli(0, "Approved 2 actions", "approve", ids["dropped"], ids["stray"])
	s.awaitGone(dropped)
	s.awaitController(stray, pool)
	s.awaitStory("drop dropped done Dropped", "retry unanswered done Retried", "approve stray done Approved")
	s.cli(0, `"note":"the role is there now"`, "log", "-o", "json")
}

func TestRejectionsOutlastEditsOfTheirRule(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	rule := func(spec string) { s.reapRule(reapConfigMaps+", "+spec, "value: new") }
	old := s.stampedMany("old", 3)
	rule("brake: {deletes: 2}")
	s.awaitHeld(3)
	id := s.heldID("old-0")
	s.cli(0, "Rejected 3 actions", "reject", "--rule", s.ns)
	s.awaitHeld(0)

	rule("brake: {deletes: 2}, suspend: true")
	rule("brake: {deletes: 100}")
	s.awaitIdle()
	s.expectWrites()
	s.deleteRule("ReapRule")
	rule("brake: {deletes: 0}")
	s.cli(0, "Nothing waits for approval", "approve", "--rule", s.ns)
	s.awaitIdle()
	s.expectWrites()

	s.cli(0, "RejectedByOperator … sexton approve "+id, "why", "cm/old-0", "-n", s.ns)
	s.cli(0, "Approved 1 action … Took back for ConfigMap", "approve", id)
	s.awaitGone(old[0])
	s.awaitIdle()
	s.expectUntouched(old[1:]...)
}

func TestAHoldAndABudgetOutlastEditsOfTheirRule(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	rule := func(spec string) { s.reapRule(reapConfigMaps+", "+spec, "value: new") }
	const brake = "brake: {deletes: 3, per: 1h}"
	old := s.stampedMany("old", 4)
	rule(brake)
	s.awaitHeld(4)
	old[2].delete()
	old[3].delete()
	s.awaitHeld(2)

	rule(brake + ", suspend: true")
	rule(brake)
	s.awaitIdle()
	s.expectWrites()
	s.deleteRule("ReapRule")
	s.awaitOutput("No rule has it watched", "why", "cm/old-0", "-n", s.ns) // Its targets have left the view with it.
	rule(brake)
	s.awaitHeld(2)
	s.cli(1, "that would cover 2 actions, not 4", "approve", "--rule", s.ns, "--expect", "4")
	s.cli(0, "Approved 2 actions", "approve", "--rule", s.ns, "--expect", "2")
	s.awaitGone(old[:2]...)

	s.deleteRule("ReapRule")
	late := s.stampedMany("late", 2)
	rule(brake)
	s.awaitHeld(2) // Two of the budget's three are spent.
	rule("brake: {deletes: 4, per: 1h}")
	s.awaitGone(late...)
}

func TestAnswersCountInTheirOrderWhileNoPlannerRuns(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, planner := s.launchCentre()
	s.serve(nil, nats, "watcher")
	s.reapRule(reapConfigMaps+", mode: Approve", "value: new")
	old, recalled := s.stampedMany("old", 6), s.stamped("ConfigMap", "recalled", "old")
	s.awaitHeld(7)
	id := s.heldID("recalled")
	s.cli(0, "Approved 1 action", "approve", id)
	s.awaitOutput("Queued", "queue")

	planner.Kill()
	s.cli(0, "Rejected 1 action", "reject", s.heldID("old-0"))
	s.cli(0, "Rejected 1 action", "reject", s.heldID("old-1"))
	s.cli(0, "Approved 4 actions", "approve", "--rule", s.ns)
	s.cli(0, "Rejected 1 action … A worker had been given 1", "reject", id)
	s.serve(nil, nats, "deleter")
	s.awaitOutput(`"queued":0`, "status", "-o", "json")
	s.restart(planner)
	s.awaitGone(old[2:]...)
	s.awaitIdle()
	s.expectUntouched(old[0], old[1], recalled)
}

// The gateway's connection is cut when part of the approval has reached the bus. A call that times out ends in the same way.
func TestAnApprovalThatIsCutShortApprovesNothing(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats := s.launchNATS(nil)
	var budget atomic.Int64
	budget.Store(1 << 40)
	limited := s.relay(nats.NATS, func(sent []byte) bool { return budget.Add(-int64(len(sent))) > 0 })
	s.sexton = s.launch(nil, "serve", "gateway", "--nats", limited)
	for _, service := range []string{"planner", "watcher", "deleter"} {
		s.serve(nil, nats, service)
	}
	s.stampedMany("old", 400)
	s.reapRule(reapConfigMaps, "value: new")
	s.awaitHeld(400)

	budget.Store(40 << 10)
	s.cli(1, "", "approve", "--rule", s.ns)
	budget.Store(1 << 40)
	s.awaitOutput(`"ready":true`, "status", "-o", "json")
	s.awaitIdle()
	s.expectWrites()
	s.cli(0, "Approved 400 actions", "approve", "--rule", s.ns)
	s.awaitValue("the objects that are left", "0", s.countStamped)
}

func TestTheRemovalOfALapsedAnswerSparesANewOne(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats := s.launchNATS(nil)
	var armed atomic.Bool
	removal := &interception{release: make(chan bool)}
	s.launch(nil, "serve", "planner", "--nats", s.relay(nats.NATS, func(sent []byte) bool {
		isRemoval := bytes.Contains(sent, []byte("sexton.state.ruling.")) && bytes.Contains(sent, []byte("record.removed"))
		if armed.Load() && isRemoval && !removal.caught.Swap(true) {
			select {
			case <-removal.release:
			case <-s.Context().Done():
			}
		}
		return true
	}))
	s.sexton = s.serve(nil, nats, "gateway")
	s.serve(nil, nats, "watcher")
	s.serve(nil, nats, "deleter")
	s.reapRule(reapConfigMaps, "value: new")
	wanted := s.stamped("ConfigMap", "wanted", "new")
	reap := []string{"reap", "cm/wanted", "-n", s.ns, "--rule", s.ns}
	s.cli(0, "Paused", "pause")
	s.cli(0, "Queued", reap...)
	s.heldID("wanted")

	armed.Store(true)
	wanted.patch("{metadata: {labels: {executorType: other}}}") // The request lapses.
	s.awaitCaught(removal)
	wanted.patch("{metadata: {labels: {executorType: poolmgr}}}")
	s.cli(0, "Queued", reap...)
	close(removal.release)
	s.awaitIdle()
	s.cli(0, "Resumed", "resume")
	s.awaitGone(wanted)
}

func TestAnswersAreOnRecordWithANameAndAReason(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	tokens := filepath.Join(s.TempDir(), "tokens.yaml")
	s.must(os.WriteFile(tokens, []byte("tokens: [{name: on-call, token: 0123456789abcdef0123456789abcdef, scope: admin}]"), 0o600))
	s.sexton = s.launch([]string{"SEXTON_TOKEN=root-0123456789abcdef0123456789"}, "run", "--kubeconfig", s.cluster.Kubeconfig,
		"--data-dir", s.TempDir(), "--tokens-file", tokens)
	s.must(s.sexton.AwaitReady(t.Context()))
	s.reapRule(reapConfigMaps+", mode: Approve", "value: new")
	yes := s.stamped("ConfigMap", "yes", "old")
	s.stamped("ConfigMap", "no", "old")
	const token = "--token=0123456789abcdef0123456789abcdef"
	s.cli(0, "Approved", "approve", s.heldID("yes"), token)
	s.cli(0, `"action":"approve" … "actor":"on-call"`, "log", "-o", "json")
	s.cli(2, "may have 500", "reject", s.heldID("no"), token, "--reason", strings.Repeat("x", 501))
	s.cli(1, "nothing was decided", "reject", s.heldID("no"), "0123", token)
	s.cli(0, "Rejected 1 action", "reject", s.heldID("no"), token, "--reason", "billing\nstill reads it")
	s.cli(0, `"action":"reject" … "note":"billing still reads it"`, "log", "-o", "json")
	s.awaitGone(yes)
	s.cli(0, "on-call approved this delete", "why", "cm/yes", "-n", s.ns)
	s.awaitOutput("but on-call rejected it at ", "why", "cm/no", "-n", s.ns)
	if want := `"actor":"on-call","note":"billing still reads it"`; !strings.Contains(s.sexton.Log(), want) {
		t.Errorf("the log lacks %s", want)
	}
}

func TestNoOtherRestartBringsInARejectedImage(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.namedRule(s.ns+"-images", "{namespaces: ["+s.ns+"], triggers: [image], mode: Approve}")
	s.namedRule(s.ns+"-config", "{namespaces: ["+s.ns+"], triggers: [config], debounce: 0s}")
	s.expiryRule("{apiVersion: v1, kind: Pod}")
	settings := s.configMap("settings", "")
	web := s.deploy(s.reading("web", "", mountsSettings))
	s.awaitListed("deploy/web", "cm/settings")
	s.ship("v2", 1, "AwaitingApproval")
	s.cli(0, "Rejected 1 action", "reject", s.heldID("web"))
	s.awaitStory("refresh web skipped RejectedByOperator")

	settings.patch("{data: {colour: blue}}")
	s.awaitStory("refresh web held WouldPullHeldImage")
	s.cli(0, "would pull the rejected image "+s.image, "queue")
	pod := s.pods(web)[0].Name
	s.kubectl("", "annotate", "pod", pod, "sexton.dev/expires=2020-01-01")
	s.awaitStory("delete web held WouldPullHeldImage")
	s.kubectl("", "annotate", "pod", pod, "sexton.dev/expires-")
	s.namedRule(s.ns+"-images", "{namespaces: ["+s.ns+"], triggers: [image], mode: Enforce}")
	s.awaitHeld(1)
	s.kubectl("", "delete", "refreshrule", s.ns+"-images")
	s.awaitOutput("NotOptedIn", "why", "deploy/web", "-n", s.ns)
	s.finalizerRule("")
	stack := s.stack("stack", "{apiVersion: v1, kind: Pod, name: "+pod+"}")
	stack.delete()
	s.awaitStory("finalize stack held WouldPullHeldImage")
	s.expectWrites("patch stack")

	s.cli(0, "Approved 1 action", "approve", s.heldID("web"))
	s.awaitBuild("v2", rig.App{Namespace: s.ns, Name: "web"})
}

func TestAHeldPushOutlastsARuleThatIsAppliedAnew(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.rule("mode: Approve")
	apps := s.deployAll(rig.App{Name: "annotated", Refresh: "auto"}, rig.App{Name: "plain"})
	s.ship("v2", 1, "2 of 2 workloads not refreshed")
	s.kubectl("", "delete", "refreshrule", s.ns)
	s.awaitStory("refresh annotated waiting RuleChanged", "refresh plain waiting RuleChanged")
	s.rule("mode: Approve")
	s.awaitHeld(2)
	s.expectWrites()
	s.cli(0, "Approved 2 actions", "approve", "--rule", s.ns)
	s.awaitBuild("v2", apps...)
}

func TestAFinalizationStopsAtAPauseAndAtWhatWasNotApproved(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	firstDelete := s.runIntercepting(func(r *http.Request) bool { return r.Method == http.MethodDelete && s.isChange(r) })
	s.finalizerRule("mode: Approve")
	first, second, late := s.configMap("first", ""), s.configMap("second", ""), s.configMap("late", "")
	stack := s.create("Stack", "stack", "finalizers: ["+s.finalizer()+"]", inventory(second.ref(), first.ref()))
	stack.delete()
	s.cli(0, "Approved 1 action", "approve", s.heldID("stack"))
	s.awaitCaught(firstDelete)
	s.cli(0, "Paused", "pause")
	firstDelete.release <- false
	s.awaitGone(first)
	s.awaitIdle()
	s.expectUntouched(second)

	stack.patch("{" + inventory(late.ref(), second.ref(), first.ref()) + "}")
	s.awaitOutput("ConfigMap late", "queue")
	s.cli(0, "Resumed", "resume")
	s.awaitOutput("AwaitingApproval", "queue")
	s.expectWrites("delete first")
	s.cli(0, "Approved 1 action", "approve", s.heldID("stack"))
	s.awaitGone(stack, second, late)
}
