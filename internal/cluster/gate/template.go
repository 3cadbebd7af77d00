package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Restart stamps a workload's template, pins the given containers, and returns the workload's new generation.
func (p *Pass) Restart(ctx context.Context, workload *pb.Object, restart policy.TemplateChange) (int64, error) {
	if err := p.admit(workload); err != nil {
		return 0, err
	}
	patch := newTemplatePatch(workload)
	patch.metadata.Annotations[annotation.RefreshedFor] = &restart.Stamp
	patch.annotations[annotation.RefreshedFor] = &restart.Stamp
	pins := annotation.Pins{}
	for _, container := range workload.GetWorkload().GetContainers() {
		pin := annotation.Pin{Image: cmp.Or(container.GetUnpinned(), container.GetImage()), Pin: container.GetImage()}
		digest := restart.Digests[container.GetName()]
		if digest != "" {
			pin.Pin = imagename.Pin(pin.Image, digest)
			patch.images[container.GetName()] = pin.Pin
		}
		if digest != "" || container.GetPinnedBySexton() {
			pins[container.GetName()] = pin
		}
	}
	if len(restart.Digests) > 0 {
		patch.annotations[annotation.Pinned] = new(pins.String())
	}
	p.sent = true
	return p.patchTemplate(ctx, workload, patch)
}

// Unpin puts back the images that the user wrote wherever Sexton pinned a workload's template. A person asks for
// it, so rules and pauses do not apply; protections and dry run do.
func (g *Gate) Unpin(ctx context.Context, workload *pb.Object) error {
	if err := g.admitManual(ctx, workload); err != nil {
		return err
	}
	if g.dryRun {
		return ledger.Say(ledger.DryRun, ledger.DryRunMode, "nothing was written")
	}
	patch := newTemplatePatch(workload)
	patch.annotations[annotation.Pinned] = nil
	for _, container := range workload.GetWorkload().GetContainers() {
		if container.GetPinnedBySexton() {
			patch.images[container.GetName()] = container.GetUnpinned()
		}
	}
	_, err := g.patchTemplate(ctx, workload, patch)
	return err
}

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
	switch row.Rollout.Patch {
	case types.StrategicMergePatchType:
		return mergedContainers(workload.GetWorkload().GetContainers(), images), nil
	case types.MergePatchType:
		// If this read finds a later version than the fact's, the patch ends in a conflict.
		whole, err := g.cluster.Whole(ctx, kube.Known(row.Key()), workload.GetRef())
		if err != nil {
			return nil, err
		}
		template, _, err := unstructured.NestedMap(whole.Object, row.Template...)
		return replacedContainers(template, images), err
	default:
		return nil, fmt.Errorf("a template cannot be written with a patch of type %q", row.Rollout.Patch)
	}
}

// The lists of containers in a pod's spec.
const (
	mainContainers = "containers"
	initContainers = "initContainers"
)

type containerPatch struct {
	Name  string `json:"name"`
	Image string `json:"image,omitempty"`
}

// mergedContainers sets images in a strategic merge patch, which names only the containers that change. It states the order of each
// list that it touches, since the merge may otherwise reorder init containers.
func mergedContainers(containers []*pb.Container, images map[string]string) map[string]any {
	changed := map[string][]containerPatch{}
	order := map[string][]containerPatch{}
	for _, container := range containers {
		list := mainContainers
		if container.GetInit() {
			list = initContainers
		}
		order[list] = append(order[list], containerPatch{Name: container.GetName()})
		if image, changes := images[container.GetName()]; changes {
			changed[list] = append(changed[list], containerPatch{Name: container.GetName(), Image: image})
		}
	}
	podSpec := map[string]any{}
	for list := range changed {
		podSpec[list] = changed[list]
		podSpec["$setElementOrder/"+list] = order[list]
	}
	return podSpec
}

// replacedContainers sets images in a JSON merge patch. That replaces a list whole, so it repeats every container of a list that it
// touches, with all that the template has of it.
func replacedContainers(template map[string]any, images map[string]string) map[string]any {
	present, _ := template["spec"].(map[string]any)
	podSpec := map[string]any{}
	for _, list := range []string{mainContainers, initContainers} {
		containers, _ := present[list].([]any)
		for _, item := range containers {
			container, _ := item.(map[string]any)
			name, isNamed := container["name"].(string)
			if image, changes := images[name]; isNamed && changes {
				container["image"] = image
				podSpec[list] = containers
			}
		}
	}
	return podSpec
}
