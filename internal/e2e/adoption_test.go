package e2e_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// adoptionRule applies a rule for Pools in the scene's namespace and its neighbours.
func (s *scene) adoptionRule(spec string) {
	s.Helper()
	s.ruleOfKind("AdoptionRule", s.ns,
		fmt.Sprintf("{namespaces: [%[1]s, %[1]s-*], owner: {apiVersion: example.com/v1, kind: Pool}, %s}", s.ns, spec))
}

func (s *scene) pool(name, selector string) thing {
	s.Helper()
	return s.create("Pool", name, "", "spec: {selector: "+selector+"}")
}

// owners lists an object's owners by name. A * marks a controller, and a ! one that blocks its owner's deletion.
func (t thing) owners() string {
	t.s.Helper()
	object := t.now()
	if object == nil {
		return "it is gone"
	}
	var names []string
	for _, owner := range object.GetOwnerReferences() {
		if owner.Controller != nil && *owner.Controller {
			owner.Name += "*"
		}
		if owner.BlockOwnerDeletion != nil && *owner.BlockOwnerDeletion {
			owner.Name += "!"
		}
		names = append(names, owner.Name)
	}
	return strings.Join(names, " ")
}

func (s *scene) awaitOwners(child thing, want string) {
	s.Helper()
	s.awaitValue("the owners of "+child.GetName(), want, child.owners)
}

func (s *scene) awaitController(child, owner thing) {
	s.Helper()
	s.awaitOwners(child, owner.GetName()+"*!")
	if uid := metav1.GetControllerOf(child.now()).UID; uid != owner.GetUID() {
		s.Fatalf("%s refers to UID %s, not %s", child.GetName(), uid, owner.GetUID())
	}
}

func (s *scene) expectOwners(want string, children ...thing) {
	s.Helper()
	for _, child := range children {
		if got := child.owners(); got != want {
			s.Fatalf("the owners of %s are %q, want %q", child.GetName(), got, want)
		}
	}
}

// settle waits until Sexton has dealt with all that has happened to pods, by way of one that it adopts last.
func (s *scene) settle() {
	s.Helper()
	name := fmt.Sprint("last-", serial.Add(1))
	pool := s.create("Pool", name, "namespace: "+s.neighbour(name), "spec: {selector: {app: last}}")
	s.awaitController(s.pod(name, "labels: {app: last}, namespace: "+pool.GetNamespace()), pool)
	s.awaitIdle()
}

// nextSecond waits until an object made now is younger than t by its creation time, which has whole seconds.
func nextSecond(t thing) { time.Sleep(time.Until(t.GetCreationTimestamp().Add(time.Second))) }

// randomLabels returns a member of a pod's metadata. In a merge patch, null removes a label.
func randomLabels(random *rand.Rand) string {
	app := pick(random, "web", "web", "web", "db", "null")
	tier := pick(random, "canary", "stable", "null")
	return fmt.Sprintf("labels: {app: %s, tier: %s}", app, tier)
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// randomPods makes pods with random labels, owners and phases, mostly in the owner's namespace. Each call makes the same choices.
func (s *scene) randomPods(n int, owner thing, elsewhere string) (pods []thing) {
	s.Helper()
	random := rand.New(rand.NewPCG(3, 4))
	rival := s.create("ConfigMap", "rival", "namespace: "+owner.GetNamespace(), "")
	controlled := owner.ref("controller: true, blockOwnerDeletion: true")
	for i := range n {
		namespace := owner.GetNamespace()
		references := pick(random,
			"", "", "", controlled, controlled+", "+rival.ref(), rival.ref("controller: true"), rival.ref(), owner.ref())
		if random.IntN(8) == 0 {
			namespace, references = elsewhere, ""
		}
		// Labels and owners come last, so that no controller acts on a pod that is only half set up.
		pod := s.pod(fmt.Sprint("p", i), "finalizers: [example.com/keep], namespace: "+namespace)
		phase := pick(random, "Pending", "Running", "Running", "Running", "Succeeded", "Failed")
		pod.patch("{status: {phase: "+phase+"}}", "status")
		if random.IntN(7) == 0 {
			pod.delete()
		}
		pod.patch(fmt.Sprintf("{metadata: {%s, ownerReferences: [%s]}}", randomLabels(random), references))
		pods = append(pods, pod)
	}
	return pods
}

// relabel gives each pod random labels, which depend only on the seed.
func relabel(pods []thing, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 5))
	for _, pod := range pods {
		pod.patch("{metadata: {" + randomLabels(random) + "}}")
	}
}

