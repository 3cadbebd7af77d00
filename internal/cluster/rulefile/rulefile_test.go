package rulefile_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/cluster/rulefile"
)

func TestAFileIsReadAsKubectlTakesIt(t *testing.T) {
	const (
		rule = "apiVersion: sexton.dev/v1alpha1\nkind: RefreshRule\nmetadata:\n  name: shop\nspec:\n  mode: DryRun\n"
		item = `{"apiVersion": "sexton.dev/v1alpha1", "kind": "RefreshRule", "metadata": {"name": "a"}, "spec": {}}`
	)
	other := strings.Replace(rule, "shop", "other", 1)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rule)
	second, third := strings.Replace(item, `"a"`, `"b"`, 1), strings.Replace(item, `"a"`, `"c"`, 1)
	wideJSON, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(item + "\r\n" + second + "\r\n")
	const twoModes = `{"mode": "DryRun", "mode": "Enforce"}`
	for _, c := range []struct{ text, want string }{
		{rule, "[RefreshRule/shop]"},
		{wide, "[RefreshRule/shop]"},
		{"\ufeff# note\r\n---\r\n" + strings.ReplaceAll(rule, "\n", "\r\n") + "---\r\n", "[RefreshRule/shop]"},
		{rule + "--- # next\n{apiVersion: v1, kind: ConfigMap, data: {}}\n---\n" + other, "[RefreshRule/shop RefreshRule/other]"},
		{`{"kind": "List", "items": [` + item + `]}`, "[RefreshRule/a]"},
		{item + second + third, "[RefreshRule/a RefreshRule/b RefreshRule/c]"},
		{"\ufeff\n" + strings.ReplaceAll(item+"\n"+second+"\n", ", ", ",\n    "), "[RefreshRule/a RefreshRule/b]"},
		{wideJSON, "[RefreshRule/a RefreshRule/b]"},
		{item + "\n" + `{"kind": "List", "items": [` + second + `]}`, "[RefreshRule/a RefreshRule/b]"},
		{item + "\n---\n" + second + "\n---\n# note\n---\n" + rule, "[RefreshRule/a RefreshRule/b RefreshRule/shop]"},
		{item + "\n# note\n", "[RefreshRule/a]"},
		{item + "\n" + item, "twice"},
		{item + "\n" + strings.Replace(second, "{}", twoModes, 1), "already set"},
		{item + "\n---\n" + rule + "  mode: Enforce\n", "already set"},
		{string(file("RefreshRule", "a", "mode: DryRun, mode: Enforce")), "already set"},
		{item + "\n" + second + "\n" + third[:40], "document 3"},
		{strings.Repeat(item+"\n", 21), "has 21"},
		{"", "has 0"},
		{rule + "---\n" + rule, "twice"},
		{rule + "  mode: Enforce\n", "already set"},
		{rule + "\tsuspend: true\n", "document 1"},
		{rule + "  susspend: true\n", "no field spec.susspend"},
		{rule + "  strategy: Sideways\n", "spec.strategy"},
		{strings.Replace(rule, "RefreshRule", "ReapRule", 1), "spec.selector in body is required"},
		{strings.Replace(rule, "v1alpha1", "v1", 1), "the rules are"},
		{strings.Replace(rule, "RefreshRule", "RefreshRules", 1), "the rules are"},
		{strings.Repeat("#", rulefile.MaxSize+1), "more than 256 KiB"},
		{strings.Repeat("[", 100_000), "max depth"},
	} {
		drafts, err := rulefile.Read(t.Context(), []byte(c.text))
		var keys []string
		for _, draft := range drafts {
			keys = append(keys, draft.Key())
		}
		if got := fmt.Sprint(keys, err); !strings.Contains(got, c.want) {
			t.Errorf("%.200q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func file(kind, name, spec string) []byte {
	return fmt.Appendf(nil, "{apiVersion: sexton.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

func TestTheExpressionsOfTheCRDsAreChecked(t *testing.T) {
	const inventory = "owner: {apiVersion: v1, kind: ConfigMap}, inventory: {path: .data}"
	for _, c := range []struct{ kind, name, spec, want string }{
		{"RefreshRule", "a", "timeout: 0s", "spec.timeout: Invalid value: \"0s\": must be longer than zero"},
		{"RefreshRule", "a", "selector: {matchExpressions: [{key: a, operator: In}]}", "In and NotIn need values"},
		{"ExpiryRule", "a", "mode: DryRun, kinds: [{apiVersion: v1, kind: Pod}], ttl: 1h", "the selector must not be empty"},
		{"ExpiryRule", "a", "mode: DryRun, kinds: [{apiVersion: v1, kind: Pod}], brake: {deletes: 5, per: 0m}", "spec.brake.per"},
		{"AdoptionRule", "a", "owner: {apiVersion: apps/v1, kind: Deployment}", "Sexton would fight"},
		{"FinalizerRule", strings.Repeat("a", 64), inventory, "too long for the default finalizer"},
	} {
		if _, err := rulefile.Read(t.Context(), file(c.kind, c.name, c.spec)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s {%s}: got %v, want %s", c.kind, c.spec, err, c.want)
		}
	}
}

func TestARuleGetsTheDefaultsOfItsCRD(t *testing.T) {
	spec := "mode: DryRun, kinds: [{apiVersion: v1, kind: Pod}], namespaces: null, ttl: null"
	drafts, err := rulefile.Read(t.Context(), file("ExpiryRule", "a", spec))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"brake":{"deletes":100,"per":"10m"},"grace":"0s","kinds":[{"apiVersion":"v1","kind":"Pod"}],"mode":"DryRun",` +
		`"namespaces":["*"],"suspend":false,"warnBefore":"1h"}`
	if got, _ := json.Marshal(drafts[0].Spec); string(got) != want {
		t.Errorf("got %s", got)
	}
	if !strings.Contains(drafts[0].Problem, "spec.namespaces: it has no value") {
		t.Errorf("the default hides that namespaces had no value: %q", drafts[0].Problem)
	}
}

func TestEveryPresetIsAdmitted(t *testing.T) {
	presets, err := fs.Glob(deploy.Manifests, "presets/*.yaml")
	if err != nil || len(presets) == 0 {
		t.Fatal(presets, err)
	}
	for _, preset := range presets {
		text, err := deploy.Manifests.ReadFile(preset)
		if err == nil {
			_, err = rulefile.Read(t.Context(), text)
		}
		if err != nil {
			t.Errorf("%s: %v", preset, err)
		}
	}
}
