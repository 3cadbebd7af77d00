package bus

import (
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// This file has the parts of JetStream's protocol for which nats.go has no names. They are spelt out, so that a client
// need not import the server. A test compares them with the server's own.

const (
	jsAPI       = "$JS.API."
	flowControl = "$JS.FC.>"

	// sourceHeader says from where a stream has copied a message.
	sourceHeader = "Nats-Stream-Source"
)

const (
	codeAccountFull       jetstream.ErrorCode = 10002
	codeNoPeers           jetstream.ErrorCode = 10005
	codeUnavailable       jetstream.ErrorCode = 10008
	codeServerFull        jetstream.ErrorCode = 10023
	codeTooManyStreams    jetstream.ErrorCode = 10027
	codeNoMemoryLeft      jetstream.ErrorCode = 10028
	codeNoDiskLeft        jetstream.ErrorCode = 10047
	codeInvalidConfig     jetstream.ErrorCode = 10052
	codeStoreFailed       jetstream.ErrorCode = 10077
	codeSizeRequired      jetstream.ErrorCode = 10113
	codeStreamTooLarge    jetstream.ErrorCode = 10122
	codeDuplicateInFlight jetstream.ErrorCode = 10158
	codeWriteInFlight     jetstream.ErrorCode = 10164
	codeBatchIncomplete                       = jetstreamext.JSErrCodeBatchPublishIncomplete
)

// Only their descriptions tell these errors apart, since both have codeStoreFailed.
const (
	streamIsFull  = "maximum bytes exceeded"
	subjectIsFull = "maximum messages per subject exceeded"
)

// snapshotRequest asks a server to send a snapshot of a stream to a subject.
type snapshotRequest struct {
	DeliverSubject string `json:"deliver_subject"`
	NoConsumers    bool   `json:"no_consumers"`
	ChunkSize      int    `json:"chunk_size"`
	WindowSize     int    `json:"window_size"`
}

// errorCode returns 0 for an error that is not JetStream's.
func errorCode(err error) jetstream.ErrorCode {
	if apiError, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiError.ErrorCode
	}
	return 0
}

// isConflict reports whether a compare-and-swap has failed.
func isConflict(err error) bool {
	return errorCode(err) == jetstream.JSErrCodeStreamWrongLastSequence || errorCode(err) == codeWriteInFlight
}

// isAlreadyQueued reports whether a command was refused because its queue has it already.
func isAlreadyQueued(err error) bool { return isStoreFailure(err, subjectIsFull) }

func isStreamFull(err error) bool { return isStoreFailure(err, streamIsFull) }

func isStoreFailure(err error, description string) bool {
	apiError, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiError.ErrorCode == codeStoreFailed && apiError.Description == description
}

// lacksRoom reports whether a server or an account refuses a write, or a stream's size, because of its limit.
func lacksRoom(err error) bool {
	switch errorCode(err) {
	case codeAccountFull, codeServerFull, codeNoDiskLeft, codeNoMemoryLeft:
		return true
	case codeNoPeers:
		return strings.Contains(err.Error(), "insufficient storage")
	default:
		return false
	}
}

// isAnyOf is errors.Is for several targets.
func isAnyOf(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
