package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const (
	teamRule = `{apiVersion: sexton.dev/v1alpha1, kind: ExpiryRule, metadata: {name: %[1]s}, spec: {
  mode: Enforce, namespaces: [%[1]s], kinds: [{apiVersion: v1, kind: ConfigMap}]}}`
	objectsPerRule = 10
	ruleEdits      = 10
)

// ruleCosts is the processor time that Sexton takes with some number of rules.
type ruleCosts struct {
	firstStart, restart, edit time.Duration
}

// manyRules compares 1,000 ExpiryRules with 100. Each has a namespace with ten objects that expire next week.
func (b *bench) manyRules() error {
	var rules []rig.Object
	var costs []ruleCosts
	for _, count := range []int{100, 1000} {
		added := make([]rig.Object, count-len(rules))
		if _, err := concurrently(len(added), func(i int) (err error) {
			added[i], err = b.createTeam(fmt.Sprint("team-", len(rules)+i))
			return err
		}); err != nil {
			return err
		}
		rules = append(rules, added...)
		cost, err := b.costsOfRules(rules[:ruleEdits], count)
		if err != nil {
			return err
		}
		costs = append(costs, cost)
	}
	const from = ", from 100 to 1,000 rules"
	reportGrowth("CPU for an edit of one rule"+from, costs[0].edit, costs[1].edit)
	reportGrowth("CPU for a restart"+from, costs[0].restart, costs[1].restart)
	reportGrowth("CPU for a start on an empty store"+from, costs[0].firstStart, costs[1].firstStart)
	return nil
}

// reportGrowth reports what ten times the input costs.
func reportGrowth(what string, small, large time.Duration) {
	times := ratio(large, small)
	report(what, "12 times", times <= 12, "%.1f times, from %s to %s", times, rounded(small), rounded(large))
}

// createTeam makes a namespace with its objects, and returns its rule.
func (b *bench) createTeam(name string) (rig.Object, error) {
	if _, err := rig.Create(b.ctx, b.Cluster, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)); err != nil {
		return rig.Object{}, err
	}
	for i := range objectsPerRule {
		metadata := metav1.ObjectMeta{Name: fmt.Sprint("preview-", i), Annotations: map[string]string{"sexton.dev/ttl": "7d"}}
		_, err := b.Cluster.Client.CoreV1().ConfigMaps(name).Create(b.ctx, &corev1.ConfigMap{ObjectMeta: metadata}, metav1.CreateOptions{})
		if err != nil {
			return rig.Object{}, err
		}
	}
	return rig.Create(b.ctx, b.Cluster, fmt.Sprintf(teamRule, name))
}

func (b *bench) costsOfRules(edited []rig.Object, count int) (costs ruleCosts, err error) {
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err != nil {
		return costs, err
	}
	defer sexton.Drain()
	if costs.firstStart, err = b.cpuOfStart(sexton); err != nil {
		return costs, err
	}
	sexton.Drain()
	if err := sexton.Start(b.ctx); err != nil {
		return costs, err
	}
	if costs.restart, err = b.cpuOfStart(sexton); err != nil {
		return costs, err
	}
	total, err := sextonCPU(sexton, func() error {
		var failures error
		for _, rule := range edited {
			failures = errors.Join(failures, rule.Patch(b.ctx, fmt.Sprintf("{spec: {warnBefore: %dm}}", count)), b.awaitReported(rule))
		}
		return errors.Join(failures, b.awaitQuiet(sexton.Handle().Pid))
	})
	costs.edit = total / ruleEdits
	return costs, err
}

// cpuOfStart returns the processor time that a new process has used once it has nothing left to do.
func (b *bench) cpuOfStart(sexton *rig.Process) (time.Duration, error) {
	defer profile(sexton)()
	if err := errors.Join(sexton.AwaitReady(b.ctx), b.awaitConfigMaps(sexton), b.awaitQuiet(sexton.Handle().Pid)); err != nil {
		return 0, err
	}
	return cpuOf(sexton.Handle().Pid)
}

// awaitReported waits until a rule's status is about its present generation.
func (b *bench) awaitReported(rule rig.Object) error {
	ctx, cancel := context.WithTimeout(b.ctx, 5*time.Minute)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		now, err := rule.Now(ctx)
		if err != nil {
			return err
		}
		if observed, _, _ := unstructured.NestedInt64(now.Object, "status", "observedGeneration"); observed == now.GetGeneration() {
			return nil
		}
	}
}
