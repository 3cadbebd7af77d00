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
func (b *bench) createPods(namespace, prefix, instance string, n int) error {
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

// awaitCaughtUp waits until Sexton has reapRule, and it and the control plane have nothing left to do.
func (b *bench) awaitCaughtUp(sexton *rig.Process) error {
	if err := b.awaitClient(sexton, "ReapRule", "status"); err != nil {
		return err
	}
	return b.awaitQuiet(append(b.Cluster.ProcessIDs(), sexton.Handle().Pid)...)
}

// stampPods makes n pods of the current instance, which is that of this round.
func (b *bench) stampPods(sexton *rig.Process, round, n int) error {
	if err := b.createPods(namespace, fmt.Sprint("round", round), fmt.Sprint("i", round), n); err != nil {
		return err
	}
	return b.awaitCaughtUp(sexton)
}

// reapStamped returns the time from a change of the id to the last delete of a round's n pods.
func (b *bench) reapStamped(round, n int) (time.Duration, error) {
	began := time.Now()
	if err := b.setInstance(fmt.Sprint("i", round+1)); err != nil {
		return 0, err
	}
	last, err := b.awaitWrites("delete", "pods", began, n)
	return last.Sub(began), err
}

const reapedPods, reapRounds = 5000, 3

// reapCost is what deleting reapedPods takes. The processor time counts until all has come to rest.
type reapCost struct {
	elapsed, controlPlane, sexton time.Duration
}

// reap measures the deletes of pods that have no owner, and so are copied unless copies are off. A workload's pods never are.
func (b *bench) reap(copies bool) error {
	flag := fmt.Sprint("--copies=", copies)
	if err := b.kubectl(reapRule, "apply", "-f", "-"); err != nil {
		return err
	}
	var rates, shares, costs, loads []float64
	var cpu []time.Duration
	for round := range reapRounds {
		bare, err := b.bareReap()
		if err != nil {
			return err
		}
		own, err := b.ownReap(round, flag)
		if err != nil {
			return err
		}
		rates, shares = append(rates, reapedPods/own.elapsed.Seconds()), append(shares, 100*ratio(bare.elapsed, own.elapsed))
		costs, loads = append(costs, ratio(own.sexton, bare.controlPlane)), append(loads, ratio(own.controlPlane, bare.controlPlane))
		cpu = append(cpu, own.sexton/reapedPods)
	}
	report("Reaping 5,000 pods with "+flag+", of the bare client's rate", "50%", median(shares) >= 50,
		"%s, at %.0f a second", spread("%.0f%%", shares), median(rates))
	report("Sexton's CPU for one of those deletes, over the control plane's for a bare one", "0.7", median(costs) <= 0.7,
		"%s, at %d µs", spread("%.2f", costs), median(cpu).Microseconds())
	fmt.Printf("        The control plane's CPU with Sexton, over that for a bare delete: %s\n", spread("%.2f", loads))
	return b.countReapCalls(flag)
}

// bareReap has the bare client delete pods while no Sexton runs.
func (b *bench) bareReap() (cost reapCost, err error) {
	controlPlane := b.Cluster.ProcessIDs()
	if err := errors.Join(b.createPods(namespace, "bare", "bare", reapedPods), b.awaitQuiet(controlPlane...)); err != nil {
		return cost, err
	}
	cost.controlPlane, err = cpuDuring(controlPlane, func() (err error) {
		cost.elapsed, err = concurrently(reapedPods, func(i int) error {
			return b.Cluster.Client.CoreV1().Pods(namespace).Delete(b.ctx, fmt.Sprint("bare-", i), metav1.DeleteOptions{})
		})
		return errors.Join(err, b.awaitQuiet(controlPlane...))
	})
	return cost, err
}

// ownReap has a new Sexton delete pods that were made while it ran.
func (b *bench) ownReap(round int, flag string) (cost reapCost, err error) {
	sexton, err := b.run(b.Cluster.Kubeconfig, flag)
	if err != nil {
		return cost, err
	}
	defer sexton.Drain()
	if err := b.stampPods(sexton, round, reapedPods); err != nil {
		return cost, err
	}
	cost.sexton, err = sextonCPU(sexton, func() (err error) {
		cost.controlPlane, err = cpuDuring(b.Cluster.ProcessIDs(), func() (err error) {
			cost.elapsed, err = b.reapStamped(round, reapedPods)
			return errors.Join(err, b.awaitQuiet(append(b.Cluster.ProcessIDs(), sexton.Handle().Pid)...))
		})
		return err
	})
	return cost, err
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
	if err := b.stampPods(sexton, reapRounds, 1000); err != nil {
		return err
	}
	if _, err := b.reapStamped(reapRounds, 1000); err != nil {
		return err
	}
	fmt.Printf("        API calls for each of 1,000: %.2f, and %.2f in reads that commands share\n",
		float64(own.Load())/1000, float64(shared.Load())/1000)
	return nil
}

// timeOneDelete returns the time from the creation of an old instance's pod to its delete.
func (b *bench) timeOneDelete(prefix string) (time.Duration, error) {
	began := time.Now()
	if err := b.createPods(namespace, prefix, "old", 1); err != nil {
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
	if err := b.createPods(namespace, "blocked", "old", 5000); err != nil {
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
