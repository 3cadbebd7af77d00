package main

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// reportPeak starts Sexton with every workload opted in for reloads, and waits until it has listed everything.
func (b *bench) reportPeak(what string, target int) error {
	if err := b.kubectl(anchorRule+"\n---\n"+reloadRule, "apply", "-f", "-"); err != nil {
		return err
	}
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err != nil {
		return err
	}
	defer profile(sexton)()
	if err := errors.Join(b.awaitClient(sexton, "AnchorRule", "status"), b.awaitConfigMaps(sexton)); err != nil {
		return err
	}
	time.Sleep(5 * time.Second)
	peak, err := peakMB(sexton)
	if err == nil {
		report("Peak memory with "+what, fmt.Sprint(target, " MB"), peak <= target, "%d MB", peak)
	}
	return err
}

func (b *bench) configMapMemory() error {
	if err := b.createLargeConfigMaps(); err != nil {
		return err
	}
	return b.reportPeak("200 MB of watched ConfigMaps", 150)
}

// realisticPod has about 4 kB of JSON as the API server stores it.
const realisticPod = `
metadata:
  labels: {app.kubernetes.io/name: app, app.kubernetes.io/part-of: shop, team: payments, pod-template-hash: 5d8f7c9b64}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090",
    checksum/config: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08}
spec:
  schedulerName: none
  volumes: [{name: config, configMap: {name: config}}, {name: tmp, emptyDir: {}}]
  containers:
    - name: app
      image: registry.example.com/shop/app:1.2.3
      ports: [{containerPort: 8080, name: http}]
      env: [{name: A, value: some-value}, {name: B, value: another-value}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
      readinessProbe: {httpGet: {path: /ready, port: http}}
      volumeMounts: [{name: config, mountPath: /etc/app}, {name: tmp, mountPath: /tmp}]
    - name: proxy
      image: registry.example.com/mesh/proxy:4.5
      resources: {requests: {cpu: 10m, memory: 32Mi}}
`

// createRunning gives a pod the status that a kubelet would, though it has no node.
func (b *bench) createRunning(pod *corev1.Pod, build int) error {
	pods := b.Cluster.Client.CoreV1().Pods(namespace)
	pod, err := pods.Create(b.ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.StartTime = new(metav1.Now())
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name:        c.Name,
			Ready:       true,
			Image:       c.Image,
			ImageID:     fmt.Sprintf("%s@sha256:%064x", c.Image, build),
			ContainerID: "containerd://" + string(pod.UID) + c.Name,
			State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		})
	}
	_, err = pods.UpdateStatus(b.ctx, pod, metav1.UpdateOptions{})
	return err
}

// createPoolOfPods makes an owner with ten running pods.
func (b *bench) createPoolOfPods(template *corev1.Pod, index int) error {
	const pool = "{apiVersion: example.com/v1, kind: Pool, metadata: {namespace: %s, name: app-%d}}"
	owner, err := rig.Create(b.ctx, b.Cluster, fmt.Sprintf(pool, namespace, index))
	if err != nil {
		return err
	}
	for replica := range 10 {
		pod := template.DeepCopy()
		pod.Name = fmt.Sprint(owner.Name, "-5d8f7c9b64-", replica)
		pod.Labels["app.kubernetes.io/name"] = owner.Name
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner.Made, owner.Made.GroupVersionKind())}
		if err := b.createRunning(pod, index); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) podMemory() error {
	var template corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(realisticPod), &template); err != nil {
		return err
	}
	if _, err := concurrently(2000, func(i int) error { return b.createPoolOfPods(&template, i) }); err != nil {
		return err
	}
	return b.reportPeak("20,000 pods", 160)
}

// mixedMemory has small ConfigMaps come first, so that the large ones arrive in a page of the largest size.
func (b *bench) mixedMemory() error {
	if err := b.createConfigMaps("a-small-", 550, 10, nil); err != nil {
		return err
	}
	if err := b.createLargeConfigMaps(); err != nil {
		return err
	}
	return b.reportPeak("200 MB of watched ConfigMaps after small ones", 150)
}

func (b *bench) createLargeConfigMaps() error {
	return b.createConfigMaps("large-", 200, 1e6, map[string]string{"release": "large"})
}
