package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	manyConfigMaps = 50_000
	listLatency    = 50 * time.Millisecond
	// One page in throttleEvery gets a 429. They are counted and not drawn, so that luck favours neither client.
	throttleEvery = 100
	listRounds    = 3
)

var configMapsSynced = regexp.MustCompile(`(?m)^sexton_watch_synced\{.*kind="ConfigMap"\} 1$`)

func (b *bench) createConfigMaps(prefix string, count, size int, labels map[string]string) error {
	_, err := concurrently(count, func(i int) error {
		_, err := b.Cluster.Client.CoreV1().ConfigMaps(namespace).Create(b.ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(prefix, i), Labels: labels},
			Data:       map[string]string{"ballast": strings.Repeat("x", size)},
		}, metav1.CreateOptions{})
		return err
	})
	return err
}

// awaitConfigMaps waits until all ConfigMaps are listed and stored. /readyz does not wait for a list that takes long.
func (b *bench) awaitConfigMaps(sexton *rig.Process) error {
	return b.awaitMetric(sexton, configMapsSynced)
}

func (b *bench) awaitMetric(sexton *rig.Process, line *regexp.Regexp) error {
	return rig.Eventually(b.ctx, func() error {
		_, metrics, err := sexton.Request(b.ctx, http.MethodGet, "/metrics", nil, "")
		if err == nil && !line.MatchString(metrics) {
			time.Sleep(100 * time.Millisecond) // Asking takes processor time from what is being measured.
			return fmt.Errorf("no metric matches %s", line)
		}
		return err
	})
}

// slowList compares a first start of Sexton, up to when it has stored every ConfigMap's fact, with kubectl's list.
func (b *bench) slowList() error {
	if err := b.createConfigMaps("small-", manyConfigMaps, 200, nil); err != nil {
		return err
	}
	if err := b.kubectl(reloadRule, "apply", "-f", "-"); err != nil {
		return err
	}
	var pages atomic.Int64
	kubeconfig, err := b.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		time.Sleep(listLatency)
		if r.URL.Path != "/api/v1/configmaps" || pages.Add(1)%throttleEvery != throttleEvery/2 {
			return false
		}
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
		return true
	})
	if err != nil {
		return err
	}
	editing, stop := context.WithCancel(b.ctx)
	defer stop()
	go b.editEverySecond(editing, "small-0")

	var bare, own []time.Duration
	for range listRounds {
		pages.Store(0)
		began := time.Now()
		if err := b.kubectl("", "--kubeconfig", kubeconfig, "get", "configmaps", "--all-namespaces", "--chunk-size", "500"); err != nil {
			return err
		}
		bare = append(bare, time.Since(began))
		pages.Store(0)
		took, err := b.timeFirstList(kubeconfig)
		if err != nil {
			return err
		}
		own = append(own, took)
	}
	times := ratio(median(own), median(bare))
	report("50,000 ConfigMaps through 50 ms of latency and 1% of 429s", "2 times", times <= 2,
		"%.1f s, and kubectl %.1f s: %.2f times", median(own).Seconds(), median(bare).Seconds(), times)
	return nil
}

func (b *bench) timeFirstList(kubeconfig string) (time.Duration, error) {
	began := time.Now()
	sexton, err := b.run(kubeconfig)
	if err != nil {
		return 0, err
	}
	defer sexton.Drain()
	err = b.awaitConfigMaps(sexton)
	return time.Since(began), err
}

func (b *bench) editEverySecond(ctx context.Context, name string) {
	for i := 0; backoff.Sleep(ctx, time.Second); i++ {
		patch := fmt.Appendf(nil, `{"data": {"edit": "%d"}}`, i)
		// An edit that fails leaves both clients a little less to do.
		_, _ = b.Cluster.Client.CoreV1().ConfigMaps(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
}
