package refresh

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A template pin needs two writes that are no refresh: a repin, after an apply has taken it off, and a disown, if Sexton was
// left a field manager of the images. A workload has a second case for those, with one command at a time.

const (
	upkeepSuffix = "/pins"
	// disownDelay leaves whoever wrote a pin the time to give the fields up itself.
	disownDelay = 5 * time.Second
	// settledAfter is how long a pin must have stayed for the next repin to begin a new count.
	settledAfter = time.Hour
)

var upkeepActions = []string{ledger.Repin, ledger.Disown}

func upkeepKey(uid string) view.Key { return caseKey(uid + upkeepSuffix) }

func isUpkeep(key *pb.CaseKey) bool { return strings.HasSuffix(key.GetUid(), upkeepSuffix) }

// needsUpkeep reports whether a fact alone shows that its workload may want such a case.
func needsUpkeep(object *pb.Object) bool {
	spec := object.GetWorkload()
	return spec.GetImagesOwned() != nil || slices.ContainsFunc(spec.GetContainers(), hasLostPin)
}

// touchingUpkeep returns a touch that also touches a workload's second case, if it has one or a record may call for one.
func touchingUpkeep(cluster *view.Cluster, record proto.Message, touch func(string)) func(string) {
	if object, isFact := record.(*pb.Object); isFact && needsUpkeep(object) {
		touch(upkeepKey(object.GetRef().GetUid()).UID)
	}
	if decided, isCase := record.(*pb.Case); isCase && slices.ContainsFunc(view.Tracks(decided), keepsPin) {
		if uid := decided.GetKey().GetUid(); needsUpkeep(cluster.Object(uid)) {
			touch(upkeepKey(uid).UID)
		}
	}
	return func(uid string) {
		touch(uid)
		if key := upkeepKey(uid); cluster.Case(key) != nil {
			touch(key.UID)
		}
	}
}

func keepsPin(t *pb.Track) bool { return t.GetKeptPin() != "" }

// decideUpkeep decides a workload's second case.
func decideUpkeep(cluster *view.Cluster, uid string, now time.Time) policy.Decision {
	object := cluster.Object(uid)
	decider := tracker.CommandTracker{Cluster: cluster, Key: upkeepKey(uid), Object: object}
	if ref := cmp.Or(object.GetRef(), cluster.Case(decider.Key).GetSubject()); !isSynced(cluster, ref) {
		return policy.Decision{Case: cluster.Case(decider.Key)}
	}
	var due time.Time
	// The workload's fact shows a write before its worker has put that into the ledger.
	decider.LeaveToWorker = func(command *pb.Command) bool { return cluster.Outcome(command.GetId()) == nil && !needsUpkeep(object) }
	if needsUpkeep(object) && !object.GetDeleting() {
		w := &Workload{
			Surroundings: policy.SurroundingsIn(cluster, object.GetRef().GetNamespace()),
			Ref:          object.GetRef(), Object: object, Pods: LivePods(cluster.PodsOf(uid)), Rules: RulesIn(cluster.Rules),
		}
		w.gatherUpdates(cluster)
		w.noteLineage(cluster.TemplateUsers(w.Ref)...)
		decider.Intent, due = upkeep{newInput(cluster, w, now)}.intent()
	}
	decision := decider.Decide(now)
	if !due.IsZero() {
		decision.Wake(due.Add(cluster.Skew))
	}
	return decision
}

// upkeep works out what a workload's second case wants. The stored case of its input is the first one.
type upkeep struct{ *input }

// intent returns what is wanted now, or else when that may change, on the cluster's clock.
func (u upkeep) intent() (*tracker.Intent, time.Time) {
	if digests, under := u.keptPins(); len(digests) > 0 {
		order := &pb.RepinOrder{Digests: digests, Repinned: u.Object.GetAnnotations()[annotation.Repinned]}
		command := &pb.Command{Reason: ledger.PinTakenOff, Order: &pb.Command_Repin{Repin: order}}
		intent := &tracker.Intent{Action: ledger.Repin, Rules: under, Command: command, Would: "put back " + describePins(order)}
		return u.restrained(intent), time.Time{}
	}
	owned := u.spec().GetImagesOwned()
	if owned == nil {
		return nil, time.Time{}
	}
	if due := owned.AsTime().Add(disownDelay); u.clock.clusterNow().Before(due) {
		return nil, due
	}
	return u.restrained(&tracker.Intent{
		Action: ledger.Disown, Rules: u.rulesOfImages(), Command: &pb.Command{Reason: ledger.OwnsImages},
		Would: "give up the ownership of its images, which makes a server-side apply fail",
	}), time.Time{}
}

