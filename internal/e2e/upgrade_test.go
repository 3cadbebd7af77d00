package e2e_test

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// upgradeGrace is meant to outlast the released program. On a machine too slow for that, the delete is merely due.
const upgradeGrace = 5 * time.Second

// upgrade is a scene that a released program begins, and this build ends.
type upgrade struct {
	*scene
	// flags start either program on the same data folder.
	flags []string
	// done is set once the released program has been killed. Until then the API server refuses some writes.
	done atomic.Bool

	// objects holds the ConfigMaps, each named for what becomes of it.
	objects                   map[string]thing
	blocked, unwanted, failed rig.App
	// ledger is what the released program showed last, and writes what Sexton must have written so far.
	ledger []rig.Entry
	writes []string
}

func TestAnUpgradeKeepsWhatOperatorsSaidAndFinishesTheWork(t *testing.T) {
	forEachRelease(t, func(t *testing.T, from release) {
		u := &upgrade{scene: newScene(t), objects: map[string]thing{}}
		u.flags = []string{"run", "--data-dir", t.TempDir(), "--max-attempts", "1", "--kubeconfig", u.proxy(u.cluster.Config, u.refuse)}
		released := u.binaryOf(from)
		u.kubectl(released.Run(t.Context(), nil, "crds").Stdout, "apply", "-f", "-")
		u.start(released)
		u.leaveWorkUnfinished()
		u.sexton.Kill()

		u.done.Store(true)
		u.kubectl("", "delete", "pdb", u.blocked.Name)
		u.start(u.lab.Binary)
		u.expectWorkToGoOn()
		if from.crdsLack != "" {
			u.cli(1, from.crdsLack, "doctor")
		}
		u.must(u.lab.Binary.InstallCRDs(t.Context(), u.cluster))
		u.expectHoldsToEndWhenTold()
		u.expectRefusalsToLast()
		u.expectRefusalsToBeTakenBack()

		u.cli(0, "brought back", "undo", u.idIn(u.ledger, "copied", "OldInstance"))
		if got := u.kubectl("", "get", "configmap/copied", "-o", "jsonpath={.data.name}"); got != "copied" {
			t.Errorf("the copy came back with %q", got)
		}
		if now := u.entries("log", "--limit", "0"); len(now) < len(u.ledger) || !slices.Equal(now[:len(u.ledger)], u.ledger) {
			t.Errorf("the ledger was\n%+v\nand is now\n%+v", u.ledger, now)
		}
		u.awaitOutput("all are installed", "doctor") // It must also exit 0.
	})
}

func (u *upgrade) start(binary rig.Binary) {
	u.Helper()
	process, err := binary.Launch(u.Context(), u.lab.Dir, nil, u.flags...)
	u.must(err)
	u.sexton = u.own(process)
	u.must(process.AwaitReady(u.Context()))
}

// refuse makes dead letters of some of the released program's writes, and keeps it from ending the grace.
func (u *upgrade) refuse(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	codes := map[string]int{
		"dropped": http.StatusForbidden, "dead": http.StatusForbidden, "failed": http.StatusForbidden,
		"graced": http.StatusServiceUnavailable,
	}
	if code := codes[path.Base(r.URL.Path)]; code != 0 && u.isChange(r) && !u.done.Load() {
		http.Error(w, "not before the upgrade", code)
		return
	}
	apiServer.ServeHTTP(w, r)
}

// target makes ConfigMaps that the rule of this name wants to delete.
func (u *upgrade) target(rule string, names ...string) {
	u.Helper()
	metadata := "labels: {rule: " + rule + "}, annotations: {instance: old, sexton.dev/expires: '2020-01-01'}"
	for _, name := range names {
		u.objects[name] = u.create("ConfigMap", name, metadata, "data: {name: "+name+"}")
	}
}

func (u *upgrade) deletingRule(kind, name, spec string) {
	u.Helper()
	if kind == "ReapRule" {
		spec += ", instance: {key: instance, current: {value: new}}"
	}
	scope := fmt.Sprintf("namespaces: [%s], selector: {matchLabels: {rule: %s}}, %s", u.ns, name, reapConfigMaps)
	u.ruleOfKind(kind, name, "{"+scope+", "+spec+"}")
}

func (u *upgrade) refreshRule(mode string) {
	u.Helper()
	u.rule("selector: {matchLabels: {app: unwanted}}, mode: " + mode)
}

