package bus

import "github.com/nats-io/nats.go/jetstream"

// FollowLeader has a reader take another server's stream for the leader of its own, so that a test can make it lag.
func (r *Reader) FollowLeader(leader jetstream.Stream) { r.stream = leader }
