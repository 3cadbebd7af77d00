// Package undo turns a stored object into one that can be created again.
package undo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// serverSet lists the fields of a kind that Kubernetes fills in with what belongs to one object alone. Each stays if
// a client has set it.
var serverSet = map[string][]string{
	"Service": {"clusterIP", "clusterIPs", "healthCheckNodePort"},
	kinds.Pod: {"nodeName"},
}

// Strip removes what the API server and its controllers have set. It changes the object, and returns it.
func Strip(object *unstructured.Unstructured) *unstructured.Unstructured {
	kind := kinds.Kind{APIVersion: object.GetAPIVersion(), Name: object.GetKind()}
	byClient := func(field string) bool {
		return slices.ContainsFunc(object.GetManagedFields(), func(managed metav1.ManagedFieldsEntry) bool {
			return managed.Subresource == "" && strings.Contains(managed.FieldsV1.String(), `"f:`+field+`"`)
		})
	}
	spec, _ := object.Object["spec"].(map[string]any)
	for _, field := range serverSet[kind.Key()] {
		if !byClient(field) {
			delete(spec, field)
		}
	}
	switch kind.Key() {
	case "Service":
		ports, _ := spec["ports"].([]any)
		for _, port := range ports {
			if fields, ok := port.(map[string]any); ok && !byClient("nodePort") {
				delete(fields, "nodePort")
			}
		}
	case kinds.Pod:
		delete(spec, "ephemeralContainers")
	case "PersistentVolumeClaim": // a volume that Kubernetes chose is released, and takes no new claim
		if object.GetAnnotations()["pv.kubernetes.io/bound-by-controller"] != "" {
			delete(spec, "volumeName")
		}
	case "Job.batch":
		if manual, _ := spec["manualSelector"].(bool); !manual {
			delete(spec, "selector")
			for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
				unstructured.RemoveNestedField(object.Object, "metadata", "labels", label)
				unstructured.RemoveNestedField(spec, "template", "metadata", "labels", label)
			}
		}
	}
	// A custom resource may keep what its user wrote there. Where that is a subresource, the server ignores it.
	if !strings.Contains(kind.Group(), ".") || strings.HasSuffix(kind.Group(), ".k8s.io") {
		delete(object.Object, "status")
	}
	stripMetadata(object)
	return object
}

func stripMetadata(object *unstructured.Unstructured) {
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink", "finalizers"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field) // whoever wants a finalizer adds it again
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
	places := [][]string{{}}
	switch kinds.KeyOf(kept.GetRef()) {
	case kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.ReplicaSet, "ReplicationController", "Job.batch":
		places = append(places, []string{"spec", "template"})
	case "CronJob.batch":
		places = append(places, []string{"spec", "jobTemplate"}, []string{"spec", "jobTemplate", "spec", "template"})
	}
	err := unstructured.SetNestedField(object.Object, kept.GetId(), "metadata", "annotations", annotation.RestoredFrom)
	for _, place := range places {
		path := slices.Concat(place, []string{"metadata", "annotations", annotation.Restored})
		earlier, _, _ := unstructured.NestedString(object.Object, path...) // anything else there is replaced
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

// Caveats says what does not come back with an object.
func Caveats(ref *pb.Ref) []string {
	caveats := []string{"What the garbage collector removed along with it does not come back, unless a controller makes it anew.",
		"Sexton now manages its fields, so the next server-side apply needs --force-conflicts. Another rule that matches it may delete it again."}
	switch kinds.KeyOf(ref) {
	case kinds.Namespace:
		caveats = append(caveats, "The Namespace is empty: its contents were not copied.")
	case "CustomResourceDefinition.apiextensions.k8s.io":
		caveats = append(caveats, "The objects of this kind were not copied.")
	case "PersistentVolumeClaim":
		caveats = append(caveats, "The claim gets a new volume, unless you had named one: that takes it once you clear its claimRef. Data stays only under the reclaim policy Retain.")
	case "Service":
		caveats = append(caveats, "The addresses and ports that Kubernetes had chosen for it are chosen anew.")
	case "Job.batch":
		caveats = append(caveats, "The Job runs again.")
	}
	return caveats
}
