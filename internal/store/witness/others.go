package witness

import (
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// RenewEvery is how often a witness is written while another installation runs. Alone and idle, a watcher writes nothing.
	RenewEvery = 10 * time.Second
	// silence is how long after its last write another installation is taken to have stopped.
	silence = 3 * RenewEvery
)

// Others tracks the other installations in a cluster. One counts as running once its witness has been seen to change,
// so that no clocks are compared, and a witness that was left behind means nothing.
type Others struct {
	seen  map[string]*pb.Witness
	heard map[string]time.Time
}

// Observe takes in the Lease's witnesses, and reports whether one of them is from an installation that has just started.
func (o *Others) Observe(witnesses map[string]*pb.Witness, own *pb.Mark, now time.Time) (news bool) {
	if o.heard == nil {
		o.seen, o.heard = witnesses, map[string]time.Time{}
	}
	maps.DeleteFunc(o.heard, func(_ string, heard time.Time) bool { return now.Sub(heard) > silence })
	for key, witness := range witnesses {
		before := o.seen[key]
		switch {
		case witness.GetStopped() || witness.GetMark().GetStore() == own.GetStore():
			delete(o.heard, key)
		case !witness.GetTime().AsTime().Equal(before.GetTime().AsTime()):
			news = news || o.heard[key].IsZero() || witness.GetWriter() != before.GetWriter()
			o.heard[key] = now
		}
	}
	maps.DeleteFunc(o.heard, func(key string, _ time.Time) bool { return witnesses[key] == nil })
	o.seen = witnesses
	return news
}

// Running returns the witnesses of those that run, in a fixed order.
func (o *Others) Running(now time.Time) (running []*pb.Witness) {
	for _, key := range slices.Sorted(maps.Keys(o.heard)) {
		if now.Sub(o.heard[key]) <= silence {
			running = append(running, o.seen[key])
		}
	}
	return running
}

// DescribeOther warns of another installation. Its watcher's id begins with its host's or pod's name.
func DescribeOther(other *pb.Witness) string {
	return fmt.Sprintf("another Sexton, with a store of its own, acts on this cluster: its watcher is %.100q. "+
		"A pause here does not stop it, and one change can be acted on twice. Stop one of the two, or give both the same --nats; "+
		"`kubectl annotate namespace kube-system sexton.dev/paused=true` pauses both", other.GetWriter())
}

// CountRestraints returns how many pauses and refusals some witnesses have in all.
func CountRestraints(witnesses map[string]*pb.Witness) (count int) {
	for _, witness := range witnesses {
		restraints := Unpack(witness)
		count += len(restraints.GetPauses()) + len(restraints.GetRefusals())
	}
	return count
}
