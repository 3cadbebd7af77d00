package refresh_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// releases is a model of a team that pushes versions through staging to production, among failures. It judges each write by
// what the clusters and the team have done, and never by what Sexton has stored.
type releases struct {
	*model
	staging, production []*app
	soak                time.Duration
	// builds holds the last build of each minor version, and allBuilds every one that has been pushed.
	builds    map[int]int
	allBuilds []int
	// proven holds the builds that staging has been ready on for the soak, and readySince since when it is ready on one now.
	proven     map[string]bool
	readySince map[string]time.Time
	// written counts the writes of each action to each app for each push.
	written map[string]int
	// setByHand counts the changes of tag that people have made.
	setByHand int
	// waived is set once an operator has let a push past its stage.
	waived bool
}

const modelRule = `{"selector": {"matchLabels": {"stage": %q}}, "follow": "semver:^1.4", "onStall": "Rollback", "timeout": "5m"%s}`

func minorOf(tag string) int {
	minor, _ := strconv.Atoi(strings.Split(tag, ".")[1])
	return minor
}

// observe notes what is true of the clusters now.
func (r *releases) observe() {
	for _, build := range r.allBuilds {
		isOff := func(pod *pb.Object) bool { return !runs(pod, build) || !pod.GetPod().GetReady() }
		isUnready := func(a *app) bool { return len(a.pods) < int(a.replicas) || slices.ContainsFunc(a.pods, isOff) }
		name := digest(build)
		if slices.ContainsFunc(r.staging, isUnready) {
			delete(r.readySince, name)
			continue
		}
		if _, known := r.readySince[name]; !known {
			r.readySince[name] = r.lastReadiness()
		}
		r.proven[name] = r.proven[name] || r.now.Sub(r.readySince[name]) >= r.soak
	}
}

func (r *releases) lastReadiness() (last time.Time) {
	for _, a := range r.staging {
		for _, pod := range a.pods {
			if since := pod.GetReadySince().AsTime(); since.After(last) {
				last = since
			}
		}
	}
	return last
}

// judge fails the test for a write that breaks a guarantee.
func (r *releases) judge(a *app, command *pb.Command) {
	r.observe()
	if command.GetTarget().GetKind() == kinds.Pod {
		return
	}
	for _, track := range command.GetRefresh().GetTracks() {
		if objection := r.objection(a, track); objection != "" {
			r.t.Fatalf("%s of %s for %v: %s; the effects are %q",
				track.GetAction(), a.fact.GetRef().GetName(), track.GetPush(), objection, r.effects)
		}
	}
}

func (r *releases) objection(a *app, track *pb.Track) string {
	push := track.GetPush()
	tag, rollback := imagename.BareTag(push.GetImage()), push.GetRollback()
	container := a.fact.GetWorkload().GetContainers()[0]
	key := fmt.Sprint(a.fact.GetRef().GetName(), push.GetId(), rollback.GetTime())
	if track.GetFollowing() == nil { // A tag that a person has gone back to is polled afresh, as after an opt-in.
		key += fmt.Sprint(" ", r.setByHand)
	}
	r.written[key]++
	switch {
	case r.written[key] > 1:
		return "that is a loop"
	case len(r.controls.GetPauses()) > 0 && !rollback.GetRequested():
		return "it is paused"
	case rollback != nil:
		if !slices.Contains(a.node.pulled, rollback.GetImages()[0].GetDigest()) {
			return "it has never run that"
		}
		return ""
	case !strings.HasPrefix(tag, "1.") || minorOf(tag) < minorOf(imagename.BareTag(container.GetTag())):
		return "that is a lower version, or outside the range"
	case slices.Contains(r.production, a) && !r.proven[push.GetDigest()] && !r.waived:
		return "staging has not been ready on it for the soak"
	default:
		return ""
	}
}

