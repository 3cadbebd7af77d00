package refresh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func anyApp(t *rapid.T) *app {
	oneIn := func(n int, what string) bool { return rapid.IntRange(1, n).Draw(t, what) == n }
	a := &app{
		kind:       rapid.SampledFrom([]string{kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet}).Draw(t, "kind"),
		annotation: rapid.SampledFrom([]string{"", "auto", "pin", "evict", "delete", "never"}).Draw(t, "annotation"),
		replicas:   rapid.Int32Range(1, 3).Draw(t, "replicas"),
	}
	a.injected = a.annotation != "pin" && oneIn(5, "injected")
	if a.annotation != "evict" && a.annotation != "delete" && !a.injected && oneIn(2, "cached") {
		a.pullPolicy = cached
	}
	a.sidecar = oneIn(3, "sidecar")
	onDelete := a.kind != kinds.Deployment && oneIn(4, "onDelete")
	reads := oneIn(3, "reads")
	slow := oneIn(4, "minReadySeconds")
	a.edit = func(spec *pb.Workload) {
		spec.OnDelete = onDelete
		if reads {
			spec.Sources = []string{settings}
		}
		if slow {
			spec.MinReadySeconds = 30
		}
	}
	t.Logf("%s, annotated %q, %d replicas, pull policy %q, injected %v, sidecar %v, OnDelete %v, reads %v, slow %v",
		a.kind, a.annotation, a.replicas, a.pullPolicy, a.injected, a.sidecar, onDelete, reads, slow)
	return a
}

// failOver replaces the planner with one that has read the log, some of it twice.
func (w *world) failOver(repeatFrom int) {
	w.agenda = newAgenda(w.t)
	w.agenda.View.LookUps = w.lookUps
	for _, record := range slices.Concat(w.log, w.log[repeatFrom:]) {
		w.agenda.View.Apply(record)
	}
	w.agenda.Review()
	for _, command := range agenda.Unfinished(w.cluster()) {
		if !slices.ContainsFunc(w.queue, func(queued *pb.Command) bool { return queued.GetId() == command.GetId() }) {
			w.queue = append(w.queue, command)
		}
	}
}

// model makes random moves in a world.
type model struct {
	*operator
	limit int
	// poll is the rule's field poll as JSON, or "".
	poll   string
	config *pb.Object
	// These say what has happened that may keep a push from a workload for good.
	brokenPushed, ruleDeleted bool
}

func pick[T any](t *rapid.T, among ...T) T {
	return among[rapid.IntRange(0, len(among)-1).Draw(t, "which")]
}

func (m *model) applyRule(restraint string) {
	m.restraint = restraint
	m.setRule(fmt.Sprintf(`{"triggers": ["image", "config"], "maxConcurrent": %d%s%s}`, m.limit, m.poll, restraint))
}

func (m *model) advance(t *rapid.T) {
	for _, source := range sources {
		for lagging := len(m.news[source]) > 0 && pick(t, false, false, false, true); !lagging && len(m.news[source]) > 0; {
			m.deliver(source)
		}
	}
	m.plan()
	for _, command := range slices.Clone(m.queue) {
		switch pick(t, "works", "works", "works", "waits", "crashes", "gives up") {
		case "works":
			m.work(command, false)
		case "crashes":
			m.work(command, true)
		case "gives up":
			m.giveUp(command)
		}
	}
	for _, a := range m.apps {
		for range pick(t, 0, 1, 2, 4) {
			m.control(a)
		}
	}
}

func (m *model) giveUp(command *pb.Command) {
	if m.outcomes[command.GetId()] != nil || !agenda.Lists(m.cluster().Case(view.KeyOf(command.GetCaseKey())), command.GetId()) {
		return
	}
	entry := ledger.ForCommand(command, ledger.Say(ledger.Failed, ledger.Forbidden, "it may not"))
	m.outcomes[command.GetId()] = &pb.Outcome{Id: command.GetId(), Cluster: clusterName, CaseKey: command.GetCaseKey(), Entry: entry}
	m.tell("workers", m.outcomes[command.GetId()])
}

// tick lets time go by. News can lag, but not by minutes.
func (m *model) tick(span time.Duration) {
	m.deliverAll()
	m.plan()
	m.now = m.now.Add(span)
}

// hearAnswer has the planner, or one that takes over just now, act on what the operator has said.
func (m *model) hearAnswer(t *rapid.T) {
	if pick(t, false, false, false, true) {
		m.failOver(len(m.log))
	}
	m.plan()
}

func (m *model) answerOne(approve bool) func(*rapid.T) {
	return func(t *rapid.T) {
		m.tick(0)
		if ids := m.ids(); len(ids) > 0 {
			m.answer(answers.Request{Approve: approve, IDs: []string{pick(t, ids...)}})
			m.hearAnswer(t)
		}
	}
}

