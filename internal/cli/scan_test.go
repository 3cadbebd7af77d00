package cli

import (
	"path"
	"slices"
	"strings"
	"testing"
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
