package facts_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// asWatched returns an object as the watcher gets it: typed and without its kind, or else as metadata alone.
func asWatched(t *testing.T, kind kinds.Kind, metadata string) runtime.Object {
	t.Helper()
	object := &unstructured.Unstructured{}
	text := "{apiVersion: meta.k8s.io/v1, kind: PartialObjectMetadata, metadata: {" + metadata + "}}"
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(kinds.BuiltIn, kind.Key()) {
		return object
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	typed, err := scheme.New(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Name))
	if err != nil {
		t.Fatal(err)
	}
	content := map[string]any{"metadata": object.Object["metadata"]}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed); err != nil {
		t.Fatal(err)
	}
	return typed
}

func TestWhatArgoCDAndFluxTrack(t *testing.T) {
	const (
		argo, flux = "Argo CD", "Flux"

		deployment  = "apps/v1 Deployment"
		replicaSet  = "apps/v1 ReplicaSet"
		namespace   = "v1 Namespace"
		configMap   = "v1 ConfigMap"
		application = "argoproj.io/v1alpha1 Application"

		owned       = "ownerReferences: [{apiVersion: a/v1, kind: A, name: a, uid: a, controller: true}], "
		instance    = "labels: {app.kubernetes.io/instance: shop}, "
		argoLabel   = "labels: {argocd.argoproj.io/instance: shop}, "
		fluxLabel   = "labels: {kustomize.toolkit.fluxcd.io/name: shop}, "
		lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
		ownsApplied = ", fieldsV1: {'f:metadata': {'f:annotations': {'f:" + lastApplied + "': {}}}}"
	)
	id := func(text string) string { return "annotations: {argocd.argoproj.io/tracking-id: '" + text + "'}, " }
	by := func(manager string) string { return "managedFields: [{manager: " + manager + "}], " }
	applied := func(metadata string) string {
		return "annotations: {" + lastApplied + `: '{"metadata": ` + metadata + "}'}, "
	}

	for name, c := range map[string]struct{ kind, metadata, want string }{
		"no sign":                     {deployment, instance + by("helm"), ""},
		"its own id":                  {deployment, id("shop:apps/Deployment:shop/web"), argo},
		"its own id, and an owner":    {configMap, id("team_shop:/ConfigMap:shop/web") + owned, argo},
		"an id that cannot be read":   {configMap, id("shop"), argo},
		"the id of another name":      {configMap, id("shop:/ConfigMap:shop/other"), ""},
		"the id of another namespace": {configMap, id("shop:/ConfigMap:other/web"), ""},
		"the id of another group":     {"v1 Service", id("shop:serving.knative.dev/Service:shop/web"), ""},
		"the id of its Deployment":    {replicaSet, id("shop:apps/Deployment:shop/web"), ""},
		"an old id, and applied":      {deployment, id("shop:extensions/Deployment:shop/web") + by("argocd-controller"), argo},
		"the chart's label":           {deployment, argoLabel, argo},
		"a claim with that label":     {"v1 PersistentVolumeClaim", argoLabel + by("kube-controller-manager"), argo},
		"a pod with that label":       {"v1 Pod", argoLabel + owned, ""},
		"the default label, applied":  {deployment, instance + by("argocd-application-controller"), argo},
		"a CRD, which has no mark":    {"apiextensions.k8s.io/v1 CustomResourceDefinition", by("argocd-controller"), argo},
		"restarted in the UI":         {deployment, instance + by("argocd-server"), argo},
		"a child, edited in the UI":   {deployment, instance + owned + by("argocd-server"), ""},
		"made by the image updater":   {configMap, by("argocd-image-updater"), ""},
		"made with the CLI":           {application, by("argocd-server"), ""},
		"only its status written":     {application, by("argocd-application-controller"), ""},
		"an app of apps":              {application, by("argocd-controller"), argo},
		"of an ApplicationSet":        {application, owned + by("argocd-applicationset-controller"), argo},

		"CreateNamespace":                 {namespace, applied(`{"name": "web"}`) + by("argocd-controller"+ownsApplied), ""},
		"CreateNamespace, then kubectl":   {namespace, applied(`{"labels": {"a": "b"}}`) + by("argocd-controller"), ""},
		"managedNamespaceMetadata":        {namespace, "labels: {env: preview}, " + by("argocd-controller, operation: Apply"), ""},
		"a Namespace with its id":         {namespace, id("shop:/Namespace:argocd/web") + by("argocd-controller"), argo},
		"a Namespace with the label":      {namespace, instance + by("argocd-controller"), argo},
		"a Namespace with a custom label": {namespace, applied(`{"labels": {"a": "b"}}`) + by("argocd-controller"+ownsApplied), argo},

		"a Kustomization's":     {deployment, fluxLabel, flux},
		"a HelmRelease's":       {deployment, "labels: {helm.toolkit.fluxcd.io/name: shop}", flux},
		"a ResourceSet's":       {namespace, "labels: {resourceset.fluxcd.controlplane.io/name: previews}", flux},
		"its labels were lost":  {deployment, by("kustomize-controller, operation: Apply"), flux},
		"only Flux's finalizer": {"kustomize.toolkit.fluxcd.io/v1 Kustomization", by("kustomize-controller, operation: Update"), ""},
		"createNamespace":       {namespace, "labels: {name: web}, " + by("helm-controller, operation: Apply"), ""},
		"a Service's slice":     {"discovery.k8s.io/v1 EndpointSlice", fluxLabel + owned, ""},
		"a Service's Endpoints": {"v1 Endpoints", fluxLabel + by("kube-controller-manager"), ""},
		"applied, and adopted":  {"v1 Pod", fluxLabel + owned + by("helm-controller"), flux},
		"reconcile: disabled":   {configMap, fluxLabel + "annotations: {kustomize.toolkit.fluxcd.io/reconcile: disabled}", flux},
		"ssa: IfNotPresent":     {configMap, fluxLabel + "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}", flux},
	} {
		apiVersion, kindName, _ := strings.Cut(c.kind, " ")
		kind := kinds.Kind{APIVersion: apiVersion, Name: kindName}
		metadata := "name: web, " + c.metadata
		if c.kind != namespace {
			metadata = "namespace: shop, " + metadata
		}
		fact, err := facts.Lens{Kind: kind}.Fact(asWatched(t, kind, metadata))
		if err != nil || fact.GetGitops() != c.want {
			t.Errorf("%s: got %q, want %q: %v", name, fact.GetGitops(), c.want, err)
		}
	}
}
