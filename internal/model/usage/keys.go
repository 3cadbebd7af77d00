package usage

import (
	"iter"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A fact lists its references as keys, by which the view indexes it. Each has the form "KIND NAMESPACE/NAME". The keys are
// stored, and so never change.

// These take the place of the kind in a key that names no single object.
const (
	anyKind      = "*"
	labelsKind   = "labels"
	workloadKind = "workloads"
	groupKind    = "group"
)

// Key names one object. The kind goes by its key.
func Key(kind, namespace, name string) string { return kinds.Source(kind, namespace, name) }

// KeysOf returns each key that is a reference to an object.
func KeysOf(ref *pb.Ref) []string {
	kind, namespace, name := kinds.KeyOf(ref), ref.GetNamespace(), ref.GetName()
	keys := []string{Key(kind, namespace, name), UnknownKey(kinds.Home(ref)), UnknownKey("")}
	if stem := strings.TrimRight(name, "0123456789"); kind == kinds.Claim && stem != name && strings.HasSuffix(stem, "-") {
		keys = append(keys, ClaimsKey(namespace, strings.TrimSuffix(stem, "-")))
	}
	return keys
}

// ClaimsKey names the claims that are called STEM-ORDINAL, as those of a claim template are.
func ClaimsKey(namespace, stem string) string { return Key(kinds.Claim, namespace, stem+"-*") }

// UnknownKey stands for references that could not be read, and so may be to anything in a namespace, or with "" in any.
func UnknownKey(namespace string) string { return Key(anyKind, namespace, "*") }

// IsUnknown reports whether a key is an UnknownKey.
func IsUnknown(key string) bool { return strings.HasPrefix(key, anyKind+" ") }

// LabelsKey stands for the labels of a pod or a template, and so refers to each Service that selects them.
func LabelsKey(namespace string, set labels.Set) string {
	return Key(labelsKind, namespace, set.String())
}

// SplitLabelsKey is the inverse of LabelsKey. The set is nil for any other key.
func SplitLabelsKey(key string) (namespace string, set labels.Set) {
	kind, namespace, text := kinds.SplitSource(key)
	if kind != labelsKind {
		return "", nil
	}
	set = labels.Set{}
	for pair := range strings.SplitSeq(text, ",") {
		label, value, _ := strings.Cut(pair, "=")
		set[label] = value
	}
	return namespace, set
}

// WorkloadsKey is what each workload of a namespace has, unless another workload made it.
func WorkloadsKey(namespace string) string { return Key(workloadKind, namespace, "") }

// SplitWorkloadsKey is the inverse of WorkloadsKey. It returns "" for any other key.
func SplitWorkloadsKey(key string) (namespace string) {
	if kind, namespace, _ := kinds.SplitSource(key); kind == workloadKind {
		return namespace
	}
	return ""
}

// GroupKey is what the objects of one kind and namespace have that share the value of a label, or that lack it.
func GroupKey(member *pb.Object, label string) string {
	ref := member.GetRef()
	return Key(groupKind, ref.GetNamespace(), kinds.KeyOf(ref)+" "+label+"="+member.GetLabels()[label])
}

// References returns the keys in all of a fact's fields. The fact may be nil.
func References(fact *pb.Object) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, field := range fact.GetFields() {
			for _, key := range field.GetReferences() {
				if !yield(key) {
					return
				}
			}
		}
	}
}

// IsSelected reports whether a Service's selector matches the labels in a fact's LabelsKey.
func IsSelected(fact *pb.Object, selector labels.Selector) bool {
	for key := range References(fact) {
		if _, set := SplitLabelsKey(key); set != nil && selector.Matches(set) {
			return true
		}
	}
	return false
}
