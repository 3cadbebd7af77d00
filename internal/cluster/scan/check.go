package scan

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// checksAtOnce bounds the objects whose relatives are being read.
const checksAtOnce = 8

// checkLive amends the verdicts on what would go by what the deleter would find: mentions, protected parents of kinds that
// were not listed, and what is protected in a Namespace or under a CRD. It does not look for the protected dependents of
// other objects, which would take a search of every kind for each.
func (s *Scan) checkLive(ctx context.Context, rule deletion.Rule, candidates []candidate) error {
	if err := s.checkMentions(ctx, rule, candidates); err != nil {
		return err
	}
	return s.checkRelatives(ctx, rule, candidates)
}

func (s *Scan) checkMentions(ctx context.Context, rule deletion.Rule, candidates []candidate) error {
	for i, found := range candidates {
		if found.verdict.Result == ledger.Skipped {
			continue
		}
		objection, err := s.mentions.Objection(ctx, rule, found.object.GetRef())
		if err != nil {
			return err
		}
		if objection.Keeps() {
			candidates[i].verdict = objection.Verdict
		} else if objection != nil {
			candidates[i].verdict = ledger.Say(ledger.Held, objection.Verdict.Reason,
				"%s; unproven, since a kind that may mention it could not be listed", found.verdict.Message)
		}
	}
	return nil
}

func (s *Scan) checkRelatives(ctx context.Context, rule deletion.Rule, candidates []candidate) error {
	inspector := gate.Inspector{Live: s.reader, Rule: rule.Brake(), Now: s.view.View.Now}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(checksAtOnce)
	for i, found := range candidates {
		if found.verdict.Result == ledger.Skipped {
			continue
		}
		check := s.checkFor(inspector, found.object)
		if check == nil {
			continue
		}
		checks.Go(func() error {
			kept, err := check(ctx, live.Known(found.object))
			if kept != nil {
				candidates[i].verdict = kept.WithResult(ledger.Skipped)
			}
			return err
		})
	}
	return checks.Wait()
}

// checkFor returns the live reads that an object needs, or nil.
func (s *Scan) checkFor(inspector gate.Inspector, object *pb.Object) func(context.Context, *live.Object) (*ledger.Verdict, error) {
	if slices.Contains([]string{kinds.Namespace, kinds.CRD, kinds.Volume}, kinds.KeyOf(object.GetRef())) {
		return func(ctx context.Context, target *live.Object) (*ledger.Verdict, error) {
			objection, contents, err := inspector.Inspect(ctx, target)
			if objection == nil || len(contents.Protections) == 0 && len(contents.Unanswered) > 0 {
				return nil, err
			}
			return objection.Verdict, err
		}
	}
	if policy.HasUnseenAncestors(s.view, object) {
		return inspector.KeptByRelatives
	}
	return nil
}
