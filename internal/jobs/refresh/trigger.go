package refresh

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// trigger is a kind of cause for a refresh: pushTrigger, versionTrigger or changeTrigger. The rollout knows them only through this.
type trigger interface {
	// follow gives a track its latest cause, and returns what is known about that.
	follow(in *input, out *output, past history, t *track) causeFacts
	// isStale reports whether a pod lacks the track's cause.
	isStale(t *track, pod podUse) bool
	// whyNeedless says why the track's cause needs no refresh of this workload, or returns nil.
	whyNeedless(w *Workload, t *track) *needless
	// arrivesWithRestart reports whether a restart for another track would bring in a cause that operators keep out.
	arrivesWithRestart(t *track, isRejected bool) bool
	// outlook says that a use's next cause would lead to an action, or that the use is not opted in.
	outlook(in *input, u *use, action string) *ledger.Verdict

	wording
}

// wording is how a trigger's causes appear in the ledger and in `why`.
type wording interface {
	// reason is the ledger's reason for the actions that a cause leads to.
	reason() string
	// describe names a cause in messages.
	describe(cause *pb.Push) string
	// pushedAt returns the date from which the ledger measures how long a refresh took, or nil.
	pushedAt(cause *pb.Push) *timestamppb.Timestamp
}

func describeCause(cause *pb.Push) string { return wordingOf(cause).describe(cause) }

// history is what a trigger may know of the workload's rollouts.
type history struct {
	// lastStarted is when the last one began.
	lastStarted time.Time
	stamps      stamps
	// tracks holds all of the workload's.
	tracks []*track
	writes writes
	// showsWrite is set if the template has the write of the rollout under way, and mayShowWrite if that can come at any moment.
	showsWrite, mayShowWrite bool
	// hasNewForeign is set if this decision has learned of a refresh that the store has no record of.
	hasNewForeign bool
	// pinContradicted is set while the restarter waits because a registry contradicts a pin.
	pinContradicted bool
}

// isUnwritten reports whether a track has yet to have any effect, and no worker is about to give it one.
func (h history) isUnwritten(t *track) bool {
	return t.state == Open || t.state == Writing && !h.showsWrite && !h.mayShowWrite
}

// causeFacts is what a trigger has found out about a track's cause. The zero value lets a refresh go ahead.
type causeFacts struct {
	// precedesOptIn is set if the cause came before the workload opted in.
	precedesOptIn bool
	// overtaken says that a refresh which this store has no record of came after the cause, or is nil.
	overtaken *ledger.Verdict
	// isReplaced is set if the tag that a move has written has been pushed again, which another track follows.
	isReplaced bool
	// quietAt is until when the cause waits, in case another follows.
	quietAt time.Time
	// notices says what the use asks for and does not get.
	notices []*ledger.Verdict
	// builds tells an image's old builds from later ones. It is empty for a cause that is no image.
	builds builds
}

// needless says why a cause needs no refresh.
type needless struct {
	*ledger.Verdict
	// noPodStale is set if the verdict only describes the pods, and so changes as they come and go.
	noPodStale bool
	// reached is set if every pod provably has the cause.
	reached bool
}

// noPodStale returns a verdict that only describes the pods.
func noPodStale(reason, format string, args ...any) *needless {
	return &needless{Verdict: ledger.Say(ledger.Skipped, reason, format, args...), noPodStale: true}
}
