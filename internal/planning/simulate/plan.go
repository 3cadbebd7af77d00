package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A plan looks this far ahead for a grace to end or a window to open, and stops at so many times on the way.
const horizon, maxSteps = 366 * 24 * time.Hour, 500

// Plan works out what rules would do if they were applied now. Load it with the state, give it each of its Surveys, and
// then Run it.
type Plan struct {
	stage
	// applied holds the drafts' facts, by their keys.
	applied map[string]*pb.Object
}

// NewPlan returns an empty plan.
func NewPlan(jobs job.Table, cluster string, drafts []Draft, now time.Time) *Plan {
	p := &Plan{stage: newStage(jobs, cluster, drafts, now), applied: map[string]*pb.Object{}}
	for _, draft := range drafts {
		p.applied[draft.Key()] = draft.fact(cluster, nil, now)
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
	return names
}

// Load takes in a record of the state.
func (p *Plan) Load(record proto.Message) {
	if fact, ok := record.(*pb.Object); ok && fact.GetCluster() == p.cluster.Name {
		if i := slices.IndexFunc(p.drafts, func(draft Draft) bool { return draft.names(fact.GetRef()) }); i >= 0 {
			p.applied[p.drafts[i].Key()] = p.drafts[i].fact(p.cluster.Name, fact, p.now)
			return
		}
	}
	p.View.Apply(record)
}

// Survey is a kind that has to be listed for a rule, since it may not be watched, or not for the rule's fields.
type Survey struct {
	Cluster string
	Query   *pb.SurveyQuery
}

// Surveys lists them.
func (p *Plan) Surveys() (surveys []Survey) {
	for _, draft := range p.drafts {
		fact, asked := p.applied[draft.Key()], map[[2]string]bool{}
		for _, need := range draft.job.RuleKind.Compile(fact).Base().Needs {
			if place := [2]string{cmp.Or(need.Cluster, p.cluster.Name), need.Kind.Key()}; !asked[place] {
				asked[place], surveys = true, append(surveys, Survey{place[0], &pb.SurveyQuery{Rule: fact, Kind: place[1]}})
			}
		}
	}
	return surveys
}

// Take adds a watcher's answer to what is known. What only a watch can tell is kept from the facts that were there.
func (p *Plan) Take(cluster string, answer *pb.SurveyAnswer) {
	there := p.View.Cluster(cluster)
	for _, fact := range answer.GetFacts() {
		if known := there.Object(fact.GetRef().GetUid()); known != nil {
			fields := map[string]*pb.Field{}
			maps.Copy(fields, known.GetFields())
			maps.Copy(fields, fact.GetFields())
			fact.Contents = known.GetContents()
			fact.Fields, fact.FieldsVersion, fact.OptInChanged, fact.Orphaning = fields, known.GetFieldsVersion(), known.GetOptInChanged(), fact.GetOrphaning() || known.GetOrphaning()
		}
		p.View.Apply(fact)
	}
	state, known := answer.GetState(), there.KindState(answer.GetState().GetKind())
	if state.GetUnwatched() && known != nil {
		return
	}
	merged := &pb.KindState{Fields: maps.Clone(known.GetFields())}
	proto.Merge(merged, state)
	p.restate(there, merged)
}

func (p *Plan) restate(there *view.Cluster, state *pb.KindState) {
	account := &pb.Cluster{Name: there.Name}
	proto.Merge(account, there.State)
	account.Kinds = append(slices.DeleteFunc(account.Kinds, func(other *pb.KindState) bool { return other.GetKind() == state.GetKind() }), state)
	p.View.Apply(account)
}

// Run decides, and lets time pass for as long as something of the drafts' waits only for that.
func (p *Plan) Run(ctx context.Context) Report {
	for _, fact := range p.applied {
		p.View.Apply(fact)
	}
	p.Review()
	decided := map[view.Key][]*pb.Entry{}
	for end, step := p.now.Add(horizon), 0; ctx.Err() == nil; step++ {
		p.settle(func(*agenda.Batch) {})
		next := p.NextWake(p.cluster)
		if !p.gather(decided) || next.IsZero() || next.After(end) || step == maxSteps {
			break
		}
		p.now = next
	}
	for c := range p.cluster.Cases() {
		if entries := decided[view.KeyOf(c.GetKey())]; entries != nil {
			p.Entries = append(p.Entries, entries...)
		} else {
			p.Entries = append(p.Entries, p.standings(c)...)
		}
	}
	p.foretell()
	p.sumUp()
	return p.finish()
}

// gather notes the actions of the cases that have come to some, and reports whether another waits for its time.
func (p *Plan) gather(decided map[view.Key][]*pb.Entry) (waiting bool) {
	for c := range p.cluster.Cases() {
		key := view.KeyOf(c.GetKey())
		for _, standing := range c.GetStandings() {
			switch {
			case decided[key] != nil || !p.concerns(standing.GetRules()):
			case slices.Contains([]string{ledger.Grace, ledger.OutsideWindow, ledger.Debounce, ledger.Cooldown}, standing.GetReason()):
				waiting = waiting || standing.GetResult() == ledger.Waiting
			default:
				decided[key] = p.intended(c)
			}
		}
	}
	return waiting
}

// intended returns the writes that a case has yet to make.
func (s *stage) intended(decided *pb.Case) []*pb.Entry {
	definition, err := s.jobs.Named(decided.GetKey().GetJob())
	if err != nil || len(definition.Work.Actions) == 0 { // No draft is of such a job.
		return nil
	}
	return definition.Simulation.Intended(s.cluster, decided)
}

// standings says why a case comes to no action.
func (p *Plan) standings(c *pb.Case) (entries []*pb.Entry) {
	for _, standing := range c.GetStandings() {
		// Of a push that is over, the next one is of more interest.
		if result := standing.GetResult(); result == ledger.Held || result == ledger.Waiting || !view.FollowsPushes(c) && result != ledger.Done {
			entries = append(entries, ledger.ForStanding(c, standing))
		}
	}
	if definition, err := p.jobs.Named(c.GetKey().GetJob()); err == nil && view.FollowsPushes(c) && len(entries) == 0 {
		entries = definition.Explanation.Outlook(p.cluster, c.GetKey().GetUid())
	}
	for _, entry := range entries {
		entry.Id, entry.Time = "", nil
	}
	return slices.DeleteFunc(entries, func(entry *pb.Entry) bool { return !p.concerns(entry.GetRules()) })
}

// foretell lists the objects that expire later, and so have no case yet.
func (p *Plan) foretell() {
	listed := map[string]bool{}
	for _, entry := range p.Entries {
		listed[entry.GetTarget().GetUid()+entry.GetRule()] = true
	}
	for _, rule := range p.cluster.Rules.Deleting() {
		if !rule.GoesByLifetime || !p.concerns([]string{rule.Key}) {
			continue
		}
		for object := range policy.Targets(p.cluster, &rule.Common) {
			entry := explainer{p.jobs, p.cluster}.standingUnder(&rule.Common, object)
			if entry.GetReason() == ledger.Expiring && !listed[entry.GetTarget().GetUid()+entry.GetRule()] {
				p.Entries = append(p.Entries, entry)
			}
		}
	}
}

func (p *Plan) sumUp() {
	for _, draft := range p.drafts {
		if state := p.cluster.KindState(draft.Kind); state.GetNotInstalled() {
			p.note("The CRD of %s is not installed; `sexton crds | kubectl apply -f -` installs it.", draft.Kind)
		}
		if why := policy.Unready(p.cluster, p.rule(draft)); why != nil {
			p.Unready = errors.Join(p.Unready, fmt.Errorf("%s would not be ready, and so do nothing: %w", draft.Key(), why))
		} else if !slices.ContainsFunc(slices.Collect(p.cluster.OfKind(kinds.Namespace)), p.rule(draft).Covers) {
			p.note("No namespace is in the scope of %s.", draft.Key())
		} else if rule := p.rule(draft); rule.Deletes && rule.CoversAll() {
			p.note("%s deletes, and covers every namespace but the system's, future ones too. spec.namespaces narrows it.", draft.Key())
		}
	}
	for _, rule := range p.cluster.Rules.Deleting() {
		if !p.concerns([]string{rule.Key}) || policy.Unready(p.cluster, &rule.Common) != nil {
			continue
		}
		held := len(slices.Collect(p.cluster.Budget(rule.Ref).At(pb.Doom_STAGE_BRAKED)))
		switch limit := fmt.Sprintf("%d in %s", rule.BrakeDeletes, duration.HumanDuration(rule.BrakePer)); {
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
}

// Inventories returns what to ask a finalizer for an entry of the report. It is empty unless an inventory would be deleted.
func (p *Plan) Inventories(entry *pb.Entry) (queries []*pb.InventoryQuery) {
	for _, key := range entry.GetRules() {
		if entry.GetAction() == ledger.Finalize && entry.GetReason() == ledger.OwnerDeleted && entry.GetResult() == ledger.DryRun && p.applied[key] != nil {
			queries = append(queries, &pb.InventoryQuery{Rule: p.applied[key], Owner: p.cluster.Object(entry.GetTarget().GetUid())})
		}
	}
	return queries
}
