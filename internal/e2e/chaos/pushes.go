package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// announcement is the body of a push.
type announcement struct {
	Image  string    `json:"image"`
	Digest string    `json:"digest"`
	ID     string    `json:"id,omitempty"`
	Time   time.Time `json:"time,omitzero"`
}

// isIdle reports whether an app runs its last build, and no script is pushing to it.
func (m *maker) isIdle(a *app) bool {
	return !a.pushing.isRunning() && m.checkCurrent(m.ctx, a) == nil
}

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

// nothingToClearUp abandons a script that only pushes. forgetPushes does all that such a script needs.
func nothingToClearUp() error { return nil }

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
		a.lastRound().ids = append(a.lastRound().ids, push.ID)
		return err
	}
}

// announce delivers a push that may cause a refresh.
func (m *maker) announce(a *app, push *announcement) step {
	counted := false
	return func() error {
		if !counted {
			counted = true
			a.lastRound().pushes++
		}
		return m.deliver(push)()
	}
}

// deliver returns a step that sends a push, and is done once a gateway has answered 200.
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
	s := m.beginPushes(a, nothingToClearUp)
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
	m.beginPushes(a, nothingToClearUp).then(
		m.publish(a, &push), m.announce(a, &push), m.redeliver(&push), m.awaitCurrent(a),
		do(func() {
			push.ID = ""
			push.Time = time.Now()
		}),
		m.redeliver(&push),
		waitFor(time.Second), // A second rollout needs time to show, before a further push would excuse it.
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
	m.beginPushes(a, nothingToClearUp).then(
		m.publish(a, &older), m.announce(a, &older), waitFor(gap),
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
	m.beginPushes(a, nothingToClearUp).then(
		m.publish(a, &older), m.publish(a, &newer), m.announce(a, &newer), m.deliver(&older), m.tally(LatePushes),
	)
}

// forgetPushes has every unfinished push announced again, since recorded pushes go with the bus's data.
func (r *run) forgetPushes(ctx context.Context) {
	m := r.newMaker(ctx)
	for _, a := range r.apps {
		if len(a.rounds) == 0 || r.checkCurrent(ctx, a) == nil {
			continue
		}
		if !takesImages(a) {
			a.orderEdit()
			continue
		}
		var push announcement
		a.pushing = m.begin("pushing again to "+a.Name, nothingToClearUp)
		a.pushing.then(m.describeBuild(a, &push), m.announce(a, &push))
	}
}
