//go:build console

package e2e_test

import (
	"fmt"
	"testing"
)

func TestConsoleApprovesOneHeldNamespace(t *testing.T) {
	ownsCluster(t)
	s, page := signedIn(t)
	other := s.neighbour("other")
	kept := s.stampedMany("kept", 3)
	var approved []thing
	for i := range 2 {
		approved = append(approved, s.configMap(fmt.Sprint("approved-", i), "namespace: "+other+", "+formerInstance))
	}
	s.reapByNamespace(1, other)
	page.press("Needs you")
	page.await("holds 3 actions in namespace " + s.ns + " … holds 2 actions in namespace " + other)
	page.click("section", "in namespace "+other, "Approve all")
	page.agree("Approve all", "")
	s.awaitGone(approved...)
	s.expectUntouched(kept...)
}
