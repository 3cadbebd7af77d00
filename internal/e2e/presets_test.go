package e2e_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

func TestEachCleanupPresetTakesItsTargetsAndNoDecoy(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	maker := s.newSpecimenMaker()
	maker.installRelease("unused-secrets", "secret")
	maker.installRelease("unused-configmaps", "configmap")
	specimens := s.readSpecimens("presets.yaml")
	specimens["old-pods"] = s.oldPods()

	var chores []*chore
	for _, rule := range s.cleanupPresets() {
		chores = append(chores, maker.newChore(rule, specimens))
	}
	if len(specimens) > 0 {
		t.Fatalf("there are no presets for %v", slices.Collect(maps.Keys(specimens)))
	}
	fewestReady := s.watchReadyByApp()
	maker.runChores(chores)
	if fewest := fewestReady(); fewest["web"] != 2 || fewest["db"] != 1 {
		t.Errorf("want one pod of each workload evicted at a time, but at worst these were ready: %v", fewest)
	}
}

// cleanupPresets returns the CleanupRules that `sexton preset` prints, and one for each other kind that can be unused.
func (s *scene) cleanupPresets() (rules []map[string]any) {
	s.Helper()
	files, err := fs.Glob(deploy.Manifests, "presets/*.yaml")
	s.must(err)
	printed := map[string]string{}
	for _, file := range files {
		name := strings.TrimSuffix(path.Base(file), ".yaml")
		printed[name] = s.cli(0, "kind: ", "preset", name).Stdout
		if strings.Contains(printed[name], "kind: CleanupRule") {
			rules = append(rules, s.dryRunRule(printed[name]))
		}
	}
	for _, kind := range []string{"ServiceAccount", "Service", "Namespace"} {
		otherKind := strings.NewReplacer("ConfigMap", kind, "configmap", strings.ToLower(kind))
		rules = append(rules, s.dryRunRule(otherKind.Replace(printed["unused-configmaps"])))
	}
	return rules
}

// dryRunRule reads a rule that users will copy, and which must therefore delete nothing as it stands.
func (s *scene) dryRunRule(text string) map[string]any {
	s.Helper()
	rule := s.fromYAML(text)
	if spec := rule["spec"].(map[string]any); spec["mode"] != "DryRun" || spec["irreversible"] == true {
		s.Errorf("this rule should be in DryRun mode, and leave irreversible to the user:\n%s", text)
	}
	return rule
}

// installRelease has Helm install a chart, and keep its record in the kind of object that driver names.
func (m *specimenMaker) installRelease(namespace, driver string) {
	m.Helper()
	m.needNamespace(namespace)
	helm, err := sandbox.DeployTool("helm")
	m.must(err)
	install := exec.CommandContext(m.Context(), helm, "install", "shop", "testdata/cleanup/chart", "--namespace", namespace)
	install.Env = []string{"HOME=" + m.TempDir(), "KUBECONFIG=" + m.cluster.Kubeconfig, "HELM_DRIVER=" + driver}
	if output, err := install.CombinedOutput(); err != nil {
		m.Fatalf("helm install: %v\n%s", err, output)
	}
}

// oldPods runs workloads in the scene's namespace, and backdates their pods to either side of the preset's 30 days.
func (s *scene) oldPods() (specimens []*specimen) {
	s.Helper()
	workloads := []struct {
		app   rig.App
		days  int
		stays string
	}{
		{app: rig.App{Name: "web", Replicas: 3}, days: 31},
		{app: rig.App{Name: "db", Kind: "StatefulSet", Replicas: 2}, days: 31},
		{app: rig.App{Name: "agent", Kind: "DaemonSet"}, days: 31},
		// It has a day left.
		{app: rig.App{Name: "younger"}, days: 29, stays: "Grace"},
		// Nothing would replace it.
		{app: rig.App{Name: "bare", Kind: "Pod"}, days: 31, stays: "ConditionFalse"},
		// Its owner is of none of the three kinds.
		{app: rig.App{Name: "legacy", Kind: "ReplicationController"}, days: 31, stays: "ConditionFalse"},
		// Its disruption budget allows no eviction.
		{app: rig.App{Name: "guarded"}, days: 31, stays: "DisruptionBudget"},
	}
	var apps []rig.App
	for _, workload := range workloads {
		apps = append(apps, workload.app)
	}
	apps = s.deployAll(apps...)
	s.budget(rig.App{Name: "guarded"})
	for i, workload := range workloads {
		started := time.Now().AddDate(0, 0, -workload.days).UTC().Format(time.RFC3339)
		for _, pod := range s.pods(apps[i]) {
			specimens = append(specimens, &specimen{
				Find:   fmt.Sprintf("Pod %s/%s", s.ns, pod.Name),
				Status: map[string]any{"startTime": started},
				Goes:   workload.stays == "",
				Stays:  workload.stays,
			})
		}
	}
	return specimens
}

// watchReadyByApp returns a function that says how few pods of web and db were ready at any time since.
func (s *scene) watchReadyByApp() func() map[string]int {
	s.Helper()
	fewest := map[string]int{"web": 3, "db": 2}
	stop := s.watchPods(func(pods map[types.UID]*corev1.Pod) {
		all := slices.Collect(maps.Values(pods))
		for app := range fewest {
			fewest[app] = min(fewest[app], count(all, func(pod *corev1.Pod) bool { return pod.Labels["app"] == app && rig.IsReady(pod) }))
		}
	})
	return func() map[string]int {
		stop()
		return fewest
	}
}
