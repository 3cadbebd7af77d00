//go:build node && linux

package node_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestTheContainersOwnOutputShowsEachPushedBuild(t *testing.T) {
	const repoTag = "shop/web:dev"
	ctx, cluster, image := t.Context(), machine.Cluster, machine.Registry+"/"+repoTag
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	binary, err := rig.Build(ctx, dir)
	must(err)
	sexton, err := binary.RunOn(ctx, dir, cluster.Kubeconfig, nil)
	must(err)
	defer sexton.Kill()

	// Each has its own tag, since a pull under Always would move the node's copy for the others too.
	var apps []rig.App
	must(rig.CreateNamespace(ctx, cluster.Client, "shop"))
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		for _, policy := range []corev1.PullPolicy{corev1.PullAlways, corev1.PullIfNotPresent} {
			name := strings.ToLower(kind + "-" + string(policy))
			app := rig.App{Kind: kind, Namespace: "shop", Name: name, Image: image + "-" + name, Policy: policy, Replicas: 2, Refresh: "auto"}
			app.Edit = func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
				template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: app.Image, ImagePullPolicy: policy, Args: []string{"once"}}}
			}
			apps = append(apps, app)
		}
	}
	push := func(build string) (references []string) {
		t.Helper()
		for _, app := range apps {
			digest, err := machine.Push(ctx, repoTag+"-"+app.Name, build)
			must(err)
			references = append(references, app.Image+"@"+digest)
		}
		return references
	}
	prints := func(build string, apps ...rig.App) error {
		for _, app := range apps {
			pods, err := app.CheckReady(ctx, cluster.Client)
			if err != nil {
				return err
			}
			for _, pod := range pods {
				for _, container := range []string{"init", "app"} {
					if output, err := machine.Output(ctx, &pod, container); err != nil || strings.TrimSpace(output) != "build "+build {
						return fmt.Errorf("%s of %s printed %q, not build %s: %w", container, pod.Name, output, build, err)
					}
				}
			}
		}
		return nil
	}
	ship := func(build string) {
		t.Helper()
		if output := sexton.Client(ctx, append([]string{"notify", "--wait"}, push(build)...)...); output.Status != 0 {
			t.Fatalf("notify --wait for %s: %s\n%s", build, output, sexton.Log())
		}
		must(prints(build, apps...)) // at once: that is what --wait promises
	}

	push("v1")
	for _, app := range apps {
		must(app.Create(ctx, cluster.Client))
	}
	must(rig.Eventually(ctx, func() error { return prints("v1", apps...) }))
	ship("v2")
	ship("v3")
	ship("v2") // a rollback by moving the tag back

	// A rollback with kubectl brings back the earlier pin, which the next push must still move.
	for _, app := range []rig.App{apps[1], apps[3]} {
		if output, err := cluster.Kubectl(ctx, "", "-n", "shop", "rollout", "undo", app.Kind+"/"+app.Name); err != nil {
			t.Fatal(err, output)
		}
	}
	must(rig.Eventually(ctx, func() error { return prints("v3", apps[1], apps[3]) }))
	ship("v4")
}
