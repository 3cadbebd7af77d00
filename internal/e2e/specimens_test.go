package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// This file makes the objects that are listed in testdata/cleanup, and chores_test.go judges what becomes of them.

// specimen is a target of a CleanupRule, a decoy, or an object that one of those needs.
type specimen struct {
	// Make is "KIND NAME" or "KIND NAMESPACE/NAME". The namespace is by default named after the rule. Find is the same
	// for an object that something else makes.
	Make, Find string
	// Goes marks a target, and Stays gives the reason for which a decoy is kept. Says is a part of that message. For a
	// decoy that is InUse or Mentioned, the message must by default name By.
	Goes        bool
	Stays, Says string
	// By is made first, by default with the same name. With Owned it is this object's controller.
	By    *specimen
	Owned bool

	// These are laid over the least that the kind needs: see blanks. Pod is the spec of a pod or of a template, and
	// Fields are at the top of the object.
	Metadata, Spec, Pod, Fields map[string]any
	// Runs is the phase that the node takes its pods to. Without it they are never scheduled.
	Runs string
	// Status is written to the subresource.
	Status map[string]any
	// Once is a phase or a condition that it reaches before the rule is applied.
	Once string
	// Then is a patch for when its controller has seen it, and Churn one that is sent all the time, with a count for %d.
	Then  map[string]any
	Churn string

	object   rig.Object
	resource string
}

// blanks holds the least that an object of each kind needs. No workload but a Job gets a pod unless it asks for one.
var blanks = map[string]string{
	"Pod":         "$TEMPLATE",
	"Deployment":  "{spec: {replicas: 0, selector: {matchLabels: {app: $NAME}}, template: $TEMPLATE}}",
	"StatefulSet": "{spec: {replicas: 0, selector: {matchLabels: {app: $NAME}}, template: $TEMPLATE}}",
	"DaemonSet":   "{spec: {selector: {matchLabels: {app: $NAME}}, template: $TEMPLATE}}",
	"Job":         "{spec: {template: $TEMPLATE}}",
	"CronJob":     "{spec: {schedule: '@yearly', suspend: true, jobTemplate: {spec: {template: $TEMPLATE}}}}",
	"Service":     "{spec: {selector: {app: $NAME}, ports: [{port: 80}]}}",
	"PersistentVolume": "{spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, storageClassName: $NAME, " +
		"csi: {driver: example.com, volumeHandle: $NAME}}}",
	"PersistentVolumeClaim": "{spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}, storageClassName: $NAME}}",
}

// readSpecimens returns those of a file by the name of their rule. $NOW stands for the present time.
func (s *scene) readSpecimens(file string) (byRule map[string][]*specimen) {
	s.Helper()
	text, err := os.ReadFile("testdata/cleanup/" + file)
	s.must(err)
	now := `"` + time.Now().UTC().Format(metav1.RFC3339Micro) + `"`
	s.must(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(string(text), "$NOW", now)), &byRule))
	return byRule
}

// specimenMaker makes specimens without kubectl, which would be started hundreds of times.
type specimenMaker struct {
	*scene
	resources  map[string]metav1.APIResource
	namespaces map[string]bool
}

func (s *scene) newSpecimenMaker() *specimenMaker {
	s.Helper()
	m := &specimenMaker{scene: s, resources: map[string]metav1.APIResource{}, namespaces: map[string]bool{}}
	m.namespaces[s.ns], m.namespaces[metav1.NamespaceSystem] = true, true
	served, err := s.cluster.Client.Discovery().ServerPreferredResources()
	s.must(err)
	for _, list := range served {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		s.must(err)
		for _, resource := range list.APIResources {
			resource.Group, resource.Version = version.Group, version.Version
			m.resources[resource.Kind] = resource
		}
	}
	return m
}

// add makes or finds a specimen and those that it needs, and returns them all.
func (m *specimenMaker) add(one *specimen, namespace, name string) (all []*specimen) {
	m.Helper()
	kind, place, _ := strings.Cut(cmp.Or(one.Make, one.Find), " ")
	home := namespace
	if before, after, isElsewhere := strings.Cut(place, "/"); isElsewhere {
		home, place = before, after
	}
	name = cmp.Or(place, name)
	resource, isServed := m.resources[kind]
	if !isServed {
		m.Fatalf("the cluster has no kind %q", kind)
	}
	version := schema.GroupVersion{Group: resource.Group, Version: resource.Version}
	if !resource.Namespaced {
		home = ""
	}
	one.resource = resource.Name
	one.object = rig.Object{APIVersion: version.String(), Kind: kind, Name: name}
	one.object.Client = m.cluster.Dynamic.Resource(version.WithResource(resource.Name)).Namespace(home)

	if one.By != nil {
		all = m.add(one.By, namespace, name)
	}
	m.needNamespace(home)
	m.obtain(one)
	one.object.UID = string(one.object.Made.GetUID())
	if one.Status != nil {
		m.must(one.object.Patch(m.Context(), m.asJSON(map[string]any{"status": one.Status}), "status"))
	}
	return append(all, one)
}

