package kinds

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Workloads is the table of the kinds that make pods from a template. Each is watched, refreshed, explained and checked
// by the doctor. To add a kind, describe it in a file like apps.go, list it here, and run `make generate`, which gives
// the chart's roles access to it.
var Workloads = WorkloadKinds{
	&deployment,
	&statefulSet,
	&daemonSet,
	&replicaSet,
	&cronJob,
	&argoRollout,
}

// WorkloadKind is a row of the table: all that Sexton knows about one kind of workload. Every such kind is namespaced.
type WorkloadKind struct {
	// Kind has the one API version that the row describes.
	Kind
	// Plural is the name of the resource in URLs and in roles.
	Plural string
	// ShortNames are the abbreviations that kubectl takes.
	ShortNames []string
	// Optional is set if a cluster may not serve the kind, as when its CRD is not installed.
	Optional bool
	// Dispensable is set if Sexton's roles may lack the kind. The cluster is ready without it, and only refreshes of the kind
	// wait for it. To the other jobs it is an owner like any other, which workers read before they delete.
	Dispensable bool

	// Template is the path from the object to its pod template.
	Template []string
	// OuterTemplate is the path to a template that holds the pod template, or nil. Marks count on both.
	OuterTemplate []string
	// Read returns the spec of an object, typed or unstructured. Use readAs to make this function.
	Read func(runtime.Object) (WorkloadSpec, error)

	// Between is the kind that the controller makes to own the pods, or nil if the workload owns them itself.
	Between *WorkloadKind
	// Run is the kind that the controller makes for each run, or nil if it keeps pods running. The pods of a run are never
	// replaced, and are not the workload's: the template matters only to the next run.
	Run *Kind
	// PodNameSuffixes is how many parts, each after a dash, a pod's name has beyond the workload's name.
	PodNameSuffixes int
	// MakesClaims is set if the controller makes PersistentVolumeClaims that are named TEMPLATE-WORKLOAD-ORDINAL.
	MakesClaims bool
	// AdoptsBySelector is set if the controller adopts exactly the pods that its selector matches.
	AdoptsBySelector bool

	// Rollout is nil if Sexton never writes the template, because the controller would make nothing of that.
	Rollout *Rollout
}

// WorkloadSpec is what a row reads from an object.
type WorkloadSpec struct {
	Template *corev1.PodTemplateSpec
	// Outer is the metadata of the row's OuterTemplate, or nil.
	Outer *metav1.ObjectMeta
	// Selector only narrows the lists of pods. It may be nil.
	Selector *metav1.LabelSelector
	// Claims holds the templates of the claims that the controller makes, and Service names the one that it governs its
	// pods' host names with.
	Claims  []corev1.PersistentVolumeClaim
	Service string
	// Fact holds what differs between kinds, such as the replicas and the observed generation. Package facts adds what the
	// template and the selector say.
	Fact *pb.Workload
}

// Rollout says how a change of the template is written, and how the controller carries it out.
type Rollout struct {
	// Patch is types.StrategicMergePatchType, or types.MergePatchType for a custom resource, which does not take that.
	Patch types.PatchType
	// IsComplete reports whether the controller has finished.
	IsComplete func(RolloutProgress) bool
	// StallsOnBrokenPod is set if the controller waits for ever for a pod that is not ready, even after the template has
	// been put right.
	StallsOnBrokenPod bool
	// RevisionLabel is set if the controller updates in stages, and says in a pb.ControllerStatus how far it is. The label
	// tells the revision of a pod, and of the owner in between.
	RevisionLabel string
}

// RolloutProgress is how far the replacement of a workload's pods has come.
type RolloutProgress struct {
	// Observed is set once the controller has seen the generation that Sexton wrote, or if Sexton wrote none. One that
	// updates in stages must also have promoted it.
	Observed bool
	// Wanted is how many pods the workload should have.
	Wanted int
	// Old counts the pods that are still to be replaced, and Spared those that are not to be replaced.
	Old, Spared int
	// New counts the replacements, and Available those of them that have been ready for long enough.
	New, Available int
}

// allPodsReplaced is the end of a rollout for a controller that keeps a number of pods running.
func allPodsReplaced(progress RolloutProgress) bool {
	allAvailable := progress.Available == progress.New
	enough := progress.Available+progress.Spared >= progress.Wanted
	return progress.Observed && progress.Old == 0 && allAvailable && enough
}

