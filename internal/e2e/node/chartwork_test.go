//go:build node && linux

package node_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

func (r *release) doEveryJob() {
	r.Helper()
	pinned := r.deploy(rig.App{Name: "pinned", Refresh: "auto", Policy: corev1.PullIfNotPresent})
	evicted := r.deploy(rig.App{Name: "evicted", Refresh: "evict"})
	r.run("notify", "--wait", r.push(pinned, "v2"), r.push(evicted, "v2"))
	r.awaitPrinted("v2", pinned, evicted)

	r.create("example.com/v1", "Pool", "pool", "", "spec: {selector: {pool: mine}}")
	r.create("v1", "Pod", "stray", "labels: {pool: mine}", "spec: {schedulerName: none, containers: [{name: app, image: app}]}")
	r.kubectl("", "wait", "pod/stray", "--for", "jsonpath={.metadata.ownerReferences[0].blockOwnerDeletion}=true")

	r.create("example.com/v1", "Stack", "gone", "", "status: {objects: ["+r.create("v1", "ConfigMap", "listed", "", "").Ref()+"]}")
	r.create("example.com/v1", "Stack", "staying", "", "status: {objects: ["+r.create("v1", "ConfigMap", "kept", "", "").Ref()+"]}")
	r.kubectl("", "wait", "stack/gone", "stack/staying", "--for", "jsonpath={.metadata.finalizers[0]}=sexton.dev/stacks")

	blue := r.create("example.com/v1", "Widget", "blue", "", "")
	r.create("v1", "ConfigMap", "blue-anchor", "labels: {release: blue}", fmt.Sprintf("data: {uid: %q}", blue.UID))
	r.create("v1", "ConfigMap", "former", `labels: {reaped: "yes", instance: old}`, "")
	r.create("v1", "ConfigMap", "current", `labels: {reaped: "yes", instance: new}`, "")
	r.kubectl("", "delete", "stack/gone", "widget/blue")
	r.kubectl("", "wait", "--for", "delete", "configmap/listed", "configmap/blue-anchor", "configmap/former")
	r.kubectl("", "get", "configmap/kept", "configmap/current")

	r.create("example.com/v1", "Widget", "brief", "annotations: {sexton.dev/ttl: 1s}", "")
	password := r.create("v1", "Secret", "password", "", "stringData: {A: one}")
	r.deploy(rig.App{Name: "reloaded", Edit: func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		meta.Annotations["reloader.stakater.com/auto"] = "true"
		source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: password.Name}}
		template.Spec.Volumes = []corev1.Volume{{Name: "password", VolumeSource: source}}
		template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "password", MountPath: "/password"}}
	}})
	r.must(password.Patch(r.Context(), "{stringData: {A: two}}"))
	r.await(1, "ready on the changed Secret", "log", "-n", r.namespace)
	r.await(1, "Expired", "log", "-n", r.namespace)
	r.awaitTold(r.receiver, pinned, "https://sexton.example.com/")
}

func (s site) startReceiver(host string) *rig.Receiver {
	s.Helper()
	receiver, err := rig.StartReceiver(host)
	s.must(err)
	s.Cleanup(receiver.Close)
	return receiver
}

// awaitTold waits until the channel called all has heard of an app's refresh, with a link under the console's URL.
func (s site) awaitTold(receiver *rig.Receiver, app rig.App, console string) {
	s.Helper()
	s.must(rig.Eventually(s.Context(), func() error {
		told, err := receiver.Find("all", "Refreshed", app.Name)
		if err == nil && !strings.HasPrefix(told.Data.Link, console) {
			s.Errorf("the link is not under %s: %s", console, told.Body)
		}
		return err
	}))
}

