package e2e_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhenCopiesHaveUsedUpTheirBudgetDeletesWaitAndPausesWork(t *testing.T) {
	ownsCluster(t)
	s := running(t, "--storage", "16Mi")
	const big = "{apiVersion: v1, kind: ConfigMap, metadata: {name: big-%d, annotations: {sexton.dev/ttl: 1s}}, data: {a: %s}}"
	for i := range 3 { // The budget has room for two.
		s.kubectl(fmt.Sprintf(big, i, strings.Repeat("x", 1_000_000)), "create", "-f", "-")
	}
	s.expiryRule("{apiVersion: v1, kind: ConfigMap}")
	s.awaitOutput("until a copy is stored: storing an event: the copies have used up their part of the budget", "log", "-n", s.ns)
	s.cli(1, "SEXTON_COPIES … deletes wait until their copies fit … raise --storage", "doctor")
	s.cli(0, "Problem: SEXTON_COPIES has used up", "status")
	rule := s.file(s.kubectl("", "get", "expiryrule", s.ns, "-o", "yaml"))
	s.cli(0, "Actions would wait for the bus: SEXTON_COPIES", "plan", "-f", rule)
	s.cli(0, "", "pause")
	s.cli(0, "", "notify", "example.com/unused", "--digest", someDigest)
	s.cli(0, "", "resume")
	if left := s.kubectl("", "get", "configmaps", "-o", "name"); !strings.Contains(left, "big-") {
		t.Errorf("all were deleted, and only these are left: %s", left)
	}

	s.restart(s.sexton, "--storage", "64Mi")
	s.eventually(func() error {
		if left := s.kubectl("", "get", "configmaps", "-o", "name"); strings.Contains(left, "big-") {
			return fmt.Errorf("these are left: %s", left)
		}
		return nil
	})
}