func (m *specimenMaker) needNamespace(name string) {
	m.Helper()
	if name != "" && !m.namespaces[name] {
		m.must(rig.CreateNamespace(m.Context(), m.cluster.Client, name))
		m.namespaces[name] = true
	}
}

func (m *specimenMaker) obtain(one *specimen) {
	m.Helper()
	object := &one.object
	isNamespace := object.Kind == "Namespace"
	if one.Make != "" && isNamespace { // It may have been made for what is in it.
		m.needNamespace(object.Name)
	}
	if one.Make == "" || isNamespace {
		m.eventually(func() (err error) {
			object.Made, err = object.Client.Get(m.Context(), object.Name, metav1.GetOptions{})
			return err
		})
		return
	}
	made, err := object.Client.Create(m.Context(), m.manifest(one), metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		m.Fatalf("making %s %s: %v", object.Kind, object.Name, err)
	}
	object.Made = made
}

func (m *specimenMaker) manifest(one *specimen) *unstructured.Unstructured {
	m.Helper()
	kind, name := one.object.Kind, one.object.Name
	blank := strings.NewReplacer("$NAME", name, "$TEMPLATE", m.asJSON(m.template(one))).Replace(cmp.Or(blanks[kind], "{}"))
	content := m.fromYAML(blank)
	maps.Copy(content, m.fromYAML(fmt.Sprintf("{apiVersion: %s, kind: %s}", one.object.APIVersion, kind)))
	maps.Copy(content, one.Fields)
	layOver(content, "metadata", map[string]any{"name": name})
	layOver(content, "metadata", one.Metadata)
	layOver(content, "spec", one.Spec)
	if one.Owned {
		layOver(content, "metadata", m.fromYAML("ownerReferences: ["+one.By.object.Ref("controller: true")+"]"))
	}
	return &unstructured.Unstructured{Object: content}
}

func (m *specimenMaker) template(one *specimen) map[string]any {
	m.Helper()
	template := m.fromYAML(fmt.Sprintf("{metadata: {labels: {app: %s}}, %s}", one.object.Name, idlePod))
	if one.Runs != "" {
		template["spec"] = m.fromYAML(fmt.Sprintf("containers: [{name: app, image: %q}]", m.image))
		layOver(template, "metadata", map[string]any{"annotations": map[string]any{sandbox.PhaseAnnotation: one.Runs}})
	}
	if strings.HasSuffix(one.object.Kind, "Job") {
		layOver(template, "spec", map[string]any{"restartPolicy": "Never"})
	}
	if one.object.Kind == "DaemonSet" {
		layOver(template, "spec", m.fromYAML("nodeSelector: {pool: none}"))
	}
	layOver(template, "spec", one.Pod)
	return template
}

// layOver copies members into the mapping that an object has under a key.
func layOver(object map[string]any, key string, members map[string]any) {
	if members == nil {
		return
	}
	if object[key] == nil {
		object[key] = map[string]any{}
	}
	maps.Copy(object[key].(map[string]any), members)
}

// ripen waits until Kubernetes' controllers have done their part.
func (m *specimenMaker) ripen(one *specimen) {
	m.Helper()
	if one.Then != nil {
		m.awaitSpecimen(one, "seen by its controller", isObserved)
		m.must(one.object.Patch(m.Context(), m.asJSON(one.Then)))
		m.awaitSpecimen(one, "seen by its controller again", isObserved)
	}
	if one.Once != "" {
		m.awaitSpecimen(one, one.Once, func(object *unstructured.Unstructured) bool { return hasReached(object, one.Once) })
	}
}

func (m *specimenMaker) awaitSpecimen(one *specimen, what string, is func(*unstructured.Unstructured) bool) {
	m.Helper()
	m.eventually(func() error {
		object, err := one.object.Client.Get(m.Context(), one.object.Name, metav1.GetOptions{})
		if err == nil && !is(object) {
			return fmt.Errorf("%s is not %s: %v", one, what, object.Object["status"])
		}
		return err
	})
}

func isObserved(object *unstructured.Unstructured) bool {
	observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	return observed == object.GetGeneration()
}

func hasReached(object *unstructured.Unstructured, state string) bool {
	phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
	reached, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	return phase == state || slices.ContainsFunc(reached, func(item any) bool {
		condition := item.(map[string]any)
		return condition["type"] == state && condition["status"] == "True"
	})
}

// home returns the namespace that a rule has to cover, or "" for a cluster-scoped object.
func (one *specimen) home() string {
	if one.object.Kind == "Namespace" {
		return one.object.Name
	}
	return one.object.Made.GetNamespace()
}

// String names it as Sexton's messages do.
func (one *specimen) String() string {
	return one.object.Kind + " " + strings.TrimPrefix(one.object.Made.GetNamespace()+"/"+one.object.Name, "/")
}

func (s *scene) fromYAML(text string) (content map[string]any) {
	s.Helper()
	s.must(yaml.Unmarshal([]byte(text), &content))
	return content
}

func (s *scene) asJSON(value any) string {
	s.Helper()
	text, err := json.Marshal(value)
	s.must(err)
	return string(text)
}
