package bus

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Event is a CloudEvent on the bus. Its type and subject follow from its data.
type Event struct {
	Data proto.Message
	// Cause is the id of the push or event that led to this one, if any.
	Cause string
	Trace telemetry.Trace
	// Sequence is the event's place in its stream, once it has been read from there.
	Sequence uint64
	// Time is when it was sent, once it has been read.
	Time time.Time
}

// eventTypes is the catalogue of CloudEvent types.
var eventTypes = map[string]proto.Message{
	"dev.sexton.object.observed.v1":    (*pb.Object)(nil),
	"dev.sexton.cluster.observed.v1":   (*pb.Cluster)(nil),
	"dev.sexton.tag.moved.v1":          (*pb.Tag)(nil),
	"dev.sexton.controls.changed.v1":   (*pb.Controls)(nil),
	"dev.sexton.term.begun.v1":         (*pb.Term)(nil),
	"dev.sexton.case.decided.v1":       (*pb.Case)(nil),
	"dev.sexton.command.issued.v1":     (*pb.Command)(nil),
	"dev.sexton.command.tried.v1":      (*pb.Outcome)(nil),
	"dev.sexton.rule.reported.v1":      (*pb.RuleReport)(nil),
	"dev.sexton.record.removed.v1":     (*pb.Removed)(nil),
	tagExpired:                         (*pb.Removed)(nil),
	"dev.sexton.ruling.given.v1":       (*pb.Ruling)(nil),
	"dev.sexton.answer.given.v1":       (*pb.Answer)(nil),
	"dev.sexton.downtime.counted.v1":   (*pb.Downtime)(nil),
	"dev.sexton.cluster.identified.v1": (*pb.Identity)(nil),
	"dev.sexton.cursor.moved.v1":       (*pb.Cursor)(nil),
	"dev.sexton.mark.moved.v1":         (*pb.Mark)(nil),
	"dev.sexton.checkpoint.taken.v1":   (*pb.Checkpoint)(nil),
	"dev.sexton.object.copied.v1":      (*pb.Copy)(nil),
	"dev.sexton.ledger.entry.v1":       (*pb.Entry)(nil),
}

// typeOfData is the reverse of eventTypes. It leaves out tagExpired, since that shares its data with another type.
var typeOfData = func() map[protoreflect.FullName]string {
	types := map[protoreflect.FullName]string{}
	for eventType, data := range eventTypes {
		if eventType != tagExpired {
			types[proto.MessageName(data)] = eventType
		}
	}
	return types
}()

// ErrUnknownType marks a well-formed event of a type that only a later release knows.
var ErrUnknownType = errors.New("unknown event type")

// encode writes an event in the binary mode of the CloudEvents NATS binding.
func encode(source string, event Event) (*nats.Msg, error) {
	subject, err := subjectOf(event.Data)
	if err != nil {
		return nil, err
	}
	body, err := proto.Marshal(event.Data)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", proto.MessageName(event.Data), err)
	}
	msg := &nats.Msg{Subject: subject, Header: make(nats.Header, 12), Data: body}
	id := nuid.Next()
	eventType := typeOfData[proto.MessageName(event.Data)]
	switch data := event.Data.(type) {
	case *pb.Removed:
		if data.GetTagImage() != "" {
			eventType = tagExpired
		}
	case *pb.Object:
		id = ledger.FactID(data)
	case *pb.Command:
		id = data.GetId()
	case *pb.Entry:
		id = data.GetId()
		msg.Header.Set(jetstream.MsgIDHeader, id) // With this, the ledger takes an entry only once.
	}
	set := func(name, value string) {
		if value != "" {
			msg.Header.Set(name, escapeHeader(value))
		}
	}
	set("ce-specversion", "1.0")
	set("ce-id", id)
	set("ce-source", source)
	set("ce-type", eventType)
	set("ce-time", time.Now().UTC().Format(time.RFC3339Nano))
	set("ce-datacontenttype", "application/protobuf")
	set("ce-causationid", event.Cause)
	set("ce-traceparent", event.Trace.Parent)
	set("ce-tracestate", event.Trace.State)
	return msg, nil
}

// decode reads an event, and refuses one that is not on the subject that its data belongs on.
func decode(subject string, header nats.Header, body []byte) (Event, error) {
	attributes := map[string]string{}
	if err := readAttributes(header, attributes); err != nil {
		return Event{}, err
	}
	if attributes["specversion"] != "1.0" {
		return Event{}, errors.New("not a CloudEvent 1.0 in binary mode")
	}
	eventType := attributes["type"]
	prototype, known := eventTypes[eventType]
	if !known {
		return Event{}, fmt.Errorf("%w %.100q", ErrUnknownType, eventType)
	}
	data := prototype.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(body, data); err != nil {
		return Event{}, fmt.Errorf("data of %s: %w", eventType, err)
	}
	if !belongsOn(data, subject) {
		return Event{}, fmt.Errorf("data of %s does not belong on this subject", eventType)
	}
	sent, _ := time.Parse(time.RFC3339Nano, attributes["time"]) // The time is optional.
	return Event{
		Data:  data,
		Cause: attributes["causationid"],
		Trace: telemetry.Trace{Parent: attributes["traceparent"], State: attributes["tracestate"]},
		Time:  sent,
	}, nil
}

// readAttributes puts a message's CloudEvent attributes into a map. The caller makes that, so that it can be on its stack.
func readAttributes(header nats.Header, into map[string]string) error {
	for name, values := range header {
		const prefix = "ce-"
		if len(values) == 0 || len(name) < len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
			continue
		}
		value, err := url.PathUnescape(values[0])
		if err != nil {
			return fmt.Errorf("header %q: %w", name, err)
		}
		into[strings.ToLower(name[len(prefix):])] = value
	}
	return nil
}

// escapeHeader percent-encodes the bytes that the binding says it must: space, quote, percent, and all but printable ASCII.
func escapeHeader(value string) string {
	needsEscape := func(b byte) bool { return b <= ' ' || b > '~' || b == '"' || b == '%' }
	if !slices.ContainsFunc([]byte(value), needsEscape) {
		return value
	}
	var escaped strings.Builder
	for _, b := range []byte(value) {
		if needsEscape(b) {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

// Message is what was read from a stream: an event, or the reason why it is none.
type Message struct {
	Event
	Subject string
	Stream  string
	// Err is set if the message could not be decoded.
	Err error
	// Pending is how many more messages the reader had ahead of it.
	Pending uint64
	// Deliveries is how often the message has been delivered, this time included.
	Deliveries uint64

	stored time.Time
	// delivered counts the messages that its consumer has delivered, up to this one.
	delivered uint64
}

func read(msg jetstream.Msg) Message {
	message := Message{Subject: msg.Subject()}
	message.Event, message.Err = decode(msg.Subject(), msg.Headers(), msg.Data())
	if meta, err := msg.Metadata(); err == nil {
		message.Stream = meta.Stream
		message.Sequence = meta.Sequence.Stream
		message.Pending = meta.NumPending
		message.Deliveries = meta.NumDelivered
		message.stored = meta.Timestamp
		message.delivered = meta.Sequence.Consumer
	}
	return message
}

// Sort returns the token of a subject in the state that says what sort of record it holds.
func (m Message) Sort() string {
	sort, _, _ := strings.Cut(strings.TrimPrefix(m.Subject, statePrefix), ".")
	return sort
}

// Stored returns when NATS stored the message.
func (m Message) Stored() time.Time { return m.stored }
