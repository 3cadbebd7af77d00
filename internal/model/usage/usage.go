// Package usage says what it means for an object to be in use.
//
// There are two kinds of evidence. A reference is a field of one of Kubernetes' own kinds that names the object. The
// watcher publishes references in facts, as keys (keys.go), so the planner always knows them. A mention is the object's
// name anywhere else that may matter, such as in a custom resource. Finding those takes the contents of objects, so they
// are searched for live, and only when it counts (mentions.go).
package usage

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// Usable is a kind whose objects can be unused, and where to look for their users.
type Usable struct {
	kinds.Kind
	// Referrers lists the kinds whose references to it are followed. Its own kind is among them, since an object that
	// is in use by its nature refers to itself.
	Referrers []kinds.Kind
	// Mentioners lists those of Kubernetes' own kinds that are searched for its name, as custom resources are.
	Mentioners []Mentioner
}

// Mentioner is a kind that is searched for names.
type Mentioner struct {
	kinds.Kind
	// Below lists what the name of a field has to contain, in lower case, for the text below it to be searched. It is nil
	// for a custom resource, whose whole spec is searched, and for WithTemplates, whose command lines, environments and a few
	// annotations are.
	Below []string
	// OnlyOwners is set for one of Dependents.
	OnlyOwners bool
}

// Dependents lists the other kinds that an unused object may own, and that its delete would take along. Only their
// metadata is read, and only if that is allowed: nobody should have to let Sexton read Secrets to clean up ConfigMaps.
// None of them is a mentioner of any kind, so the words that are read of one serve every search.
var Dependents = []kinds.Kind{
	kinds.SecretKind, kinds.ClaimKind, kinds.ConfigMap, kinds.ServiceKind, ServiceAccount, RoleBinding,
	{APIVersion: "v1", Name: "LimitRange"},
	{APIVersion: "v1", Name: "ResourceQuota"},
	{APIVersion: "autoscaling/v2", Name: "HorizontalPodAutoscaler"},
	{APIVersion: "networking.k8s.io/v1", Name: "NetworkPolicy"},
	{APIVersion: "policy/v1", Name: "PodDisruptionBudget"},
}

// The kinds that are named more than once here, or that package facts reads references from.
var (
	ServiceAccount        = kinds.Kind{APIVersion: "v1", Name: kinds.ServiceAccount}
	Ingress               = kinds.Kind{APIVersion: "networking.k8s.io/v1", Name: "Ingress"}
	RoleBinding           = kinds.Kind{APIVersion: rbacVersion, Name: "RoleBinding"}
	ClusterRoleBinding    = kinds.Kind{APIVersion: rbacVersion, Name: "ClusterRoleBinding"}
	ReplicationController = kinds.Kind{APIVersion: "v1", Name: kinds.ReplicationController}
)

const (
	rbacVersion      = "rbac.authorization.k8s.io/v1"
	admissionVersion = "admissionregistration.k8s.io/v1"
)

// Workloads lists pods, and those of Kubernetes' own kinds that make them. A custom resource is searched for mentions instead.
var Workloads = slices.Concat(
	[]kinds.Kind{kinds.Known(kinds.Pod)}, kinds.Workloads.Essential().Kinds(),
	[]kinds.Kind{kinds.JobKind}, kinds.Workloads.Running(kinds.Job).Kinds(), []kinds.Kind{ReplicationController},
)

// WithTemplates adds the revisions that a rollback would use.
var WithTemplates = append(slices.Clone(Workloads), kinds.RevisionKind)

var (
	podTemplates = []Mentioner{{Kind: kinds.Kind{APIVersion: "v1", Name: "PodTemplate"}, Below: []string{"spec"}}}
	// A role that names an object shows that some program reads it through the API.
	roles = []Mentioner{
		{Kind: kinds.Kind{APIVersion: rbacVersion, Name: "Role"}, Below: []string{"resourcenames"}},
		{Kind: kinds.Kind{APIVersion: rbacVersion, Name: "ClusterRole"}, Below: []string{"resourcenames"}},
	}
	// Ingress controllers take further settings from annotations.
	ingresses = []Mentioner{{Kind: Ingress, Below: []string{"annotations"}}}
	// These take an object of any kind as their parameters.
	parameters = []Mentioner{
		{Kind: kinds.Kind{APIVersion: Ingress.APIVersion, Name: "IngressClass"}, Below: []string{"parameters"}},
		{Kind: kinds.Kind{APIVersion: admissionVersion, Name: "ValidatingAdmissionPolicyBinding"}, Below: []string{"paramref"}},
	}
	storage = []Mentioner{
		{Kind: kinds.VolumeKind, Below: []string{"secret"}},
		{Kind: kinds.Kind{APIVersion: "storage.k8s.io/v1", Name: "StorageClass"}, Below: []string{"secret"}},
	}
	apiExtensions = []Mentioner{
		{Kind: kinds.Kind{APIVersion: admissionVersion, Name: "MutatingWebhookConfiguration"}, Below: []string{"clientconfig"}},
		{Kind: kinds.Kind{APIVersion: admissionVersion, Name: "ValidatingWebhookConfiguration"}, Below: []string{"clientconfig"}},
		{Kind: kinds.Kind{APIVersion: "apiregistration.k8s.io/v1", Name: "APIService"}, Below: []string{"service"}},
	}
)

// commandLines has pods and templates searched for what their programs are told.
func commandLines() (all []Mentioner) {
	for _, kind := range WithTemplates {
		all = append(all, Mentioner{Kind: kind})
	}
	return all
}

// Usables is the table of the kinds that `unused` knows.
var Usables = []Usable{
	{
		Kind:       kinds.ConfigMap,
		Referrers:  slices.Concat(WithTemplates, []kinds.Kind{kinds.ConfigMap}),
		Mentioners: slices.Concat(commandLines(), podTemplates, roles, ingresses, parameters),
	},
	{
		Kind:       kinds.SecretKind,
		Referrers:  slices.Concat(WithTemplates, []kinds.Kind{kinds.SecretKind, ServiceAccount, Ingress}),
		Mentioners: slices.Concat(commandLines(), podTemplates, roles, ingresses, parameters, storage),
	},
	{
		Kind:       kinds.ClaimKind,
		Referrers:  slices.Concat(WithTemplates, []kinds.Kind{kinds.ClaimKind}),
		Mentioners: slices.Concat(commandLines(), podTemplates),
	},
	{
		Kind:       ServiceAccount,
		Referrers:  slices.Concat(WithTemplates, []kinds.Kind{ServiceAccount, RoleBinding, ClusterRoleBinding}),
		Mentioners: slices.Concat(commandLines(), podTemplates, roles),
	},
	{
		Kind:       kinds.ServiceKind,
		Referrers:  slices.Concat(WithTemplates, []kinds.Kind{kinds.ServiceKind, Ingress}),
		Mentioners: slices.Concat(ingresses, apiExtensions),
	},
	{
		Kind:      kinds.Known(kinds.Namespace),
		Referrers: slices.Concat(Workloads, []kinds.Kind{kinds.Known(kinds.Namespace), kinds.ClaimKind}),
	},
}

// UsableOf returns the row for a kind, given by its key, or nil.
func UsableOf(key string) *Usable {
	if i := slices.IndexFunc(Usables, func(row Usable) bool { return row.Key() == key }); i >= 0 {
		return &Usables[i]
	}
	return nil
}

// RefersAcrossNamespaces reports whether objects of a kind can refer to those of another namespace than their own.
func RefersAcrossNamespaces(kind kinds.Kind) bool {
	return kind == RoleBinding || kind == ClusterRoleBinding
}
