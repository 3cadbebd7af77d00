package refresh_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// withTeam adds apps in the namespace team-a.
func (w *world) withTeam(apps ...*app) *world {
	namespace := w.newObject("v1", kinds.Namespace, "team-a")
	namespace.Ref.Namespace = ""
	w.publish(namespace)
	for _, a := range apps {
		a.namespace = "team-a"
	}
	w.add(apps...)
	w.pass(time.Hour)
	return w
}

// announceFor does what the gateway does with the push of a token for some namespaces. It leaves the registry as it is.
func (w *world) announceFor(push *pb.Push, only ...string) *pb.Push {
	from := w.repositoryOf(push.GetImage())
	push.OnlyNamespaces, push.After = only, pushes.Newest(from.tag)
	if common := pushes.WithTeams(from.tag, from.name); common != nil {
		from.tag = common
		w.tell("gateway", common)
	}
	name := pushes.RecordOf(push).Name()
	answer := pushes.Accept(w.records[name], pushes.Delivery{Push: push}, w.clock())
	if answer.Tag != nil {
		w.records[name] = answer.Tag
		w.tell("gateway", answer.Tag)
	}
	return pushes.Find(w.records[name], answer.PushID, clusterName)
}

// shipFor moves a tag to a build, and announces that for some namespaces.
func (w *world) shipFor(tag string, build int, edit func(*pb.Push), only ...string) *pb.Push {
	w.serial++
	w.repositoryOf(tag).registry = digest(build)
	push := &pb.Push{Id: fmt.Sprint("push", w.serial), Image: tag, Digest: digest(build)}
	if edit != nil {
		edit(push)
	}
	defer w.pass(time.Minute)
	return w.announceFor(push, only...)
}

// lookUpForTeams is lookUp for the records of the namespaces that teams have pushed for.
func (w *world) lookUpForTeams(repeating bool) (changed bool) {
	for _, name := range slices.Sorted(w.agenda.View.Watched()) {
		record := pushes.RecordNamed(name)
		teams := w.agenda.View.TeamTags(record)
		if len(teams) == 0 {
			continue
		}
		common := w.repositoryOf(record.Image)
		before := record.Merge(common.tag, w.records[name], teams...)
		if tag := w.answerWatches(&repository{name: name, registry: common.registry, tag: before}, repeating); tag != nil {
			record.Claim(before, tag)
			tag.Image = name
			w.records[name], changed = tag, true
			w.tell("gateway", tag)
		}
	}
	return changed
}

func pinning() *app { return &app{kind: kinds.Deployment, annotation: "auto", pullPolicy: cached} }

// eachWayOfLookingUp runs a test on an app in the namespace shop and one in team-a, with look-ups and without.
func eachWayOfLookingUp(t *testing.T, test func(w *world, other, own *app)) {
	t.Helper()
	for _, lookUps := range []bool{false, true} {
		t.Run(fmt.Sprint("look-ups ", lookUps), func(t *testing.T) {
			other, own := pinning(), pinning()
			w := newWorld(t, other).withTeam(own)
			w.lookUps, w.agenda.View.LookUps = lookUps, lookUps
			test(w, other, own)
		})
	}
}

func TestATeamsPushIsForItsNamespacesAndALaterOneForAllStillWorks(t *testing.T) {
	eachWayOfLookingUp(t, func(w *world, other, own *app) {
		push := w.shipFor(image, 2, func(push *pb.Push) { push.Id = "same" }, "team-*")
		w.expectOn(own, "dev", 2, "pin")
		w.expectOn(other, "dev", 1, "pin")
		w.expectProgresses(push, "ready Refreshed")

		push = w.push(2, func(push *pb.Push) { push.Id = "same" })
		w.pass(time.Minute)
		w.expectOn(other, "dev", 2, "pin pin")
		w.expectProgresses(push, "ready Refreshed", "ready Refreshed")

		w.shipFor(image, 3, nil, "shop")
		w.failOver(0)
		w.shipFor(image, 3, nil, "team-*")
		w.expectOn(own, "dev", 3, "pin pin pin pin")
		w.expectOn(other, "dev", 3, "pin pin pin pin")
	})
}

func TestARepeatInOneRecordTakesANamespaceBackFromAnothersPush(t *testing.T) {
	eachWayOfLookingUp(t, func(w *world, other, own *app) {
		w.ship(2)
		for range 2 {
			w.shipFor(image, 3, nil, "team-*")
			w.expectBuild(own, 3)
			w.shipFor(image, 4, nil, "team-a")
			w.expectBuild(own, 4)
			w.expectProgresses(w.shipFor(image, 3, nil, "team-*"), "ready Refreshed")
			w.expectBuild(own, 3)
			w.ship(2)
			w.ship(2)
			w.expectBuild(own, 2)
		}
		w.expectOn(other, "dev", 2, strings.TrimSpace(strings.Repeat("pin ", 10)))
	})
}

