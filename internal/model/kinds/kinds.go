// Package kinds names Kubernetes kinds, and holds the table of workload kinds.
//
// A kind's key is the same at every API version, and differs between API groups. Keys are stored, and so never change.
// All that differs between one kind of workload and another is in its row of Workloads.
package kinds

import (
	"slices"
	"strings"
)

// SextonGroup is the API group of Sexton's rules.
const SextonGroup = "sexton.dev"

// The keys of the kinds that Sexton treats specially, other than those in Workloads.
const (
	Namespace             = "Namespace"
	Pod                   = "Pod"
	Secret                = "Secret"
	Claim                 = "PersistentVolumeClaim"
	Volume                = "PersistentVolume"
	Service               = "Service"
	ServiceAccount        = "ServiceAccount"
	Endpoints             = "Endpoints"
	EndpointSlice         = "EndpointSlice.discovery.k8s.io"
	ControllerRevision    = "ControllerRevision.apps"
	ReplicationController = "ReplicationController"
	Job                   = "Job.batch"
	CRD                   = "CustomResourceDefinition.apiextensions.k8s.io"
)

// The kinds that Sexton reads on occasion, each at the version to ask for.
var (
	ClaimKind    = Kind{APIVersion: "v1", Name: "PersistentVolumeClaim"}
	VolumeKind   = Kind{APIVersion: "v1", Name: "PersistentVolume"}
	ServiceKind  = Kind{APIVersion: "v1", Name: "Service"}
	JobKind      = Kind{APIVersion: "batch/v1", Name: "Job"}
	CronJobKind  = Kind{APIVersion: "batch/v1", Name: "CronJob"}
	SecretKind   = Kind{APIVersion: "v1", Name: "Secret"}
	RevisionKind = Kind{APIVersion: AppsVersion, Name: "ControllerRevision"}
	ConfigMap    = Kind{APIVersion: "v1", Name: "ConfigMap"}
	Lease        = Kind{APIVersion: "coordination.k8s.io/v1", Name: "Lease"}
)

// MadeByOperators lists the workload kinds that a custom resource commonly owns.
var MadeByOperators = []Kind{deployment.Kind, statefulSet.Kind}

// BuiltIn lists the keys of the kinds without which a cluster is not ready, apart from rules.
var BuiltIn = slices.Concat([]string{Namespace}, Workloads.Essential().Keys(), []string{Pod})

// Kind is a kind at one version of its API group.
type Kind struct {
	APIVersion, Name string
}

// Known returns the kind that has one of the keys in BuiltIn or Workloads. For any other key it returns a kind without an
// API version, which no cluster serves.
func Known(key string) Kind {
	if key == Pod || key == Namespace {
		return Kind{APIVersion: "v1", Name: key}
	}
	if row := Workloads.WithKey(key); row != nil {
		return row.Kind
	}
	return Kind{Name: key}
}

// Group returns the API group, which is empty for the core group.
func (k Kind) Group() string { return k.APIVersion[:max(0, strings.IndexByte(k.APIVersion, '/'))] }

// Key identifies the kind at any version. It is NAME.GROUP, or the name alone if the kind is in the group that is implied
// for that name. So a custom resource that is called Pod or Namespace gets a key of its own.
func (k Kind) Key() string {
	if k.Group() == impliedGroup(k.Name) {
		return k.Name
	}
	return k.Name + "." + k.Group()
}

// impliedGroup does not ask Workloads, because a new row must not change the key under which its objects are already stored.
func impliedGroup(name string) string {
	switch {
	case name == Deployment || name == StatefulSet || name == DaemonSet || name == ReplicaSet:
		return "apps"
	case strings.HasSuffix(name, "Rule"):
		return SextonGroup
	default:
		return ""
	}
}

func (k Kind) String() string { return k.APIVersion + " " + k.Name }

// otherTemplates says, by key, where some kinds outside Workloads have templates.
var otherTemplates = map[string][][]string{
	Job:                   {{"spec", "template"}},
	ReplicationController: {{"spec", "template"}},
}

// Templates returns the paths of a kind's templates, whose labels and annotations pass to what its controller makes. The
// pod template comes last. That of a custom resource is left out, since its controller may demand that it stays empty.
func (k Kind) Templates() [][]string {
	key := k.Key()
	if paths, listed := otherTemplates[key]; listed {
		return paths
	}
	switch row := Workloads.WithKey(key); {
	case row == nil || row.Optional:
		return nil
	case row.OuterTemplate != nil:
		return [][]string{row.OuterTemplate, row.Template}
	default:
		return [][]string{row.Template}
	}
}
