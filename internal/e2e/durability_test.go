package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestKillStraightAfterThe200RefreshesEverythingOnce(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	apps := []rig.App{{Name: "evict", Refresh: "evict", Replicas: 2}, {Name: "delete", Refresh: "delete", Replicas: 2}}
	const pods = 10 // This is also the number of writes.
	for i := range 3 {
		apps = append(apps,
			rig.App{Name: fmt.Sprint("roll", i), Refresh: "auto"},
			rig.App{Name: fmt.Sprint("pin", i), Refresh: "auto", Policy: cached})
	}
	s.deployAll(apps...)

	id := s.announce("v2", nil)
	s.restart(s.sexton)
	s.awaitOutput(`"result":"done"`, "log", "-o", "json")
	s.restart(s.sexton) // This second kill comes in the middle of the work.
	s.ship("v2", 0, "already known, as push "+id+" … 8 workloads ready")
	s.expectBuild("v2", apps...)
	s.eventually(func() error { return s.lab.CheckPodsCreated(s.ns, 2*pods) })
	generations := s.kubectl("", "get", "deployments", "-o", "jsonpath={.items[*].metadata.generation}")
	if generations != "1 1 2 2 2 2 2 2" {
		t.Errorf("the generations are %s", generations)
	}
	// A kill between the two patches of a pin leaves the second to a disown, which comes some seconds later.
	refreshes := func() []string {
		return sorted(slices.DeleteFunc(s.story(), func(line string) bool { return strings.HasPrefix(line, "disown ") }))
	}
	story := refreshes()
	for _, app := range apps {
		verdicts := slices.DeleteFunc(slices.Clone(story), func(line string) bool {
			return !strings.HasPrefix(line, "refresh "+app.Name+" ")
		})
		if len(verdicts) != 1 {
			t.Errorf("%s has the verdicts %q", app.Name, verdicts)
		}
		s.awaitEvent(app.Name, "Normal Refreshed")
	}
	isDone := func(line string) bool { return strings.Contains(line, " done ") }
	if count(story, isDone) != pods+len(apps) {
		t.Errorf("the ledger does not have each write and verdict once: %q", story)
	}

	requests := s.changes()
	if again := s.announce("v2", nil); again != id {
		t.Errorf("the repeat is push %s, not %s", again, id)
	}
	s.restart(s.sexton)
	s.ship("v2", 0, "8 workloads ready")
	s.awaitIdle()
	if now := s.changes(); len(now) != len(requests) {
		t.Errorf("further requests were made: %+v", now[len(requests):])
	}
	if now := refreshes(); !slices.Equal(now, story) {
		t.Errorf("the ledger has %q, want %q", now, story)
	}
}

func TestAPushTakenWhileOnlyTheGatewayRunsIsNotMissed(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	f := s.launchFleet(nil, 1)
	apps := s.deployAll(rig.App{Name: "known", Refresh: "auto"}, rig.App{Name: "gone", Refresh: "auto"})
	s.awaitIdle()
	others := f.services()[1:]
	for _, process := range others {
		process.Drain()
	}
	s.kubectl("", "delete", "deployment", "gone")
	unseen := s.deploy(rig.App{Name: "unseen", Refresh: "auto"})
	s.announce("v2", nil)
	s.cli(1, "no planner is active", "notify", s.image+"@"+s.push(s.image, "v2"), "--wait", "--timeout", "3s")
	s.cli(0, "No planner is running. … Not running for cluster sandbox: deleter, restarter … no watcher is running", "status")

	for _, process := range others {
		s.restart(process)
	}
	s.ship("v2", 0, "2 workloads ready")
	s.expectBuild("v2", apps[0], unseen)
	s.expectWrites("patch known", "patch unseen")
}

// It owns its cluster, since it counts what is published about the whole cluster.
func TestARestartWithNothingChangedPublishesAndWritesNothing(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.rule("")
	s.deploy(rig.App{Name: "web", Replicas: 2})
	s.ship("v2", 0, "Refreshed")
	s.awaitEvent("web", "Normal Refreshed")
	s.kubectl("", "wait", "refreshrule/"+s.ns, "--for", "jsonpath={.status.counts.done}=1")
	s.awaitIdle()
	version := s.kubectl("", "get", "refreshrule", s.ns, "-o", "jsonpath={.metadata.resourceVersion}")
	writes := len(s.audited())

	if status := s.sexton.Drain(); status != 0 {
		t.Fatalf("exit status %d on SIGTERM", status)
	}
	s.restart(s.sexton)
	s.awaitIdle()
	counters := regexp.MustCompile(`(?m)^sexton_facts_published_total.* (\d+)$`).FindAllStringSubmatch(s.get(s.sexton, "/metrics"), -1)
	if len(counters) == 0 || slices.ContainsFunc(counters, func(counter []string) bool { return counter[1] != "0" }) {
		t.Errorf("facts were published again: %q", counters)
	}
	now := s.kubectl("", "get", "refreshrule", s.ns, "-o", "jsonpath={.metadata.resourceVersion}")
	if now != version || len(s.audited()) != writes {
		t.Errorf("something was written: rule %s then %s, %d writes then %v", version, now, writes, s.audited())
	}
}

