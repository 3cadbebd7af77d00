package gateway

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A tag has several records: the common one, one for each team that has pushed it, and those of namespaces.

// placeAfterCommon tells the deliveries for a team's record which common push they come after. It also has the common record
// keep its repeats from now on, since such a repeat takes the team's namespaces back to its digest.
func (g *Gateway) placeAfterCommon(ctx context.Context, record pushes.Record, all []*pendingDelivery) error {
	if !record.IsTeams() {
		return nil
	}
	return bus.Update(ctx, g.Bus, &pb.Tag{Image: record.Image}, func(common *pb.Tag) proto.Message {
		for _, pending := range all {
			pending.Push.After = pushes.Newest(common)
		}
		if tag := pushes.WithTeams(common, record.Image); tag != nil {
			return tag
		}
		return nil
	})
}

// findPush returns the push with an id that the caller may know of, or nil, and the revision of its record. Ids are the
// senders' choice, so it looks among the caller's own pushes first. Of the record that is named, the cluster may be empty for any.
func (a api) findPush(ctx context.Context, named pushes.Record, id string) (_ *pb.Push, revision uint64, err error) {
	token := callerOf(ctx).token
	var tag *pb.Tag
	for _, record := range slices.Compact([]pushes.Record{pushes.TeamRecord(named.Image, token.Namespaces), storedAs(token, named)}) {
		if tag, revision, err = bus.Get(ctx, a.Bus, &pb.Tag{Image: record.Name()}); err != nil {
			return nil, 0, err
		}
		if push := pushes.Find(visiblePart(token, tag), id, named.Cluster); push != nil {
			return push, revision, nil
		}
	}
	// Only a reader is shown the pushes of others, and this reads every tag.
	if !tag.GetHasTeams() || token.Need(tokens.Read) != nil {
		return nil, 0, nil
	}
	var found *pb.Push
	err = bus.Scan(ctx, a.Bus, bus.Tags, func(tag *pb.Tag) {
		if record := pushes.RecordNamed(tag.GetImage()); record.IsTeams() && record.Image == named.Image {
			found = cmp.Or(found, pushes.Find(visiblePart(token, tag), id, named.Cluster))
		}
	})
	return found, 0, err
}

// storedAs returns the common record, unless one of a token's namespaces is named together with its cluster.
func storedAs(token *tokens.Token, named pushes.Record) pushes.Record {
	if named.Cluster == "" || named.Namespace == "" || !token.Namespaces.Has(named.Namespace) {
		return pushes.Record{Image: named.Image}
	}
	return named
}

// visiblePart returns a record with just the pushes that reach a token's clusters and namespaces.
func visiblePart(token *tokens.Token, tag *pb.Tag) *pb.Tag {
	return &pb.Tag{Pushes: slices.DeleteFunc(slices.Clone(tag.GetPushes()), func(push *pb.Push) bool {
		inCluster := len(push.GetClusters()) == 0 || slices.ContainsFunc(push.GetClusters(), func(name string) bool {
			return token.NeedCluster(name) == nil
		})
		return !inCluster || !token.Namespaces.Overlaps(namespaces.Set(push.GetOnlyNamespaces()))
	})}
}

// tagRevision returns the revision from which a planner has read every push of a tag that is for all, or for the caller's
// namespaces.
func (a api) tagRevision(ctx context.Context, image string) (uint64, error) {
	_, common, err := bus.Get(ctx, a.Bus, &pb.Tag{Image: image})
	own := pushes.TeamRecord(image, callerOf(ctx).token.Namespaces)
	if err != nil || own.IsCommon() {
		return common, err
	}
	_, revision, err := bus.Get(ctx, a.Bus, &pb.Tag{Image: own.Name()})
	return max(common, revision), err
}
