package chaos

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// The scripts in this file push versions. None is announced both before and after a loss of the bus's data, since Sexton might
// then rightly try it again. So whatever the faults, each version may be written to a workload only once.

// idlePipeline returns the chosen pipeline or the next one that has settled and has no script, or nil.
func (m *maker) idlePipeline(choice *choices) *pipeline {
	first := choice.among(len(m.pipelines))
	for _, p := range slices.Concat(m.pipelines[first:], m.pipelines[:first]) {
		if !p.releasing.isRunning() && p.checkSettled(m.ctx) == nil {
			return p
		}
	}
	return nil
}

// beginRelease begins a pipeline's script. If the bus loses its pushes, a further good version takes their place.
func (m *maker) beginRelease(p *pipeline) *script {
	p.releasing = m.begin("releasing to "+p.staging.Name, func() error {
		m.promote(m.beginRelease(p), p)
		return nil
	})
	return p.releasing
}

// release pushes a good version among others that must not win. It comes twice, after a lower one, or before one.
func (m *maker) release(choice choices) {
	p := m.idlePipeline(&choice)
	if p == nil {
		return
	}
	s := m.beginRelease(p)
	lower, highest := p.next(), p.next()
	for _, spelling := range []string{"2.%d.0", "1.%d.0-rc.1", "1.%d.0-alpine"} {
		stray := &version{tag: fmt.Sprintf(spelling, highest.minor+1), outsideRange: true}
		s.then(m.pushVersion(p, stray), m.tally(StrayVersions))
	}
	switch choice.among(4) {
	case 0:
		s.then(m.pushWanted(p, highest), m.pushAgain(p, highest))
	case 1:
		s.then(m.pushWanted(p, highest), m.pushVersion(p, lower), m.tally(LatePushes))
	case 2:
		s.then(m.pushVersion(p, lower), m.pushWanted(p, highest), m.tally(OvertakenPushes))
	case 3: // The lower one is overtaken in its rollout, its soak or its way to production.
		s.then(m.pushVersion(p, lower), m.awaitStaged(p, lower), waitFor(time.Duration(choice.among(3))*soak/2))
		s.then(m.pushWanted(p, highest), m.tally(OvertakenPushes))
	}
	s.then(
		m.awaitPromotion(p),
		m.pushVersion(p, inRange(highest.minor-1)), m.tally(StrayVersions), m.pushAgain(p, highest),
		waitFor(time.Second), // A wrong write needs time to show, before a higher version would take its place.
	)
}

// brokenRelease pushes a version that never gets ready: alone, on top of another that is under way, or with a fix to follow.
func (m *maker) brokenRelease(choice choices) {
	p := m.idlePipeline(&choice)
	if p == nil {
		return
	}
	s := m.beginRelease(p)
	switch choice.among(5) {
	case 0:
		m.rollBack(s, p)
	case 1: // The rollback must not go to the first, which never ran.
		first := p.nextBroken()
		s.then(m.pushVersion(p, first), m.awaitStaged(p, first))
		m.rollBack(s, p)
	case 2: // Either workload may be left on the good version or on the one before, until a further one comes.
		good := p.next()
		s.then(m.pushVersion(p, good), m.awaitStaged(p, good))
		m.rollBack(s, p)
		m.promote(s, p)
	case 3: // The fix comes before the rollback, or just about with it.
		broken := p.nextBroken()
		s.then(m.pushVersion(p, broken), m.awaitStaged(p, broken), waitFor(time.Duration(choice.among(2))*stallTimeout))
		m.promote(s, p)
	case 4: // The fix has a lower number, so production has to pass the broken version over.
		m.rollBack(s, p)
		s.then(m.pushWanted(p, inRange(p.lastMinor-1)), m.awaitPromotion(p))
	}
}

// rollBack adds the steps in which a broken version is pushed, is rolled back, and is delivered again to no effect.
func (m *maker) rollBack(s *script, p *pipeline) {
	broken := p.nextBroken()
	s.then(
		m.pushVersion(p, broken),
		func() error {
			if err := p.catchUp(m.ctx); err != nil || p.isRolledBack(p.staging, broken) {
				return err
			}
			return fmt.Errorf("%s has the tag %s, and has not been rolled back from %s", p.staging.Name, p.staging.tag(), broken.tag)
		},
		m.tally(BrokenRolledBack), m.pushAgain(p, broken), waitFor(2*time.Second),
	)
}

// promote adds the steps in which a good version is pushed, and reaches production.
func (m *maker) promote(s *script, p *pipeline) {
	s.then(m.pushWanted(p, p.next()), m.awaitPromotion(p))
}

// pushVersion returns a step that uploads a version, and announces it until a gateway has answered 200.
func (m *maker) pushVersion(p *pipeline, v *version) step {
	push := announcement{Image: p.repository + ":" + v.tag, ID: m.name("push")}
	return func() error {
		if err := m.upload(m.ctx, p, v); err != nil {
			return err
		}
		setOnce(&v.announced)
		push.Digest, push.Time = v.digest, v.announced
		return m.deliver(&push)()
	}
}

// pushWanted is pushVersion for the one that both workloads must end on.
func (m *maker) pushWanted(p *pipeline, v *version) step {
	push := m.pushVersion(p, v)
	return func() error {
		p.wanted = v
		return push()
	}
}

// pushAgain delivers a version as a second sender would: with only its digest.
func (m *maker) pushAgain(p *pipeline, v *version) step {
	return func() error {
		return m.redeliver(&announcement{Image: p.repository + ":" + v.tag, Digest: v.digest, Time: time.Now()})()
	}
}

// awaitStaged waits until a version has been written to staging.
func (m *maker) awaitStaged(p *pipeline, v *version) step {
	return func() error {
		if err := p.catchUp(m.ctx); err != nil || slices.ContainsFunc(p.staging.changes(), func(c change) bool { return c.tag == v.tag }) {
			return err
		}
		return fmt.Errorf("%s has the tag %s, and has never had %s", p.staging.Name, p.staging.tag(), v.tag)
	}
}

// awaitPromotion waits until both workloads run the wanted version. A fault can make a good build stall. A further one is then
// pushed, so that a Sexton which rolls back everything never gets past this step.
func (m *maker) awaitPromotion(p *pipeline) step {
	push := do(func() {})
	return func() error {
		if err := push(); err != nil {
			return err
		}
		push = do(func() {})
		if err := p.checkSettled(m.ctx); err != nil {
			return fmt.Errorf("waiting for %s: %w", p.wanted.tag, err)
		}
		if p.staging.tag() == p.wanted.tag && p.production.tag() == p.wanted.tag {
			return m.tally(Promotions)()
		}
		m.result.Moves[GoodRolledBack]++
		push = m.pushWanted(p, p.next())
		return errors.New("the good version " + p.wanted.tag + " has been rolled back")
	}
}