// ownership returns the sorted owners of each pod, by the pod's name.
func ownership(pods []thing) map[string]string {
	all := map[string]string{}
	for _, pod := range pods {
		all[pod.GetName()] = strings.Join(sorted(strings.Fields(pod.owners())), " ")
	}
	return all
}

func TestACustomOwnerClaimsWhatAReplicaSetDoes(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.adoptionRule("")
	const (
		selector = "{matchLabels: {app: web}, matchExpressions: [{key: tier, operator: NotIn, values: [canary]}]}"
		pods     = 60
	)
	// Its service account does not exist, so the ReplicaSet makes no pods of its own, and it has room for all.
	owners := []thing{
		s.create("ReplicaSet", "owner", "namespace: "+s.neighbour("real"), fmt.Sprintf(`spec: {replicas: 500, selector: %s,
			template: {metadata: {labels: {app: web}},
		spec: {serviceAccountName: missing, containers: [{name: app, image: app}]}}}`, selector)),
		s.pool("owner", selector),
	}
	var worlds [2][]thing
	for w, owner := range owners {
		worlds[w] = s.randomPods(pods, owner, s.neighbour(fmt.Sprint("elsewhere", w)))
	}
	for round := range uint64(3) {
		for w, owner := range owners {
			if round > 0 {
				relabel(worlds[w], round)
			}
			s.awaitController(s.pod(fmt.Sprint("last", round), "labels: {app: web}, namespace: "+owner.GetNamespace()), owner)
		}
		s.awaitIdle()
		s.eventually(func() error {
			if kubernetes, sexton := ownership(worlds[0]), ownership(worlds[1]); !maps.Equal(kubernetes, sexton) {
				return fmt.Errorf("round %d:\nthe ReplicaSet controller left %v\nand Sexton left %v", round, kubernetes, sexton)
			}
			return nil
		})
	}
	story := strings.Join(s.story(), "\n")
	adopted, released := strings.Count(story, "done SelectorMatches"), strings.Count(story, "done SelectorMismatch")
	if adopted < 10 || released < 10 {
		t.Errorf("%d adoptions and %d releases prove little", adopted, released)
	}
}

func TestAnyOwnerAdoptsAnyChildAndOtherReferencesStay(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.adoptionRule("children: [{apiVersion: example.com/v1, kind: Widget}, {apiVersion: v1, kind: Secret}, {apiVersion: v1, kind: Pod}]")
	first, second := s.configMap("first", ""), s.configMap("second", "")
	others := fmt.Sprintf("labels: {app: web}, ownerReferences: [%s, %s]", first.ref("blockOwnerDeletion: true"), second.ref())
	children := []thing{
		s.create("Widget", "widget", others, "spec: {size: 9007199254740993}"),
		s.create("Secret", "secret", others, ""),
		s.pod("pod", others),
	}
	protected := s.pod("protected", "labels: {app: web}, annotations: {sexton.dev/protect: 'true'}")

	pool := s.pool("pool", "{app: web}")
	for _, change := range []struct{ selector, owners string }{
		{"{app: web}", "first! second pool*!"},
		{"'app in (db)'", "first! second"},
		{"{matchExpressions: [{key: app, operator: Exists}]}", "first! second pool*!"},
	} {
		pool.patch("{spec: {selector: " + change.selector + "}}")
		for _, child := range children {
			s.awaitOwners(child, change.owners)
		}
	}
	s.awaitStory("adopt protected skipped Protected")
	s.expectOwners("", protected)
	s.awaitEvent("widget", "Normal SelectorMismatch")
	s.awaitRuleStatus("adoptionrule/"+s.ns, "{.status.counts}",
		`{"done":3,"dryRun":0,"failed":0,"held":0,"matched":4,"skipped":1,"waiting":0}`)
	s.expectWrites(slices.Concat(times(3, "patch widget"), times(3, "patch secret"), times(3, "patch pod"))...)
	if size := s.kubectl("", "get", "widget", "widget", "-o", "jsonpath={.spec.size}"); size != "9007199254740993" {
		t.Errorf("the widget's size is %s now", size)
	}

	// A child that has no other owner is deleted with the pool.
	only := s.create("Widget", "only", "labels: {app: web}", "")
	s.awaitController(only, pool)
	pool.delete(metav1.DeletePropagationForeground)
	s.awaitGone(pool, only)
	s.expectOwners("first! second", children...)
}