func TestTheOrderOfATeamsPushAndOneForAllDoesNotRestOnClocks(t *testing.T) {
	eachWayOfLookingUp(t, func(w *world, _, own *app) {
		w.ahead = 24 * time.Hour
		w.ship(2)
		w.ahead = 0
		for build := 3; build < 9; build += 3 {
			w.shipFor(image, build, nil, "team-a")
			w.shipFor(image, build+1, nil, "team-a")
			w.expectBuild(own, build+1)
			w.ship(build + 2)
			w.expectBuild(own, build+2)
		}
	})
}

func TestALateDeliveryForAllDoesNotUndoATeamsPushUnlessTheRegistryConfirmsIt(t *testing.T) {
	eachWayOfLookingUp(t, func(w *world, _, own *app) {
		before := timestamppb.New(w.now.Add(-time.Minute))
		w.shipFor(image, 3, nil, "team-a")
		w.push(2, func(push *pb.Push) { push.Dated, w.registry = before, digest(3) })
		w.pass(time.Minute)
		w.expectBuild(own, 3)
		if w.lookUps {
			w.push(4, func(push *pb.Push) { push.Dated = before })
			w.pass(time.Minute)
			w.expectBuild(own, 4)
		}
	})
}

func TestATeamsPushGetsItsDigestAndMovesOnlyItsOwnWorkloads(t *testing.T) {
	other, own := following(caret), following(caret)
	w := newWorld(t, other).withTeam(own).withLookUps()
	push := w.shipFor(web+":1.5.0", 2, noDigest, "team-a")
	w.expectOn(own, "1.5.0", 2, "setImage")
	w.expectOn(other, "1.4.0", 1, "setImage")
	w.expectProgresses(push, "ready Refreshed")
	w.release("1.5.0", 2, nil)
	w.pass(time.Minute)
	w.expectOn(other, "1.5.0", 2, "setImage setImage")
}

func TestAWorkerRefusesAPushThatIsNotForTheLiveWorkloadsNamespace(t *testing.T) {
	for _, strategy := range []string{"rollout", "evict"} {
		a := &app{annotation: strategy}
		w := newWorld(t, a)
		w.push(2, func(push *pb.Push) { push.OnlyNamespaces = []string{"*"} })
		w.deliverAll()
		w.plan()
		command := proto.CloneOf(w.queue[0])
		command.GetRefresh().GetTracks()[0].GetPush().GetOnlyNamespaces()[0] = "team-*"
		if verdict := w.attempt(a, command); verdict.Reason != ledger.OutOfScope || w.actions() != "" {
			t.Errorf("%s: %v, after %q", strategy, verdict, w.actions())
		}
	}
}

func TestAStageOutsideAPushsNamespacesHoldsItUntilAnotherPushHasBeenThrough(t *testing.T) {
	staging, production := following("", inStage("staging")), following("", inStage("production"))
	w := newWorld(t, staging).withTeam(production).withLookUps()
	w.setRules(stagingRule, fmt.Sprintf(productionRule, ""))
	w.pass(time.Minute)
	w.shipFor(web+":1.5.0", 2, nil, "team-a")
	w.pass(time.Hour)
	w.expectHeld(production, "no workload that uses "+web+" in the namespaces that this push is for, so another push has to")
	w.shipFor(web+":1.5.0", 2, nil, "shop")
	if message := w.standingFor(production).GetMessage(); strings.Contains(message, "shop") || production.tag() != "1.4.0" {
		t.Errorf("during the soak it is on %s: %s", production.tag(), message)
	}
	w.pass(time.Hour)
	w.expectOn(production, "1.5.0", 2, "setImage setImage")
}

func TestAStageInsideAPushsNamespacesDoesNotWaitForOtherTeams(t *testing.T) {
	other, staging, production := following("", inStage("staging")), following("", inStage("staging")), following("", inStage("production"))
	w := newWorld(t, other).withTeam(staging, production).withLookUps()
	w.setRules(stagingRule, fmt.Sprintf(productionRule, ""))
	w.pass(time.Minute)
	w.shipFor(web+":1.5.0", 2, nil, "team-a")
	w.expectHeld(production, "has to stay so until")
	w.pass(time.Hour)
	w.expectOn(production, "1.5.0", 2, "setImage setImage")
}

func TestAPausedWorkloadOrNamespaceHoldsAPushUntilThatEnds(t *testing.T) {
	for name, pause := range map[string]func(w *world, a *app, paused bool){
		"Deployment team-a/app1 is annotated sexton.dev/paused": func(w *world, a *app, paused bool) {
			a.fact.Annotations[annotation.Paused] = fmt.Sprint(paused)
			w.publishApp(a)
		},
		"namespace team-a is paused; `sexton resume --exact -n team-a` ends that": pausingNamespaces("team-a"),
		"namespace team-a is paused; `sexton status` lists the pause to resume":   pausingNamespaces("team-*", "vault"),
	} {
		other, own := pinning(), pinning()
		w := newWorld(t, other).withTeam(own)
		pause(w, own, true)
		w.ship(2)
		w.expectOn(other, "dev", 2, "pin")
		w.expect(own, "pin", "held Paused")
		w.expectMessage(own, name)
		pause(w, own, false)
		w.pass(time.Minute)
		w.expectOn(own, "dev", 2, "pin pin")
	}
}

