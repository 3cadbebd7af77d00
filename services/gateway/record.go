package gateway

import (
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file records the changes that do not go through the API.

const (
	maxRecordedChanges = 1000
	// maxRefSize is more bytes than the kind, the names and the UID of any object have.
	maxRefSize = 2048
)

// unrecorded keeps a caller from taking a failure of the ledger for a failure of the change.
func unrecorded(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the change has been made, but is not in the ledger: %w", err)
}

// RecordPush makes one entry for a push to all clusters, and otherwise one in each of its clusters.
func (a api) RecordPush(ctx context.Context, request *pb.RecordPushRequest) (*pb.RecordPushResponse, error) {
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	named := pushes.Record{Image: pushes.RecordNamed(request.GetImage()).Image, Cluster: request.GetCluster()}
	push, _, err := a.findPush(ctx, named, request.GetPushId())
	if err != nil {
		return nil, err
	}
	clusters := push.GetClusters()
	switch own := callerOf(ctx).token.Clusters; {
	case request.GetCluster() != "":
		clusters = []string{request.GetCluster()}
	case len(own) > 0:
		clusters = own
	case len(clusters) == 0:
		clusters = []string{""}
	}
	clusters = slices.DeleteFunc(visibleClusters(ctx, clusters), func(name string) bool { return !pushes.Covers(push, name) })
	if push == nil || len(clusters) == 0 || !teamOf(ctx).IsJustFor(push) {
		return nil, notFound("push %.100q is not among the recent pushes of %.300q", request.GetPushId(), request.GetImage())
	}
	if !a.limits.allow(callerOf(ctx).rateKey(), 1) {
		return nil, connect.NewError(connect.CodeResourceExhausted, errTooFast)
	}
	did := "announced " + push.GetImage()
	if push.GetForce() {
		did += " with --force"
	}
	var entries []*pb.Entry
	for _, cluster := range clusters {
		entry := by.entry(ledger.Notify, ledger.Requested, did)
		entry.Cluster = cluster
		entry.Cause = push.GetId()
		entry.Sender = by.actor
		entry.Namespaces = teamOf(ctx).Namespaces
		entry.Pushed = push.GetReceived()
		entries = append(entries, entry)
	}
	return &pb.RecordPushResponse{}, a.record(ctx, entries...)
}

// RecordChanges records what `sexton unpin` or `sexton finalizers remove` has changed. It takes the caller's word for that.
func (a api) RecordChanges(ctx context.Context, request *pb.RecordChangesRequest) (*pb.RecordChangesResponse, error) {
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	action := ledger.Unpin
	did := "took its pins off with `sexton unpin`"
	if !request.GetUnpinned() {
		if err := rules.CheckFinalizer(request.GetRemovedFinalizer()); err != nil {
			return nil, invalid("say what was changed: %w", err)
		}
		action = ledger.RemoveFinalizer
		did = "took the finalizer " + request.GetRemovedFinalizer() + " off with `sexton finalizers remove`"
	}
	malformed := func(ref *pb.Ref) bool {
		return ref.GetKind() == "" || ref.GetName() == "" || proto.Size(ref) > maxRefSize
	}
	if len(request.GetTargets()) > maxRecordedChanges || slices.ContainsFunc(request.GetTargets(), malformed) {
		return nil, invalid("give at most %d objects, each with a kind and a name", maxRecordedChanges)
	}
	cluster, err := a.clusterWithUID(ctx, request.GetClusterUid())
	if err != nil {
		return nil, err
	}
	var entries []*pb.Entry
	for _, target := range request.GetTargets() {
		entry := by.entry(action, ledger.Requested, did)
		entry.Cluster = cluster
		entry.Target = target
		entry.Cause = entry.GetId()
		entries = append(entries, entry)
	}
	return &pb.RecordChangesResponse{Cluster: cluster}, a.record(ctx, entries...)
}

// clusterWithUID returns the name of the caller's cluster whose kube-system has a UID. Without a UID, the caller must have
// just one cluster.
func (a api) clusterWithUID(ctx context.Context, uid string) (string, error) {
	names, err := a.clusterNames(ctx)
	switch {
	case err != nil:
		return "", err
	case uid == "" && len(names) == 1:
		return names[0], nil
	case uid == "":
		return "", refused("it takes the right to get the namespace kube-system to tell which cluster this is")
	}
	for _, name := range names {
		identity, _, err := bus.Get(ctx, a.Bus, &pb.Identity{Cluster: name})
		if err != nil || identity.GetUid() == uid {
			return name, err
		}
	}
	return "", notFound("the kubeconfig's cluster is not one that this gateway knows and this token is for")
}