// readAs makes a row's Read from a function of T. T is the kind's type from k8s.io/api, or else any struct whose JSON
// tags name the fields that are needed.
func readAs[T any](read func(*T) WorkloadSpec) func(runtime.Object) (WorkloadSpec, error) {
	return func(object runtime.Object) (WorkloadSpec, error) {
		typed, err := As[T](object)
		if err != nil {
			return WorkloadSpec{}, err
		}
		return read(typed), nil
	}
}

// As returns an object as the type T. One that arrived as T is not copied.
func As[T any](object runtime.Object) (*T, error) {
	if typed, isTyped := any(object).(*T); isTyped {
		return typed, nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	converted := new(T)
	return converted, runtime.DefaultUnstructuredConverter.FromUnstructured(content, converted)
}

// WorkloadKinds is the table, or some of its rows.
type WorkloadKinds []*WorkloadKind

// Find returns the row of a kind at its exact API version, or nil. A custom resource that is also called StatefulSet has none.
func (all WorkloadKinds) Find(kind Kind) *WorkloadKind {
	for _, row := range all {
		if row.Kind == kind {
			return row
		}
	}
	return nil
}

// WithKey returns the row that has a key, or nil.
func (all WorkloadKinds) WithKey(key string) *WorkloadKind {
	for _, row := range all {
		if strings.HasPrefix(key, row.Name) && row.Key() == key {
			return row
		}
	}
	return nil
}

// Called returns the row that kubectl would take a word for, such as "deploy" or "Deployments.apps", or nil.
func (all WorkloadKinds) Called(word string) *WorkloadKind {
	for _, row := range all {
		name := strings.TrimSuffix(strings.ToLower(word), "."+row.Group())
		if name == strings.ToLower(row.Name) || name == row.Plural || slices.Contains(row.ShortNames, name) {
			return row
		}
	}
	return nil
}

// Rollable returns the rows whose templates Sexton may write.
func (all WorkloadKinds) Rollable() WorkloadKinds {
	return all.where(func(row *WorkloadKind) bool { return row.Rollout != nil })
}

// Essential returns the rows that are not Dispensable.
func (all WorkloadKinds) Essential() WorkloadKinds {
	return all.where(func(row *WorkloadKind) bool { return !row.Dispensable })
}

// Dispensable returns the rows that Sexton can do without.
func (all WorkloadKinds) Dispensable() WorkloadKinds {
	return all.where(func(row *WorkloadKind) bool { return row.Dispensable })
}

// Running returns the rows that make the kind of this key for each run.
func (all WorkloadKinds) Running(key string) WorkloadKinds {
	return all.where(func(row *WorkloadKind) bool { return row.Run != nil && row.Run.Key() == key })
}

// MakingClaims returns the rows whose controllers make PersistentVolumeClaims.
func (all WorkloadKinds) MakingClaims() WorkloadKinds {
	return all.where(func(row *WorkloadKind) bool { return row.MakesClaims })
}

// Above returns the rows that own their pods through the kind of this key.
func (all WorkloadKinds) Above(key string) WorkloadKinds {
	return all.where(func(row *WorkloadKind) bool { return row.Between != nil && row.Between.Key() == key })
}

// PodControllers returns the rows that pods name as their controller.
func (all WorkloadKinds) PodControllers() WorkloadKinds {
	var controllers WorkloadKinds
	for _, row := range all {
		controller := row
		if row.Between != nil {
			controller = row.Between
		}
		if !slices.Contains(controllers, controller) {
			controllers = append(controllers, controller)
		}
	}
	return controllers
}

func (all WorkloadKinds) where(wanted func(*WorkloadKind) bool) WorkloadKinds {
	return slices.DeleteFunc(slices.Clone(all), func(row *WorkloadKind) bool { return !wanted(row) })
}

// Kinds returns the kind of each row.
func (all WorkloadKinds) Kinds() []Kind {
	listed := make([]Kind, len(all))
	for i, row := range all {
		listed[i] = row.Kind
	}
	return listed
}

// Keys returns the key of each row.
func (all WorkloadKinds) Keys() []string {
	keys := make([]string, len(all))
	for i, row := range all {
		keys[i] = row.Key()
	}
	return keys
}

// Names lists the rows for a message: "Deployment, StatefulSet or DaemonSet".
func (all WorkloadKinds) Names() string {
	return all.OneOf(func(row *WorkloadKind) string { return row.Name })
}

// OneOf is Names with another spelling of each row.
func (all WorkloadKinds) OneOf(spell func(*WorkloadKind) string) string {
	var text strings.Builder
	for i, row := range all {
		if i > 0 && i == len(all)-1 {
			text.WriteString(" or ")
		} else if i > 0 {
			text.WriteString(", ")
		}
		text.WriteString(spell(row))
	}
	return text.String()
}
