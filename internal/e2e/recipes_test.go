package e2e_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestEachCleanupRuleInTheManualTakesItsTargetsAndNoDecoy(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.install(rig.CRD{Group: "argoproj.io", Kind: "Workflow", Versions: []string{"v1alpha1"}})
	s.run(s.cluster.Kubeconfig)
	maker := s.newSpecimenMaker()
	specimens := s.readSpecimens("recipes.yaml")

	var chores []*chore
	for _, page := range []string{"cleanup.md", "recipes.md", "migrating.md"} {
		for _, rule := range s.cleanupRulesOn(page) {
			chores = append(chores, maker.newChore(rule, specimens))
		}
	}
	if len(specimens) > 0 {
		t.Fatalf("the manual has no rules for %v", slices.Collect(maps.Keys(specimens)))
	}
	maker.runChores(chores)
}

var (
	yamlExample = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	cleanupKind = regexp.MustCompile(`\bkind: CleanupRule\b`)
)

// cleanupRulesOn returns the CleanupRules on a page of the manual.
func (s *scene) cleanupRulesOn(page string) (rules []map[string]any) {
	s.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	s.must(err)
	for _, example := range yamlExample.FindAllStringSubmatch(string(text), -1) {
		for document := range strings.SplitSeq(example[1], "\n---\n") {
			if cleanupKind.MatchString(document) {
				rules = append(rules, s.dryRunRule(document))
			}
		}
	}
	if written := len(cleanupKind.FindAll(text, -1)); len(rules) != written {
		s.Fatalf("%s has %d CleanupRules, but only %d are documents of their own in a yaml block", page, written, len(rules))
	}
	return rules
}
