package gateway

import (
	"context"
	"slices"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// noteExpiry tells dated deliveries for a tag without pushes how far tags have expired, since it may be one of those.
func (g *Gateway) noteExpiry(ctx context.Context, stored *pb.Tag, all []*pendingDelivery) error {
	isDated := func(pending *pendingDelivery) bool { return pending.Push.GetDated() != nil }
	if len(stored.GetPushes()) > 0 || !slices.ContainsFunc(all, isDated) {
		return nil
	}
	cursor, _, err := bus.Get(ctx, g.Bus, &pb.Cursor{Source: bus.ExpiredTags})
	for _, pending := range all {
		pending.ExpiredUpTo = cursor.GetTime()
	}
	return err
}
