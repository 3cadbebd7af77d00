package facts

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

const (
	argoTrackingID = "argocd.argoproj.io/tracking-id"
	// argoInstance is the tracking label that Argo CD's chart sets up. Its default, app.kubernetes.io/instance, is one
	// that every Helm chart sets, and so proves nothing by itself.
	argoInstance = "argocd.argoproj.io/instance"

	// Argo CD applies as argoApplier. It writes as argoController for RBAC, for an Application's status, and in old versions.
	argoApplier    = "argocd-controller"
	argoController = "argocd-application-controller"
)

// fluxLabels name the Kustomization, the HelmRelease, or the Flux Operator's ResourceSet or FluxInstance that applied
// an object. The last is Flux 1's.
var fluxLabels = []string{
	"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "resourceset.fluxcd.controlplane.io/name",
	"fluxcd.controlplane.io/name", "fluxcd.io/sync-gc-mark",
}

// trackingID is APPLICATION:GROUP/KIND:NAMESPACE/NAME.
var trackingID = regexp.MustCompile(`^[^:]*:([^:/]*)/([^:/]*):([^/]*)/([^/]*)$`)

var (
	namespaceKind   = schema.GroupKind{Kind: "Namespace"}
	endpointsKind   = schema.GroupKind{Kind: "Endpoints"}
	applicationKind = schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
)

// kindedObject is an object with its kind, which neither a typed object nor metadata alone tells.
type kindedObject struct {
	metav1.Object
	kind schema.GroupKind
	// managedFields is read once, since an unstructured object converts them anew for each call.
	managedFields []metav1.ManagedFieldsEntry
}

// gitOpsTool returns "Argo CD" or "Flux" if that tool would make the object again or revert a change to it, or else "".
// Where the object alone cannot tell, it counts as tracked.
func gitOpsTool(kind kinds.Kind, object metav1.Object) string {
	o := kindedObject{object, schema.FromAPIVersionAndKind(kind.APIVersion, kind.Name).GroupKind(), object.GetManagedFields()}
	switch {
	case argoTracks(o):
		return "Argo CD"
	case fluxTracks(o):
		return "Flux"
	default:
		return ""
	}
}

func argoTracks(o kindedObject) bool {
	if slices.ContainsFunc(o.managedFields, func(entry metav1.ManagedFieldsEntry) bool { return argoApplied(o, entry) }) {
		return true
	}
	if id := o.GetAnnotations()[argoTrackingID]; id != "" {
		return !namesAnother(id, o)
	}
	if isChild(o) {
		return false
	}
	// A write from Argo CD's UI or API shows that the object is in an Application's tree.
	byServer := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "argocd-server" }
	inTree := slices.ContainsFunc(o.managedFields, byServer)
	return o.GetLabels()[argoInstance] != "" || inTree && hasInstanceLabel(o)
}

// argoApplied reports whether an entry shows that Argo CD applied the object from its source. That is the only sign on a
// CRD, which it never marks, and under a tracking label of the user's choice.
func argoApplied(o kindedObject, entry metav1.ManagedFieldsEntry) bool {
	if entry.Manager == "argocd-applicationset-controller" {
		return metav1.GetControllerOfNoCopy(o) != nil // An ApplicationSet makes its Applications again.
	}
	if entry.Subresource != "" || entry.Manager != argoApplier && entry.Manager != argoController {
		return false
	}
	// Argo CD writes to two kinds that it need not track: a Namespace for CreateNamespace=true, and every Application's status.
	if o.kind == namespaceKind || o.kind == applicationKind && entry.Manager == argoController {
		return hasInstanceLabel(o) || appliedLabels(o, entry)
	}
	return true
}

// hasInstanceLabel looks for the default tracking label, and for what users commonly put in its place.
func hasInstanceLabel(o kindedObject) bool {
	for key, value := range o.GetLabels() {
		if name := path.Base(key); value != "" && (name == "instance" || name == "appname") {
			return true
		}
	}
	return false
}

// appliedLabels reports whether an entry is of a client-side apply that had labels, of which any may be the tracking
// label. CreateNamespace=true applies none, and managedNamespaceMetadata applies its own on the server.
func appliedLabels(o kindedObject, entry metav1.ManagedFieldsEntry) bool {
	if entry.FieldsV1 == nil || !strings.Contains(entry.FieldsV1.GetRawString(), corev1.LastAppliedConfigAnnotation) {
		return false
	}
	var applied metav1.PartialObjectMetadata
	err := json.Unmarshal([]byte(o.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied)
	return err != nil || len(applied.Labels) > 0
}

// namesAnother makes the test by which Argo CD tells that a tracking id has been copied. The id of a cluster-scoped
// object has its Application's namespace.
func namesAnother(id string, o kindedObject) bool {
	parts := trackingID.FindStringSubmatch(id)
	if parts == nil {
		return false
	}
	kind, namespace, name := schema.GroupKind{Group: parts[1], Kind: parts[2]}, parts[3], parts[4]
	inOtherNamespace := o.GetNamespace() != "" && o.GetNamespace() != namespace
	return kind != o.kind || name != o.GetName() || inOtherNamespace
}

// fluxTracks takes no notice of the annotations that make Flux pass over an object, such as reconcile: disabled and
// ssa: IfNotPresent. Once the object is deleted they are gone or no longer apply, and Flux makes it again.
//
// helm-controller is no sign as a field manager, since it also writes the Namespace for createNamespace.
func fluxTracks(o kindedObject) bool {
	labelled := slices.ContainsFunc(fluxLabels, func(key string) bool { return o.GetLabels()[key] != "" })
	for _, entry := range o.managedFields {
		applied := entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
		isFlux := slices.Contains([]string{"kustomize-controller", "helm-controller", "flux-operator"}, entry.Manager)
		appliedByKustomize := applied && entry.Manager == "kustomize-controller"
		if labelled && isFlux || appliedByKustomize {
			return true
		}
	}
	return labelled && !isChild(o)
}

// isChild reports whether a controller made the object, and may have given it its parent's labels. Endpoints name no
// owner. Nor do a StatefulSet's claims, but Argo CD itself takes those for tracked if they have its label.
func isChild(o kindedObject) bool {
	return metav1.GetControllerOfNoCopy(o) != nil || o.kind == endpointsKind
}
