package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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

// resolveTag asks the registry for a tag's digest, and stores what it says, or that it said nothing. before is the tag as of
// the start. It returns the revision of the record.
func (p *Planner) resolveTag(ctx context.Context, record pushes.Record, before *pb.Tag, demand tagDemand) (uint64, error) {
	found := p.askRegistry(ctx, record, before, demand)
	var newPush *pb.Push
	revision, err := p.updateTag(ctx, record, demand.teams, func(stored *pb.Tag) *pb.Tag {
		newPush = nil // This function runs again after a conflict.
		record.KeepLate(before, stored)
		tag, changed := withLookUp(stored, record.Image, before.GetLate(), found, demand)
		if !changed {
			return nil
		}
		record.Claim(stored, tag)
		if !proto.Equal(pushes.Newest(tag), pushes.Newest(stored)) {
			newPush = tag.GetPushes()[len(tag.GetPushes())-1]
		}
		return tag
	})
	if err == nil && newPush != nil {
		p.Log.InfoContext(ctx, "a look-up found a push",
			"image", record.Name(), "digest", newPush.GetDigest(), "cause", newPush.GetId(), "baseline", newPush.GetBaseline())
	}
	return revision, err
}

// updateTag stores what change makes of a tag, unless that is nil, and returns the revision of the record. For a namespace's
// record, change gets the tag with the pushes that have come since, in the common record and in these of teams.
func (p *Planner) updateTag(
	ctx context.Context, record pushes.Record, teams []*pb.Tag, change func(*pb.Tag) *pb.Tag,
) (revision uint64, err error) {
	var common *pb.Tag
	teams = slices.Clone(teams)
	for i, team := range teams { // What a look-up has found may be from before a push that has come meanwhile.
		if teams[i], _, err = bus.Get(ctx, p.Bus, &pb.Tag{Image: team.GetImage()}); err != nil {
			return 0, err
		}
	}
	if !record.IsCommon() {
		if common, _, err = bus.Get(ctx, p.Bus, &pb.Tag{Image: record.Image}); err != nil {
			return 0, err
		}
	}
	if err := bus.Update(ctx, p.Bus, &pb.Tag{Image: record.Name()}, func(stored *pb.Tag) proto.Message {
		if !record.IsCommon() {
			stored = record.Merge(common, stored, teams...)
		}
		tag := change(stored)
		if tag == nil {
			return nil
		}
		tag.Image = record.Name()
		return tag
	}); err != nil {
		return 0, err
	}
	_, revision, err = bus.Get(ctx, p.Bus, &pb.Tag{Image: record.Name()})
	return revision, err
}

// ask asks where a tag points, or with a comparison for that. Of a list of tags it asks for the selections.
func (p *Planner) ask(ctx context.Context, record pushes.Record, demand tagDemand, comparison *pb.Comparison) *pb.RegistryAnswer {
	query := &pb.RegistryQuery{
		Image: record.Image, Comparison: comparison, PullSecrets: demand.pullSecrets, Cluster: record.Cluster, Namespace: record.Namespace,
		Selections: demand.selections,
	}
	return p.Registry.Ask(ctx, p.Bus.AskRegistry, query, time.Time{})
}

// askRegistry returns a tag's digest, or the problem with getting it. It logs only the first problem of a series.
func (p *Planner) askRegistry(ctx context.Context, record pushes.Record, before *pb.Tag, demand tagDemand) *pb.LookUp {
	found := &pb.LookUp{After: pushes.Newest(before), Time: timestamppb.Now()}
	answer := p.ask(ctx, record, demand, nil)
	found.Digest, found.Children = answer.GetDigest(), answer.GetChildren()
	if answer.GetProblem() == "" {
		lookUpsCounter.WithLabelValues("found").Inc()
		return found
	}
	if ctx.Err() != nil {
		return found
	}
	lookUpsCounter.WithLabelValues("failed").Inc()
	found.Problem, found.Missing = answer.GetProblem(), answer.GetMissing()
	if before.GetLookUp().GetProblem() == "" {
		p.Log.WarnContext(ctx, "cannot look a tag up; pushes go on as they were announced",
			"image", record.Name(), "polled", len(demand.pollingClusters) > 0, "error", found.GetProblem())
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
// nothing. It returns the revision of the record.
func (p *Planner) compareDigests(ctx context.Context, record pushes.Record, demand tagDemand) (uint64, error) {
	var compared []*pb.Comparison
	for _, asked := range demand.comparisons {
		answer := p.ask(ctx, record, demand, asked)
		comparison := proto.CloneOf(asked)
		comparison.Result, comparison.Problem = answer.GetResult(), fmt.Sprintf("%.300s", answer.GetProblem())
		compared = append(compared, comparison)
	}
	return p.updateTag(ctx, record, demand.teams, func(stored *pb.Tag) *pb.Tag {
		return pushes.WithComparisons(cmp.Or(stored, &pb.Tag{}), compared)
	})
}