// losesNothing makes changes while a budget blocks an eviction, and while leftovers and pushes keep coming.
func (r *release) losesNothing(change func()) {
	r.Helper()
	blocked := r.deploy(rig.App{Name: "blocked", Refresh: "evict"})
	r.kubectl("", "create", "pdb", "blocked", "--selector", "app=blocked", "--max-unavailable", "0")
	r.kubectl("", "wait", "pdb/blocked", "--for", "jsonpath={.status.observedGeneration}=1")
	r.run("notify", r.push(blocked, "v2"))
	r.await(1, "DisruptionBudget", "queue")

	var (
		leftovers int
		accepted  []string
	)
	ctx, stop := context.WithTimeout(r.Context(), 10*time.Minute)
	defer stop()
	var load errgroup.Group
	load.Go(func() error {
		const leftover = `{apiVersion: v1, kind: ConfigMap, ` +
			`metadata: {namespace: %s, name: leftover-%d, labels: {reaped: "yes", instance: old}}}`
		for ; backoff.Sleep(ctx, 100*time.Millisecond); leftovers++ {
			if _, err := rig.Create(r.Context(), machine.Cluster, fmt.Sprintf(leftover, r.namespace, leftovers)); err != nil {
				return err
			}
		}
		return nil
	})
	load.Go(func() error {
		for i := 0; backoff.Sleep(ctx, 200*time.Millisecond); i++ {
			if tag := fmt.Sprint("example.com/load:", i); r.post(tag) != "" {
				accepted = append(accepted, tag)
			}
		}
		return nil
	})
	change()
	stop()
	r.must(load.Wait())
	r.Logf("%d leftovers were made and %d pushes accepted meanwhile", leftovers, len(accepted))

	r.await(1, "DisruptionBudget", "queue")
	r.kubectl("", "delete", "pdb/blocked")
	r.awaitPrinted("v2", blocked)
	r.must(rig.Eventually(r.Context(), func() error {
		if left := r.kubectl("", "get", "configmaps", "-l", "instance=old", "-o", "name"); left != "" {
			return errors.New("these are left: " + left)
		}
		return nil
	}))
	r.must(rig.Eventually(r.Context(), func() error { return r.checkEachDeleteIsEnteredOnce(leftovers) }))
	isForgotten := func(tag string) bool { return !strings.Contains(r.post(tag), `"repeat":true`) }
	if leftovers == 0 || len(accepted) == 0 || slices.ContainsFunc(accepted, isForgotten) {
		r.Error("a push that was accepted is not known any more, or there was no load")
	}
}

// checkEachDeleteIsEnteredOnce compares the ledger with the leftovers and the one ConfigMap that was reaped before them.
// Its error has all the entries about an object whose delete is missing or doubled.
func (r *release) checkEachDeleteIsEnteredOnce(leftovers int) error {
	entries, err := r.binary.Entries(r.Context(), r.env, "log", "--rule", "instances", "--limit", "0")
	if err != nil {
		return err
	}
	wanted := map[string]int{"former": 1}
	for i := range leftovers {
		wanted[fmt.Sprint("leftover-", i)] = 1
	}
	entered := map[string]int{}
	for _, entry := range entries {
		if entry.Result == "done" {
			entered[entry.Target.Name]++
		}
	}
	if maps.Equal(entered, wanted) {
		return nil
	}
	isRight := func(entry rig.Entry) bool { return entered[entry.Target.Name] == wanted[entry.Target.Name] }
	return fmt.Errorf("the ledger has deletes of %d objects, not one each of %d; about the wrong ones it says %+v",
		len(entered), len(wanted), slices.DeleteFunc(entries, isRight))
}

// post announces a tag once, and returns the answer if that is a 200.
func (r *release) post(tag string) string {
	gateway := rig.Process{Address: strings.TrimPrefix(r.server, "http://")}
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	status, body, _ := gateway.Request(ctx, http.MethodPost, "/v1/images", http.Header{"Authorization": {"Bearer " + r.token}},
		fmt.Sprintf(`{"image": %q, "digest": "sha256:%064d"}`, tag, 1))
	if status != http.StatusOK {
		return ""
	}
	return body
}
