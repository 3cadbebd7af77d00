package deletion_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const podImage = "example.com/app:dev"

// replicated has an owner of three pods, p0 to p2, which are ready and overdue.
type replicated struct {
	*expiring
	controller *pb.Ref
}

func newReplicated(t *testing.T, kind string, minReadySeconds int32) *replicated {
	t.Helper()
	w := &replicated{expiring: newExpiring(t, "")}
	owner := w.Object("apps/v1", kind, "a", "owner")
	owner.Detail = &pb.Object_Workload{Workload: &pb.Workload{Replicas: 3, MinReadySeconds: minReadySeconds}}
	w.controller = owner.GetRef()
	switch kind {
	case "Deployment":
		set := w.Object("apps/v1", "ReplicaSet", "a", "set")
		set.Controller = owner.GetRef()
		w.controller = set.GetRef()
		w.Put(owner, set)
	case "StatefulSet":
		w.Put(owner)
	default: // Sexton has no fact of a custom owner.
		w.controller.ApiVersion = "example.com/v1"
	}
	for _, name := range []string{"p0", "p1", "p2"} {
		w.pod(name, -time.Hour)
		w.setReady(name, true, w.Now.Add(-time.Hour))
	}
	return w
}

func (w *replicated) pod(name string, expiresAfter time.Duration) {
	w.add("Pod", name, expiresAfter).Controller = w.controller
	w.setReady(name, false, time.Time{})
}

func (w *replicated) setReady(name string, ready bool, since time.Time) {
	pod := w.objects[name]
	pod.Detail = &pb.Object_Pod{Pod: &pb.Pod{Ready: ready}}
	pod.ReadySince = nil
	if ready {
		pod.ReadySince = timestamppb.New(since)
	}
	w.Put(pod)
}

// replace adds a pod that is ready at once, and does not expire.
func (w *replicated) replace(name string) {
	w.pod(name, 1000*time.Hour)
	w.setReady(name, true, w.ClusterTime())
}

func TestEachPodGoesOnceTheLastOnesReplacementIsAvailable(t *testing.T) {
	for name, c := range map[string]struct {
		kind     string
		minReady int32
		skew     time.Duration
		// wait is how long after a replacement is ready the next pod goes.
		wait time.Duration
	}{
		"a Deployment":                    {kind: "Deployment"},
		"a StatefulSet with minReady":     {kind: "StatefulSet", minReady: 30, wait: 31 * time.Second},
		"the same with a clock ahead":     {kind: "StatefulSet", minReady: 30, wait: 31 * time.Second, skew: time.Hour},
		"the same with a clock behind":    {kind: "StatefulSet", minReady: 30, wait: 31 * time.Second, skew: -time.Minute},
		"an owner that Sexton cannot see": {kind: "Pool"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newReplicated(t, c.kind, c.minReady)
			w.Jump(c.skew)
			w.Expect("delete p0")
			for _, next := range []string{"p1", "p2"} {
				w.work()
				w.Expect()
				w.pod("for-"+next, 1000*time.Hour)
				w.Pass(time.Hour)
				w.FailoverReading(jobtest.Compacted(w.Log()))
				w.Expect()
				w.setReady("for-"+next, true, w.ClusterTime())
				if c.wait > 0 {
					w.expectAfter(c.wait, "delete "+next)
				}
				w.Expect("delete " + next)
			}
		})
	}
}

func TestOnlyAnOwnerWithoutANumberOfReplicasIsNotWaitedForForEver(t *testing.T) {
	w := newReplicated(t, "Pool", 0)
	w.work()
	w.expectAfter(10*time.Second, "delete p1")

	w = newReplicated(t, "Deployment", 0)
	w.work()
	w.Pass(time.Hour)
	w.Expect()
}

func TestThePodsOfARolloutsPreviewDoNotMakeUpForAMissingOne(t *testing.T) {
	w := &replicated{expiring: newExpiring(t, "")}
	detail := &pb.Object_Workload{Workload: &pb.Workload{Replicas: 2}}
	rollout := w.Object("argoproj.io/v1alpha1", "Rollout", "a", "owner")
	rollout.Detail = detail
	w.Put(rollout)
	addRevision := func(name string) {
		set := w.Object("apps/v1", "ReplicaSet", "a", name)
		set.Controller, set.Detail, w.controller = rollout.GetRef(), detail, set.GetRef()
		w.Put(set)
	}
	addRevision("preview")
	w.replace("new0")
	w.replace("new1")
	addRevision("active")
	for _, name := range []string{"p0", "p1"} {
		w.pod(name, -time.Hour)
		w.setReady(name, true, w.Now.Add(-time.Hour))
	}
	w.Expect("delete p0")
	w.work()
	w.Pass(time.Hour)
	w.Expect()
	w.replace("for-p0")
	w.Expect("delete p1")
}

func TestAPodThatIsNotReadyGoesFirst(t *testing.T) {
	w := newReplicated(t, "Deployment", 0)
	w.Expect("delete p0")
	before := w.Stored()
	w.pod("new", -time.Hour)
	w.Expect("delete new")
	withdrawn := false
	for _, record := range w.Log()[before:] { // The planner can die after any of these.
		decided, isCase := record.(*pb.Case)
		if !isCase {
			continue
		}
		switch {
		case decided.GetSubject().GetName() == "p0":
			withdrawn = len(decided.GetCommands()) == 0
		case len(decided.GetCommands()) > 0 && !withdrawn:
			t.Fatal("the next eviction is stored before the last is withdrawn")
		}
	}
}