func (m *model) operatorsMoves() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"approve": m.answerOne(true),
		"reject":  m.answerOne(false),
		"answer a dead letter": func(t *rapid.T) {
			if dead := m.deadLetters(); len(dead) > 0 {
				m.resolve(pick(t, dead...), pick(t, pb.Outcome_RESOLUTION_DROP, pb.Outcome_RESOLUTION_RETRY))
				m.hearAnswer(t)
			}
		},
		"pause or resume": func(t *rapid.T) { m.setPaused(pick(t, false, true)) },
		"edit the rule": func(t *rapid.T) {
			if restraint := pick(t, "", "", approving, approving, suspended, dry, windowed, "delete"); restraint == "delete" {
				m.deleteRule()
				m.ruleDeleted = true
			} else {
				m.applyRule(restraint)
			}
		},
		"tighten": func(t *rapid.T) {
			holder := pick(t, append([]*app{nil}, m.apps...)...)
			if pick(t, false, false, true) {
				m.annotate(holder, annotation.Window, pick(t, "", teamWindow))
			} else {
				m.annotate(holder, annotation.Mode, pick(t, "", "Enforce", "Approve", "Approve", "DryRun", "Later"))
			}
		},
		"protect": func(t *rapid.T) {
			a := pick(t, m.apps...)
			m.protect(a, pick(t, append([]*pb.Object{a.fact}, a.pods...)...), pick(t, "", "true"))
		},
	}
}

func (m *model) protect(a *app, object *pb.Object, value string) {
	if value == "" {
		delete(object.Annotations, annotation.Protect)
	} else {
		object.Annotations[annotation.Protect] = value
	}
	if object == a.fact {
		m.publishApp(a)
	} else {
		m.publish(object)
	}
}

func (m *model) moves() map[string]func(*rapid.T) {
	moves := m.operatorsMoves()
	// Each name is as likely as any other, so four of them make this move more frequent.
	for _, name := range []string{"advance", "advance more", "advance again", "advance on"} {
		moves[name] = m.advance
	}
	moves["tick"] = func(t *rapid.T) { m.tick(pick(t, 3*time.Second, time.Minute, time.Hour)) }
	moves["push"] = func(t *rapid.T) {
		to, build := pick(t, &m.repository, &m.side), pick(t, 2, 3, 4)
		if to != &m.side && pick(t, false, false, false, true) {
			build, m.brokenPushed = brokenBuild, true
		}
		m.pushTo(to, build, pick(t, nil, nil, noDigest, forced))
	}
	moves["edit the ConfigMap"] = func(*rapid.T) {
		m.serial++
		m.now = m.now.Add(time.Millisecond) // No two changes have the same date.
		m.edit(m.config, fmt.Sprint(m.serial))
	}
	moves["look up"] = func(t *rapid.T) {
		m.registryDown = pick(t, false, false, false, false, true)
		m.lookUp(pick(t, false, true))
	}
	moves["budget"] = func(t *rapid.T) { pick(t, m.apps...).blocked = pick(t, false, true) }
	moves["pods die"] = func(t *rapid.T) {
		a := pick(t, m.apps...)
		if pick(t, false, false, true) {
			a.node = nodeWith(pick(t, "", digest(1)))
		}
		m.tick(pick(t, 3*time.Second, 0))
		for _, pod := range slices.Clone(a.pods[:min(len(a.pods), pick(t, 3, 1))]) {
			m.removePod(a, pod)
		}
	}
	moves["set the clock"] = func(t *rapid.T) {
		m.tick(3 * time.Second)
		m.ahead = pick(t, 0, 0, time.Hour, -time.Hour)
	}
	moves["fail over"] = func(t *rapid.T) {
		m.plan()
		from := rapid.IntRange(0, len(m.log)-1).Draw(t, "from")
		stored := len(m.log)
		m.failOver(from)
		if m.plan() {
			t.Fatalf("a replay decided something new: %v", m.log[stored:])
		}
		m.queue = nil // A bus may lose its queues too.
		m.failOver(from)
	}
	moves[""] = func(t *rapid.T) {
		if occupied := m.cluster().Occupied("RefreshRule/rule"); occupied > m.limit {
			t.Fatalf("%d workloads are refreshing at once", occupied)
		}
	}
	return moves
}

// makeWay takes away every obstacle but the operator's refusals.
func (m *model) makeWay() {
	m.registryDown = false
	m.setPaused(false)
	m.applyRule("")
	for _, holder := range append([]*app{nil}, m.apps...) {
		m.annotate(holder, annotation.Mode, "")
		m.annotate(holder, annotation.Window, "")
	}
	for _, a := range m.apps {
		a.blocked = false
		for _, object := range append([]*pb.Object{a.fact}, a.pods...) {
			m.protect(a, object, "")
		}
	}
	m.settle()
	for _, command := range m.deadLetters() {
		m.resolve(command, pb.Outcome_RESOLUTION_RETRY)
	}
	m.approveUntilQuiet()
}

