package chaos

import (
	"context"
	"errors"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// DiskFull has the writes of one NATS server fail, or those of all.
const DiskFull = "disk full"

// fillDisks ends its fault in the way that Sexton's messages advise for an outside NATS: with room, and a restart of the server.
func (r *run) fillDisks(ctx context.Context, f *fault) (err error) {
	nodes := r.nats.Nodes
	f.where = "on every server"
	if f.variant%2 == 0 {
		leader := r.nats.Nodes[r.leaderOf(ctx, "SEXTON_STATE")]
		nodes = []*rig.NATSNode{leader}
		f.where = "on " + leader.Name
	}
	for _, node := range nodes {
		err = errors.Join(err, node.FillDisk())
	}
	f.length += time.Second
	f.end = func() error {
		for _, node := range nodes {
			node.Kill()
		}
		return r.nats.Start(ctx)
	}
	return err
}
