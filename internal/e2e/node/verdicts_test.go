//go:build node && linux

package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestANewIndexAroundTheSameImageIsNotStillStale(t *testing.T) {
	const repoTag = "cached/web:dev"
	s := newSite(t, "cached", nil)
	web := rig.App{Namespace: s.namespace, Name: "web", Image: machine.Registry + "/" + repoTag, Refresh: "auto"}
	push := func(build string, run int) string {
		t.Helper()
		digest, err := machine.PushIndex(t.Context(), repoTag, build, fmt.Sprint(run))
		s.must(err)
		return digest
	}
	notify := func(digest string, status int, want string) {
		t.Helper()
		output := s.sexton.Client(t.Context(), "notify", web.Image, "--digest", digest, "--wait")
		if output.Status != status || !strings.Contains(output.Stdout, want) {
			t.Fatalf("want exit status %d and %q, got %s", status, want, output)
		}
	}
	// The run whose digest sorts first goes first, so that containerd keeps reporting it.
	first, second := 1, 2
	if push("same", first) > push("same", second) {
		first, second = second, first
	}
	reported := push("same", first)
	s.must(web.Create(t.Context(), machine.Cluster.Client))
	s.awaitPrinted("same", web)

	notify(push("same", second), 0, "Refreshed")
	if id := s.kubectl("", "get", "pods", "-o", "jsonpath={..imageID}"); !strings.HasSuffix(id, reported) {
		t.Errorf("containerd reports %s, not %s", id, reported)
	}

	// A pod that really comes up on another build is still found out.
	announced := push("other", 1)
	push("same", second)
	notify(announced, 1, "StillStale")
}

func TestOnDeletePodsGoOnlyOnceTheLastReplacementIsAvailable(t *testing.T) {
	const minReady = 4 * time.Second
	s := newSite(t, "available", nil)
	db := s.deploy(rig.App{Kind: "StatefulSet", Name: "db", Replicas: 2, OnDelete: true, Refresh: "auto"})
	s.kubectl("", "patch", "statefulset/db", "--patch", fmt.Sprintf(`{"spec": {"minReadySeconds": %d}}`, minReady/time.Second))
	s.kubectl("", "wait", "statefulset/db", "--for", "jsonpath={.status.observedGeneration}=2")
	s.run("notify", s.push(db, "v2"), "--wait")
	verdict := time.Now()

	pods, err := db.CheckReady(t.Context(), machine.Cluster.Client)
	s.must(err)
	var available []time.Time
	for _, pod := range pods {
		i := slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodReady })
		available = append(available, pod.Status.Conditions[i].LastTransitionTime.Add(minReady))
	}
	slices.SortFunc(available, time.Time.Compare)
	writes, err := machine.Cluster.Writes()
	s.must(err)
	var lastEviction time.Time
	for _, write := range writes {
		if write.Namespace == s.namespace && write.Subresource == "eviction" {
			lastEviction = write.Time
		}
	}
	if lastEviction.Before(available[0]) || verdict.Before(available[1]) {
		t.Errorf("the replacements were available at %v; the last eviction was at %v, and the verdict at %v",
			available, lastEviction, verdict)

	}
	s.awaitPrinted("v2", db)
}
