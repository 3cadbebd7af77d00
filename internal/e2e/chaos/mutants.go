package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// Mutant is a build with a guarantee taken out, which the judge must catch.
type Mutant struct {
	Name string
	// Faults is what shows it up, and Problem how the judge's verdict must begin a line.
	Faults  []string
	Problem string

	edits []edit
}

// edit replaces text in a source file.
type edit struct {
	file, old, new string
}

// forAllScenarios repeats a fault so often that each scenario is run. Four come with each fault.
func forAllScenarios(fault string) []string {
	return slices.Repeat([]string{fault}, len(scenarios)/4+1)
}

// Mutants lists them.
var Mutants = []Mutant{{
	Name: "without preconditions on deletes", Faults: forAllScenarios(Kill), Problem: "wrong ",
	edits: []edit{{"internal/cluster/gate/write.go", "options := onlyAsRead(object)", "options := &metav1.DeleteOptions{}"}},
}, {
	Name: "without preconditions on patches", Faults: forAllScenarios(Kill), Problem: "wrong ",
	edits: []edit{{"internal/cluster/gate/write.go", "UID: object.GetRef().GetUid(), ResourceVersion: object.GetResourceVersion(), ", ""}},
}, {
	Name: "without preconditions on evictions", Faults: slices.Repeat([]string{Throttled}, 20), Problem: "wrong write: a POST",
	edits: []edit{{"internal/cluster/gate/pods.go", "options := onlyAsRead(pod)", "options := &metav1.DeleteOptions{}"}},
}, {
	// The planner queues unfinished commands again, which would make up for the early acknowledgement.
	Name: "whose workers acknowledge early", Faults: []string{Failing, Kill, Dropped, Kill, Throttled, Failing}, Problem: "missing effect",
	edits: []edit{
		{"internal/bus/work.go", "stopReporting := reportProgress(msg)", "_ = msg.Ack()\nstopReporting := reportProgress(msg)"},
		{"services/planner/decide.go", "agenda.Unfinished(cluster)", "agenda.Unfinished(cluster)[:0]"},
	},
}, {
	Name: "whose gateway acknowledges early", Faults: []string{NATSDown, Throttled, Throttled}, Problem: "lost push",
	edits: []edit{{
		"services/gateway/pushes.go", "func (g *Gateway) store(",
		`func (g *Gateway) store(ctx context.Context, delivery pushes.Delivery) (pushes.Accepted, error) {
			go g.storeLater(context.WithoutCancel(ctx), delivery)
			return pushes.Accepted{}, nil
		}
		func (g *Gateway) storeLater(`,
	}},
}, {
	Name: "that ignores pauses", Faults: forAllScenarios(LostReplies), Problem: "written under a pause",
	edits: []edit{{"internal/planning/policy/pauses.go", "Pauses(s.Controls, s.Cluster, ruleKeys)", "Pauses(nil, s.Cluster, ruleKeys)"}},
}, {
	Name: "that ignores rejections", Faults: forAllScenarios(LostReplies), Problem: wasRejected,
	edits: []edit{{"internal/planning/view/rulings.go", "IsRefusal(ruling.GetKind()))", "ruling.GetKind() == pb.Ruling_KIND_DROPPED)"}},
}, {
	Name: "that deletes running pods", Faults: forAllScenarios(LostReplies), Problem: passedBudget,
	edits: []edit{{"internal/cluster/gate/write.go", "if policy.IsRunning(object.Fact()) {", "if policy.IsRunning(nil) {"}},
}, {
	Name: "that takes lower versions", Faults: forAllScenarios(LostReplies), Problem: wentLower,
	edits: []edit{{"internal/image/versions/semver.go", "!to.GreaterThan(from.Version)", "to.Equal(from.Version)"}},
}, {
	Name: "that skips the soak", Faults: forAllScenarios(LostReplies), Problem: passedStage,
	edits: []edit{{"internal/jobs/refresh/after_check.go", "c.rule.Stage.Soak > 0", "c.rule.Stage.Soak < 0"}},
}, {
	// It forges a forced push, since the track, the workload's stamp and its record of rollbacks would each stop a plain one.
	Name: "that tries again what it has rolled back", Faults: forAllScenarios(LostReplies), Problem: looped,
	edits: []edit{
		{"internal/jobs/refresh/version_follow.go", "if news := f.choose(); news != nil {", `if t.rollsBack() && t.state.isSettled() {
			again := proto.CloneOf(t.Push)
			again.Rollback, again.Force, again.Taken = nil, true, timestamppb.New(in.clock.now)
			f.take(again)
		} else if news := f.choose(); news != nil {`},
	},
}, {
	Name: "whose notifier acknowledges early", Faults: []string{KillUnsent, KillUnsent, KillUnsent}, Problem: neverTold,
	edits: []edit{
		{"services/notifier/feed.go", "r.last.Acknowledge(context.WithoutCancel(ctx))", "ctx.Err()"},
		{
			"services/notifier/feed.go", "for _, g := range r.batch.groups {",
			"_ = r.last.Acknowledge(ctx)\nfor _, g := range r.batch.groups {",
		},
	},
}}

// Sources returns the mutant's text of each file of a checkout that it changes.
func (m Mutant) Sources(checkout fs.FS) (map[string]string, error) {
	sources := map[string]string{}
	for _, e := range m.edits {
		if sources[e.file] == "" {
			text, err := fs.ReadFile(checkout, e.file)
			if err != nil {
				return nil, err
			}
			sources[e.file] = string(text)
		}
		if strings.Count(sources[e.file], e.old) != 1 {
			return nil, fmt.Errorf("%s no longer has just one %q", e.file, e.old)
		}
		sources[e.file] = strings.Replace(sources[e.file], e.old, e.new, 1)
	}
	return sources, nil
}

// Build compiles the mutant into dir. It must be called in the root of the checkout, whose files it leaves as they are.
func (m Mutant) Build(ctx context.Context, dir string) (rig.Binary, error) {
	sources, err := m.Sources(os.DirFS("."))
	if err != nil {
		return "", err
	}
	replaced := map[string]string{}
	for file, source := range sources {
		replaced[file] = filepath.Join(dir, strings.ReplaceAll(file, "/", "_"))
		if err := os.WriteFile(replaced[file], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sexton")
	text, err := json.Marshal(struct{ Replace map[string]string }{replaced})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-o", binary, "./services/sexton")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the mutant %s: %w\n%s", m.Name, err, output)
	}
	return rig.Binary(binary), nil
}
