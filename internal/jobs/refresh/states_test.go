package refresh_test

import (
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// newAgenda returns a planner that fails the test if a decision moves a track where no edge leads. Every world has one, so
// the property test holds the table of edges too.
func newAgenda(t rapid.TB) *agenda.Agenda {
	table := slices.Clone(jobs.All)
	for i, definition := range table {
		if definition.Name == refresh.JobName {
			checked := *definition
			checked.Policy = checkedPolicy{definition.Policy, t}
			table[i] = &checked
		}
	}
	return agenda.New(table, false)
}

// checkedPolicy compares the stored states before and after each decision.
type checkedPolicy struct {
	policy.Policy
	t rapid.TB
}

func (p checkedPolicy) Decide(cluster *view.Cluster, uid string, now time.Time) policy.Decision {
	decision := p.Policy.Decide(cluster, uid, now)
	before := cluster.Case(view.Key{Job: refresh.JobName, UID: uid})
	for i := range decision.Case.GetRefresh().GetTracks() {
		p.checkTrack(before, decision.Case, i)
	}
	return decision
}

func (p checkedPolicy) AffectedFrom(cluster, source *view.Cluster, record proto.Message, touch func(string)) {
	p.Policy.(policy.Remote).AffectedFrom(cluster, source, record, touch)
}

func (p checkedPolicy) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() policy.Decision] {
	return func(yield func(string, func() policy.Decision) bool) {
		for uid := range p.Policy.Unblocked(cluster, now) {
			if !yield(uid, func() policy.Decision { return p.Decide(cluster, uid, now) }) {
				return
			}
		}
	}
}

func (p checkedPolicy) checkTrack(before, after *pb.Case, i int) {
	track := after.GetRefresh().GetTracks()[i]
	from, formerCause := refresh.Idle, ""
	for j, former := range before.GetRefresh().GetTracks() {
		// An alias can change a track's name.
		isSameName := slices.Contains(track.GetNames(), former.GetImage()) || slices.Contains(former.GetNames(), track.GetImage())
		containers, formerContainers := track.GetFollowing().GetContainers(), former.GetFollowing().GetContainers()
		if isSameName && slices.Equal(containers, formerContainers) {
			from = refresh.StateOf(before, j)
			formerCause = causeOf(former)
		} else if isSameName && len(containers) > 0 && slices.Contains(formerContainers, containers[0]) {
			return // Tracks of versions have joined or parted, so that no single one came before this.
		}
	}
	hasNewCause := causeOf(track) != formerCause
	if to := refresh.StateOf(after, i); !refresh.CanReach(from, to, hasNewCause) {
		p.t.Fatalf("no edges lead from %s to %s (with a new cause: %t), as from %v to %v", from, to, hasNewCause, before, after)
	}
}

// causeOf identifies a track's cause. A rollback is another cause than its push.
func causeOf(track *pb.Track) string {
	if rollback := track.GetPush().GetRollback(); rollback != nil {
		return track.GetPush().GetId() + rollback.GetTime().String()
	}
	return track.GetPush().GetId()
}

func TestTheEdgesRuleOutWhatTheDiagramLacks(t *testing.T) {
	for _, move := range [][2]refresh.State{
		{refresh.Idle, refresh.Open},
		{refresh.Open, refresh.Rolling},
		{refresh.Refreshed, refresh.Open},
		{refresh.Stalled, refresh.Open},
		{refresh.Ended, refresh.Writing},
		{refresh.Rolling, refresh.Idle},
	} {
		if refresh.CanReach(move[0], move[1], false) {
			t.Errorf("one decision leads from %s to %s without a new cause", move[0], move[1])
		}
	}
}

func TestThePackageCommentDrawsEveryStateAndEvent(t *testing.T) {
	text, err := os.ReadFile("doc.go")
	if err != nil {
		t.Fatal(err)
	}
	diagram := strings.Join(regexp.MustCompile(`(?m)^//\t.*`).FindAllString(string(text), -1), "\n")
	drawn := regexp.MustCompile(`\w+`).FindAllString(diagram, -1)
	names := refresh.Events()
	for _, state := range refresh.States {
		names = append(names, string(state))
	}
	for _, name := range names {
		if !slices.Contains(drawn, name) {
			t.Errorf("the diagram lacks %s", name)
		}
	}
}

func TestOnlyTheFilesAtTheBoundaryLookAtAReasonOrAPhase(t *testing.T) {
	looks := regexp.MustCompile(`(?i)reason(\(\))? [!=]=|IsRefusal\(|GetReason\(\) \{|\.(Get)?Phase\b|sourcesTrack`)
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") || name == "stored.go" || name == "reasons.go" {
			continue
		}
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if found := looks.Find(text); found != nil {
			t.Errorf("%s has %q; go by the track's state, or name the fact in stored.go or reasons.go", name, found)
		}
	}
}

