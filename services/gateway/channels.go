package gateway

import (
	"context"
	"errors"
	"slices"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ListChannels lists the active notifier's channels.
func (a api) ListChannels(ctx context.Context, _ *pb.ListChannelsRequest) (*pb.ListChannelsResponse, error) {
	answer, err := a.Bus.AskNotifier(ctx, &pb.NotifierQuery{})
	return answer.GetList(), err
}

// TestChannel has the notifier send a test to a channel.
func (a api) TestChannel(ctx context.Context, request *pb.TestChannelRequest) (*pb.TestChannelResponse, error) {
	if !annotation.IsChannelName(request.GetName()) { // It is not quoted, since it may be a URL.
		return nil, invalid("give the name of a channel, as `sexton channels list` shows it")
	}
	_, err := a.Bus.AskNotifier(ctx, &pb.NotifierQuery{Test: request.GetName()})
	if refusal, isRefusal := errors.AsType[bus.Refusal](err); isRefusal {
		return nil, refused("%w", refusal)
	}
	return &pb.TestChannelResponse{Name: request.GetName()}, err
}

// examineChannels finds the namespaces and workloads that name a channel which does not exist. The channels' own troubles
// come with the notifier's heartbeat.
func (a api) examineChannels(ctx context.Context, status *pb.StatusResponse) (findings []*pb.Finding) {
	var list *pb.ListChannelsResponse
	if slices.ContainsFunc(status.GetServices(), func(instance *pb.Instance) bool { return instance.GetService() == services.Notifier }) {
		var err error
		list, err = a.ListChannels(ctx, nil)
		findings = doctor.JudgeNotifier(list, err)
		if err != nil {
			return findings
		}
	}
	for _, cluster := range status.GetClusters() {
		names := &doctor.ChannelNames{Cluster: cluster.GetName(), List: list}
		err := bus.Scan(ctx, a.Bus, bus.Clusters(cluster.GetName()), func(state *pb.Cluster) { names.Compat = state.GetCompat() })
		for _, kind := range append([]string{kinds.Namespace}, kinds.Workloads.Keys()...) {
			err = errors.Join(err, bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(cluster.GetName(), kind), names.Check))
		}
		findings = append(findings, names.Judge(err)...)
	}
	return findings
}
