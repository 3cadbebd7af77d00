//go:build node && linux

package node_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const shopTag = "shop/web:dev"

// shopApps returns a Deployment and a StatefulSet for each pull policy, each with an init container. Each has its own tag,
// since a pull under Always would move the node's copy for the others too.
func shopApps() (apps []rig.App) {
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		for _, policy := range []corev1.PullPolicy{corev1.PullAlways, corev1.PullIfNotPresent} {
			name := strings.ToLower(kind + "-" + string(policy))
			image := machine.Registry + "/" + shopTag + "-" + name
			app := rig.App{Kind: kind, Namespace: "shop", Name: name, Image: image, Policy: policy, Replicas: 2, Refresh: "auto"}
			initContainer := corev1.Container{Name: "init", Image: image, ImagePullPolicy: policy, Args: []string{"once"}}
			app.Edit = func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
				template.Spec.InitContainers = []corev1.Container{initContainer}
			}
			apps = append(apps, app)
		}
	}
	return apps
}

func TestTheContainersOwnOutputShowsEachPushedBuild(t *testing.T) {
	ctx := t.Context()
	s := site{T: t, namespace: "shop"}
	dir := t.TempDir()
	binary, err := rig.Build(ctx, dir)
	s.must(err)
	sexton, err := binary.RunOn(ctx, dir, machine.Cluster.Kubeconfig, nil)
	s.must(err)
	defer sexton.Kill()

	s.must(rig.CreateNamespace(ctx, machine.Cluster.Client, s.namespace))
	apps := shopApps()
	push := func(build string) (references []string) {
		t.Helper()
		for _, app := range apps {
			references = append(references, s.push(app, build))
		}
		return references
	}
	ship := func(build string) {
		t.Helper()
		if output := sexton.Client(ctx, append([]string{"notify", "--wait"}, push(build)...)...); output.Status != 0 {
			t.Fatalf("notify --wait for %s: %s\n%s", build, output, sexton.Log())
		}
		s.must(checkPrinted(ctx, build, apps, "init", "app")) // --wait promises that no further wait is needed.
	}

	push("v1")
	for _, app := range apps {
		s.must(app.Create(ctx, machine.Cluster.Client))
	}
	s.must(rig.Eventually(ctx, func() error { return checkPrinted(ctx, "v1", apps, "init", "app") }))
	ship("v2")
	ship("v3")
	ship("v2") // Moving the tag back is a rollback.

	// A rollback with kubectl brings back the earlier pin, which the next push must still move.
	pinned := []rig.App{apps[1], apps[3]}
	for _, app := range pinned {
		s.kubectl("", "rollout", "undo", app.Kind+"/"+app.Name)
	}
	s.must(rig.Eventually(ctx, func() error { return checkPrinted(ctx, "v3", pinned, "init", "app") }))
	ship("v4")
}
