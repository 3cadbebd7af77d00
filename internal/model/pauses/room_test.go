package pauses_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func ofTeam(team string, names ...string) *pb.Pause {
	pause := signed("", "")
	pause.Team, pause.Namespaces = team, names
	return pause
}

// fill adds a team's pauses until it has no room for more.
func fill(t *testing.T, controls *pb.Controls, team string) *pb.Controls {
	t.Helper()
	for i := range 1000 {
		pause := ofTeam(team, fmt.Sprint(team, "-", i))
		pause.Note = strings.Repeat("x", ledger.MaxNote)
		if pauses.CheckRoom(controls, pause) != nil {
			return controls
		}
		controls = pauses.Add(controls, pause)
	}
	t.Fatalf("the room of team %q has no end", team)
	return nil
}

func TestNoTeamTakesAnothersRoom(t *testing.T) {
	largest := ofTeam(pauses.Team(nil, namespaces.Set{"b"}), slices.Repeat([]string{strings.Repeat("b", 63)}, namespaces.MaxItems)...)
	largest.Cluster, largest.Rule, largest.Actor = strings.Repeat("c", 253), strings.Repeat("r", 270), strings.Repeat("a", 256)
	largest.Note = strings.Repeat("𝄞", ledger.MaxNote)
	controls := fill(t, nil, "a")
	if err := pauses.CheckRoom(controls, largest); err != nil {
		t.Errorf("another team: %v", err)
	}
	for i := range 40 {
		controls = fill(t, controls, fmt.Sprint("team", i))
	}
	if err := pauses.CheckRoom(controls, ofTeam("", "a")); err != nil {
		t.Errorf("the platform's pause of a namespace: %v", err)
	}
	controls = fill(t, controls, "")
	if err := pauses.CheckRoom(controls, signed("", "")); err != nil || proto.Size(controls) > 600<<10 {
		t.Errorf("a pause of everything, beside %d bytes: %v", proto.Size(controls), err)
	}
}

func TestAFloodOfResumesPushesOutOnlyTheTeamsOwn(t *testing.T) {
	others := []*pb.Pause{signed("", ""), ofTeam("", "c"), ofTeam("b", "b")}
	controls := pauses.Lift(nil, others)
	var last *pb.Pause
	for i := range 600 {
		last = ofTeam("a", fmt.Sprint(strings.Repeat("a", 59), i))
		controls = pauses.Lift(controls, []*pb.Pause{last})
	}
	if lost := pauses.Lost(controls, append(others, last)); len(lost) > 0 || proto.Size(controls) > 36<<10 {
		t.Errorf("%d bytes have forgotten %v", proto.Size(controls), lost)
	}
	if pauses.MayHaveForgotten(controls, others[0]) || !pauses.MayHaveForgotten(controls, last) {
		t.Error("only the resumes of namespaces may have been forgotten")
	}
}

func TestARulesStatusHasEachTeamsFirstPausesAndNoneAsTheWholeRules(t *testing.T) {
	var controls *pb.Controls
	for _, team := range []string{"a", "b", "c"} {
		controls = fill(t, controls, team)
	}
	late, whole := ofTeam("d", "d"), signed("", "ReapRule/a")
	all := append(controls.GetPauses(), late, whole, &pb.Pause{Reason: ledger.StoreDamaged})
	ofRule, ofNamespaces := pauses.Mirror(all)
	isCut := len(ofNamespaces) < len(controls.GetPauses())
	if !slices.Equal(ofRule, []*pb.Pause{whole}) || pauses.Find(ofNamespaces, late) == nil || !isCut {
		t.Errorf("the status has %v and %v", ofRule, ofNamespaces)
	}
	if first := pauses.InTurn(all)[:3]; !slices.Contains(first, whole) || !slices.Contains(first, late) {
		t.Errorf("a list that is cut short keeps %v", first)
	}
}