func TestTwoRulesShareAnOwnersTurn(t *testing.T) {
	w := newReplicated(t, "Deployment", 0)
	rule := reap.Compile(w.Rule(reap.RuleKind, "old", `{namespaces: [a], selector: {matchLabels: {app: x}}, grace: 0s,
		kinds: [{apiVersion: v1, kind: Pod}], instance: {key: id, current: {value: new}}}`))
	pod := w.objects["p2"]
	pod.Annotations = nil
	pod.Labels = map[string]string{"app": "x"}
	pod.Fields = map[string]*pb.Field{rule.Stamp.Key: {Text: "old"}}
	w.Put(pod)
	for _, name := range []string{"p2", "p0", "p1"} {
		w.Expect("delete " + name)
		w.work()
		w.Expect()
		w.replace("for-" + name)
	}
}

func TestADeadLetterGivesUpItsTurnAndWaitsForAnotherOnceItIsRetried(t *testing.T) {
	w := newReplicated(t, "Deployment", 0)
	dead := w.Commands()[0]
	w.Answer(dead, ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Expect("delete p1")
	w.work()
	w.replace("for-p1")
	w.Expect("delete p2")
	w.Answer(dead, ledger.Failed, pb.Outcome_RESOLUTION_RETRY)
	w.Expect("delete p2")
	w.work()
	w.replace("for-p2")
	w.Expect("delete p0")
}

func TestAnEvictionWhoseObjectionIsOverriddenWaitsForItsTurn(t *testing.T) {
	w := newReplicated(t, "Deployment", 0)
	objected := w.Commands()[0]
	entry := ledger.ForCommand(objected, ledger.Say(ledger.Held, ledger.Protected, "a harm"))
	entry.Id = "objection"
	w.Apply(&pb.Outcome{Id: objected.GetId(), Cluster: w.Name, CaseKey: objected.GetCaseKey(), Entry: entry, Objection: "harm"})
	w.Expect("delete p0", "delete p1")
	w.approve("objection")
	w.Expect("delete p1")
	w.work()
	w.replace("for-p1")
	w.Expect("delete p0")
	if waives := w.Commands()[0].GetRemoval().GetWaives(); waives != "harm" {
		t.Errorf("the command waives %q", waives)
	}
}

// addRefreshedSet adds a StatefulSet whose refreshes need an approval. Its pod "pod" runs imageID, and expires in an hour.
// Its pod "stale" runs no image that is pushed later, and never expires.
func (w *expiring) addRefreshedSet(pullPolicy, imageID string) {
	containers := func(imageID string) []*pb.Container {
		return []*pb.Container{{Name: "app", Image: podImage, Tag: podImage, PullPolicy: pullPolicy, ImageId: imageID}}
	}
	w.Rule(refresh.RuleKind, "images", "{mode: Approve}")
	set := w.Object("apps/v1", "StatefulSet", "a", "set")
	set.Detail = &pb.Object_Workload{Workload: &pb.Workload{Replicas: 2, Containers: containers("")}}
	w.Put(set)
	for name, imageID := range map[string]string{"pod": imageID, "stale": ""} {
		pod := w.add("Pod", name, time.Hour)
		pod.Controller = set.GetRef()
		pod.Detail = &pb.Object_Pod{Pod: &pb.Pod{Ready: true, Containers: containers(imageID)}}
		if name == "stale" {
			delete(pod.Annotations, annotation.Expires)
		}
		w.Put(pod)
	}
}

func TestAnExpiryThatWouldPullAHeldImageIsHeld(t *testing.T) {
	const digest = "sha256:2"
	for name, c := range map[string]struct {
		pullPolicy, imageID string
		reject, held        bool
	}{
		"it is unapproved":        {pullPolicy: "Always", held: true},
		"it is rejected":          {pullPolicy: "Always", reject: true, held: true},
		"the node keeps its copy": {pullPolicy: "IfNotPresent"},
		"the pod runs it already": {pullPolicy: "Always", imageID: "example.com/app@" + digest},
	} {
		t.Run(name, func(t *testing.T) {
			w := newExpiring(t, "")
			w.addRefreshedSet(c.pullPolicy, c.imageID)
			w.Pass(time.Minute)
			w.Apply(pushes.Accept(nil, pushes.Delivery{Push: &pb.Push{Id: "push", Image: podImage, Digest: digest}}, w.Now).Tag)
			w.Pass(time.Minute)
			w.ExpectShown("pod Expiring", "set AwaitingApproval")
			if c.reject {
				w.reject(w.ids("set")...)
			}
			w.Pass(time.Hour)
			if c.held {
				w.Expect()
				covered := w.Decide(answers.Request{Approve: true, Rule: expiryKey})
				if len(covered) != 1 || covered[0].Shown.GetReason() != ledger.WouldPullHeldImage {
					t.Fatalf("the rule holds %v", covered)
				}
			}
			w.Expect("delete pod")
		})
	}
}