// It owns its cluster, since it stops the API server.
func TestAnOutageOfTheClusterUsesUpNoAttempts(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	f := s.launchFleet(nil, 1)
	web := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	f.restarter.Drain()
	s.announce("v2", nil)
	s.awaitOutput("Queued", "queue")

	s.cluster.StopAPIServer()
	started := false
	startAPIServer := func() {
		if !started {
			started = true
			s.must(s.cluster.StartAPIServer(t.Context()))
		}
	}
	defer startAPIServer()
	s.restart(f.restarter, "--max-attempts", "1")
	s.awaitStory("rollout web waiting ClusterUnavailable")
	s.awaitOutput(`"ready":false`, "status", "-o", "json")
	s.ship("v2", 1, "timed out … cluster sandbox", "--timeout", "3s")
	startAPIServer()

	s.ship("v2", 0, "Refreshed")
	s.expectBuild("v2", web)
	s.expectWrites("patch web")
	s.cli(0, "No dead letters", "dead", "list")
}

func TestFailuresRetryBecomeDeadLettersAndAreRetriedDroppedOrOutdated(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	s.run(s.userWith("reader", "get,list,watch "+readKinds+",refreshrules"), "--max-attempts", "3", "--retry-delay", "20ms")
	apps := s.deployAll(
		rig.App{Name: "retried", Refresh: "auto"}, rig.App{Name: "dropped", Refresh: "auto"}, rig.App{Name: "outdated", Refresh: "auto"})
	s.ship("v2", 1, "3 of 3 workloads not refreshed … Forbidden: dead letter")
	s.restart(s.sexton)
	ids := map[string]string{}
	for _, letter := range s.entries("dead", "list") {
		ids[letter.Target.Name] = letter.ID
		if letter.Attempts != 3 || letter.Result != "failed" || letter.Reason != "Forbidden" {
			t.Errorf("unexpected dead letter %+v", letter)
		}
	}
	patches := 0
	for _, write := range s.audited() {
		if write.Resource == "deployments" && write.Code == http.StatusForbidden {
			patches++
		}
	}
	if len(ids) != 3 || patches != 9 {
		t.Fatalf("%d patches were refused, and the dead letters are %v", patches, ids)
	}
	s.cli(0, "3 dead letters", "status")

	s.kubectl("", "create", "role", "patch", "--verb", "patch", "--resource", "deployments")
	s.kubectl("", "create", "rolebinding", "patch", "--role", "patch", "--user", s.ns+"-reader")
	s.kubectl("", "annotate", "deployment/outdated", "sexton.dev/refresh=never", "--overwrite")
	s.cli(0, "is dropped", "dead", "drop", ids["dropped"])
	s.cli(1, "there is no dead letter", "dead", "drop", ids["dropped"])
	s.awaitStory("refresh dropped skipped Dropped", "rollout outdated skipped NoLongerWanted")
	s.cli(0, ids["retried"]+" will be decided afresh", "dead", "retry", "--all")
	s.awaitBuild("v2", apps[0])
	s.cli(0, "No dead letters", "dead", "list")
	s.awaitIdle()
	s.expectWrites("patch retried")
}

func TestAKindThatCannotBeWatchedStopsNoOther(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	kubeconfig := s.userWith("partial", "get,list,watch,patch namespaces,pods,deployments,statefulsets,replicasets,refreshrules")
	s.sexton = s.launch(nil, "run", "--ephemeral", "--kubeconfig", kubeconfig)
	defer s.sexton.Drain() // An ephemeral Sexton removes its data when it stops in good order.
	web := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	s.awaitOutput("DaemonSet: daemonsets.apps is forbidden", "status")
	s.announce("v2", nil)
	s.awaitBuild("v2", web)
	s.ship("v2", 1, "timed out … DaemonSet", "--timeout", "3s")
}

