package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// method is a way to carry out a refresh.
type method struct {
	// action is its name in commands, in tracks and in the ledger.
	action string
	// pastTense comes before the cause in messages.
	pastTense string
	// writesTemplate is set if the restarter stamps the pod template, which has every pod replaced.
	writesTemplate bool
	// pinsDigest is set if that write also puts the push's digest into the template.
	pinsDigest bool
	// keepsAvailability is set if a pod is removed only while the other replicas are available.
	keepsAvailability bool
	// nextToRemove picks the pods that Sexton removes now, given the removals that are still in flight. A method that
	// writes the template has none: the pods that the controller then fails to replace are evicted.
	nextToRemove func(pods *replacement, removable []*pb.Object, inFlight []*pb.Command) []*pb.Object
}

var (
	// bySetImage moves containers to the tag of a push, and byRollback back to what they ran before it.
	bySetImage = &method{action: ledger.SetImage, pastTense: "moved to", writesTemplate: true}
	byRollback = &method{action: ledger.Rollback, pastTense: "rolled back to", writesTemplate: true}
	byPin      = &method{action: ledger.Pin, pastTense: "pinned to", writesTemplate: true, pinsDigest: true}
	byRollout  = &method{action: ledger.Rollout, pastTense: "restarted for", writesTemplate: true}
	byEvict    = &method{action: ledger.Evict, pastTense: "evicted for", keepsAvailability: true, nextToRemove: oneAtATime}
	byDelete   = &method{action: ledger.Delete, pastTense: "deleted for", nextToRemove: allAtOnce}

	// methods lists each method before those that it can stand in for, when tracks share a rollout.
	methods = []*method{bySetImage, byPin, byRollback, byRollout, byEvict, byDelete}

	// noMethod stands for no action, or for one of a later release. It writes nothing and removes nothing.
	noMethod = &method{nextToRemove: func(*replacement, []*pb.Object, []*pb.Command) []*pb.Object { return nil }}
)

func methodOf(action string) *method {
	if known := firstOf(methods, func(m *method) bool { return m.action == action }); known != nil {
		return known
	}
	return noMethod
}

// WritesTemplate reports whether an action is that of a refresh which writes the pod template.
func WritesTemplate(action string) bool { return methodOf(action).writesTemplate }

// sharedMethod returns the one method that serves all of some running tracks.
func sharedMethod(tracks []*track) *method {
	for _, m := range methods {
		if slices.ContainsFunc(tracks, func(t *track) bool { return t.GetAction() == m.action }) {
			return m
		}
	}
	return noMethod
}

func actionsOf(methods []*method) (actions []string) {
	for _, m := range methods {
		actions = append(actions, m.action)
	}
	return actions
}

// wouldBe is the verdict on an action that a dry run leaves undone.
func (m *method) wouldBe(t *track) *ledger.Verdict {
	return ledger.Say(ledger.DryRun, wordingOf(t.Push).reason(), "would be %s", m.describe(t.Push, t.use.atAdmission))
}

// describe says what the method has done to its target for a cause.
func (m *method) describe(cause *pb.Push, atAdmission bool) string {
	return m.pastTense + " " + describeCause(cause) + m.place(atAdmission)
}

// place returns the words that tell a pin at admission from one in the template, or "".
func (m *method) place(atAdmission bool) string {
	if m.pinsDigest && atAdmission {
		return " at admission"
	}
	return ""
}

// deleteWave bounds the commands in one case. The next are issued as these finish, with no wait for readiness.
const deleteWave = 100

func allAtOnce(_ *replacement, removable []*pb.Object, inFlight []*pb.Command) []*pb.Object {
	left := filter(removable, func(pod *pb.Object) bool {
		return !slices.ContainsFunc(inFlight, func(c *pb.Command) bool { return c.GetTarget().GetUid() == pod.GetRef().GetUid() })
	})
	return left[:min(len(left), deleteWave-len(inFlight))]
}

// oneAtATime picks a pod once the last removal is over and every replacement is available.
func oneAtATime(pods *replacement, removable []*pb.Object, inFlight []*pb.Command) []*pb.Object {
	if len(removable) == 0 || len(inFlight) > 0 || pods.available() < len(pods.fresh) {
		return nil
	}
	// A broken pod goes first, and then one that has yet to be available. That costs no availability, and it may be what
	// the push is meant to fix.
	next := firstOf(removable, pods.isBroken)
	if next == nil { // A worker may be removing that pod at this moment, and a command for another would make it two at once.
		next = firstOf(removable, pods.hasCommand)
	}
	if next == nil {
		next = firstOf(removable, func(pod *pb.Object) bool { return isReady(pod) && !pods.in.isAvailable(pod) })
	}
	if next == nil {
		next = removable[0]
	}
	mayRecover := !isReady(next) && !pods.isBroken(next)
	if mayRecover || pods.in.whyNotEvict(next, pods.progress.GetExpectedPods()) != nil {
		return nil
	}
	return []*pb.Object{next}
}
