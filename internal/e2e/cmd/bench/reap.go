package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const reapRule = `{apiVersion: sexton.dev/v1alpha1, kind: ReapRule, metadata: {name: bench}, spec: {
  mode: Enforce, grace: 0s, brake: {deletes: 0}, namespaces: [bench],
  selector: {matchLabels: {reaped: "yes"}}, kinds: [{apiVersion: v1, kind: Pod}],
  instance: {key: instance, current: {configMapKeyRef: {namespace: bench, name: instance, key: id}}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: instance}, data: {id: i0}}`

// createPods makes pods that are never scheduled, and so do not change.
func (b *bench) createPods(prefix, instance string, n int) error {
	_, err := concurrently(n, func(i int) error {
		labels := map[string]string{"reaped": "yes", "instance": instance}
		_, err := b.Cluster.Client.CoreV1().Pods(namespace).Create(b.ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(prefix, "-", i), Labels: labels},
			Spec:       corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "app", Image: b.image()}}},
		}, metav1.CreateOptions{})
		return err
	})
	return err
}

func (b *bench) setInstance(id string) error {
	return b.kubectl("", "patch", "configmap", "instance", "-p", fmt.Sprintf(`{"data": {"id": %q}}`, id))
}

// reapPods makes n pods of the current instance, and returns the time from a change of the id to the last delete.
func (b *bench) reapPods(sexton *rig.Process, round, n int) (time.Duration, error) {
	if err := b.createPods(fmt.Sprint("round", round), fmt.Sprint("i", round), n); err != nil {
		return 0, err
	}
	if err := b.awaitClient(sexton, "ReapRule", "status"); err != nil {
		return 0, err
	}
	time.Sleep(2 * time.Second) // The watcher and the controllers need time to catch up.
	began := time.Now()
	if err := b.setInstance(fmt.Sprint("i", round+1)); err != nil {
		return 0, err
	}
	last, err := b.awaitWrites("delete", "pods", began, n)
	return last.Sub(began), err
}

// reap measures the deletes of pods that have no owner, and so are copied unless copies are off. A workload's pods never are.
func (b *bench) reap(copies bool) error {
	const pods = 5000
	flag := fmt.Sprint("--copies=", copies)
	if err := errors.Join(b.kubectl(reapRule, "apply", "-f", "-"), b.createPods("bare", "i0", pods)); err != nil {
		return err
	}
	bare, err := concurrently(pods, func(i int) error {
		return b.Cluster.Client.CoreV1().Pods(namespace).Delete(b.ctx, fmt.Sprint("bare-", i), metav1.DeleteOptions{})
	})
	if err != nil {
		return err
	}
	sexton, err := b.run(b.Cluster.Kubeconfig, flag)
	if err != nil {
		return err
	}
	took, err := b.reapPods(sexton, 0, pods)
	if err != nil {
		return err
	}
	report("Reaping 5,000 pods with "+flag, "60%", ratio(bare, took) >= 0.6,
		"%.0f a second, %.0f%% of the bare client's %.0f", pods/took.Seconds(), 100*ratio(bare, took), pods/bare.Seconds())
	sexton.Kill()
	fmt.Printf("        Sexton and its bus used %s of CPU for each, from the creation of the pod on\n", rounded(sexton.CPU()/pods))
	return b.countReapCalls(flag)
}

// countReapCalls counts the API calls for 1,000 more pods. It is a run of its own, since the proxy takes time.
func (b *bench) countReapCalls(flag string) error {
	var own, shared atomic.Int64
	kubeconfig, err := b.proxy(func(_ http.ResponseWriter, r *http.Request) bool {
		if !isCounted(r) {
			return false
		}
		if strings.Contains(r.URL.Path, "/pods/") {
			own.Add(1)
		} else if own.Load() > 0 { // The calls before the first for a pod are those of Sexton's start.
			shared.Add(1)
		}
		return false
	})
	if err != nil {
		return err
	}
	sexton, err := b.run(kubeconfig, flag)
	if err != nil {
		return err
	}
	if _, err := b.reapPods(sexton, 1, 1000); err != nil {
		return err
	}
	report("API calls for each of 1,000", "1, and shared checks", own.Load() <= 1000 && shared.Load() < 500,
		"%.2f, and %.2f in reads that commands share", float64(own.Load())/1000, float64(shared.Load())/1000)
	return nil
}

