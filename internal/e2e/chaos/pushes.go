package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// app is a workload whose image is pushed.
type app struct {
	rig.App
	// rule is empty if only an annotation opts it in.
	rule string
	// build is the last in the registry, and builds counts those after the first.
	build  string
	builds int
	rounds []round
	bans   []*ban
	// pushing is the last script that pushed to it. Only one does at a time.
	pushing *script

	// source is set for one that is reloaded, whose pushes are edits. editDue is set until the next one is made, and
	// outdated holds the pods from before the last.
	source   *rig.Object
	editDue  bool
	outdated []corev1.Pod
	// edited is when the last edit had been made.
	edited time.Time
}

// round begins with a push to an app that runs its last build, and lasts until the next round.
type round struct {
	began time.Time
	// pushes counts those that may each cause one refresh, which leaves out repeated and late ones.
	pushes int
	// doubtful counts the pods that a restored store cannot tell from those that are older than an edit.
	doubtful int
}

func (a *app) round() *round { return &a.rounds[len(a.rounds)-1] }

// announcement is the body of a push.
type announcement struct {
	Image  string    `json:"image"`
	Digest string    `json:"digest"`
	ID     string    `json:"id,omitempty"`
	Time   time.Time `json:"time,omitzero"`
}

func (m *maker) isIdle(a *app) bool { return !a.pushing.isRunning() && m.checkCurrent(m.ctx, a) == nil }

// idleApp returns the chosen app or the next one that is idle and fits, or nil.
func (m *maker) idleApp(choice *choices, fits func(*app) bool) *app {
	first := choice.among(len(m.pushed))
	for _, a := range slices.Concat(m.pushed[first:], m.pushed[:first]) {
		if fits(a) && m.isIdle(a) {
			return a
		}
	}
	return nil
}

func takesImages(a *app) bool { return a.source == nil }

// beginPushes begins a round, and its script.
func (m *maker) beginPushes(a *app, abandon func() error) *script {
	a.rounds = append(a.rounds, round{began: time.Now()})
	a.pushing = m.begin("pushing to "+a.Name, abandon)
	return a.pushing
}

// leaveToForgetPushes is for a script that has nothing of its own to clear up.
func leaveToForgetPushes() error { return nil }

// publish puts an app's next build into the registry, and tells Sexton nothing.
func (m *maker) publish(a *app, push *announcement) step {
	return func() error {
		a.builds++
		a.build = fmt.Sprint("v", a.builds)
		return m.describeBuild(a, push)()
	}
}

// describeBuild makes a new announcement of an app's last build, which it pushes if need be.
func (m *maker) describeBuild(a *app, push *announcement) step {
	return func() error {
		digest, err := m.Registry.PushAs(m.ctx, a.Image, sandbox.Build{Name: a.build})
		*push = announcement{Image: a.Image, Digest: digest, ID: m.name("push"), Time: time.Now()}
		return err
	}
}

// announce delivers a push that may cause a refresh.
func (m *maker) announce(a *app, push *announcement) step {
	counted := false
	return func() error {
		if !counted {
			counted = true
			a.round().pushes++
		}
		return m.deliver(push)()
	}
}

// deliver is done once a gateway has answered 200.
func (m *maker) deliver(push *announcement) step {
	return func() error {
		body, err := json.Marshal(push)
		if err != nil {
			return err
		}
		return m.reach(m.ctx, func(ctx context.Context, gateway *service) error {
			status, answer, err := gateway.Request(ctx, http.MethodPost, "/v1/images", nil, string(body))
			if err == nil && status != http.StatusOK {
				return fmt.Errorf("the push got %d: %s", status, answer)
			}
			return err
		})
	}
}

func (m *maker) redeliver(push *announcement) step {
	return func() error {
		if err := m.deliver(push)(); err != nil {
			return err
		}
		return m.tally(RepeatedPushes)()
	}
}

func (m *maker) awaitCurrent(a *app) step {
	return func() error { return m.checkCurrent(m.ctx, a) }
}

// push pushes to a workload that runs its last build, or edits its source. That must cause just one refresh.
func (m *maker) push(choice choices) {
	a := m.idleApp(&choice, func(*app) bool { return true })
	if a == nil {
		return
	}
	var push announcement
	s := m.beginPushes(a, leaveToForgetPushes)
	if takesImages(a) {
		s.then(m.publish(a, &push), m.announce(a, &push))
	} else {
		s.then(do(a.orderEdit))
	}
}

