package gate

import (
	"context"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MayPresume reports whether an attempt can do with the target as its watcher last saw it. That is as good as a live
// read if the write goes through, which is conditional on that very version.
func MayPresume(command *pb.Command) bool {
	return command.GetAction() == ledger.Rollout || command.GetAction() == ledger.Pin || ruleKind(command) == rules.ReapKind
}

// Unproven reports whether the target was presumed and no write has put that to the test. Whatever the attempt has
// concluded may then be out of date.
func (p *Pass) Unproven() bool { return p != nil && p.presumed != nil && !p.sent }

// RemovalTarget returns the object that the command deletes, or nil if it is gone.
func (p *Pass) RemovalTarget(ctx context.Context, fields ...fieldpath.Field) (*live.Object, error) {
	if policy.IsRunning(p.presumed) { // An eviction that ends in a conflict has used up a disruption all the same.
		p.presumed = nil
	}
	if p.presumed != nil {
		return p.Live.Presume(ctx, p.presumed)
	}
	return p.Live.Target(ctx, p.command.GetTarget(), fields...)
}

// RefreshWorkload returns the workload that the command is about, or nil if it is gone.
func (p *Pass) RefreshWorkload(ctx context.Context) (_ *refresh.Workload, err error) {
	subject, object, pods, gone := p.command.GetSubject(), p.presumed, p.pods, false
	if object == nil {
		object, pods, gone, err = p.Live.Workload(ctx, subject, p.command.GetRefresh().GetControllers())
	}
	if gone || err != nil {
		return nil, err
	}
	return &refresh.Workload{Surroundings: p.Surroundings, Ref: subject, Object: object, Pods: refresh.LivePods(pods), Rules: p.Rules.Refresh}, nil
}
