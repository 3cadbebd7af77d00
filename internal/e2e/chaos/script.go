package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// script is what an operator or a sender does over several faults. Scripts run side by side, in the goroutine that
// injects the faults, so they need no locks.
type script struct {
	name  string
	steps []step
	// abandon, if set, takes the place of the remaining steps when the bus has lost its data.
	abandon func() error
	// obstacle is why the next step is not done yet.
	obstacle error
}

// step is tried again and again until it returns nil.
type step func() error

func (s *script) then(steps ...step) { s.steps = append(s.steps, steps...) }

func (s *script) isRunning() bool { return s != nil && len(s.steps) > 0 }

// begin returns a new script, which runs once it has steps.
func (r *run) begin(name string, abandon func() error) *script {
	s := &script{name: name, abandon: abandon}
	r.scripts = append(r.scripts, s)
	return s
}

// advance takes each script as far as it goes without waiting.
func (r *run) advance(ctx context.Context) {
	r.gatewayHangs = false
	for i := 0; i < len(r.scripts); i++ { // A step may begin further scripts, which a range would miss.
		r.scripts[i].advance()
	}
	r.scripts = slices.DeleteFunc(r.scripts, func(s *script) bool { return !s.isRunning() })
	r.editSources(ctx)
}

// advance takes the script's steps until one is not done yet.
func (s *script) advance() {
	for s.isRunning() {
		s.obstacle = s.steps[0]()
		if s.obstacle != nil {
			return
		}
		s.steps = s.steps[1:]
	}
}

// abandonScripts ends the scripts that rest on what the bus knew.
func (r *run) abandonScripts() (err error) {
	for _, s := range r.scripts {
		if s.isRunning() && s.abandon != nil {
			s.steps = nil
			err = errors.Join(err, s.abandon())
		}
	}
	return err
}

// examineScripts finds the scripts that have not ended.
func (r *run) examineScripts() (problems []error) {
	for _, s := range r.scripts {
		problems = append(problems, fmt.Errorf("unfinished: %s has %d steps left: %w", s.name, len(s.steps), s.obstacle))
	}
	return problems
}

// do makes a step of something that cannot fail.
func do(action func()) step {
	return func() error {
		action()
		return nil
	}
}

// waitFor returns a step that is done once so much time has passed since it was first tried.
func waitFor(length time.Duration) step {
	var began time.Time
	return func() error {
		setOnce(&began)
		if time.Since(began) < length {
			return errors.New("it is too early")
		}
		return nil
	}
}

// setOnce sets a time to now, unless it is set.
func setOnce(at *time.Time) {
	if at.IsZero() {
		*at = time.Now()
	}
}

// work makes a step of making objects.
func (m *maker) work(makeObjects func(*maker)) step {
	return func() error {
		later := m.newMaker(m.ctx)
		later.rule = m.rule
		makeObjects(later)
		return later.err
	}
}

func (m *maker) checkGone(object rig.Object) error {
	now, err := object.Now(m.ctx)
	if err == nil && now != nil {
		return fmt.Errorf("%s %s is still there", object.Kind, object.Name)
	}
	return err
}

// tally counts a move for the run's result.
func (r *run) tally(move string) step {
	return do(func() { r.result.Moves[move]++ })
}

// choices turns one random number into several, so that a scenario draws the same from the seed whatever it goes on to do.

type choices int

// among returns a number from 0 to n-1.
func (c *choices) among(n int) int {
	chosen := int(*c) % n
	*c /= choices(n)
	return chosen
}
