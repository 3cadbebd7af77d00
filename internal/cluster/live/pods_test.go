package live

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestAUnionSelectsWhatEachSelectorDoes(t *testing.T) {
	sets := []labels.Set{{"app": "web", "tier": ""}, {"app": "db", "tier": "back"}, {"app": "web", "tier": "front"}}
	var selectors []string
	for _, set := range sets {
		selectors = append(selectors, set.String())
	}
	all, err := labels.Parse(union([]string{"app", "tier"}, selectors))
	if err != nil {
		t.Fatal(err)
	}
	for _, set := range sets {
		alone, err := labels.Parse(union([]string{"app", "tier"}, []string{set.String()}))
		if err != nil || !all.Matches(set) || !alone.Matches(set) {
			t.Errorf("%v or %v does not select %v: %v", all, alone, set, err)
		}
	}
	if all.Matches(labels.Set{"app": "cache", "tier": "back"}) {
		t.Errorf("%v selects too much", all)
	}
}
