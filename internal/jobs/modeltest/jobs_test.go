package modeltest_test

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	group        = "example.com/v1"
	ownFinalizer = "sexton.dev/finalizer"
	replicas     = 3
	// minReady makes a pod available after one tick, since readiness is dated to the second.
	minReady = tick - time.Second
)

// scenario is what one run is about: a few objects of one kind, and the jobs that have a rule for them.
type scenario struct {
	apiVersion, kind string
	// needed is the key of a kind that the rules cannot do without. It is in the hub if inHub is set.
	needed string
	inHub  bool
	// onDemand is set if the objects' facts leave the view with the rule.
	onDemand bool
	jobs     []*job
	setUp    func(*model)
}

var scenarios = map[string]scenario{
	"adoption":  {apiVersion: group, kind: "Thing", needed: "Pool.example.com", onDemand: true, jobs: []*job{adoptionJob}, setUp: addPools},
	"finalizer": {apiVersion: group, kind: "Stack", needed: "Stack.example.com", jobs: []*job{finalizerJob}},
	"anchor": {
		apiVersion: "v1", kind: "ConfigMap", needed: "Release.example.com", inHub: true, onDemand: true,
		jobs: []*job{anchorJob}, setUp: addReleases,
	},
	"reap":   {apiVersion: "v1", kind: "Service", needed: "Service", onDemand: true, jobs: []*job{reapJob("Service")}},
	"expiry": {apiVersion: "v1", kind: "Service", needed: "Service", onDemand: true, jobs: []*job{expiryJob("Service")}},
	"pods":   {apiVersion: "v1", kind: "Pod", needed: "Pod", jobs: []*job{reapJob("Pod"), expiryJob("Pod")}, setUp: addStatefulSet},
	"cleanup by state": {
		apiVersion: "v1", kind: "Service", needed: "Service", onDemand: true, jobs: []*job{stateJob("Service")},
	},
	"cleanup by disuse": {
		apiVersion: "v1", kind: "ConfigMap", needed: kinds.CronJobKind.Key(), onDemand: true, jobs: []*job{disuseJob},
	},
	"cleanup of pods": {
		apiVersion: "v1", kind: "Pod", needed: "Pod", jobs: []*job{stateJob("Pod"), expiryJob("Pod")}, setUp: addStatefulSet,
	},
}

// job is what the manual says of one job. Its rule has the job's name.
type job struct {
	name, ruleKind, spec string
	// deletes is set if its rule has a brake, and a grace or a `for`.
	deletes bool
	// change gives an object one of four states. After the last, a job that deletes has no cause to.
	change func(m *model, o *object, state int)
	// callFor says what the job should do to an object if nothing holds it back.
	callFor func(m *model, r *rule, o *object) call
}

// call is an action that the state of an object calls for. The zero value is none.
type call struct {
	// cause is what an operator is told about it.
	action, cause string
	// due, if set, is when its time comes.
	due time.Time
}

const states = 4

var adoptionJob = &job{
	name: "adoption", ruleKind: adoption.RuleKind,
	spec: "owner: {apiVersion: example.com/v1, kind: Pool}, children: [{apiVersion: example.com/v1, kind: Thing}]",
	change: func(_ *model, o *object, state int) {
		if state == states-1 {
			o.Controller = nil
			return
		}
		o.Labels["pool"] = []string{"pool0", "pool1", ""}[state]
	},
	callFor: func(_ *model, r *rule, o *object) call {
		has, wants := o.GetController().GetName(), o.Labels["pool"]
		switch {
		case r.fact == nil || has == wants:
			return call{}
		case has == "":
			return call{action: ledger.Adopt, cause: wants}
		default:
			return call{action: ledger.Release, cause: has}
		}
	},
}

func addPools(m *model) {
	key := adoption.Compile(m.rules[0].fact).Selector.Key
	for _, name := range []string{"pool0", "pool1"} {
		pool := m.Object(group, "Pool", "a", name)
		pool.Fields = map[string]*pb.Field{key: {Selector: "pool=" + name}}
		m.Put(pool)
	}
}

