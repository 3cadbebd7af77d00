//go:build console

package e2e_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestConsoleShowsATeamOnlyItsOwnAndPausesOnlyThat(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	s.runForTeam()
	neighbour := *s
	neighbour.ns = s.neighbour("foreign")
	s.ruleOfKind("ExpiryRule", "shared", expiringRule(s.ns+", "+neighbour.ns))
	own, others := s.create("ConfigMap", "old", expired, ""), neighbour.create("ConfigMap", "old", expired, "")
	s.heldID("old")
	neighbour.heldID("old")
	s.deploy(rig.App{Name: "web", Refresh: "auto"})
	s.ship("v2", 0, "1 workload ready")
	s.cli(0, "", "notify", neighbour.newImage("web"))

	page := s.openConsole()
	page.signIn(teamSecret)
	for _, visit := range [][2]string{
		{"Overview", "Refreshed"}, {"Rules", "ExpiryRule/shared"}, {"Ledger", "AwaitingApproval"},
		{"Pushes", "1 of 1 ready"}, {"Needs you", "holds 1 action"},
	} {
		page.press(visit[0])
		page.await(visit[1])
		page.picture("team-" + visit[0])
		if html := page.MustHTML(); strings.Contains(html, "foreign") {
			t.Errorf("%s tells of the other team: %s", visit[0], html)
		}
	}
	page.confirm("Approve all")
	s.awaitGone(own)
	page.confirm("Pause")
	page.await("Paused: namespace " + s.ns)
	s.cli(0, "Paused: namespace "+s.ns+" in cluster ours", "status")
	page.confirm("Resume")
	page.await("Lifted the pause of namespace " + s.ns)
	s.expectUntouched(others)
}
