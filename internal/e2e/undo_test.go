package e2e_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// deleteOf returns the ledger's entry for the delete of an object.
func (s *scene) deleteOf(t thing) (entry rig.Entry) {
	s.Helper()
	s.eventually(func() error {
		entries := s.entries("log", "-n", s.ns)
		i := slices.IndexFunc(entries, func(e rig.Entry) bool {
			return e.Target.UID == string(t.GetUID()) && e.Action == "delete" && e.Result == "done"
		})
		if i < 0 {
			return fmt.Errorf("the ledger has no delete of %s", t.GetName())
		}
		entry = entries[i]
		return nil
	})
	return entry
}

func TestReapedObjectsComeBackWithUndoAndStay(t *testing.T) {
	ownsCluster(t)
	s := running(t, "--nats-listen", "127.0.0.1:0")
	const stamps = "labels: {executorType: poolmgr, executorInstanceId: old}"
	alive, dead := s.configMap("alive", ""), s.configMap("dead", "")
	web := s.deploy(rig.App{Name: "web", Edit: func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		template.Labels["executorType"] = "poolmgr"
		template.Labels["executorInstanceId"] = "old"
		meta.Labels = template.Labels
	}})
	owner := s.create("Deployment", "owner", "", specs["Deployment"])
	service := s.create("Service", "service", stamps+", ownerReferences: ["+owner.ref("controller: true")+"]",
		"spec: {type: NodePort, ports: [{port: 80}]}")
	large := s.create("ConfigMap", "large", stamps+", ownerReferences: ["+alive.ref()+", "+dead.ref()+"]",
		"data: {ballast: '"+strings.Repeat("x", 1<<20)+"'}")
	secret := s.create("Secret", "secret", stamps, "stringData: {password: hunter2}")
	taken := s.create("ConfigMap", "taken", stamps, "")
	const reaped = "{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Service}, {apiVersion: v1, kind: ConfigMap}"
	s.reapRule("kinds: ["+reaped+", {apiVersion: v1, kind: Secret}]", "value: new")
	s.awaitGone(service, large, secret, taken)
	s.awaitStory("delete web done OldInstance")
	dead.delete()
	s.create("ConfigMap", "taken", "", "data: {someone: else}")
	s.restart(s.sexton)

	entries := s.entries("log", "-n", s.ns)
	deployment := entries[slices.IndexFunc(entries, func(e rig.Entry) bool { return e.Target.Kind == "Deployment" && e.Undoable })]
	s.cli(0, "kind: Deployment … would be brought back", "undo", deployment.ID, "--dry-run")
	s.cli(0, "brought back … garbage collector", "undo", deployment.ID)
	s.cli(0, "back already", "undo", deployment.ID) // A client whose answer was lost would repeat the call like this.
	s.cli(0, "chosen anew", "undo", s.deleteOf(service).ID)
	s.cli(0, "no longer owned by ConfigMap "+s.ns+"/dead", "undo", s.deleteOf(large).ID)
	s.cli(1, "never overwrites", "undo", s.deleteOf(taken).ID)
	s.cli(1, "Secrets are never copied", "undo", s.deleteOf(secret).ID)
	s.cli(1, "there is no copy", "undo", "*")

	// The rule grows to take in the Deployment's pods too.
	s.reapRule("kinds: ["+reaped+", {apiVersion: v1, kind: Pod}]", "value: new")
	s.awaitBuild("v1", web)
	s.awaitStory("restore web done Requested",
		"delete web skipped Restored", "delete service skipped Restored", "delete large skipped Restored")
	s.awaitIdle()
	got := s.kubectl("", "get", "configmap/large", "-o", "jsonpath={.metadata.ownerReferences[*].name}{.data.ballast}")
	if got != "alive"+strings.Repeat("x", 1<<20) {
		t.Errorf("it came back with %.20q, of %d bytes", got, len(got))
	}
	s.kubectl("", "get", "service/service")
	s.expectBuild("v1", web)

	copies, err := s.jetStream().Stream(t.Context(), "SEXTON_COPIES")
	s.must(err)
	encoded := []byte(base64.StdEncoding.EncodeToString([]byte("hunter2")))
	for sequence := range copies.CachedInfo().State.LastSeq {
		if message, err := copies.GetMsg(t.Context(), sequence+1); err == nil && bytes.Contains(message.Data, encoded) {
			t.Errorf("%s has the Secret", message.Subject)
		}
	}
}

func TestNothingIsDeletedUntilItsCopyIsStored(t *testing.T) {
	ownsCluster(t)
	s := running(t, "--nats-listen", "127.0.0.1:0")
	js := s.jetStream()
	copies, err := js.Stream(t.Context(), "SEXTON_COPIES")
	s.must(err)
	limit := func(bytes int32) {
		config := copies.CachedInfo().Config
		config.MaxMsgSize = bytes
		_, err := js.UpdateStream(t.Context(), config)
		s.must(err)
	}
	limit(10)
	old := s.stamped("Service", "old", "old")
	s.reapRule("", "value: new")
	s.awaitStory("delete old waiting CopyFailed")
	s.expectUntouched(old)
	limit(-1)
	s.cli(0, "brought back", "undo", s.deleteOf(old).ID)
}

func TestUndoBringsBackAnObjectWhoseDeleteFinishesMeanwhile(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	old := s.configMap("old", "finalizers: [example.com/slow], labels: {executorType: poolmgr, executorInstanceId: old}")
	var wasRefused atomic.Bool
	s.run(s.proxy(s.lab.Cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		// The original goes between the create that it is in the way of, and the read of what was in the way.
		if s.isChange(r) && r.Method == http.MethodPost {
			wasRefused.Store(true)
		} else if strings.HasSuffix(r.URL.Path, "/configmaps/old") && wasRefused.Swap(false) {
			old.patch("{metadata: {finalizers: null}}")
		}
		apiServer.ServeHTTP(w, r)
	}))
	s.reapRule(reapConfigMaps, "value: new")
	s.cli(0, "brought back", "undo", s.deleteOf(old).ID)
}

func TestUndoBringsBackAnInventoryAndANamespace(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.finalizerRule("")
	widget := s.create("Widget", "widget", "", "spec: {size: 3}")
	s.stack("stack", widget.ref()).delete()
	s.awaitGone(widget) // It is deleted in the foreground, and so outlasts its entry.
	s.cli(0, "brought back", "undo", s.deleteOf(widget).ID)
	if size := s.kubectl("", "get", "widget/widget", "-o", "jsonpath={.spec.size}"); size != "3" {
		t.Errorf("its size is %q", size)
	}

	preview := s.create("Namespace", s.ns+"-preview", "labels: {a: b, id: old}", "")
	s.ruleOfKind("ReapRule", s.ns, "{mode: Enforce, grace: 0s, namespaces: ["+s.ns+"-preview], "+
		"kinds: [{apiVersion: v1, kind: Namespace}], selector: {matchLabels: {a: b}}, instance: {key: id, current: {value: new}}}")
	s.awaitGone(preview)
	entries := s.entries("log", "--rule", "ReapRule/"+s.ns)
	s.cli(0, "its contents were not copied", "undo", entries[slices.IndexFunc(entries, func(e rig.Entry) bool { return e.Undoable })].ID)
	s.awaitOutput("Restored", "log", "--rule", "ReapRule/"+s.ns)
}
