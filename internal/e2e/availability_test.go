package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func isAvailable(pod *corev1.Pod, minReady time.Duration) bool {
	return rig.IsReady(pod) && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && time.Since(condition.LastTransitionTime.Time) >= minReady
	})
}

// allAvailable reports whether each of an app's pods has been ready for minReady.
func (s *scene) allAvailable(app rig.App, minReady time.Duration) bool {
	s.Helper()
	return !slices.ContainsFunc(s.pods(app), func(pod corev1.Pod) bool { return !isAvailable(&pod, minReady) })
}

// appsWithNoneAvailable returns the apps that have pods, but no available one.
func appsWithNoneAvailable(pods map[types.UID]*corev1.Pod, minReady time.Duration) (names []string) {
	available := map[string]bool{}
	for _, pod := range pods {
		available[appOf(pod.Name)] = available[appOf(pod.Name)] || isAvailable(pod, minReady)
	}
	for name, some := range available {
		if !some {
			names = append(names, name)
		}
	}
	return names
}

func TestEachReplacementIsAvailableBeforeTheNextPodGoesAndBeforeTheVerdict(t *testing.T) {
	sharesCluster(t)
	const minReady = 3 * time.Second
	s := running(t)
	apps := s.deployAll(
		rig.App{Name: "evicted", Kind: "StatefulSet", Replicas: 2, OnDelete: true, Refresh: "auto"},
		rig.App{Name: "pinned", Kind: "StatefulSet", Replicas: 2, OnDelete: true, Refresh: "auto", Policy: cached},
		rig.App{Name: "rolled", Kind: "StatefulSet", Replicas: 2, Refresh: "auto"},
	)
	patch := fmt.Sprintf(`{"spec": {"minReadySeconds": %d}}`, minReady/time.Second)
	s.kubectl("", "patch", "statefulsets", "evicted", "pinned", "rolled", "--patch", patch)
	s.kubectl("", "wait", "statefulsets", "--all", "--for", "jsonpath={.status.observedGeneration}=2")
	s.eventually(func() error {
		for _, app := range apps {
			if !s.allAvailable(app, minReady) {
				return fmt.Errorf("%s is not available yet", app.Name)
			}
		}
		return nil
	})
	stop := s.watchPods(func(pods map[types.UID]*corev1.Pod) {
		for _, name := range appsWithNoneAvailable(pods, minReady) {
			t.Errorf("%s had no pod available", name)
		}
	})
	s.ship("v2", 0, "minReadySeconds … 3 workloads ready")
	for _, app := range apps {
		if !s.allAvailable(app, minReady) {
			t.Errorf("%s was called ready before it was available", app.Name)
		}
	}
	stop()
	s.expectBuild("v2", apps...)
}

func TestAnEvictionThatMeetsAChangedPodCostsItsBudgetNothing(t *testing.T) {
	sharesCluster(t)
	for name, c := range map[string]struct {
		annotation     string
		mayTouchBudget bool
		status         int
		verdict        string
		writes         []string
	}{
		"given back":              {"note=x", true, 0, "Refreshed", []string{"patch budget", "evict web", "evict web"}},
		"given back, protected":   {"sexton.dev/protect=true", true, 1, "Protected", []string{"patch budget", "evict web"}},
		"used, lacking the right": {"note=x", false, 0, "Refreshed", []string{"delete web", "evict web"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			intercepted, through := s.intercept(s.isChange)
			s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
				if !c.mayTouchBudget && strings.Contains(r.URL.Path, "/poddisruptionbudgets") {
					http.Error(w, "forbidden", http.StatusForbidden)
					return
				}
				through(w, r, apiServer)
			}))
			s.deploy(rig.App{Name: "web", Kind: "StatefulSet", Replicas: 2, Refresh: "evict"})
			s.kubectl("", "create", "pdb", "budget", "--selector", "app=web", "--max-unavailable", "1")
			s.kubectl("", "wait", "pdb/budget", "--for", "jsonpath={.status.disruptionsAllowed}=1")
			s.awaitWrite(intercepted)
			s.kubectl("", "annotate", "pod/web-0", c.annotation)
			intercepted.release <- false

			s.ship("v2", c.status, c.verdict, "--timeout", "60s") // The API server forgets a disruption after two minutes.
			s.kubectl("", "wait", "pdb/budget", "--for", "jsonpath={.status.disruptionsAllowed}=1")
			s.expectWrites(c.writes...)
		})
	}
}
