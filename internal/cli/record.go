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
func (k *kubeClient) record(ctx context.Context, changed []*pb.Ref, request *pb.RecordChangesRequest) {
	if len(changed) == 0 {
		return
	}
	if k.gateway.api.OperatorServiceClient == nil {
		k.warn("this is not in Sexton's ledger, since neither --server nor SEXTON_SERVER names a gateway")
		return
	}
	ctx = context.WithoutCancel(ctx)
	request.ClusterUid = k.clusterUID(ctx)
	request.Reason = k.reason
	var cluster string
	left := len(changed)
	for targets := range slices.Chunk(changed, recordedAtOnce) {
		request.Targets = targets
		calling, cancel := context.WithTimeout(ctx, recordTimeout)
		response, err := k.gateway.api.RecordChanges(calling, request)
		cancel()
		if err != nil {
			k.warn("the change of %s is not in Sexton's ledger: %v", plural(left, "object"), k.gateway.explain(err))
			return
		}
		cluster = response.GetCluster()
		left -= len(targets)
	}
	k.line("Recorded in the ledger of cluster %s.", cluster)
}

// clusterUID returns the UID of kube-system, by which the gateway tells clusters apart, or "" if the user may not read it.
func (k *kubeClient) clusterUID(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	namespace, _ := k.gate.Live.Named(ctx, kinds.Namespace, "", policy.KubeSystem)
	return namespace.GetRef().GetUid()
}
