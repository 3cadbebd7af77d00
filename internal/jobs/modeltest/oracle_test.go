package modeltest_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// matter is what a rejection, a drop or a hold is about: one rule's action on one object.
type matter struct {
	job, uid, action string
}

func matterOf(command *pb.Command) matter {
	return matter{command.GetCaseKey().GetJob(), command.GetTarget().GetUid(), command.GetAction()}
}

// proposal is what an approval is about: a matter under one generation of the rule and for one cause.
type proposal struct {
	matter
	generation, cause string
	// harm is set if the deleter's objection was shown with it.
	harm string
}

// sighting is one unbroken cause of a delete.
type sighting struct {
	matter
	cause   string
	version int
}

// oracle remembers what operators were shown and have said. It reads of the planner's records only what they can.
type oracle struct {
	// ids holds those of standings and commands, in the order in which they were stored.
	ids      []string
	shown    map[string]proposal
	approved map[proposal]bool
	// refused holds the id with which each matter was first rejected or dropped.
	refused map[matter]string
	// excused holds the commands that only the planner could withdraw after a rejection.
	excused map[string]bool
	// braked holds the cause for which the brake holds each matter.
	braked map[matter]string
	// dead holds the proposals whose dead letter is unanswered.
	dead map[matter]proposal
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
		shown: map[string]proposal{}, approved: map[proposal]bool{}, refused: map[matter]string{}, excused: map[string]bool{},
		braked: map[matter]string{}, dead: map[matter]proposal{}, seen: map[sighting]time.Duration{}, unasked: map[*rule][]time.Time{},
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
	return proposal{matter: matter{r.name, o.GetRef().GetUid(), c.action}, generation: generationOf(r), cause: c.cause}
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

// isShielded leaves out Sexton's own finalizer, which comes off a protected owner too.
func isShielded(o *object, action string) bool { return o.isProtected() && action != ledger.Finalize }

func (m *model) restraint(command *pb.Command, r *rule, o *object) string {
	switch action := command.GetAction(); {
	case isShielded(o, action):
		return "it is protected"
	case m.allPaused:
		return "everything is paused"
	case r.paused && len(command.GetRules()) > 0:
		return "the rule is paused"
	case r.fact == nil:
		return ""
	case r.suspended:
		return "the rule is suspended"
	case r.invalid:
		return "the rule is invalid"
	case r.mode == rules.DryRun:
		return "the rule is a dry run"
	case r.windowed && !isWindowOpen(m.ClusterTime()) && action != ledger.AddFinalizer:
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
			c, p := r.callFor(m, r, o), m.proposalFor(r, o)
			if m.seesAll() && r.fact != nil && !r.invalid && m.isDue(c, m.reviewed) {
				m.seen[sighting{p.matter, c.cause, r.versionOf(o)}] += now.Sub(m.reviewed)
			}
		}
	}
	m.reviewed = now
	for matter := range m.braked {
		if m.ruleOf(matter.job).fact == nil { // A rule that is applied anew cannot tell whether the object was renewed.
			m.braked[matter] = ""
		}
	}
	maps.DeleteFunc(m.braked, func(matter matter, cause string) bool { return !m.isTarget(matter, cause) })
	maps.DeleteFunc(m.dead, func(matter matter, failed proposal) bool {
		r := m.ruleOf(matter.job)
		if !m.isTarget(matter, failed.cause) || r.fact == nil {
			return true
		}
		return !r.deletes && m.proposalFor(r, m.find(matter.uid)).cause != failed.cause // An adoption by another owner is another action.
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
func (m *model) isTarget(matter matter, cause string) bool {
	r, o := m.ruleOf(matter.job), m.find(matter.uid)
	if o == nil || o.isProtected() {
		return false
	}
	c := r.callFor(m, r, o)
	return c.action == matter.action && (c.cause == cause || m.isDue(c, m.ClusterTime()))
}

func (m *model) brakeChanged(r *rule) {
	delete(m.unasked, r)
	maps.DeleteFunc(m.braked, func(matter matter, _ string) bool { return matter.job == r.name })
}

func (m *model) deleted(command *pb.Command, r *rule) {
	if !command.GetApproved() {
		m.unasked[r] = append(m.unasked[r], m.ClusterTime())
	}
}

// failed leaves out a finalization, which workers keep trying since an object is stuck until it succeeds.
func (m *model) failed(command *pb.Command) {
	if command.GetAction() != ledger.Finalize && m.refused[matterOf(command)] == "" {
		m.dead[matterOf(command)] = m.shown[command.GetId()]
	}
}

func (m *model) excuseCommands() {
	for _, command := range m.takeable() {
		m.excused[command.GetId()] = true
	}
}

func (m *model) refusedMatters() []matter {
	return slices.SortedFunc(maps.Keys(m.refused), func(a, b matter) int { return cmp.Compare(m.refused[a], m.refused[b]) })
}

// answered takes in a request for some ids, of which some were held, and the actions that the gateway says it covered.
func (m *model) answered(request answers.Request, ids, held []string, covered []answers.Question) {
	byID := !request.HeldOnly && request.Rule == ""
	meant := map[matter]string{}
	for _, id := range ids {
		p := m.shown[id]
		isCovered := slices.ContainsFunc(covered, func(question answers.Question) bool { return matterAsked(question) == p.matter })
		if slices.Contains(held, id) && m.refused[p.matter] == "" && !isCovered {
			m.t.Fatalf("the answer left out %v, which is held", p)
		}
		meant[p.matter] = id
	}
	for _, question := range covered {
		matter := matterAsked(question)
		id, isMeant := meant[matter]
		switch {
		case !isMeant:
			m.t.Fatalf("the answer covers %v, which it did not name", matter)
		case !request.Approve:
			m.noteAnswer(matter, ledger.Reject, id)
		case m.refused[matter] == "":
			m.noteAnswer(matter, ledger.Approve, id)
			m.approved[m.shown[id]] = true
		case !byID:
			m.t.Fatalf("an approval of what is held covers %v, which was refused", matter)
		default: // Taking a refusal back approves the action as `sexton why` shows it, or last did.
			m.noteAnswer(matter, ledger.Approve, id)
			for _, p := range m.shown {
				m.approved[p] = m.approved[p] || p.matter == matter
			}
			m.approveStanding(matter)
		}
	}
}

// approveStanding covers a refused action whose id has stayed the same through an edit of the rule.
func (m *model) approveStanding(matter matter) {
	for _, p := range m.shown {
		if p.matter == matter {
			p.generation = generationOf(m.ruleOf(matter.job))
			m.approved[p] = true
		}
	}
}

func matterAsked(question answers.Question) matter {
	return matter{question.Ruling.GetCaseKey().GetJob(), question.Shown.GetTarget().GetUid(), question.Shown.GetAction()}
}

func (m *model) noteAnswer(matter matter, action, id string) {
	m.said = append(m.said, action+" "+matter.uid)
	delete(m.braked, matter)
	if action == ledger.Approve {
		delete(m.refused, matter)
		return
	}
	m.refused[matter] = cmp.Or(m.refused[matter], id)
	delete(m.dead, matter)
}

// judgeRecord is called with each record of a batch, since the planner can die after any of them.
func (m *model) judgeRecord(record proto.Message) {
	decided, isCase := record.(*pb.Case)
	if !isCase {
		return
	}
	m.review()
	r, o := m.ruleOf(decided.GetKey().GetJob()), m.find(decided.GetSubject().GetUid())
	show := func(id, action, harm string) (isNew bool) {
		if _, known := m.shown[id]; known || id == "" {
			return false
		}
		p := proposal{matter: matter{r.name, decided.GetSubject().GetUid(), action}, generation: generationOf(r), harm: harm}
		if o != nil {
			p.cause = r.callFor(m, r, o).cause
		}
		m.shown[id], m.ids = p, append(m.ids, id)
		return true
	}
	for _, standing := range decided.GetStandings() {
		if show(standing.GetId(), ledger.ForStanding(decided, standing).GetAction(), standing.GetObjection()) {
			m.t.Logf("    %s: %v is %s: %s", standing.GetId(), m.shown[standing.GetId()], standing.GetReason(), standing.GetMessage())
		}
	}
	for _, command := range decided.GetCommands() {
		if show(command.GetId(), command.GetAction(), "") {
			m.t.Logf("    %s: %v is issued", command.GetId(), m.shown[command.GetId()])
			m.forbid(command, m.whyNotIssue(command, r, o))
		}
	}
	m.judgeTakeable()
}

func (m *model) forbid(command *pb.Command, why string) {
	if why != "" {
		m.t.Fatalf("a worker could take %v, although %s", matterOf(command), why)
	}
}

func (m *model) whyNotIssue(command *pb.Command, r *rule, o *object) string {
	if o == nil {
		return "the object is gone"
	}
	p := m.proposalFor(r, o)
	seen := m.seen[sighting{p.matter, p.cause, r.versionOf(o)}]
	_, isDead := m.dead[p.matter]
	switch {
	case !m.seesAll():
		return "its cause cannot be seen"
	case isDead:
		return "its dead letter is unanswered"
	case r.deletes && seen.Round(time.Second) < r.grace:
		return fmt.Sprintf("its cause was seen for %s, and the grace is %s", seen, r.grace)
	default:
		return m.whyNotKeep(command, r, o)
	}
}

// whyNotKeep says why a planner that has read everything must not want a command.
func (m *model) whyNotKeep(command *pb.Command, r *rule, o *object) string {
	p := m.proposalFor(r, o)
	p.harm = command.GetRemoval().GetWaives()
	_, isBraked := m.braked[p.matter]
	needsApproval := r.fact != nil && r.mode == rules.Approve || isBraked || command.GetApproved() || p.harm != ""
	switch {
	case !isUnder(command, r):
		return "the rule has changed"
	case !m.isCalledFor(command, r, o):
		return "nothing calls for it, or not yet by both clocks"
	case m.refused[p.matter] != "":
		return "it was rejected or dropped"
	case needsApproval && !m.approved[p]:
		return fmt.Sprintf("nobody has approved %v (held by the brake: %t)", p, isBraked)
	case m.owner != nil && !m.isObjected(command) && !m.canSpare(o):
		return "its owner's other pods are not all available"
	default:
		return m.restraint(command, r, o)
	}
}

func (m *model) isObjected(command *pb.Command) bool {
	return m.Logged().Outcome(command.GetId()).GetObjection() != ""
}

func (m *model) canSpare(pod *object) bool {
	isUnavailable := func(o *object) bool {
		return !o.GetPod().GetReady() || m.ClusterTime().Sub(o.GetReadySince().AsTime()) < minReady
	}
	others := slices.DeleteFunc(m.live(), func(o *object) bool { return o == pod })
	return !pod.GetPod().GetReady() || len(others) >= replicas-1 && !slices.ContainsFunc(others, isUnavailable)
}

// judgeTakeable checks what must hold at every moment, since no worker checks it.
func (m *model) judgeTakeable() {
	evictions, unasked := 0, map[*rule]int{}
	for r, times := range m.unasked {
		for _, at := range times {
			if m.ClusterTime().Sub(at) < brakePeriod {
				unasked[r]++
			}
		}
	}
	for _, command := range m.takeable() {
		r := m.ruleOf(command.GetCaseKey().GetJob())
		if m.find(command.GetTarget().GetUid()) == nil || !isUnder(command, r) || m.isObjected(command) {
			continue
		}
		if m.refused[matterOf(command)] != "" && !m.excused[command.GetId()] {
			m.forbid(command, "it was rejected or dropped")
		}
		evictions++
		if m.owner != nil && evictions > 1 {
			m.forbid(command, "another pod of its owner is being evicted")
		}
		if !command.GetApproved() {
			unasked[r]++
		}
		if r.deletes && r.brake > 0 && unasked[r] > r.brake {
			m.forbid(command, fmt.Sprint("that passes the brake of ", r.brake))
		}
	}
}

// judgeRest checks the commands that are left once the planner has had its say, and notes what the brake holds.
func (m *model) judgeRest() {
	m.judgeTakeable()
	for _, command := range m.takeable() {
		r, o := m.ruleOf(command.GetCaseKey().GetJob()), m.find(command.GetTarget().GetUid())
		switch {
		case o == nil || !m.isPlanning():
		case m.refused[matterOf(command)] != "":
			m.forbid(command, "it was rejected or dropped")
		case m.seesAll() && !tookEffect(command, o):
			m.forbid(command, m.whyNotKeep(command, r, o))
		}
	}
	for decided := range m.Logged().Cases() {
		for _, standing := range decided.GetStandings() {
			if m.seesAll() && standing.GetReason() == ledger.Brake {
				held := m.shown[standing.GetId()]
				m.braked[held.matter] = held.cause
			}
		}
	}
}

// tookEffect reports whether an object shows what a command asks for. Its worker then only records that.
func tookEffect(command *pb.Command, o *object) bool {
	switch command.GetAction() {
	case ledger.Adopt, ledger.Release:
		isOwned := o.GetController().GetUid() == command.GetAdoption().GetOwner().GetUid()
		return isOwned == (command.GetAction() == ledger.Adopt)
	case ledger.AddFinalizer, ledger.Finalize:
		return (len(o.GetFinalizers()) > 0) == (command.GetAction() == ledger.AddFinalizer)
	default:
		return false
	}
}

// judgeLedger demands one entry for each answer, with its actor.
func (m *model) judgeLedger() {
	var recorded []string
	for _, entry := range m.Entries {
		if entry.GetActor() == "ops" {
			recorded = append(recorded, entry.GetAction()+" "+entry.GetTarget().GetUid())
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(recorded)), slices.Sorted(slices.Values(m.said))) {
		m.t.Fatalf("operators said %q, and the ledger has %q", m.said, recorded)
	}
}
