// Package scan lists what rules would delete now, with nothing but read access to a cluster.
//
// It makes the facts that a watcher would (list.go), and asks the rules about them as the planner and the deleter do. It
// has seen the cluster only once, so it leaves out each wait that only time can tell: a grace, a window and the brake.
package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Report is what a scan has found.
type Report struct {
	// Chores has one for each rule, in the order of the rules.
	Chores []*Chore
	// Unlisted says of each resource that could not be listed why that is, by its name.
	Unlisted map[string]string
	// Unsearched names those that could not be searched for mentions.
	Unsearched []string
}

// Chore is what one rule finds.
type Chore struct {
	Rule string
	// Found holds the objects that would go, sorted by kind, namespace and name.
	Found []Finding
	// Kept holds why the rule keeps others that it holds of, by the reason.
	Kept map[string][]*pb.Entry
	// Unchecked, if set, says why the rule could not be asked. Mistaken is set if the rule is at fault.
	Unchecked string
	Mistaken  bool
}

// Finding is an object that would go.
type Finding struct {
	*pb.Entry
	Created time.Time
}

// Scan is one scan of a cluster.
type Scan struct {
	Cluster *kube.Cluster
	// Namespace is empty for all.
	Namespace string
	// Progress may be read while Run runs.
	Progress Progress

	view     *view.Cluster
	reader   *live.Reader
	mentions *gate.MentionSearch
	report   Report
}

// Run scans for some rules. It fails only if the cluster cannot be read at all.
func (s *Scan) Run(ctx context.Context, drafts []simulate.Draft) (Report, error) {
	s.view = jobs.All.NewView().Cluster(s.Cluster.Name)
	s.reader = live.NewReader(s.Cluster).Remembering()
	s.mentions = gate.NewMentionSearch(s.reader)
	s.mentions.AllAtOnce = s.Namespace == ""
	s.report = Report{Unlisted: map[string]string{}}
	if _, err := s.Cluster.Versions(ctx); err != nil {
		return Report{}, fmt.Errorf("cannot read the cluster at %s: %w", s.Cluster.Host, err)
	}

	var asked []*rules.Common
	for _, draft := range drafts {
		fact := draft.Fact(s.Cluster.Name, time.Now())
		s.view.View.Apply(fact)
		asked = append(asked, draft.Job.RuleKind.Compile(fact).Base())
	}
	if err := s.listAll(ctx, asked); err != nil {
		return Report{}, err
	}
	s.view.View.Now = s.Cluster.Now()
	for _, rule := range asked {
		chore := &Chore{Rule: rule.Ref.GetName(), Kept: map[string][]*pb.Entry{}}
		s.report.Chores = append(s.report.Chores, chore)
		s.Progress.setStage("checking " + chore.Rule)
		if err := s.fill(ctx, chore, rule); err != nil {
			return Report{}, fmt.Errorf("checking %s: %w", chore.Rule, err)
		}
	}
	s.report.Unsearched = slices.Compact(slices.Sorted(slices.Values(s.mentions.Unlisted())))
	return s.report, nil
}

// fill asks a rule about each of its targets.
func (s *Scan) fill(ctx context.Context, chore *Chore, common *rules.Common) error {
	rule, deletes := common.Compiled().(deletion.Rule)
	if !deletes || common.FindsOwnObjects {
		chore.Unchecked = "only `sexton plan` can try this kind of rule"
		return nil
	}
	if chore.Unchecked, chore.Mistaken = s.whyUnchecked(common); chore.Unchecked != "" {
		return nil
	}
	var going []candidate
	for object := range policy.Targets(s.view, common) {
		if verdict := s.judge(rule, object); verdict != nil {
			going = append(going, candidate{object: object, verdict: verdict})
		}
	}
	slices.SortFunc(going, func(a, b candidate) int {
		return cmp.Compare(ledger.Describe(a.object.GetRef()), ledger.Describe(b.object.GetRef()))
	})
	if err := s.checkLive(ctx, rule, going); err != nil {
		return err
	}
	for _, found := range going {
		chore.add(s.Cluster.Name, common, found)
	}
	return nil
}

// candidate is an object that a rule holds of. The result of its verdict is skipped if it is kept all the same.
type candidate struct {
	object  *pb.Object
	verdict *ledger.Verdict
}

func (c *Chore) add(cluster string, rule *rules.Common, found candidate) {
	entry := &pb.Entry{
		Cluster: cluster, Rule: c.Rule, Rules: []string{rule.Key}, Action: ledger.Delete, Target: found.object.GetRef(),
		Result: found.verdict.Result, Reason: found.verdict.Reason, Message: found.verdict.Message,
	}
	if entry.GetResult() == ledger.Skipped {
		c.Kept[entry.GetReason()] = append(c.Kept[entry.GetReason()], entry)
	} else {
		c.Found = append(c.Found, Finding{Entry: entry, Created: found.object.GetCreated().AsTime()})
	}
}

// whyUnchecked says why a rule cannot be asked, and whether that is its own fault, or returns "".
func (s *Scan) whyUnchecked(rule *rules.Common) (why string, mistaken bool) {
	if rule.Problem != "" {
		return rule.Problem, true
	}
	for _, need := range rule.Needs {
		if state := s.view.KindState(need.Kind.Key()); state.GetProblem() != "" && !state.GetNotInstalled() {
			return state.GetProblem(), false
		}
	}
	if unready := policy.Unready(s.view, rule); unready != nil {
		return unready.Message, true
	}
	return "", false
}

// judge says why a rule would delete an object now, or why it would not although it holds of it. Otherwise it returns nil.
func (s *Scan) judge(rule deletion.Rule, object *pb.Object) *ledger.Verdict {
	home := kinds.Home(object.GetRef())
	place := policy.SurroundingsIn(s.view, home)
	if object.GetDeleting() || place.Namespace.GetDeleting() || !rule.Base().Covers(place.Namespace) {
		return nil
	}
	assessment := rule.Assess(s.view, object)
	now := s.view.View.Now
	switch {
	case assessment == nil || now.Before(assessment.NotBefore):
		return nil
	case assessment.Forecast != nil && now.Before(assessment.Forecast.Due):
		return nil
	case assessment.Verdict == policy.Pending:
		return ledger.Say(ledger.Skipped, ledger.UnknownOrder, "only a running Sexton can tell")
	case !assessment.CallsForDelete():
		return assessment.WithResult(ledger.Skipped)
	}
	if kept := policy.Kept(s.view, place, []*rules.Common{rule.Base()}, object); kept != nil {
		return kept.WithResult(ledger.Skipped)
	}
	if assessment.Spared != nil {
		return assessment.Spared.Why
	}
	return assessment.WithResult(ledger.DryRun)
}