func pausingNamespaces(only ...string) func(*world, *app, bool) {
	return func(w *world, _ *app, paused bool) {
		w.controls = &pb.Controls{}
		if paused {
			w.controls.Pauses = []*pb.Pause{{Namespaces: only}}
		}
		w.tell("gateway", w.controls)
	}
}

// teamMove is one step of a history that is played with a team's pushes and without.
type teamMove struct {
	What, Tag string
	Build     int
	Edit      int
}

var (
	teamMoves = rapid.Custom(func(t *rapid.T) teamMove {
		return teamMove{
			What: rapid.SampledFrom([]string{
				"all", "all", "team", "team", "team", "claim", "flood", "poll", "approve", "reject", "fail over", "wait",
			}).Draw(t, "what"),
			Tag:   rapid.SampledFrom([]string{image, image, web + ":1.5.0", web + ":1.6.0"}).Draw(t, "tag"),
			Build: rapid.SampledFrom([]int{1, 2, 3, brokenBuild}).Draw(t, "build"),
			Edit:  rapid.IntRange(0, len(pushEdits)-1).Draw(t, "edit"),
		}
	})
	pushEdits = []func(*pb.Push){func(*pb.Push) {}, noDigest, forced, local, func(push *pb.Push) {
		push.Dated = timestamppb.New(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	}}
)

// play makes a move. What a team builds reaches the registry whether or not it is announced.
func (m teamMove) play(o *operator, id string, withTeam bool) {
	push := &pb.Push{Id: id, Image: m.Tag, Digest: digest(m.Build)}
	pushEdits[m.Edit](push)
	from := o.repositoryOf(m.Tag)
	from.registry = cmp.Or(from.registry, digest(1))
	switch m.What {
	case "all":
		o.pushTo(from, m.Build, func(into *pb.Push) { proto.Reset(into); proto.Merge(into, push) })
	case "team":
		from.registry = digest(m.Build)
	case "poll":
		o.lookUp(true)
	case "approve", "reject":
		if standing := o.standingFor(o.apps[m.Edit%2]); standing.GetTicket() != "" {
			o.answer(answers.Request{Approve: m.What == "approve", IDs: []string{standing.GetId()}})
		}
	case "fail over":
		o.failOver(0)
	case "wait":
		o.pass(20 * time.Minute)
	}
	if withTeam {
		for i := range map[string]int{"team": 1, "claim": 1, "flood": 40}[m.What] {
			push.Id, push.Force = fmt.Sprint(id, "-", i), push.GetForce() || i > 0
			o.announceFor(proto.CloneOf(push), "team-*")
		}
	}
	o.pass(10 * time.Second)
}

// storyOf returns what has been decided about a namespace, and what its pods run.
func (w *world) storyOf(namespace string) (story []string) {
	for _, entry := range w.ledger {
		if entry.GetTarget().GetNamespace() == namespace {
			story = append(story, fmt.Sprintln(entry.GetTime().AsTime().Truncate(time.Millisecond), entry.GetTarget().GetName(),
				entry.GetAction(), entry.GetResult(), entry.GetReason(), entry.GetCause()))
		}
	}
	slices.Sort(story)
	for _, a := range w.apps {
		if a.fact.GetRef().GetNamespace() == namespace {
			story = append(story, fmt.Sprintln(w.standing(a), a.fact.GetGeneration(), a.fact.GetWorkload().GetContainers()))
		}
	}
	return story
}

func TestOthersGetTheSameDecisionsWithAndWithoutATeamsPushes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moves := rapid.SliceOfN(teamMoves, 1, 12).Draw(t, "moves")
		mode := rapid.SampledFrom([]string{"Enforce", "Approve"}).Draw(t, "mode")
		lookUps, poller := rapid.Bool().Draw(t, "look-ups"), rapid.IntRange(0, 3).Draw(t, "poller")
		var stories [2]string
		for i := range stories {
			w := newWorld(t, pinning(), following(caret)).withTeam(pinning(), following(caret))
			w.lookUps, w.agenda.View.LookUps = lookUps, lookUps
			w.setRule(`{"mode": "` + mode + `", "timeout": "1m", "maxConcurrent": 100}`)
			if poller%2 == 0 {
				w.pollEvery(w.apps[poller], "1m")
			}
			o := newOperator(w)
			w.beforeWrite = nil
			w.pass(time.Minute)
			for n, move := range moves {
				move.play(o, fmt.Sprint("push", n), i == 1)
			}
			stories[i] = strings.Join(w.storyOf("shop"), "")
		}
		if stories[0] != stories[1] {
			t.Fatalf("without the team's pushes:\n%s\nwith them:\n%s", stories[0], stories[1])
		}
	})
}
