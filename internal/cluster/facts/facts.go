// Package facts reduces Kubernetes objects to the facts that policies read. Environments, contents and annotations that
// Sexton does not read never leave it.
package facts

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// Kubernetes allows objects that no NATS message can hold, and one of them must not stop the watcher.
	maxFact       = 256 << 10
	maxContainers = 100
	maxFinalizers = 100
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
	var fact *pb.Object
	switch o := object.(type) {
	case *corev1.Namespace:
		fact = namespace(o)
	case *corev1.Pod:
		fact = pod(o)
	case *appsv1.Deployment:
		fact = workload(kinds.Deployment, o, &o.Spec.Template, o.Spec.Selector, &pb.Workload{
			Replicas: replicas(o.Spec.Replicas), ObservedGeneration: o.Status.ObservedGeneration, Paused: o.Spec.Paused,
			MinReadySeconds: o.Spec.MinReadySeconds,
		})
	case *appsv1.StatefulSet:
		fact = statefulSet(o)
	case *appsv1.DaemonSet:
		fact = workload(kinds.DaemonSet, o, &o.Spec.Template, o.Spec.Selector, &pb.Workload{
			Replicas: o.Status.DesiredNumberScheduled, ObservedGeneration: o.Status.ObservedGeneration,
			OnDelete: o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType, MinReadySeconds: o.Spec.MinReadySeconds,
		})
	case *appsv1.ReplicaSet:
		fact = replicaSet(o)
	case *unstructured.Unstructured:
		if fact = metadata(l.Kind.APIVersion, l.Kind.Name, o); rules.IsRule(fact.GetRef()) {
			spec, err := json.Marshal(o.Object["spec"])
			if err != nil {
				return nil, err
			}
			fact.Labels, fact.Generation = nil, o.GetGeneration()
			fact.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(spec), Problem: jobs.RuleKinds.Find(l.Kind.Name).AppliedProblem(o)}}
		} else if l.Hasher != nil {
			fact.Contents = l.Hasher.contents(o)
		} else if l.Templates && HasUnwatchedTemplate(l.Kind) {
			fact.Detail = &pb.Object_Workload{Workload: templateMarks(l.Kind, o)}
		}
	default:
		return nil, fmt.Errorf("the API server sent an unexpected %T", object)
	}
	fact.Cluster = l.Cluster
	if err := l.readFields(fact, object); err != nil {
		return nil, err
	}
	if proto.Size(fact) > maxFact || len(fact.GetPod().GetContainers())+len(fact.GetWorkload().GetContainers()) > maxContainers {
		shrink(fact)
	}
	return fact, nil
}

// shrink drops what can be large. What Sexton cannot see whole it leaves alone, and a rule that it cannot read holds all.
func shrink(fact *pb.Object) {
	isCompat := func(key, _ string) bool { return compat.ToolOf(key) != "" }
	if fact.Labels = nil; fact.Annotations == nil {
		fact.Annotations = map[string]string{}
	}
	maps.DeleteFunc(fact.Annotations, isCompat)
	fact.Annotations[annotation.Protect] = annotation.TooLarge
	fact.Finalizers = fact.Finalizers[:min(len(fact.Finalizers), maxFinalizers)]
	for key := range fact.Fields {
		fact.Fields[key] = &pb.Field{Problem: "the object is larger than Sexton reads"}
	}
	switch detail := fact.GetDetail().(type) {
	case *pb.Object_Pod:
		detail.Pod.Sources, detail.Pod.Containers = nil, detail.Pod.Containers[:min(len(detail.Pod.Containers), maxContainers)]
	case *pb.Object_Workload:
		spec := detail.Workload
		maps.DeleteFunc(spec.TemplateAnnotations, isCompat)
		spec.Sources = nil
		spec.TemplateLabels, spec.Selector, spec.Containers = nil, "", spec.Containers[:min(len(spec.Containers), maxContainers)]
	case *pb.Object_Rule:
		detail.Rule.SpecJson = ""
	}
}

func metadata(apiVersion, kind string, o metav1.Object) *pb.Object {
	fact := &pb.Object{
		Ref:             &pb.Ref{ApiVersion: apiVersion, Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName(), Uid: string(o.GetUID())},
		ResourceVersion: o.GetResourceVersion(),
		Created:         timestamppb.New(o.GetCreationTimestamp().Time),
		Deleting:        o.GetDeletionTimestamp() != nil,
		Labels:          o.GetLabels(),
		Annotations:     annotations(annotation.Marks{Annotations: o.GetAnnotations(), Labels: o.GetLabels()}),
		Finalizers:      o.GetFinalizers(),
		Orphaning:       IsOrphaning(o),
		Gitops:          gitOpsTool(apiVersion, kind, o),
	}
	if due := o.GetDeletionTimestamp(); due != nil {
		fact.Deleted = timestamppb.New(due.Add(-time.Duration(ptr.Deref(o.GetDeletionGracePeriodSeconds(), 0)) * time.Second))
	}
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		fact.Controller = &pb.Ref{ApiVersion: owner.APIVersion, Kind: owner.Kind, Namespace: o.GetNamespace(), Name: owner.Name, Uid: string(owner.UID)}
	}
	noteOwners(fact, o)
	return fact
}

// maxCondition cuts the message of a Namespace's condition, which may list every kind that the cluster has.
const maxCondition = 500

func namespace(o *corev1.Namespace) *pb.Object {
	fact := metadata("v1", kinds.Namespace, o)
	for _, condition := range o.Status.Conditions {
		if fact.GetDeleting() && condition.Status == corev1.ConditionTrue {
			fact.Remaining = append(fact.Remaining, fmt.Sprintf("%.*s", maxCondition, condition.Message))
		}
	}
	return fact
}

// IsOrphaning reports whether an object is being deleted with the wish, not yet met, to keep its dependents.
func IsOrphaning(o metav1.Object) bool {
	return o.GetDeletionTimestamp() != nil && slices.Contains(o.GetFinalizers(), metav1.FinalizerOrphanDependents)
}
