package bus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// defaultPayload is the size that NATS allows a message unless it is configured otherwise.
	defaultPayload = 1 << 20
	// laterHeaders is room for the conditions that a write adds to an encoded message.
	laterHeaders = 1 << 10
	// A record that does not fit keeps keptText characters of each explanation, and an entry keeps keptRules of its rules.
	keptText, keptRules = 500, 20
)

// ErrUnfit means that no message can hold a record, so that sending it again is of no use.
var ErrUnfit = errors.New("the record does not fit a message of the bus")

// maxPayload returns how many bytes a message may have. Until a server has said, it assumes the default.
func (b *Bus) maxPayload() int { return cmp.Or(int(b.conn.MaxPayload()), defaultPayload) }

// MaxRecord returns how many bytes a record may have. A sixteenth of a message is left for its headers.
func (b *Bus) MaxRecord() int {
	payload := b.maxPayload()
	return payload - payload/16
}

// Fits reports whether a record can be stored as it is. One with text that is not UTF-8 cannot.
func (b *Bus) Fits(record proto.Message) bool {
	encoded, err := proto.Marshal(record)
	return err == nil && len(encoded) <= b.MaxRecord()
}

// explanations names the fields that are only for people. They may quote a server at any length, and in any encoding.
var explanations = []protoreflect.Name{"message", "problem", "held_message", "note"}

// abridge returns a copy of a record with its explanations cut short and made valid UTF-8. Every text of a ledger entry
// counts as an explanation.
func abridge(record proto.Message) proto.Message {
	record = proto.Clone(record)
	// Range fails only if the function that it calls does.
	_ = protorange.Range(record.ProtoReflect(), func(path protopath.Values) error {
		if message, isMessage := path.Index(-1).Value.Interface().(protoreflect.Message); isMessage {
			abridgeFields(message)
		}
		return nil
	})
	return record
}

func abridgeFields(message protoreflect.Message) {
	entry, isEntry := message.Interface().(*pb.Entry)
	if isEntry {
		entry.Rules = entry.Rules[:min(len(entry.Rules), keptRules)]
	}
	_, isRef := message.Interface().(*pb.Ref)
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		text, isText := value.Interface().(string)
		// A reference is cut too. No object has such a long name, but nothing checks the names in an owner reference or an
		// inventory.
		if isText && (isEntry || isRef || slices.Contains(explanations, field.Name())) {
			message.Set(field, protoreflect.ValueOfString(fmt.Sprintf("%.*s", keptText, strings.ToValidUTF8(text, "?"))))
		}
		return true
	})
}

// encodeToFit is encode, but abridges a record that cannot be stored otherwise.
func (b *Bus) encodeToFit(source string, event Event) (*nats.Msg, error) {
	payload := b.maxPayload()
	fits := func(msg *nats.Msg) bool { return msg.Size() <= payload-laterHeaders }
	msg, err := encode(source, event)
	if errors.Is(err, ErrNoSubject) {
		return nil, err
	}
	if err == nil && fits(msg) {
		return msg, nil
	}
	// The cause and the trace's state go into headers, which count towards the size too.
	event.Data = abridge(event.Data)
	event.Cause = ""
	event.Trace.State = ""
	msg, err = encode(source, event)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnfit, err)
	}
	if !fits(msg) {
		return nil, fmt.Errorf("%w: %s takes %d bytes, and max_payload is %d", ErrUnfit, proto.MessageName(event.Data), msg.Size(), payload)
	}
	return msg, nil
}
