// Package slim reduces Kubernetes objects to the facts that policies read. Environments, contents and annotations that
// Sexton does not read never leave it.
package slim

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

	"github.com/sexton-dev/sexton/internal/annotation"
	"github.com/sexton-dev/sexton/internal/compat"
	"github.com/sexton-dev/sexton/internal/fieldpath"
	"github.com/sexton-dev/sexton/internal/imagename"
	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxAnnotation cuts values, which may have 256 KiB. Every value that Sexton understands is shorter.
	maxAnnotation = 300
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
}

// Fact returns the fact of an object. Of a kind that Sexton does not know, it holds metadata and the lens's fields.
func (l Lens) Fact(object runtime.Object) (*pb.Object, error) {
	var fact *pb.Object
	switch o := object.(type) {
	case *corev1.Namespace:
		fact = metadata("v1", kinds.Namespace, o)
	case *corev1.Pod:
		fact = pod(o)
	case *appsv1.Deployment:
		fact = workload(kinds.Deployment, o, &o.Spec.Template, o.Spec.Selector, &pb.Workload{
			Replicas: replicas(o.Spec.Replicas), ObservedGeneration: o.Status.ObservedGeneration, Paused: o.Spec.Paused,
		})
	case *appsv1.StatefulSet:
		fact = statefulSet(o)
	case *appsv1.DaemonSet:
		fact = workload(kinds.DaemonSet, o, &o.Spec.Template, o.Spec.Selector, &pb.Workload{
			Replicas: o.Status.DesiredNumberScheduled, ObservedGeneration: o.Status.ObservedGeneration,
			OnDelete: o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType,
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
			fact.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(spec)}}
		} else if l.Hasher != nil {
			fact.Contents = l.Hasher.contents(o)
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
		Annotations:     annotations(o.GetAnnotations()),
		Finalizers:      o.GetFinalizers(),
		Orphaning:       IsOrphaning(o),
		Gitops:          gitOpsTool(o),
	}
	if due := o.GetDeletionTimestamp(); due != nil {
		fact.Deleted = timestamppb.New(due.Add(-time.Duration(ptr.Deref(o.GetDeletionGracePeriodSeconds(), 0)) * time.Second))
	}
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		fact.Controller = &pb.Ref{ApiVersion: owner.APIVersion, Kind: owner.Kind, Namespace: o.GetNamespace(), Name: owner.Name, Uid: string(owner.UID)}
	}
	return fact
}

// IsOrphaning reports whether an object is being deleted with the wish, not yet met, to keep its dependents.
func IsOrphaning(o metav1.Object) bool {
	return o.GetDeletionTimestamp() != nil && slices.Contains(o.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

func annotations(all map[string]string) map[string]string {
	var kept map[string]string
	for key, value := range all {
		length := maxAnnotation
		if compat.ToolOf(key) != "" {
			length = compat.MaxValue
		} else if !slices.Contains(annotation.Read, key) {
			continue
		}
		if kept == nil {
			kept = map[string]string{}
		}
		kept[key] = fmt.Sprintf("%.*s", length, value) // counts characters, so the text stays valid UTF-8
	}
	return kept
}

func pod(o *corev1.Pod) *pb.Object {
	_, mirror := o.Annotations[corev1.MirrorPodAnnotationKey]
	detail := &pb.Pod{
		Containers:       containers(&o.Spec),
		Finished:         o.Status.Phase == corev1.PodSucceeded || o.Status.Phase == corev1.PodFailed,
		Mirror:           mirror,
		RunsToCompletion: o.Spec.RestartPolicy == corev1.RestartPolicyNever || o.Spec.RestartPolicy == corev1.RestartPolicyOnFailure,
	}
	for _, condition := range o.Status.Conditions {
		if condition.Type == corev1.PodReady {
			detail.Ready = condition.Status == corev1.ConditionTrue
			// A kubelet's first report is not ready, and is dated when it takes the pod on.
			if started := o.Status.StartTime; !detail.Ready && started != nil && condition.LastTransitionTime.After(started.Add(time.Second)) {
				detail.LostReadiness = timestamppb.New(condition.LastTransitionTime.Time)
			}
		}
	}
	pins := annotation.ParsePins(o.Annotations[annotation.Pinned])
	for _, container := range detail.Containers {
		// By the digest alone, since admission may have moved the pod's image to a mirror.
		container.PinnedBySexton = container.Digest != "" && container.Digest == imagename.RunningDigest(pins[container.Name].Pin)
		statuses := o.Status.ContainerStatuses
		if container.Init {
			statuses = o.Status.InitContainerStatuses
		}
		for _, status := range statuses {
			if status.Name == container.Name {
				container.ImageId = status.ImageID
			}
		}
	}
	fact := metadata("v1", kinds.Pod, o)
	if controller := fact.GetController(); kinds.Workload(controller) == "" {
		detail.Adopted = controller != nil && o.Annotations[annotation.AdoptedBy] == controller.GetUid()
		detail.Sources = sources(o.Namespace, &o.Spec)
	}
	fact.Detail = &pb.Object_Pod{Pod: detail}
	return fact
}

func containers(spec *corev1.PodSpec) []*pb.Container {
	var all []*pb.Container
	add := func(list []corev1.Container, init bool) {
		for i := range list {
			container := &list[i]
			slimmed := &pb.Container{Name: container.Name, PullPolicy: string(container.ImagePullPolicy), Init: init}
			// Kubernetes takes any text as an image. One that does not parse matches no push.
			if name, err := imagename.Parse(container.Image); err == nil {
				slimmed.Image, slimmed.Tag, slimmed.Digest = container.Image, name.Tag, name.Digest
			}
			all = append(all, slimmed)
		}
	}
	add(spec.InitContainers, true)
	add(spec.Containers, false)
	return all
}
