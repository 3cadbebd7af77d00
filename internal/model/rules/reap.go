package rules

import (
	"errors"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ReapRule deletes what is stamped with another instance's id than the current one.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=sexton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Key",type=string,JSONPath=`.spec.instance.key`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.counts.matched`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.counts.waiting`
// +kubebuilder:printcolumn:name="On Hold",type=integer,JSONPath=`.status.counts.held`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ReapRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReapSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// ReapSpec says which objects carry a stamp, and which stamp is the current one.
type ReapSpec struct {
	DeletingSpec `json:",inline"`
	// Globs on the namespace's name. System namespaces must be named literally.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Namespaces []Glob `json:"namespaces"`
	// Selects objects by their labels.
	// +kubebuilder:validation:XValidation:rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="must not be empty"
	Selector Selector `json:"selector"`
	// The kinds to reap, in the order in which deletes are issued.
	// +kubebuilder:default={{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}, {apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Service}, {apiVersion: v1, kind: Pod}}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Kinds    []KindRef    `json:"kinds,omitempty"`
	Instance InstanceSpec `json:"instance"`
	// How long the cause must last before the delete.
	// +kubebuilder:default="1m"
	Grace Duration `json:"grace,omitempty"`
}

// InstanceSpec says where the stamps and the current id are.
type InstanceSpec struct {
	// The annotation that holds an object's stamp, or the label if there is no such annotation.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Key     string    `json:"key"`
	Current CurrentID `json:"current"`
	// Keep ids that were first seen after the current one was set, and hold those of unknown order for approval.
	// +kubebuilder:default=false
	SpareNewer bool `json:"spareNewer,omitempty"`
}

// CurrentID says where the id of the live instance comes from.
// +kubebuilder:validation:XValidation:rule="[has(self.value), has(self.configMapKeyRef), has(self.leaseRef)].filter(given, given).size() == 1",message="give exactly one of value, configMapKeyRef and leaseRef"
type CurrentID struct {
	// The id itself.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.trim() != ''",message="must not be empty"
	Value string `json:"value,omitempty"`
	// A key of a ConfigMap.
	ConfigMapKeyRef *KeyRef `json:"configMapKeyRef,omitempty"`
	// A Lease, whose holder is the id.
	LeaseRef *ObjectRef `json:"leaseRef,omitempty"`
}

// ObjectRef names an object in the rule's cluster.
type ObjectRef struct {
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$`
	Name string `json:"name"`
}

// KeyRef names a key of a ConfigMap.
type KeyRef struct {
	ObjectRef `json:",inline"`
	Key       DataKey `json:"key"`
}

// Reap is a compiled ReapRule.
type Reap struct {
	Deleting
	Stamp      fieldpath.Field
	SpareNewer bool
	// Value is the current id, unless that is in the field Current of the object Source.
	Value   string
	Source  *pb.Ref
	Current fieldpath.Field

	selector labels.Selector
}

// IsSource reports whether an object holds the current id.
func (r *Reap) IsSource(ref *pb.Ref) bool {
	return r.Source != nil && ref.GetName() == r.Source.GetName() && ref.GetNamespace() == r.Source.GetNamespace() && kinds.KeyOf(ref) == kinds.KeyOf(r.Source)
}

// Selects reports whether an object is in the rule's scope, its namespace aside. What holds the current id never is.
func (r *Reap) Selects(object *pb.Object) bool {
	return r.Rank(object.GetRef()) >= 0 && r.selector.Matches(labels.Set(object.GetLabels())) && !r.IsSource(object.GetRef())
}

// StampOf returns an object's stamp, or "" if it has none.
func (r *Reap) StampOf(object *pb.Object) string { return object.GetFields()[r.Stamp.Key].GetText() }

// CurrentID returns the current id, given the object that Source names or nil. The error says why there is none.
func (r *Reap) CurrentID(source *pb.Object) (string, error) {
	if r.Source == nil {
		return r.Value, nil
	}
	where := r.Source.GetKind() + " " + r.Source.GetNamespace() + "/" + r.Source.GetName()
	switch field := source.GetFields()[r.Current.Key]; {
	case source == nil:
		return "", errors.New(where + " does not exist")
	case field.GetProblem() != "":
		return "", errors.New(where + ": " + field.GetProblem())
	case field.GetText() == "":
		return "", errors.New(where + " has no id at " + r.Current.Path.String())
	default:
		return field.GetText(), nil
	}
}

// CompileReap compiles the fact of a ReapRule.
func CompileReap(fact *pb.Object) *Reap {
	var (
		spec ReapSpec
		c    compiler
	)
	c.decode(fact, &spec)
	instance := spec.Instance
	rule := &Reap{
		Deleting: c.deleting(fact, spec.DeletingSpec, spec.Namespaces, spec.Grace), selector: c.selector("spec.selector", spec.Selector),
		SpareNewer: instance.SpareNewer, Value: Trim(instance.Current.Value),
		Stamp: fieldpath.NewField(fieldpath.Stamp, "", fieldpath.Of("metadata", "annotations", instance.Key), fieldpath.Only{}),
	}
	c.qualifiedName("spec.instance.key", instance.Key)
	if instance.Key == lastApplied {
		c.fail("spec.instance.key", errors.New("that annotation holds an object's contents, which Sexton does not publish"))
	}
	for _, kind := range spec.Kinds {
		rule.Targets = append(rule.Targets, c.watch("spec.kinds", kind))
		c.need(kind.compile(), rule.Stamp)
	}
	source := func(kind kinds.Kind, at ObjectRef, path ...string) {
		rule.Source = &pb.Ref{ApiVersion: kind.APIVersion, Kind: kind.Name, Namespace: at.Namespace, Name: at.Name}
		rule.Current = c.need(kind, fieldpath.NewField(fieldpath.Text, kind.APIVersion, fieldpath.Of(path...), fieldpath.Only{Namespace: at.Namespace, Name: at.Name}))
	}
	switch current := instance.Current; {
	case current.ConfigMapKeyRef != nil && current.LeaseRef != nil, current.Value != "" && (current.ConfigMapKeyRef != nil || current.LeaseRef != nil):
		c.fail("spec.instance.current", errors.New("give exactly one of value, configMapKeyRef and leaseRef"))
	case current.ConfigMapKeyRef != nil:
		source(kinds.ConfigMap, current.ConfigMapKeyRef.ObjectRef, "data", string(current.ConfigMapKeyRef.Key))
	case current.LeaseRef != nil:
		source(kinds.Lease, *current.LeaseRef, "spec", "holderIdentity")
	case rule.Value == "" || strings.ContainsFunc(rule.Value, unicode.IsControl):
		c.fail("spec.instance.current.value", errors.New("must be one line that is not empty"))
	}
	// The CRD refuses these too, but an edited CRD must not make a rule delete everything.
	if len(spec.Namespaces) == 0 || len(spec.Selector.MatchLabels)+len(spec.Selector.MatchExpressions) == 0 {
		c.fail("spec", errors.New("namespaces and selector must not be empty"))
	}
	c.finish(&rule.Common)
	return rule
}