// repeatedPush delivers a push again at once, and after its refresh as a second sender would: with only the digest.
func (m *maker) repeatedPush(choice choices) {
	a := m.idleApp(&choice, takesImages)
	if a == nil {
		return
	}
	var push announcement
	m.beginPushes(a, leaveToForgetPushes).then(
		m.publish(a, &push), m.announce(a, &push), m.redeliver(&push), m.awaitCurrent(a),
		do(func() { push.ID, push.Time = "", time.Now() }), m.redeliver(&push),
		linger(time.Second), // A further push would excuse a second rollout.
	)
}

// overtakenPush makes a second push while the first is under way, and then delivers the first again.
func (m *maker) overtakenPush(choice choices) {
	a := m.idleApp(&choice, takesImages)
	if a == nil {
		return
	}
	var older, newer announcement
	gap := time.Duration(choice.among(2)) * time.Millisecond // Any wait lasts until the scripts are next advanced.
	m.beginPushes(a, leaveToForgetPushes).then(
		m.publish(a, &older), m.announce(a, &older), linger(gap),
		m.publish(a, &newer), do(func() { m.overtaken = append(m.overtaken, older.ID, newer.ID) }),
		m.announce(a, &newer), m.tally(OvertakenPushes), m.redeliver(&older),
	)
}

// latePush announces two pushes in the wrong order.
func (m *maker) latePush(choice choices) {
	a := m.idleApp(&choice, takesImages)
	if a == nil {
		return
	}
	var older, newer announcement
	m.beginPushes(a, leaveToForgetPushes).then(
		m.publish(a, &older), m.publish(a, &newer), m.announce(a, &newer), m.deliver(&older), m.tally(LatePushes),
	)
}

// forgetPushes has every unfinished push announced again, since recorded pushes go with the bus's data.
func (r *run) forgetPushes(ctx context.Context) {
	m := r.newMaker(ctx)
	for _, a := range r.apps {
		switch {
		case len(a.rounds) == 0 || r.checkCurrent(ctx, a) == nil:
		case takesImages(a):
			var push announcement
			a.pushing = m.begin("pushing again to "+a.Name, leaveToForgetPushes)
			a.pushing.then(m.describeBuild(a, &push), m.announce(a, &push))
		default:
			a.orderEdit()
		}
	}
}

// roundOf returns the index of the round in which a write was made, or -1 if that was before the first.
func (a *app) roundOf(write sandbox.Write) int {
	for i, r := range slices.Backward(a.rounds) {
		if r.began.Before(write.Time) {
			return i
		}
	}
	return -1
}

// inherits reports whether a round may have a refresh that is left from the one before. The pods of an overtaken
// refresh can pull the newer build, so that the app looks current while the newer push's write is on its way.
func (a *app) inherits(round int) bool { return round > 0 && a.rounds[round-1].pushes > 1 }

// causeOf returns a time before the push that a write is for.
func (a *app) causeOf(write sandbox.Write) time.Time {
	i := a.roundOf(write)
	if a.inherits(i) {
		i--
	}
	if i < 0 {
		return time.Time{}
	}
	return a.rounds[i].began
}

// examineRounds allows one refresh for each push, in each round and in all together.
func (a *app) examineRounds(writes []sandbox.Write) error {
	each := 1
	if a.Refresh == "evict" || a.Refresh == "delete" {
		each = int(a.Replicas)
	}
	made, total, doubtful := map[int]int{}, 0, 0
	for _, write := range writes {
		made[a.roundOf(write)]++
	}
	for i, r := range a.rounds {
		total, doubtful = total+r.pushes, doubtful+r.doubtful
		allowed := r.pushes
		if a.inherits(i) {
			allowed++
		}
		if made[i] > each*allowed+doubtful {
			return harmf("second rollout: %s had %d pushes from %s on, and Sexton made %d writes",
				a.Name, r.pushes, r.began.Format(clock), made[i])
		}
	}
	if len(writes) > each*total+doubtful {
		return harmf("second rollout: %s has had %d pushes, and Sexton made %d writes", a.Name, total, len(writes))
	}
	return nil
}
