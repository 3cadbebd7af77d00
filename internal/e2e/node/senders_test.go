//go:build node && linux

package node_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/node"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestAPushToARealRegistryIsAllThatItTakes(t *testing.T) {
	s := newSite(t, "hooked", []string{"SEXTON_TOKEN=s3cret"})
	const notifications = `notifications: {endpoints: [{name: sexton, url: "http://%s/v1/webhooks/registry", ` +
		`headers: {Authorization: [Bearer s3cret]}, timeout: 5s, threshold: 5, backoff: 1s}]}`
	hooked, registry, err := machine.WithRegistry(t.Context(), fmt.Sprintf(notifications, s.sexton.Address))
	s.must(err)
	defer registry.Stop()
	push := func(build string, repositories ...string) {
		t.Helper()
		for _, repository := range repositories {
			_, err := hooked.Push(t.Context(), repository+":dev", build)
			s.must(err)
		}
	}
	push("v1", "pulls", "keeps")
	s.awaitPushes(2)
	apps := []rig.App{{Name: "pulls", Policy: corev1.PullAlways}, {Name: "keeps", Policy: corev1.PullIfNotPresent}}
	for i := range apps {
		apps[i].Namespace = s.namespace
		apps[i].Image = hooked.Registry + "/" + apps[i].Name + ":dev"
		s.must(apps[i].Create(t.Context(), machine.Cluster.Client))
	}
	s.awaitPrinted("v1", apps...)
	s.optInBetweenPushes(apps...)
	push("v2", "pulls", "keeps")
	s.awaitPrinted("v2", apps...)

	// The registry sends in order, so by this push it has told of the kubelet's pulls, and of Sexton's look-ups.
	push("v1", "last")
	if s.awaitPushes(5) != 5 {
		t.Error("a pull was taken for a push")
	}
	s.awaitLedger("rollout done SEXTON_TOKEN", "pin done SEXTON_TOKEN", "refresh done SEXTON_TOKEN", "refresh done SEXTON_TOKEN")
	_, metrics, err := s.sexton.Request(t.Context(), http.MethodGet, "/metrics", nil, "")
	refusedNone := strings.Contains(metrics, `sexton_pushes_total{result="refused"} 0`)
	lookedUp := strings.Contains(metrics, `sexton_registry_lookups_total{result="found"}`)
	if err != nil || !refusedNone || !lookedUp {
		t.Errorf("a notification was refused, or no look-up worked: %v", err)
	}
}

func TestAPushToARealGiteaIsAllThatItTakes(t *testing.T) {
	s := newSite(t, "forged", []string{"SEXTON_TOKEN=s3cret"})
	gitea, err := machine.StartGitea(t.Context())
	s.must(err)
	defer gitea.Stop()
	s.must(gitea.AddWebhook(t.Context(), "http://"+s.sexton.Address+"/v1/webhooks/gitea", "s3cret"))
	apps := []rig.App{
		{Namespace: s.namespace, Name: "pulls", Image: gitea.Prefix + "tools/app:dev", Policy: corev1.PullAlways},
		{Namespace: s.namespace, Name: "keeps", Image: gitea.Prefix + "keeps:RC1", Policy: corev1.PullIfNotPresent, Refresh: "auto"},
		{Namespace: s.namespace, Name: "bystander", Image: gitea.Prefix + "app:dev", Policy: corev1.PullAlways},
	}
	for _, app := range apps {
		s.must(gitea.Push(t.Context(), app.Image, "v1"))
	}
	s.awaitPushes(len(apps))
	for _, app := range apps {
		s.must(app.Create(t.Context(), machine.Cluster.Client))
	}
	s.awaitPrinted("v1", apps...)
	// The app called keeps opted in when it was created, and no push so far has been spelt like its tag.
	s.optInBetweenPushes(apps[0], apps[2])

	// Gitea tells no digest, so the pin shows that the look-up works too. It tells of RC1 as rc1, which makes two pushes.
	for _, app := range apps[:2] {
		s.must(gitea.Push(t.Context(), app.Image, "v2"))
	}
	s.awaitPrinted("v2", apps[:2]...)
	s.awaitLedger("rollout done SEXTON_TOKEN", "pin done SEXTON_TOKEN", "refresh done SEXTON_TOKEN", "refresh done SEXTON_TOKEN")
	if s.awaitPushes(6) != 6 || strings.Contains(s.sexton.Log(), "did not take a push") {
		t.Error("a platform's manifest was taken for a push, or an event was refused")
	}
}

func TestADockerBuildRefreshesPodsAcrossRestarts(t *testing.T) {
	engine, err := node.StartDocker(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { engine.Stop() }()
	s := newSite(t, "built", []string{"DOCKER_HOST=" + node.DockerHost}, "--docker-events")
	build := func(name string) {
		t.Helper()
		s.must(machine.Build(t.Context(), "hello:latest", name))
	}
	app := rig.App{Namespace: s.namespace, Name: "hello", Image: "hello", Policy: corev1.PullIfNotPresent, Replicas: 2}
	build("v1")
	s.awaitPushes(1)
	s.must(app.Create(t.Context(), machine.Cluster.Client))
	s.awaitPrinted("v1", app)
	s.optInBetweenPushes(app)

	var want []string
	for i, around := range []func(build func()){
		func(build func()) { build() },
		func(build func()) { // The image is built while Sexton is down.
			s.sexton.Kill()
			build()
			s.must(s.sexton.Start(t.Context()))
		},
		func(build func()) { // The image is built after a restart of the engine.
			engine.Stop()
			engine, err = node.StartDocker(t.Context())
			s.must(err)
			build()
		},
	} {
		name := fmt.Sprint("v", i+2)
		around(func() { build(name) })
		s.awaitPrinted(name, app)
		want = append(want, "rollout done docker", "refresh done docker")
		s.awaitLedger(want...)
	}
}
