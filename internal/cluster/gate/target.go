package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MayPresume reports whether a request can do with the target as its watcher last saw it. That is as good as a live read if
// the write goes through, which is conditional on that very version. It saves nothing if the target has to be read for a copy.
func (r Request) MayPresume() bool {
	definition, err := JobOf(r.Command)
	readsForCopy := r.Keeper != nil && expectsCopy(r.Command)
	return err == nil && r.IsFirst && isPresumable(definition, r.Command) && !readsForCopy
}

func isPresumable(definition *job.Definition, command *pb.Command) bool {
	return slices.Contains(definition.Work.Presumable, command.GetAction())
}

// expectsCopy reports whether a command is a delete whose target is likely to be copied whole, where copies are kept.
func expectsCopy(command *pb.Command) bool {
	removal := command.GetRemoval()
	isDelete := removal != nil && !ledger.OnlyLooks(command)
	return isDelete && removal.GetWorkload() == nil && kinds.KeyOf(command.GetTarget()) != kinds.Secret
}

// Unproven reports whether the target was presumed and no write has put that to the test. Whatever the attempt has
// concluded may then be out of date.
func (p *Pass) Unproven() bool { return p != nil && (p.presumed != nil || p.isRecent) && !p.sent }

// RemovalTarget returns the object that the command deletes, or nil if it is gone. The rule is nil if that is gone. A running
// pod is always read live, because an eviction that ends in a conflict has used up a disruption all the same.
func (p *Pass) RemovalTarget(ctx context.Context, rule rules.Braked) (*live.Object, error) {
	ref := p.command.GetTarget()
	var fields []fieldpath.Field
	var selector string
	if rule != nil {
		fields = rule.Brake().FieldsOf(ref)
		selector = cmp.Or(rule.Base().Labels, labels.Everything()).String()
	}
	if policy.IsRunning(p.presumed) {
		p.presumed = nil
	}
	switch {
	case p.presumed != nil:
		return p.Live.Presume(ctx, p.presumed)
	case !p.isFirst || p.keeper == nil || !expectsCopy(p.command):
		return p.Live.Target(ctx, ref, fields...)
	case isPresumable(p.job, p.command):
		recent, err := p.Live.RecentTarget(ctx, ref, selector, fields...)
		if !policy.IsRunning(recent.Fact()) {
			p.isRecent = err == nil
			return recent, err
		}
	}
	return p.Live.WholeTarget(ctx, ref, fields...)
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
