package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const ownerLabel = "example.com/stack"

// finalizerRule applies a rule for the Stacks in the scene's namespace.
func (s *scene) finalizerRule(spec string) {
	s.Helper()
	s.ruleOfKind("FinalizerRule", s.ns, fmt.Sprintf(
		"{namespaces: [%s], owner: {apiVersion: example.com/v1, kind: Stack}, "+
			"inventory: {path: '.status.objects[*].ref', ownerLabel: %s}, %s}", s.ns, ownerLabel, spec))
}

func (s *scene) finalizer() string { return "sexton.dev/" + s.ns }

func (s *scene) configMap(name, metadata string) thing {
	s.Helper()
	return s.create("ConfigMap", name, metadata, "")
}

func inventory(refs ...string) string {
	var items []string
	for _, ref := range refs {
		items = append(items, "{ref: "+ref+"}")
	}
	return "status: {objects: [" + strings.Join(items, ", ") + "]}"
}

func refs(things ...thing) (all []string) {
	for _, t := range things {
		all = append(all, t.ref("namespace: '"+t.GetNamespace()+"'"))
	}
	return all
}

// stack makes a Stack with an inventory, and waits until it has the scene's finalizer.
func (s *scene) stack(name string, refs ...string) thing {
	s.Helper()
	stack := s.create("Stack", name, "", inventory(refs...))
	s.awaitFinalizers(stack, s.finalizer())
	return stack
}

func (t thing) finalizers() string {
	t.s.Helper()
	if object := t.now(); object != nil {
		return strings.Join(object.GetFinalizers(), " ")
	}
	return "it is gone"
}

func (s *scene) awaitFinalizers(t thing, want ...string) {
	s.Helper()
	s.awaitValue("the finalizers of "+t.GetName(), strings.Join(want, " "), t.finalizers)
}

// awaitStuck waits until the queue and an Event say what holds an owner.
func (s *scene) awaitStuck(owner thing, reason, message string) {
	s.Helper()
	s.eventually(func() error {
		queue := s.entries("queue")
		if !slices.ContainsFunc(queue, func(e rig.Entry) bool {
			isAboutOwner := e.Target.UID == string(owner.GetUID()) && e.Action == "finalize"
			return isAboutOwner && e.Reason == reason && strings.Contains(e.Message, message)
		}) {
			return fmt.Errorf("the queue lacks %s %q: %+v", reason, message, queue)
		}
		events := s.kubectl("", "get", "events", "--field-selector", "involvedObject.uid="+string(owner.GetUID())+",reason="+reason)
		if !strings.Contains(events, message) {
			return fmt.Errorf("no Event says %q: %s", message, events)
		}
		return nil
	})
	if !strings.Contains(owner.finalizers(), s.finalizer()) {
		s.Fatalf("%s has lost its finalizer", owner.GetName())
	}
}

func TestAnInventoryGoesLastFirstAndTheFinalizerAfterIt(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	web := s.deploy(rig.App{Name: "web"})
	slow := s.configMap("slow", "finalizers: [example.com/slow]")
	widget := s.create("Widget", "widget", "", "")
	secret := s.create("Secret", "secret", "", "")
	successor := s.configMap("successor", "")
	protected := s.configMap("protected", "annotations: {sexton.dev/protect: 'true'}")
	stack := s.create("Stack", "stack", "finalizers: [example.com/keep]", inventory(
		slow.ref(), "{apiVersion: apps/v1, kind: Deployment, name: web}", "{apiVersion: v1, kind: ConfigMap, name: missing}",
		"{apiVersion: v1, kind: ConfigMap, name: successor, uid: former}", protected.ref(), widget.ref(), secret.ref(), widget.ref()))
	s.awaitFinalizers(stack, "example.com/keep", s.finalizer())

	stack.delete()
	s.awaitStuck(stack, "AwaitingDeletion",
		"held by ConfigMap "+s.ns+"/slow: it is being deleted, and waits for its finalizers example.com/slow")
	s.awaitGone(widget, secret)

	// An Event lasts an hour, and an owner can be stuck for longer.
	s.kubectl("", "delete", "events", "--field-selector", "source=sexton")
	s.restart(s.sexton)
	s.awaitStuck(stack, "AwaitingDeletion", "held by ConfigMap")

	slow.patch("{metadata: {finalizers: null}}")
	s.awaitFinalizers(stack, "example.com/keep")
	if pods := s.pods(web); len(pods) > 0 {
		t.Errorf("the finalizer went before the Deployment's pods: %v", pods)
	}
	s.expectUntouched(successor, protected)
	var order []string
	for _, write := range s.changes() {
		if write.Code == http.StatusOK || write.Code == http.StatusAccepted {
			order = append(order, write.Verb+" "+write.Name)
		}
	}
	want := []string{"patch stack", "delete widget", "delete secret", "delete web", "delete slow", "patch stack"}
	if !slices.Equal(order, want) {
		t.Errorf("Sexton wrote %q, want %q", order, want)
	}
	s.awaitStory("addFinalizer stack done FinalizerAdded", "delete slow done OwnerDeleted", "delete missing skipped AlreadyGone",
		"delete successor skipped OtherObject", "delete protected skipped Protected", "finalize stack done InventoryGone")
	s.cli(0, "4 deleted, 1 gone already, 2 skipped", "log", "--rule", s.ns)
}

