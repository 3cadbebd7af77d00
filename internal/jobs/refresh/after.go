package refresh

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A rule with `after` holds each push until an earlier stage has been ready on it. The answer comes from the facts of that stage's
// pods, in every decision until the refresh has had an effect. No part of the soak is stored, so a failover has nothing to lose.

// Stage is the workloads of one rule, which a push has to go through first.
type Stage struct {
	Cluster, Rule string
	// Soak is how long they must have stayed ready.
	Soak time.Duration
}

func (s *Stage) ruleKey() string { return ledger.RuleKey(&pb.RuleRef{Kind: RuleKind, Name: s.Rule}) }

// describe names the stage to a reader in a cluster.
func (s *Stage) describe(from string) string {
	if s.Cluster == from {
		return s.ruleKey()
	}
	return s.ruleKey() + " in cluster " + s.Cluster
}

// find returns the stage's cluster and its rule. Either is nil if the view lacks it.
func (s *Stage) find(all *view.View) (*view.Cluster, *Rule) {
	there := all.Known(s.Cluster)
	if there == nil {
		return nil, nil
	}
	return there, firstOf(RulesIn(there.Rules), func(rule *Rule) bool { return rule.Ref.GetName() == s.Rule })
}

// Unready implements policy.ReadinessCheck. Such a rule still holds its pushes, since no stage lets them go.
func (r *Rule) Unready(cluster *view.Cluster) *ledger.Verdict {
	if r.Stage == nil {
		return nil
	}
	switch there, rule := r.Stage.find(cluster.View); {
	case there == nil:
		return ledger.Say(ledger.Held, ledger.UnknownStage, "spec.after: no watcher has reported a cluster called %q", r.Stage.Cluster)
	case rule == nil && !there.Follows(RuleKind):
		return policy.Pending
	case rule == nil:
		return ledger.Say(ledger.Held, ledger.UnknownStage, "spec.after: there is no %s", r.Stage.describe(cluster.Name))
	}
	if chain, isCircle := r.chain(cluster.View); isCircle {
		names := []string{r.Key}
		for _, rule := range chain {
			names = append(names, rule.Stage.describe(cluster.Name))
		}
		return ledger.Say(ledger.Held, ledger.StageCycle, "spec.after leads in a circle: %.500s", strings.Join(names, " is after "))
	}
	return nil
}

// chain returns a rule and those of the stages before it, as far as they are known, and whether the last leads back to one of them.
func (r *Rule) chain(all *view.View) (chain []*Rule, isCircle bool) {
	for rule := r; rule != nil; _, rule = rule.Stage.find(all) {
		if slices.Contains(chain, rule) {
			return chain, true
		}
		chain = append(chain, rule)
		if rule.Stage == nil {
			break
		}
	}
	return chain, false
}

func (u *use) hasStage() bool { return len(u.stagedRules()) > 0 }

// stagedRules returns the rules that hold a use's causes for a stage. A change of configuration has none to go through.
func (u *use) stagedRules() []*Rule {
	return filter(u.rules, func(rule *Rule) bool { return rule.Stage != nil && u.useKind != ofSources })
}

// describeStages returns a clause for the end of an outlook, or "".
func describeStages(in *input, u *use) (clause string) {
	for _, rule := range u.stagedRules() {
		clause += ", after " + rule.Stage.describe(in.cluster.Name) + " has been ready on it"
		if rule.Stage.Soak > 0 {
			clause += " for " + rule.Stage.Soak.String()
		}
	}
	return clause
}

// stageWait says why a stage does not let a push go.
type stageWait struct {
	message string
	// hasFailed is set if it will not until somebody acts.
	hasFailed bool
}

func awaiting(format string, args ...any) *stageWait {
	return &stageWait{message: fmt.Sprintf(format, args...)}
}

func failing(format string, args ...any) *stageWait {
	return &stageWait{message: fmt.Sprintf(format, args...), hasFailed: true}
}

// question is what operators are asked about a wait, which may be nil.
func (s *stageWait) question() *ledger.Verdict {
	if s == nil {
		return nil
	}
	if s.hasFailed {
		return ledger.Say(ledger.Held, ledger.AwaitingStage,
			"%s; mend that, and push again or announce it with --force. `sexton approve` would let it go untried", s.message)
	}
	return ledger.Say(ledger.Held, ledger.AwaitingStage, "%s; `sexton approve` lets it go without that", s.message)
}

func (s *stageWait) ids() []string {
	switch {
	case s == nil:
		return nil
	case s.hasFailed:
		return []string{policy.StageAwaited, policy.StageFailed}
	default:
		return []string{policy.StageAwaited}
	}
}

// stageWaits holds the answer of a track's stages for one decision.
type stageWaits struct{ first *stageWait }

// stageObjection says why one of a track's stages does not let its cause go, or returns nil. A failure comes before a wait.
func (c consent) stageObjection(t *track) *stageWait {
	if t.GetPastStage() || t.rollsBack() || !t.use.hasStage() {
		return nil
	}
	if t.stages == nil {
		t.stages = &stageWaits{}
		c.out.consultsStage(t.use)
		for _, rule := range t.use.stagedRules() {
			wait := stageCheck{in: c.in, out: c.out, rule: rule, use: t.use, push: t.Push}.whyNotPassed()
			if wait != nil && (t.stages.first == nil || wait.hasFailed && !t.stages.first.hasFailed) {
				t.stages.first = wait
			}
		}
	}
	return t.stages.first
}

func (c consent) isHeldByStage(t *track) bool {
	wait := c.stageObjection(t)
	return wait != nil && !c.isApprovedDespite(t, wait.ids())
}

// notePastStage frees a track from its stages once its rollout has had an effect, since those go on to the next push.
func (r rollout) notePastStage(t *track) {
	if t.state.isRunning() && t.use.hasStage() && r.hasHadEffect() {
		t.PastStage = true
	}
}

// consultsStage asks for another decision whenever a workload of a use's repository changes.
func (o *output) consultsStage(u *use) {
	for _, repository := range repositoriesOf(withSynonyms(u.names...)) {
		if !slices.Contains(o.Case.GetStaged(), repository) {
			o.Case.Staged = append(o.Case.Staged, repository)
		}
	}
}