func TestAClusterScopedOwnerAdoptsInEveryNamespaceOfTheRule(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.ruleOfKind("AdoptionRule", s.ns,
		fmt.Sprintf("{namespaces: [%[1]s, %[1]s-in], owner: {apiVersion: example.com/v1, kind: Fleet}}", s.ns))
	labels := "labels: {fleet: " + s.ns + "}"
	outside := s.pod("pod", labels+", namespace: "+s.neighbour("out"))
	inside := []thing{s.pod("pod", labels), s.pod("pod", labels+", namespace: "+s.neighbour("in"))}
	fleet := s.create("Fleet", s.ns, "", "spec: {selector: {fleet: "+s.ns+"}}")
	for _, pod := range inside {
		s.awaitController(pod, fleet)
	}
	s.awaitIdle()
	s.expectOwners("", outside)
	fleet.delete()
	s.awaitGone(inside...)
}

func TestWhatChangesBetweenAnAdoptersReadAndItsPatchIsDecidedAgain(t *testing.T) {
	ownsCluster(t)
	for name, c := range map[string]struct {
		meddle func(s *scene, pod thing) (now thing)
		owners string
		writes []string
	}{
		"the pod is recreated with other labels": {func(s *scene, pod thing) thing {
			pod.delete()
			s.awaitGone(pod)
			return s.pod("pod", "labels: {app: db}")
		}, "", nil},
		"the pod is relabelled": {func(_ *scene, pod thing) thing {
			pod.patch("{metadata: {labels: {app: db}}}")
			return pod
		}, "", nil},
		"another controller takes it": {func(s *scene, pod thing) thing {
			pod.patch("{metadata: {ownerReferences: [" + s.configMap("rival", "").ref("controller: true") + "]}}")
			return pod
		}, "rival*", nil},
		"it gets a further owner": {func(s *scene, pod thing) thing {
			pod.patch("{metadata: {ownerReferences: [" + s.configMap("friend", "").ref() + "]}}")
			return pod
		}, "friend pool*!", []string{"patch pod"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			intercepted := s.runIntercepted()
			s.adoptionRule("")
			s.pool("pool", "{app: web}")
			pod := s.pod("pod", "labels: {app: web}")
			s.awaitCaught(intercepted)
			pod = c.meddle(s, pod)
			intercepted.release <- false
			s.settle()
			s.expectOwners(c.owners, pod)
			s.expectWrites(c.writes...)
			if refused := s.changes()[0]; refused.Code != http.StatusConflict {
				t.Errorf("the stale patch got %d", refused.Code)
			}
		})
	}
}