// waysToRest has, for each state, what leaves an app that opts in with a strategy in that state.
var waysToRest = map[refresh.State]struct {
	strategy string
	happen   func(w *world, a *app)
}{
	refresh.Idle: {"auto", func(*world, *app) {}},
	refresh.Open: {"auto", func(w *world, _ *app) {
		w.setPaused(true)
		w.push(2, nil)
		w.settle()
	}},
	refresh.Writing: {"auto", func(w *world, _ *app) {
		w.push(2, nil)
		w.deliverAll()
		w.plan()
	}},
	refresh.Rolling:   {"auto", pushAndWait(brokenBuild, time.Minute)},
	refresh.Removing:  {"evict", pushAndWait(brokenBuild, time.Minute)},
	refresh.Refreshed: {"auto", pushAndWait(2, time.Minute)},
	refresh.Refused: {"evict", func(w *world, a *app) {
		a.blocked = true
		w.push(2, nil)
		w.settle()
		person := newOperator(w)
		person.answer(answers.Request{IDs: person.ids()})
		w.settle()
	}},
	refresh.Spared: {"evict", func(w *world, a *app) {
		a.pods[0].Annotations[annotation.Protect] = "true"
		w.publish(a.pods[0])
		w.push(2, nil)
		w.settle()
	}},
	refresh.Stalled: {"auto", pushAndWait(brokenBuild, time.Hour)},
	refresh.Ended: {"rollout", func(w *world, _ *app) {
		w.announce(2)
		w.settle()
	}},
}

func pushAndWait(build int, wait time.Duration) func(*world, *app) {
	return func(w *world, _ *app) {
		w.push(build, nil)
		w.pass(wait)
	}
}

func TestEveryStateIsReadBackFromTheStoredCase(t *testing.T) {
	for _, state := range refresh.States {
		t.Run(string(state), func(t *testing.T) {
			way, isKnown := waysToRest[state]
			if !isKnown {
				t.Fatal("no way leads to this state")
			}
			a := &app{annotation: way.strategy}
			w := newWorld(t, a)
			way.happen(w, a)
			if got := refresh.StateOf(w.caseOf(a), 0); got != state {
				t.Errorf("it is %s, and stands as %q", got, w.standing(a))
			}
		})
	}
}

// withTwoMethods returns a world in which the main image is to be rolled and the sidecar's evicted, in one rollout whose
// write is queued. The sidecar's track comes first.
func withTwoMethods(t *testing.T) (*world, *app) {
	t.Helper()
	a := &app{sidecar: true}
	w := newWorld(t, a)
	w.setRule(`{"images": ["registry.test/web"], "strategy": "Rollout"}`)
	w.secondRule = w.newObject(rules.APIVersion, refresh.RuleKind, "sidecar")
	w.secondRule.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: `{"images": ["registry.test/side"], "strategy": "Evict"}`}}
	w.publish(w.secondRule)
	w.pass(time.Minute)
	w.push(2, nil)
	w.pushTo(&w.side, 2, nil)
	w.deliverAll()
	w.plan()
	w.expectStates(a, refresh.Writing, refresh.Writing)
	return w, a
}

func (w *world) expectStates(a *app, want ...refresh.State) {
	w.t.Helper()
	var got []refresh.State
	for i := range w.caseOf(a).GetRefresh().GetTracks() {
		got = append(got, refresh.StateOf(w.caseOf(a), i))
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("the states are %v, want %v", got, want)
	}
}

func TestARolloutEvictsOnceTheTrackThatNeededTheWriteHasLeft(t *testing.T) {
	w, a := withTwoMethods(t)
	w.setRule(`{"images": ["other.test/*"]}`)
	w.deliverAll()
	w.plan()
	w.expectStates(a, refresh.Removing)
	w.settle()
	w.expect(a, "evict evict", "done Refreshed")
}

func TestATrackThatRanAlongWithARefusedOneIsAssessedAgain(t *testing.T) {
	w, a := withTwoMethods(t)
	rulings := answers.Issued(w.caseOf(a), w.queue[0])
	isForMain := func(ruling *pb.Ruling) bool { return ruling.GetPush().GetImage() == image }
	newOperator(w).say(pb.Ruling_KIND_REJECTED, false, slices.DeleteFunc(rulings, isForMain))
	w.settle()
	w.expectStates(a, refresh.Refused, refresh.Open)
	w.expect(a, "", "skipped RejectedByOperator")
}

func TestACaseWithAPhaseOrAnActionOfALaterReleaseIsLeftAsItIs(t *testing.T) {
	for name, edit := range map[string]func(*pb.Track){
		"a phase":   func(track *pb.Track) { track.Phase = 99 },
		"an action": func(track *pb.Track) { track.Phase, track.Action = pb.Track_PHASE_RUNNING, "resize" },
	} {
		a := &app{annotation: "rollout"}
		w := newWorld(t, a)
		w.push(2, nil)
		w.pass(time.Minute)
		later := proto.CloneOf(w.caseOf(a))
		edit(later.GetRefresh().GetTracks()[0])
		w.cluster().View.Apply(later)
		decision := refresh.Job().Policy.Decide(w.cluster(), later.GetKey().GetUid(), w.clock())
		if !proto.Equal(decision.Case, later) || len(decision.Notes) > 0 {
			t.Errorf("with %s of a later release, the case became %v", name, decision.Case)
		}
		if intended := refresh.Intended(w.cluster(), later.GetKey().GetUid()); len(intended) > 0 {
			t.Errorf("with %s of a later release, plan foresees %v", name, intended)
		}
		outlook := refresh.Outlook(w.cluster(), later.GetKey().GetUid())
		if len(outlook) != 1 || !strings.Contains(outlook[0].GetMessage(), "only a later release of Sexton knows") {
			t.Errorf("with %s of a later release, why says %v", name, outlook)
		}
	}
}