func TestOneForbiddenEntryKeepsTheFinalizerUntilItIsAllowed(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.run(s.userWith("sexton", "get,list,watch "+readKinds+","+ruleKinds, "update finalizerrules/status", "create,patch events",
		"get,list,watch,patch stacks", "get,delete configmaps", "get secrets"), "--max-attempts", "3", "--retry-delay", "20ms")
	s.finalizerRule("")
	others := []thing{s.configMap("a", ""), s.configMap("b", ""), s.configMap("c", ""), s.configMap("d", "")}
	secret := s.create("Secret", "secret", "", "")
	stack := s.stack("stack", slices.Insert(refs(others...), 3, secret.ref())...)

	stack.delete()
	s.awaitGone(others...)
	s.awaitStuck(stack, "Forbidden", "held by Secret "+s.ns+"/secret")
	s.awaitEvent("stack", "Warning Forbidden")
	s.awaitOutput("Forbidden", "dead", "list")
	s.expectUntouched(secret)

	s.kubectl("", "create", "role", "secrets", "--verb", "delete", "--resource", "secrets")
	s.kubectl("", "create", "rolebinding", "secrets", "--role", "secrets", "--user", s.ns+"-sexton")
	s.awaitGone(secret, stack)
	s.awaitOutput("No dead letters", "dead", "list")
	s.expectStory("addFinalizer stack done FinalizerAdded",
		"delete a done OwnerDeleted", "delete b done OwnerDeleted", "delete c done OwnerDeleted",
		"delete d done OwnerDeleted", "delete secret waiting Forbidden",
		"finalize stack waiting Forbidden", "finalize stack failed Forbidden",
		"delete secret done OwnerDeleted", "finalize stack done InventoryGone")
}

func TestARemovedKindDoesNotBlockAndADiscoveryOutageDoes(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("propagationPolicy: Background")
	removed := rig.CRD{Group: s.ns + ".example.com", Kind: "Relic"}
	moved := rig.CRD{Group: s.ns + ".example.org", Kind: "Gadget", Versions: []string{"v2"}}
	s.install(removed)
	s.install(moved)
	relics := []thing{s.create(removed.Group+"/v1/Relic", "early", "", ""), s.create(removed.Group+"/v1/Relic", "relic", "", "")}
	event := s.create("Event", "event", "", "involvedObject: {namespace: "+s.ns+"}")
	gadget := s.create(moved.Group+"/v2/Gadget", "gadget", "", "")

	// The finalizer has met the kind before it is removed.
	first := s.stack("first", relics[0].ref())
	first.delete()
	s.awaitGone(first, relics[0])
	s.kubectl("", "delete", "crd", removed.Name())
	second := s.stack("second",
		relics[1].ref(), strings.Replace(gadget.ref(), "/v2", "/v1", 1), "{apiVersion: v1, kind: PodPreset, name: preset}", event.ref())
	second.delete()
	s.awaitGone(second, gadget, event)
	s.awaitStory("delete relic skipped KindRemoved", "delete preset skipped KindRemoved", "delete gadget done OwnerDeleted")

	service := s.downAPI(s.ns + ".example.net")
	settings := s.configMap("settings", "")
	stuck := []thing{
		s.stack("third", settings.ref(), "{apiVersion: "+s.ns+".example.net/v1, kind: Meter, name: meter}"),
		s.stack("fourth", "{apiVersion: "+s.ns+".example.net/v1beta1, kind: Meter, name: meter}"),
	}
	for _, stack := range stuck {
		stack.delete()
		s.awaitStuck(stack, "DiscoveryUnavailable", "held by Meter")
	}
	s.awaitGone(settings)
	s.kubectl("", "delete", "apiservice", service)
	s.awaitGone(stuck...)
}

