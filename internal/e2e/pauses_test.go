package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const (
	onCallSecret, stagingSecret = "0123456789abcdef-on-call", "0123456789abcdef-staging"
	operatorTokens              = "tokens: [{name: on-call, scope: admin, token: " + onCallSecret + "}, " +
		"{name: staging-admin, scope: admin, clusters: [staging], token: " + stagingSecret + "}]"
)

// runForOperators starts `sexton run` with those tokens. The scene's commands have one that allows everything.
func (s *scene) runForOperators(flags ...string) {
	s.Helper()
	args := append([]string{"run", "--data-dir", s.TempDir(), "--tokens-file", s.file(operatorTokens)}, flags...)
	s.sexton = s.launch([]string{"SEXTON_TOKEN=0123456789abcdef-root"}, args...)
	s.must(s.sexton.AwaitReady(s.Context()))
}

// signatures returns the entries that have an actor, as "action actor note".
func (s *scene) signatures(args ...string) (lines []string) {
	s.Helper()
	for line := range strings.Lines(s.cli(0, "", append(args, "-o", "json")...).Stdout) {
		var entry struct{ Action, Actor, Note string }
		s.must(json.Unmarshal([]byte(line), &entry))
		if entry.Actor != "" {
			lines = append(lines, entry.Action+" "+entry.Actor+" "+entry.Note)
		}
	}
	return lines
}

func TestATokenForOneClusterNeitherSeesNorLiftsWhatIsBeyondIt(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.runForOperators(s.as("staging"), s.in(hubCluster).as("production"))
	s.reapRule("", "value: new")
	s.in(hubCluster).namedRule("payments", "{namespaces: ["+s.ns+"]}")
	staging := func(args ...string) rig.Output {
		return s.sexton.Client(t.Context(), append(args, "--token", stagingSecret)...)
	}

	s.cli(0, "Paused", "pause", "--rule", "payments", "--cluster", "production")
	s.cli(0, "Paused", "pause", "--rule", "payments")
	for _, command := range []string{"status", "status -o json", "doctor", "log", "pause -o json", "resume"} {
		output := staging(strings.Fields(command)...)
		text := output.Stdout + output.Stderr
		if output.Status != 0 || strings.Contains(text, "production") || strings.Contains(text, "payments") {
			t.Errorf("%s with the token for staging: %s", command, output)
		}
	}

	for _, scope := range [][]string{{}, {"--rule", s.ns}} {
		s.cli(0, "Paused", append([]string{"pause"}, scope...)...)
		for _, flags := range [][]string{scope, {}, append([]string{"--exact"}, scope...)} {
			output := staging(append([]string{"resume"}, flags...)...)
			saysWhy := strings.Contains(output.Stderr, "only for cluster staging, so nothing was lifted")
			if output.Status != 1 || output.Stdout != "" || !saysWhy {
				t.Errorf("resume %q under the pause %q: %s", flags, scope, output)
			}
		}
		s.cli(0, "Resumed", append([]string{"resume"}, scope...)...)
	}

	s.expect(staging("pause"), 0, "Paused: cluster staging. … pauses no other")
	s.cli(0, "Paused", "pause")
	s.expect(staging("resume", "--cluster", "staging"), 1,
		"a wider pause covers it … cluster staging stays paused, because everything is")
}

