package modeltest_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// actionKey is what a rejection, a drop or a hold is about: one rule's action on one object.
type actionKey struct {
	job, uid, action string
}

func keyOfCommand(command *pb.Command) actionKey {
	return actionKey{command.GetCaseKey().GetJob(), command.GetTarget().GetUid(), command.GetAction()}
}

// proposal is what an approval is about: an action under one generation of the rule and for one cause.
type proposal struct {
	actionKey
	generation, cause string
	// harm is set if the deleter's objection was shown with it.
	harm string
}

// sighting is one unbroken cause of a delete.
type sighting struct {
	actionKey
	cause   string
	version int
}

// oracle remembers what operators were shown and have said. It reads of the planner's records only what they can.
type oracle struct {
	// ids holds those of standings and commands, in the order in which they were stored.
	ids      []string
	shown    map[string]proposal
	approved map[proposal]bool
	// refused holds the id with which each action was first rejected or dropped.
	refused map[actionKey]string
	// excused holds the commands that only the planner could withdraw after a rejection.
	excused map[string]bool
	// braked holds the cause for which the brake holds each action.
	braked map[actionKey]string
	// dead holds the proposals whose dead letter is unanswered.
	dead map[actionKey]proposal
	// seen is how long Sexton had been able to see each cause by the time reviewed, on the cluster's clock.
	seen     map[sighting]time.Duration
	reviewed time.Time
	// unasked holds when each rule deleted something without an approval.
	unasked map[*rule][]time.Time
	// said holds the action and the target's UID of each answer.
	said []string
}

func newOracle(now time.Time) oracle {
	return oracle{
		shown:    map[string]proposal{},
		approved: map[proposal]bool{},
		refused:  map[actionKey]string{},
		excused:  map[string]bool{},
		braked:   map[actionKey]string{},
		dead:     map[actionKey]proposal{},
		seen:     map[sighting]time.Duration{},
		unasked:  map[*rule][]time.Time{},
		reviewed: now,
	}
}

func generationOf(r *rule) string {
	return fmt.Sprint(r.fact.GetRef().GetUid(), " ", r.fact.GetGeneration())
}

// isUnder reports whether a command was decided under the rule as it is now.
func isUnder(command *pb.Command, r *rule) bool {
	var decided *pb.RuleRef
	if len(command.GetRules()) > 0 {
		decided = command.GetRules()[0]
	}
	return decided.GetUid() == r.fact.GetRef().GetUid() && decided.GetGeneration() == r.fact.GetGeneration()
}

func (m *model) proposalFor(r *rule, o *object) proposal {
	c := r.callFor(m, r, o)
	return proposal{actionKey: actionKey{r.name, o.GetRef().GetUid(), c.action}, generation: generationOf(r), cause: c.cause}
}

// isDue reports whether both clocks had reached a call's time when the cluster's showed at.
func (m *model) isDue(c call, at time.Time) bool {
	return !at.Before(c.due) && !at.Add(m.Now.Sub(m.ClusterTime())).Before(c.due)
}

// isCalledFor reports whether the object still calls for what a command was issued for.
func (m *model) isCalledFor(command *pb.Command, r *rule, o *object) bool {
	c := r.callFor(m, r, o)
	sameCause := c.cause == m.shown[command.GetId()].cause || c.action == ledger.Finalize
	return c.action == command.GetAction() && sameCause && m.isDue(c, m.ClusterTime())
}

// isProtectedFrom reports whether a protection stops an action. Sexton's own finalizer comes off a protected owner too.
func isProtectedFrom(o *object, action string) bool {
	return o.isProtected() && action != ledger.Finalize
}

// restraint says why no worker would carry a command out at present, or returns "".
func (m *model) restraint(command *pb.Command, r *rule, o *object) string {
	switch action := command.GetAction(); {
	case isProtectedFrom(o, action):
		return "it is protected"
	case m.allPaused:
		return "everything is paused"
	case r.paused && len(command.GetRules()) > 0:
		return "the rule is paused"
	case r.fact == nil:
		return ""
	case m.markedRestraint(command, r, o) != "":
		return m.markedRestraint(command, r, o)
	case r.suspended:
		return "the rule is suspended"
	case r.invalid:
		return "the rule is invalid"
	case r.mode == rules.DryRun:
		return "the rule is a dry run"
	case action == ledger.AddFinalizer || ledger.OnlyLooks(command):
		return ""
	case r.windowed && !isWindowOpen(m.ClusterTime()):
		return "the window is closed"
	default:
		return ""
	}
}

func (m *model) isPlanning() bool { return !m.plannerDown && !m.silent }

func (m *model) seesAll() bool { return m.isPlanning() && !m.hubSilent && !m.unlisted && !m.unwatched }

