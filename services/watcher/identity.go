package watcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	precheckTimeout = 2 * time.Second
	identifyTimeout = 15 * time.Second
)

var (
	// errOtherCluster keeps a watcher from publishing, since there every known owner would look deleted.
	errOtherCluster = errors.New("another cluster is known under this name")
	errForgotten    = errors.New("the cluster's name is being forgotten")
)

// clusterUID reads what tells one cluster from another: the UID of kube-system.
func clusterUID(ctx context.Context, reader *live.Reader) (string, error) {
	namespace, err := reader.Named(ctx, kinds.Namespace, "", policy.KubeSystem)
	if err == nil && namespace == nil {
		err = errors.New("the cluster has no namespace kube-system")
	}
	return namespace.GetRef().GetUid(), err
}

func (w *Watcher) compare(known *pb.Identity, uid string) error {
	switch {
	case known.GetForgetting():
		return errForgotten
	case known.GetUid() != "" && known.GetUid() != uid:
		return fmt.Errorf("%w: its kube-system has UID %s, and the one at %s has %s; if it was replaced, run `sexton clusters forget %s`",
			errOtherCluster, known.GetUid(), w.Cluster.Host, uid, w.Cluster.Name)
	default:
		return nil
	}
}

// precheck fails only if the watcher is sure to be refused. One that cannot tell goes on, and reports its trouble.
func (w *Watcher) precheck(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, precheckTimeout)
	defer cancel()
	known, _, unread := bus.Get(ctx, w.Bus, &pb.Identity{Cluster: w.Cluster.Name})
	if unread != nil || known.GetUid() == "" {
		return w.compare(known, "")
	}
	uid, unreached := clusterUID(ctx, live.NewReader(w.Cluster))
	if unreached != nil {
		uid = known.GetUid()
	}
	return w.compare(known, uid)
}

// identify checks that the API server is the cluster that is known under the name, and takes the name if it is free.
func (c *crew) identify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	var uid string
	if err := kube.Persist(ctx, func() (err error) {
		uid, err = clusterUID(ctx, c.live)
		return err
	}); err != nil {
		return err
	}
	var refusal error
	claim := func(known *pb.Identity) proto.Message {
		if refusal = errors.Join(c.compare(known, uid), c.checkForgotten(known)); refusal != nil || known.GetUid() == uid {
			return nil
		}
		// It is compared with when rules were created, so it goes by the same clock.
		rejoined := timestamppb.New(c.Cluster.Now())
		return &pb.Identity{Cluster: c.Cluster.Name, Uid: uid, Forgotten: known.GetForgotten(), Rejoined: rejoined}
	}
	err := c.term.Persist(ctx, func() error { return bus.Update(ctx, c.Bus, &pb.Identity{Cluster: c.Cluster.Name}, claim) })
	if err != nil || refusal != nil {
		return errors.Join(refusal, err)
	}
	if err := c.witness.check(ctx); err != nil {
		return err
	}
	c.verify.Do(func() { close(c.verified) })
	return nil
}

// checkForgotten fails if the name was forgotten during this term, since the facts that the term knows of are then gone.
func (c *crew) checkForgotten(identity *pb.Identity) error {
	if identity.GetForgetting() || !identity.GetForgotten().AsTime().Equal(c.forgotten) {
		return errForgotten
	}
	return nil
}
