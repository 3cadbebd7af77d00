package reap_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// putBack pretends that the store as it is now is a copy, which is restored a day later. Its hold is lifted before a planner
// runs. holdersSkew is how far ahead the clock is that dates the hold.
func (w *world) putBack(holdersSkew time.Duration) {
	w.Settle()
	w.Stop()
	w.Now = w.Now.Add(24 * time.Hour)
	w.HoldAndResume(w.Now.Add(holdersSkew))
	w.Failover()
}

func TestAGraceBeginsAgainInAnOldStore(t *testing.T) {
	for name, reach := range map[string]func(*world){
		"nearly over": func(w *world) { w.Pass(55 * time.Second) },
		"over, under a pause": func(w *world) {
			w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
			w.Pass(time.Hour)
			w.Stop()
			w.Apply(&pb.Controls{})
		},
		"over, with the delete queued": func(w *world) { w.Pass(time.Hour) },
		"begun again after another hold": func(w *world) {
			w.putBack(0)
			w.Pass(55 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "grace: 1m")
			w.stamped("Service", "old", "old")
			reach(w)
			w.putBack(0)
			w.Pass(59 * time.Second)
			w.Expect()
			w.Pass(2 * time.Second)
			w.Expect("delete old")
		})
	}
}

func TestNoLeaveOfAnOperatorOutlastsAHold(t *testing.T) {
	for name, c := range map[string]struct {
		spec, stamp string
		allow       func(*world, *pb.Object)
	}{
		"an approval": {"mode: Approve, grace: 0s", "old", func(w *world, _ *pb.Object) { w.RuleOnAll(approved) }},
		"a request":   {"grace: 0s", "new", (*world).request},
	} {
		for _, holdersSkew := range []time.Duration{0, time.Hour, -time.Hour} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t, c.spec)
				object := w.stamped("Service", "target", c.stamp)
				c.allow(w, object)
				w.Expect("delete target")
				w.putBack(holdersSkew)
				w.Expect()
				c.allow(w, object)
				w.Expect("delete target")
				if outdated := policy.Outdated(w.View().View.Controls, w.Commands()[0]); outdated != nil {
					t.Errorf("a worker would say of the new command: %v", outdated)
				}
			})
		}
	}
}

func TestARejectionOutlastsAHold(t *testing.T) {
	w := newWorld(t, "mode: Approve, grace: 0s")
	w.stamped("Service", "old", "old")
	w.RuleOnAll(rejected)
	w.putBack(0)
	w.edit("grace: 0s")
	w.Expect()
}

func TestAQueuedDeleteIsDecidedAfreshAfterAHold(t *testing.T) {
	w := newWorld(t, "grace: 0s")
	w.stamped("Service", "old", "old")
	w.Expect("delete old")
	queued := w.Commands()[0]
	w.putBack(0)
	w.Expect("delete old")
	controls := w.View().View.Controls
	if policy.Outdated(controls, queued) == nil || policy.Outdated(controls, w.Commands()[0]) != nil {
		t.Errorf("the queued command was %v, and the one now is %v", queued, w.Commands()[0])
	}
}

// Each case is what the watcher finds of the time after the copy, in which the current id was "new".
func TestAnOldStoreReapsNothingThatCameLater(t *testing.T) {
	for name, c := range map[string]struct {
		happened func(w *world, old *pb.Object)
		want     []string
	}{
		"a newer instance": {func(w *world, _ *pb.Object) { w.stamped("Service", "newer", "newer") }, []string{"delete old"}},
		"two instances, of which the older is current": {func(w *world, _ *pb.Object) {
			w.stamped("Service", "newest", "newest")
			w.stamped("Service", "newer", "newer")
			w.setCurrent("newer")
		}, []string{"delete current", "delete old"}},
		"a rollback": {func(w *world, _ *pb.Object) { w.setCurrent("old") }, []string{"delete current"}},
		"a delete that was undone": {func(w *world, old *pb.Object) {
			w.Remove(old)
			back := w.stamped("Service", "old", "old")
			back.Annotations = map[string]string{annotation.Restored: "ReapRule/old"}
			w.Put(back)
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "grace: 1m")
			w.spareNewer = true
			w.edit("grace: 1m")
			w.setCurrent("old")
			old := w.stamped("Service", "old", "old")
			w.Settle()
			w.stamped("Service", "current", "new")
			w.setCurrent("new")
			w.Pass(30 * time.Second)
			w.putBack(0)
			c.happened(w, old)
			w.Pass(time.Hour)
			w.Expect(c.want...)
		})
	}
}
