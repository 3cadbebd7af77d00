package e2e_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const (
	overdueMark = "annotations: {sexton.dev/expires: '2020-01-01'}"
	protectMark = "annotations: {sexton.dev/protect: 'true'}"
	jobPod      = "spec: {restartPolicy: Never, containers: [{name: app, image: app}]}"
	claimSpec   = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}"
)

// setWithClaim makes a StatefulSet, and waits for its pod. It gives that and its claim the label tier=data.
func (s *scene) setWithClaim(name, template, metadata string) thing {
	s.Helper()
	labels := "{tier: data, app: " + name + "}"
	set := s.create("apps/v1/StatefulSet", name, "labels: "+labels+", "+metadata, fmt.Sprintf(
		"spec: {selector: {matchLabels: %s}, template: {metadata: {labels: %[1]s}, %s}, "+
			"volumeClaimTemplates: [{metadata: {name: %s}, %s}]}",
		labels, idlePod, template, claimSpec))
	s.kubectl("", "wait", "pod/"+name+"-0", "--for", "create")
	return set
}

// expectNoWriteTo demands that Sexton has not tried to change an object whose name has one of these parts.
func (s *scene) expectNoWriteTo(parts ...string) {
	s.Helper()
	for _, write := range s.changes() {
		if slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(write.Name, part) }) {
			s.Errorf("Sexton wrote %+v", write)
		}
	}
}

func (s *scene) planOf(status int, want, kind, spec string) {
	s.Helper()
	file := s.TempDir() + "/rule.yaml"
	s.must(os.WriteFile(file, []byte(ruleYAML(kind, s.ns, spec)), 0o600))
	s.cli(status, want, "plan", "-f", file)
}

func TestAParentThatIsKeptKeepsItsChildren(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.setWithClaim("db", "data", protectMark)
	s.setWithClaim("archive", "tape", "annotations: {sexton.dev/ttl: forever}")
	s.setWithClaim("lease", "rent", "annotations: {sexton.dev/ttl: 30d}")
	plain := s.setWithClaim("plain", "disk", "")
	const data = "labels: {tier: data}"
	s.create("PersistentVolumeClaim", "data-db-7", data, claimSpec)
	s.create("PersistentVolumeClaim", "mounted", data, claimSpec)
	s.create("Pod", "user", "", "spec: {schedulerName: none, containers: [{name: app, image: app}], "+
		"volumes: [{name: v, persistentVolumeClaim: {claimName: mounted}}]}")
	widget := s.create("Widget", "widget", protectMark, "")
	child := s.configMap("child", data+", ownerReferences: ["+widget.ref()+"]")
	s.create("batch/v1/CronJob", "nightly", data,
		"spec: {schedule: '@yearly', jobTemplate: {spec: {template: {metadata: {"+protectMark+"}, "+jobPod+"}}}}")
	s.create("batch/v1/Job", "later", data, "spec: {suspend: true, template: {metadata: {labels: {sexton.dev/ttl: forever}}, "+jobPod+"}}")
	const rule = "{mode: Enforce, ttl: 1s, selector: {matchLabels: {tier: data}}, kinds: [{apiVersion: apps/v1, kind: StatefulSet}, " +
		"{apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: PersistentVolumeClaim}, {apiVersion: v1, kind: ConfigMap}, " +
		"{apiVersion: apps/v1, kind: ControllerRevision}, {apiVersion: batch/v1, kind: CronJob}, {apiVersion: batch/v1, kind: Job}]}"
	s.ruleOfKind("ExpiryRule", s.ns, rule)
	s.awaitGone(plain)
	s.awaitStory("delete disk done Expired")
	s.expectNoWriteTo("db", "archive", "lease", "mounted", "child")
	s.awaitStory("delete data skipped Protected", "delete tape skipped Protected",
		"delete mounted waiting InUse", "delete child waiting Protected",
		"delete nightly skipped Protected", "delete later waiting Protected")
	s.cli(0, "what it belongs to is kept: StatefulSet "+s.ns+"/db is annotated sexton.dev/protect", "why", "pvc/data-db-7", "-n", s.ns)
	s.cli(0, "sexton.dev/ttl of 30d on its parent StatefulSet", "why", "pod/lease-0", "-n", s.ns)
	s.planOf(0, "Widget "+s.ns+"/widget is annotated … deletes, and covers every namespace", "ExpiryRule", rule)
	s.expectNoWriteTo("db", "archive", "lease", "mounted", "child")

	s.deploy(rig.App{Name: "worker", Kind: "Pod", Refresh: "evict", Edit: func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
		meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(widget, widget.GroupVersionKind())}
	}})
	s.announce("v2", nil)
	s.awaitStory("evict worker waiting Protected")

	widget.patch("{metadata: {annotations: null}}")
	s.kubectl("", "annotate", "statefulset/archive", "sexton.dev/ttl-")
	s.awaitGone(child)
	s.awaitStory("delete tape done Expired")
}

