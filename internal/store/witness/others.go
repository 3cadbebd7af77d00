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
	// stoppedAfter is how long after its last write another installation is taken to have stopped.
	stoppedAfter = 3 * RenewEvery
)

// Others tracks the other installations in a cluster. One counts as running once its witness has been seen to change,
// so that no clocks are compared, and a witness that was left behind means nothing.
type Others struct {
	// seen has the witnesses as they last were, and changed has when each was last seen to change. Both are by key.
	seen    map[string]*pb.Witness
	changed map[string]time.Time
}

// Observe takes in the Lease's witnesses, and reports whether one of them is from an installation that has just started.
func (o *Others) Observe(witnesses map[string]*pb.Witness, own *pb.Mark, now time.Time) (hasStarted bool) {
	if o.changed == nil {
		o.seen = witnesses
		o.changed = map[string]time.Time{}
	}
	maps.DeleteFunc(o.changed, func(_ string, changed time.Time) bool { return now.Sub(changed) > stoppedAfter })
	for key, witness := range witnesses {
		before := o.seen[key]
		switch {
		case witness.GetStopped() || witness.GetMark().GetStore() == own.GetStore():
			delete(o.changed, key)
		case !witness.GetTime().AsTime().Equal(before.GetTime().AsTime()):
			hasStarted = hasStarted || o.changed[key].IsZero() || witness.GetWriter() != before.GetWriter()
			o.changed[key] = now
		}
	}
	maps.DeleteFunc(o.changed, func(key string, _ time.Time) bool { return witnesses[key] == nil })
	o.seen = witnesses
	return hasStarted
}

// Running returns the witnesses of the installations that run, in a fixed order.
func (o *Others) Running(now time.Time) (running []*pb.Witness) {
	for _, key := range slices.Sorted(maps.Keys(o.changed)) {
		if now.Sub(o.changed[key]) <= stoppedAfter {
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
