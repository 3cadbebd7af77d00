package reap_test

import (
	"fmt"
	"time"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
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
	t            jobtest.T
	scope        string
	rule, source *pb.Object
	spareNewer   bool
	objects      map[string]*pb.Object // by UID
}

// newWorld has a rule whose current id, "new", is in a ConfigMap.
func newWorld(t jobtest.T, spec string) *world {
	w := &world{Cluster: jobtest.New(t), t: t, scope: scope, objects: map[string]*pb.Object{}}
	w.rule = w.Object(rules.APIVersion, reap.RuleKind, "", "old")
	w.source = w.Object("v1", "ConfigMap", "a", "instance")
	w.edit(spec)
	w.setCurrent("new")
	return w
}

func (w *world) edit(spec string) {
	const current = "{configMapKeyRef: {namespace: a, name: instance, key: id}}"
	w.Edit(w.rule, fmt.Sprintf("{%s, instance: {key: id, spareNewer: %t, current: %s}, %s}", w.scope, w.spareNewer, current, spec))
}

func (w *world) compiled() *reap.Rule { return reap.Compile(w.rule) }

func (w *world) setCurrent(id string) {
	w.source.Fields = map[string]*pb.Field{w.compiled().Current.Key: {Text: id}}
	w.source.FieldsVersion = w.source.GetResourceVersion()
	w.Put(w.source)
}

func (w *world) stamped(kind, name, stamp string) *pb.Object {
	namespace := "a"
	if kind == "Namespace" {
		namespace = ""
	}
	return w.stampedIn(namespace, kind, name, stamp)
}

func (w *world) stampedIn(namespace, kind, name, stamp string) *pb.Object {
	object := w.Object("v1", kind, namespace, name)
	object.Labels = map[string]string{"app": "fn"}
	w.objects[object.GetRef().GetUid()] = object
	w.stamp(object, stamp)
	return object
}

func (w *world) stamp(object *pb.Object, stamp string) {
	object.Fields = map[string]*pb.Field{w.compiled().Stamp.Key: {Text: stamp}}
	object.FieldsVersion = object.GetResourceVersion()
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

// request does what `sexton reap` does.
func (w *world) request(object *pb.Object) {
	rule := w.compiled()
	ref := object.GetRef()
	w.Now = w.Now.Add(time.Second)
	w.Say(pb.Ruling_KIND_REQUESTED, true, &pb.Ruling{
		Cluster:   w.Name,
		Ticket:    policy.RequestTicket(&rule.Common, ref.GetUid()),
		CaseKey:   reap.CaseKey(rule, ref).Proto(),
		Action:    ledger.Delete,
		Target:    ref,
		TargetUid: ref.GetUid(),
	})
}
