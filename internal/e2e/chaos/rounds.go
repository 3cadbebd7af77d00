package chaos

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// app is a workload whose image is pushed.
type app struct {
	rig.App
	// rule is empty if only an annotation opts it in.
	rule string
	// build is the last in the registry, and builds counts those after the first.
	build  string
	builds int
	rounds []round
	bans   []*ban
	// pushing is the last script that pushed to it. Only one does at a time.
	pushing *script

	// source is set for one that is reloaded, whose pushes are edits. editDue is set until the next one is made, and
	// outdated holds the pods from before the last.
	source   *rig.Object
	editDue  bool
	outdated []corev1.Pod
	// edited is when the last edit had been made.
	edited time.Time
}

// round begins with a push to an app that runs its last build, and lasts until the next round.
type round struct {
	began time.Time
	// pushes counts those that may each cause one refresh, which leaves out repeated and late ones.
	pushes int
	// doubtful counts the pods that a restored store cannot tell from those that are older than an edit.
	doubtful int
	// ids holds those of all its pushes.
	ids []string
}

func (a *app) lastRound() *round { return &a.rounds[len(a.rounds)-1] }

// roundOf returns the index of the round in which a write was made, or -1 if that was before the first.
func (a *app) roundOf(write sandbox.Write) int {
	for i, r := range slices.Backward(a.rounds) {
		if r.began.Before(write.Time) {
			return i
		}
	}
	return -1
}

// inherits reports whether a round may have a refresh that is left from the one before. The pods of an overtaken
// refresh can pull the newer build, so that the app looks current while the newer push's write is on its way.
func (a *app) inherits(round int) bool { return round > 0 && a.rounds[round-1].pushes > 1 }

// causeOf returns a time before the push that a write is for.
func (a *app) causeOf(write sandbox.Write) time.Time {
	i := a.roundOf(write)
	if a.inherits(i) {
		i--
	}
	if i < 0 {
		return time.Time{}
	}
	return a.rounds[i].began
}

// examineRounds allows one refresh for each push, in each round and in all together.
func (a *app) examineRounds(writes []sandbox.Write) error {
	writesPerRefresh := 1
	if a.Refresh == "evict" || a.Refresh == "delete" {
		writesPerRefresh = int(a.Replicas)
	}
	var total, doubtful int
	made := map[int]int{} // by round
	for _, write := range writes {
		made[a.roundOf(write)]++
	}
	for i, r := range a.rounds {
		total += r.pushes
		doubtful += r.doubtful
		allowed := r.pushes
		if a.inherits(i) {
			allowed++
		}
		if made[i] > writesPerRefresh*allowed+doubtful {
			return harmf("second rollout: %s had %d pushes from %s on, and Sexton made %d writes",
				a.Name, r.pushes, r.began.Format(clock), made[i])
		}
	}
	if len(writes) > writesPerRefresh*total+doubtful {
		return harmf("second rollout: %s has had %d pushes, and Sexton made %d writes", a.Name, total, len(writes))
	}
	return nil
}
