package deletion_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const expiryKey = expiry.RuleKind + "/ttl"

// expiring is a cluster with one ExpiryRule for ConfigMaps and pods, on which the shared parts of deletes are tested.
type expiring struct {
	*jobtest.Cluster
	t    *testing.T
	rule *pb.Object
	// objects holds those that exist, by name.
	objects map[string]*pb.Object
}

func expirySpec(fields string) string {
	return "{kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Pod}], " + fields + "}"
}

func newExpiring(t *testing.T, fields string) *expiring {
	t.Helper()
	w := &expiring{Cluster: jobtest.New(t), t: t, objects: map[string]*pb.Object{}}
	w.rule = w.Rule(expiry.RuleKind, "ttl", expirySpec(fields))
	return w
}

func (w *expiring) edit(fields string) { w.Edit(w.rule, expirySpec(fields)) }

// add publishes an object that expires so long after the present time on the cluster's clock.
func (w *expiring) add(kind, name string, after time.Duration) *pb.Object {
	object := w.Object("v1", kind, "a", name)
	object.Annotations = map[string]string{annotation.Expires: w.ClusterTime().Add(after).Format(time.RFC3339)}
	w.objects[name] = object
	w.Put(object)
	return object
}

// overdue adds ConfigMaps whose time is up.
func (w *expiring) overdue(names ...string) {
	for _, name := range names {
		w.add("ConfigMap", name, -24*time.Hour)
	}
}

func (w *expiring) remove(names ...string) {
	for _, name := range names {
		w.Remove(w.objects[name])
		delete(w.objects, name)
	}
}

// work carries out every command.
func (w *expiring) work() {
	for _, command := range w.Commands() {
		w.remove(command.GetTarget().GetName())
		w.Finish(command)
	}
}

// recreate deletes the rule and applies it anew. The watcher drops its ConfigMaps in between.
func (w *expiring) recreate(fields string) {
	w.Remove(w.rule)
	w.Settle()
	w.Kind("ConfigMap", func(state *pb.KindState) { state.Synced = nil })
	for _, object := range w.objects {
		w.Remove(object)
	}
	w.Pass(10 * time.Second)
	w.Failover()
	w.rule = w.Rule(expiry.RuleKind, "ttl", expirySpec(fields))
	w.Settle()
	for _, object := range w.objects {
		w.Put(object)
	}
	w.Kind("ConfigMap", func(state *pb.KindState) { state.Synced = timestamppb.New(w.Now) })
}

// ids returns those under which the stored cases show these objects.
func (w *expiring) ids(names ...string) (ids []string) {
	for _, question := range w.Questions() {
		if slices.Contains(names, question.Shown.GetTarget().GetName()) {
			ids = append(ids, question.Shown.GetId())
		}
	}
	return ids
}

func (w *expiring) approve(ids ...string) { w.Decide(answers.Request{Approve: true, IDs: ids}) }

func (w *expiring) reject(ids ...string) { w.Decide(answers.Request{IDs: ids}) }
