package chaos

import (
	"context"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file judges the pipelines. A write to a higher version is a move, and one to a lower version must be a rollback.

// These are what the judge calls a wrong change of a pipeline's image.
const (
	wrongVersion = "wrong version"
	wentLower    = "lower version"
	passedStage  = "production before staging"
	looped       = "loop"
)

// examinePipeline is examineApp for a pipeline's two workloads.
func (r *run) examinePipeline(ctx context.Context, p *pipeline, expected *[]expectedEntry) (problems []error) {
	unsettled := p.checkSettled(ctx)
	if err := p.examineHistories(); err != nil {
		return []error{err}
	}
	if unsettled != nil {
		problems = append(problems, fmt.Errorf("lost version: waiting for %s: %w", p.wanted.tag, unsettled))
	}
	for _, s := range []*stage{p.staging, p.production} {
		for _, c := range s.changes() {
			if !c.isLogged() {
				continue
			}
			action, caused := ledger.SetImage, p.versions[c.tag].announced
			if p.isRollback(c) {
				action, caused = ledger.Rollback, p.versions[c.from].announced.Add(stallTimeout)
			}
			r.result.Effects++
			*expected = append(*expected, expectedEntry{action, c.write})
			problems = append(problems, r.examinePauses(c.write, s.rule, caused))
		}
		if err := s.CheckNotOwned(ctx, s.cluster.Client); err != nil {
			problems = append(problems, fmt.Errorf("missing effect: %w", err))
		}
	}
	return problems
}

// examineHistories returns the first change that a pipeline's workloads should not have had.
func (p *pipeline) examineHistories() error {
	for _, s := range []*stage{p.staging, p.production} {
		changes := s.changes()
		for i, c := range changes {
			if violation, why := p.violationOf(s, c, changes[:i]); why != "" {
				return harmf("%s: %s went from %s to %s at %s, %s", violation, s.Name, c.from, c.tag, c.write.Finished.Format(clock), why)
			}
		}
	}
	return nil
}

// violationOf says what is wrong with a change, given the workload's earlier ones. If nothing is, why is empty.
func (p *pipeline) violationOf(s *stage, c change, earlier []change) (violation, why string) {
	v := p.versions[c.tag]
	switch {
	case v == nil || v.outsideRange:
		return wrongVersion, "which is not in the range"
	case c.pin != "" && c.pin != v.digest:
		return wrongVersion, "pinned to another digest"
	case p.isRollback(c):
		return wentLower, p.whyNoRollback(s, c, earlier)
	case c.tag == c.from || slices.ContainsFunc(earlier, func(e change) bool { return e.tag == c.tag }):
		return looped, "which had been written before"
	case v.announced.IsZero() || c.write.Finished.Before(v.announced):
		return wrongVersion, "which had not been announced"
	case s == p.production:
		return passedStage, p.whyNotStaged(c)
	default:
		return "", ""
	}
}

// whyNoRollback says why a change to a lower version is no rollback to what ran before, or returns "".
//
// A version that was overtaken may be passed over even though it got ready, since a fault can keep that from Sexton. Its having gone on
// to production proves that Sexton knew. For the same reason a good build may be rolled back, though no sooner than a broken one.
func (p *pipeline) whyNoRollback(s *stage, c change, earlier []change) string {
	if len(earlier) == 0 || p.isRollback(earlier[len(earlier)-1]) {
		return "with no move to take back"
	}
	from, to, move := p.versions[c.from], p.versions[c.tag], earlier[len(earlier)-1]
	isProven := func(promotion change) bool {
		v := p.versions[promotion.tag]
		return v != nil && v.minor > to.minor && v.minor < from.minor && promotion.write.Finished.Before(move.write.Time)
	}
	switch {
	case s.mostReady(to.digest, 0, c.write.Finished) == 0:
		return "which it had never run"
	case s == p.staging && slices.ContainsFunc(p.production.changes(), isProven):
		return "though it had run a higher one since"
	case c.pin == "":
		return "without the digest that had run"
	case move.isLogged() && c.write.Finished.Sub(move.write.Time) < stallTimeout:
		return "before the timeout"
	default:
		return ""
	}
}

// whyNotStaged says why production should not have got a version yet, or returns "".
func (p *pipeline) whyNotStaged(c change) string {
	v := p.versions[c.tag]
	failedEarlier := func(staged change) bool {
		return staged.from == c.tag && p.isRollback(staged) && staged.write.Finished.Before(c.write.Time) && c.isLogged()
	}
	switch {
	case v.broken:
		return "which is broken"
	case p.staging.mostReady(v.digest, soak, c.write.Finished) < int(p.staging.Replicas):
		return "on which staging had not been ready for the soak"
	case slices.ContainsFunc(p.staging.changes(), failedEarlier):
		return "which staging had rolled back"
	default:
		return ""
	}
}

func (p *pipeline) isRollback(c change) bool {
	from, to := p.versions[c.from], p.versions[c.tag]
	return from != nil && to != nil && to.minor < from.minor
}

// isRolledBack reports whether a workload has gone from a version to a lower one.
func (p *pipeline) isRolledBack(s *stage, v *version) bool {
	return slices.ContainsFunc(s.changes(), func(c change) bool { return c.from == v.tag && p.isRollback(c) })
}

// mayStall reports whether a failure is a stall in a pipeline. A fault can make even a rollback outlast the short timeout.
func (r *run) mayStall(failure *pb.Entry) bool {
	name := failure.GetTarget().GetName()
	inPipeline := slices.ContainsFunc(r.pipelines, func(p *pipeline) bool { return name == p.staging.Name || name == p.production.Name })
	return inPipeline && (failure.GetReason() == ledger.RolledBack || failure.GetReason() == ledger.Stalled)
}
