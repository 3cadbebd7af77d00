package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// runIn starts `sexton run` on a data folder, and makes it the scene's Sexton.
func (s *scene) runIn(folder string, flags ...string) *rig.Process {
	s.Helper()
	s.sexton = s.launch(nil, append([]string{"run", "--kubeconfig", s.cluster.Kubeconfig, "--data-dir", folder}, flags...)...)
	s.must(s.sexton.AwaitReady(s.Context()))
	return s.sexton
}

// copyOf copies a data folder that no process is using.
func (s *scene) copyOf(folder string) string {
	s.Helper()
	copied := filepath.Join(s.TempDir(), "data")
	s.must(os.CopyFS(copied, os.DirFS(folder)))
	return copied
}

// expectNoHold fails if Sexton distrusts its store, once it has dealt with all that it knows of.
func (s *scene) expectNoHold() {
	s.Helper()
	s.awaitIdle()
	if status := s.cli(0, "", "status").Stdout; strings.Contains(status, "Held") {
		s.Fatalf("a sound store is held: %s", status)
	}
}

func TestAnOldCopyOfTheStoreHoldsEveryWriteAndGetsBackLaterPausesAndRejections(t *testing.T) {
	ownsCluster(t)
	s, data := newScene(t), t.TempDir()
	s.runIn(data)
	s.reapRule(reapConfigMaps+", mode: Approve", "value: new")
	old := s.stampedMany("old", 2)
	s.awaitHeld(2)
	s.cli(0, "Paused", "pause", "--reason", "an earlier one")
	s.cli(0, "Approved 2", "approve", "--rule", s.ns)
	s.sexton.Drain()
	backup := s.copyOf(data)

	s.runIn(data)
	s.expectNoHold()
	s.cli(0, "Rejected 1", "reject", s.heldID("old-0"), "--reason", "still in use")
	s.cli(0, "Paused", "pause", "--rule", s.ns, "--reason", "the incident")
	s.cli(0, "Resumed: everything", "resume", "--exact")
	s.sexton.Kill()

	s.runIn(backup)
	const lost = "older than its clusters (StoreRestored … lacks pushes … in force again: 1 … stand again: 1 … sexton resume --hold"
	s.cli(0, "Held: … "+lost+" … Paused: rule ReapRule/"+s.ns+" … the incident", "status")
	s.cli(1, lost, "doctor")
	s.awaitHeld(1) // An approval from before a hold is asked for again.
	s.cli(0, "Approved 1", "approve", "--rule", s.ns)
	s.awaitOutput("held … StoreRestored", "queue")
	s.cli(0, "Held: … StoreRestored", "why", "cm/old-1", "-n", s.ns)
	s.awaitOutput("StoreRestored", "log")
	s.awaitValue("the gauge", "true", func() string {
		return fmt.Sprint(strings.Contains(s.get(s.sexton, "/metrics"), `sexton_store_held{reason="StoreRestored"} 1`))
	})
	s.cli(1, "Held: … StoreRestored", "resume", "--cluster", "sandbox")

	// Ending the hold lifts no pause of an operator's, and a restart does not bring it back.
	s.cli(0, "Ended the hold for StoreRestored … Still paused: everything", "resume", "--hold")
	s.cli(0, "There is no hold to end … Still paused: everything", "resume", "--hold")
	s.restart(s.sexton)
	s.expectNoHold()
	s.expectUntouched(old...)
	s.cli(0, "Resumed", "resume")
	s.awaitGone(old[1])
	s.awaitIdle()
	s.expectUntouched(old[0])
	s.cli(0, "still in use … come back from the cluster", "why", "cm/old-0", "-n", s.ns)
}