// scale compares four deleters with one, on an API server that is so slow that it, and not the processor, is their limit.
func (b *bench) scale() error {
	slow, err := b.proxy(func(http.ResponseWriter, *http.Request) bool {
		time.Sleep(50 * time.Millisecond)
		return false
	})
	if err != nil {
		return err
	}
	busFlag, gateway, err := b.startCentralServices()
	if err != nil {
		return err
	}
	if _, err := b.launch("serve", "watcher", busFlag, "--kubeconfig", b.Cluster.Kubeconfig); err != nil {
		return err
	}
	var rates []float64
	for round, more := range []int{1, 3} {
		for range more {
			if _, err := b.launch("serve", "deleter", busFlag, "--kubeconfig", slow, "--concurrency", "4"); err != nil {
				return err
			}
		}
		pods := 200 + 600*round
		took, err := b.reapPods(gateway, round, pods)
		if err != nil {
			return err
		}
		rates = append(rates, float64(pods)/took.Seconds())
	}
	gain := rates[1] / rates[0]
	report("From 1 deleter to 4", "3.5 times", gain >= 3.5, "%.1f times, from %.0f to %.0f deletes a second", gain, rates[0], rates[1])
	return nil
}

// timeOneDelete returns the time from the creation of an old instance's pod to its delete.
func (b *bench) timeOneDelete(prefix string) (time.Duration, error) {
	began := time.Now()
	if err := b.createPods(prefix, "old", 1); err != nil {
		return 0, err
	}
	deleted, err := b.awaitWrites("delete", "pods", began, 1)
	return deleted.Sub(began), err
}

// freshWork returns the median of 21 such times.
func (b *bench) freshWork(prefix string) (time.Duration, error) {
	var times []time.Duration
	for i := range 21 {
		took, err := b.timeOneDelete(fmt.Sprint(prefix, i))
		if err != nil {
			return 0, err
		}
		times = append(times, took)
	}
	return median(times), nil
}

// refusingProxy returns a kubeconfig through which every delete of a pod called blocked-* gets a 429, and so does the first
// delete of one called stumbling-*.
func (b *bench) refusingProxy() (string, error) {
	var tried sync.Map
	return b.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodDelete {
			return false
		}
		_, isRepeat := tried.LoadOrStore(r.URL.Path, true)
		isRefused := strings.Contains(r.URL.Path, "/blocked-") || !isRepeat && strings.Contains(r.URL.Path, "/stumbling-")
		if isRefused {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return isRefused
	})
}

// blocked measures how much 5,000 commands that have to wait slow down a new one.
func (b *bench) blocked() error {
	kubeconfig, err := b.refusingProxy()
	if err != nil {
		return err
	}
	if err := b.kubectl(reapRule, "apply", "-f", "-"); err != nil {
		return err
	}
	sexton, err := b.run(kubeconfig)
	if err != nil {
		return err
	}
	usualAfterRefusal, err := b.freshWork("stumbling-usual")
	if err != nil {
		return err
	}
	usual, err := b.freshWork("usual")
	if err != nil {
		return err
	}
	if err := b.createPods("blocked", "old", 5000); err != nil {
		return err
	}
	if err := b.awaitClient(sexton, `"waiting":5000`, "status", "-o", "json"); err != nil {
		return err
	}
	if err := b.reportSlowdown("Fresh work behind 5,000 blocked commands", "fresh", usual); err != nil {
		return err
	}
	return b.reportSlowdown("The same, if it gets one 429 itself", "stumbling-fresh", usualAfterRefusal)
}

func (b *bench) reportSlowdown(what, prefix string, usual time.Duration) error {
	took, err := b.freshWork(prefix)
	if err != nil {
		return err
	}
	times := ratio(took, usual)
	report(what, "2 times", times <= 2, "%s, %.1f times its usual %s", rounded(took), times, rounded(usual))
	return nil
}

// takeover kills the active planner and the active watcher, each once it has a standby.
func (b *bench) takeover() error {
	busFlag, gateway, err := b.startCentralServices()
	if err != nil {
		return err
	}
	cluster := "--kubeconfig=" + b.Cluster.Kubeconfig
	watcher, err := b.launch("serve", "watcher", busFlag, cluster)
	if err == nil {
		_, err = b.launch("serve", "deleter", busFlag, cluster)
	}
	if err = errors.Join(err, b.awaitClient(gateway, "ReapRule", "status")); err != nil {
		return err
	}
	for service, active := range map[string]*rig.Process{"planner": b.planner, "watcher": watcher} {
		standby, err := b.launch("serve", service, busFlag, cluster)
		if err == nil {
			err = standby.AwaitReady(b.ctx)
		}
		if err != nil {
			return err
		}
		active.Kill()
		took, err := b.timeOneDelete(service)
		if err != nil {
			return err
		}
		report("From kill -9 of the "+service+" to the next delete", "10 s", took <= 10*time.Second, "%.1f s", took.Seconds())
	}
	return nil
}