func (m *model) approveUntilQuiet() {
	m.pass(time.Hour)
	for m.answer(answers.Request{Approve: true, HeldOnly: true}) {
		m.pass(time.Hour)
	}
}

// checkNothingIsLost demands that the pods have each track's last push or change, or that the case gives a true reason.
func (m *model) checkNothingIsLost(a *app) {
	decided := m.caseOf(a)
	for i, track := range decided.GetRefresh().GetTracks() {
		standing := decided.GetStandings()[i]
		if !m.hasLatest(a, track.GetImage()) && !m.excuses(a, track, standing.GetReason()) {
			m.t.Fatalf("%s lacks the last %s, and stands at %v after %q", a.fact.GetRef().GetName(), track.GetImage(), standing, m.effects)
		}
	}
}

func (m *model) hasLatest(a *app, name string) bool {
	return !slices.ContainsFunc(a.pods, func(pod *pb.Object) bool {
		if name == "config" {
			return pod.GetAnnotations()[readConfig] != m.config.GetContents().GetHash()
		}
		return slices.ContainsFunc(pod.GetPod().GetContainers(), func(c *pb.Container) bool {
			return c.GetTag() == name && !strings.HasSuffix(c.GetImageId(), m.repositoryOf(name).registry)
		})
	})
}

func (m *model) excuses(a *app, track *pb.Track, reason string) bool {
	switch reason {
	case ledger.RejectedByOperator, ledger.Dropped:
		return m.refused[subject{a.fact.GetRef().GetUid(), track.GetPush().GetId()}]
	case ledger.Stalled, ledger.PushStalled:
		return m.brokenPushed
	case ledger.PullPolicyKeepsOldImage, ledger.DigestUnknown:
		return track.GetPush().GetDigest() == ""
	case ledger.StillStale: // Pushes without a digest do not show that the tag moved and came back before it was looked up.
		return slices.ContainsFunc(m.repositoryOf(track.GetImage()).tag.GetPushes(), func(push *pb.Push) bool {
			return push.GetRepeats() == track.GetPush().GetId()
		})
	case ledger.OptedInAfterPush:
		return m.ruleDeleted && a.annotation == ""
	case "": // Only the rule opts in for changes.
		return m.ruleDeleted && track.GetImage() == "config"
	default:
		return false
	}
}

func (m *model) checkIsOnLastPush(a *app) {
	allAvailable := m.available(a, func(*pb.Object) bool { return true }) == int(a.replicas)
	if a.annotation != "never" && (!m.hasLatest(a, image) || !allAvailable) {
		m.t.Fatalf("%s is not on the last push after %q", a.fact.GetRef().GetName(), m.effects)
	}
}

func (w *world) logLedger() {
	for _, entry := range w.ledger {
		w.t.Log(entry.GetTarget().GetName(), entry.GetCause(), entry.GetAction(), entry.GetResult(), entry.GetReason(), entry.GetMessage())
	}
}

// Whatever lags, crashes, fails over, is switched or is answered: nothing is written twice, past a limit, or against the
// operator's word. Once all is quiet, every workload that opted in has the last push and the last change.
func TestUnderAnyInterleavingEachPushTakesEffectOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.SliceOfN(rapid.Custom(anyApp), 1, 3).Draw(t, "apps")...)
		t.Cleanup(w.logLedger)
		if rapid.Bool().Draw(t, "look-ups") {
			w.withLookUps()
		}
		m := &model{operator: newOperator(w), limit: pick(t, 1, 2, 3), poll: pick(t, "", `, "poll": "1m"`)}
		m.config = w.source(settings, "", "")
		for _, a := range w.apps {
			a.config = m.config
		}
		m.applyRule(pick(t, "", approving))
		w.pass(time.Minute)
		w.push(2, nil)

		t.Repeat(m.moves())
		m.makeWay()
		for _, a := range w.apps {
			m.checkNothingIsLost(a)
		}

		// Whatever has gone before, a further push gets through.
		w.push(5, nil)
		m.approveUntilQuiet()
		for _, a := range w.apps {
			m.checkIsOnLastPush(a)
		}
		w.pass(time.Hour) // Outcomes are kept for a while, and the clock may have been put back.
		if left := slices.Collect(w.cluster().Outcomes()); len(left)+len(w.queue) > 0 || !w.agenda.NextWake(w.cluster()).IsZero() {
			t.Fatalf("left behind: %v and %v", left, w.queue)
		}
	})
}
