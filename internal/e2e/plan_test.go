package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// file writes a file as an editor on Windows would save it.
func (s *scene) file(text string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), "rules.yaml")
	s.must(os.WriteFile(path, []byte("\ufeff# for the test\r\n---\r\n"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	return path
}

// actions returns the actions in the scene's namespace that have a result, as sorted lines of "action kind/name".
func (s *scene) actions(result string, args ...string) (lines []string) {
	s.Helper()
	for _, entry := range s.entries(args...) {
		if entry.Result == result && entry.Action != "refresh" && entry.Target.Namespace == s.ns {
			lines = append(lines, entry.Action+" "+entry.Target.Kind+"/"+entry.Target.Name)
		}
	}
	return sorted(lines)
}

// jobExample is a rule, and a cluster in which it has something to do, both at once and after a change.
type jobExample struct {
	kind, spec string
	// arrange creates the objects, and returns a function that makes the change.
	arrange func(*scene) (change func())
	// atOnce and later are the numbers of actions before and after the change.
	atOnce, later int
}

var jobExamples = map[string]jobExample{
	"adoption": {
		kind: "AdoptionRule",
		spec: "owner: {apiVersion: example.com/v1, kind: Pool}",
		arrange: func(s *scene) func() {
			pool := s.pool("pool", "{app: web}")
			orphan := s.pod("orphan", "labels: {app: web}")
			s.pod("strayed", "ownerReferences: ["+pool.ref("controller: true")+"]")
			s.pod("other", "labels: {app: db}")
			return func() {
				orphan.patch("{metadata: {labels: {app: db}}}")
				s.pod("late", "labels: {app: web}")
			}
		},
		atOnce: 2, later: 2,
	},
	"finalizer": {
		kind: "FinalizerRule",
		spec: "finalizer: example.com/stack, owner: {apiVersion: example.com/v1, kind: Stack}, inventory: {path: '.status.objects[*].ref'}",
		arrange: func(s *scene) func() {
			listed := refs(s.configMap("settings", ""), s.create("Widget", "widget", "", ""), s.configMap("protected", protectMark))
			s.create("Stack", "leaving", "finalizers: [example.com/stack]", inventory(listed...)).delete()
			staying := s.create("Stack", "staying", "", "")
			return func() { staying.delete() }
		},
		atOnce: 4, later: 1,
	},
	"anchor": {
		kind: "AnchorRule",
		spec: "mode: Enforce, grace: 1s, owner: {apiVersion: example.com/v1, kind: Pool, nameLabel: shipper-release}, " +
			"anchor: {uidKey: InstallationTargetUID}",
		arrange: func(s *scene) func() {
			gone, live := s.pool("gone", "{}"), s.pool("live", "{}")
			s.anchor(gone)
			s.anchor(live)
			gone.delete()
			return func() { live.delete() }
		},
		atOnce: 1, later: 1,
	},
	"reap": {
		kind: "ReapRule",
		spec: "mode: Enforce, grace: 1s, selector: {matchLabels: {executorType: poolmgr}}, " +
			"instance: {key: executorInstanceId, current: {value: new}}",
		arrange: func(s *scene) func() {
			for kind := range specs {
				s.stamped(kind, "old", "old")
			}
			s.stamped("Service", "protected", "old").patch("{metadata: {annotations: {sexton.dev/protect: 'true'}}}")
			current := s.stamped("Service", "current", "new")
			return func() { current.stamp("old") }
		},
		atOnce: 4, later: 1,
	},
	"expiry": {
		kind: "ExpiryRule",
		spec: "mode: Enforce, kinds: [{apiVersion: example.com/v1, kind: Widget}]",
		arrange: func(s *scene) func() {
			s.create("Widget", "over", "annotations: {sexton.dev/expires: '2020-01-01'}", "")
			later := s.create("Widget", "later", "annotations: {sexton.dev/ttl: 1w}", "")
			return func() { later.patch("{metadata: {annotations: {sexton.dev/ttl: 2s}}}") }
		},
		atOnce: 1, later: 1,
	},
}

func TestPlanListsWhatARuleThenDoesAndBacktestWhatItDid(t *testing.T) {
	ownsCluster(t)
	for name, j := range jobExamples {
		t.Run(name, func(t *testing.T) {
			s := running(t)
			change := j.arrange(s)
			rule := ruleYAML(j.kind, s.ns, "{namespaces: ["+s.ns+"], "+j.spec+"}")
			ledger := func() []string { return s.actions("done", "log", "--limit", "0") }
			planned := s.actions("dryRun", "plan", "-f", s.file(rule))
			s.expectStory()
			if len(planned) != j.atOnce || len(s.audited()) > 0 {
				t.Fatalf("the plan has %q, and wrote %+v", planned, s.audited())
			}

			s.applyRule(rule)
			s.awaitValue("what was done", fmt.Sprint(planned), func() string { return fmt.Sprint(ledger()) })
			s.awaitValue("a further plan", "[]", func() string { return fmt.Sprint(s.actions("dryRun", "plan", "-f", s.file(rule))) })
			change()
			s.awaitValue("the number of actions", fmt.Sprint(j.atOnce+j.later), func() string { return fmt.Sprint(len(ledger())) })
			s.awaitIdle()
			// The planner decides on an inventory as a whole.
			decided := slices.DeleteFunc(ledger(), func(line string) bool {
				return name == "finalizer" && strings.HasPrefix(line, "delete")
			})
			if replayed := s.actions("dryRun", "backtest", "-f", s.file(rule)); !slices.Equal(replayed, decided) {
				t.Errorf("the backtest has %q, and the ledger %q", replayed, decided)
			}
			if longer := strings.Replace(rule, "grace: 1s", "grace: 1h", 1); longer != rule {
				s.cli(0, "0 actions … removed while their delete would still have waited", "backtest", "-f", s.file(longer))
			}
		})
	}
}

func TestPlanAndBacktestOfARefreshRule(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	apps := s.deployAll(
		rig.App{Name: "rolled"},
		rig.App{Name: "pinned", Policy: cached},
		rig.App{Name: "evicted", Refresh: "evict", Replicas: 2},
		rig.App{Name: "never", Refresh: "never"},
	)
	rule := func(mode string) string {
		return s.file(ruleYAML("RefreshRule", s.ns, "{namespaces: ["+s.ns+"], mode: "+mode+"}"))
	}
	s.cli(0, "would lead to: rollout … would lead to: pin … 0 actions", "plan", "-f", rule("Enforce"))
	s.cli(0, "would lead to: rollout, but … is suspended", "plan", "-f", rule("Enforce, suspend: true"))

	s.rule("mode: Approve")
	s.ship("v2", 1, "AwaitingApproval")
	planned := s.actions("dryRun", "plan", "-f", rule("Enforce"))
	s.rule("mode: Enforce")
	s.awaitBuild("v2", apps[:3]...)
	s.awaitStory("refresh rolled done Refreshed", "refresh pinned done Refreshed", "refresh evicted done Refreshed")
	first := s.actions("done", "log")
	if len(planned) != 4 || !slices.Equal(planned, first) {
		t.Errorf("the plan has %q, and the ledger %q", planned, first)
	}
	s.ship("v3", 0, "3 workloads ready")
	if replayed, done := s.actions("dryRun", "backtest", "-f", rule("Enforce")), s.actions("done", "log"); !slices.Equal(replayed, done) {
		t.Errorf("the backtest has %q, and the ledger %q", replayed, done)
	}
}

func TestPlanAndBacktestSayWhatTheyCannotShow(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	for i := range 3 {
		s.create("Widget", fmt.Sprint("old-", i), "labels: {a: b, id: old}", "")
	}
	rule := func(more string) string {
		return s.file(ruleYAML("ReapRule", s.ns, "{mode: DryRun, namespaces: ["+s.ns+"], selector: {matchLabels: {a: b}}, "+
			"instance: {key: id, current: {value: new}}, "+more+"}"))
	}
	const widgets = "kinds: [{apiVersion: example.com/v1, kind: Widget}]"
	s.cli(0, "3 actions … would not hold … in DryRun mode", "plan", "-f", rule(widgets))
	s.cli(0, "BrakeEngaged … 0 actions would be taken, with 3 held … would hold: 3",
		"plan", "-f", rule(widgets+", brake: {deletes: 2}"))
	s.cli(0, "-01-01 … 3 actions", "plan", "-f", rule(widgets+", window: {cron: '0 12 1 1 *', duration: 1h}"))
	s.cli(1, "would not be ready … Gadget", "plan", "-f", rule("kinds: [{apiVersion: example.com/v1, kind: Gadget}]"))
	s.cli(1, "no field spec.grase", "plan", "-f", rule("grase: 1m"))
	s.cli(0, "The log begins at … lacks example.com/v1 Widget … not watched", "backtest", "-f", rule(widgets), "--since", "1w")
	s.expectWrites()
}

func TestWhyTellsTheChainOrWhatIsInTheWay(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	apps := s.deployAll(
		rig.App{Name: "web", Kind: "StatefulSet", Refresh: "evict"},
		rig.App{Name: "rolled", Refresh: "auto"},
		rig.App{Name: "blocked", Refresh: "evict"},
		rig.App{Name: "plain"},
	)
	rolled := s.pods(apps[1])[0].Name
	s.budget(apps[2])
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	push := s.announce("v2", http.Header{"Traceparent": {"00-" + trace + "-00f067aa0ba902b7-01"}})
	s.awaitStory("refresh web done Refreshed", "refresh rolled done Refreshed")
	s.awaitBlocked("blocked")
	s.awaitValue("the old pod", "", func() string { return s.kubectl("", "get", "pod", rolled, "--ignore-not-found") })

	old := s.stamped("Service", "old", "old")
	s.reapRule("", "value: new")
	s.awaitGone(old)
	s.reapRule("grace: 1h", "value: new")
	s.stamped("Service", "current", "new")
	s.stamped("Service", "protected", "new").patch("{metadata: {annotations: {executorInstanceId: old, sexton.dev/protect: 'true'}}}")
	s.stamped("HorizontalPodAutoscaler", "waiting", "old\u202e")
	s.awaitStory("delete old done OldInstance", "delete waiting waiting Grace", "delete protected skipped Protected")

	for target, want := range map[string]string{
		"po/web-0":                        "Push " + push + " … " + trace + " … evict … done Refreshed",
		"sts/web":                         "Pod " + s.ns + "/web-0 … done Refreshed",
		"pod/" + rolled:                   "Deployment " + s.ns + "/rolled … rollout",
		"pods/" + s.pods(apps[2])[0].Name: "DisruptionBudget … budget blocked",
		"deploy/plain":                    "NotOptedIn",
		"svc/old":                         "done OldInstance … sexton undo",
		"svc/current":                     "CurrentInstance",
		"Service/protected":               "It is protected",
		"hpa/waiting":                     "waiting Grace … until",
	} {
		if output := s.cli(0, want, "why", target, "-n", s.ns); strings.Contains(output.Stdout, "\u202e") {
			t.Errorf("%s: a control character reached the terminal", target)
		}
	}
	s.cli(1, "the ledger has nothing on", "why", "svc/missing", "-n", s.ns)
	s.cli(1, "name that with -n", "why", "svc/missing")
	s.cli(1, "no kind called", "why", "pud/web", "-n", s.ns)
	s.cli(2, "give KIND/NAME", "why", "web")
}

func TestPushesWaitForTheWindowAcrossACrashAndOnlyTheNewestIsApplied(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Policy: cached})
	// A window cannot open sooner than at the next minute. So it is an hour away at first, and is moved there after the pushes.
	window := func(opens time.Time) string {
		minuteAndHour := opens.In(time.FixedZone("", 345*60)).Format("4 15")
		return fmt.Sprintf("window: {cron: '%s * * *', duration: 10m, timeZone: Asia/Kathmandu}", minuteAndHour)
	}
	s.rule(window(time.Now().Add(time.Hour)))
	s.ship("v2", 1, "OutsideWindow", "--timeout", "2s")
	s.announce("v3", nil)
	s.restart(s.sexton)
	s.awaitIdle()
	s.expectWrites()

	opens := time.Now().Add(2 * time.Second).Truncate(time.Minute).Add(time.Minute)
	s.rule(window(opens))
	time.Sleep(time.Until(opens))
	s.awaitBuild("v3", web)
	s.expectWrites("patch web")
	if s.changes()[0].Time.Before(opens) {
		t.Errorf("it was written at %s, before %s", s.changes()[0].Time, opens)
	}
}
