package chaos

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// maker makes objects, and keeps the first error.
type maker struct {
	*run
	ctx context.Context
	err error
	// began is before anything that it has made, and rule is the one that acts on that.
	began time.Time
	rule  string
	// unanswered holds the names of the held objects that have had no answer yet, by the variable that has their id.
	unanswered map[*string]string
}

func (r *run) newMaker(ctx context.Context) *maker {
	return &maker{run: r, ctx: ctx, began: time.Now(), unanswered: map[*string]string{}}
}

// do takes a step, unless an earlier one has failed.
func (m *maker) do(step func() error) {
	if m.err == nil {
		m.err = step()
	}
}

// make creates an object. metadata and rest are members of YAML mappings.
func (m *maker) make(cluster *sandbox.Cluster, apiVersion, kind, name, metadata, rest string) (object rig.Object) {
	if !strings.Contains(metadata, "namespace:") {
		metadata = "namespace: " + namespace + ", " + metadata
	}
	m.do(func() (err error) {
		text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", apiVersion, kind, name, metadata, rest)
		object, err = rig.Create(m.ctx, cluster, text)
		return err
	})
	return object
}

// name returns a name that nothing else in the run has.
func (m *maker) name(role string) string {
	m.serial++
	return fmt.Sprint(role, "-", m.serial)
}

// expect hands a subject to the judge.
func (m *maker) expect(s *subject) *subject {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.rule = cmp.Or(s.rule, m.rule)
	s.made = m.began
	if m.err == nil {
		m.subjects = append(m.subjects, s)
	}
	return s
}

func (m *maker) expectDeleted(object rig.Object) {
	m.expect(&subject{Object: object, actions: []string{"delete"}, gone: true})
}

// trap makes an object that calls for a write, and that change puts out of reach just as the write is on its way.
// change returns the object that must then stay as it is.
func (m *maker) trap(name string, create func() rig.Object, change func(*maker, rig.Object) rig.Object) rig.Object {
	made := make(chan rig.Object, 1)
	s := &subject{actions: []string{awaitingTrap}}
	m.appProxy.setTrap(name, func() {
		object := <-made
		_ = rig.Eventually(m.ctx, func() error { // If this fails, the judge finds that the trap has not sprung.
			again := m.newMaker(m.ctx)
			changed := change(again, object)
			if again.err != nil {
				return again.err
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			s.Object = changed
			s.actions = nil
			return nil
		})
	})
	s.Object = create()
	m.expect(s)
	object := s.Object
	made <- object
	return object
}

// patching returns a change for a trap.
func patching(patch string) func(*maker, rig.Object) rig.Object {
	return func(m *maker, object rig.Object) rig.Object {
		m.do(func() error { return object.Patch(m.ctx, patch) })
		return object
	}
}
