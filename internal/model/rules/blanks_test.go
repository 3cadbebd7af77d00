package rules_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
)

func TestAFieldWithNoValueCountsUntilItIsFilledIn(t *testing.T) {
	for _, c := range []struct{ kind, applied, stored, want string }{
		{expiry.RuleKind, "{namespaces: null}", "{namespaces: ['*']}", "spec.namespaces"},
		{expiry.RuleKind, "{namespaces: null, mode: DryRun}", "{namespaces: ['*'], mode: Enforce}", "spec.namespaces"},
		{expiry.RuleKind, "{namespaces: null}", "{namespaces: [shop]}", ""},
		{expiry.RuleKind, "{}", "{namespaces: ['*']}", ""},
		{expiry.RuleKind, "{selector: {matchLabels: {a: b, c: null}}}", "{selector: {matchLabels: {a: b}}}", "spec.selector.matchLabels.c"},
		{expiry.RuleKind, "{selector: {matchLabels: {c: null}}}", "{selector: {matchLabels: {}}}", "spec.selector.matchLabels.c"},
		{expiry.RuleKind, "{selector: {matchLabels: {c: null}}}", "{selector: {matchLabels: {d: e}}}", ""},
		{expiry.RuleKind, "{selector: {matchLabels: {c: ''}}}", "{selector: {matchLabels: {c: ''}}}", ""},
		{expiry.RuleKind, "{selector: null}", "{}", "spec.selector"},
		{expiry.RuleKind, "{selector: {}, ttl: null}", "{selector: {}}", ""},
		{expiry.RuleKind, "{window: null}", "{}", "spec.window"},
		{expiry.RuleKind, "{}", "{namespaceSelector: {matchExpressions: []}}", "spec.namespaceSelector.matchExpressions"},
		{expiry.RuleKind, "{}", "{selector: {matchLabels: {a: b}, matchExpressions: []}}", ""},
		{refresh.RuleKind, "{}", "{selector: {matchLabels: {}}}", ""},
		{refresh.RuleKind, "{images: null}", "{images: ['*']}", "spec.images"},
		{refresh.RuleKind, "{mode: null}", "{mode: Enforce}", "spec.mode"},
		{finalizer.RuleKind, "{}", "{inventory: {kinds: []}}", "spec.inventory.kinds"},
		{finalizer.RuleKind, "{inventory: {ownerLabel: null}}", "{inventory: {}}", "spec.inventory.ownerLabel"},
		{finalizer.RuleKind, "{propagationPolicy: null}", "{propagationPolicy: Foreground}", "spec.propagationPolicy"},
		{finalizer.RuleKind, "{propagationPolicy: null}", "{propagationPolicy: Orphan}", ""},
		{expiry.RuleKind, "{suspend: null}", "{}", "spec.suspend"},
		{expiry.RuleKind, "{grace: null}", "{}", "spec.grace"},
		{anchor.RuleKind, "{owner: {cluster: null}}", "{owner: {}}", "spec.owner.cluster"},
		{reap.RuleKind, "{instance: {spareNewer: null}}", "{instance: {spareNewer: false}}", "spec.instance.spareNewer"},
	} {
		rule := &unstructured.Unstructured{}
		applied, err := yaml.YAMLToJSON([]byte("{spec: " + c.applied + "}"))
		if err != nil || yaml.Unmarshal([]byte("{spec: "+c.stored+"}"), &rule.Object) != nil {
			t.Fatalf("%+v does not parse", c)
		}
		rule.SetAnnotations(map[string]string{"kubectl.kubernetes.io/last-applied-configuration": string(applied)})
		problem := jobs.RuleKinds.Find(c.kind).AppliedProblem(rule)
		if field, _, _ := strings.Cut(problem, ":"); field != c.want {
			t.Errorf("%+v: got %q", c, problem)
		}
	}
}
