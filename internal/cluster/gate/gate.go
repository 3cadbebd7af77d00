// Package gate makes every change to users' objects.
//
// Each write is conditional on the object's UID and resourceVersion, so it fails with a conflict unless the object
// is exactly as the caller read it. Each is refused, with a *ledger.Verdict as its error, if a rule that the command
// was decided under has changed or holds it back, if a pause or a dry run covers it, if it lacks an approval,
// or if the object is protected. Rules and namespaces are read from the cluster for every attempt, so none of this depends on a watcher.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Gate guards one cluster.
type Gate struct {
	Live    *live.Reader
	cluster *kube.Cluster
	dryRun  bool
	// granted holds the disruptions that evictions have used up, and that could not be given back.
	granted *cache.Expiring
}

// New returns a gate. With dryRun it refuses every write.
func New(cluster *kube.Cluster, dryRun bool) *Gate {
	return &Gate{Live: live.NewReader(cluster), cluster: cluster, dryRun: dryRun, granted: cache.NewExpiring()}
}

// Pass holds what was true when one attempt at a command began. Its methods make the writes.
type Pass struct {
	*Gate
	Surroundings policy.Surroundings
	// Rules holds the cluster's rules of the command's kind.
	Rules *rules.Set
	// Together makes the reads that need only be later than the start of the attempt, so commands in hand share more.
	Together *live.Reader
	Began    time.Time

	command *pb.Command
	job     *job.Definition
	// namespaces holds those that were read for objects other than the target.
	namespaces map[string]*pb.Object
	// pods holds those of a presumed workload, and sent is set once the API server has had its say on the target.
	presumed *pb.Object
	pods     []*pb.Object
	sent     bool
	// keeper is nil if no copies are kept.
	keeper              Keeper
	undoable, rehearsal bool
	// protectedParent is set for a refresh. It reads within the attempt's time.
	protectedParent func(*pb.Object) (*ledger.Verdict, error)
}

