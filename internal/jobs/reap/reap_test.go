package reap_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	approved = pb.Ruling_KIND_APPROVED
	rejected = pb.Ruling_KIND_REJECTED
	scope    = `namespaces: [a, gone-*], selector: {matchLabels: {app: fn}},
		kinds: [{apiVersion: v1, kind: Service}, {apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: Namespace}]`
)

type world struct {
	*jobtest.Cluster
	rule, source *pb.Object
	spareNewer   bool
	objects      map[string]*pb.Object // by UID
}

// newWorld has a rule whose current id, "new", is in a ConfigMap.
func newWorld(t jobtest.T, spec string) *world {
	w := &world{Cluster: jobtest.New(t), objects: map[string]*pb.Object{}}
	w.rule, w.source = w.Object(rules.APIVersion, reap.RuleKind, "", "old"), w.Object("v1", "ConfigMap", "a", "instance")
	w.edit(spec)
	w.setCurrent("new")
	return w
}

func (w *world) edit(spec string) {
	w.Edit(w.rule, fmt.Sprintf("{%s, instance: {key: id, spareNewer: %t, current: {configMapKeyRef: {namespace: a, name: instance, key: id}}}, %s}", scope, w.spareNewer, spec))
}

func (w *world) compiled() *reap.Rule { return reap.Compile(w.rule) }

func (w *world) setCurrent(id string) {
	w.source.Fields, w.source.FieldsVersion = map[string]*pb.Field{w.compiled().Current.Key: {Text: id}}, w.source.GetResourceVersion()
	w.Put(w.source)
}

func (w *world) stamped(kind, name, stamp string) *pb.Object {
	object := w.Object("v1", kind, map[bool]string{false: "a"}[kind == "Namespace"], name)
	object.Labels, w.objects[object.GetRef().GetUid()] = map[string]string{"app": "fn"}, object
	w.stamp(object, stamp)
	return object
}

func (w *world) stamp(object *pb.Object, stamp string) {
	object.Fields, object.FieldsVersion = map[string]*pb.Field{w.compiled().Stamp.Key: {Text: stamp}}, object.GetResourceVersion()
	w.Put(object)
}

func (w *world) pods(n int, stamp string) (all []*pb.Object) {
	for range n {
		all = append(all, w.stamped("Pod", fmt.Sprint("pod", len(w.objects)), stamp))
	}
	return all
}

// work carries out every command, and returns how many there were.
func (w *world) work() int {
	commands := w.Commands()
	for _, command := range commands {
		w.Remove(w.objects[command.GetTarget().GetUid()])
		w.Finish(command)
	}
	w.Settle()
	return len(commands)
}

func (w *world) report() *pb.RuleReport { return w.View().Reports[w.rule.GetRef().GetUid()] }

func (w *world) request(object *pb.Object) {
	rule, ref := w.compiled(), object.GetRef()
	w.Now = w.Now.Add(time.Second)
	w.Say(pb.Ruling_KIND_REQUESTED, true, &pb.Ruling{
		Cluster: w.Name, Ticket: policy.RequestTicket(&rule.Common, ref.GetUid()), CaseKey: reap.CaseKey(rule, ref).Proto(),
		Action: ledger.Delete, Target: ref, TargetUid: ref.GetUid(),
	})
}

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
			if w.Expect(); w.report().GetProblem() == "" {
				t.Error("the rule is ready")
			}
		})
	}
}

func TestTheBrakeHoldsAllOfABurstBeforeTheFirstDelete(t *testing.T) {
	w := newWorld(t, "grace: 1m, brake: {deletes: 10, per: 10m}")
	w.pods(6, "old")
	w.Pass(59 * time.Second)
	w.pods(5, "old") // still in their grace when the first are due
	w.Pass(24 * time.Hour)
	w.Failover()
	if w.Expect(); w.report().GetHeldReason() != ledger.Brake || w.report().GetAwaitingApproval() != 11 {
		t.Fatalf("the report is %v", w.report())
	}
	w.RuleOnAll(approved)
	late := w.pods(1, "old")
	if w.Pass(time.Minute); w.work() != 11 || w.report().GetDone() != 11 {
		t.Fatal("the approval did not release just what was held")
	}
	w.Pass(time.Hour)
	w.Expect() // the approved deletes had used the budget up, and a hold does not wear off
	w.Remove(late...)
	w.Settle()
	w.pods(10, "old")
	if w.Pass(time.Minute); w.work() != 10 {
		t.Fatal("a full budget was not allowed")
	}
	if w.Pass(time.Hour); w.Cases() != 0 || len(slices.Collect(w.View().Rulings())) != 0 {
		t.Error("cases or rulings have outlived their objects")
	}
}

func TestABurstLargerThanABatchIsHeldWhole(t *testing.T) {
	w := newWorld(t, "grace: 0s, brake: {deletes: 600}")
	w.pods(601, "new")
	w.setCurrent("newer")
	w.Expect()
	w.edit("grace: 0s, brake: {deletes: 601}")
	if w.work() != 601 {
		t.Error("a wider brake did not let them go")
	}
}

