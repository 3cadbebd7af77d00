//go:build node && linux

package node_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-dev/sexton/internal/e2e/node"
)

// machine is the one node that the tests of this package share.
var machine *node.Node

func TestMain(m *testing.M) {
	os.Exit(node.Main(m, func(n *node.Node) error {
		machine = n
		return nil
	}))
}

// These are the rules that the simulated node imitates.
func TestKubeletKeepsItsCopyOfATagUntilItPullsTheTag(t *testing.T) {
	const repoTag = "kubelet/web:dev"
	image := machine.Registry + "/" + repoTag
	push := func(build string) string {
		t.Helper()
		digest, err := machine.Push(t.Context(), repoTag, build)
		if err != nil {
			t.Fatal(err)
		}
		return digest
	}

	v1 := push("v1")
	expectNewPodToRun(t, image, corev1.PullIfNotPresent, "v1", v1)
	v2 := push("v2")
	expectNewPodToRun(t, image, corev1.PullIfNotPresent, "v1", v1)
	expectNewPodToRun(t, image+"@"+v2, corev1.PullIfNotPresent, "v2", v2)
	expectNewPodToRun(t, image, corev1.PullIfNotPresent, "v1", v1)
	expectNewPodToRun(t, image, corev1.PullAlways, "v2", v2)
	if again := push("v1"); again != v1 {
		t.Errorf("one build has two digests: %s and %s", v1, again)
	}
}

func expectNewPodToRun(t *testing.T, image string, policy corev1.PullPolicy, build, digest string) {
	t.Helper()
	pods := machine.Cluster.Client.CoreV1().Pods("default")
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "kubelet-"},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "init", Image: image, ImagePullPolicy: policy, Args: []string{"once"}}},
			Containers:     []corev1.Container{{Name: "app", Image: image, ImagePullPolicy: policy}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}

	var output string
	err = wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		if pod, err = pods.Get(ctx, pod.Name, metav1.GetOptions{}); err != nil || pod.Status.Phase != corev1.PodRunning {
			return false, err
		}
		output, err = machine.Output(ctx, pod, "app")
		return output != "", err
	})
	if err != nil {
		t.Fatalf("waiting for output from %s: %v\n%+v", image, err, pod.Status)
	}
	if want := "build " + build + "\n"; output != want {
		t.Errorf("%s with %s printed %q, want %q", image, policy, output, want)
	}
	if id := pod.Status.ContainerStatuses[0].ImageID; !strings.HasSuffix(id, "@"+digest) {
		t.Errorf("%s with %s has the image ID %s, want the digest %s", image, policy, id, digest)
	}
	if err := pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}); err != nil {
		t.Error(err)
	}
}