// Request is an attempt at a command.
type Request struct {
	Command  *pb.Command
	Controls *pb.Controls
	Began    time.Time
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
		Gate: g, Together: g.Live.After(request.Began), Began: request.Began,
		Surroundings: policy.Surroundings{
			Cluster: g.cluster.Name, OwnNamespace: g.cluster.OwnNamespace, DryRun: g.dryRun,
			Controls: request.Controls, Compat: command.GetCompat(),
		},
		command: command, job: definition, presumed: request.Presumed, keeper: request.Keeper, namespaces: map[string]*pb.Object{},
	}
	if command.GetAction() != ledger.AddFinalizer { // as in the policy
		pass.Surroundings.Now = g.cluster.Now()
	}
	if definition.AboutWorkloads {
		pass.protectedParent = func(object *pb.Object) (*ledger.Verdict, error) { return pass.workloadProtection(ctx, object) }
	}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		pass.Rules, err = pass.Together.Rules(ctx, definition.RuleKind.Name)
		return err
	})
	reads.Go(func() (err error) {
		pass.Surroundings.KubeSystem, err = pass.Together.Named(ctx, kinds.Namespace, "", policy.KubeSystem)
		return err
	})
	reads.Go(func() (err error) {
		pass.Surroundings.Namespace, err = readHome(ctx, pass.Together, command.GetTarget())
		return err
	})
	if workload := pass.presumed.GetWorkload(); workload != nil && definition.AboutWorkloads {
		reads.Go(func() (err error) {
			pass.pods, err = g.Live.Pods(ctx, command.GetTarget().GetNamespace(), workload.GetSelector(), definition.Work.PodControllers(command))
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	if want := command.GetClusterUid(); want != "" && pass.Surroundings.KubeSystem.GetRef().GetUid() != want {
		return nil, ledger.Say(ledger.Waiting, ledger.WrongCluster, "the API server at %s is not the cluster that is known as %s", g.cluster.Host, g.cluster.Name)
	}
	return pass, nil
}

// ClusterTime returns the time on the API server's clock.
func (g *Gate) ClusterTime() time.Time { return g.cluster.Now() }

// Rehearse returns a pass under rules that need not be applied, whose DeleteListed only checks.
func Rehearse(ctx context.Context, cluster *kube.Cluster, command *pb.Command, under *rules.Set) (*Pass, error) {
	pass, err := New(cluster, true).Enter(ctx, Request{Command: command})
	if err == nil {
		pass.Rules, pass.rehearsal = under, true
	}
	return pass, err
}

// ErrUnknownCommand is the error for a command that no job of this release issues.
var ErrUnknownCommand = errors.New("this release does not know the command")

// JobOf returns the job that a command is of.
func JobOf(command *pb.Command) (*job.Definition, error) {
	definition, err := jobs.All.Named(command.GetCaseKey().GetJob())
	if err != nil || !slices.Contains(definition.Work.Actions, command.GetAction()) {
		return nil, fmt.Errorf("%w %q of the job %q; upgrade Sexton", ErrUnknownCommand, command.GetAction(), command.GetCaseKey().GetJob())
	}
	return definition, nil
}

// RuleOf returns the first rule of a command, or nil.
func RuleOf(command *pb.Command) *pb.RuleRef {
	for _, rule := range command.GetRules() {
		return rule
	}
	return nil
}

// readHome reads the namespace that an object is inside. It returns nil if there is none.
func readHome(ctx context.Context, reader *live.Reader, ref *pb.Ref) (*pb.Object, error) {
	if kinds.Home(ref) == "" {
		return nil, nil
	}
	return reader.Named(ctx, kinds.Namespace, "", kinds.Home(ref))
}

// admit refuses a write to the command's target, or returns nil.
func (p *Pass) admit(object *pb.Object) error {
	under, err := p.admitUnprotected(object)
	if err != nil {
		return err
	}
	protection := p.Surroundings.Protection(under, object)
	if protection == nil && p.protectedParent != nil {
		protection, err = p.protectedParent(object)
	}
	if protection != nil {
		return protection.WithResult(ledger.Waiting)
	}
	return err
}

// admitUnprotected is admit without the protections. It returns the rules that the command stands under.
func (p *Pass) admitUnprotected(object *pb.Object) ([]*rules.Common, error) {
	ref := object.GetRef()
	if ref.GetUid() != p.command.GetTarget().GetUid() {
		return nil, ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is not the object that was decided on", ledger.Describe(ref))
	}
	if kinds.Home(ref) != "" && p.Surroundings.Namespace == nil {
		return nil, ledger.Say(ledger.Skipped, ledger.TargetGone, "namespace %s is gone", kinds.Home(ref))
	}
	return p.standing()
}

// standing returns the rules that the command was decided under, unless one has changed or something holds them.
func (p *Pass) standing() ([]*rules.Common, error) {
	var under []*rules.Common
	all := p.Rules.All()
	for _, decided := range p.command.GetRules() {
		if decided.GetUid() == "" { // it only names a rule that was gone already, for the ledger
			continue
		}
		i := slices.IndexFunc(all, func(rule *rules.Common) bool { return proto.Equal(rule.Ref, decided) })
		if i < 0 {
			return nil, ledger.Say(ledger.Waiting, ledger.RuleChanged, "%s has changed or is gone since this was decided", ledger.RuleKey(decided))
		}
		under = append(under, all[i])
	}
	place := p.Surroundings
	if !place.Now.IsZero() { // the window may have closed during the attempt
		place.Now = p.cluster.Now()
	}
	if hold := place.Hold(under); hold != nil {
		return nil, hold
	}
	if outdated := policy.Outdated(place.Controls, p.command); outdated != nil {
		return nil, outdated
	}
	if ask := policy.NeedsApproval(under); ask != nil && !p.command.GetApproved() {
		return nil, ask
	}
	return under, nil
}
