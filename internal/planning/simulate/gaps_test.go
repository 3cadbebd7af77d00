package simulate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestABacktestNamesStretchesThatAdjoinAsOne(t *testing.T) {
	const spec = "{mode: Enforce, kinds: [{apiVersion: example.com/v1, kind: Widget}, {apiVersion: example.com/v1, kind: Pool}]}"
	cluster := jobtest.New(t)
	cluster.Rule(expiry.RuleKind, "r", spec)
	definition, err := jobs.All.ForRule(expiry.RuleKind)
	if err != nil {
		t.Fatal(err)
	}
	watchingAll := cluster.View().State
	start := cluster.Now
	drafts := []simulate.Draft{{Job: definition, Name: "r", Spec: jobtest.Decode(t, spec)}}
	test := simulate.NewBacktest(jobs.All, cluster.Name, drafts, start, start)
	const widgets, pools = "Widget.example.com", "Pool.example.com"
	for minute, unwatched := range [][]string{{widgets, pools}, {widgets}, {pools}, {}, {pools}} {
		state := proto.CloneOf(watchingAll)
		for _, kind := range state.GetKinds() {
			kind.Synced = timestamppb.New(start)
			if slices.Contains(unwatched, kind.GetKind()) {
				kind.Synced = nil
			}
		}
		test.Replay(&pb.Cluster{Name: state.GetName(), Kinds: state.GetKinds()}, start.Add(time.Duration(minute)*time.Minute))
	}
	const (
		noWidgets = "example.com/v1 Widget in cluster c, which was not watched"
		noPools   = "example.com/v1 Pool in cluster c, which was not watched"
	)
	want := []string{
		"From 2026-01-01T00:00:00Z to 2026-01-01T00:03:00Z, nothing can be said of ExpiryRule/r: " +
			"for some or all of that time, the log lacks " + noWidgets + "; " + noPools + ".",
		"From 2026-01-01T00:04:00Z to 2026-01-01T00:05:00Z, nothing can be said of ExpiryRule/r: the log lacks " + noPools + ".",
	}
	if got := test.Finish(start.Add(5 * time.Minute)).Notes; !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
