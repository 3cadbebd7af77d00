package main

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const anchorRule = `{apiVersion: sexton.dev/v1alpha1, kind: AnchorRule, metadata: {name: bench}, spec: {
  mode: Enforce, owner: {apiVersion: example.com/v1, kind: Widget, nameLabel: release}, anchor: {uidKey: uid}}}`

var publishedLine = regexp.MustCompile(`(?m)^sexton_facts_published_total\{.*\} (\d+)$`)

func (b *bench) idle() error {
	if _, err := b.deploy(10); err != nil {
		return err
	}
	if err := errors.Join(b.kubectl(reapRule+"\n---\n"+anchorRule, "apply", "-f", "-"), b.createPods("current", "i0", 10)); err != nil {
		return err
	}
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err != nil {
		return err
	}
	if err := errors.Join(b.kubectl("", "wait", "reaprule/bench", "anchorrule/bench", "--for", "condition=Ready"), b.awaitRolled()); err != nil {
		return err
	}
	began := time.Now()
	time.Sleep(35 * time.Second) // past the planner's next requeue
	sexton.Drain()
	if err := errors.Join(sexton.Start(b.ctx), sexton.AwaitReady(b.ctx)); err != nil {
		return err
	}
	time.Sleep(10 * time.Second)
	_, metrics, err := sexton.Request(b.ctx, http.MethodGet, "/metrics", nil, "")
	all, unread := b.Cluster.Writes()
	lines := publishedLine.FindAllStringSubmatch(metrics, -1)
	if err != nil || unread != nil || len(lines) == 0 {
		return errors.Join(errors.New("the metrics or the audit log are missing"), err, unread)
	}
	facts, writes := 0, 0
	for _, line := range lines {
		var n int
		_, _ = fmt.Sscan(line[1], &n) // the pattern has matched digits
		facts += n
	}
	for _, write := range all {
		if strings.HasPrefix(write.UserAgent, "sexton") && write.Time.After(began) {
			writes++
		}
	}
	// The audit log leaves out Leases, and a watcher writes Sexton's own at its start.
	report("45 s idle, with a restart", "none", facts+writes == 0,
		"%d writes to Kubernetes, Leases aside, and %d facts published again", writes, facts)
	return nil
}

// reportPeak starts Sexton with every workload opted in for reloads, and waits until it has listed everything.
func (b *bench) reportPeak(what string, target int) error {
	if err := b.kubectl(anchorRule+"\n---\n"+reloadRule, "apply", "-f", "-"); err != nil {
		return err
	}
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err == nil {
		err = b.awaitClient(sexton, "AnchorRule", "status")
	}
	if err == nil {
		err = b.awaitConfigMaps(sexton)
	}
	if err != nil {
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
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090", checksum/config: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08}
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
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Ready: true, Image: c.Image, ImageID: fmt.Sprintf("%s@sha256:%064x", c.Image, build), ContainerID: "containerd://" + string(pod.UID) + c.Name,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		})
	}
	_, err = pods.UpdateStatus(b.ctx, pod, metav1.UpdateOptions{})
	return err
}

func (b *bench) podMemory() error {
	var (
		template corev1.Pod
		owners   = make([]rig.Object, 2000)
	)
	if err := yaml.UnmarshalStrict([]byte(realisticPod), &template); err != nil {
		return err
	}
	_, err := each(len(owners), func(i int) (err error) {
		owners[i], err = rig.Create(b.ctx, b.Cluster, fmt.Sprintf("{apiVersion: example.com/v1, kind: Pool, metadata: {namespace: %s, name: app-%d}}", namespace, i))
		for replica := 0; replica < 10 && err == nil; replica++ {
			pod := template.DeepCopy()
			pod.Name, pod.Labels["app.kubernetes.io/name"] = fmt.Sprint(owners[i].Name, "-5d8f7c9b64-", replica), owners[i].Name
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owners[i].Made, owners[i].Made.GroupVersionKind())}
			err = b.createRunning(pod, i)
		}
		return err
	})
	if err != nil {
		return err
	}
	return b.reportPeak("20,000 pods", 250)
}
