package planner

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The functions in this file run beside the loop, so they do not touch the view. What they store comes back to the loop
// through the state stream.

var lookUpsCounter = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "sexton_registry_lookups_total", Help: "Look-ups of tags: found, or failed.",
}, []string{"result"})

// resolveTag asks the registry for a tag's digest, and stores what it says, or that it said nothing. before is the tag's
// record as of the start. It returns the revision of the tag's record.
func (p *Planner) resolveTag(ctx context.Context, image string, before *pb.Tag, demand tagDemand) (uint64, error) {
	found := p.askRegistry(ctx, image, before, demand)
	var newPush *pb.Push
	if err := bus.Update(ctx, p.Bus, &pb.Tag{Image: image}, func(stored *pb.Tag) proto.Message {
		newPush = nil // This function runs again after a conflict.
		tag, changed := withLookUp(stored, image, before.GetLate(), found, demand)
		if !changed {
			return nil
		}
		if !proto.Equal(pushes.Newest(tag), pushes.Newest(stored)) {
			newPush = tag.GetPushes()[len(tag.GetPushes())-1]
		}
		return tag
	}); err != nil {
		return 0, err
	}
	if newPush != nil {
		p.Log.InfoContext(ctx, "a look-up found a push",
			"image", image, "digest", newPush.GetDigest(), "cause", newPush.GetId(), "baseline", newPush.GetBaseline())
	}
	_, revision, err := bus.Get(ctx, p.Bus, &pb.Tag{Image: image})
	return revision, err
}

// askRegistry returns a tag's digest, or the problem with getting it. It logs only the first problem of a series.
func (p *Planner) askRegistry(ctx context.Context, image string, before *pb.Tag, demand tagDemand) *pb.LookUp {
	found := &pb.LookUp{After: pushes.Newest(before), Time: timestamppb.Now()}
	resolution, err := p.Registry.Resolve(ctx, image, time.Time{})
	found.Digest, found.Children = resolution.Digest, resolution.Children
	if err == nil {
		lookUpsCounter.WithLabelValues("found").Inc()
		return found
	}
	if ctx.Err() != nil {
		return found
	}
	lookUpsCounter.WithLabelValues("failed").Inc()
	found.Problem = err.Error()
	if before.GetLookUp().GetProblem() == "" {
		p.Log.WarnContext(ctx, "cannot look a tag up; pushes go on as they were announced",
			"image", image, "polled", len(demand.pollingClusters) > 0, "error", err)
	}
	return found
}

// withLookUp returns a tag's record after a look-up. That first settles the push that came late, if there is one.
func withLookUp(tag *pb.Tag, image string, late *pb.Push, found *pb.LookUp, demand tagDemand) (_ *pb.Tag, changed bool) {
	if reviewed := pushes.ReviewLate(tag, late, found); reviewed != nil {
		tag = reviewed
		changed = true
	}
	if resolved := pushes.Resolve(tag, image, found, demand.pollingClusters, demand.renew); resolved != nil {
		tag = resolved
		changed = true
	}
	return tag, changed
}

// compareDigests asks the registry whether pairs of digests are of one image, and stores what it says, or that it said
// nothing. It returns the revision of the tag's record.
func (p *Planner) compareDigests(ctx context.Context, image string, comparisons []*pb.Comparison) (uint64, error) {
	var answers []*pb.Comparison
	for _, asked := range comparisons {
		answer := proto.CloneOf(asked)
		result, err := p.Registry.Compare(ctx, image, asked.GetPushed(), asked.GetReported())
		if err != nil {
			answer.Problem = fmt.Sprintf("%.300v", err)
		}
		answer.Result = result
		answers = append(answers, answer)
	}
	if err := bus.Update(ctx, p.Bus, &pb.Tag{Image: image}, func(stored *pb.Tag) proto.Message {
		if stored == nil {
			stored = &pb.Tag{Image: image}
		}
		return pushes.WithComparisons(stored, answers)
	}); err != nil {
		return 0, err
	}
	_, revision, err := bus.Get(ctx, p.Bus, &pb.Tag{Image: image})
	return revision, err
}
