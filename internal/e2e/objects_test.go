package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// thing is an object of any kind that a test has made.
type thing struct {
	*unstructured.Unstructured
	s    *scene
	made rig.Object
}

var (
	apiVersions = map[string]string{
		"Pool":                    "example.com/v1",
		"Stack":                   "example.com/v1",
		"Widget":                  "example.com/v1",
		"Fleet":                   "example.com/v1",
		"ReplicaSet":              "apps/v1",
		"Deployment":              "apps/v1",
		"ClusterRole":             "rbac.authorization.k8s.io/v1",
		"Lease":                   "coordination.k8s.io/v1",
		"HorizontalPodAutoscaler": "autoscaling/v2",
		"InstallationTarget":      "shipper.booking.com/v1alpha1",
		"TemplateInstance":        "template.openshift.io/v1",
	}
	clusterScoped = []string{"Fleet", "ClusterRole", "Namespace"}
)

// idlePod is the spec of a pod that is never scheduled.
const idlePod = "spec: {schedulerName: none, containers: [{name: app, image: app}]}"

// create makes an object in the scene. kind may be APIVERSION/KIND. metadata and rest are members of YAML mappings.
func (s *scene) create(kind, name, metadata, rest string) thing {
	s.Helper()
	apiVersion := cmp.Or(apiVersions[kind], "v1")
	if i := strings.LastIndexByte(kind, '/'); i >= 0 {
		apiVersion, kind = kind[:i], kind[i+1:]
	}
	if !slices.Contains(clusterScoped, kind) && !strings.Contains(metadata, "namespace:") {
		metadata = "namespace: " + s.ns + ", " + metadata
	}
	manifest := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q, %s}, %s}", apiVersion, kind, name, metadata, rest)
	made, err := rig.Create(s.Context(), s.cluster, manifest)
	s.must(err)
	return thing{made.Made, s, made}
}

// pod makes a pod that is never scheduled.
func (s *scene) pod(name, metadata string) thing {
	s.Helper()
	return s.create("Pod", name, metadata, idlePod)
}

// neighbour makes a further namespace.
func (s *scene) neighbour(suffix string) string {
	s.Helper()
	s.must(rig.CreateNamespace(s.Context(), s.lab.Cluster.Client, s.ns+"-"+suffix))
	return s.ns + "-" + suffix
}

// now reads the object again. It returns nil if this very object is gone.
func (t thing) now() *unstructured.Unstructured {
	t.s.Helper()
	object, err := t.made.Now(t.s.Context())
	t.s.must(err)
	return object
}

// patch sends a merge patch that is written in YAML.
func (t thing) patch(patch string, subresource ...string) {
	t.s.Helper()
	t.s.must(t.made.Patch(t.s.Context(), patch, subresource...))
}

func (t thing) delete(propagation ...metav1.DeletionPropagation) {
	t.s.Helper()
	options := metav1.DeleteOptions{}
	if len(propagation) > 0 {
		options.PropagationPolicy = &propagation[0]
	}
	t.s.must(t.made.Client.Delete(t.s.Context(), t.GetName(), options))
}

func (t thing) ref(more ...string) string { return t.made.Ref(more...) }

func (s *scene) awaitGone(things ...thing) {
	s.Helper()
	for _, t := range things {
		s.eventually(func() error {
			if object := t.now(); object != nil {
				return fmt.Errorf("%s %s is still there, with the finalizers %q", t.GetKind(), t.GetName(), object.GetFinalizers())
			}
			return nil
		})
	}
}

// expectUntouched demands that the objects exist, and are not being deleted.
func (s *scene) expectUntouched(things ...thing) {
	s.Helper()
	for _, t := range things {
		if object := t.now(); object == nil || object.GetDeletionTimestamp() != nil {
			s.Fatalf("%s %s has been deleted", t.GetKind(), t.GetName())
		}
	}
}

// awaitValue waits until read returns want.
func (s *scene) awaitValue(what, want string, read func() string) {
	s.Helper()
	s.eventually(func() error {
		if got := read(); got != want {
			return fmt.Errorf("%s: got %q, want %q", what, got, want)
		}
		return nil
	})
}

// install applies a CRD for the length of the test, and waits until it is served.
func (s *scene) install(crd rig.CRD) {
	s.Helper()
	s.kubectl(crd.YAML(), "apply", "-f", "-")
	s.Cleanup(func() {
		_, _ = s.lab.Cluster.Kubectl(context.Background(), "", "delete", "crd", crd.Name(), "--wait=false")
	})
	s.kubectl("", "wait", "crd/"+crd.Name(), "--for", "condition=Established")
}