// The watcher is dead while the cluster changes, so the planner cannot withdraw what it has queued.
func TestAQueuedAdoptionIsCheckedAgainstTheLiveOwners(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	nats := s.launchNATS(nil)
	watcher := s.serve(nil, nats, "watcher")
	s.serve(nil, nats, "planner")
	s.sexton = s.serve(nil, nats, "gateway")
	s.adoptionRule("")
	elder := s.pool("zed", "{app: nothing}")
	nextSecond(elder)
	s.pool("younger", "{app: contested}")
	orphaning := s.pool("orphaning", "{app: freed}")
	reborn := s.pool("reborn", "{app: reborn}")
	narrowed := s.pool("narrowed", "{app: narrowed}")
	dying := s.pool("dying", "{app: dying}")
	dying.patch("{metadata: {finalizers: [example.com/keep]}}")
	var pods []thing
	for _, app := range []string{"contested", "freed", "reborn", "narrowed"} {
		pods = append(pods, s.pod(app, "labels: {app: "+app+"}"))
	}
	strayed := s.pod("strayed", "ownerReferences: ["+dying.ref("controller: true")+"]")
	s.awaitValue("queued commands", "5", func() string { return fmt.Sprint(len(s.entries("queue"))) })

	watcher.Kill()
	elder.patch("{spec: {selector: {app: contested}}}")
	orphaning.delete(metav1.DeletePropagationOrphan)
	reborn.delete()
	s.pool("reborn", "{app: other}")
	narrowed.patch("{spec: {selector: {tier: x}}}")
	dying.delete()
	s.serve(nil, nats, "adopter")
	s.awaitStory("adopt contested skipped NoLongerWanted", "adopt freed skipped NoLongerWanted", "adopt reborn skipped NoLongerWanted",
		"adopt narrowed skipped NoLongerWanted", "release strayed skipped NoLongerWanted")
	s.expectWrites()

	s.serve(nil, nats, "watcher")
	s.awaitController(pods[0], elder)
	s.settle()
	s.expectOwners("", pods[1:]...)
	s.expectOwners("dying*", strayed)
	s.expectWrites("patch contested")
}

func TestAnAdoptionThatAnOrphaningDeleteOvertookIsTakenBack(t *testing.T) {
	ownsCluster(t)
	for _, dropReply := range []bool{false, true} {
		t.Run(fmt.Sprint("reply lost ", dropReply), func(t *testing.T) { testOvertakenAdoption(newScene(t), dropReply) })
	}
}

func testOvertakenAdoption(s *scene, dropReply bool) {
	intercepted := s.runIntercepted()
	s.adoptionRule("")
	pool := s.create("Pool", "pool", "finalizers: [example.com/keep]", "spec: {selector: {app: web}}")
	pod := s.pod("pod", "labels: {app: web}")
	s.awaitCaught(intercepted)
	pool.delete(metav1.DeletePropagationOrphan)
	s.awaitFinalizers(pool, "example.com/keep") // By now the garbage collector has orphaned every child that it knew of.
	intercepted.release <- dropReply
	s.awaitStory("adopt pod skipped OwnerGone")
	pool.patch("{metadata: {finalizers: null}}")
	s.settle()
	s.expectOwners("", pod)
}

func TestAnAdoptionWhoseReplyIsLostIsMadeAndRecordedOnce(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	intercepted := s.runIntercepted()
	s.adoptionRule("")
	pool, pod := s.pool("pool", "{app: web}"), s.pod("pod", "labels: {app: web}")
	s.awaitCaught(intercepted)
	intercepted.release <- true
	s.awaitController(pod, pool)
	s.settle()
	s.expectStory("adopt pod waiting ClusterUnavailable", "adopt pod done SelectorMatches")
	s.expectWrites("patch pod")
}

