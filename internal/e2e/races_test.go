package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// awaitWrite announces a build, and waits until the write that follows is held up.
func (s *scene) awaitWrite(i *interception) {
	s.Helper()
	s.announce("v2", nil)
	s.awaitCaught(i)
}

func TestWhatChangesBetweenReadAndWriteIsDecidedAgain(t *testing.T) {
	sharesCluster(t)
	recreatePod := func(s *scene, web rig.App) {
		s.kubectl("", "delete", "pod", "web-0", "--wait=false")
		s.awaitBuild("v2", web)
	}
	kubectl := func(args string) func(*scene, rig.App) {
		return func(s *scene, _ rig.App) { s.kubectl("", strings.Fields(args)...) }
	}
	for name, c := range map[string]struct {
		strategy string
		meddle   func(*scene, rig.App)
		writes   []string
	}{
		"a deleted pod is recreated":  {"delete", recreatePod, nil},
		"an evicted pod is recreated": {"evict", recreatePod, nil},
		"a deleted pod is protected":  {"delete", kubectl("annotate pod/web-0 sexton.dev/protect=true"), nil},
		"an evicted pod is protected": {"evict", kubectl("annotate pod/web-0 sexton.dev/protect=true"), nil},
		"an evicted pod is labelled":  {"evict", kubectl("label pod/web-0 team=shop"), []string{"evict web"}},
		"the workload opts out":       {"pin", kubectl("annotate sts/web sexton.dev/refresh=never --overwrite"), nil},
		"the workload is edited":      {"pin", kubectl("label sts/web team=shop"), []string{"patch web"}},
		"its image is changed": {"pin", func(s *scene, _ rig.App) {
			s.kubectl("", "set", "image", "sts/web", "app="+s.newImage("other"))
		}, nil},
		"the workload is recreated": {"rollout", func(s *scene, web rig.App) {
			s.kubectl("", "delete", "sts/web", "--cascade=foreground")
			s.must(s.lab.Deploy(s.Context(), "v2", web))
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			intercepted := s.runIntercepted()
			web := s.deploy(rig.App{Name: "web", Kind: "StatefulSet", Refresh: c.strategy})
			s.awaitWrite(intercepted)
			c.meddle(s, web)
			intercepted.release <- false
			s.awaitIdle()
			s.expectWrites(c.writes...)
			if refused := s.changes()[0]; refused.Code != http.StatusConflict {
				t.Errorf("the stale write got %d", refused.Code)
			}
		})
	}
}

func TestALostReplyCausesNoSecondWrite(t *testing.T) {
	sharesCluster(t)
	for strategy, c := range map[string]struct{ write, entry string }{
		"rollout": {"patch web", "rollout web done ImagePushed"},
		"evict":   {"evict web", "evict web done AlreadyGone"},
	} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			intercepted := s.runIntercepted()
			s.deploy(rig.App{Name: "web", Kind: "StatefulSet", Refresh: strategy})
			s.awaitWrite(intercepted)
			intercepted.release <- true
			s.ship("v2", 0, "Refreshed")
			s.expectWrites(c.write)
			s.expectStory(strategy+" web waiting ClusterUnavailable", c.entry, "refresh web done Refreshed")
		})
	}
}

func TestADeleteWhoseReplyWasLostIsEnteredAsUndoable(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	intercepted := s.runIntercepting(func(r *http.Request) bool { return r.Method == http.MethodDelete })
	intercepted.release <- true
	s.expiryRule("{apiVersion: v1, kind: ConfigMap}")
	s.configMap("old", "annotations: {sexton.dev/expires: '2020-01-01'}")
	s.awaitStory("delete old done AlreadyGone")
	s.expectUndoable("old")
}

func TestSIGTERMFinishesTheWriteInHand(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	intercepted := s.runIntercepted()
	s.deploy(rig.App{Name: "web", Refresh: "rollout"})
	s.awaitWrite(intercepted)
	drained := make(chan int, 1)
	go func() { drained <- s.sexton.Drain() }()
	s.eventually(func() error {
		if _, _, err := s.sexton.Request(t.Context(), http.MethodGet, "/healthz", nil, ""); err == nil {
			return errors.New("it has not begun to drain")
		}
		return nil
	})
	intercepted.release <- false
	const outcome = `"action":"rollout","target":"Deployment %s/web","result":"done"`
	if status := <-drained; status != 0 || !strings.Contains(s.sexton.Log(), fmt.Sprintf(outcome, s.ns)) {
		t.Errorf("it exited with %d, or before the outcome was stored", status)
	}
	s.expectWrites("patch web")
}

func TestAnUnreachableClusterDelaysNoOther(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hung.Close)
	s.sexton = s.launch(nil, "run", "--data-dir", t.TempDir(),
		"--cluster", "hung="+s.kubeconfigFor(hung.URL), "--cluster", "fine="+s.cluster.Kubeconfig)
	web := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	s.awaitOutput(`"name":"fine","ready":true`, "status", "-o", "json")
	s.ship("v2", 0, "1 workload ready", "--cluster", "fine")
	s.expectBuild("v2", web)
}
