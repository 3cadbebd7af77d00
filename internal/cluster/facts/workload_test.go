package facts_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

func TestAWorkloadThatCannotBeReadIsProtected(t *testing.T) {
	lens := facts.Lens{Kind: kinds.Known(kinds.Deployment)}
	for replicas, protected := range map[string]bool{"3": false, "many": true} {
		fact, err := lens.Fact(&unstructured.Unstructured{Object: jobtest.Decode(t, "{spec: {replicas: "+replicas+"}}")})
		if err != nil || (policy.Protected(fact) != nil) != protected || (fact.GetWorkload() == nil) != protected {
			t.Errorf("with %s replicas: got %v, %v", replicas, fact, err)
		}
	}
}
