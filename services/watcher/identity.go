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
	verifyTimeout   = 15 * time.Second
)

var (
	// errOtherCluster keeps a watcher from publishing, since in another cluster every known owner would look deleted.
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

// checkIdentity fails if the stored identity does not let the cluster with this UID use the name.
func (w *Watcher) checkIdentity(stored *pb.Identity, uid string) error {
	switch {
	case stored.GetForgetting():
		return errForgotten
	case stored.GetUid() != "" && stored.GetUid() != uid:
		return fmt.Errorf("%w: its kube-system has UID %s, and the one at %s has %s; if it was replaced, run `sexton clusters forget %s`",
			errOtherCluster, stored.GetUid(), w.Cluster.Host, uid, w.Cluster.Name)
	default:
		return nil
	}
}

// precheckIdentity fails only if the watcher is sure to be refused. A watcher that cannot tell goes on to its term, in
// which it can report its trouble.
func (w *Watcher) precheckIdentity(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, precheckTimeout)
	defer cancel()
	stored, _, err := bus.Get(ctx, w.Bus, &pb.Identity{Cluster: w.Cluster.Name})
	if err != nil || stored.GetUid() == "" {
		return w.checkIdentity(stored, "")
	}
	uid, err := clusterUID(ctx, live.NewReader(w.Cluster))
	if err != nil {
		uid = stored.GetUid()
	}
	return w.checkIdentity(stored, uid)
}

// verifyCluster checks that the API server is the cluster that is known under the name, and takes the name if it is free.
// The first time, it also checks the store against its witness.
func (m *reflectorManager) verifyCluster(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	var uid string
	if err := kube.Persist(ctx, func() (err error) {
		uid, err = clusterUID(ctx, m.live)
		return err
	}); err != nil {
		return err
	}
	if err := m.claimName(ctx, uid); err != nil {
		return err
	}
	if err := m.witness.checkOnce(ctx); err != nil {
		return err
	}
	m.closeVerified.Do(func() { close(m.verified) })
	return nil
}

// claimName stores the cluster's UID under its name, unless it is there already. It fails if the name is not free.
func (m *reflectorManager) claimName(ctx context.Context, uid string) error {
	var refusal error
	claim := func(stored *pb.Identity) proto.Message {
		refusal = errors.Join(m.checkIdentity(stored, uid), m.checkNotForgotten(stored))
		if refusal != nil || stored.GetUid() == uid {
			return nil
		}
		// This time is compared with the creation times of rules, so it goes by the API server's clock too.
		rejoined := timestamppb.New(m.Cluster.Now())
		return &pb.Identity{Cluster: m.Cluster.Name, Uid: uid, Forgotten: stored.GetForgotten(), Rejoined: rejoined}
	}
	err := m.term.Retry(ctx, func() error { return bus.Update(ctx, m.Bus, &pb.Identity{Cluster: m.Cluster.Name}, claim) })
	return errors.Join(refusal, err)
}

// checkNotForgotten fails if the name was forgotten during this term, since the facts that the term knows of are then gone.
func (m *reflectorManager) checkNotForgotten(identity *pb.Identity) error {
	if identity.GetForgetting() || !identity.GetForgotten().AsTime().Equal(m.lastForgotten) {
		return errForgotten
	}
	return nil
}
