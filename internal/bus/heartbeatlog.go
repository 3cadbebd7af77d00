package bus

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// heartbeatLog follows the heartbeats for a while, for a caller that lists the instances again and again.
type heartbeatLog struct {
	// began is when it began to follow them, and connection is the number of the connection that it is on.
	began      time.Time
	connection uint64

	mu sync.Mutex
	// beats holds the last heartbeat under each key.
	beats map[string]heardBeat
	// heard is when any was last heard.
	heard time.Time
}

type heardBeat struct {
	instance *pb.Instance
	at       time.Time
}

// RecentInstances is Instances for a caller that asks often. After KeepReaders, it may lack the last moment.
func (b *Bus) RecentInstances(ctx context.Context) ([]*pb.Instance, error) {
	if b.kept.repeated(presenceStream) == nil {
		return b.Instances(ctx)
	}
	log := b.heartbeats.Load()
	if log == nil || log.connection != b.Connections() || time.Since(log.began) > keptFor {
		next := &heartbeatLog{began: time.Now(), connection: b.Connections(), beats: map[string]heardBeat{}}
		if b.heartbeats.CompareAndSwap(log, next) {
			go next.follow(context.WithoutCancel(ctx), b)
		}
	} else if instances, isWhole := log.instances(); isWhole {
		return instances, nil
	}
	return b.Instances(ctx)
}

// follow ends after keptFor. If it fails before that, the log falls silent, and is then not used.
func (l *heartbeatLog) follow(ctx context.Context, b *Bus) {
	ctx, cancel := context.WithTimeout(ctx, keptFor)
	defer cancel()
	bucket, err := b.presence(ctx)
	if err != nil {
		return
	}
	watcher, err := bucket.Watch(ctx, "instance.>", jetstream.UpdatesOnly())
	if err != nil {
		return
	}
	defer func() { _ = watcher.Stop() }()
	for {
		select {
		case <-ctx.Done():
			return
		case entry, open := <-watcher.Updates():
			if !open {
				return
			}
			l.note(entry)
		}
	}
}

func (l *heartbeatLog) note(entry jetstream.KeyValueEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = time.Now()
	if instance := instanceIn(entry); instance != nil {
		l.beats[entry.Key()] = heardBeat{instance: instance, at: l.heard}
	} else if entry != nil { // The instance has taken its heartbeat away.
		delete(l.beats, entry.Key())
	}
}

// instances returns those that are running. That is whole once the log is older than any heartbeat that it has missed, and
// for as long as it hears some. The caller's own comes every second.
func (l *heartbeatLog) instances() (instances []*pb.Instance, isWhole bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, beat := range l.beats {
		if time.Since(beat.at) < LeaseTTL {
			instances = append(instances, proto.CloneOf(beat.instance))
		}
	}
	return instances, time.Since(l.began) > LeaseTTL && time.Since(l.heard) < 2*renewEvery
}
