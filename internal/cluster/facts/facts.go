// Package facts reduces Kubernetes objects to the facts that policies read.
//
// A fact never holds a container's environment, the data of a ConfigMap or a Secret, or an annotation that Sexton does not
// read, unless a rule names that field. An object that is too large or malformed gets a fact that protects it.
package facts

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Lens says how to make facts of the objects of one kind.
type Lens struct {
	Cluster string
	Kind    kinds.Kind
	// Fields lists what rules read from this kind.
	Fields []fieldpath.Field
	// Hasher is set for ConfigMaps and Secrets, if their changes cause reloads.
	Hasher *Hasher
	// Templates is set if the kinds of HasUnwatchedTemplate are read whole, for the marks of their templates.
	Templates bool
}

// Fact returns the fact of an object. Of a kind that Sexton does not know, it holds metadata and the lens's fields.
func (l Lens) Fact(object runtime.Object) (*pb.Object, error) {
	fact, err := l.byKind(object)
	if err != nil {
		return nil, err
	}
	fact.Cluster = l.Cluster
	if err := l.readFields(fact, object); err != nil {
		return nil, err
	}
	if isTooLarge(fact) {
		shrink(fact)
	}
	return fact, nil
}

// byKind returns the metadata of an object, and the detail that Sexton reads of its kind.
func (l Lens) byKind(object runtime.Object) (*pb.Object, error) {
	if row := kinds.Workloads.Find(l.Kind); row != nil {
		return workloadWithOuterMarks(row, object)
	}
	switch object := object.(type) {
	case *corev1.Namespace:
		return namespace(object), nil
	case *corev1.Pod:
		return pod(object), nil
	case *unstructured.Unstructured:
		return l.untyped(object)
	default:
		return nil, unexpected(object)
	}
}

func unexpected(object runtime.Object) error {
	return fmt.Errorf("the API server sent an unexpected %T", object)
}

func (l Lens) untyped(object *unstructured.Unstructured) (*pb.Object, error) {
	fact := metadata(l.Kind, object)
	switch {
	case rules.IsRule(fact.GetRef()):
		spec, err := json.Marshal(object.Object["spec"])
		if err != nil {
			return nil, err
		}
		problem := jobs.RuleKinds.Find(l.Kind.Name).AppliedProblem(object)
		fact.Labels = nil
		fact.Generation = object.GetGeneration()
		fact.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(spec), Problem: problem}}
	case l.Hasher != nil:
		fact.Contents = l.Hasher.contents(object)
	case l.Templates && HasUnwatchedTemplate(l.Kind):
		fact.Detail = &pb.Object_Workload{Workload: templateMarks(l.Kind, object)}
	}
	return fact, nil
}

// metadata returns the part of a fact that objects of every kind have.
func metadata(kind kinds.Kind, o metav1.Object) *pb.Object {
	fact := &pb.Object{
		Ref: &pb.Ref{
			ApiVersion: kind.APIVersion, Kind: kind.Name,
			Namespace: o.GetNamespace(), Name: o.GetName(), Uid: string(o.GetUID()),
		},
		ResourceVersion: o.GetResourceVersion(),
		Created:         timestamppb.New(o.GetCreationTimestamp().Time),
		Deleting:        o.GetDeletionTimestamp() != nil,
		Labels:          o.GetLabels(),
		Annotations:     annotations(annotation.Marks{Annotations: o.GetAnnotations(), Labels: o.GetLabels()}),
		Finalizers:      o.GetFinalizers(),
		Orphaning:       IsOrphaning(o),
		Gitops:          gitOpsTool(kind, o),
	}
	if due := o.GetDeletionTimestamp(); due != nil {
		// The deletion timestamp is the end of the grace period, and the fact has its start.
		grace := time.Duration(ptr.Deref(o.GetDeletionGracePeriodSeconds(), 0)) * time.Second
		fact.Deleted = timestamppb.New(due.Add(-grace))
	}
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		fact.Controller = OwnerRef(*owner, o.GetNamespace())
	}
	noteOwners(fact, o)
	return fact
}

// OwnerRef returns what an owner reference of an object in a namespace names.
func OwnerRef(owner metav1.OwnerReference, namespace string) *pb.Ref {
	return &pb.Ref{ApiVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, Uid: string(owner.UID)}
}

// maxCondition cuts the message of a Namespace's condition, which may list every kind that the cluster has.
const maxCondition = 500

func namespace(o *corev1.Namespace) *pb.Object {
	fact := metadata(kinds.Known(kinds.Namespace), o)
	for _, condition := range o.Status.Conditions {
		if fact.GetDeleting() && condition.Status == corev1.ConditionTrue {
			fact.Remaining = append(fact.Remaining, truncate(condition.Message, maxCondition))
		}
	}
	return fact
}

// LastEdit returns the API server's record of when an object was last edited, apart from its subresources. It has whole
// seconds, and does not show the removal of a field.
func LastEdit(o metav1.Object) time.Time {
	edited := o.GetCreationTimestamp().Time
	for _, fields := range o.GetManagedFields() {
		if fields.Subresource == "" && fields.Time != nil && fields.Time.After(edited) {
			edited = fields.Time.Time
		}
	}
	return edited
}

// IsOrphaning reports whether an object is being deleted with the policy Orphan, and its dependents are not yet released.
func IsOrphaning(o metav1.Object) bool {
	return o.GetDeletionTimestamp() != nil && slices.Contains(o.GetFinalizers(), metav1.FinalizerOrphanDependents)
}
