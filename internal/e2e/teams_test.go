package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const (
	platformSecret = "platform-0123456789abcdef0123456789"
	teamSecret     = "team-0123456789abcdef0123456789abcd"
	asTeam         = "--token=" + teamSecret
	expired        = `annotations: {sexton.dev/expires: "2001-01-01T00:00:00Z"}`
)

// runForTeam runs Sexton with a token for the scene's namespace in the cluster called ours.
func (s *scene) runForTeam(flags ...string) {
	s.Helper()
	tokens := s.file(fmt.Sprintf("tokens: [{name: team, token: %s, scope: admin, clusters: [ours], namespaces: [%s]}]", teamSecret, s.ns))
	s.sexton = s.launch([]string{"SEXTON_TOKEN=" + platformSecret},
		append([]string{"run", s.as("ours"), "--data-dir", s.TempDir(), "--tokens-file", tokens}, flags...)...)
	s.must(s.sexton.AwaitReady(s.Context()))
}

// holdings is what one namespace has in Sexton.
type holdings struct {
	cluster, namespace, rule, ruleUID, image string
	// held, deleted and pinned are the ids of a delete that waits for approval, of one that is done, and of a pin.
	held, deleted, pinned, push string
}

func bearer(secret string) http.Header { return http.Header{"Authorization": {"Bearer " + secret}} }

func expiringRule(namespaces string) string {
	return "{mode: Approve, namespaces: [" + namespaces + "], kinds: [{apiVersion: v1, kind: ConfigMap}]}"
}

// furnish gives the scene's namespace something of each sort.
func (s *scene) furnish(cluster string) holdings {
	s.Helper()
	has := holdings{cluster: cluster, namespace: s.ns, image: s.newImage("app")}
	s.image = has.image
	s.create("ConfigMap", "held", expired, "")
	gone := s.create("ConfigMap", "gone", expired, "")
	s.create("ConfigMap", "misspelt", `annotations: {sexton.dev/tll: 1h}`, "")
	has.held = s.heldID("held")
	s.cli(0, "Approved 1", "approve", s.heldID("gone"))
	s.awaitGone(gone)
	s.deploy(rig.App{Name: "app", Refresh: "auto", Policy: cached})
	s.ship("v2", 0, "1 workload ready", "--reason", "it is for "+s.ns)
	has.push = s.announce("v2", bearer(platformSecret)) // A repeat is answered with the first push's id.
	s.awaitStory("delete gone done Expired", "refresh app done Refreshed")
	has.deleted, has.pinned = s.lastUndoable("delete"), s.lastUndoable("pin")
	return has
}

