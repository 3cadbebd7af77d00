package pushes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func selection(highest string) *pb.Selection {
	return &pb.Selection{Follow: "semver:^1", Present: "1.0", Highest: highest}
}

func TestAListIsStoredOnlyIfItChangesSomethingAndAFailureKeepsTheSelections(t *testing.T) {
	then, now := timestamppb.New(time.Unix(1, 0)), timestamppb.New(time.Unix(2, 0))
	former, higher := []*pb.Selection{selection("1.1")}, []*pb.Selection{selection("1.2")}
	record := func(at *timestamppb.Timestamp, problem string, selections []*pb.Selection) *pb.Tag {
		return &pb.Tag{LookUp: &pb.LookUp{Time: at, Problem: problem}, Selections: selections}
	}
	for name, c := range map[string]struct {
		stored, listed, want *pb.Tag
		renew                bool
	}{
		"the first":               {nil, record(now, "", former), record(now, "", former), false},
		"the same":                {record(then, "", former), record(now, "", former), nil, false},
		"the same, renewed":       {record(then, "", former), record(now, "", former), record(now, "", former), true},
		"a higher tag":            {record(then, "", former), record(now, "", higher), record(now, "", higher), false},
		"the first fails":         {nil, record(now, "503", higher), record(now, "503", nil), false},
		"a failure":               {record(then, "", former), record(now, "503", higher), record(then, "503", former), false},
		"the same failure":        {record(then, "503", former), record(now, "503", nil), nil, true},
		"a recovery with no news": {record(then, "503", former), record(now, "", former), record(now, "", former), false},
	} {
		got := pushes.WithList(c.stored, pushes.Listed{LookUp: c.listed.GetLookUp(), Selections: c.listed.GetSelections()}, c.renew)
		if !proto.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestSelectionsPastTheLimitAreLeftOutAndSaidToBe(t *testing.T) {
	var wanted []*pb.Selection
	for i := range pushes.MaxSelections + 2 {
		long := &pb.Selection{
			Follow: strings.Repeat(`\`, versions.MaxLength), Present: fmt.Sprintf("%0128d", i), Highest: strings.Repeat("9", 128),
		}
		wanted = append(wanted, long, long)
	}
	last := wanted[len(wanted)-1]
	selections, leftOut := pushes.ToSelect(&pb.Tag{Selections: []*pb.Selection{last}}, wanted)
	if len(selections) != pushes.MaxSelections || leftOut != 2 || !slices.IsSortedFunc(selections, pushes.CompareSelections) {
		t.Fatalf("%d selections are asked for, and %d left out", len(selections), leftOut)
	}
	list := pushes.WithList(nil, pushes.Listed{LookUp: &pb.LookUp{}, Selections: selections, IsPartial: true}, false)
	if pushes.Selected(list, last) == nil || !strings.Contains(list.GetLookUp().GetProblem(), "more than 500") {
		t.Errorf("the selection that was there has lost its place, or the problem is %q", list.GetLookUp().GetProblem())
	}
	if encoded, err := protojson.Marshal(list); err != nil || len(encoded) > 512<<10 {
		t.Errorf("the record takes %d bytes: %v", len(encoded), err)
	}
}

func TestANamespaceHasOnlyItsOwnSelections(t *testing.T) {
	record := pushes.Record{Image: "reg.example.com/web:*", Cluster: "eu", Namespace: "shop"}
	common := &pb.Tag{Selections: []*pb.Selection{selection("1.9")}}
	own := &pb.Tag{Selections: []*pb.Selection{selection("1.1")}}
	if got := pushes.Selected(record.Merge(common, own), selection("")); got.GetHighest() != "1.1" {
		t.Errorf("got %v", got)
	}
	if got := record.Merge(common, nil).GetSelections(); got != nil {
		t.Errorf("without a record of its own: %v", got)
	}
}

func TestATagStaysMissingUntilItIsFoundOrPushedAgain(t *testing.T) {
	found := &pb.LookUp{Digest: "sha256:a"}
	missing, silent := &pb.LookUp{Problem: "404", Missing: true}, &pb.LookUp{Problem: "no answer"}
	afterPush := &pb.LookUp{Problem: "no answer", After: timestamppb.Now()}
	for name, c := range map[string]struct {
		lookUps []*pb.LookUp
		missing bool
		digest  string
	}{
		"never there":             {[]*pb.LookUp{missing}, true, ""},
		"deleted":                 {[]*pb.LookUp{found, missing}, true, "sha256:a"},
		"no answer":               {[]*pb.LookUp{found, silent}, false, "sha256:a"},
		"missing, then no answer": {[]*pb.LookUp{missing, silent}, true, ""},
		"deleted, then no answer": {[]*pb.LookUp{found, missing, silent}, true, "sha256:a"},
		"back":                    {[]*pb.LookUp{found, missing, found}, false, "sha256:a"},
		"pushed again":            {[]*pb.LookUp{missing, afterPush}, false, ""},
	} {
		var tag *pb.Tag
		for _, lookUp := range c.lookUps {
			tag = pushes.Resolve(tag, "reg.example.com/web:1.0", lookUp, nil, false)
		}
		if got := tag.GetLookUp(); got.GetMissing() != c.missing || got.GetDigest() != c.digest {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
