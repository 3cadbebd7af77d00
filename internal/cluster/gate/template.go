package gate

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// templatePatch is a change of a workload and its pod template, in the form of no patch type in particular.
type templatePatch struct {
	// metadata is the workload's own. It makes the patch conditional.
	metadata metadataPatch
	// annotations are the template's. A nil value removes one.
	annotations map[string]*string
	// images holds the new images, by the name of the container.
	images map[string]string
}

func newTemplatePatch(workload *pb.Object) templatePatch {
	return templatePatch{metadata: newMetadataPatch(workload), annotations: map[string]*string{}, images: map[string]string{}}
}

// patchTemplate sends a patch in the form that the workload's kind takes, and returns the workload's new generation.
func (g *Gate) patchTemplate(ctx context.Context, workload *pb.Object, patch templatePatch) (int64, error) {
	ref := workload.GetRef()
	row := kinds.WorkloadOf(ref)
	if row == nil || row.Rollout == nil {
		return 0, fmt.Errorf("the template of %s cannot be rolled out", ledger.Describe(ref))
	}
	podSpec, err := g.podSpecPatch(ctx, row, workload, patch.images)
	if err != nil {
		return 0, err
	}
	body, err := patch.encode(row.Template, podSpec)
	if err != nil {
		return 0, err
	}
	patched, err := g.cluster.Request(http.MethodPatch, kube.Known(row.Key()), ref.GetNamespace()).Name(ref.GetName()).
		Param("fieldManager", kube.FieldManager).SetHeader("Content-Type", string(row.Rollout.Patch)).Body(body).Do(ctx).Get()
	if err != nil {
		return 0, err
	}
	object, err := meta.Accessor(patched)
	if err != nil {
		return 0, err
	}
	// The write has been made whatever comes of this. If Sexton stays a manager, the planner sees that and asks again.
	_ = g.disown(ctx, ref, object)
	return object.GetGeneration(), nil
}

// encode returns the body of the patch for a kind that has its template at a path.
func (t templatePatch) encode(path []string, podSpec map[string]any) ([]byte, error) {
	body := map[string]any{"metadata": metadataPatch{Annotations: t.annotations}}
	if len(podSpec) > 0 {
		body["spec"] = podSpec
	}
	for _, member := range slices.Backward(path) {
		body = map[string]any{member: body}
	}
	body["metadata"] = t.metadata
	return json.Marshal(body)
}

// podSpecPatch returns the part of a patch that sets the images in the template's spec.
func (g *Gate) podSpecPatch(
	ctx context.Context, row *kinds.WorkloadKind, workload *pb.Object, images map[string]string,
) (map[string]any, error) {
	if len(images) == 0 {
		return nil, nil
	}
	isStrategic := row.Rollout.Patch == types.StrategicMergePatchType
	containers := workload.GetWorkload().GetContainers()
	// A fact has all containers in their order, but of the volumes only those with an image.
	if isStrategic && !slices.ContainsFunc(containers, kinds.IsVolume) {
		return mergedImages(outline(containers), images), nil
	}
	// If this read finds a later version than the fact's, the patch ends in a conflict.
	template, err := g.readTemplate(ctx, workload.GetRef())
	spec, _ := template["spec"].(map[string]any)
	if isStrategic {
		return mergedImages(spec, images), err
	}
	return replacedImages(spec, images), err
}

// readTemplate reads a workload's pod template whole.
func (g *Gate) readTemplate(ctx context.Context, workload *pb.Ref) (map[string]any, error) {
	row := kinds.WorkloadOf(workload)
	whole, err := g.cluster.Whole(ctx, kube.Known(row.Key()), workload)
	if err != nil {
		return nil, err
	}
	template, _, err := unstructured.NestedMap(whole.Object, row.Template...)
	return template, err
}

// outline returns a pod's spec that has only the names of some containers.
func outline(containers []*pb.Container) map[string]any {
	spec := map[string]any{}
	for _, container := range containers {
		list := mainContainers
		if container.GetInit() {
			list = initContainers
		}
		before, _ := spec[list].([]any)
		spec[list] = append(before, map[string]any{"name": container.GetName()})
	}
	return spec
}

// The lists of a pod's spec that name images.
const (
	mainContainers = "containers"
	initContainers = "initContainers"
	volumes        = "volumes"
)

// imagePath returns where an item of a list has its image.
func imagePath(list string) []string {
	if list == volumes {
		return []string{"image", "reference"}
	}
	return []string{"image"}
}

// eachImage calls visit with each container and image volume of a pod's spec that has one of some names in facts.
func eachImage(spec map[string]any, named map[string]string, visit func(list, name string, item map[string]any)) {
	for _, list := range []string{initContainers, mainContainers, volumes} {
		items, _ := spec[list].([]any)
		for _, untyped := range items {
			item, _ := untyped.(map[string]any)
			name, _ := item["name"].(string)
			if list == volumes {
				name = kinds.VolumePrefix + name
			}
			if named[name] != "" {
				visit(list, name, item)
			}
		}
	}
}

// mergedImages sets images in a strategic merge patch, which names only the items that change. It states the order of each
// list that it touches, since the merge may otherwise reorder it, and that would change the template.
func mergedImages(spec map[string]any, images map[string]string) map[string]any {
	patch := map[string]any{}
	eachImage(spec, images, func(list, name string, item map[string]any) {
		changed := map[string]any{"name": item["name"]}
		_ = unstructured.SetNestedField(changed, images[name], imagePath(list)...) // The path is free in a new item.
		before, _ := patch[list].([]any)
		patch[list] = append(before, changed)
		patch["$setElementOrder/"+list] = onlyNames(spec[list])
	})
	return patch
}

func onlyNames(list any) (names []any) {
	items, _ := list.([]any)
	for _, untyped := range items {
		item, _ := untyped.(map[string]any)
		names = append(names, map[string]any{"name": item["name"]})
	}
	return names
}

// replacedImages sets images in a JSON merge patch. That replaces a list whole, so it repeats every item of a list that it
// touches, with all that the template has of it.
func replacedImages(spec map[string]any, images map[string]string) map[string]any {
	patch := map[string]any{}
	eachImage(spec, images, func(list, name string, item map[string]any) {
		_ = unstructured.SetNestedField(item, images[name], imagePath(list)...) // The fact has read an image at that path.
		patch[list] = spec[list]
	})
	return patch
}
