// Package gate makes every change to users' objects.
//
// Each write is conditional on the object's UID and resourceVersion, so it fails with a conflict unless the object
// is exactly as the caller read it. Each is refused, with a *ledger.Verdict as its error, if a rule that the command
// was decided under has changed or holds it back, if a pause, a dry run or a closed window covers it, if it lacks
// an approval, or if the object is protected. Rules and namespaces are read from the cluster for every attempt, so none
// of this depends on a watcher.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/support/coalesce"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Gate guards one cluster.
type Gate struct {
	Live    *live.Reader
	cluster *kube.Cluster
	dryRun  bool
	// granted remembers the pods whose failed eviction has used up a disruption of their budget that could not be given back.
	granted  *cache.Expiring
	settings coalesce.Reads[setting]
}

// New returns a gate. With dryRun it refuses every write.
func New(cluster *kube.Cluster, dryRun bool) *Gate {
	return &Gate{Live: live.NewReader(cluster), cluster: cluster, dryRun: dryRun, granted: cache.NewExpiring()}
}

// Pass holds what was true when one attempt at a command began. Its methods make the writes.
type Pass struct {
	*Gate
	Surroundings policy.Surroundings
	// Rules holds the cluster's rules of the command's kind. For a delete under a brake it holds just the command's own.
	Rules *rules.Set
	// Shared is for reads that need only begin after the attempt did. Concurrent attempts can share more of those.
	Shared *live.Reader
	Began  time.Time

	command *pb.Command
	job     *job.Definition
	// namespaces holds those that were read for objects other than the target.
	namespaces map[string]*pb.Object
	// presumed is the target as its watcher last saw it, or nil if the target is read. See MayPresume.
	presumed *pb.Object
	// isFirst is as in Request.
	isFirst bool
	// isRecent is set if the target came from live.Reader.RecentTarget, and so is only presumed too.
	isRecent bool
	// presumedPods holds the pods of a presumed workload.
	presumedPods []*pb.Object
	// sent is set once a write has had the API server check the target's version.
	sent bool
	// keeper is nil if no copies are kept.
	keeper Keeper
	// undoable is set if a whole copy was stored before the last delete.
	undoable bool
	// rehearsal is set by Rehearse.
	rehearsal bool
	// workloadAncestors is set for a job that is about workloads. Its reads end with the attempt's context.
	workloadAncestors func(*pb.Object) ([]*pb.Object, error)
}

// Request is an attempt at a command.
type Request struct {
	Command  *pb.Command
	Controls *pb.Controls
	Began    time.Time
	// IsFirst is set for the first try at a command, which is likely to end in a write.
	IsFirst bool
	// Presumed, if set, takes the place of a read of the target. See MayPresume.
	Presumed *pb.Object
	Keeper   Keeper
}

// Enter reads what bears on a command. It refuses nothing yet, so that a handler can still find that its work is done.
func (g *Gate) Enter(ctx context.Context, request Request) (*Pass, error) {
	command := request.Command
	definition, err := JobOf(command)
	if err != nil {
		return nil, err
	}
	pass := &Pass{
		Gate: g,
		Surroundings: policy.Surroundings{
			Cluster:      g.cluster.Name,
			OwnNamespace: g.cluster.OwnNamespace,
			DryRun:       g.dryRun,
			Controls:     request.Controls,
			Compat:       command.GetCompat(),
		},
		Shared:     g.Live.After(request.Began),
		Began:      request.Began,
		command:    command,
		job:        definition,
		namespaces: map[string]*pb.Object{},
		isFirst:    request.IsFirst,
		presumed:   request.Presumed,
		keeper:     request.Keeper,
	}
	// Without a time, no window holds the command back.
	if !slices.Contains(definition.Work.OutsideWindows, command.GetAction()) {
		pass.Surroundings.Now = g.cluster.Now()
	}
	if definition.AboutWorkloads {
		pass.workloadAncestors = func(object *pb.Object) ([]*pb.Object, error) { return pass.readWorkloadAncestors(ctx, object) }
	}
	if err := pass.gather(ctx); err != nil {
		return nil, err
	}
	// A cluster is identified by the UID of its kube-system.
	if want := command.GetClusterUid(); want != "" && pass.Surroundings.KubeSystem.GetRef().GetUid() != want {
		return nil, ledger.Say(ledger.Waiting, ledger.WrongCluster, "the API server at %s is not the cluster that is known as %s",
			g.cluster.Host, g.cluster.Name)
	}
	return pass, nil
}

// gather reads the command's setting, and at the same time the pods of a presumed workload.
func (p *Pass) gather(ctx context.Context) error {
	var pods errgroup.Group
	if workload := p.presumed.GetWorkload(); workload != nil && p.job.AboutWorkloads {
		pods.Go(func() (err error) {
			namespace := p.command.GetTarget().GetNamespace()
			p.presumedPods, err = p.Live.Pods(ctx, namespace, workload.GetSelector(), p.job.Work.PodControllers(p.command))
			return err
		})
	}
	read, err := p.readSetting(ctx)
	p.Rules, p.Surroundings.KubeSystem, p.Surroundings.Namespace = read.rules, read.kubeSystem, read.namespace
	return cmp.Or(err, pods.Wait())
}

// ClusterTime returns the time on the API server's clock.
func (g *Gate) ClusterTime() time.Time { return g.cluster.Now() }

// Rehearse returns a pass under rules that need not be applied, whose DeleteListed only checks.
func Rehearse(ctx context.Context, cluster *kube.Cluster, command *pb.Command, under *rules.Set) (*Pass, error) {
	pass, err := New(cluster, true).Enter(ctx, Request{Command: command})
	if err != nil {
		return nil, err
	}
	pass.Rules = under
	pass.rehearsal = true
	return pass, nil
}

// ErrUnknownCommand is the error for a command that no job of this release issues.
var ErrUnknownCommand = errors.New("this release does not know the command")

// JobOf returns the job that a command is of.
func JobOf(command *pb.Command) (*job.Definition, error) {
	definition, err := jobs.All.Named(command.GetCaseKey().GetJob())
	if err != nil || !slices.Contains(definition.Work.Actions, command.GetAction()) {
		return nil, fmt.Errorf("%w %q of the job %q; upgrade Sexton",
			ErrUnknownCommand, command.GetAction(), command.GetCaseKey().GetJob())
	}
	return definition, nil
}

// RuleOf returns the first rule of a command, or nil.
func RuleOf(command *pb.Command) *pb.RuleRef {
	if len(command.GetRules()) == 0 {
		return nil
	}
	return command.GetRules()[0]
}
