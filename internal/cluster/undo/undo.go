// Package undo turns a stored object into one that can be created again. What it prepares is marked, so that the rule
// that deleted the original leaves it alone. It does no I/O.
package undo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// serverMetadata lists the metadata that a new object does not take over. Whoever wants a finalizer adds it again.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	"managedFields", "selfLink", "finalizers",
}

// Strip removes what the API server and its controllers have set. It changes the object, and returns it.
func Strip(object *unstructured.Unstructured) *unstructured.Unstructured {
	kind := kinds.Kind{APIVersion: object.GetAPIVersion(), Name: object.GetKind()}
	spec, _ := object.Object["spec"].(map[string]any)
	switch kind.Key() {
	case kinds.Service:
		stripService(object, spec)
	case kinds.Pod:
		deleteUnlessSetByClient(object, spec, "nodeName")
		delete(spec, "ephemeralContainers")
		gateIfFinished(object, spec)
	case kinds.Claim:
		// A volume that Kubernetes chose has been released with the claim, and takes no new one.
		if object.GetAnnotations()["pv.kubernetes.io/bound-by-controller"] != "" {
			delete(spec, "volumeName")
		}
	case kinds.Job:
		stripJob(object, spec)
		suspendIfFinished(object, spec)
	}
	// The status of a custom resource stays, since its user may have written it. Where it is a subresource, the server ignores it.
	if !strings.Contains(kind.Group(), ".") || strings.HasSuffix(kind.Group(), ".k8s.io") {
		delete(object.Object, "status")
	}
	stripMetadata(object)
	return object
}

// deleteUnlessSetByClient removes fields from a part of an object. Kubernetes fills them in with what belongs to that one object,
// unless a client has set them.
func deleteUnlessSetByClient(object *unstructured.Unstructured, part map[string]any, fields ...string) {
	for _, field := range fields {
		setsField := func(managed metav1.ManagedFieldsEntry) bool {
			return managed.Subresource == "" && strings.Contains(managed.FieldsV1.String(), `"f:`+field+`"`)
		}
		if _, isSet := part[field]; isSet && !slices.ContainsFunc(object.GetManagedFields(), setsField) {
			delete(part, field)
		}
	}
}

func stripService(object *unstructured.Unstructured, spec map[string]any) {
	deleteUnlessSetByClient(object, spec, "clusterIP", "clusterIPs", "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		if fields, isMap := port.(map[string]any); isMap {
			deleteUnlessSetByClient(object, fields, "nodePort")
		}
	}
}

// stripJob removes the selector and the labels that Kubernetes has made from the Job's UID.
func stripJob(object *unstructured.Unstructured, spec map[string]any) {
	if manual, _ := spec["manualSelector"].(bool); manual {
		return
	}
	delete(spec, "selector")
	for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(spec, "template", "metadata", "labels", label)
	}
}

// What had finished must not run a second time just because it is brought back, as a migration would.

func suspendIfFinished(job *unstructured.Unstructured, spec map[string]any) {
	typed, err := kinds.As[batchv1.Job](job)
	hasEnded := func(condition batchv1.JobCondition) bool {
		return condition.Status == corev1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed)
	}
	if err == nil && slices.ContainsFunc(typed.Status.Conditions, hasEnded) {
		spec["suspend"] = true
	}
}

// gateIfFinished keeps a pod from being scheduled. Kubernetes allows that only for one that names no node.
func gateIfFinished(pod *unstructured.Unstructured, spec map[string]any) {
	phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase")
	hasFinished := phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)
	if hasFinished && spec["nodeName"] == nil {
		spec["schedulingGates"] = []any{map[string]any{"name": annotation.Restored}}
	}
}

func stripMetadata(object *unstructured.Unstructured) {
	for _, field := range serverMetadata {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key == "deployment.kubernetes.io/revision" || strings.HasPrefix(key, "pv.kubernetes.io/")
	})
	object.SetAnnotations(annotations)
}

// Prepare returns what to create for a copy, which is nil if there is none. It is marked so that the rule that deleted
// it leaves it alone, and so are the pods that it will make.
func Prepare(kept *pb.Copy) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	switch {
	case kept == nil:
		return nil, errors.New("its copy has expired")
	case kinds.KeyOf(kept.GetRef()) == kinds.Secret:
		return nil, fmt.Errorf("%s cannot be brought back, since Secrets are never copied", ledger.Describe(kept.GetRef()))
	case object.UnmarshalJSON(kept.GetManifest()) != nil:
		return nil, errors.New("its copy cannot be read")
	}
	places := [][]string{{}} // The empty path is the object itself.
	for _, template := range kinds.Of(kept.GetRef()).Templates() {
		if _, exists, _ := unstructured.NestedFieldNoCopy(object.Object, template...); exists {
			places = append(places, template)
		}
	}
	err := unstructured.SetNestedField(object.Object, kept.GetId(), "metadata", "annotations", annotation.RestoredFrom)
	for _, place := range places {
		path := slices.Concat(place, []string{"metadata", "annotations", annotation.Restored})
		earlier, _, _ := unstructured.NestedString(object.Object, path...) // A value that is no string is replaced.
		err = errors.Join(err, unstructured.SetNestedField(object.Object, strings.TrimSpace(kept.GetRule()+" "+earlier), path...))
	}
	return object, err
}

// Occupied says why the object that has a copy's name is in its way, or returns nil if it was made from that copy.
func Occupied(present *unstructured.Unstructured, kept *pb.Copy) error {
	switch {
	case present.GetDeletionTimestamp() != nil:
		return errors.New("an object of that name is still being deleted; try again once it is gone")
	case present.GetAnnotations()[annotation.RestoredFrom] != kept.GetId():
		return errors.New("an object of that name exists, and undo never overwrites")
	default:
		return nil
	}
}

// Caveats says what does not come back with an object, and what it then does.
func Caveats(object *unstructured.Unstructured) []string {
	spec, _ := object.Object["spec"].(map[string]any)
	caveats := []string{
		"What the garbage collector removed along with it does not come back, unless a controller makes it anew.",
		"Sexton now manages its fields, so the next server-side apply needs --force-conflicts. " +
			"Another rule that matches it may delete it again.",
	}
	switch (kinds.Kind{APIVersion: object.GetAPIVersion(), Name: object.GetKind()}).Key() {
	case kinds.Namespace:
		caveats = append(caveats, "The Namespace is empty: its contents were not copied.")
	case kinds.CRD:
		caveats = append(caveats, "The objects of this kind were not copied.")
	case kinds.Claim:
		caveats = append(caveats,
			"The claim gets a new volume, unless you had named one: that takes it once you clear its claimRef. "+
				"Data stays only under the reclaim policy Retain.")
	case kinds.Service:
		caveats = append(caveats, "The addresses and ports that Kubernetes had chosen for it are chosen anew.")
	case kinds.Job:
		if spec["suspend"] == true {
			return append(caveats, "The Job is suspended. It runs again once you set spec.suspend to false.")
		}
		caveats = append(caveats, "The Job runs again.")
	case kinds.Pod:
		if spec["schedulingGates"] != nil {
			return append(caveats, "The pod has no logs or status. It runs again once you remove its spec.schedulingGates.")
		}
		caveats = append(caveats, "The pod runs again.")
	}
	return caveats
}