func (r *releases) push(t *rapid.T) {
	minor := rapid.IntRange(3, 12).Draw(t, "minor")
	if r.builds[minor] == 0 || pick(t, false, false, false, true) {
		r.serial++
		r.builds[minor] = pick(t, 20+r.serial%70, 20+r.serial%70, brokenBuild)
		r.allBuilds = append(r.allBuilds, r.builds[minor])
	}
	tag := fmt.Sprintf("%d.%d.0", pick(t, 1, 1, 1, 1, 2), minor)
	if pick(t, false, false, false, true) { // Only a poll can find it.
		r.repositoryOf(web + ":" + tag).registry = digest(r.builds[minor])
		return
	}
	r.release(tag, r.builds[minor], pick(t, nil, nil, noDigest, forced))
}

func (r *releases) moves() map[string]func(*rapid.T) {
	shared := r.model.moves()
	moves := map[string]func(*rapid.T){"push": r.push, "push again": r.push, "": func(*rapid.T) { r.observe() }}
	for _, name := range []string{"advance", "advance more", "advance again", "look up", "fail over", "pause or resume", "reject"} {
		moves[name] = shared[name]
	}
	moves["tick"] = func(t *rapid.T) { r.tick(pick(t, 3*time.Second, time.Minute, 5*time.Minute)) }
	moves["settle"] = func(t *rapid.T) { r.passObserved(pick(t, 0, time.Minute, 6*time.Minute)) }
	moves["a pod dies"] = func(t *rapid.T) {
		if a := pick(t, r.apps...); len(a.pods) > 0 {
			r.removePod(a, a.pods[0])
		}
	}
	moves["set a tag by hand"] = func(t *rapid.T) {
		r.setByHand++
		r.setTag(pick(t, r.apps...), "1.4.0")
	}
	moves["undo"] = func(t *rapid.T) {
		a := pick(t, r.apps...)
		if writes := r.caseOf(a).GetRefresh().GetWrites(); len(writes) > 0 {
			r.undo(a, writes[0].GetPush())
		}
	}
	moves["approve"] = func(t *rapid.T) {
		r.tick(0)
		if pick(t, false, false, false, true) && r.answer(answers.Request{Approve: true, HeldOnly: true}) {
			r.waived = true
		}
	}
	return moves
}

// passObserved lets time go by in steps, so that no soak goes unseen.
func (r *releases) passObserved(span time.Duration) {
	for r.settle(); span > 0; span -= 30 * time.Second {
		r.observe()
		r.pass(30 * time.Second)
	}
}

// Whatever lags, crashes, fails over or is pushed: no version goes down but by a rollback, production gets no build that staging
// has not been ready on for the soak, nothing is written twice, and a further version gets through.
func TestUnderAnyInterleavingVersionsGoUpAndThroughStaging(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &releases{
			soak: pick(t, 0, 2*time.Minute), builds: map[int]int{}, proven: map[string]bool{digest(1): true},
			readySince: map[string]time.Time{}, written: map[string]int{},
		}
		newApp := func(stage string) *app {
			a := following("", inStage(stage))
			a.kind, a.pullPolicy, a.replicas = pick(t, kinds.Deployment, kinds.StatefulSet), pick(t, cached, always), pick[int32](t, 1, 2)
			return a
		}
		for range pick(t, 1, 2) {
			r.staging = append(r.staging, newApp("staging"))
		}
		r.production = []*app{newApp("production")}
		w := newWorld(t, slices.Concat(r.staging, r.production)...).withLookUps()
		t.Cleanup(w.logLedger)
		r.model = &model{operator: newOperator(w)}
		w.beforeWrite = r.judge
		poll := pick(t, "", `, "poll": "1m"`)
		after := fmt.Sprintf(`, "after": {"rule": "rule", "soak": %q}`, r.soak)
		w.setRules(fmt.Sprintf(modelRule, "staging", poll), fmt.Sprintf(modelRule, "production", poll+after))
		w.pass(time.Minute)
		r.observe()
		t.Repeat(r.moves())

		w.registryDown = false
		w.setPaused(false)
		w.settle()
		for _, command := range r.deadLetters() {
			r.resolve(command, pb.Outcome_RESOLUTION_RETRY)
		}
		r.passObserved(15 * time.Minute)
		r.allBuilds = append(r.allBuilds, 2)
		w.release("1.20.0", 2, nil)
		r.passObserved(8 * time.Minute)
		for _, a := range w.apps {
			w.expectOn(a, "1.20.0", 2, w.actions())
		}
	})
}