func TestWhatOncePassedTheBrakeDoesNotPassItAgainUnasked(t *testing.T) {
	const spec = "grace: 0s, brake: {deletes: 10, per: 10m}"
	approve := func(w *world) []*pb.Object {
		pods := w.pods(30, "old")
		w.RuleOnAll(approved)
		if len(w.Commands()) != 30 {
			t.Fatal("they were not approved")
		}
		return pods
	}
	for name, arrange := range map[string]func(*world){
		"approved, and the rule is edited": func(w *world) {
			approve(w)
			w.edit(spec)
		},
		"approved, and there is another cause": func(w *world) {
			for _, pod := range approve(w) {
				w.stamp(pod, "new")
			}
			w.Pass(time.Minute)
			w.setCurrent("typo")
		},
		"skipped, and there is another cause": func(w *world) {
			w.pods(30, "new")
			w.pods(10, "old")
			for _, command := range w.Commands() {
				w.Answer(command, ledger.Skipped, pb.Outcome_RESOLUTION_UNSPECIFIED)
			}
			w.setCurrent("typo")
		},
		"dropped, and the rule is edited": func(w *world) {
			for range 3 {
				w.pods(10, "old")
				for _, command := range w.Commands() {
					w.Answer(command, ledger.Failed, pb.Outcome_RESOLUTION_DROP)
				}
				w.Pass(time.Hour)
			}
			if w.report().GetSkipped() != 30 {
				t.Fatalf("the report is %v", w.report())
			}
			w.edit(spec)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, spec)
			arrange(w)
			w.Pass(time.Minute)
			w.Expect()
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

func TestANamespaceCountsAsTwenty(t *testing.T) {
	w := newWorld(t, "grace: 0s, brake: {deletes: 41}")
	w.stamped("Namespace", "gone-1", "old")
	w.stamped("Namespace", "gone-2", "old")
	w.pods(1, "old")
	w.work()
	w.pods(1, "old")
	if w.Expect(); w.report().GetHeld() != 1 || w.report().GetDone() != 3 {
		t.Errorf("the report is %v", w.report())
	}
}

func TestDryRunsAndPausesUseNoBudgetAndQueuedDeletesDo(t *testing.T) {
	w := newWorld(t, "grace: 0s, mode: DryRun, brake: {deletes: 2, per: 1m}")
	w.pods(2, "old")
	w.Pass(time.Second)
	w.edit("grace: 0s, brake: {deletes: 2, per: 1m}")
	w.Expect("delete pod0", "delete pod1")
	w.Apply(&pb.Controls{Pauses: []*pb.Pause{{}}})
	w.Expect()
	w.Apply(&pb.Controls{})
	w.Pass(time.Hour) // with no deleter running
	w.pods(1, "old")
	w.Expect("delete pod0", "delete pod1")
}

func TestRulingsBindToTheGenerationAndTheUID(t *testing.T) {
	w := newWorld(t, "grace: 1m, mode: Approve")
	pod := w.stamped("Pod", "pod", "old")
	w.RuleOnAll(approved)
	w.Expect() // it still has its grace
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
	w.setCurrent("newer") // late: by now there is a third instance
	w.Expect("delete unknown", "delete first")
	w.work()
	w.setCurrent("newest")
	w.Expect("delete second")
	w.work()
	w.stamped("Pod", "rolled-back", "new")
	w.setCurrent("new")
	w.Expect("delete third")
}

// However targets come and go and planners change, no stretch of the brake's period sees more deletes that nobody
// approved than the brake allows, and only what has been old for its whole grace is deleted.
func TestTheBrakeIsNeverPassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const deletes, per = 5, time.Minute
		grace := rapid.SampledFrom([]time.Duration{0, 20 * time.Second}).Draw(t, "grace")
		w := newWorld(t, fmt.Sprintf("grace: %s, brake: {deletes: %d, per: %s}", grace, deletes, per))
		var (
			pods      []*pb.Object
			unasked   []time.Time
			oldSince  = map[string]time.Time{}
			isPaused  bool
			restamped = func(pod *pb.Object, stamp string) {
				if delete(oldSince, pod.GetRef().GetUid()); stamp == "old" {
					oldSince[pod.GetRef().GetUid()] = w.Now
				}
			}
		)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, pod := range w.pods(rapid.IntRange(1, 4).Draw(t, "pods"), "old") {
					pods = append(pods, pod)
					restamped(pod, "old")
				}
			},
			"stamp": func(t *rapid.T) {
				if len(pods) > 0 {
					pod, stamp := rapid.SampledFrom(pods).Draw(t, "pod"), rapid.SampledFrom([]string{"old", "new"}).Draw(t, "stamp")
					w.stamp(pod, stamp)
					restamped(pod, stamp)
				}
			},
			"work": func(t *rapid.T) {
				for _, command := range w.Commands() {
					uid := command.GetTarget().GetUid()
					if since, old := oldSince[uid]; !old || w.Now.Sub(since) < grace || isPaused {
						t.Fatalf("%s is deleted too soon", uid)
					}
					if !command.GetApproved() {
						unasked = append(unasked, w.Now)
					}
					if n := len(unasked); n > deletes && w.Now.Sub(unasked[n-1-deletes]) < per && !command.GetApproved() {
						t.Fatalf("%d deletes within %s", deletes+1, per)
					}
					pods = slices.DeleteFunc(pods, func(pod *pb.Object) bool { return pod.GetRef().GetUid() == uid })
				}
				w.work()
			},
			"pause": func(*rapid.T) {
				isPaused = !isPaused
				w.Apply(&pb.Controls{Pauses: map[bool][]*pb.Pause{true: {{}}}[isPaused]})
			},
			"wait": func(t *rapid.T) { w.Pass(time.Duration(rapid.IntRange(1, 45).Draw(t, "seconds")) * time.Second) },
			"rule": func(t *rapid.T) {
				w.RuleOnAll(rapid.SampledFrom([]pb.Ruling_Kind{approved, rejected}).Draw(t, "ruling"))
			},
			"fail over": func(*rapid.T) { w.Failover() },
		})
		w.Settle()
		stored := w.Stored()
		w.Failover()
		if w.Settle(); w.Stored() != stored {
			t.Fatalf("a new planner stored %d records", w.Stored()-stored)
		}
	})
}