func TestALabelKeepsAndNeverCausesAWrite(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	kept := []thing{
		s.configMap("protect", overdueMark+", labels: {sexton.dev/protect: 'true'}"),
		s.configMap("forever", overdueMark+", labels: {sexton.dev/ttl: forever}"),
		s.configMap("later", overdueMark+", labels: {sexton.dev/expires: '2099-01-01'}"),
		s.configMap("sooner", "labels: {sexton.dev/expires: '2020-01-01'}"),
	}
	for i, mark := range []string{
		"label sexton.dev/protect=true", "label sexton.dev/ttl=forever", "annotate sexton.dev/ttl=forever", "label sexton.dev/paused=true",
	} {
		namespace := s.neighbour(fmt.Sprint(i))
		verb, pair, _ := strings.Cut(mark, " ")
		s.kubectl("", verb, "namespace", namespace, pair)
		kept = append(kept, s.configMap("inside", overdueMark+", namespace: "+namespace))
	}
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Enforce, namespaces: ['"+s.ns+"*'], kinds: [{apiVersion: v1, kind: ConfigMap}]}")
	s.awaitGone(s.configMap("due", overdueMark))
	s.awaitIdle()
	s.expectUntouched(kept...)
	s.cli(0, "is labelled sexton.dev/protect … is labelled sexton.dev/ttl=forever … is labelled sexton.dev/paused", "log")

	s.rule("")
	s.deployAll(rig.App{Name: "web"}, rig.App{Name: "never", Edit: func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) {
		meta.Labels = map[string]string{"sexton.dev/refresh": "never"}
	}}, rig.App{Name: "template", Edit: func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		template.Labels["sexton.dev/protect"] = "true"
	}})
	s.announce("v2", nil)
	s.awaitStory("refresh web done Refreshed", "refresh template skipped Protected")
	s.expectWrites("delete due", "patch web")
}

func TestAMisspeltKeyKeepsAndIsNamed(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	typo := s.configMap("typo", "annotations: {sexton.dev/ttl: 1s, sexton.dev/protected: 'true'}")
	prefix := s.configMap("prefix", overdueMark+", labels: {sexton.io/protect: 'true'}")
	selected := s.configMap("selected", "annotations: {sexton.dev/ttl: 2s}, labels: {sexton.dev/tier: preview, tekton.dev/task: build}")
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Enforce, namespaces: ["+s.ns+"], kinds: [{apiVersion: v1, kind: ConfigMap}], "+
		"selector: {matchExpressions: [{key: sexton.dev/tier, operator: NotIn, values: [production]}]}}")
	s.awaitGone(selected)
	s.expectUntouched(typo, prefix)
	s.awaitEvent("typo", "Warning InvalidAnnotation")
	s.cli(0, "annotated sexton.dev/protected, which Sexton does not know (did you mean sexton.dev/protect?)", "why", "cm/typo", "-n", s.ns)

	s.create("Deployment", "web", "annotations: {sexton.dev/relaod: 'true'}", specs["Deployment"])
	const named = "sexton.dev/relaod, which Sexton does not know (did you mean sexton.dev/reload?)"
	s.awaitEvent("web", "Warning InvalidAnnotation")
	s.cli(0, named, "why", "deploy/web", "-n", s.ns)
	s.cli(0, named, "doctor")
	s.expectUntouched(typo, prefix)
}