// review counts the time since it was last called, during which nothing but the time may have changed, and ends the
// holds and dead letters of what is no target any more.
func (m *model) review() {
	now := m.ClusterTime()
	for _, r := range m.rules {
		for _, o := range m.live() {
			c := r.callFor(m, r, o)
			p := m.proposalFor(r, o)
			if m.seesAll() && r.fact != nil && !r.invalid && m.isDue(c, m.reviewed) {
				m.seen[sighting{p.actionKey, c.cause, r.versionOf(o)}] += now.Sub(m.reviewed)
			}
		}
	}
	m.reviewed = now
	for key := range m.braked {
		if m.ruleOf(key.job).fact == nil { // A rule that is applied anew cannot tell whether the object was renewed.
			m.braked[key] = ""
		}
	}
	maps.DeleteFunc(m.braked, func(key actionKey, cause string) bool { return !m.isTarget(key, cause) })
	maps.DeleteFunc(m.dead, func(key actionKey, failed proposal) bool {
		r := m.ruleOf(key.job)
		if !m.isTarget(key, failed.cause) || r.fact == nil {
			return true
		}
		// An adoption by another owner is another action.
		return !r.deletes && m.proposalFor(r, m.find(key.uid)).cause != failed.cause
	})
}

// versionOf changes when the field that the rule reads does. An ExpiryRule reads none.
func (r *rule) versionOf(o *object) int {
	if r.ruleKind == expiry.RuleKind {
		return 0
	}
	return o.version
}

// isTarget reports whether what was a target for a cause still is one. A clock that goes back does not end that.
func (m *model) isTarget(key actionKey, cause string) bool {
	r := m.ruleOf(key.job)
	o := m.find(key.uid)
	if o == nil || o.isProtected() {
		return false
	}
	c := r.callFor(m, r, o)
	return c.action == key.action && (c.cause == cause || m.isDue(c, m.ClusterTime()))
}

func (m *model) brakeChanged(r *rule) {
	delete(m.unasked, r)
	m.brakeAskedAfresh(r)
}

// brakeAskedAfresh ends a rule's holds. What it has deleted lately still counts.
func (m *model) brakeAskedAfresh(r *rule) {
	maps.DeleteFunc(m.braked, func(key actionKey, _ string) bool { return key.job == r.name })
}

func (m *model) deleted(command *pb.Command, r *rule) {
	if !command.GetApproved() {
		m.unasked[r] = append(m.unasked[r], m.ClusterTime())
	}
}

// failed notes a dead letter. It leaves out a finalization, which workers keep trying since an object is stuck
// until it succeeds.
func (m *model) failed(command *pb.Command) {
	if command.GetAction() != ledger.Finalize && m.refused[keyOfCommand(command)] == "" {
		m.dead[keyOfCommand(command)] = m.shown[command.GetId()]
	}
}

func (m *model) excuseCommands() {
	for _, command := range m.takeable() {
		m.excused[command.GetId()] = true
	}
}

func (m *model) refusedActions() []actionKey {
	return slices.SortedFunc(maps.Keys(m.refused), func(a, b actionKey) int { return cmp.Compare(m.refused[a], m.refused[b]) })
}

// answered takes in a request for some ids, of which some were held, and the actions that the gateway says it covered.
func (m *model) answered(request answers.Request, ids, held []string, covered []answers.Question) {
	byID := !request.HeldOnly && request.Rule == ""
	meant := map[actionKey]string{}
	for _, id := range ids {
		p := m.shown[id]
		isCovered := slices.ContainsFunc(covered, func(question answers.Question) bool { return keyOfQuestion(question) == p.actionKey })
		if slices.Contains(held, id) && m.refused[p.actionKey] == "" && !isCovered {
			m.t.Fatalf("the answer left out %v, which is held", p)
		}
		meant[p.actionKey] = id
	}
	for _, question := range covered {
		key := keyOfQuestion(question)
		id, isMeant := meant[key]
		switch {
		case !isMeant:
			m.t.Fatalf("the answer covers %v, which it did not name", key)
		case !request.Approve:
			m.noteAnswer(key, ledger.Reject, id)
		case m.refused[key] == "":
			m.noteAnswer(key, ledger.Approve, id)
			m.approved[m.shown[id]] = true
		case !byID:
			m.t.Fatalf("an approval of what is held covers %v, which was refused", key)
		default: // Taking a refusal back approves the action as `sexton why` shows it, or last did.
			m.noteAnswer(key, ledger.Approve, id)
			for _, p := range m.shown {
				m.approved[p] = m.approved[p] || p.actionKey == key
			}
			m.approveStanding(key)
		}
	}
}

// approveStanding covers a refused action whose id has stayed the same through an edit of the rule.
func (m *model) approveStanding(key actionKey) {
	for _, p := range m.shown {
		if p.actionKey == key {
			p.generation = generationOf(m.ruleOf(key.job))
			m.approved[p] = true
		}
	}
}

func keyOfQuestion(question answers.Question) actionKey {
	return actionKey{question.Ruling.GetCaseKey().GetJob(), question.Shown.GetTarget().GetUid(), question.Shown.GetAction()}
}

func (m *model) noteAnswer(key actionKey, action, id string) {
	m.said = append(m.said, action+" "+key.uid)
	delete(m.braked, key)
	if action == ledger.Approve {
		delete(m.refused, key)
		return
	}
	m.refused[key] = cmp.Or(m.refused[key], id)
	delete(m.dead, key)
}