// downAPI registers version v1 of an API group with an extension server that is down, and returns the APIService's name.
func (s *scene) downAPI(group string) string {
	s.Helper()
	name := "v1." + group
	s.kubectl(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %s},
		spec: {group: %s, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true,
		service: {namespace: %s, name: missing}}}`, name, group, s.ns), "create", "-f", "-")
	s.Cleanup(func() {
		_, _ = s.cluster.Kubectl(context.Background(), "", "delete", "apiservice", name, "--ignore-not-found")
	})
	s.kubectl("", "wait", "apiservice/"+name, "--for", "condition=Available=false")
	return name
}

func TestAForgedInventoryDeletesNothingOutsideItsNamespace(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	elsewhere := "namespace: " + s.neighbour("other")
	stack := s.stack("stack")
	mine := fmt.Sprintf("labels: {%s: %s}", ownerLabel, stack.GetUID())
	victims := []thing{
		s.create("Secret", "victim", elsewhere, ""), s.create("Secret", "theirs", elsewhere+", labels: {"+ownerLabel+": someone-else}", ""),
		s.create("ClusterRole", s.ns+"-victim", "", ""), s.create("Namespace", s.ns+"-victim", "", ""),
		s.create("Secret", s.ns, "namespace: kube-system, "+mine, ""),
	}
	owned := []thing{
		s.create("Secret", "local", "", ""),
		s.create("Secret", "labelled", elsewhere+", "+mine, ""),
		s.create("ClusterRole", s.ns+"-labelled", mine, ""),
	}
	listed := append(refs(slices.Concat(victims, owned)...),
		victims[2].ref("namespace: "+s.ns), "{apiVersion: v1, kind: Namespace, name: "+s.ns+", namespace: "+s.ns+"}", stack.ref())
	stack.patch("{" + inventory(listed...) + "}")
	stack.delete()
	s.awaitGone(append(owned, stack)...)
	s.expectUntouched(victims...)
	s.cli(0, "NotOwned … lacks the label "+ownerLabel+" … ProtectedNamespace … 3 deleted, 0 gone already, 8 skipped", "log")
	s.awaitEvent("stack", "Warning NotOwned")

	// A cluster-scoped owner has no namespace of its own, and a list of kinds limits even what is labelled.
	s.ruleOfKind("FinalizerRule", s.ns+"-fleet", fmt.Sprintf(`{owner: {apiVersion: example.com/v1, kind: Fleet},
		inventory: {path: '.status.objects[*].ref', ownerLabel: %s, kinds: [{apiVersion: v1, kind: Secret},
		{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole},
{apiVersion: absent.example.com/v1, kind: Absent}]}}`, ownerLabel))
	fleet := s.create("Fleet", s.ns, "", "")
	s.awaitFinalizers(fleet, s.finalizer()+"-fleet")
	mine = fmt.Sprintf("labels: {%s: %s}", ownerLabel, fleet.GetUID())
	labelled, otherKind := s.create("Secret", "fleets", mine, ""), s.configMap("fleets", mine)
	fleet.patch("{" + inventory(refs(victims[0], victims[2], labelled, otherKind)...) + "}")
	fleet.delete()
	s.awaitGone(fleet, labelled)
	s.expectUntouched(victims[0], victims[2], otherKind)
}

func TestALargeInventorySurvivesKillAndDowntime(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var deletes atomic.Int32
	intercepted := s.runIntercepting(func(r *http.Request) bool { return r.Method == http.MethodDelete && deletes.Add(1) == 250 })
	s.finalizerRule("")
	var many []thing
	for i := range 500 {
		many = append(many, s.configMap(fmt.Sprint("many-", i), ""))
	}
	late, kept := s.configMap("late", ""), s.configMap("kept", "")
	large, unseen, orphaning := s.stack("large", refs(many...)...), s.stack("unseen", late.ref()), s.stack("orphaning", kept.ref())

	large.delete()
	s.awaitCaught(intercepted)
	s.sexton.Kill()
	intercepted.release <- false
	s.expectUntouched(many[:250]...)
	unseen.delete()
	orphaning.delete(metav1.DeletePropagationOrphan)
	s.awaitFinalizers(orphaning, s.finalizer()) // The orphan finalizer has gone, so nothing on it shows how it was deleted.
	orphaning.patch("{metadata: {labels: {edited: since}}}")

	s.restart(s.sexton)
	s.awaitGone(large, unseen, orphaning)
	s.awaitGone(append(many, late)...)
	s.expectUntouched(kept)
	s.awaitStory("finalize large done InventoryGone", "finalize unseen done InventoryGone", "finalize orphaning done InventoryKept")
	if recorded := strings.Count(strings.Join(s.story(), "\n"), "delete many done"); recorded != len(many) {
		t.Errorf("the ledger has %d of the deletes", recorded)
	}
	if sent := deletes.Load(); sent > 502 {
		t.Errorf("501 objects and one lost request took %d deletes", sent)
	}
}

func TestAnInventoryThatGrowsIsReadAgain(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var armed atomic.Bool
	intercepted := s.runIntercepting(func(r *http.Request) bool { return armed.Load() && r.Method == http.MethodPatch && s.isChange(r) })
	s.finalizerRule("")
	first := s.configMap("first", "")
	stack := s.stack("stack", first.ref())
	armed.Store(true)
	stack.delete()
	s.awaitCaught(intercepted) // This request would remove the finalizer.
	nextSecond(s.configMap("clock", ""))
	added, nameless := s.configMap("added", ""), s.configMap("nameless", "")
	stack.patch("{" + inventory(first.ref(), added.ref(), "{apiVersion: v1, kind: ConfigMap, name: nameless}") + "}")
	intercepted.release <- false
	s.awaitGone(stack)
	if added.now() != nil {
		t.Error("the owner went before what was added to its inventory")
	}
	s.expectUntouched(nameless)
}

func TestAnObjectThatChangesBeforeItsDeleteIsJudgedAgain(t *testing.T) {
	ownsCluster(t)
	for name, meddle := range map[string]func(*scene, thing) thing{
		"recreated": func(s *scene, listed thing) thing {
			listed.delete()
			return s.configMap("listed", "")
		},
		"protected": func(_ *scene, listed thing) thing {
			listed.patch("{metadata: {annotations: {sexton.dev/protect: 'true'}}}")
			return listed
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			intercepted := s.runIntercepting(func(r *http.Request) bool { return r.Method == http.MethodDelete })
			s.finalizerRule("")
			listed := s.configMap("listed", "")
			stack := s.stack("stack", listed.ref())
			stack.delete()
			s.awaitCaught(intercepted)
			survivor := meddle(s, listed)
			intercepted.release <- false
			s.awaitGone(stack)
			s.expectUntouched(survivor)
		})
	}
}

func TestAnEntryWhoseReplyWasLostIsDoneAlthoughAnotherHoldsTheOwner(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	deletes := func(r *http.Request, name string) bool {
		return r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/"+name)
	}
	intercepted, loseReply := s.intercept(func(r *http.Request) bool { return deletes(r, "lost") })
	intercepted.release <- true
	var refusals atomic.Int32
	s.run(s.proxy(s.lab.Cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if deletes(r, "refused") && refusals.Add(1) == 1 {
			http.Error(w, "not yet", http.StatusForbidden)
			return
		}
		loseReply(w, r, apiServer)
	}), "--retry-delay", "20ms")
	s.finalizerRule("")
	stack := s.stack("stack", refs(s.configMap("lost", ""), s.configMap("refused", ""))...)

	stack.delete()
	s.awaitGone(stack)
	s.expectStory("addFinalizer stack done FinalizerAdded", "delete refused waiting Forbidden", "delete lost waiting ClusterUnavailable",
		"finalize stack waiting Forbidden", "delete refused done OwnerDeleted", "delete lost done AlreadyGone",
		"finalize stack done InventoryGone")
}

func TestAnEntryWhoseReplyWasLostIsDoneAlthoughItsCommandIsWithdrawn(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	intercepted := s.runIntercepting(func(r *http.Request) bool { return r.Method == http.MethodDelete })
	s.finalizerRule("")
	kept := s.configMap("kept", "")
	stack := s.stack("stack", refs(kept, s.configMap("lost", ""))...)

	stack.delete()
	s.awaitCaught(intercepted)
	s.cli(0, "", "pause")
	s.awaitStory("finalize stack held Paused")
	intercepted.release <- true
	s.awaitStory("delete lost waiting ClusterUnavailable", "delete lost done AlreadyGone")
	s.expectUntouched(kept)
	s.expectUndoable("lost")
	s.cli(0, "", "resume")
	s.awaitGone(stack, kept)
}

func TestNoInventoryReleasesAndAMalformedOneHolds(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	empty := s.create("Stack", "empty", "", "")
	kept := s.configMap("kept", "")
	orphaning, protected := s.stack("orphaning", kept.ref()), s.stack("protected", kept.ref())
	protected.patch("{metadata: {annotations: {sexton.dev/protect: 'true'}}}")
	s.awaitFinalizers(empty, s.finalizer())
	empty.delete()
	orphaning.delete(metav1.DeletePropagationOrphan)
	protected.delete()
	s.awaitGone(empty, orphaning, protected)
	s.awaitStory("finalize empty done NoInventory", "finalize orphaning done InventoryKept", "finalize protected done InventoryKept")

	// A parent that is deleted in the foreground waits for the owner.
	parent := s.configMap("parent", "")
	child := s.create("Stack", "child", "finalizers: ["+s.finalizer()+"], ownerReferences: ["+parent.ref("blockOwnerDeletion: true")+"]",
		inventory(parent.ref()))
	child.delete()
	s.awaitGone(child, parent)

	good := s.configMap("good", "")
	var stacks []thing
	for status, message := range map[string]string{
		"status: {objects: oops}":                                      ".status.objects is a string, not a list",
		"status: {objects: [{reference: " + kept.ref() + "}]}":         ".status.objects[*].ref is missing in item 1",
		inventory(good.ref(), "{apiVersion: v1, kind: ConfigMap}"):     "entry 2 of .status.objects[*].ref has no name",
		inventory("{apiVersion: v1, kind: configmaps, name: kept}"):    "the kind is spelled ConfigMap",
		inventory("{apiVersion: v1, kind: Deployment, name: web}"):     "the kind is spelled apps/v1 Deployment",
		inventory("{apiVersion: v1, kind: Pod, name: ../configmaps/}"): "which no object can have",
	} {
		stack := s.create("Stack", fmt.Sprint("bad", len(stacks)), "finalizers: ["+s.finalizer()+"]", status)
		stack.delete()
		s.awaitStuck(stack, "InvalidInventory", message)
		stacks = append(stacks, stack)
	}
	s.awaitGone(good)
	s.expectUntouched(kept)
	for _, stack := range stacks {
		stack.patch("{status: null}")
	}
	s.awaitGone(stacks...)

	s.stack("alive").patch("{status: {objects: 3}}")
	s.awaitEvent("alive", "Warning InvalidInventory")
}

func TestHeldRulesAddNoFinalizerAndADeletedRuleLeavesNone(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	settings := s.configMap("settings", "")
	stack := s.create("Stack", "stack", "finalizers: [example.com/keep]", inventory(settings.ref()))
	s.finalizerRule("mode: DryRun")
	s.awaitStory("addFinalizer stack dryRun DryRun")
	s.finalizerRule("suspend: true")
	s.awaitStory("addFinalizer stack held RuleSuspended")
	s.finalizerRule("addFinalizer: false")
	s.awaitIdle()
	s.expectWrites()

	s.finalizerRule("")
	s.awaitFinalizers(stack, "example.com/keep", s.finalizer())
	dying := s.stack("dying", settings.ref())
	s.finalizerRule("mode: DryRun")
	dying.delete()
	s.awaitStuck(dying, "DryRun", "would delete ConfigMap settings and remove the finalizer")

	s.sexton.Kill()
	s.kubectl("", "delete", "finalizerrule", s.ns)
	s.restart(s.sexton)
	s.awaitFinalizers(stack, "example.com/keep")
	s.awaitGone(dying)
	s.expectUntouched(settings)
	s.awaitOutput("RuleRemoved", "log", "--rule", s.ns)
}

func TestFinalizersRemoveNeedsOnlyAKubeconfig(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	both := "finalizers: [example.com/keep, " + s.finalizer() + "]"
	settings := s.configMap("settings", "")
	dying := s.create("Stack", "dying", "finalizers: ["+s.finalizer()+"]", inventory(settings.ref()))
	dying.delete()
	rest := []thing{
		s.configMap("protected", both+", annotations: {sexton.dev/protect: 'true'}"),
		s.pod("pod", both),
		s.create("Fleet", s.ns, both, ""),
	}
	remove := func(status int, want string, args ...string) {
		t.Helper()
		env := []string{"KUBECONFIG=" + s.cluster.Kubeconfig}
		s.expect(s.lab.Binary.Run(t.Context(), env, append([]string{"finalizers", "remove"}, args...)...), status, want)
	}
	remove(2, "either KIND/NAME or --all", s.finalizer())
	remove(2, "Kubernetes' own", "kubernetes.io/pvc-protection", "--all")
	remove(2, "no kind called", s.finalizer(), "stak/dying")
	remove(2, "must not be empty", s.finalizer(), "--all", "-n", "")
	remove(1, "there is no Stack default/dying", s.finalizer(), "stack/dying")
	remove(1, "is annotated sexton.dev/protect", "example.com/keep", "cm/protected", "-n", s.ns)
	remove(0, "Stack "+s.ns+"/dying … Fleet "+s.ns+" … dryRun", s.finalizer(), "--all", "--dry-run")
	s.expectWrites()

	remove(0, `"name":"dying","finalizer":"`+s.finalizer()+`","result":"done"`,
		s.finalizer(), "stacks.example.com/dying", "-n", s.ns, "-o", "json")
	s.awaitGone(dying)
	remove(0, "Pod "+s.ns+"/pod", s.finalizer(), "--all", "-n", s.ns)
	s.awaitFinalizers(rest[2], "example.com/keep", s.finalizer())
	remove(0, "Fleet "+s.ns, s.finalizer(), "--all")
	for _, object := range rest {
		s.awaitFinalizers(object, "example.com/keep")
	}
	remove(0, "Nothing to remove", s.finalizer(), "--all")
	s.expectUntouched(settings)
	rest[2].patch("{metadata: {finalizers: null}}")
	rest[2].delete()
}

func TestTheTemplateInstancePresetReadsOpenShiftsFormats(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	preset := s.cli(0, "mode: DryRun", "preset", "templateinstance").Stdout
	s.awaitOutput(s.applyRule(strings.Replace(preset, "  mode: DryRun", "  mode: Enforce", 1)), "status", "-o", "json")
	instance := s.create("TemplateInstance", "instance", "finalizers: [template.openshift.io/finalizer]", "")
	label := "labels: {template.openshift.io/template-instance-owner: " + string(instance.GetUID()) + "}"
	secrets := []thing{s.create("Secret", "here", label, ""), s.create("Secret", "there", label+", namespace: "+s.neighbour("other"), "")}
	instance.patch("{"+inventory(refs(secrets...)...)+"}", "status")
	instance.delete()
	s.awaitGone(append(secrets, instance)...)
}

func TestASecondDeleteThatOrphansIsFoundAfterARestart(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	kept := s.configMap("kept", "")
	stack := s.stack("stack", kept.ref())
	s.finalizerRule("suspend: true")
	stack.delete()
	s.awaitStuck(stack, "RuleSuspended", "would delete ConfigMap kept")
	s.sexton.Kill()
	stack.delete(metav1.DeletePropagationOrphan)
	s.awaitFinalizers(stack, s.finalizer())
	s.restart(s.sexton)
	s.finalizerRule("suspend: false")
	s.awaitGone(stack)
	s.expectUntouched(kept)
}

func TestAnEntryThatHangsDoesNotKeepAnotherFromItsRetry(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var refusals atomic.Int32
	s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		switch {
		case r.Method != http.MethodDelete || strings.HasSuffix(r.URL.Path, "/refused") && refusals.Add(1) > 1:
			apiServer.ServeHTTP(w, r)
		case strings.HasSuffix(r.URL.Path, "/hanging") && refusals.Load() > 0:
			select {
			case <-time.After(5100 * time.Millisecond): // This is longer than an attempt's share of time.
			case <-t.Context().Done():
			}
			fallthrough
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	s.finalizerRule("")
	refused, hanging := s.configMap("refused", ""), s.configMap("hanging", "")
	stack := s.stack("stack", refused.ref(), hanging.ref())
	stack.delete()
	s.awaitGone(refused)
	s.awaitStuck(stack, "ClusterUnavailable", "held by ConfigMap "+s.ns+"/hanging")
}

func TestAFormerFinalizerStandsInUntilTheOwnerHasTheNewOne(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	settings := s.configMap("settings", "")
	dying, alive := s.stack("dying", settings.ref()), s.stack("alive")
	s.finalizerRule("suspend: true")
	dying.delete()
	s.awaitStuck(dying, "RuleSuspended", "would delete")
	s.finalizerRule("suspend: false, finalizer: example.com/new")
	s.awaitGone(dying, settings)
	s.awaitFinalizers(alive, "example.com/new")
	s.awaitIdle()
	s.kubectl("", "delete", "finalizerrule", s.ns)
	s.awaitOutput("the finalizer example.com/new stays", "log")
	s.awaitFinalizers(alive, "example.com/new")
}