func TestADeleteThatWouldTakeWhatIsProtectedAlongIsHeld(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	relics := rig.CRD{Group: s.ns + ".example.com", Kind: "Relic"}
	s.install(relics)
	s.create(relics.Group+"/v1/Relic", "relic", protectMark, "")
	s.kubectl("", "annotate", "crd", relics.Name(), "sexton.dev/expires=2020-01-01")
	s.run(s.userWith("sexton", "get,list,watch "+readKinds+","+ruleKinds+",configmaps,pvc,pv,widgets,crds,"+relics.Name(),
		"delete namespaces,deployments,widgets,configmaps,crds", "create,patch events"))
	full, empty := s.create("Namespace", s.ns+"-full", overdueMark, ""), s.create("Namespace", s.ns+"-empty", overdueMark, "")
	s.configMap("precious", protectMark+", namespace: "+full.GetName())
	s.create("Widget", "report", "annotations: {sexton.dev/expires: '2099-01-01'}, namespace: "+full.GetName(), "")
	holder := s.configMap("holder", overdueMark+", namespace: "+full.GetName())
	claim := s.create("PersistentVolumeClaim", "data", "namespace: "+full.GetName()+", ownerReferences: ["+holder.ref()+"]", claimSpec)
	parent, maker := s.configMap("parent", overdueMark), s.create("Widget", "maker", overdueMark, "")
	s.configMap("dependent", protectMark+", ownerReferences: ["+parent.ref()+"]")
	s.create(relics.Group+"/v1/Relic", "made", protectMark+", ownerReferences: ["+maker.ref()+"]", "")
	s.kubectl(fmt.Sprintf("{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, %s}, spec: {accessModes: [ReadWriteOnce], "+
		"capacity: {storage: 1Mi}, persistentVolumeReclaimPolicy: Delete, csi: {driver: none, volumeHandle: disk}, claimRef: %s}}",
		protectMark, claim.ref("namespace: "+full.GetName())), "create", "-f", "-")
	widget := s.create("Widget", "widget", overdueMark, "")
	s.configMap("owned", protectMark+", ownerReferences: ["+widget.ref()+"]")
	web := s.deploy(rig.App{Name: "web"})
	s.kubectl("", "annotate", "pod", s.pods(web)[0].Name, "sexton.dev/protect=true")
	s.kubectl("", "annotate", "deployment/web", "sexton.dev/expires=2020-01-01")
	const rule = "{mode: Enforce, kinds: [{apiVersion: v1, kind: Namespace}, {apiVersion: apps/v1, kind: Deployment}, " +
		"{apiVersion: v1, kind: ConfigMap}, " +
		"{apiVersion: example.com/v1, kind: Widget}, {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}]}"
	s.ruleOfKind("ExpiryRule", s.ns, rule)
	anchor := s.create("ConfigMap", "gone-anchor", "labels: {shipper-release: gone}", "data: {InstallationTargetUID: former}")
	s.configMap("installed", protectMark+", ownerReferences: ["+anchor.ref()+"]")
	s.anchorRule("owner: {apiVersion: example.com/v1, kind: Widget, nameLabel: shipper-release}")
	s.awaitValue("whether the empty namespace goes", "true", func() string { return fmt.Sprint(isGoing(empty)) })
	s.awaitValue("what is held", "8", func() string {
		s.expectUntouched(full, widget, holder, parent, maker)
		return fmt.Sprint(len(slices.DeleteFunc(s.entries("queue"), func(entry rig.Entry) bool { return entry.Result != "held" })))
	})
	s.awaitStory("delete widget held ProtectedContents", "delete web held ProtectedContents", "delete gone held ProtectedContents")
	s.awaitOutput("ConfigMap "+full.GetName()+"/precious is annotated sexton.dev/protect; PersistentVolume disk is", "queue")
	s.awaitOutput("/report expires only at 2099-01-01", "queue")
	s.planOf(0, "ProtectedContents … With Namespace "+full.GetName()+" would go: PersistentVolumeClaim (1: data … "+
		"may not list … secrets", "ExpiryRule", rule)
	s.cli(1, "cannot see whether a delete takes protected objects of these kinds along … secrets", "doctor")
	s.expectUntouched(full, widget)

	s.cli(0, "Approved 7 actions", "approve", "--rule", "ExpiryRule/"+s.ns)
	s.cli(0, "Approved 1 action", "approve", "--rule", "AnchorRule/"+s.ns)
	s.awaitGone(widget, anchor)
	s.awaitValue("whether the namespace goes", "true", func() string { return fmt.Sprint(isGoing(full)) })
}

func TestARuleWithAFieldThatHasNoValueIsNotReady(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	old := s.configMap("old", overdueMark+", labels: {tier: preview}")
	const rest = "mode: Enforce, kinds: [{apiVersion: v1, kind: ConfigMap}]}"
	rule := "expiryrule/" + s.ns
	for spec, field := range map[string]string{
		"namespaces: null": "spec.namespaces",
		"namespaces: [" + s.ns + "], selector: {matchLabels: {tier: preview, app: null}}": "spec.selector.matchLabels.app",
	} {
		s.ruleOfKind("ExpiryRule", s.ns, "{"+spec+", "+rest)
		s.awaitIdle()
		s.expectUntouched(old)
		s.awaitRuleStatus(rule, `{.status.conditions[?(@.type=="Ready")].message}`, field+": it has no value")
		s.planOf(1, field+": it has no value", "ExpiryRule", "{"+spec+", "+rest)
	}
	s.ruleOfKind("ExpiryRule", s.ns, "{namespaces: null, "+rest)
	s.kubectl("", "patch", rule, "--type", "merge", "-p", `{"spec": {"namespaces": ["`+s.ns+`"]}}`)
	s.awaitGone(old)
	s.ruleOfKind("ExpiryRule", s.ns, "{namespaces: ['*'], "+rest)
	s.awaitOutput("it deletes, and covers every namespace", "doctor")
}

