package sandbox_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// fixture is the one cluster that the subtests share.
type fixture struct {
	cluster  *sandbox.Cluster
	registry *sandbox.Registry
	node     *sandbox.SimulatedNode
}

func TestSandbox(t *testing.T) {
	// etcd would refuse to start if it inherited this.
	t.Setenv("ETCD_DATA_DIR", t.TempDir())

	cluster, err := sandbox.Start(t.Context(), sandbox.Options{Dir: t.TempDir()})
	check(t, err)
	t.Cleanup(cluster.Stop)
	registry, err := sandbox.StartRegistry()
	check(t, err)
	t.Cleanup(registry.Stop)
	node, err := sandbox.StartSimulatedNode(t.Context(), cluster, registry)
	check(t, err)
	t.Cleanup(node.Stop)

	f := fixture{cluster, registry, node}
	t.Run("pull policies choose the build", f.pullPolicies)
	t.Run("a missing image is retried", f.missingImage)
	t.Run("builds and annotations steer a pod", f.steering)
	t.Run("a DaemonSet runs", f.daemonSet)
	t.Run("the audit log outlasts an outage", f.auditAndOutage)
}

func (f fixture) pullPolicies(t *testing.T) {
	image := f.registry.Host + "/shop/web:dev"
	expect := func(pod, image string, policy corev1.PullPolicy, want string) {
		t.Helper()
		f.run(t, pod, image, policy)
		if got := f.node.BuildOf(f.await(t, pod, isReady), "app"); got != want {
			t.Errorf("pod %s runs build %q, want %q", pod, got, want)
		}
	}
	f.push(t, "shop/web:dev", sandbox.Build{Name: "v1"})
	expect("first", image, corev1.PullIfNotPresent, "v1")
	digest := f.push(t, "shop/web:dev", sandbox.Build{Name: "v2"})
	expect("cached", image, corev1.PullIfNotPresent, "v1")
	expect("pinned", image+"@"+digest, corev1.PullIfNotPresent, "v2")
	expect("cached-after-pinned", image, corev1.PullIfNotPresent, "v1")
	expect("always", image, corev1.PullAlways, "v2")
	expect("cached-after-always", image, corev1.PullNever, "v2")
	got := f.await(t, "always", isReady).Status.ContainerStatuses[0].ImageID
	if want := f.registry.Host + "/shop/web@" + digest; got != want {
		t.Errorf("the image ID is %s, want %s", got, want)
	}

	check(t, f.node.Load("local", sandbox.Build{Name: "loaded"}))
	expect("loaded", "docker.io/library/local:latest", corev1.PullNever, "loaded")
	if again := f.push(t, "registry.invalid:5000/app", sandbox.Build{Name: "v2"}); again != digest {
		t.Errorf("one build has two digests: %s and %s", digest, again)
	}
	expect("other-host", "registry.invalid:5000/app", corev1.PullAlways, "v2")
}

func (f fixture) missingImage(t *testing.T) {
	f.run(t, "late", "late", corev1.PullAlways)
	f.await(t, "late", func(pod *corev1.Pod) bool {
		statuses := pod.Status.InitContainerStatuses
		return pod.Status.Phase == corev1.PodPending && len(statuses) > 0 && statuses[0].State.Waiting.Reason == "ErrImagePull"
	})
	_, err := f.registry.PushAs(t.Context(), "late", sandbox.Build{Name: "v1"})
	check(t, err)
	if got := f.node.BuildOf(f.await(t, "late", isReady), "init"); got != "v1" {
		t.Errorf("the init container ran build %q, want v1", got)
	}
}

func (f fixture) steering(t *testing.T) {
	check(t, f.node.Load("broken", sandbox.Build{Name: "v1", NeverReady: true}))
	check(t, f.node.Load("healthy", sandbox.Build{Name: "v1"}))
	f.run(t, "broken", "broken", corev1.PullNever)
	f.await(t, "broken", isRunningUnready)
	f.run(t, "steered", "healthy", corev1.PullNever)
	f.await(t, "steered", isReady)
	f.await(t, "broken", isRunningUnready) // It started first, so it has had the time to get ready.

	f.kubectl(t, "", "annotate", "pod/steered", sandbox.UnreadyAnnotation+"=true")
	f.await(t, "steered", isRunningUnready)
	f.kubectl(t, "", "annotate", "pod/steered", sandbox.UnreadyAnnotation+"-")
	f.await(t, "steered", isReady)
	f.kubectl(t, "", "annotate", "pod/steered", sandbox.PhaseAnnotation+"=Failed")
	f.await(t, "steered", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed && !isReady(pod) })
	f.kubectl(t, "", "delete", "pod/broken", "--timeout=20s")
}