func TestEveryChangeIsOnRecordWithANameAndAReason(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.runForOperators(s.as("staging"))
	onCall := func(status int, want, reason string, args ...string) {
		t.Helper()
		s.cli(status, want, append(args, "--token", onCallSecret, "--reason", reason)...)
	}
	s.reapRule("", "value: new")
	s.deploy(rig.App{Name: "web", Refresh: "auto", Policy: cached})

	onCall(0, "Paused: rule", "one", "pause", "--rule", s.ns)
	onCall(0, "Paused: everything", "two", "pause")
	onCall(0, "already been paused by on-call at … (two)", "three", "pause")
	old := s.stamped("Service", "old", "old")
	s.awaitStory("delete old held Paused")
	s.cli(0, "Paused: everything. It was paused by on-call at … (two)", "status")
	onCall(0, "Resumed: everything. … Still paused: rule ReapRule/"+s.ns+" … (one)", "four", "resume", "--exact")
	s.cli(0, "Paused: rule ReapRule/"+s.ns+". It was paused by on-call … (one)", "why", "svc/old", "-n", s.ns)
	s.awaitIdle()
	s.expectUntouched(old)
	onCall(0, "Resumed: rule ReapRule/"+s.ns, "five", "resume")
	s.awaitGone(old)
	want := []string{"pause on-call one", "pause on-call two", "pause on-call three", "resume on-call four", "resume on-call five"}
	for flags, want := range map[string][]string{
		"": want, "--cluster staging": want, "-n " + s.ns: want, "--rule " + s.ns: want, "--rule other": want[1:4],
		"--cluster staging --limit 0 -n " + s.ns: want,
	} {
		if got := s.signatures(append([]string{"log"}, strings.Fields(flags)...)...); !slices.Equal(got, want) {
			t.Errorf("log %s has %q, want %q", flags, got, want)
		}
	}
	s.cli(0, "A pause … on-call paused rule … (one) … on-call lifted the pause of rule … (five)", "why", "svc/old", "-n", s.ns)

	onCall(0, "brought back", "100% «needed»", "undo", s.deleteOf(old).ID)
	onCall(0, "1 workload ready", "a hotfix", "notify", s.image, "--digest", s.push(s.image, "v2"), "--wait")
	kubeconfig := "--kubeconfig=" + s.cluster.Kubeconfig
	onCall(0, "Recorded in the ledger of cluster staging", "back to Git", "unpin", "deploy/web", "-n", s.ns, kubeconfig)
	s.cli(0, "on-call announced "+s.image+" (a hotfix) … (back to Git)", "why", "deploy/web", "-n", s.ns)
	remove := func(name string) []string {
		s.configMap(name, "finalizers: [example.com/stuck]")
		return []string{"finalizers", "remove", "example.com/stuck", "cm/" + name, "-n", s.ns, kubeconfig}
	}
	onCall(2, "may have 500", strings.Repeat("x", 501), remove("refused")...)
	onCall(0, "Recorded", "its controller is gone", remove("recorded")...)
	s.expect(s.lab.Binary.Run(t.Context(), nil, remove("unrecorded")...), 0, "removed … not in Sexton's ledger, since neither --server")
	s.cli(0, "removed … is not in Sexton's ledger: the token is missing or wrong", append(remove("unsigned"), "--token", "wrong")...)
	onCall(0, "Forgot", "rebuilt", "clusters", "forget", "staging")

	want = append(want, "restore on-call 100% «needed»", "notify on-call a hotfix", "unpin on-call back to Git",
		"removeFinalizer on-call its controller is gone", "forget on-call rebuilt")
	if got := s.signatures("log", "--cluster", "staging"); !slices.Equal(got, want) {
		t.Errorf("the ledger has %q, want %q", got, want)
	}
	for _, line := range want {
		if note := strings.SplitN(line, " ", 3)[2]; !strings.Contains(s.sexton.Log(), fmt.Sprintf(`"actor":"on-call","note":%q`, note)) {
			t.Errorf("the log lacks %q", line)
		}
	}
}

func TestAPauseThatWasLiftedDoesNotComeBackFromARulesStatus(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats, _ := s.launchCentre()
	watcher := s.serve(nil, nats, "watcher", s.as("staging"))
	s.rule("")
	s.cli(0, "Paused", "pause")
	s.awaitRuleStatus(s.ns, conditions, "Held=True/Paused")
	saved := s.kubectl("", "get", "refreshrule", s.ns, "-o", "yaml")

	// The bus drops the rule along with its cluster, and so meets it anew, with the status that it had.
	watcher.Drain()
	s.cli(0, "Resumed", "resume")
	s.cli(0, "Forgot", "clusters", "forget", "staging")
	s.restart(watcher)
	s.awaitOutput("RefreshRule/"+s.ns, "status")
	s.cli(0, `"pauses":[],"deadLetters"`, "status", "-o", "json")

	s.kubectl("", "delete", "refreshrule", s.ns)
	s.awaitOutput(s.applyRule(saved), "status", "-o", "json")
	s.cli(0, `"pauses":[],"deadLetters"`, "status", "-o", "json")
}
