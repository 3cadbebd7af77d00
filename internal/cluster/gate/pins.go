package gate

import (
	"cmp"
	"context"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Restart stamps a workload's template, moves and pins the given containers, and returns the workload's new generation. It relies
// on the admission policy only once a pod of this very workload has been seen to get its digests.
func (p *Pass) Restart(ctx context.Context, workload *pb.Object, restart policy.TemplateChange) (int64, error) {
	if err := p.admit(workload); err != nil {
		return 0, err
	}
	pins := pinsAfter(workload.GetWorkload().GetContainers(), restart)
	if restart.AtAdmission && len(pins.atAdmission) > 0 {
		if err := p.requireAdmission(ctx, workload, pins); err != nil {
			return 0, err
		}
	}
	patch := newTemplatePatch(workload)
	patch.metadata.Annotations[annotation.RefreshedFor] = &restart.Stamp
	patch.annotations[annotation.RefreshedFor] = &restart.Stamp
	patch.setPins(pins)
	if len(restart.Digests)+len(restart.Tags) > 0 {
		patch.metadata.Annotations[annotation.Repinned] = nil
	}
	if restart.RolledBack != "" {
		patch.metadata.Annotations[annotation.RolledBack] = &restart.RolledBack
	} else if workload.GetAnnotations()[annotation.RolledBack] != "" {
		patch.metadata.Annotations[annotation.RolledBack] = nil
	}
	p.sent = true
	return p.patchTemplate(ctx, workload, patch)
}

// Repin puts back the digests, by the container's name, that an apply has taken off a template. It writes no stamp, so a
// template in which nothing else has changed is as it was, and the pods that run stay.
func (p *Pass) Repin(ctx context.Context, workload *pb.Object, digests map[string]string, count annotation.Repins) error {
	if err := p.admit(workload); err != nil {
		return err
	}
	patch := newTemplatePatch(workload)
	patch.metadata.Annotations[annotation.Repinned] = new(count.String())
	patch.setPins(pinsAfter(workload.GetWorkload().GetContainers(), policy.TemplateChange{Digests: digests}))
	_, err := p.patchTemplate(ctx, workload, patch)
	return err
}

// Unpin takes both kinds of pin off a workload, and ends Sexton's being a manager of its images. A person asks for it, so
// rules and pauses do not apply; protections and dry run do.
func (g *Gate) Unpin(ctx context.Context, workload *pb.Object) error {
	if err := g.admitManual(ctx, workload); err != nil {
		return err
	}
	if g.dryRun {
		return ledger.Say(ledger.DryRun, ledger.DryRunMode, "nothing was written")
	}
	if policy.HasPins(workload) {
		patch := newTemplatePatch(workload)
		patch.metadata.Annotations[annotation.Repinned] = nil
		patch.setPins(withoutPins(workload.GetWorkload().GetContainers()))
		if _, err := g.patchTemplate(ctx, workload, patch); err != nil {
			return err
		}
	}
	// Sexton may be gone, and then nothing else would see to this.
	return g.disown(ctx, workload.GetRef(), nil)
}

// pinning is all that a write sets of a template's pins.
type pinning struct {
	// images holds those that change, by the container's name.
	images      map[string]string
	inTemplate  annotation.Pins
	atAdmission annotation.AdmissionPins
}

func newPinning() pinning {
	return pinning{images: map[string]string{}, inTemplate: annotation.Pins{}, atAdmission: annotation.AdmissionPins{}}
}

// pinsAfter works out a template's pins after a change. A container has one kind of pin at most, and the records of images
// that the template no longer names are dropped.
func pinsAfter(containers []*pb.Container, change policy.TemplateChange) pinning {
	after := newPinning()
	for _, container := range containers {
		name, written := container.GetName(), cmp.Or(container.GetUnpinned(), container.GetImage())
		tag, moves := change.Tags[name]
		if moves {
			written = imagename.WithTag(written, tag)
			after.images[name] = written
		}
		switch digest := change.Digests[name]; {
		case digest != "" && change.AtAdmission:
			after.atAdmission[written] = digest
			if container.GetPinnedBySexton() {
				after.images[name] = written
			}
		case digest != "":
			after.images[name] = imagename.Pin(written, digest)
			after.inTemplate[name] = annotation.Pin{Image: written, Pin: after.images[name]}
		case !moves && !slices.Contains(change.Unpinned, name):
			after.keep(container)
		case container.GetPinnedBySexton():
			after.images[name] = written
		}
	}
	return after
}

// keep carries over the pin of a container that a change is not about.
func (p pinning) keep(container *pb.Container) {
	name, image := container.GetName(), container.GetImage()
	switch {
	case container.GetPinnedBySexton():
		p.inTemplate[name] = annotation.Pin{Image: container.GetUnpinned(), Pin: image}
	case container.GetAdmissionDigest() != "":
		p.atAdmission[image] = cmp.Or(p.atAdmission[image], container.GetAdmissionDigest())
	case container.GetLostPin() != "":
		p.inTemplate[name] = annotation.Pin{Image: image, Pin: imagename.Pin(image, container.GetLostPin())}
	}
}

func withoutPins(containers []*pb.Container) pinning {
	none := newPinning()
	for _, container := range containers {
		if container.GetPinnedBySexton() {
			none.images[container.GetName()] = container.GetUnpinned()
		}
	}
	return none
}

// setPins has the patch write the images and both records, or remove a record that would be empty.
func (t *templatePatch) setPins(pins pinning) {
	t.images = pins.images
	t.annotations[annotation.Pinned] = nil
	t.annotations[annotation.Digests] = nil
	if len(pins.inTemplate) > 0 {
		t.annotations[annotation.Pinned] = new(pins.inTemplate.String())
	}
	if len(pins.atAdmission) > 0 {
		t.annotations[annotation.Digests] = new(pins.atAdmission.String())
	}
}
