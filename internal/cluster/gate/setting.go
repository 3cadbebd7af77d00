package gate

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// setting is what the commands of a batch have in common, if they are of one rule and in one namespace.
type setting struct {
	rules                 *rules.Set
	kubeSystem, namespace *pb.Object
}

func (p *Pass) readSetting(ctx context.Context) (setting, error) {
	kind, name := p.job.RuleKind.Name, ""
	if p.command.GetRemoval() != nil { // No other rule has a say in such a delete, and there may be a thousand.
		name = RuleOf(p.command).GetName()
	}
	return p.settings.Get(kind+"/"+name+"/"+kinds.Home(p.command.GetTarget()), p.Began, func() (read setting, err error) {
		var reads errgroup.Group
		reads.Go(func() (err error) {
			read.rules, err = p.Shared.Rules(ctx, kind, name)
			return err
		})
		reads.Go(func() (err error) {
			read.kubeSystem, err = p.Shared.Named(ctx, kinds.Namespace, "", policy.KubeSystem)
			return err
		})
		reads.Go(func() (err error) {
			read.namespace, err = readHome(ctx, p.Shared, p.command.GetTarget())
			return err
		})
		err = reads.Wait()
		return read, err
	})
}

// readHome reads the namespace that an object is inside. It returns nil if there is none.
func readHome(ctx context.Context, reader *live.Reader, ref *pb.Ref) (*pb.Object, error) {
	if kinds.Home(ref) == "" {
		return nil, nil
	}
	return reader.Named(ctx, kinds.Namespace, "", kinds.Home(ref))
}