func TestAnInventoryLeavesWhatIsAnothersOrProtected(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	first, second := s.stack("first"), s.stack("second")
	widget := s.create("Widget", "widget", protectMark, "")
	shared, own := s.configMap("shared", ""), s.configMap("own", "ownerReferences: ["+first.ref()+"]")
	kept := []thing{
		s.configMap("labelled", fmt.Sprintf("labels: {%s: %s}", ownerLabel, second.GetUID())), shared,
		s.configMap("referenced", "ownerReferences: ["+second.ref()+"]"), s.configMap("child", "ownerReferences: ["+widget.ref()+"]"),
	}
	namespace := s.create("Namespace", s.ns+"-own", fmt.Sprintf("labels: {%s: %s}", ownerLabel, first.GetUID()), "")
	s.configMap("precious", protectMark+", namespace: "+namespace.GetName())
	first.patch("{" + inventory(refs(append(kept, own, widget, namespace)...)...) + "}")
	second.patch("{" + inventory(refs(kept[:2]...)...) + "}")
	first.delete()
	s.awaitGone(own)
	s.awaitValue("the first entry", "true", func() string {
		return fmt.Sprint(slices.ContainsFunc(s.story(), func(line string) bool { return strings.HasPrefix(line, "delete labelled") }))
	})
	s.expectUntouched(append(kept, widget, namespace)...)
	s.awaitStory("delete labelled skipped NotOwned", "delete shared skipped NotOwned", "delete referenced skipped NotOwned",
		"delete child skipped Protected")
	s.awaitStuck(first, "ProtectedContents", "/precious is annotated sexton.dev/protect")
	s.awaitOutput("Approved 1 action", "approve", "--rule", s.ns)
	s.awaitValue("whether the namespace goes", "true", func() string { return fmt.Sprint(isGoing(namespace)) })
	second.delete()
	s.awaitGone(kept[:2]...)
}

func TestAnInventorysRunningPodsAreEvictedOneAtATime(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	web := s.deploy(rig.App{Name: "web", Replicas: 2})
	s.budget(web)
	settings := s.configMap("settings", "")
	listed := []string{settings.ref()}
	for _, pod := range s.pods(web) {
		listed = append(listed, fmt.Sprintf("{apiVersion: v1, kind: Pod, name: %s, uid: %s}", pod.Name, pod.UID))
	}
	stack := s.stack("stack", listed...)
	stack.delete()
	s.awaitGone(settings)
	s.expectWrites("patch stack", "delete settings")
	s.awaitStuck(stack, "DisruptionBudget", "held by Pod")
	s.kubectl("", "delete", "pdb", "web")
	s.awaitGone(stack)
	s.expectWrites("patch stack", "delete settings", "evict web", "evict web", "patch stack")
}

func TestACurrentIDThatNothingEverCarriedReapsNothingUnasked(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	source := s.create("ConfigMap", "instance", "", "data: {id: one}")
	live := s.stamped("Service", "live", "one")
	s.ruleOfKind("ReapRule", s.ns, fmt.Sprintf("{mode: Enforce, grace: 0s, namespaces: [%s], "+
		"selector: {matchLabels: {executorType: poolmgr}}, instance: {key: executorInstanceId, spareNewer: true, "+
		"current: {configMapKeyRef: {namespace: %[1]s, name: instance, key: id}}}}", s.ns))
	s.awaitRuleStatus("reaprule/"+s.ns, readiness, "True")
	source.patch("{data: {id: tow}}")
	s.awaitValue("the ledger", "delete live held UnknownOrder", func() string {
		s.expectUntouched(live)
		return strings.Join(s.story(), "\n")
	})
	source.patch("{data: {id: two}}")
	s.stamped("Service", "next", "two")
	s.awaitGone(live)
}

// isGoing reports whether an object is gone or being deleted.
func isGoing(t thing) bool {
	now := t.now()
	return now == nil || now.GetDeletionTimestamp() != nil
}
