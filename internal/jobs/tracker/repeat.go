package tracker

import (
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A command that has ended may be wanted again for two reasons. Either the view does not show its effect yet, or the
// effect was seen and something has undone it. In both cases the delay doubles with each repeat.

const (
	// viewLag is how long the view gets to show the effect of a command, before the command is first repeated.
	viewLag = 5 * time.Second
	// freeRepeats is how often an undone change is made again at once. After that, something is fighting Sexton.
	freeRepeats = 3
	// maxRepeatDelay is where the doubling ends.
	maxRepeatDelay = 5 * time.Minute
	// forgetAfter is how long a case still remembers its last command once that could have been repeated. If the
	// command is not wanted in that time, the fight is over.
	forgetAfter = time.Minute
)

// lastCommand is what a case remembers of the last command that it issued. Stored records call that an Errand, and the
// command's fingerprint its Wish. Interrupted means that the case has wanted something else since, or nothing.
type lastCommand struct{ *pb.Errand }

// lastCommandOf returns a copy of what a case remembers. The case may be nil.
func lastCommandOf(stored *pb.Case) lastCommand {
	last := &pb.Errand{}
	proto.Merge(last, stored.GetErrand())
	last.Dropped = false // Only an earlier release set this. A drop is now a ruling.
	return lastCommand{last}
}

func (l lastCommand) fingerprint() string { return l.GetWish() }

// remember replaces the memory with that of a command which is being issued. A delete that is done stays done.
func (l lastCommand) remember(fingerprint, action string, repeats int32) {
	deleteDone := l.GetDeleteDone()
	l.Reset()
	l.DeleteDone = deleteDone
	l.Wish = fingerprint
	l.Action = action
	l.Repeats = repeats
}

// forget drops the memory of the command. The action stays, since the case's standing is about it too.
func (l lastCommand) forget() { l.remember("", l.GetAction(), 0) }

// noteWanted takes in which command the case wants now, if any, and forgets the last one once its time has come.
func (l lastCommand) noteWanted(wanted *pb.Command, now time.Time) {
	if !l.GetInterrupted() && l.fingerprint() != "" && l.fingerprint() != Fingerprint(wanted) {
		l.Interrupted = true
	}
	if l.GetInterrupted() && !now.Before(l.forgetAt()) {
		l.forget()
	}
}

// repeatAt returns from when on the same command may be issued again.
func (l lastCommand) repeatAt() time.Time { return l.GetEnded().AsTime().Add(l.repeatDelay()) }

func (l lastCommand) forgetAt() time.Time { return l.repeatAt().Add(forgetAfter) }

func (l lastCommand) repeatDelay() time.Duration {
	switch repeats := l.GetRepeats(); {
	case !l.GetInterrupted():
		return doubled(viewLag, repeats)
	case repeats < freeRepeats:
		return 0
	default:
		return doubled(time.Second, repeats-freeRepeats)
	}
}

func doubled(delay time.Duration, times int32) time.Duration {
	const enough = 10 // This many doublings pass the limit, and many more would overflow.
	return min(delay<<min(times, enough), maxRepeatDelay)
}
