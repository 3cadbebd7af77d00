package simulate_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
)

func TestAFileIsReadAsKubectlTakesIt(t *testing.T) {
	const rule = "apiVersion: sexton.dev/v1alpha1\nkind: RefreshRule\nmetadata:\n  name: shop\nspec:\n  mode: DryRun\n"
	other := strings.Replace(rule, "shop", "other", 1)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rule)
	for text, want := range map[string]string{
		rule: "[RefreshRule/shop]", wide: "[RefreshRule/shop]",
		"\ufeff# note\r\n---\r\n" + strings.ReplaceAll(rule, "\n", "\r\n") + "---\r\n":                                                     "[RefreshRule/shop]",
		rule + "--- # next\n{apiVersion: v1, kind: ConfigMap, data: {}}\n---\n" + other:                                                    "[RefreshRule/shop RefreshRule/other]",
		`{"kind": "List", "items": [{"apiVersion": "sexton.dev/v1alpha1", "kind": "RefreshRule", "metadata": {"name": "a"}, "spec": {}}]}`: "[RefreshRule/a]",
		"": "has 0", rule + "---\n" + rule: "twice", rule + "  mode: Enforce\n": "already set", rule + "\tsuspend: true\n": "document 1",
		rule + "  susspend: true\n": "no field spec.susspend", rule + "  strategy: Sideways\n": "spec.strategy",
		strings.Replace(rule, "RefreshRule", "ReapRule", 1): "spec.selector in body is required", strings.Replace(rule, "v1alpha1", "v1", 1): "the rules are",
		strings.Repeat("#", simulate.MaxFile+1): "more than 256 KiB", strings.Repeat("[", 100_000): "max depth",
	} {
		drafts, err := simulate.ReadRules(jobs.All, []byte(text))
		var keys []string
		for _, draft := range drafts {
			keys = append(keys, draft.Key())
		}
		if got := fmt.Sprint(keys, err); !strings.Contains(got, want) {
			t.Errorf("%.200q: got %s, want %s", text, got, want)
		}
	}
}
