package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// problemLasts is how long a failure counts as present. Services try again sooner than that.
	problemLasts = 2 * requestTimeout
	// opening stands for all calls but writes, where a problem says what has failed.
	opening = "opening"

	codeAccountFull    = jetstream.ErrorCode(server.JSAccountResourcesExceededErr)
	codeServerFull     = jetstream.ErrorCode(server.JSInsufficientResourcesErr)
	codeNoDiskLeft     = jetstream.ErrorCode(server.JSStorageResourcesExceededErr)
	codeNoMemoryLeft   = jetstream.ErrorCode(server.JSMemoryResourcesExceededErr)
	codeNoPeers        = jetstream.ErrorCode(server.JSClusterNoPeersErrF)
	codeSizeRequired   = jetstream.ErrorCode(server.JSStreamMaxBytesRequired)
	codeStreamTooLarge = jetstream.ErrorCode(server.JSStreamMaxStreamBytesExceeded)
	codeTooManyStreams = jetstream.ErrorCode(server.JSMaximumStreamsLimitErr)
)

// problem is a failure of the bus that a person may have to end.
type problem struct {
	// of is opening, or the second token of the subject that was written to.
	of   string
	text string
	time time.Time
}

// Problem says why the bus is failing this service, and what ends that. It is "" if nothing is known to be wrong.
func (b *Bus) Problem() string {
	if trouble := b.trouble(); trouble != nil {
		return trouble.Error()
	}
	if last := b.problem.Load(); last != nil && time.Since(last.time) < problemLasts {
		return last.text
	}
	return ""
}

// trouble is that of an embedded server, or nil.
func (b *Bus) trouble() error {
	if b.embedded == nil {
		return nil
	}
	return b.embedded.Trouble()
}

// stored takes the result of a write to a subject, and adds the cause and the way out to a failure.
func (b *Bus) stored(subject string, err error) error {
	kind, _, _ := strings.Cut(strings.TrimPrefix(subject, "sexton."), ".")
	return b.explain(kind, err)
}

func (b *Bus) explain(of string, err error) error {
	text := ""
	if err != nil {
		text = b.diagnose(of, err)
	}
	if text == "" {
		answered := err == nil || isConflict(err) || isAlreadyQueued(err)
		if last := b.problem.Load(); answered && last != nil && last.of == of {
			b.problem.CompareAndSwap(last, nil)
		}
		return err
	}
	// A delete says what it waits for, and its worker can do all else. An embedded server says itself when its trouble has ended.
	if of != "copy" && b.trouble() == nil {
		b.problem.Store(&problem{of: of, text: text, time: time.Now()})
	}
	return explained{text, err}
}

// explained reads as its cause and remedy, in the place of NATS's codes.
type explained struct {
	text  string
	cause error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

func (b *Bus) diagnose(of string, err error) string {
	unanswered := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) ||
		errors.Is(err, jetstream.ErrAsyncPublishTimeout)
	switch trouble := b.trouble(); {
	case errors.Is(err, ErrTooOld) || errors.Is(err, ErrFormat):
		return err.Error()
	case isStreamFull(err) && of == "copy":
		return "the copies have used up their part of the budget; raise --storage, or lower --retention"
	case isStreamFull(err):
		return "a stream has used up its part of the budget; raise --storage"
	case errorCode(err) == codeSizeRequired:
		return "the account demands a size for each stream, and its room cannot be measured; pass --storage"
	case errorCode(err) == codeTooManyStreams:
		return fmt.Sprintf("the account allows too few streams; raise its max_streams, since Sexton needs %d", len(Layout{}.streams()))
	case lacksRoom(err) && b.embedded != nil:
		return "the bus has no room left on its disk; enlarge that, or lower --retention or --storage"
	case lacksRoom(err):
		return "NATS has no room left; raise the limit on storage of its servers or of the account, or lower --retention or --storage"
	case trouble != nil && errorCode(err) == 0:
		return trouble.Error()
	case b.embedded != nil:
		return ""
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) ||
		of == opening && errors.Is(err, nats.ErrNoResponders):
		return "JetStream is not running; enable it for the server and the account " +
			"or, if a full disk has stopped it, make room and restart NATS"
	case unanswered && b.Connected():
		return "JetStream does not answer; if the log of a NATS server tells of a full disk or a write error, " +
			"make room and restart that server (`sexton serve nats` restarts itself)"
	default:
		return ""
	}
}

func isStreamFull(err error) bool {
	apiError, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiError.ErrorCode == codeStoreFailed && apiError.Description == server.ErrMaxBytes.Error()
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

// TryWrite returns nil if the state takes a write, which only making one can tell of an outside NATS. It is for the gateway.
func (b *Bus) TryWrite(ctx context.Context) error {
	if trouble := b.trouble(); trouble != nil {
		return trouble
	}
	return b.Put(ctx, Event{Data: &pb.Cursor{Source: "write-test", Time: timestamppb.Now()}})
}
