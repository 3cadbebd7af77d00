// These tests call single packages of Sexton in this process, against a real API server and a real JetStream. They pin
// the guarantees of docs/architecture.md at each package's boundary.
//
// They share one API server, which has no controllers, so nothing changes an object but the test and Sexton. Each has its
// own namespaces and bus. Those that start a planner are not parallel, since it would obey the others' rules.
package packages_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const clusterName = "test"

var (
	apiServer *sandbox.Cluster
	serial    atomic.Int32
)

func TestMain(m *testing.M) {
	status, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func runTests(m *testing.M) (status int, err error) {
	crds, err := allCRDs()
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "sexton-sandbox-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	apiServer, err = sandbox.Start(context.Background(), sandbox.Options{Dir: dir, NoControllers: true, CRDs: crds})
	if err != nil {
		return 0, err
	}
	defer apiServer.Stop()
	return m.Run(), nil
}

func allCRDs() (string, error) {
	files, err := fs.Glob(deploy.Manifests, "crds/*.yaml")
	if err != nil {
		return "", err
	}
	documents := []string{rig.SampleCRDs()}
	for _, file := range files {
		text, err := deploy.Manifests.ReadFile(file)
		if err != nil {
			return "", err
		}
		documents = append(documents, string(text))
	}
	return strings.Join(documents, "\n---\n"), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns Sexton's connection to the API server, or to a proxy in front of it.
func connect(t *testing.T, kubeconfig string) *kube.Cluster {
	t.Helper()
	cluster, err := kube.Connect(kube.Options{Name: clusterName, Kubeconfig: kubeconfig})
	must(t, err)
	return cluster
}

// fixture is a namespace, with at most one rule, which has the same name.
type fixture struct {
	*testing.T
	ns        string
	namespace rig.Object
	rule      rig.Object
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{T: t, ns: fmt.Sprint("t", serial.Add(1))}
	f.namespace = f.createFrom("{apiVersion: v1, kind: Namespace, metadata: {name: " + f.ns + "}}")
	return f
}

func (f *fixture) createFrom(text string) rig.Object {
	f.Helper()
	object, err := rig.Create(f.Context(), apiServer, text)
	must(f.T, err)
	return object
}

// create takes APIVERSION/KIND. metadata and rest are members of YAML mappings.
func (f *fixture) create(kind, name, metadata, rest string) rig.Object {
	f.Helper()
	slash := strings.LastIndexByte(kind, '/')
	return f.createFrom(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, %s}, %s}",
		kind[:slash], kind[slash+1:], f.ns, name, metadata, rest))
}

func (f *fixture) configMap(name, metadata string) rig.Object {
	f.Helper()
	return f.create("v1/ConfigMap", name, metadata, "data: {a: b}")
}

func (f *fixture) pod(name, metadata string) rig.Object {
	f.Helper()
	return f.create("v1/Pod", name, metadata, "spec: {containers: [{name: app, image: app}]}")
}

// applyRule makes the fixture's rule, for the length of the test.
func (f *fixture) applyRule(kind, spec string) {
	f.Helper()
	const rule = "{apiVersion: sexton.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {mode: Enforce, namespaces: [%[2]s], %s}}"
	f.rule = f.createFrom(fmt.Sprintf(rule, kind, f.ns, spec))
	f.Cleanup(func() { must(f.T, f.rule.DeleteName(context.Background())) })
}

// patch sends a merge patch that is written in YAML.
func (f *fixture) patch(object rig.Object, patch string, subresource ...string) {
	f.Helper()
	must(f.T, object.Patch(f.Context(), patch, subresource...))
}

func (f *fixture) protect(object rig.Object) {
	f.Helper()
	f.patch(object, "{metadata: {annotations: {sexton.dev/protect: 'true'}}}")
}

func (f *fixture) delete(object rig.Object) {
	f.Helper()
	must(f.T, object.DeleteName(f.Context()))
}

// replace puts another object in the place of one, which differs from it only by its UID.
func (f *fixture) replace(object rig.Object) rig.Object {
	f.Helper()
	f.patch(object, "{metadata: {finalizers: null}}")
	f.delete(object)
	twin := object.Made.DeepCopy()
	twin.SetUID("")
	twin.SetResourceVersion("")
	twin.SetManagedFields(nil)
	text, err := twin.MarshalJSON()
	must(f.T, err)
	return f.createFrom(string(text))
}

// now returns nil if this very object is gone.
func (f *fixture) now(object rig.Object) *unstructured.Unstructured {
	f.Helper()
	present, err := object.Now(f.Context())
	must(f.T, err)
	return present
}

// named returns the object that has a name in the namespace.
func (f *fixture) named(apiVersion, kind, name string) rig.Object {
	f.Helper()
	client := apiServer.Dynamic.Resource(rig.ResourceOf(apiVersion, kind)).Namespace(f.ns)
	object, err := client.Get(f.Context(), name, metav1.GetOptions{})
	must(f.T, err)
	return rig.Object{APIVersion: apiVersion, Kind: kind, Name: name, UID: string(object.GetUID()), Made: object, Client: client}
}

func refOf(object rig.Object) *pb.Ref {
	return &pb.Ref{
		ApiVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Made.GetNamespace(), Name: object.Name, Uid: object.UID,
	}
}

// writes returns what the audit log has of Sexton's successful writes in the namespace, sorted, as in "evict web-0".
func (f *fixture) writes() (lines []string) {
	f.Helper()
	// The log can lag, so this waits for a write of its own to show.
	marker := fmt.Sprint("marker-", serial.Add(1))
	_ = apiServer.Client.CoreV1().ConfigMaps(f.ns).Delete(f.Context(), marker, metav1.DeleteOptions{}) // there is none
	var all []sandbox.Write
	bustest.Eventually(f.T, func() (err error) {
		all, err = apiServer.Writes()
		if err == nil && !slices.ContainsFunc(all, func(write sandbox.Write) bool { return write.Name == marker }) {
			return errors.New("the audit log lacks " + marker)
		}
		return err
	})
	for _, write := range all {
		if write.Subresource == "eviction" {
			write.Verb = "evict"
		}
		isChange := write.Code < http.StatusMultipleChoices && !write.IsDisown()
		if write.Namespace == f.ns && strings.HasPrefix(write.UserAgent, "sexton") && isChange {
			lines = append(lines, write.Verb+" "+write.Name)
		}
	}
	slices.Sort(lines)
	return lines
}

func (f *fixture) expectWrites(want ...string) {
	f.Helper()
	if got := f.writes(); !slices.Equal(got, want) {
		f.Errorf("Sexton wrote %q, want %q", got, want)
	}
}
