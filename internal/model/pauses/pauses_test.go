package pauses_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func signed(cluster, rule string) *pb.Pause {
	return &pb.Pause{Cluster: cluster, Rule: rule, Actor: "on-call", Note: "an incident", Time: timestamppb.Now()}
}

func TestScopesAreComparedWithoutTheirAuthors(t *testing.T) {
	for name, c := range map[string]struct {
		pause, scope           *pb.Pause
		same, within, covering bool
	}{
		"everything":                       {signed("", ""), &pb.Pause{}, true, true, true},
		"a rule, in everything":            {signed("", "ReapRule/a"), &pb.Pause{}, false, true, false},
		"everything, over a rule":          {signed("", ""), &pb.Pause{Rule: "a"}, false, false, true},
		"a rule by its name":               {signed("", "ReapRule/a"), &pb.Pause{Rule: "a"}, false, true, true},
		"a rule in one cluster":            {signed("eu", "ReapRule/a"), &pb.Pause{Rule: "ReapRule/a"}, false, true, false},
		"a rule in all clusters":           {signed("", "ReapRule/a"), &pb.Pause{Cluster: "eu"}, false, false, false},
		"another cluster":                  {signed("us", ""), &pb.Pause{Cluster: "eu"}, false, false, false},
		"a namespace, in everything":       {ofTeam("", "a"), &pb.Pause{}, false, true, false},
		"everything, over a namespace":     {signed("", ""), ofTeam("", "a"), false, false, true},
		"the same namespaces":              {ofTeam("one", "a", "b"), ofTeam("two", "a", "b"), true, true, true},
		"a namespace, in a glob":           {ofTeam("", "a-web"), ofTeam("", "a-*"), false, true, false},
		"more namespaces":                  {ofTeam("", "a", "b"), ofTeam("", "a"), false, false, true},
		"other namespaces":                 {ofTeam("", "b"), ofTeam("", "a"), false, false, false},
		"every namespace, over everything": {ofTeam("", "*"), &pb.Pause{}, false, true, false},
		"a hold, over every namespace":     {&pb.Pause{Reason: "StoreDamaged"}, ofTeam("", "*"), false, false, true},
		"another kind of rule":             {signed("", "ReapRule/a"), &pb.Pause{Rule: "ExpiryRule/a"}, false, false, false},
	} {
		all := []*pb.Pause{c.pause}
		same := pauses.Find(all, c.scope) != nil
		within := pauses.Within(c.pause, c.scope)
		covering := pauses.Covering(all, c.scope) != nil
		if same != c.same || within != c.within || covering != c.covering {
			t.Errorf("%s: same %t, within %t, covering %t", name, same, within, covering)
		}
	}
}

func TestOnlyAPauseThatTheBusNeverHadIsLost(t *testing.T) {
	standing := signed("eu", "")
	lifted := signed("", "")
	lost := signed("", "ReapRule/a")
	mirrored := []*pb.Pause{pauses.Scope(standing), pauses.Scope(lifted), pauses.Scope(lost)}
	if got := pauses.Lost(nil, mirrored); len(got) != len(mirrored) {
		t.Errorf("an empty bus has lost %v", got)
	}
	encoded, err := proto.Marshal(pauses.Add(pauses.Lift(pauses.Add(nil, lifted), []*pb.Pause{lifted}), standing))
	stored := &pb.Controls{}
	if err != nil || proto.Unmarshal(encoded, stored) != nil {
		t.Fatal("the controls cannot be stored")
	}
	if got := pauses.Lost(stored, mirrored); len(got) != 1 || got[0].GetRule() != lost.GetRule() || len(stored.GetPauses()) != 1 {
		t.Errorf("%v has lost %v", stored, got)
	}
}

func TestResumesDoNotGrowTheControlsForEver(t *testing.T) {
	var controls *pb.Controls
	for i := range 1000 {
		controls = pauses.Lift(controls, []*pb.Pause{signed("", fmt.Sprint("ReapRule/", i))})
	}
	if size := proto.Size(controls); size > 8192 || len(pauses.Lost(controls, []*pb.Pause{{Rule: "ReapRule/999"}})) > 0 {
		t.Errorf("the controls have %d bytes, or lack the last resume", size)
	}
}

func TestALiftedHoldStillCountsAndCostsNoCopy(t *testing.T) {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	held, hold := pauses.Hold(pauses.Add(nil, signed("eu", "")), "StoreRestored", "a pause", began)
	for _, controls := range []*pb.Controls{held, pauses.Lift(held, []*pb.Pause{hold})} {
		if !pauses.HeldAfter(controls, began.Add(-time.Second)) || pauses.HeldAfter(controls, began) {
			t.Errorf("%v has its hold at another time", controls)
		}
		if allocations := testing.AllocsPerRun(10, func() { pauses.HeldAfter(controls, began) }); allocations > 0 {
			t.Errorf("a call allocates %v times", allocations)
		}
	}
}
