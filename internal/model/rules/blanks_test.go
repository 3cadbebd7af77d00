package rules_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/model/rules"
)

func TestAFieldWithNoValueCountsUntilItIsFilledIn(t *testing.T) {
	for _, c := range []struct{ kind, applied, stored, want string }{
		{rules.ExpiryKind, "{namespaces: null}", "{namespaces: ['*']}", "spec.namespaces"},
		{rules.ExpiryKind, "{namespaces: null, mode: DryRun}", "{namespaces: ['*'], mode: Enforce}", "spec.namespaces"},
		{rules.ExpiryKind, "{namespaces: null}", "{namespaces: [shop]}", ""},
		{rules.ExpiryKind, "{}", "{namespaces: ['*']}", ""},
		{rules.ExpiryKind, "{selector: {matchLabels: {a: b, c: null}}}", "{selector: {matchLabels: {a: b}}}", "spec.selector.matchLabels.c"},
		{rules.ExpiryKind, "{selector: {matchLabels: {c: null}}}", "{selector: {matchLabels: {}}}", "spec.selector.matchLabels.c"},
		{rules.ExpiryKind, "{selector: {matchLabels: {c: null}}}", "{selector: {matchLabels: {d: e}}}", ""},
		{rules.ExpiryKind, "{selector: {matchLabels: {c: ''}}}", "{selector: {matchLabels: {c: ''}}}", ""},
		{rules.ExpiryKind, "{selector: null}", "{}", "spec.selector"},
		{rules.ExpiryKind, "{selector: {}, ttl: null}", "{selector: {}}", ""},
		{rules.ExpiryKind, "{window: null}", "{}", "spec.window"},
		{rules.ExpiryKind, "{}", "{namespaceSelector: {matchExpressions: []}}", "spec.namespaceSelector.matchExpressions"},
		{rules.ExpiryKind, "{}", "{selector: {matchLabels: {a: b}, matchExpressions: []}}", ""},
		{rules.RefreshKind, "{}", "{selector: {matchLabels: {}}}", ""},
		{rules.RefreshKind, "{images: null}", "{images: ['*']}", "spec.images"},
		{rules.RefreshKind, "{mode: null}", "{mode: Enforce}", "spec.mode"},
		{rules.FinalizerKind, "{}", "{inventory: {kinds: []}}", "spec.inventory.kinds"},
		{rules.FinalizerKind, "{inventory: {ownerLabel: null}}", "{inventory: {}}", "spec.inventory.ownerLabel"},
		{rules.FinalizerKind, "{propagationPolicy: null}", "{propagationPolicy: Foreground}", "spec.propagationPolicy"},
		{rules.FinalizerKind, "{propagationPolicy: null}", "{propagationPolicy: Orphan}", ""},
		{rules.ExpiryKind, "{suspend: null}", "{}", "spec.suspend"},
		{rules.ExpiryKind, "{grace: null}", "{}", "spec.grace"},
		{rules.AnchorKind, "{owner: {cluster: null}}", "{owner: {}}", "spec.owner.cluster"},
		{rules.ReapKind, "{instance: {spareNewer: null}}", "{instance: {spareNewer: false}}", "spec.instance.spareNewer"},
	} {
		rule := &unstructured.Unstructured{}
		applied, err := yaml.YAMLToJSON([]byte("{spec: " + c.applied + "}"))
		if err != nil || yaml.Unmarshal([]byte("{spec: "+c.stored+"}"), &rule.Object) != nil {
			t.Fatalf("%+v does not parse", c)
		}
		rule.SetAnnotations(map[string]string{"kubectl.kubernetes.io/last-applied-configuration": string(applied)})
		problem := rules.AppliedProblem(c.kind, rule)
		if field, _, _ := strings.Cut(problem, ":"); field != c.want {
			t.Errorf("%+v: got %q", c, problem)
		}
	}
}
