package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/version"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// LeaseTTL is how long a lease or a heartbeat outlives its last renewal.
	LeaseTTL   = 5 * time.Second
	renewEvery = time.Second
	stragglers = 20 * time.Millisecond
)

// The states of an instance.
const (
	Starting = "starting"
	Ready    = "ready"
	Standby  = "standby"
	// Refused is a watcher whose cluster is not the one that is known under its name.
	Refused = "refused"
)

// IsActive reports whether an instance in this state does its service's work, or is about to.
func IsActive(state string) bool { return state != Standby && state != Refused }

// State is a service's state, safe for concurrent use. The zero value is Starting.
type State struct {
	// ClockSkew, if set, says how far the service's clock is ahead of its cluster's.
	ClockSkew func() time.Duration

	value    atomic.Pointer[string]
	warnings atomic.Pointer[[]string]
}

// Set changes the state.
func (s *State) Set(state string) { s.value.Store(&state) }

// Get returns the state.
func (s *State) Get() string {
	if state := s.value.Load(); state != nil {
		return *state
	}
	return Starting
}

func (b *Bus) presence(ctx context.Context) (jetstream.KeyValue, error) {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	return b.js.KeyValue(ctx, presenceBucket)
}

// Heartbeat announces this instance, with the state that it has at each beat, until ctx ends.
func (b *Bus) Heartbeat(ctx context.Context, cluster string, dryRun bool, state *State) {
	key := join("instance.", cluster, b.service, b.instance)
	var bucket jetstream.KeyValue
	var (
		announced     string
		announcedSkew time.Duration
		at            time.Time
	)
	for backoff.Sleep(ctx, 100*time.Millisecond) {
		instance := &pb.Instance{
			Service: b.service, Cluster: cluster, Id: b.instance, State: state.Get(), Version: version.String(), DryRun: dryRun,
			Time: timestamppb.Now(), Warnings: state.Warnings(), Problem: b.Problem(),
		}
		if state.ClockSkew != nil {
			instance.ClockSkew = durationpb.New(state.ClockSkew())
		}
		now := fmt.Sprint(instance.GetState(), instance.GetProblem(), instance.GetWarnings())
		skew := instance.GetClockSkew().AsDuration()
		if now == announced && (skew-announcedSkew).Abs() < LeaseTTL && time.Since(at) < renewEvery {
			continue
		}
		beat, err := proto.Marshal(instance)
		if err == nil && bucket == nil {
			bucket, err = b.presence(ctx)
		}
		if err == nil {
			_, err = bucket.Put(ctx, key, beat)
		}
		if err == nil { // the service itself reports an outage of the bus
			announced, announcedSkew, at = now, skew, time.Now()
		}
	}
	if bucket != nil {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = bucket.Delete(leaving, key) // otherwise it expires
	}
}

// ClusterSkew returns how far a clock that read now at a heartbeat is ahead of the cluster of the instance that sent it.
// It is 0 if the heartbeat does not say.
func ClusterSkew(beat *pb.Instance, now time.Time) time.Duration {
	if beat.GetClockSkew() == nil {
		return 0
	}
	return now.Sub(beat.GetTime().AsTime()) + beat.GetClockSkew().AsDuration()
}

// WatchInstances calls seen with every heartbeat, the standing ones first, until ctx ends or the watch breaks.
func (b *Bus) WatchInstances(ctx context.Context, seen func(*pb.Instance)) error {
	return b.readInstances(ctx, true, seen)
}

// Instances lists the running services.
func (b *Bus) Instances(ctx context.Context) (instances []*pb.Instance, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = b.readInstances(ctx, false, func(instance *pb.Instance) {
		instances = append(slices.DeleteFunc(instances, func(earlier *pb.Instance) bool { return earlier.GetId() == instance.GetId() }), instance)
	})
	return instances, err
}

func (b *Bus) readInstances(ctx context.Context, follow bool, seen func(*pb.Instance)) error {
	bucket, err := b.presence(ctx)
	if errors.Is(err, jetstream.ErrBucketNotFound) && !follow {
		return nil
	}
	if err != nil {
		return err
	}
	watcher, err := bucket.Watch(ctx, "instance.>", jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	defer func() { _ = watcher.Stop() }()
	var end <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-end:
			return nil
		case entry, open := <-watcher.Updates():
			instance := &pb.Instance{}
			switch {
			case !open:
				return errors.New("the watch of heartbeats ended")
			case entry == nil && !follow:
				// The client counts to the end of the standing ones. A beat during the reading moves its key to the back.
				end = time.After(stragglers)
			case entry != nil && proto.Unmarshal(entry.Value(), instance) == nil &&
				entry.Key() == join("instance.", instance.GetCluster(), instance.GetService(), instance.GetId()): // nobody speaks for another
				seen(instance)
			}
		}
	}
}
