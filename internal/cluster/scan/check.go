package scan

import (
	"cmp"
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
	mentioned, err := s.checkMentions(ctx, rule, candidates)
	if err != nil {
		return err
	}
	for i, found := range candidates {
		if found.verdict.Result != ledger.Skipped {
			candidates[i].verdict = cmp.Or(mentioned.Spare(s.view, rule, found.object), found.verdict)
		}
	}
	return s.checkRelatives(ctx, rule, candidates)
}

// checkMentions also searches for those that are among the newest, since a mentioned one gives up its place.
func (s *Scan) checkMentions(ctx context.Context, rule deletion.Rule, candidates []candidate) (policy.Mentioned, error) {
	mentioned := policy.Mentioned{}
	for i, found := range candidates {
		isSpared := found.verdict.Reason == ledger.AmongNewest
		if found.verdict.Result == ledger.Skipped && !isSpared {
			continue
		}
		switch objection, err := s.mentions.Objection(ctx, rule, found.object.GetRef()); {
		case err != nil:
			return nil, err
		case objection.Keeps():
			candidates[i].verdict = objection.Verdict
			mentioned[found.object.GetRef().GetUid()] = true
		case objection != nil && !isSpared:
			candidates[i].verdict = ledger.Say(ledger.Held, objection.Verdict.Reason,
				"%s; unproven, since %s", found.verdict.Message, objection.Doubt)
		}
	}
	return mentioned, nil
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
