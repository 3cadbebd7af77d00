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
	// defaultPayload is what NATS allows a message unless it is told otherwise. A sixteenth is left for headers.
	defaultPayload = 1 << 20
	// laterHeaders is room for the conditions that a write adds to an encoded message.
	laterHeaders = 1 << 10
	// A record that does not fit keeps so many characters of each explanation, and an entry so many of its rules.
	keptText, keptRules = 500, 20
)

// ErrUnfit means that no message can hold a record, so that sending it again is of no use.
var ErrUnfit = errors.New("the record does not fit a message of the bus")

// MaxRecord returns how many bytes a record may have.
func (b *Bus) MaxRecord() int {
	payload := cmp.Or(int(b.conn.MaxPayload()), defaultPayload)
	return payload - payload/16
}

// Fits reports whether a record can be stored as it is. One with text that is not UTF-8 cannot.
func (b *Bus) Fits(record proto.Message) bool {
	encoded, err := proto.Marshal(record)
	return err == nil && len(encoded) <= b.MaxRecord()
}

// explanations names the fields that are only for people. They may quote a server at any length, and in any encoding.
var explanations = []protoreflect.Name{"message", "problem", "held_message", "note"}

// abridge returns a copy of a record with its explanations cut short and made valid. All of a ledger entry is such.
func abridge(record proto.Message) proto.Message {
	record = proto.Clone(record)
	_ = protorange.Range(record.ProtoReflect(), func(path protopath.Values) error { // Only this function could make it fail.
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
		// No object has such a long name, but nothing checks the names in an owner reference or an inventory.
		if isText && (isEntry || isRef || slices.Contains(explanations, field.Name())) {
			message.Set(field, protoreflect.ValueOfString(fmt.Sprintf("%.*s", keptText, strings.ToValidUTF8(text, "?"))))
		}
		return true
	})
}

// encodeToFit is encode, but abridges a record that cannot be stored otherwise.
func (b *Bus) encodeToFit(source string, event Event) (*nats.Msg, error) {
	payload := cmp.Or(int(b.conn.MaxPayload()), defaultPayload)
	fits := func(msg *nats.Msg) bool { return msg.Size() <= payload-laterHeaders }
	if msg, err := encode(source, event); err == nil && fits(msg) {
		return msg, nil
	}
	event.Data, event.Cause, event.Trace.State = abridge(event.Data), "", ""
	msg, err := encode(source, event)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnfit, err)
	}
	if !fits(msg) {
		return nil, fmt.Errorf("%w: %s takes %d bytes, and max_payload is %d", ErrUnfit, proto.MessageName(event.Data), msg.Size(), payload)
	}
	return msg, nil
}
