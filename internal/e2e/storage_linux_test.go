package e2e_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func (s *scene) awaitPage(path string, status int, want string) {
	s.Helper()
	s.eventually(func() error {
		got, body, err := s.sexton.Request(s.Context(), http.MethodGet, path, nil, "")
		if err == nil && (got != status || !strings.Contains(body, want)) {
			return fmt.Errorf("%s answers %d, and not %d with %q: %.500s", path, got, status, want, body)
		}
		return err
	})
}

func TestAFullDiskIsNamedEverywhereAndWorkResumesByItself(t *testing.T) {
	sharesCluster(t)
	s, disk := newScene(t), bustest.NewSmallDisk(t, 64)
	s.run(s.lab.Cluster.Kubeconfig, "--data-dir", filepath.Join(disk.Dir, "data"))
	app := s.deploy(rig.App{Name: "web", Refresh: "auto"})
	s.awaitIdle()

	disk.Fill(t, 0)
	var accepted []string
	s.eventually(func() error { // A file's last page may have room for a few.
		push := fmt.Sprintf(`{"image": "example.com/full:%d", "digest": %q}`, len(accepted), someDigest)
		status, body, err := s.sexton.Request(s.Context(), http.MethodPost, "/v1/images", nil, push)
		s.must(err)
		if status == http.StatusOK {
			accepted = append(accepted, push)
		}
		if !strings.Contains(body, "is full") {
			return fmt.Errorf("the push got %d: %s", status, body)
		}
		return nil
	})
	const cause = "the disk of the bus's data folder is full (no space left on device); free at least"
	s.awaitPage("/healthz", http.StatusServiceUnavailable, cause)
	s.awaitPage("/readyz", http.StatusServiceUnavailable, cause)
	s.awaitPage("/metrics", http.StatusOK, "sexton_bus_writable 0")
	s.awaitPage("/metrics", http.StatusOK, "sexton_bus_storage_ratio 1")
	// Whether the state can still be read depends on which write failed first.
	if status := s.sexton.Client(s.Context(), "status"); !strings.Contains(status.String(), cause) {
		t.Errorf("status does not say why: %s", status)
	}
	s.cli(1, cause, "doctor")
	if !strings.Contains(s.sexton.Log(), cause) {
		t.Error("the log does not say why")
	}

	disk.Free(t)
	s.awaitPage("/healthz", http.StatusOK, "ok")
	s.must(s.sexton.AwaitReady(s.Context()))
	s.ship("v2", 0, "1 workload ready")
	s.expectBuild("v2", app)
	for _, push := range accepted {
		_, body, err := s.sexton.Request(s.Context(), http.MethodPost, "/v1/images", nil, push)
		if !strings.Contains(body, `"repeat":true`) {
			t.Errorf("%s was accepted, and is not known: %s %v", push, body, err)
		}
	}
	if status := s.cli(0, "", "status").Stdout; strings.Contains(status, "Problem") {
		t.Errorf("the problem outlasts its cause:\n%s", status)
	}
}