func TestAnUnusableSelectorIsReportedAndChangesNothing(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.adoptionRule("")
	orphan := s.pod("orphan", "labels: {app: web}")
	var story []string
	for i, c := range []struct{ selector, reason string }{
		{"{}", "EmptySelector"}, {"null", "EmptySelector"}, {"''", "EmptySelector"}, {"{matchLabels: {}}", "EmptySelector"},
		{"[app]", "InvalidSelector"}, {"{app: 3}", "InvalidSelector"}, {"'app in web'", "InvalidSelector"},
		{"{matchLabels: {app: web}, matchExpression: []}", "InvalidSelector"},
	} {
		pool := s.pool(fmt.Sprint("pool", i), c.selector)
		owned := s.pod(fmt.Sprint("owned", i), "ownerReferences: ["+pool.ref("controller: true")+"]")
		defer s.expectOwners(pool.GetName()+"*", owned)
		story = append(story, "adopt "+pool.GetName()+" skipped "+c.reason)
	}
	s.awaitStory(story...)
	s.settle()
	s.expectStory(story...)
	s.expectOwners("", orphan)
	s.awaitEvent("pool4", "Warning InvalidSelector")
}

func TestAHeldAdoptionRuleWritesNothingUntilItIsReleased(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	pool, pod := s.pool("pool", "{app: web}"), s.pod("pod", "labels: {app: web}")
	s.adoptionRule("mode: DryRun")
	s.awaitStory("adopt pod dryRun DryRun")
	s.adoptionRule("suspend: true")
	s.awaitStory("adopt pod held RuleSuspended")
	s.rule("") // This rule has the same name, and is of another kind.
	s.cli(2, "ambiguous … AdoptionRule/"+s.ns, "pause", "--rule", s.ns)
	s.cli(0, "Paused", "pause", "--rule", "adoptionrule/"+s.ns)
	s.adoptionRule("suspend: false")
	s.awaitStory("adopt pod held Paused")
	s.cli(0, "adopt … Paused … would give it to Pool "+s.ns+"/pool", "queue")
	s.expectWrites()
	s.cli(0, "Resumed", "resume")
	s.awaitController(pod, pool)
}

func TestRefreshTakesAnAdoptedPodForABareOne(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.adoptionRule("")
	web := s.deploy(rig.App{Name: "web", Kind: "Pod", Refresh: "evict"})
	s.create("Pool", "pool", "annotations: {sexton.dev/refresh: delete}", "spec: {selector: {app: web}}")
	s.awaitStory("adopt web done SelectorMatches")
	s.awaitRuleStatus("adoptionrule/"+s.ns, "{.status.counts.done}", "1")
	s.announce("v2", nil)
	s.awaitStory("refresh web skipped BarePod")
	s.expectBuild("v1", web)
	s.rule("barePods: true")
	s.awaitStory("evict web done ImagePushed")
}

func TestTheReplicaSetPresetAgreesWithKubernetes(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.awaitOutput(s.applyRule(s.cli(0, "AdoptionRule", "preset", "replicaset").Stdout), "status", "-o", "json")
	s.awaitRuleStatus("adoptionrule/replicaset", conditions, "Ready=True")
	web := s.deploy(rig.App{Name: "web", Replicas: 2, Refresh: "evict"})
	stray := s.pods(web)[0].Name
	s.kubectl("", "label", "pod", stray, "app=stray", "--overwrite")
	s.awaitValue("its owners", "", func() string {
		return s.kubectl("", "get", "pod", stray, "-o", "jsonpath={.metadata.ownerReferences}")
	})
	s.awaitBuild("v1", web)
	s.ship("v2", 0, "1 workload ready")
}

func TestAmongManyOwnersTheAdopterReadsOnlyTheChosenOne(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var lists atomic.Int32
	s.runIntercepting(func(r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, s.ns+"/pools") {
			lists.Add(1)
		}
		return false // Requests are only counted, and none is held up.
	})
	var pools []thing
	for i := range 120 {
		pools = append(pools, s.pool(fmt.Sprint("pool", i), fmt.Sprintf("{app: web, shard: s%d}", i)))
	}
	s.adoptionRule("")
	pod := s.pod("pod", "labels: {app: web, shard: s77}")
	s.awaitController(pod, pools[77])
	pod.patch("{metadata: {labels: {shard: s3}}}")
	s.awaitController(pod, pools[3])
	if lists.Load() > 0 {
		t.Errorf("the adopter listed the owners %d times", lists.Load())
	}
}
