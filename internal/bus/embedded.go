package bus

import (
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file is all that the client and package server know of each other, apart from the users.

// Embedded is a server in this process. A client can ask it what no outside NATS tells.
type Embedded interface {
	nats.InProcessConnProvider
	// Trouble says why the server takes no writes and what ends that, or is nil.
	Trouble() error
	// Outage is the trouble if it has stopped JetStream, so that not even reads get an answer. Otherwise it is nil.
	Outage() error
	// Storage returns how many bytes the data folder holds, and how many it can hold.
	Storage() (stored, limit float64)
	// Room returns how many bytes the streams can have.
	Room() int64
	// Sync returns once all that the server has stored is on the disk.
	Sync() error
}

// StreamConfigs returns the settings of every stream that Sexton keeps, without limits or a retention.
func StreamConfigs() []jetstream.StreamConfig { return append(Layout{}.streams(), checkpointConfig()) }

// IsStateStream reports whether a name is that of the stream that holds the state.
func IsStateStream(name string) bool { return name == stateStream }

// Usable returns the part of some bytes that messages can have. A tenth is left for indexes, staged batches and messages
// that await their removal.
func Usable(bytes int64) int64 { return bytes / 10 * 9 }