// keptPins returns the lost pins that the first case wants back, by the container's name, and their rules.
func (u upkeep) keptPins() (digests map[string]string, under []*rules.Common) {
	digests = map[string]string{}
	var tracks []*track
	uses := u.optIn().uses()
	for _, stored := range filter(view.Tracks(u.stored), keepsPin) {
		used := useOf(uses, stored)
		if used == nil || !used.optedIn || whyNotRepin(u.input, used, stored.GetKeptPin()) != nil {
			continue
		}
		for _, container := range filter(used.template, func(c *pb.Container) bool { return c.GetLostPin() == stored.GetKeptPin() }) {
			digests[container.GetName()] = stored.GetKeptPin()
			tracks = append(tracks, &track{use: used})
		}
	}
	return digests, rules.Commons(rulesOf(tracks))
}

func (w *Workload) rulesOfImages() []*rules.Common {
	return rules.Commons(rulesFor(w.optIn().rulesInScope(), OnImage, w.optIn().imageNames()))
}

// restrained holds an intent back as protections, pauses and modes demand. It needs no approval, since it brings in no image
// that has not had one. Nor does it wait for a window, unless it was held: the apply is replacing the pods right now.
func (u upkeep) restrained(intent *tracker.Intent) *tracker.Intent {
	key := upkeepKey(u.Ref.GetUid())
	stored := u.cluster.Case(key)
	place := u.Surroundings
	if wasHeld := tracker.StandingOf(stored).GetActionTicket() != ""; !wasHeld || intent.Action == ledger.Disown {
		place.Now = time.Time{}
	}
	intent.Command.Approved = true
	return intent.Unless(u.Protection(intent.Rules, u.Object)).Within(place).Obey(tracker.Consent{
		Ticket:  policy.Ticket(intent.Rules, u.cluster.Name, key.UID, intent.Action),
		Refusal: policy.Action{Case: key, Name: intent.Action}.Refused(u.cluster),
	})
}

func describePins(order *pb.RepinOrder) string {
	var pins []string
	for _, name := range slices.Sorted(maps.Keys(order.GetDigests())) {
		pins = append(pins, "the pin of "+name+" to "+imagename.Short(order.GetDigests()[name]))
	}
	return strings.Join(pins, " and ")
}

// ConfirmRepin asks the policy again about a repin, and returns the count to write with it. If there is no write to make,
// the verdict says why.
func (w *Workload) ConfirmRepin(command *pb.Command, now time.Time) (annotation.Repins, *ledger.Verdict) {
	order, count := command.GetRepin(), w.repins()
	var confirmed []*track // There is one for each container.
	for _, u := range w.optIn().uses() {
		for _, container := range u.template {
			digest := order.GetDigests()[container.GetName()]
			if digest != "" && digest == container.GetLostPin() && !container.GetRolledBack() && u.optedIn {
				confirmed = append(confirmed, &track{use: u})
			}
		}
	}
	isAsDecided := w.Object.GetAnnotations()[annotation.Repinned] == order.GetRepinned()
	switch {
	case !isAsDecided && count.Count > 0:
		return count, UpkeepSuccess(command) // An earlier attempt has written the count, and its reply was lost.
	case !isAsDecided || len(confirmed) < len(order.GetDigests()):
		return count, ledger.Say(ledger.Skipped, ledger.NoLongerWanted, "the template or its opt-in has changed since")
	case !equalAll(ruleRefs(confirmed), command.GetRules()):
		return count, ledger.Say(ledger.Waiting, ledger.RuleChanged, "the rules that apply have changed since this was decided")
	}
	// A GitOps tool takes the pin off at each of its intervals, however long those are.
	if now.Sub(count.Last) > settledAfter && w.Object.GetGitops() == "" {
		count.Count = 0
	}
	return annotation.Repins{Count: count.Count + 1, Last: now}, nil
}

// UpkeepSuccess is the verdict on a repin or a disown that has taken effect.
func UpkeepSuccess(command *pb.Command) *ledger.Verdict {
	if command.GetAction() == ledger.Disown {
		return ledger.Say(ledger.Done, command.GetReason(), "Sexton no longer owns its images, so a server-side apply can change them")
	}
	return ledger.Say(ledger.Done, command.GetReason(), "put back %s, which an apply had taken off", describePins(command.GetRepin()))
}

// upkeepEffect is what a simulation takes a repin or a disown to do.
func upkeepEffect(command *pb.Command) job.Effect {
	return job.Effect{Edit: func(workload *pb.Object) bool {
		workload.GetWorkload().ImagesOwned = nil
		for _, container := range workload.GetWorkload().GetContainers() {
			if digest := command.GetRepin().GetDigests()[container.GetName()]; digest != "" {
				container.Digest, container.PinnedBySexton, container.LostPin = digest, true, ""
			}
		}
		return true
	}}
}
