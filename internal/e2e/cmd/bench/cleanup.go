package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	cleanupRounds = 3
	// idleTime is so long that a call which is made once a minute falls into it, with the presets and without.
	idleTime = 65 * time.Second
	// shrinkVariable names a number that the sizes are divided by, for trying the measure out.
	shrinkVariable = "BENCH_SHRINK"
)

var podsSynced = regexp.MustCompile(`(?m)^sexton_watch_synced\{.*kind="Pod"\} 1$`)

// cleanupBench is a cluster with work for the clean-up presets.
type cleanupBench struct {
	*bench
	// Each of the apps has ten pods and a ConfigMap. So many further ConfigMaps are unused.
	apps, unused int
	// presets holds what `sexton preset` prints for each.
	presets []string
}

// cleanup measures what the clean-up presets cost in memory and in calls, and how long `sexton scan` takes.
func (b *bench) cleanup() error {
	shrink, err := strconv.Atoi(cmp.Or(os.Getenv(shrinkVariable), "1"))
	if err != nil || shrink < 1 || shrink > 1000 {
		return fmt.Errorf("%s must be a whole number from 1 to 1000", shrinkVariable)
	}
	c := &cleanupBench{bench: b, apps: 2000 / shrink, unused: 3000 / shrink}
	for _, step := range []func() error{c.readPresets, c.populate, c.compareMemory, c.compareCalls, c.compareScan} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *cleanupBench) size() string {
	return fmt.Sprintf("%d pods and %d ConfigMaps", 10*c.apps, c.apps+c.unused)
}

func (c *cleanupBench) readPresets() error {
	files, _ := fs.Glob(deploy.Manifests, "presets/*.yaml") // It fails only on a malformed pattern.
	for _, file := range files {
		output := c.Binary.Run(c.ctx, nil, "preset", strings.TrimSuffix(path.Base(file), ".yaml"))
		if output.Status != 0 {
			return fmt.Errorf("sexton preset: %s", output)
		}
		if strings.Contains(output.Stdout, "\nkind: "+cleanup.RuleKind+"\n") {
			c.presets = append(c.presets, output.Stdout)
		}
	}
	return nil
}

func (c *cleanupBench) populate() error {
	var template corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(realisticPod), &template); err != nil {
		return err
	}
	_, err := concurrently(c.apps, func(i int) error { return c.createApp(template.DeepCopy(), i) })
	return errors.Join(err, c.createConfigMaps("used-", c.apps, 1000, nil), c.createConfigMaps("unused-", c.unused, 1000, nil))
}