var finalizerJob = &job{
	name: "finalizer", ruleKind: finalizer.RuleKind,
	spec: "owner: {apiVersion: example.com/v1, kind: Stack}, addFinalizer: true, inventory: {path: .status.objects}",
	change: func(_ *model, o *object, state int) {
		if o.GetDeleting() {
			return
		}
		o.Finalizers = nil
		if state < 2 {
			o.Finalizers = []string{ownFinalizer}
			o.Deleting = true
		}
	},
	callFor: func(_ *model, r *rule, o *object) call {
		has := len(o.GetFinalizers()) > 0
		switch {
		case has && (r.fact == nil || o.GetDeleting() && o.isProtected()):
			return call{action: ledger.Finalize, cause: "the inventory stays"}
		case has && o.GetDeleting():
			return call{action: ledger.Finalize, cause: "the inventory goes"}
		case !has && r.fact != nil:
			return call{action: ledger.AddFinalizer}
		default:
			return call{}
		}
	},
}

var anchorJob = &job{
	name: "anchor", ruleKind: anchor.RuleKind, deletes: true,
	spec: "owner: {cluster: hub, apiVersion: example.com/v1, kind: Release, nameLabel: release}, anchor: {uidKey: uid}",
	change: func(m *model, o *object, state int) {
		name := o.GetRef().GetName()
		o.Labels["release"] = name
		o.setField(m.field, []string{"gone", "gone", "lost", name}[state])
	},
	callFor: func(m *model, _ *rule, o *object) call {
		if uid := o.GetFields()[m.field].GetText(); uid != o.GetRef().GetName() {
			return call{action: ledger.Delete, cause: uid}
		}
		return call{}
	},
}

// addReleases gives each name of an anchor an owner, whose UID is that name too.
func addReleases(m *model) {
	for slot := range slots {
		owner := m.hub.Object(group, "Release", "a", nameOf(slot))
		owner.Ref.Uid = nameOf(slot)
		m.Put(owner)
	}
}

func reapJob(kind string) *job {
	return &job{
		name: "reap", ruleKind: reap.RuleKind, deletes: true,
		spec: "selector: {matchLabels: {app: x}}, instance: {key: id, current: {value: new}}, " +
			"kinds: [{apiVersion: v1, kind: " + kind + "}]",
		change: func(m *model, o *object, state int) {
			o.Labels["app"] = "x"
			o.setField(m.field, []string{"old", "old", "older", "new"}[state])
		},
		callFor: func(m *model, _ *rule, o *object) call {
			if stamp := o.GetFields()[m.field].GetText(); stamp != "new" {
				return call{action: ledger.Delete, cause: stamp}
			}
			return call{}
		},
	}
}

func expiryJob(kind string) *job {
	return &job{
		name: "expiry", ruleKind: expiry.RuleKind, deletes: true, spec: "kinds: [{apiVersion: v1, kind: " + kind + "}]",
		change: func(m *model, o *object, state int) {
			delete(o.Annotations, annotation.Expires)
			if state < states-1 {
				due := m.ClusterTime().Add([]time.Duration{-2 * time.Hour, 0, 3 * tick}[state])
				o.Annotations[annotation.Expires] = due.Format(time.RFC3339)
			}
		},
		callFor: func(_ *model, _ *rule, o *object) call {
			text := o.Annotations[annotation.Expires]
			due, err := time.Parse(time.RFC3339, text)
			if err != nil {
				return call{}
			}
			return call{action: ledger.Delete, cause: text, due: due}
		},
	}
}

func addStatefulSet(m *model) {
	m.owner = m.Object("apps/v1", "StatefulSet", "a", "set")
	m.owner.Detail = &pb.Object_Workload{Workload: &pb.Workload{Replicas: replicas, MinReadySeconds: int32(minReady.Seconds())}}
	m.owner.Annotations = map[string]string{}
	m.Put(m.owner)
}

// object is an object as the cluster has it, whether or not Sexton has its fact.
type object struct {
	*pb.Object
	// harm is what the deleter finds against its delete.
	harm string
	// version counts the changes of its field, or of its user's.
	version int
	// user is the workload that may refer to it.
	user *pb.Object
}

func nameOf(slot int) string { return fmt.Sprint("o", slot) }

func (o *object) isProtected() bool { return o.Annotations[annotation.Protect] == "true" }

func (o *object) setField(key, text string) {
	if o.GetFields()[key].GetText() != text {
		o.version++
		o.Fields = map[string]*pb.Field{key: {Text: text}}
		o.FieldsVersion = fmt.Sprint(o.version)
	}
}

func (o *object) setReady(ready bool, now time.Time) {
	o.Detail = &pb.Object_Pod{Pod: &pb.Pod{Ready: ready}}
	o.ReadySince = nil
	if ready {
		o.ReadySince = timestamppb.New(now)
	}
}
