package main

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

func (b *bench) image() string { return b.Registry.Host + "/bench/web:dev" }

// deploy runs n Deployments, which share one image and read the ConfigMap settings.
func (b *bench) deploy(n int) (apps []rig.App, err error) {
	readSettings := func(_ *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		settings := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}
		template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: settings}}
	}
	for i := range n {
		app := rig.App{Namespace: namespace, Name: fmt.Sprint("web", i), Image: b.image(), Refresh: "rollout", Edit: readSettings}
		apps = append(apps, app)
	}
	if _, err := b.Registry.PushAs(b.ctx, b.image(), sandbox.Build{Name: "v0"}); err != nil {
		return nil, err
	}
	return apps, b.Deploy(b.ctx, "v0", apps...)
}

// push pushes a build, and returns the function that announces it to Sexton.
func (b *bench) push(sexton *rig.Process, build string) (announce func() error, err error) {
	digest, err := b.Registry.PushAs(b.ctx, b.image(), sandbox.Build{Name: build})
	return func() error {
		announcement := fmt.Sprintf(`{"image": %q, "digest": %q}`, b.image(), digest)
		status, body, err := sexton.Request(b.ctx, http.MethodPost, "/v1/images", nil, announcement)
		if err == nil && status != http.StatusOK {
			err = errors.New(body)
		}
		return err
	}, err
}

// barePatch starts a rollout as the bare client.
func (b *bench) barePatch(app rig.App) error {
	patch := fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"annotations": {"bare": %q}}}}}`, time.Now().Format(time.RFC3339Nano))
	deployments := b.Cluster.Client.AppsV1().Deployments(namespace)
	_, err := deployments.Patch(b.ctx, app.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return err
}

// awaitRolled waits until every Deployment has finished its rollout, and the cluster is quiet again.
func (b *bench) awaitRolled() error {
	defer time.Sleep(200 * time.Millisecond)
	return rig.Eventually(b.ctx, func() error {
		list, err := b.Cluster.Client.AppsV1().Deployments(namespace).List(b.ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for i := range list.Items {
			deployment := &list.Items[i]
			status := &deployment.Status
			hasOneNewPod := status.UpdatedReplicas == 1 && status.Replicas == 1 && status.ReadyReplicas == 1
			if status.ObservedGeneration != deployment.Generation || !hasOneNewPod {
				return fmt.Errorf("%s is still rolling", deployment.Name)
			}
		}
		return nil
	})
}

// untilPatched returns the time from a call of cause until so many Deployments have been patched.
func (b *bench) untilPatched(n int, cause func() error) (time.Duration, error) {
	began := time.Now()
	if err := cause(); err != nil {
		return 0, err
	}
	last, err := b.awaitWrites("patch", "deployments", began, n)
	return last.Sub(began), errors.Join(err, b.awaitRolled())
}

// trigger prepares a change, such as a push of a build, and returns the function that lets Sexton know of it.
type trigger func(sexton *rig.Process, value string) (fire func() error, err error)

// compare has the bare client and Sexton take turns at patching the apps, and returns the median time of each.
func (b *bench) compare(apps []rig.App, rounds int, prepare trigger) (bareMedian, ownMedian time.Duration, err error) {
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err != nil {
		return 0, 0, err
	}
	defer sexton.Kill()
	defer profile(sexton)()
	var bareTimes, ownTimes []time.Duration
	for round := range rounds {
		// The bare patch comes before the push, whose pods would otherwise run the new build already.
		bare, err := b.untilPatched(len(apps), func() error {
			sexton.Signal(syscall.SIGSTOP) // Its work on these changes would slow the bare client down.
			defer sexton.Signal(syscall.SIGCONT)
			_, err := concurrently(len(apps), func(i int) error { return b.barePatch(apps[i]) })
			return err
		})
		if err != nil {
			return 0, 0, err
		}
		fire, err := prepare(sexton, fmt.Sprint("v", round+1))
		if err != nil {
			return 0, 0, err
		}
		took, err := b.untilPatched(len(apps), fire)
		if err != nil {
			return 0, 0, err
		}
		bareTimes = append(bareTimes, bare)
		ownTimes = append(ownTimes, took)
	}
	return median(bareTimes), median(ownTimes), nil
}

func (b *bench) onePush() error {
	apps, err := b.deploy(1)
	if err != nil {
		return err
	}
	bare, took, err := b.compare(apps, 31, b.push)
	if err != nil {
		return err
	}
	report("One push to one Deployment", "2.5 times", ratio(took, bare) <= 2.5,
		"%s, %.1f times a bare PATCH's %s", rounded(took), ratio(took, bare), rounded(bare))
	return nil
}

func (b *bench) fanOut() error {
	apps, err := b.deploy(100)
	if err != nil {
		return err
	}
	bare, took, err := b.compare(apps, 9, b.push)
	if err != nil {
		return err
	}
	report("One push to 100 Deployments", "2 times", ratio(took, bare) <= 2,
		"%s, %.1f times the bare client's %s", rounded(took), ratio(took, bare), rounded(bare))
	return b.countRefreshCalls(apps)
}

// countRefreshCalls counts the API calls for one more push. It is a run of its own, since the proxy takes time.
func (b *bench) countRefreshCalls(apps []rig.App) error {
	var calls atomic.Int64
	kubeconfig, err := b.proxy(func(_ http.ResponseWriter, r *http.Request) bool {
		if isCounted(r) {
			calls.Add(1)
		}
		return false
	})
	if err != nil {
		return err
	}
	sexton, err := b.run(kubeconfig)
	if err != nil {
		return err
	}
	announce, err := b.push(sexton, "counted")
	if err != nil {
		return err
	}
	calls.Store(0)
	if _, err = b.untilPatched(len(apps), announce); err == nil {
		report("API calls for each of them", "2", calls.Load() <= 200, "%.2f", float64(calls.Load())/100)
	}
	return err
}

const reloadRule = `{apiVersion: sexton.dev/v1alpha1, kind: RefreshRule, metadata: {name: bench}, spec: {
  triggers: [config], debounce: 0s, cooldown: 0s, maxConcurrent: 0}}`

func (b *bench) reload() error {
	apps, err := b.deploy(100)
	if err = errors.Join(err, b.kubectl(reloadRule, "apply", "-f", "-")); err != nil {
		return err
	}
	settings, err := rig.Create(b.ctx, b.Cluster, "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: "+namespace+", name: settings}}")
	if err != nil {
		return err
	}
	bare, took, err := b.compare(apps, 9, func(_ *rig.Process, value string) (func() error, error) {
		return func() error { return settings.Patch(b.ctx, "{data: {a: "+value+"}}") }, nil
	})
	if err == nil {
		report("One ConfigMap edit to 100 Deployments", "3 times", ratio(took, bare) <= 3,
			"%s, %.1f times the bare client's %s", rounded(took), ratio(took, bare), rounded(bare))
	}
	return err
}
