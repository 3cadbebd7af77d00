package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// problemLasts is how long a failure counts as present. Services try again sooner than that.
const problemLasts = 2 * requestTimeout

// operation is a kind of call to JetStream. For a write it is the second token of the subject, such as "state". A problem
// ends when a call of the same kind succeeds.
type operation string

const (
	// opening stands for every call that is not a write.
	opening operation = "opening"
	// copying is the write of a copy of an object.
	copying operation = "copy"
)

// problem is a failure of the bus that a person may have to end.
type problem struct {
	operation operation
	text      string
	time      time.Time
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

// trouble says why an embedded server takes no writes. It is nil if the server does, or is not embedded.
func (b *Bus) trouble() error {
	if b.embedded == nil {
		return nil
	}
	return b.embedded.Trouble()
}

// explainWrite is explain for the result of a write to a subject.
func (b *Bus) explainWrite(subject string, err error) error {
	kind, _, _ := strings.Cut(strings.TrimPrefix(subject, "sexton."), ".")
	return b.explain(operation(kind), err)
}

// explain takes the result of a call, which may be nil. It rewords a failure whose cause and remedy it knows, and keeps
// what Problem returns up to date.
func (b *Bus) explain(op operation, err error) error {
	text := ""
	if err != nil {
		text = b.diagnose(op, err)
	}
	if text == "" {
		answered := err == nil || isConflict(err) || isAlreadyQueued(err)
		if last := b.problem.Load(); answered && last != nil && last.operation == op {
			b.problem.CompareAndSwap(last, nil)
		}
		return err
	}
	// A copy that fails is not the service's problem: the delete says what it waits for, and the worker can do all else.
	// An embedded server's trouble is not kept either, since Problem asks the server, which knows when it has ended.
	if op != copying && b.trouble() == nil {
		b.problem.Store(&problem{operation: op, text: text, time: time.Now()})
	}
	return explained{text, err}
}

// explained is an error whose text gives the cause and the remedy, in the place of NATS's codes.
type explained struct {
	text  string
	cause error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

// diagnose returns the cause of a failure and its remedy, or "" if they are not known.
func (b *Bus) diagnose(op operation, err error) string {
	if errors.Is(err, ErrTooOld) || errors.Is(err, ErrFormat) {
		return err.Error()
	}
	if text := b.diagnoseLimit(op, err); text != "" {
		return text
	}
	if b.embedded == nil {
		return b.diagnoseSilence(op, err)
	}
	if trouble := b.embedded.Trouble(); trouble != nil && errorCode(err) == 0 {
		return trouble.Error()
	}
	return ""
}

// diagnoseLimit covers what NATS refuses because of a limit of a stream, of the account or of the server.
func (b *Bus) diagnoseLimit(op operation, err error) string {
	switch {
	case isStreamFull(err) && op == copying:
		return "the copies have used up their part of the budget; raise --storage, or lower --retention"
	case isStreamFull(err):
		return "a stream has used up its part of the budget; raise --storage"
	case errorCode(err) == codeSizeRequired:
		return "the account demands a size for each stream, and its room cannot be measured; pass --storage"
	case errorCode(err) == codeTooManyStreams:
		return fmt.Sprintf("the account allows too few streams; raise its max_streams, since Sexton needs %d", streamsNeeded())
	case lacksRoom(err) && b.embedded != nil:
		return "the bus has no room left on its disk; enlarge that, or lower --retention or --storage"
	case lacksRoom(err):
		return "NATS has no room left; raise the limit on storage of its servers or of the account, or lower --retention or --storage"
	default:
		return ""
	}
}

// diagnoseSilence covers an outside NATS whose JetStream has stopped, or does not answer.
func (b *Bus) diagnoseSilence(op operation, err error) string {
	isDisabled := isAnyOf(err, jetstream.ErrJetStreamNotEnabled, jetstream.ErrJetStreamNotEnabledForAccount)
	nobodyServesAPI := op == opening && errors.Is(err, nats.ErrNoResponders)
	timedOut := isAnyOf(err, context.DeadlineExceeded, nats.ErrTimeout, jetstream.ErrAsyncPublishTimeout)
	switch {
	case isDisabled || nobodyServesAPI:
		return "JetStream is not running; enable it for the server and the account " +
			"or, if a full disk has stopped it, make room and restart NATS"
	case timedOut && b.Connected():
		return "JetStream does not answer; if the log of a NATS server tells of a full disk or a write error, " +
			"make room and restart that server (`sexton serve nats` restarts itself)"
	default:
		return ""
	}
}

// TryWrite returns nil if the state takes a write. An outside NATS shows that in no other way. Only the gateway's and the
// planner's users may write the record that it uses.
func (b *Bus) TryWrite(ctx context.Context) error {
	if trouble := b.trouble(); trouble != nil {
		return trouble
	}
	return b.Put(ctx, Event{Data: &pb.Cursor{Source: "write-test", Time: timestamppb.Now()}})
}
