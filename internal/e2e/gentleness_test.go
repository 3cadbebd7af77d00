package e2e_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestRunningPodsThatAreDueGoOneAtATimeWithinTheirBudget(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	apps := s.deployAll(rig.App{Name: "guarded", Replicas: 3}, rig.App{Name: "free", Replicas: 3})
	guarded, free := apps[0], apps[1]
	s.kubectl("", "create", "pdb", "guarded", "--selector", "app=guarded", "--min-available", "3")
	s.kubectl("", "wait", "pdb/guarded", "--for", "jsonpath={.status.currentHealthy}=3")
	s.kubectl("", "annotate", "pods", "--selector", "app=guarded", "sexton.dev/expires=2020-01-01")
	s.kubectl("", "label", "pods", "--selector", "app=free", "executorType=poolmgr", "executorInstanceId=old")

	// While the registry has a build that never gets ready, the first replacement stops the rest.
	s.push(s.image, "broken")
	s.expiryRule("{apiVersion: v1, kind: Pod}")
	s.reapRule("kinds: [{apiVersion: v1, kind: Pod}]", "value: new")
	s.awaitStory("delete guarded waiting DisruptionBudget", "delete free done OldInstance")
	s.awaitOutput("the pods of Deployment "+s.ns+"/free are evicted one at a time", "queue")
	s.awaitOutput(`"queued":1,`, "status", "-o", "json")
	s.cli(1, "nothing was rejected, which leaves 3 actions", "reject", "--rule", "ExpiryRule/"+s.ns)
	s.expectWrites("evict free")

	s.push(s.image, "v2")
	s.kubectl("", "delete", "pods", "--selector", "app=free,!executorType", "--wait=false")
	s.kubectl("", "patch", "pdb/guarded", "--type", "merge", "--patch", `{"spec": {"minAvailable": 2}}`)
	s.awaitBuild("v2", guarded, free)
	s.expectWrites(append(times(3, "evict guarded"), times(3, "evict free")...)...)

	// Each of an owner's evictions came after the replacement for the one before.
	writes, err := s.cluster.Writes()
	s.must(err)
	var order []string
	for _, write := range writes {
		if write.Namespace == s.ns && write.Resource == "pods" && write.Code == http.StatusCreated && appOf(write.Name) == "guarded" {
			order = append(order, write.Subresource)
		}
	}
	if len(slices.Compact(slices.Clone(order))) < 6 {
		t.Errorf("pods were made (\"\") and evicted in the order %q", order)
	}
}