// requests returns requests that name the holdings in each way that the API has.
func (h holdings) requests() (all []fields) {
	ref := func(apiVersion, kind, namespace, name string) string {
		return fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "namespace": %q, "name": %q}`, apiVersion, kind, namespace, name)
	}
	held, list := ref("v1", "ConfigMap", h.namespace, "held"), "["+quoted(h.namespace)+"]"
	pause := fmt.Sprintf(`{"namespaces": %s}`, list)
	everywhere := ruleYAML("ExpiryRule", h.rule, expiringRule(`"*"`)) + "\n---\n" + ruleYAML("ReapRule", "probe", fmt.Sprintf(
		`{mode: Enforce, namespaces: ["*"], selector: {matchLabels: {a: b}}, instance: {key: id, current: {configMapKeyRef: `+
			`{namespace: %s, name: kube-root-ca.crt, key: ca.crt}}}}`, h.namespace))
	base := fields{
		"image": quoted(h.image), "pushId": quoted(h.push), "uid": quoted(h.ruleUID), "rules": asBytes(everywhere), "unpinned": "true",
		"since": `"2001-01-01T00:00:00Z"`, "reason": `"to see"`, "dryRun": "false", "withRefused": "true", "limit": "100",
		"resolution": `"RESOLUTION_DROP"`, "approve": "true", "object": held, "targets": "[" + held + "]",
	}
	for _, more := range []fields{
		{},
		{"cluster": quoted(h.cluster), "name": quoted(h.cluster), "scope": fmt.Sprintf(`{"cluster": %q}`, h.cluster), "id": quoted(h.held)},
		{"id": quoted(h.held), "scope": pause, "paused": "true", "object": ref("", "cm", h.namespace, "gone")},
		{"ids": "[" + quoted(h.held) + "]", "approve": "false", "scope": pause, "object": ref("apps/v1", "Deployment", h.namespace, "app")},
		{"ids": "[" + quoted(h.held) + "]", "heldOnly": "true", "text": quoted(h.held), "object": ref("", "ns", "default", h.namespace)},
		{"id": quoted(h.deleted), "result": `"done"`, "before": `"0"`, "object": ref("", "expiryrule", "default", h.rule)},
		{"id": quoted(h.pinned), "digest": `""`, "clusterUid": `""`, "targets": "[" + ref("v1", "Namespace", "", h.namespace) + "]"},
		{"rule": quoted(h.rule), "scope": fmt.Sprintf(`{"rule": %q}`, h.rule), "paused": "true", "expect": "1"},
		{"rule": quoted(h.rule), "scope": fmt.Sprintf(`{"rule": %q}`, h.rule), "kind": `"ns"`, "name": quoted(h.namespace)},
		{"namespaces": list, "onlyNamespaces": list, "rule": `"shared"`, "object": ref("v1", "Namespace", h.namespace, "default")},
		{"namespace": quoted(h.namespace), "rule": quoted(h.rule), "kind": `"cm"`, "name": `"held"`},
		{"all": "true", "namespaces": list},
		{"ids": "[" + quoted(h.held) + "]", "heldFor": `"AwaitingApproval"`},
		{"all": "true", "namespaces": `["*"]`, "onlyNamespaces": `["*"]`, "scope": `{"namespaces": ["*"]}`, "rule": `"shared"`},
	} {
		all = append(all, base.with(more))
	}
	return all
}

// disguise returns holdings like these, of which nothing exists, and what makes an answer about them read as one about these.
func (h holdings) disguise() (holdings, *strings.Replacer) {
	var pairs []string
	for _, name := range []*string{&h.image, &h.push, &h.rule, &h.ruleUID, &h.namespace, &h.held, &h.deleted, &h.pinned} {
		absent := "zz" + (*name)[:len(*name)-1] + "0"
		pairs = append(pairs, absent, *name)
		*name = absent
	}
	return h, strings.NewReplacer(pairs...)
}

func mayChange(method protoreflect.MethodDescriptor) bool {
	return !slices.Contains([]protoreflect.Name{
		"Status", "Queue", "Log", "Progress", "ListDead", "Doctor", "Plan", "Backtest", "Why", "Search", "Whoami", "Flow", "ListPushes",
		"RuleHistory", "Readiness", "ListChannels",
	}, method.Name())
}

func TestNoRouteTellsATeamOfAnotherOrChangesWhatIsAnothers(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	edge := s.in(edgeCluster)
	s.runForTeam(edge.as("foreign-cluster"))
	edge.sexton = s.sexton
	neighbour := *s
	neighbour.ns = s.neighbour("foreign")
	s.ruleOfKind("ExpiryRule", "shared", expiringRule(s.ns+", "+neighbour.ns))
	own := s.furnish("ours")
	own.rule, own.ruleUID = "shared", s.kubectl("", "get", "expiryrule/shared", "-o", "jsonpath={.metadata.uid}")
	reads := slices.DeleteFunc(apiMethods(), mayChange)
	alone := s.walk(teamSecret, reads, own.requests())
	s.cli(0, "held … ConfigMap "+s.ns+"/held", "queue", asTeam)

	// Another team moves in, and a namespace of the team's name is filled in another cluster.
	others := neighbour.furnish("foreign-cluster")
	neighbour.ruleOfKind("ReapRule", "foreign-rule", "{mode: Approve, namespaces: ["+neighbour.ns+"], selector: {matchLabels: {a: b}}, "+
		reapConfigMaps+", instance: {key: id, current: {value: new}}}")
	others.rule, others.ruleUID = "foreign-rule", s.kubectl("", "get", "reaprule/foreign-rule", "-o", "jsonpath={.metadata.uid}")
	edge.ruleOfKind("ExpiryRule", "foreign-too", expiringRule(s.ns))
	edge.create("ConfigMap", "foreign-thing", expired, "")
	s.heldID("foreign-thing")
	s.cli(0, "", "pause", "-n", neighbour.ns)
	s.cli(0, "", "pause", "--rule", "foreign-rule")
	s.cli(0, "", "pause", "--cluster", "foreign-cluster")
	for request, answer := range s.walk(teamSecret, reads, own.requests()) {
		if answer != alone[request] {
			t.Errorf("%s\nwas %s\nis  %s", request, alone[request], answer)
		}
	}

	before := s.outside()
	s.expectEveryField(append(others.requests(), fields{"removedFinalizer": ""}))
	s.expectAsIfAbsent(others)
	// These approve, pause, undo and resume all that the team can, and announce the other team's image.
	for request, answer := range s.walk(teamSecret, apiMethods(), own.requests()) {
		if strings.Contains(answer, "foreign") {
			t.Errorf("%s: %s", request, answer)
		}
	}
	s.cli(0, "", "resume", asTeam)
	neighbour.announce("v3", bearer(teamSecret))
	s.ship("v3", 0, "1 workload ready", asTeam)
	s.awaitStory("delete held done Expired", "restore gone done Requested")
	if after := s.outside(); after != before {
		t.Errorf("what is outside was\n%s\nand is\n%s", before, after)
	}
}

// expectAsIfAbsent demands that each request for what is another's gets the answer that one for nothing gets.
func (s *scene) expectAsIfAbsent(others holdings) {
	s.Helper()
	absent, undisguise := others.disguise()
	forNothing := absent.requests()
	for _, method := range apiMethods() {
		asked := map[string]bool{}
		for i, request := range others.requests() {
			if asked[request.bodyFor(method)] {
				continue
			}
			asked[request.bodyFor(method)] = true
			got := s.call(teamSecret, method, request.bodyFor(method))
			want := undisguise.Replace(s.call(teamSecret, method, forNothing[i].bodyFor(method)))
			if got != want {
				s.Errorf("%s %s\ngot  %s\nwant %s", method.Name(), request.bodyFor(method), got, want)
			}
		}
	}
}

// outside returns all that Sexton has on record of the other team and the other cluster.
func (s *scene) outside() string {
	s.Helper()
	var lines []string
	for _, args := range [][]string{{"log", "--limit", "0"}, {"queue"}} {
		for line := range strings.Lines(s.cli(0, "", append(args, "-o", "json")...).Stdout) {
			if strings.Contains(line, "foreign") {
				lines = append(lines, line)
			}
		}
	}
	return strings.Join(lines, "")
}

func TestATeamAnswersOnlyItsOwnAndHearsOfItsNamespaceInsideIt(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.runForTeam()
	neighbour := *s
	neighbour.ns = s.neighbour("other")
	s.ruleOfKind("ExpiryRule", "shared", "{mode: Approve, namespaces: ["+s.ns+", "+neighbour.ns+"], "+
		"kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Namespace}]}")
	own, others := s.create("ConfigMap", "old", expired, ""), neighbour.create("ConfigMap", "old", expired, "")
	s.heldID("old")
	othersID := neighbour.heldID("old")
	s.cli(1, "is only for the namespaces "+s.ns, "approve", "--rule", "shared", "-n", neighbour.ns, asTeam)
	s.cli(2, "-n: each namespace must be", "queue", "-n", "a,b")
	if queue := s.entries("queue", "-n", neighbour.ns); len(queue) != 1 {
		t.Errorf("the queue of one namespace is %+v", queue)
	}
	s.cli(2, "--held-for must be a reason", "approve", "--rule", "shared", "--held-for", "")
	s.cli(0, "Nothing that you have named is held for BrakeEngaged", "approve", "--rule", "shared", "--held-for", "BrakeEngaged")
	s.cli(0, "Approved 1 action", "approve", "--rule", "shared", "--held-for", "AwaitingApproval", asTeam)
	s.awaitGone(own)
	s.cli(0, "Nothing waits for approval under this rule in "+s.ns, "reject", "--rule", "shared", "-n", s.ns)
	s.cli(2, "--all needs -n", "reject", "--all")
	s.cli(0, "Nothing waits for approval.", "reject", "--all", asTeam)
	s.cli(0, "Rejected 1 action", "reject", "--all", "-n", s.ns+"-*")
	s.cli(0, "Nothing was approved … Passed over 1 id", "approve", "--held", othersID)
	s.cli(0, "ConfigMap "+neighbour.ns+"/old", "log", "-n", s.ns+"-*")
	s.cli(0, "", "pause", "-n", s.ns, "-n", neighbour.ns)
	s.cli(1, "a wider pause still covers", "resume", "-n", s.ns)
	s.cli(1, "a part of … stays paused", "resume", "-n", s.ns, "-n", "further")
	s.cli(0, "", "resume")
	s.cli(0, "", "pause", "--rule", "shared")
	s.cli(0, "Still paused: rule … shared", "resume", "-n", s.ns)
	s.cli(0, "", "pause", "--rule", "shared", "-n", s.ns, "-n", neighbour.ns)
	s.cli(1, "a part of … stays paused, by the pause of rule … shared", "resume", "-n", s.ns)
	s.cli(0, "", "resume")
	s.awaitStory("delete old done Expired")
	s.cli(0, "", "undo", s.lastUndoable("delete"), asTeam)
	s.expectUntouched(others)

	s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/expires=2001-01-01T00:00:00Z")
	s.awaitEvent(s.ns, "Normal AwaitingApproval")
	s.awaitOutput("Namespace "+s.ns+" … AwaitingApproval", "log", "-n", s.ns, asTeam)
	s.cli(0, "AwaitingApproval", "why", "namespace/"+s.ns, asTeam)
}
