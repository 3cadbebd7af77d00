package refresh

import (
	"slices"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// settleSpared ends an attempt that has replaced every pod that it may. Its push is not used up for the others.
func (d *decision) settleSpared(c census) {
	var spared []uint64
	for _, pod := range c.spared {
		spared = append(spared, podHash(pod))
	}
	slices.Sort(spared)
	for _, t := range d.running() {
		t.SparedPods = spared
	}
	d.settleAll(c.why)
}

// reopenSpared opens a track again once a pod that it spared may be removed, or once all of those have gone.
func (d *decision) reopenSpared() {
	for _, t := range d.tracks {
		if len(t.GetSparedPods()) == 0 {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(d.Pods), func(pod *pb.Object) bool {
			_, spared := slices.BinarySearch(t.GetSparedPods(), podHash(pod))
			return !spared
		})
		if len(left) == 0 || slices.ContainsFunc(left, func(pod *pb.Object) bool { return d.podLeftAlone(t.use, pod) == nil }) {
			t.Phase, t.SparedPods = open, nil
		}
	}
}