func TestAnObjectTooLargeForTheBusIsLeftAloneAndStopsNothing(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/refresh=auto")
	web := s.deploy(rig.App{Name: "web"})
	labels := map[string]string{}
	for i := range 9000 { // These take more than the 1 MiB of a NATS message.
		labels[fmt.Sprintf("k%062d", i)] = strings.Repeat("v", 63)
	}
	huge := rig.App{Namespace: s.ns, Name: "huge", Kind: "StatefulSet", Image: s.image}
	huge.Edit = func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) { meta.Labels = labels }
	s.deploy(huge)
	defer s.kubectl("", "delete", "statefulset", "huge")
	s.ship("v2", 1, "1 of 2 workloads not refreshed … more labels or containers than Sexton reads")
	s.expectBuild("v2", web)
	s.expectWrites("patch web")
}

func (s *scene) jetStream() jetstream.JetStream {
	s.Helper()
	conn, err := nats.Connect("nats://" + s.sexton.NATS)
	s.must(err)
	s.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	s.must(err)
	return js
}

func TestUndecodableMessagesBecomeDeadLettersAndStopNothing(t *testing.T) {
	sharesCluster(t)
	s := running(t, "--nats-listen", "127.0.0.1:0")
	web := s.deploy(rig.App{Name: "web", Refresh: "evict"})
	js := s.jetStream()
	garbled := nats.Header{"ce-specversion": {"1.0"}, "ce-type": {"dev.sexton.command.issued.v1"}}
	junk := []*nats.Msg{
		{Subject: "sexton.command.sandbox.deleter.a", Data: []byte("junk \x1b[2J")},
		{Subject: "sexton.command.sandbox.restarter.b", Header: garbled, Data: []byte{0xff, 0xff}},
		{Subject: "sexton.state.object.sandbox.Pod.c", Data: []byte("junk")},
		{Subject: "sexton.state.controls", Header: garbled},
		{Subject: "sexton.ledger.sandbox.a.b.c", Data: []byte("junk")},
	}
	for _, msg := range junk {
		_, err := js.PublishMsg(t.Context(), msg)
		s.must(err)
	}
	s.ship("v2", 0, "Refreshed")
	s.expectBuild("v2", web)
	s.awaitOutput("5 dead letters", "status")
	for _, letter := range s.entries("dead", "list") {
		if letter.Reason != "Undecodable" {
			t.Errorf("unexpected dead letter %+v", letter)
		}
		s.cli(1, "nothing to retry", "dead", "retry", letter.ID)
		s.cli(0, "dropped", "dead", "drop", letter.ID)
	}
	s.sexton.Drain()
	s.restart(s.sexton)
	s.awaitIdle()
	s.cli(0, "No dead letters", "dead", "list")
}

func TestNoSecretReachesTheBusOrTheLog(t *testing.T) {
	sharesCluster(t)
	const secret, token = "hunter2-in-a-pod", "hunter2-the-token"
	s := newScene(t)
	data := t.TempDir()
	s.sexton = s.launch([]string{"SEXTON_TOKEN=" + token + "\r\n"},
		"run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", data, "--log-level", "debug")
	s.deploy(rig.App{Name: "web", Refresh: "auto", Edit: func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		meta.Annotations[corev1.LastAppliedConfigAnnotation] = secret
		template.Annotations["example.com/key"] = secret
		template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
		template.Spec.Containers[0].Args = []string{secret}
	}})
	s.ship("v2", 0, "Refreshed")
	s.cli(1, "token is missing or wrong", "status", "--token", "wrong")
	s.cli(1, "token is missing or wrong", "notify", s.image, "--token", "wrong")
	s.expectNothingStored(data, "hunter2")
	if stored := s.stored(data); !strings.Contains(stored, "sexton.history.tag.") {
		t.Error("the history lacks pushes")
	}
}

// stored returns Sexton's log, and all that the streams in its data folder hold.
func (s *scene) stored(data string) string {
	s.Helper()
	stored := s.sexton.Log()
	blocks, err := filepath.Glob(filepath.Join(data, "jetstream/*/streams/*/msgs/*.blk"))
	s.must(err)
	for _, block := range blocks {
		text, err := os.ReadFile(block)
		s.must(err)
		stored += string(text)
	}
	return stored
}

// expectNothingStored stops Sexton, and demands that it has neither stored nor logged any of some secrets.
func (s *scene) expectNothingStored(data string, secrets ...string) {
	s.Helper()
	s.sexton.Drain()
	stored := s.stored(data)
	if !strings.Contains(stored, "sexton.history.object.sandbox.Pod.") {
		s.Error("the history lacks pods")
	}
	if containsAny(stored, secrets...) {
		s.Error("a secret was stored or logged")
	}
}