func TestAWorkerWithAnOldStoreWaitsEvenWhileNoWatcherRuns(t *testing.T) {
	ownsCluster(t)
	s, data := newScene(t), t.TempDir()
	nats := s.launch(nil, "serve", "nats", "--data-dir", data, "--nats-listen", "127.0.0.1:0")
	watcher := s.serve(nil, nats, "watcher")
	s.serve(nil, nats, "planner")
	s.sexton = s.serve(nil, nats, "gateway")
	s.reapRule(reapConfigMaps, "value: new")
	old := s.stamped("ConfigMap", "old", "old")
	s.awaitOutput(`"queued":1`, "status", "-o", "json")
	nats.Drain()
	backup := s.copyOf(data)
	s.restart(nats)
	s.awaitOutput("Paused", "pause")
	s.awaitValue("the pause in the Lease", "true", func() string {
		return fmt.Sprint(strings.Contains(s.kubectl("", "get", "lease", "-n", "kube-system", "sexton", "-o", "yaml"), "restraints"))
	})
	watcher.Kill()

	s.restart(nats, "--data-dir", backup)
	s.serve(nil, nats, "deleter")
	s.awaitOutput("StoreRestored … the watcher has yet to say what is lost", "log")
	s.restart(watcher)
	s.awaitOutput("Held: … Paused: everything", "status")
	s.expectUntouched(old)
	s.cli(0, "Ended the hold … Resumed: everything", "resume")
	s.awaitGone(old)
}

func TestTwoSextonsOnOneClusterBothSaySo(t *testing.T) {
	ownsCluster(t)
	s, data := newScene(t), t.TempDir()
	s.runIn(data).Drain()
	backup := s.copyOf(data)
	for _, folder := range []string{s.copyOf(data), t.TempDir()} {
		first, second := s.runIn(data), s.runIn(folder)
		const warning = "another Sexton, with a store of its own, acts on this cluster"
		for _, s.sexton = range []*rig.Process{first, second} {
			s.awaitOutput("Warning in cluster … "+warning+" … sexton.dev/paused=true", "status")
			s.cli(0, warning, "doctor")
			s.cli(0, "Paused: everything … Warning: … "+warning, "pause")
			s.cli(0, "Resumed", "resume")
			if !strings.Contains(s.sexton.Log(), warning) || !strings.Contains(s.get(s.sexton, "/metrics"), "sexton_other_stores{") {
				t.Error("the log or the metrics say nothing of the other")
			}
		}
		second.Drain()
		s.sexton = first
		s.awaitValue("a warning of the one that has stopped", "false", func() string {
			return fmt.Sprint(strings.Contains(s.cli(0, "", "status").Stdout, warning))
		})
		s.expectNoHold()
		first.Drain()
	}

	// The first has kept the store's name, so its earlier copies still learn of its later pauses, even if the Lease is deleted.
	s.runIn(data)
	s.cli(0, "Paused", "pause", "--reason", "after the drill")
	s.kubectl("", "delete", "lease", "-n", "kube-system", "sexton")
	s.eventually(func() error {
		_, err := s.cluster.Client.CoordinationV1().Leases("kube-system").Get(s.Context(), "sexton", metav1.GetOptions{})
		return err
	})
	s.sexton.Kill()
	s.runIn(backup)
	s.cli(0, "Held: … Paused: everything … after the drill", "status")

	s.sexton.Kill()
	if log := s.runIn(t.TempDir()).Log(); !strings.Contains(log, "lacks the pauses and rejections") {
		t.Errorf("a fresh store does not warn of what it lacks: %s", log)
	}
}

func TestWithoutTheRightToItsLeaseSextonWorksAndSaysWhatItCannotNotice(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	rights := []string{
		"get,list,watch namespaces,pods,replicationcontrollers,*.apps,*.batch,*.sexton.dev",
		"get,list,watch,delete configmaps",
	}
	s.run(s.userWith("old", rights...))
	s.reapRule(reapConfigMaps, "value: new")
	s.awaitGone(s.stamped("ConfigMap", "old", "old"))
	const warning = "may not keep Lease kube-system/sexton, so an old copy of the store … upgrade the chart"
	s.awaitOutput(warning, "status")
	s.cli(0, "Paused: everything … "+warning, "pause")
	s.kubectl("", "create", "clusterrole", s.ns+"-leases",
		"--verb", "get,list,watch,create,update", "--resource", "leases", "--resource-name", "sexton")
	s.kubectl("", "create", "clusterrolebinding", s.ns+"-leases", "--clusterrole", s.ns+"-leases", "--user", s.ns+"-old")
	s.awaitValue("the warning", "false", func() string {
		s.cli(0, "", "pause")
		return fmt.Sprint(strings.Contains(s.cli(0, "", "status").Stdout, "Lease"))
	})
}
