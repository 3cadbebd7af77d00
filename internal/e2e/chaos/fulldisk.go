package chaos

import (
	"context"
	"errors"
)

// DiskFull has the writes of one NATS server fail, or those of all.
const DiskFull = "disk full"

// fillDisks returns the cure that Sexton's messages name for an outside NATS: room, and a restart of the server.
func (r *run) fillDisks(ctx context.Context, which int) (where string, cure func() error, err error) {
	nodes, where := r.nats.Nodes, "on every server"
	if which%2 == 0 {
		leader := r.leaderOf(ctx, "SEXTON_STATE")
		nodes, where = nodes[leader:leader+1], "on "+nodes[leader].Name
	}
	for _, node := range nodes {
		err = errors.Join(err, node.FillDisk())
	}
	return where, func() error {
		for _, node := range nodes {
			node.Kill()
		}
		return r.nats.Start(ctx)
	}, err
}
