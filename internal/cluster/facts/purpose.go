package facts

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// Some objects are in use although nothing refers to them, since a program finds them by their name, their type or a
// label. The table has those of Kubernetes, of Helm, and of widespread software. docs/cleanup.md sums it up.

// purpose says how the objects that have one purpose are recognised. Any one sign is enough, and each is a pattern for
// path.Match.
type purpose struct {
	// says completes the sentence "it is in use, since".
	says string
	// names holds KIND/NAME.
	names []string
	// keys holds the keys of labels and annotations, and labels holds KEY=VALUE.
	keys, labels []string
	// types holds the types of Secrets.
	types []string
	// namespaces holds those in which everything has the purpose.
	namespaces []string
}

const rootCA = "kube-root-ca.crt"

var purposes = []purpose{
	{
		says:       "Kubernetes keeps it for itself",
		names:      []string{"ConfigMap/" + rootCA, "ServiceAccount/default", "Namespace/default", "Namespace/kube-*"},
		keys:       []string{"addonmanager.kubernetes.io/mode", "kubernetes.io/cluster-service", "applyset.kubernetes.io/id"},
		types:      []string{string(corev1.SecretTypeServiceAccountToken), string(corev1.SecretTypeBootstrapToken)},
		namespaces: []string{"kube-system", "kube-public"},
	},
	{says: "it is a controller's lock", keys: []string{"control-plane.alpha.kubernetes.io/leader"}},
	{says: "it is Helm's record of a release", labels: []string{"owner=helm", "OWNER=TILLER"}, types: []string{"helm.sh/release.*"}},
	{says: "it is part of a Helm release", keys: []string{"meta.helm.sh/release-name", "helm.sh/resource-policy", "helm.sh/hook"}},
	{
		says:  "OpenShift keeps it for itself",
		names: []string{"ConfigMap/openshift-service-ca.crt", "Namespace/openshift", "Namespace/openshift-*"},
		keys:  []string{"config.openshift.io/inject-trusted-cabundle", "service.beta.openshift.io/*"},
	},
	{
		says:  "Istio finds it by its name or a label",
		names: []string{"ConfigMap/istio-ca-*", "ConfigMap/istio-sidecar-injector*", "Secret/istio-ca-secret", "Secret/cacerts"},
		keys:  []string{"istio.io/config", "istio/multiCluster"},
	},
	{
		says:  "Argo finds it by its name or a label",
		names: []string{"ConfigMap/argocd-*", "Secret/argocd-*", "ConfigMap/argo-rollouts-*"},
		keys:  []string{"argocd.argoproj.io/secret-type"},
	},
	{
		says: "a sidecar of Grafana or Prometheus loads it by its label",
		keys: []string{"grafana_*", "prometheus_rule", "loki_rule"},
	},
	{says: "it is a key of Sealed Secrets", keys: []string{"sealedsecrets.bitnami.com/sealed-secrets-key"}},
	{says: "it is Terraform's state", labels: []string{"tfstate=true"}},
	{
		says: "a controller maintains it, or copies it elsewhere",
		keys: []string{
			"cert-manager.io/allow-direct-injection", "trust.cert-manager.io/bundle", "reconcile.external-secrets.io/*",
			"generate.kyverno.io/*", "reflector.v1.k8s.emberstack.com/*", "linkerd.io/control-plane-ns",
			"replicator.v1.mittwald.de/*", "kubed.appscode.com/*",
		},
		types: []string{"connection.crossplane.io/*"},
	},
}

// purposeOf says why an object is in use whatever refers to it, or returns "". It also returns the selector of a Service.
func purposeOf(kind kinds.Kind, object runtime.Object, metadata metav1.Object) (says, selector string) {
	if owners := metadata.GetOwnerReferences(); len(owners) > 0 {
		return clip("it belongs to " + owners[0].Kind + " " + owners[0].Name), ""
	}
	var content map[string]any
	if untyped, isUntyped := object.(*unstructured.Unstructured); isUntyped {
		content = untyped.Object
	}
	signs := signsOf(kind, metadata, content)
	if i := slices.IndexFunc(purposes, signs.show); i >= 0 {
		return purposes[i].says, ""
	}
	if kind.Key() != kinds.Service {
		return "", ""
	}
	selected, _, _ := unstructured.NestedStringMap(content, "spec", "selector") // The API server has checked the shape.
	serviceType, _, _ := unstructured.NestedString(content, "spec", "type")
	if len(selected) == 0 || serviceType == string(corev1.ServiceTypeExternalName) {
		return "it does not go by a selector", ""
	}
	// No template has these labels, so they would hide a workload that is scaled down.
	for _, label := range kinds.LabelsOfOnePod {
		delete(selected, label)
	}
	if len(selected) == 0 {
		return "it is for one pod of a workload, which may be scaled down", ""
	}
	return "", labels.Set(selected).String()
}

// signs is an object in the terms of a purpose.
type signs purpose

func signsOf(kind kinds.Kind, metadata metav1.Object, content map[string]any) signs {
	own := metadata.GetLabels()
	found := signs{
		names:      []string{kind.Name + "/" + metadata.GetName()},
		keys:       slices.AppendSeq(slices.Collect(maps.Keys(own)), maps.Keys(metadata.GetAnnotations())),
		namespaces: []string{metadata.GetNamespace()},
	}
	for key, value := range own {
		found.labels = append(found.labels, key+"="+value)
	}
	if secretType, isText := content["type"].(string); isText {
		found.types = []string{secretType}
	}
	return found
}

func (s signs) show(p purpose) bool {
	byMarks := matchesAny(p.keys, s.keys) || matchesAny(p.labels, s.labels)
	return byMarks || matchesAny(p.names, s.names) || matchesAny(p.types, s.types) || matchesAny(p.namespaces, s.namespaces)
}

func matchesAny(patterns, texts []string) bool {
	for _, pattern := range patterns {
		for _, text := range texts {
			if matches, _ := path.Match(pattern, text); matches { // It fails only on a malformed pattern.
				return true
			}
		}
	}
	return false
}
