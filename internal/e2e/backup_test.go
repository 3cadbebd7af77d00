package e2e_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestARestoredBackupHoldsAndThenUndoesNothingThatCameLater(t *testing.T) {
	ownsCluster(t)
	s, folder := newScene(t), t.TempDir()
	file, first, second := filepath.Join(folder, "sexton.zip"), filepath.Join(folder, "first"), filepath.Join(folder, "second")
	// The registry would refute the older push too, so it is not asked.
	s.run(s.cluster.Kubeconfig, "--data-dir", first, "--registry-lookups=false")
	web := s.deploy(rig.App{Name: "web", Refresh: "pin"})
	undone, undoable := s.stamped("ConfigMap", "undone", "old"), s.stamped("ConfigMap", "undoable", "old")
	s.reapRule(reapConfigMaps, "value: new")
	undoneID, undoableID := s.deleteOf(undone).ID, s.deleteOf(undoable).ID
	s.cli(0, "Paused", "pause")
	s.announce("v2", nil)
	s.awaitStory("refresh web held Paused")
	s.cli(0, "Wrote "+file, "backup", file, "--reason", "before the move")
	s.cli(0, "took a backup (before the move)", "log")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v: %v", info, err)
	}

	s.cli(0, "Resumed", "resume")
	s.awaitBuild("v2", web)
	s.ship("v3", 0, "ready")
	s.cli(0, "brought back", "undo", undoneID)
	s.cli(2, "--data-dir and --nats exclude each other", "restore", file, "--data-dir", first, "--nats", "nats://127.0.0.1:1")
	s.cli(1, "is not empty … move the folder aside", "restore", file, "--data-dir", first)
	s.sexton.Kill()
	whole, err := os.ReadFile(file)
	s.must(err)
	s.cli(1, "cannot reach Sexton", "backup", file) // It leaves the earlier file as it is.
	s.cli(0, "The backup is whole", "restore", file, "--check")

	restore := func(data []byte) (string, error) {
		cmd := s.lab.Binary.Command(t.Context(), nil, "restore", "-", "--data-dir", second, "--reason", "the disk failed")
		cmd.Stdin = bytes.NewReader(data)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	if output, err := restore(whole[:len(whole)-1]); err == nil || !strings.Contains(output, "cut short") {
		t.Fatalf("a cut file got %q: %v", output, err)
	}
	if left, err := os.ReadDir(folder); err != nil || len(left) != 2 {
		t.Errorf("the failures have left %v: %v", left, err)
	}
	if output, err := restore(whole); err != nil || !strings.Contains(output, "sexton resume") {
		t.Fatalf("got %q: %v", output, err)
	}

	later := s.stamped("ConfigMap", "later", "old")
	s.run(s.cluster.Kubeconfig, "--data-dir", second, "--registry-lookups=false")
	s.awaitStory("delete later held StoreRestored", "refresh web skipped Superseded", "delete undone skipped Restored")
	s.cli(0, `"reason":"StoreRestored" … "note":"the disk failed"`, "log", "-o", "json")
	s.expectUntouched(later)
	s.cli(0, "Resumed", "resume")
	s.awaitGone(later)
	s.cli(0, "brought back", "undo", undoableID)
	s.awaitIdle()
	s.expectBuild("v3", web)
	s.expectWrites("delete undone", "delete undoable", "delete later", "create undone", "create undoable", "patch web", "patch web")
}
