package cleanup_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/watchspec"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// world has one rule, and objects whose facts are made by the watcher's own code.
type world struct {
	*jobtest.Cluster
	t    jobtest.T
	rule *pb.Object
	// objects holds what a live read would find, by "KIND NAME".
	objects map[string]runtime.Object
	made    int
}

func newWorld(t jobtest.T, kind, spec string) *world {
	w := &world{Cluster: jobtest.New(t), t: t, objects: map[string]runtime.Object{}}
	w.rule = w.Rule(cleanup.RuleKind, "r", ruleSpec(kind, spec))
	return w
}

func ruleSpec(kind, spec string) string {
	return fmt.Sprintf("{mode: Enforce, namespaces: ['*'], irreversible: true, kinds: [{apiVersion: %s, kind: %s}], %s}",
		apiVersionOf(kind), kind, spec)
}

func apiVersionOf(kind string) string {
	switch kind {
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ControllerRevision":
		return "apps/v1"
	case "Job", "CronJob":
		return "batch/v1"
	case "RoleBinding", "ClusterRoleBinding":
		return "rbac.authorization.k8s.io/v1"
	case "Ingress":
		return "networking.k8s.io/v1"
	default:
		return "v1"
	}
}

var typed = map[string]func() runtime.Object{
	"Pod":         func() runtime.Object { return &corev1.Pod{} },
	"Namespace":   func() runtime.Object { return &corev1.Namespace{} },
	"Deployment":  func() runtime.Object { return &appsv1.Deployment{} },
	"StatefulSet": func() runtime.Object { return &appsv1.StatefulSet{} },
	"DaemonSet":   func() runtime.Object { return &appsv1.DaemonSet{} },
	"ReplicaSet":  func() runtime.Object { return &appsv1.ReplicaSet{} },
}

// put creates an object, by default in namespace a, or replaces it. members are those of a YAML mapping.
func (w *world) put(kind, name, members string) *pb.Object {
	w.t.Helper()
	fact := w.factOf(w.store(kind, name, members))
	w.Put(fact)
	return fact
}

// store is put for an object that the watcher has not seen.
func (w *world) store(kind, name, members string) runtime.Object {
	w.t.Helper()
	object := &unstructured.Unstructured{Object: jobtest.Decode(w.t, "{"+members+"}")}
	object.SetAPIVersion(apiVersionOf(kind))
	object.SetKind(kind)
	object.SetName(name)
	if object.GetNamespace() == "" && kind != "Namespace" && kind != "ClusterRoleBinding" {
		object.SetNamespace("a")
	}
	w.made++
	object.SetUID(types.UID(fmt.Sprint("object-", w.made)))
	object.SetCreationTimestamp(metav1.NewTime(time.Unix(int64(w.made), 0)))
	if former, exists := w.objects[kind+" "+name].(metav1.Object); exists {
		object.SetUID(former.GetUID())
		object.SetCreationTimestamp(former.GetCreationTimestamp())
	}
	var stored runtime.Object = object
	if newTyped := typed[kind]; newTyped != nil {
		stored = newTyped()
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, stored, true); err != nil {
			w.t.Fatalf("%s: %v", members, err)
		}
	}
	w.objects[kind+" "+name] = stored
	return stored
}

func kindOf(object runtime.Object) kinds.Kind {
	kind := object.GetObjectKind().GroupVersionKind().Kind
	return kinds.Kind{APIVersion: apiVersionOf(kind), Name: kind}
}

func (w *world) compiled() *cleanup.Rule {
	set := jobs.All.NewRuleSet()
	set.Put(w.rule)
	return cleanup.RulesIn(set)[0]
}

func (w *world) factOf(object runtime.Object) *pb.Object {
	set := jobs.All.NewRuleSet()
	set.Put(w.rule)
	return w.read(object, watchspec.For(w.Name, set.All(), nil)[kindOf(object).Key()].Fields)
}

func (w *world) read(object runtime.Object, fields []fieldpath.Field) *pb.Object {
	fact, err := facts.Lens{Cluster: w.Name, Kind: kindOf(object), Fields: fields}.Fact(object)
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	return fact
}

// remove deletes an object, if it exists.
func (w *world) remove(kind, name string) {
	if object := w.objects[kind+" "+name]; object != nil {
		w.Remove(w.factOf(object))
		delete(w.objects, kind+" "+name)
	}
}

// flicker publishes the removal of an object that no planner has seen, and whose references ended just now.
func (w *world) flicker(keys ...string) {
	removal := &pb.Removed{Cluster: w.Name, Record: &pb.Removed_Object{Object: &pb.Ref{Uid: "unseen"}}}
	removal.Ended = map[string]*timestamppb.Timestamp{}
	for _, key := range keys {
		removal.Ended[key] = timestamppb.New(w.Now)
	}
	w.Apply(removal)
}

// why returns all that `sexton why` says of an object.
func (w *world) why(object *pb.Object) (text string) {
	answer := simulate.Explain(jobs.All, w.View(), object.GetRef())
	for _, entry := range answer.GetNow() {
		if entry.GetAction() == "delete" {
			text += fmt.Sprintln(entry.GetResult(), entry.GetReason(), entry.GetMessage())
		}
	}
	return text + fmt.Sprint(answer.GetNotes())
}

// isBorneOut reports whether the deleter would carry out a command, by the objects as they are now.
func (w *world) isBorneOut(command *pb.Command) bool {
	target, rule := command.GetTarget(), w.compiled()
	check := deletion.Recheck{Order: command.GetRemoval(), Reader: liveReader{world: w}}
	check.Surroundings = policy.SurroundingsIn(w.View(), kinds.Home(target))
	check.IsMentioned = func(other *pb.Ref) bool { return other.GetName() == "mentioned" }
	read := w.read(w.objects[target.GetKind()+" "+target.GetName()], rule.FieldsOf(target))
	assessment, err := rule.Reassess(context.Background(), check, read)
	return err == nil && assessment.CallsForDelete() && assessment.Basis == command.GetRemoval().GetBasis()
}

// liveReader has the methods of a deletion.Reader that the job calls.
type liveReader struct {
	deletion.Reader
	world *world
}

func (r liveReader) Now() time.Time { return r.world.Now }

func (r liveReader) List(_ context.Context, kind kinds.Kind, namespace string, fields ...fieldpath.Field) (listed []*pb.Object, _ error) {
	for _, object := range slices.Collect(maps.Values(r.world.objects)) {
		if kindOf(object) == kind && (namespace == "" || object.(metav1.Object).GetNamespace() == namespace) {
			listed = append(listed, r.world.read(object.DeepCopyObject(), fields))
		}
	}
	return listed, nil
}
