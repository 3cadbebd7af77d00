package reap_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestWhatIsReaped(t *testing.T) {
	w := newWorld(t, "grace: 0s")
	for name, change := range map[string]func(*pb.Object){
		"old":         func(*pb.Object) {},
		"current":     func(o *pb.Object) { w.stamp(o, "new") },
		"empty":       func(o *pb.Object) { w.stamp(o, "") },
		"unstamped":   func(o *pb.Object) { o.Fields = nil },
		"unselected":  func(o *pb.Object) { o.Labels["app"] = "other" },
		"terminating": func(o *pb.Object) { o.Deleting = true },
		"protected":   func(o *pb.Object) { o.Annotations = map[string]string{annotation.Protect: "true"} },
		"elsewhere":   func(o *pb.Object) { o.Ref.Namespace = "b" },
		"other-kind":  func(o *pb.Object) { o.Ref.ApiVersion = "example.com/v1" },
	} {
		object := w.stamped("Pod", name, "old")
		change(object)
		w.Put(object)
	}
	w.Expect("delete old")
	w.ExpectLedger("delete protected skipped Protected")
}

func TestTheGraceMustBeUnbroken(t *testing.T) {
	for name, c := range map[string]struct {
		meddle func(*world, *pb.Object)
		after  time.Duration
	}{
		"nothing":                      {func(*world, *pb.Object) {}, 20 * time.Second},
		"a new planner":                {func(w *world, _ *pb.Object) { w.Failover() }, 20 * time.Second},
		"an edit of the rule":          {func(w *world, _ *pb.Object) { w.edit("grace: 1m, mode: Enforce") }, 20 * time.Second},
		"another label":                {func(w *world, pod *pb.Object) { pod.Labels["x"] = "y"; w.Put(pod) }, 20 * time.Second},
		"another old stamp":            {func(w *world, pod *pb.Object) { w.stamp(pod, "older") }, time.Minute},
		"a stamp that comes and goes":  {func(w *world, pod *pb.Object) { w.stamp(pod, "new"); w.stamp(pod, "old") }, time.Minute},
		"another current id":           {func(w *world, _ *pb.Object) { w.setCurrent("newer") }, time.Minute},
		"an id that is empty a moment": {func(w *world, _ *pb.Object) { w.setCurrent(""); w.setCurrent("new") }, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "grace: 1m")
			pod := w.stamped("Pod", "pod", "old")
			w.Pass(40 * time.Second)
			c.meddle(w, pod)
			w.Pass(c.after - time.Millisecond)
			w.Expect()
			w.Pass(time.Millisecond)
			w.Expect("delete pod")
		})
	}
}

func TestWithoutACurrentIDNothingIsDeleted(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"empty":      func(w *world) { w.setCurrent("") },
		"deleted":    func(w *world) { w.Remove(w.source) },
		"unreadable": func(w *world) { w.Kind("ConfigMap", func(s *pb.KindState) { s.Synced, s.Problem = nil, "forbidden" }) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "grace: 0s")
			w.pods(1, "old")
			w.Expect("delete pod0")
			lose(w)
			w.pods(1, "new")
			w.Pass(time.Hour)
			w.Expect()
			if w.report().GetProblem() == "" {
				t.Error("the rule is ready")
			}
		})
	}
}

func TestADeleteThatNeverShowsComesToRest(t *testing.T) {
	w := newWorld(t, "grace: 0s, brake: {deletes: 1, per: 1s}")
	w.pods(1, "old")
	for range 8 {
		w.Finish(w.Commands()...)
		w.Pass(5 * time.Minute)
		w.Expect("delete pod0")
	}
}

func TestARejectionOutlastsTheObjectsAbsenceFromTheView(t *testing.T) {
	w := newWorld(t, "grace: 0s, brake: {deletes: 1}")
	pods := w.pods(2, "old")
	w.RuleOnAll(rejected)
	w.Remove(pods...)
	w.Pass(time.Hour)
	w.Put(pods[0])
	w.Expect()
}

func TestRulingsBindToTheGenerationAndTheUID(t *testing.T) {
	w := newWorld(t, "grace: 1m, mode: Approve")
	pod := w.stamped("Pod", "pod", "old")
	w.RuleOnAll(approved)
	w.Expect() // It still has its grace.
	w.edit("grace: 0s, mode: Approve")
	w.Expect()
	w.RuleOnAll(approved)
	w.Expect("delete pod")
	w.Remove(pod)
	w.Finish(w.Commands()...)
	pod = w.stamped("Pod", "pod", "old")
	w.Expect()

	w.RuleOnAll(approved)
	w.stamp(pod, "older")
	w.Expect()

	// An approval lapses with its cause, and a rejection does not.
	for _, ruling := range []pb.Ruling_Kind{approved, rejected} {
		if w.RuleOnAll(ruling) != 1 {
			t.Fatal("it is not held")
		}
		for _, stamp := range []string{"new", "old"} {
			w.stamp(pod, stamp)
			w.Settle()
		}
		w.Expect()
	}
	if w.RuleOnAll(approved) != 0 {
		t.Error("what was rejected is held again")
	}
	w.request(pod)
	w.RuleOnAll(approved)
	w.Expect("delete pod")
}

func TestARequestHasNoGraceButObeysTheRest(t *testing.T) {
	w := newWorld(t, "grace: 1h, mode: DryRun, brake: {deletes: 1}")
	pods := w.pods(3, "new")
	w.request(pods[0])
	w.ExpectLedger("delete pod0 waiting Requested", "delete pod0 dryRun DryRun")
	w.edit("grace: 1h, brake: {deletes: 1}")
	w.Expect()
	w.request(pods[1])
	w.Expect("delete pod1")
	w.request(pods[2])
	w.Expect("delete pod1")
}

func TestSpareNewer(t *testing.T) {
	w := newWorld(t, "grace: 0s")
	w.spareNewer = true
	w.edit("grace: 0s")
	w.stamped("Pod", "unknown", "ancient")
	w.stamped("Pod", "first", "new")
	w.Settle()
	w.stamped("Pod", "second", "newer")
	w.Settle()
	w.stamped("Pod", "third", "newest")
	w.Expect()
	w.ExpectLedger("delete unknown held UnknownOrder", "delete second skipped NewerInstance", "delete third skipped NewerInstance")

	w.setCurrent("typo")
	w.Expect()
	w.setCurrent("new")
	w.Expect()
	w.Failover()
	w.setCurrent("newer") // This comes late: by now there is a third instance.
	w.Expect("delete unknown", "delete first")
	w.work()
	w.setCurrent("newest")
	w.Expect("delete second")
	w.work()
	w.stamped("Pod", "rolled-back", "new")
	w.setCurrent("new")
	w.Expect("delete third")
}
