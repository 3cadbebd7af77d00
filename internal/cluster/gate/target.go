package gate

import (
	"context"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MayPresume reports whether an attempt can do with the target as its watcher last saw it. That is as good as a live
// read if the write goes through, which is conditional on that very version.
func MayPresume(command *pb.Command) bool {
	definition, err := JobOf(command)
	return err == nil && slices.Contains(definition.Work.Presumable, command.GetAction())
}

// Unproven reports whether the target was presumed and no write has put that to the test. Whatever the attempt has
// concluded may then be out of date.
func (p *Pass) Unproven() bool { return p != nil && p.presumed != nil && !p.sent }

// RemovalTarget returns the object that the command deletes, or nil if it is gone.
func (p *Pass) RemovalTarget(ctx context.Context, fields ...fieldpath.Field) (*live.Object, error) {
	// A running pod is always read, because an eviction that ends in a conflict has used up a disruption all the same.
	if policy.IsRunning(p.presumed) {
		p.presumed = nil
	}
	if p.presumed != nil {
		return p.Live.Presume(ctx, p.presumed)
	}
	return p.Live.Target(ctx, p.command.GetTarget(), fields...)
}

// Workload is a workload and its pods, as an attempt has read them.
type Workload struct {
	// Object is nil for a custom owner, which is not read.
	Object *pb.Object
	Pods   []*pb.Object
}

// ReadWorkload returns the workload that the command is about, or nil if it is gone.
func (p *Pass) ReadWorkload(ctx context.Context) (*Workload, error) {
	if !p.job.AboutWorkloads {
		return nil, fmt.Errorf("%w %q for a workload in the job %q", ErrUnknownCommand, p.command.GetAction(), p.job.Name)
	}
	if p.presumed != nil {
		return &Workload{Object: p.presumed, Pods: p.presumedPods}, nil
	}
	object, pods, gone, err := p.Live.Workload(ctx, p.command.GetSubject(), p.job.Work.PodControllers(p.command))
	if gone || err != nil {
		return nil, err
	}
	return &Workload{Object: object, Pods: pods}, nil
}