// createApp makes ten running pods that mount a ConfigMap. The preset old-pods reads the start time only of pods whose
// owner is of apps/v1, so theirs is a Deployment. It is paused, and so makes no pods of its own.
func (c *cleanupBench) createApp(template *corev1.Pod, index int) error {
	name := fmt.Sprint("app-", index)
	template.Labels["app.kubernetes.io/name"] = name
	template.Spec.Volumes[0].ConfigMap.Name = fmt.Sprint("used-", index)
	owner, err := c.Cluster.Client.AppsV1().Deployments(namespace).Create(c.ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Paused:   true,
			Replicas: new(int32(10)),
			Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	template.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	for replica := range 10 {
		template.Name = fmt.Sprint(name, "-5d8f7c9b64-", replica)
		if err := c.createRunning(template, index); err != nil {
			return err
		}
	}
	return nil
}

// start starts Sexton on a fresh store, with the presets or with no rule at all, and waits until it has taken everything in.
func (c *cleanupBench) start(kubeconfig string, withPresets bool) (*rig.Process, error) {
	// The rules are made anew, so that their status is this process's.
	err := c.kubectl("", "delete", "cleanuprules", "--all")
	if err == nil && withPresets {
		err = c.kubectl(strings.Join(c.presets, "---\n"), "create", "-f", "-")
	}
	if err != nil {
		return nil, err
	}
	sexton, err := c.run(kubeconfig)
	if err == nil {
		err = c.awaitMetric(sexton, podsSynced)
	}
	if err == nil && withPresets {
		err = c.awaitPresets()
	}
	time.Sleep(5 * time.Second)
	return sexton, err
}

// awaitPresets waits until each preset is ready, and each unused ConfigMap waits for its time to be up.
func (c *cleanupBench) awaitPresets() error {
	if err := c.kubectl("", "wait", "cleanuprules", "--all", "--for=condition=Ready", "--timeout=5m"); err != nil {
		return err
	}
	return c.kubectl("", "wait", "cleanuprule/unused-configmaps", fmt.Sprint("--for=jsonpath={.status.counts.waiting}=", c.unused),
		"--timeout=5m")
}

func (c *cleanupBench) compareMemory() error {
	peaks := map[bool][]int{}
	for _, withPresets := range slices.Repeat([]bool{false, true}, cleanupRounds) {
		sexton, err := c.start(c.Cluster.Kubeconfig, withPresets)
		if err != nil {
			return err
		}
		peak, err := peakMB(sexton)
		if err != nil {
			return err
		}
		sexton.Drain()
		peaks[withPresets] = append(peaks[withPresets], peak)
	}
	with, without := median(peaks[true]), median(peaks[false])
	times := float64(with) / float64(without)
	report(fmt.Sprintf("Peak memory with %d clean-up presets on %s", len(c.presets), c.size()), "1.2 times", times <= 1.2,
		"%d MB of %v, and without them %d MB of %v: %.2f times", with, peaks[true], without, peaks[false], times)
	return nil
}

// idleCalls counts every request that Sexton makes while nothing changes, by its method and path.
func (c *cleanupBench) idleCalls(withPresets bool) (map[string]int, error) {
	var mu sync.Mutex
	calls := map[string]int{}
	kubeconfig, err := c.proxy(func(_ http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		calls[r.Method+" "+r.URL.Path]++
		return false
	})
	if err != nil {
		return nil, err
	}
	sexton, err := c.start(kubeconfig, withPresets)
	if err != nil {
		return nil, err
	}
	defer sexton.Drain()
	mu.Lock()
	clear(calls)
	mu.Unlock()
	time.Sleep(idleTime)
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(calls), nil
}

func (c *cleanupBench) compareCalls() error {
	without, err := c.idleCalls(false)
	if err != nil {
		return err
	}
	with, err := c.idleCalls(true)
	if err != nil {
		return err
	}
	more, usual, listed := 0, 0, ""
	for _, n := range without {
		usual += n
	}
	for _, call := range slices.Sorted(maps.Keys(with)) {
		// A call that Sexton makes at intervals in any case can fall once more into one stretch of time than into another.
		if with[call] > without[call]+min(without[call], 1) {
			more += with[call] - without[call]
			listed += fmt.Sprintf("\n          %s: %d, and %d without", call, with[call], without[call])
		}
	}
	what := fmt.Sprintf("Calls in %.0f s idle with those presets", idleTime.Seconds())
	report(what, "none", more == 0, "%d beyond the %d without them", more, usual)
	if listed != "" {
		fmt.Println(listed[1:])
	}
	return nil
}

// kindsRead returns the kinds that the presets need, as kubectl takes them.
func (c *cleanupBench) kindsRead() (string, error) {
	set := jobs.All.NewRuleSet()
	for _, preset := range c.presets {
		var rule struct {
			Metadata metav1.ObjectMeta
			Spec     json.RawMessage
		}
		if err := yaml.Unmarshal([]byte(preset), &rule); err != nil {
			return "", err
		}
		set.Put(&pb.Object{
			Ref:    &pb.Ref{ApiVersion: rules.APIVersion, Kind: cleanup.RuleKind, Name: rule.Metadata.Name, Uid: rule.Metadata.Name},
			Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(rule.Spec)}},
		})
	}
	var names []string
	for _, rule := range set.All() {
		if rule.Problem != "" {
			return "", fmt.Errorf("%s: %s", rule.Key, rule.Problem)
		}
		for _, need := range rule.Needs {
			names = append(names, strings.ToLower(need.Kind.Key()))
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ","), nil
}

// scan fails unless `sexton scan` finds each unused ConfigMap once, and nothing else.
func (c *cleanupBench) scan() error {
	output := c.Binary.Run(c.ctx, nil, "scan", "--kubeconfig", c.Cluster.Kubeconfig, "-o", "json")
	if output.Status != 0 {
		return fmt.Errorf("sexton scan: %.2000s", output)
	}
	found := map[string]bool{}
	for line := range strings.Lines(output.Stdout) {
		var finding rig.Entry
		if err := json.Unmarshal([]byte(line), &finding); err != nil {
			return err
		}
		target := finding.Target
		if target.Kind != "ConfigMap" || !strings.HasPrefix(target.Name, "unused-") || found[target.Name] {
			return fmt.Errorf("sexton scan has a line too many: %s", line)
		}
		found[target.Name] = true
	}
	if len(found) != c.unused {
		return fmt.Errorf("sexton scan found %d of %d unused ConfigMaps", len(found), c.unused)
	}
	return nil
}

func (c *cleanupBench) compareScan() error {
	kinds, err := c.kindsRead()
	if err != nil {
		return err
	}
	var names, tables, scans []time.Duration
	timed := func(times *[]time.Duration, do func() error) error {
		began := time.Now()
		err := do()
		*times = append(*times, time.Since(began))
		return err
	}
	for range cleanupRounds {
		if err := errors.Join(
			timed(&names, func() error { return c.kubectl("", "get", kinds, "--all-namespaces", "-o", "name") }),
			timed(&tables, func() error { return c.kubectl("", "get", kinds, "--all-namespaces") }),
			timed(&scans, c.scan),
		); err != nil {
			return err
		}
	}
	// The target goes by the faster listing. For names kubectl decodes whole objects, and for tables it does not.
	times := ratio(median(scans), min(median(names), median(tables)))
	report("sexton scan of "+c.size(), "2 times", times <= 2,
		"%.1f s, and kubectl %.1f s for names and %.1f s for tables: %.2f times the faster",
		median(scans).Seconds(), median(names).Seconds(), median(tables).Seconds(), times)
	return nil
}
