// Package kinds names Kubernetes kinds, and those that Sexton knows by heart.
package kinds

import (
	"slices"
	"strings"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The kinds.
const (
	Namespace   = "Namespace"
	Pod         = "Pod"
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
	ReplicaSet  = "ReplicaSet"
	Secret      = "Secret"
)

// AppsVersion is the API version of the workload kinds.
const AppsVersion = "apps/v1"

// SextonGroup is the API group of Sexton's rules.
const SextonGroup = "sexton.dev"

// BuiltIn lists the kinds that are always watched, apart from rules.
var BuiltIn = []string{Namespace, Deployment, StatefulSet, DaemonSet, ReplicaSet, Pod}

// Kind is a kind at one version of its API group.
type Kind struct {
	APIVersion, Name string
}

// Of returns the kind of the object that ref names.
func Of(ref *pb.Ref) Kind { return Kind{APIVersion: ref.GetApiVersion(), Name: ref.GetKind()} }

// Group returns the API group, which is empty for the core group.
func (k Kind) Group() string { return k.APIVersion[:max(0, strings.IndexByte(k.APIVersion, '/'))] }

// Key identifies the kind at any version. A custom resource that is called Pod or Namespace gets a key of its own.
func (k Kind) Key() string {
	plainGroup := ""
	if slices.Contains([]string{Deployment, StatefulSet, DaemonSet, ReplicaSet}, k.Name) {
		plainGroup = "apps"
	} else if strings.HasSuffix(k.Name, "Rule") {
		plainGroup = SextonGroup
	}
	if k.Group() == plainGroup {
		return k.Name
	}
	return k.Name + "." + k.Group()
}

func (k Kind) String() string { return k.APIVersion + " " + k.Name }

// KeyOf returns the key of the kind that ref names.
func KeyOf(ref *pb.Ref) string { return Of(ref).Key() }

// Home returns the namespace that an object is inside, or "" for none. A Namespace is inside itself.
func Home(ref *pb.Ref) string {
	if KeyOf(ref) == Namespace {
		return ref.GetName()
	}
	return ref.GetNamespace()
}

// Source names a ConfigMap or a Secret as facts do. No image can have such a name.
func Source(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

// SplitSource is the inverse of Source.
func SplitSource(source string) (kind, namespace, name string) {
	kind, rest, _ := strings.Cut(source, " ")
	namespace, name, _ = strings.Cut(rest, "/")
	return kind, namespace, name
}

// AnySource stands for all the ConfigMaps and Secrets of a namespace.
func AnySource(namespace string) string { return Source("*", namespace, "*") }

// IsPod reports whether ref names a pod, and not a custom resource that is also called Pod.
func IsPod(ref *pb.Ref) bool { return ref.GetKind() == Pod && ref.GetApiVersion() == "v1" }

// RunsContainers reports whether ref names a pod or a built-in workload.
func RunsContainers(ref *pb.Ref) bool { return IsPod(ref) || Workload(ref) != "" }

// Workload returns the kind of a built-in workload, or "" for anything else, such as a custom resource that is also
// called StatefulSet.
func Workload(ref *pb.Ref) string {
	switch kind := ref.GetKind(); kind {
	case Deployment, StatefulSet, DaemonSet, ReplicaSet:
		if ref.GetApiVersion() == AppsVersion {
			return kind
		}
	}
	return ""
}

// Kinds that are watched only while a rule reads from them.
var (
	ConfigMap = Kind{APIVersion: "v1", Name: "ConfigMap"}
	Lease     = Kind{APIVersion: "coordination.k8s.io/v1", Name: "Lease"}
)

// Known returns one of the BuiltIn kinds.
func Known(name string) Kind {
	if name == Pod || name == Namespace {
		return Kind{APIVersion: "v1", Name: name}
	}
	return Kind{APIVersion: AppsVersion, Name: name}
}