func (f fixture) daemonSet(t *testing.T) {
	check(t, f.node.Load("agent:v1", sandbox.Build{Name: "v1"}))
	f.kubectl(t, `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      initContainers: [{name: sidecar, image: "agent:v1", restartPolicy: Always}]
      containers: [{name: app, image: "agent:v1"}]
`, "create", "--filename=-")
	f.kubectl(t, "", "wait", "daemonset/agent", "--for=jsonpath={.status.numberReady}=1", "--timeout=30s")
}

func (f fixture) auditAndOutage(t *testing.T) {
	kubeconfig, err := f.cluster.KubeconfigAs("visitor")
	check(t, err)
	_, err = f.cluster.Kubectl(t.Context(), "", "--kubeconfig", kubeconfig, "--context=sandbox", "create", "configmap", "refused")
	if err == nil {
		t.Error("a user with no role created a ConfigMap")
	}
	f.kubectl(t, "", "create", "configmap", "kept")
	f.awaitWrite(t, "visitor", "create", http.StatusForbidden)

	f.cluster.StopAPIServer()
	_, err = f.cluster.Client.CoreV1().ConfigMaps("default").Get(t.Context(), "kept", metav1.GetOptions{})
	if err == nil || apierrors.IsNotFound(err) {
		t.Errorf("the API server answered during the outage: %v", err)
	}
	check(t, f.cluster.StartAPIServer(t.Context()))

	f.kubectl(t, "", "delete", "configmap", "kept")
	f.awaitWrite(t, "admin", "delete", http.StatusOK)
	f.awaitWrite(t, "visitor", "create", http.StatusForbidden)
	check(t, f.node.Load("survivor", sandbox.Build{Name: "v1"}))
	f.run(t, "after-outage", "survivor", corev1.PullNever)
	f.await(t, "after-outage", isReady)
}

func (f fixture) push(t *testing.T, repoTag string, build sandbox.Build) string {
	t.Helper()
	digest, err := f.registry.Push(t.Context(), repoTag, build)
	check(t, err)
	return digest
}

func (f fixture) kubectl(t *testing.T, stdin string, args ...string) {
	t.Helper()
	_, err := f.cluster.Kubectl(t.Context(), stdin, args...)
	check(t, err)
}

// run creates a pod whose containers "init" and "app" both use image.
func (f fixture) run(t *testing.T, name, image string, policy corev1.PullPolicy) {
	t.Helper()
	_, err := f.cluster.Client.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "init", Image: image, ImagePullPolicy: policy}},
			Containers:     []corev1.Container{{Name: "app", Image: image, ImagePullPolicy: policy}},
		},
	}, metav1.CreateOptions{})
	check(t, err)
}

func (f fixture) await(t *testing.T, name string, condition func(*corev1.Pod) bool) *corev1.Pod {
	t.Helper()
	var pod *corev1.Pod
	err := poll(t, func(ctx context.Context) (done bool, err error) {
		pod, err = f.cluster.Client.CoreV1().Pods("default").Get(ctx, name, metav1.GetOptions{})
		return err == nil && condition(pod), err
	})
	if err != nil {
		t.Fatalf("waiting for pod %s: %v\n%+v", name, err, pod.Status)
	}
	return pod
}

// awaitWrite waits for kubectl's write to a ConfigMap to appear in the audit log.
func (f fixture) awaitWrite(t *testing.T, user, verb string, code int) {
	t.Helper()
	err := poll(t, func(context.Context) (bool, error) {
		writes, err := f.cluster.Writes()
		return slices.ContainsFunc(writes, func(w sandbox.Write) bool {
			isBySender := w.User == user && strings.HasPrefix(w.UserAgent, "kubectl")
			isToConfigMap := w.Verb == verb && w.Resource == "configmaps" && w.Namespace == "default"
			return isBySender && isToConfigMap && w.Code == code && !w.Time.IsZero()
		}), err
	})
	if err != nil {
		t.Fatalf("waiting for a %s by %s with status %d: %v", verb, user, code, err)
	}
}

func poll(t *testing.T, condition wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, condition)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func isRunningUnready(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && !isReady(pod)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
