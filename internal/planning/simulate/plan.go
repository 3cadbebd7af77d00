package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// horizon is how far a plan looks ahead for a grace to end or a window to open.
	horizon = 366 * 24 * time.Hour
	// maxSteps is how often a plan moves its clock on the way.
	maxSteps = 500
)

// Plan works out what rules would do if they were applied now. Load it with the state, give it each of its Surveys, and
// then Run it.
type Plan struct {
	simulation
	// applied holds the drafts' facts, by their keys.
	applied map[string]*pb.Object
}

// NewPlan returns an empty plan.
func NewPlan(jobs job.Table, cluster string, drafts []Draft, now time.Time) *Plan {
	p := &Plan{simulation: newSimulation(jobs, cluster, drafts, now), applied: map[string]*pb.Object{}}
	for _, draft := range drafts {
		p.applied[draft.Key()] = draft.Fact(cluster, now)
	}
	return p
}

// Clusters returns the clusters whose facts bear on some drafts, the given one first.
func Clusters(jobs job.Table, cluster string, drafts []Draft) []string {
	names := []string{cluster}
	for _, survey := range NewPlan(jobs, cluster, drafts, time.Time{}).Surveys() {
		if !slices.Contains(names, survey.Cluster) {
			names = append(names, survey.Cluster)
		}
	}
	for _, draft := range drafts {
		for _, name := range draft.Job.RuleKind.Compile(draft.Fact(cluster, time.Time{})).Base().Consults {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Load takes in a record of the state.
func (p *Plan) Load(record proto.Message) {
	if fact, ok := record.(*pb.Object); ok && fact.GetCluster() == p.cluster.Name {
		if i := slices.IndexFunc(p.drafts, func(draft Draft) bool { return draft.hasName(fact.GetRef()) }); i >= 0 {
			p.applied[p.drafts[i].Key()] = p.drafts[i].fact(p.cluster.Name, fact, p.now)
			return
		}
	}
	p.View.Apply(record)
}

// Run decides the drafts' cases, and lets time pass for as long as one of them waits only for that.
func (p *Plan) Run(ctx context.Context) Report {
	for _, fact := range p.applied {
		p.View.Apply(fact)
	}
	p.Review()
	actions := map[view.Key][]*pb.Entry{}
	end := p.now.Add(horizon)
	for step := 0; ctx.Err() == nil; step++ {
		p.decideAllDue(func(*agenda.Batch) {})
		// The clock goes by the drafts' cases alone. Other rules may have thousands of timers in the days of a long grace.
		waiting := p.collectActions(actions)
		next := p.NextWakeOf(p.cluster, waiting)
		if len(waiting) == 0 || next.IsZero() || next.After(end) || step == maxSteps {
			break
		}
		p.now = next
	}
	for decided := range p.cluster.Cases() {
		entries := actions[view.KeyOf(decided.GetKey())]
		if entries == nil {
			entries = p.whyNoAction(decided)
		}
		p.Entries = append(p.Entries, entries...)
	}
	p.addLaterExpiries()
	p.noteCaveats()
	for _, draft := range p.drafts {
		p.noteScope(draft)
	}
	for _, rule := range p.cluster.Rules.Deleting() {
		p.noteBrake(rule)
	}
	return p.finish()
}

// timedReasons lists the reasons for a wait that ends by itself.
var timedReasons = []string{ledger.Grace, ledger.OutsideWindow, ledger.Debounce, ledger.Cooldown}

// collectActions notes the first actions that each of the drafts' cases comes to. It returns those of the
// other cases that wait for their time.
func (p *Plan) collectActions(actions map[view.Key][]*pb.Entry) (waiting []view.Key) {
	for decided := range p.cluster.Cases() {
		key := view.KeyOf(decided.GetKey())
		for _, standing := range decided.GetStandings() {
			if actions[key] != nil || !p.includesDraft(standing.GetRules()) {
				continue
			}
			if !slices.Contains(timedReasons, standing.GetReason()) {
				actions[key] = p.intended(decided)
			} else if standing.GetResult() == ledger.Waiting {
				waiting = append(waiting, key)
			}
		}
	}
	return waiting
}

// whyNoAction says why a case comes to no action under the drafts.
func (p *Plan) whyNoAction(decided *pb.Case) (entries []*pb.Entry) {
	// Where a case follows pushes, what the next push would do says more than how the last one ended.
	followsPushes := view.FollowsPushes(decided)
	for _, standing := range decided.GetStandings() {
		isOpen := standing.GetResult() == ledger.Held || standing.GetResult() == ledger.Waiting
		if isOpen || !followsPushes && standing.GetResult() != ledger.Done {
			entries = append(entries, ledger.ForStanding(decided, standing))
		}
	}
	if definition, err := p.jobs.Named(decided.GetKey().GetJob()); err == nil && followsPushes && len(entries) == 0 {
		entries = definition.Explanation.Outlook(p.cluster, decided.GetKey().GetUid())
	}
	for _, entry := range entries {
		entry.Id, entry.Time = "", nil
	}
	return slices.DeleteFunc(entries, func(entry *pb.Entry) bool { return !p.includesDraft(entry.GetRules()) })
}

// addLaterExpiries lists the objects whose time is up only later, and that therefore have no case yet.
func (p *Plan) addLaterExpiries() {
	listed := map[string]bool{}
	for _, entry := range p.Entries {
		listed[entry.GetTarget().GetUid()+entry.GetRule()] = true
	}
	why := explainer{jobs: p.jobs, cluster: p.cluster}
	for _, rule := range p.cluster.Rules.All() {
		if !rule.GoesByLifetime || !p.includesDraft([]string{rule.Key}) {
			continue
		}
		for object := range policy.InScope(p.cluster, rule) {
			if listed[object.GetRef().GetUid()+rule.Ref.GetName()] {
				continue
			}
			if entry := why.standingUnder(rule, object); entry.GetReason() == ledger.Expiring || entry.GetReason() == ledger.Grace {
				p.Entries = append(p.Entries, entry)
			}
		}
	}
}

// maxCaveats bounds the notes on single cases.
const maxCaveats = 20

// noteCaveats notes what the jobs have to say of the drafts' cases besides their actions.
func (p *Plan) noteCaveats() {
	var caveats []string
	isDrafts := func(standing *pb.Standing) bool { return p.includesDraft(standing.GetRules()) }
	for decided := range p.cluster.Cases() {
		definition, err := p.jobs.Named(decided.GetKey().GetJob())
		if err == nil && definition.Simulation.Caveats != nil && slices.ContainsFunc(decided.GetStandings(), isDrafts) {
			caveats = append(caveats, definition.Simulation.Caveats(decided)...)
		}
	}
	slices.Sort(caveats)
	for _, caveat := range caveats[:min(len(caveats), maxCaveats)] {
		p.note("%s.", caveat)
	}
	if more := len(caveats) - maxCaveats; more > 0 {
		p.note("%d more such notes are left out.", more)
	}
}

// noteScope warns of a draft that would do nothing, or that would delete everywhere.
func (p *Plan) noteScope(draft Draft) {
	if p.cluster.KindState(draft.Kind()).GetNotInstalled() {
		p.note("The CRD of %s is not installed; `sexton crds | kubectl apply -f -` installs it.", draft.Kind())
	}
	rule := p.rule(draft)
	switch unready := policy.Unready(p.cluster, rule); {
	case unready != nil:
		p.Unready = errors.Join(p.Unready, fmt.Errorf("%s would not be ready, and so do nothing: %w", draft.Key(), unready))
	case !slices.ContainsFunc(slices.Collect(p.cluster.OfKind(kinds.Namespace)), rule.Covers):
		p.note("No namespace is in the scope of %s.", draft.Key())
	case rule.Deletes && rule.CoversAll():
		p.note("%s deletes, and covers every namespace but the system's, future ones too. spec.namespaces narrows it.", draft.Key())
	}
}

// noteBrake says whether a rule's brake would hold, if the rule is a draft that is ready.
func (p *Plan) noteBrake(rule *rules.Deleting) {
	if !p.includesDraft([]string{rule.Key}) || policy.Unready(p.cluster, &rule.Common) != nil {
		return
	}
	held := len(slices.Collect(p.cluster.Budget(rule.Ref).At(pb.Doom_STAGE_BRAKED)))
	limit := policy.DescribeBrake(rule)
	switch {
	case rule.BrakeDeletes == 0:
		p.note("%s has no brake.", rule.Key)
	case rule.Suspend:
		p.note("%s is suspended, so its brake is not asked. Plan it without `suspend` to see that.", rule.Key)
	case held > 0:
		p.note("The brake of %s, at %s, would hold: %d would wait for `sexton approve`.", rule.Key, limit, held)
	default:
		p.note("The brake of %s, at %s, would not hold.", rule.Key, limit)
	}
}