// leaveWorkUnfinished has the released program store one of everything.
func (u *upgrade) leaveWorkUnfinished() {
	apps := u.deployAll(
		rig.App{Name: "blocked", Refresh: "evict", Replicas: 2}, rig.App{Name: "unwanted"}, rig.App{Name: "failed", Refresh: "rollout"})
	u.blocked, u.unwanted, u.failed = apps[0], apps[1], apps[2]
	u.budget(u.blocked)
	u.target("braked", "held-1", "held-2", "rejected")
	u.target("free", "copied", "dropped", "dead")
	u.target("paused", "approved", "unanswered")
	u.refreshRule("Approve")
	u.deletingRule("ReapRule", "braked", "mode: Enforce, grace: 0s, brake: {deletes: 1, per: 1d}")
	u.deletingRule("ReapRule", "free", "mode: Enforce, grace: 0s")
	u.deletingRule("ReapRule", "graced", "mode: Enforce, grace: "+upgradeGrace.String())
	u.deletingRule("ExpiryRule", "paused", "mode: Approve")
	u.announce("v2", nil)

	u.cli(0, "Paused", "pause", "--rule", "paused")
	u.cli(0, "Approved 1 action", "approve", u.heldID("approved"))
	u.cli(0, "Rejected 1 action", "reject", u.heldID("rejected"))
	u.cli(0, "Rejected 1 action", "reject", u.heldID("unwanted"))
	u.cli(0, "", "dead", "drop", u.letterFor("dropped"))
	u.cli(0, "", "dead", "drop", u.letterFor("failed"))
	u.letterFor("dead")
	u.awaitStory(
		"delete approved held Paused", "delete held held BrakeEngaged", "delete copied done OldInstance",
		"delete rejected skipped RejectedByOperator", "refresh unwanted skipped RejectedByOperator",
		"delete dropped skipped Dropped", "refresh failed skipped Dropped", "evict blocked waiting DisruptionBudget")
	u.expectFurtherWrites("delete copied")

	u.target("graced", "graced")
	u.awaitStory("delete graced waiting Grace")
	u.awaitOutput(`"name":"graced"`, "queue", "-o", "json") // The ledger is written before the case.
	u.ledger = u.entries("log", "--limit", "0")
}

// letterFor waits for the dead letter about an object, and returns its id.
func (s *scene) letterFor(name string) (id string) {
	s.Helper()
	s.eventually(func() error {
		for _, letter := range s.entries("dead", "list") {
			if letter.Target.Name == name {
				id = letter.ID
				return nil
			}
		}
		return fmt.Errorf("there is no dead letter about %s", name)
	})
	return id
}

// idIn returns the id of the first of the entries that is about an object and has a reason.
func (s *scene) idIn(entries []rig.Entry, name, reason string) string {
	s.Helper()
	i := slices.IndexFunc(entries, func(entry rig.Entry) bool { return entry.Target.Name == name && entry.Reason == reason })
	if i < 0 {
		s.Fatalf("the ledger has no %s of %s", reason, name)
	}
	return entries[i].ID
}

// expectFurtherWrites demands that Sexton has made just these writes since the last call.
func (u *upgrade) expectFurtherWrites(writes ...string) {
	u.Helper()
	u.writes = append(u.writes, writes...)
	u.expectWrites(u.writes...)
}

func (u *upgrade) expectWorkToGoOn() {
	u.awaitStory("refresh blocked done Refreshed", "delete graced done OldInstance")
	u.expectBuild("v2", u.blocked)
	u.awaitIdle()
	u.expectFurtherWrites("evict blocked", "evict blocked", "delete graced")
	due := u.objects["graced"].GetCreationTimestamp().Add(upgradeGrace)
	for _, write := range u.changes() {
		if write.Name == "graced" && write.Time.Before(due) {
			u.Errorf("the grace ended %s early", due.Sub(write.Time))
		}
	}
}

func (u *upgrade) expectHoldsToEndWhenTold() {
	u.cli(0, "Resumed", "resume", "--rule", "paused")
	u.cli(0, "Approved 2 actions", "approve", "--rule", "braked")
	u.cli(0, "", "dead", "retry", u.letterFor("dead"))
	u.awaitGone(u.objects["approved"], u.objects["held-1"], u.objects["held-2"], u.objects["dead"])
	u.awaitIdle()
	u.expectFurtherWrites("delete approved", "delete held", "delete held", "delete dead")
}

// expectRefusalsToLast does what ended a rejection or a drop in the first release.
func (u *upgrade) expectRefusalsToLast() {
	u.cli(0, "Paused", "pause")
	u.refreshRule("Enforce")
	u.deletingRule("ReapRule", "braked", "mode: Enforce, grace: 0s, brake: {deletes: 0}")
	u.deletingRule("ReapRule", "free", "mode: Enforce, grace: 0s, brake: {deletes: 0}")
	u.cli(0, "Resumed", "resume")
	u.awaitIdle()
	u.expectFurtherWrites()
	u.expectBuild("v1", u.unwanted, u.failed)
}

func (u *upgrade) expectRefusalsToBeTakenBack() {
	refusals := map[string]string{
		"rejected": "RejectedByOperator", "unwanted": "RejectedByOperator", "dropped": "Dropped", "failed": "Dropped",
	}
	for name, reason := range refusals {
		u.cli(0, "Approved 1 action", "approve", u.idIn(u.ledger, name, reason))
	}
	u.awaitGone(u.objects["rejected"], u.objects["dropped"])
	u.awaitBuild("v2", u.unwanted, u.failed)
	u.awaitIdle()
	u.expectFurtherWrites("delete rejected", "delete dropped", "patch unwanted", "patch failed")
	u.expectUntouched(u.objects["unanswered"])
}
