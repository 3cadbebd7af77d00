package cli

import (
	"context"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// recordTimeout is short, since the change has been made, and Sexton may be gone.
	recordTimeout = 10 * time.Second
	// recordedAtOnce is as many objects as the gateway takes in one call.
	recordedAtOnce = 1000
)

// record puts changes that have been made into the ledger, even after Ctrl-C, or warns that they are not there.
func (d *direct) record(ctx context.Context, changed []*pb.Ref, request *pb.RecordChangesRequest) {
	if len(changed) == 0 {
		return
	}
	if d.gateway.api.OperatorServiceClient == nil {
		d.warn("this is not in Sexton's ledger, since neither --server nor SEXTON_SERVER names a gateway")
		return
	}
	ctx = context.WithoutCancel(ctx)
	request.ClusterUid, request.Reason = d.clusterUID(ctx), d.reason
	cluster, left := "", len(changed)
	for request.Targets = range slices.Chunk(changed, recordedAtOnce) {
		calling, cancel := context.WithTimeout(ctx, recordTimeout)
		response, err := d.gateway.api.RecordChanges(calling, request)
		cancel()
		if err != nil {
			d.warn("the change of %s is not in Sexton's ledger: %v", plural(left, "object"), d.gateway.explain(err))
			return
		}
		cluster, left = response.GetCluster(), left-len(request.GetTargets())
	}
	d.line("Recorded in the ledger of cluster %s.", cluster)
}

// clusterUID returns what the gateway tells clusters by, or "" if the user may not read it.
func (d *direct) clusterUID(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	namespace, _ := d.gate.Live.Named(ctx, kinds.Namespace, "", policy.KubeSystem)
	return namespace.GetRef().GetUid()
}
