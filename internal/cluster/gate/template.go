package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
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
	patch.Metadata.Annotations[annotation.RefreshedFor] = &restart.Stamp
	patch.Spec.Template.Metadata.Annotations[annotation.RefreshedFor] = &restart.Stamp
	pins := annotation.Pins{}
	for _, container := range workload.GetWorkload().GetContainers() {
		pin := annotation.Pin{Image: cmp.Or(container.GetUnpinned(), container.GetImage()), Pin: container.GetImage()}
		digest := restart.Digests[container.GetName()]
		if digest != "" {
			pin.Pin = imagename.Pin(pin.Image, digest)
			patch.setImage(workload, container, pin.Pin)
		}
		if digest != "" || container.GetPinnedBySexton() {
			pins[container.GetName()] = pin
		}
	}
	if len(restart.Digests) > 0 {
		patch.Spec.Template.Metadata.Annotations[annotation.Pinned] = new(pins.String())
	}
	p.sent = true
	return p.patch(ctx, workload, patch)
}

// Unpin puts back the images that the user wrote wherever Sexton pinned a workload's template. A person asks for
// it, so rules and pauses have no say; protections and dry run do.
func (g *Gate) Unpin(ctx context.Context, workload *pb.Object) error {
	namespace, err := readHome(ctx, g.Live, workload.GetRef())
	if err != nil {
		return err
	}
	if protection := policy.Protected(namespace, workload); protection != nil {
		return protection
	}
	if g.dryRun {
		return ledger.Say(ledger.DryRun, ledger.DryRunMode, "nothing was written")
	}
	patch := newTemplatePatch(workload)
	patch.Spec.Template.Metadata.Annotations[annotation.Pinned] = nil
	for _, container := range workload.GetWorkload().GetContainers() {
		if container.GetPinnedBySexton() {
			patch.setImage(workload, container, container.GetUnpinned())
		}
	}
	_, err = g.patch(ctx, workload, patch)
	return err
}

func (g *Gate) patch(ctx context.Context, workload *pb.Object, patch *templatePatch) (generation int64, err error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return 0, err
	}
	ref := workload.GetRef()
	patched, err := g.cluster.Request(http.MethodPatch, kube.Known(ref.GetKind()), ref.GetNamespace()).Name(ref.GetName()).
		Param("fieldManager", kube.FieldManager).SetHeader("Content-Type", string(types.StrategicMergePatchType)).Body(body).Do(ctx).Get()
	if err != nil {
		return 0, err
	}
	object, err := meta.Accessor(patched)
	if err != nil {
		return 0, err
	}
	return object.GetGeneration(), nil
}

// templatePatch is a strategic merge patch of a workload.
type templatePatch struct {
	Metadata metadataPatch `json:"metadata"`
	Spec     struct {
		Template struct {
			Metadata metadataPatch `json:"metadata"`
			Spec     podSpecPatch  `json:"spec,omitzero"`
		} `json:"template"`
	} `json:"spec"`
}

// podSpecPatch states the order of each list that it touches, since a merge may otherwise reorder init containers.
type podSpecPatch struct {
	Containers     []containerPatch `json:"containers,omitempty"`
	Order          []containerPatch `json:"$setElementOrder/containers,omitempty"`
	InitContainers []containerPatch `json:"initContainers,omitempty"`
	InitOrder      []containerPatch `json:"$setElementOrder/initContainers,omitempty"`
}

type containerPatch struct {
	Name  string `json:"name"`
	Image string `json:"image,omitempty"`
}

func newTemplatePatch(workload *pb.Object) *templatePatch {
	patch := &templatePatch{Metadata: newMetadataPatch(workload)}
	patch.Spec.Template.Metadata.Annotations = map[string]*string{}
	return patch
}

func (t *templatePatch) setImage(workload *pb.Object, container *pb.Container, image string) {
	spec := &t.Spec.Template.Spec
	list, order := &spec.Containers, &spec.Order
	if container.GetInit() {
		list, order = &spec.InitContainers, &spec.InitOrder
	}
	*list, *order = append(*list, containerPatch{Name: container.GetName(), Image: image}), nil
	for _, sibling := range workload.GetWorkload().GetContainers() {
		if sibling.GetInit() == container.GetInit() {
			*order = append(*order, containerPatch{Name: sibling.GetName()})
		}
	}
}
