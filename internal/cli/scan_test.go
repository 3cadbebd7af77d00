package cli

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/cluster/scan"
)

func TestAScanTriesEveryCleanupPresetAndEachIsADryRun(t *testing.T) {
	for _, file := range manifests("presets") {
		name := strings.TrimSuffix(path.Base(file), ".yaml")
		text, err := readPreset(name)
		if err != nil {
			t.Fatal(err)
		}
		cleansUp := strings.Contains(string(text), "\nkind: CleanupRule\n")
		if cleansUp != slices.Contains(scannedPresets, name) || cleansUp && !strings.Contains(string(text), "\n  mode: DryRun\n") {
			t.Errorf("%s must be in scannedPresets and in DryRun if it is a CleanupRule, and else not in that list", name)
		}
		if len(presetName.FindAll(text, -1)) != 1 || len(presetNamespaces.FindAll(text, -1)) != 1 {
			t.Errorf("%s needs its name and its namespaces on one line each, for `sexton preset -n`", name)
		}
	}
}

func TestAPresetForAClusterScopedKindTakesNoNamespace(t *testing.T) {
	for _, file := range manifests("presets") {
		name := strings.TrimSuffix(path.Base(file), ".yaml")
		var printed strings.Builder
		cmd := presetCommand()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetOut(&printed)
		cmd.SetArgs([]string{name, "-n", "shop"})
		err := cmd.Execute()
		if name == "released-volumes" {
			if err == nil || !strings.Contains(err.Error(), "PersistentVolumes are in no namespace") || printed.Len() > 0 {
				t.Errorf("%s: got %v, and printed %q", name, err, printed.String())
			}
		} else if err != nil || !strings.Contains(printed.String(), `namespaces: ["shop"]`) {
			t.Errorf("%s: got %v, and printed %q", name, err, printed.String())
		}
	}
}

func TestAScanOfASystemNamespaceSaysThatRulesLeaveItOut(t *testing.T) {
	for _, c := range []struct {
		options scanOptions
		want    string
	}{
		{scanOptions{namespace: "kube-system"}, "The presets leave namespace kube-system out"},
		{scanOptions{namespace: "kube-public", output: jsonFormat}, "The presets leave namespace kube-public out"},
		{scanOptions{namespace: "kube-system", file: "rules.yaml"}, "A rule leaves namespace kube-system out unless"},
		{scanOptions{namespace: "kube-shop"}, ""},
		{scanOptions{}, ""},
	} {
		var printed strings.Builder
		cmd := &cobra.Command{}
		cmd.SetOut(&printed)
		cmd.SetErr(&printed)
		scanOutput{printer: newPrinter(cmd, c.options.output), scanOptions: c.options}.print("c", scan.Report{})
		if got := printed.String(); !strings.Contains(got, c.want) || c.want == "" && strings.Contains(got, "leave") {
			t.Errorf("%+v: want %q, got:\n%s", c.options, c.want, got)
		}
	}
}
