package agenda_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	image = "example.com/app:dev"
	owner = "owner: {apiVersion: example.com/v1, kind: Pool"
)

var specs = [][2]string{
	{refresh.RuleKind, "strategy: Delete, barePods: true, maxConcurrent: 2"},
	{adoption.RuleKind, owner + "}, children: [{apiVersion: v1, kind: Pod}]"},
	{finalizer.RuleKind, owner + "}, addFinalizer: true, inventory: {path: .status.objects}"},
	{anchor.RuleKind, owner + ", cluster: hub, nameLabel: release}, anchor: {uidKey: uid}, grace: 20s, brake: {deletes: 2, per: 1m}"},
	{reap.RuleKind, `namespaces: [a], selector: {matchLabels: {app: x}}, kinds: [{apiVersion: v1, kind: Pod}],
		grace: 20s, brake: {deletes: 2, per: 1m},
		instance: {key: id, spareNewer: true, current: {value: x}}`},
}

// step is one thing that happens, with two numbers to choose by.
type step struct {
	What, Which, How int
}

// stage has five of the jobs at work on the same few objects.
type stage struct {
	*jobtest.Cluster
	hub     *jobtest.Cluster
	rules   []*pb.Object
	set     *rules.Set
	objects [4][3]*pb.Object // pods, pools, the hub's pools, anchors
	tag     *pb.Tag
}

func newStage(t *rapid.T) *stage {
	s := &stage{Cluster: jobtest.New(t), set: jobs.All.NewRuleSet()}
	s.hub = s.Join("hub")
	for _, spec := range specs {
		s.rules = append(s.rules, s.Rule(spec[0], "rule", "{"+spec[1]+"}"))
		s.set.Put(s.rules[len(s.rules)-1])
	}
	return s
}

func (s *stage) play(next step) {
	switch what, value := next.What, []string{"x", "y", "z"}[next.How%3]; what {
	case 0, 1, 2, 3:
		s.change(what, next.Which%3, next.How, value)
	case 4:
		if commands := s.Commands(); len(commands) > 0 {
			result := []string{ledger.Done, ledger.Skipped, ledger.Waiting, ledger.Failed}[next.How%4]
			s.Answer(commands[next.Which%len(commands)], result, pb.Outcome_Resolution(next.How%3))
		}
	case 5:
		i := next.Which % len(specs)
		edit := []string{"mode: Enforce", "mode: Approve", "mode: DryRun", "suspend: true"}[next.How%4]
		s.Edit(s.rules[i], fmt.Sprintf("{%s, %s}", specs[i][1], edit))
	case 6:
		s.RuleOnAll(pb.Ruling_Kind(1 + next.How%2))
	case 7:
		s.Apply(&pb.Controls{Pauses: make([]*pb.Pause, next.How%3/2)})
	case 8:
		push := &pb.Push{Id: fmt.Sprint(s.Now), Image: image, Digest: "sha256:" + value}
		if answer := pushes.Accept(s.tag, pushes.Delivery{Push: push}, s.Now); answer.Tag != nil {
			s.tag = answer.Tag
			s.Apply(s.tag)
		}
	default:
		s.Pass(time.Duration(1+next.How) * 7 * time.Second)
	}
	s.Now = s.Now.Add(time.Millisecond)
}

func (s *stage) change(kind, which, how int, value string) {
	slot, name := &s.objects[kind][which], fmt.Sprint("o", which)
	if *slot != nil && how == 0 {
		s.Remove(*slot)
		*slot = nil
		return
	}
	if *slot == nil {
		home := []*jobtest.Cluster{s.Cluster, s.Cluster, s.hub, s.Cluster}[kind]
		apiVersion := []string{"v1", "example.com/v1", "example.com/v1", "v1"}[kind]
		*slot = home.Object(apiVersion, []string{"Pod", "Pool", "Pool", "ConfigMap"}[kind], "a", name)
		(*slot).OptInChanged = timestamppb.New(s.Now.Add(-time.Hour))
	}
	object := *slot
	object.Deleting = object.GetDeleting() || how == 11
	object.Annotations = map[string]string{annotation.Protect: fmt.Sprint(how == 2)}
	switch kind {
	case 0:
		object.Labels, object.Controller = map[string]string{"app": []string{"x", "x", "y"}[how%3]}, nil
		object.Fields = map[string]*pb.Field{reap.RulesIn(s.set)[0].Stamp.Key: {Text: []string{"x", "y", "z"}[how/3%3]}}
		container := &pb.Container{Name: "app", Image: image, Tag: image, PullPolicy: "Always"}
		object.Detail = &pb.Object_Pod{Pod: &pb.Pod{Ready: true, Containers: []*pb.Container{container}}}
		if how > 7 {
			object.Controller = s.objects[1][0].GetRef()
		}
	case 1:
		object.Fields = map[string]*pb.Field{adoption.RulesIn(s.set)[0].Selector.Key: {Selector: "app=" + value}}
		object.Finalizers = []string{"sexton.dev/rule"}[:how%2]
	case 3:
		object.Labels = map[string]string{"release": name}
		ownerUID := []string{s.objects[2][which].GetRef().GetUid(), "former"}[how%2]
		object.Fields = map[string]*pb.Field{anchor.RulesIn(s.set)[0].UID.Key: {Text: ownerUID}}
	}
	s.Put(object)
}

// decisions returns every case and every line of the planner's in the ledger.
func (s *stage) decisions() (lines []string) {
	for decided := range s.View().Cases() {
		lines = append(lines, fmt.Sprint(decided))
	}
	return slices.Sorted(slices.Values(append(lines, s.Ledger...)))
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}

func TestDuplicatedReplayedAndResumedLogsGiveTheSameDecisions(t *testing.T) {
	steps := rapid.Custom(func(t *rapid.T) step {
		return step{rapid.IntRange(0, 10).Draw(t, "what"), rapid.IntRange(0, 14).Draw(t, "which"), rapid.IntRange(0, 11).Draw(t, "how")}
	})
	rapid.Check(t, func(t *rapid.T) {
		calm, troubled := newStage(t), newStage(t)
		for _, next := range rapid.SliceOfN(steps, 20, 60).Draw(t, "script") {
			calm.play(next)
			troubled.play(next)
			log := troubled.Log()
			switch rapid.SampledFrom([]string{"nothing", "replayed", "compacted", "repeated", "cut"}).Draw(t, "trouble") {
			case "replayed":
				troubled.Failover()
			case "compacted":
				troubled.FailoverReading(jobtest.Compacted(log))
			case "repeated":
				troubled.FailoverReading(append(log, log[rapid.IntRange(0, len(log)).Draw(t, "from"):]...))
			case "cut":
				troubled.Crash(rapid.IntRange(0, 4).Draw(t, "stored"))
			}
			if want, got := calm.decisions(), troubled.decisions(); !slices.Equal(got, want) {
				t.Fatalf("only an untroubled planner has decided\n%s\nand only a troubled one\n%s", without(want, got), without(got, want))
			}
		}
	})
}
