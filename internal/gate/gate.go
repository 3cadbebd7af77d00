// Package gate makes every change to users' objects.
//
// Each write is conditional on the object's UID and resourceVersion, so it fails with a conflict unless the object
// is exactly as the caller read it. Each is refused, with a *ledger.Verdict as its error, if a rule that the command
// was decided under has changed or holds it back, if a pause or a dry run covers it, or if the object is protected.
// Rules and namespaces are read from the cluster for every attempt, so none of this depends on a watcher.
package gate

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/kube"
	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/live"
	"github.com/sexton-dev/sexton/internal/policy"
	"github.com/sexton-dev/sexton/internal/policy/refresh"
	"github.com/sexton-dev/sexton/internal/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Gate guards one cluster.
type Gate struct {
	Live    *live.Reader
	cluster *kube.Cluster
	dryRun  bool
}

// New returns a gate. With dryRun it refuses every write.
func New(cluster *kube.Cluster, dryRun bool) *Gate {
	return &Gate{Live: live.NewReader(cluster), cluster: cluster, dryRun: dryRun}
}

// Pass holds what was true when one attempt at a command began. Its methods make the writes.
type Pass struct {
	*Gate
	surroundings policy.Surroundings
	rules        []*rules.Refresh
	command      *pb.Command
}

// Enter reads what bears on a command. It refuses nothing yet, so that a handler can still find that its work is done.
func (g *Gate) Enter(ctx context.Context, command *pb.Command, controls *pb.Controls) (*Pass, error) {
	pass := &Pass{Gate: g, command: command, surroundings: policy.Surroundings{
		Cluster: g.cluster.Name, OwnNamespace: g.cluster.OwnNamespace, DryRun: g.dryRun, Controls: controls,
	}}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		pass.rules, err = g.Live.RefreshRules(ctx)
		return err
	})
	reads.Go(func() (err error) {
		pass.surroundings.KubeSystem, err = g.Live.Named(ctx, kinds.Namespace, "", policy.KubeSystem)
		return err
	})
	reads.Go(func() (err error) {
		pass.surroundings.Namespace, err = g.Live.Named(ctx, kinds.Namespace, "", command.GetTarget().GetNamespace())
		return err
	})
	return pass, reads.Wait()
}

// RefreshWorkload reads the workload that the command is about. It returns nil if that is gone.
func (p *Pass) RefreshWorkload(ctx context.Context) (*refresh.Workload, error) {
	subject := p.command.GetSubject()
	object, pods, gone, err := p.Live.Workload(ctx, subject, p.command.GetRefresh().GetControllers())
	if gone || err != nil {
		return nil, err
	}
	return &refresh.Workload{Surroundings: p.surroundings, Ref: subject, Object: object, Pods: refresh.LivePods(pods), Rules: p.rules}, nil
}

// admit refuses a write to the object, or returns nil.
func (p *Pass) admit(object *pb.Object) error {
	if object.GetRef().GetUid() != p.command.GetTarget().GetUid() || p.surroundings.Namespace == nil {
		return ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is not the object that was decided on", ledger.Describe(object.GetRef()))
	}
	var under []*rules.Common
	for _, decided := range p.command.GetRules() {
		i := slices.IndexFunc(p.rules, func(rule *rules.Refresh) bool { return proto.Equal(rule.Ref, decided) })
		if i < 0 {
			return ledger.Say(ledger.Waiting, ledger.RuleChanged, "%s has changed or is gone since this was decided", ledger.RuleKey(decided))
		}
		under = append(under, &p.rules[i].Common)
	}
	if hold := p.surroundings.Hold(under); hold != nil {
		return hold
	}
	if protection := p.surroundings.Protection(under, object); protection != nil {
		return protection.WithResult(ledger.Waiting)
	}
	return nil
}
