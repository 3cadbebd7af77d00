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
	// lateBeatWait is how long a listing of the instances waits for heartbeats that were renewed while it was being read.
	lateBeatWait = 20 * time.Millisecond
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
	// UnansweredFor, if set, says how long ago that cluster last answered.
	UnansweredFor func() time.Duration

	value    atomic.Pointer[string]
	warnings atomic.Pointer[[]string]
	troubles atomic.Pointer[[]*pb.Finding]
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

// SetWarnings replaces what the service's heartbeat warns of.
func (s *State) SetWarnings(warnings []string) { s.warnings.Store(&warnings) }

// Warnings returns what the service's heartbeat warns of.
func (s *State) Warnings() []string {
	if warnings := s.warnings.Load(); warnings != nil {
		return *warnings
	}
	return nil
}

// SetTroubles replaces the findings in the service's heartbeat.
func (s *State) SetTroubles(troubles []*pb.Finding) { s.troubles.Store(&troubles) }

// presence opens the bucket of leases and heartbeats.
func (b *Bus) presence(ctx context.Context) (jetstream.KeyValue, error) {
	ctx, cancel, err := b.bounded(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	return b.js.KeyValue(ctx, presenceBucket)
}

// Heartbeat announces this instance until ctx ends: once a second, and sooner when its state changes.
func (b *Bus) Heartbeat(ctx context.Context, cluster string, dryRun bool, state *State) {
	key := join("instance.", cluster, b.service, b.instance)
	var (
		bucket jetstream.KeyValue
		last   announcement
	)
	for backoff.Sleep(ctx, 100*time.Millisecond) {
		instance := b.describeInstance(cluster, dryRun, state)
		next := announcementOf(instance)
		if !next.isDueAfter(last) {
			continue
		}
		beat, err := proto.Marshal(instance)
		if err == nil && bucket == nil {
			bucket, err = b.presence(ctx)
		}
		if err == nil {
			_, err = bucket.Put(ctx, key, beat)
		}
		// A failure is not logged here, since the service itself reports an outage of the bus.
		if err == nil {
			last = next
			last.stored = time.Now()
		}
	}
	if bucket != nil {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = bucket.Delete(leaving, key) // If this fails, the heartbeat expires.
	}
}

func (b *Bus) describeInstance(cluster string, dryRun bool, state *State) *pb.Instance {
	instance := &pb.Instance{
		Service:  b.service,
		Cluster:  cluster,
		Id:       b.instance,
		State:    state.Get(),
		Version:  version.String(),
		DryRun:   dryRun,
		Time:     timestamppb.Now(),
		Warnings: state.Warnings(),
		Problem:  b.Problem(),
	}
	if troubles := state.troubles.Load(); troubles != nil {
		instance.Troubles = *troubles
	}
	if state.ClockSkew != nil {
		instance.ClockSkew = durationpb.New(state.ClockSkew())
	}
	if state.UnansweredFor != nil {
		instance.UnansweredFor = durationpb.New(state.UnansweredFor())
	}
	return instance
}

// announcement is the part of a heartbeat that decides when the next one is due.
type announcement struct {
	status string
	skew   time.Duration
	stored time.Time
}

func announcementOf(instance *pb.Instance) announcement {
	return announcement{
		status: fmt.Sprint(instance.GetState(), instance.GetProblem(), instance.GetWarnings(), len(instance.GetTroubles())),
		skew:   instance.GetClockSkew().AsDuration(),
	}
}

func (a announcement) isDueAfter(last announcement) bool {
	clockHasJumped := (a.skew - last.skew).Abs() >= LeaseTTL
	return a.status != last.status || clockHasJumped || time.Since(last.stored) >= renewEvery
}

// ClusterSkew returns how far the caller's clock is ahead of the cluster of the instance that sent a heartbeat. now is the
// caller's time when the heartbeat arrived. The result is 0 if the heartbeat does not say.
func ClusterSkew(beat *pb.Instance, now time.Time) time.Duration {
	if beat.GetClockSkew() == nil {
		return 0
	}
	return now.Sub(beat.GetTime().AsTime()) + beat.GetClockSkew().AsDuration()
}

// WatchInstances calls seen with every heartbeat, first those that are stored already, until ctx ends or the watch breaks.
func (b *Bus) WatchInstances(ctx context.Context, seen func(*pb.Instance)) error {
	return b.readInstances(ctx, true, seen)
}

// Instances lists the running services.
func (b *Bus) Instances(ctx context.Context) (instances []*pb.Instance, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = b.readInstances(ctx, false, func(instance *pb.Instance) {
		instances = slices.DeleteFunc(instances, func(earlier *pb.Instance) bool { return earlier.GetId() == instance.GetId() })
		instances = append(instances, instance)
	})
	return instances, err
}

// readInstances calls seen with the heartbeats that are stored. With follow it goes on with each new one.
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
	return receiveInstances(ctx, watcher.Updates(), follow, seen)
}

func receiveInstances(ctx context.Context, updates <-chan jetstream.KeyValueEntry, follow bool, seen func(*pb.Instance)) error {
	var end <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-end:
			return nil
		case entry, open := <-updates:
			if !open {
				return errors.New("the watch of heartbeats ended")
			}
			// The client sends nil once it has delivered as many entries as the bucket had. A key that was renewed meanwhile
			// has moved to the back, and may be yet to come.
			if entry == nil && !follow {
				end = time.After(lateBeatWait)
			}
			if instance := instanceIn(entry); instance != nil {
				seen(instance)
			}
		}
	}
}

// instanceIn returns the heartbeat in an entry, or nil. A heartbeat counts only under its own key, so that no service
// can speak for another.
func instanceIn(entry jetstream.KeyValueEntry) *pb.Instance {
	instance := &pb.Instance{}
	if entry == nil || proto.Unmarshal(entry.Value(), instance) != nil {
		return nil
	}
	if entry.Key() != join("instance.", instance.GetCluster(), instance.GetService(), instance.GetId()) {
		return nil
	}
	return instance
}
