package bus

import (
	"testing"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Whatever is taken for an event can be written again, as the same event on the same subject.
func FuzzDecode(f *testing.F) {
	f.Add("", "dev.sexton.record.removed.v1", "a%20b", []byte{}) // This removal names no record, and so cannot be encoded.
	for _, record := range []proto.Message{
		&pb.Tag{Image: "a.b"},
		&pb.Removed{Record: &pb.Removed_RulingTicket{RulingTicket: "t"}},
		&pb.Command{Action: "pin"},
	} {
		msg, err := encode("/fuzz", Event{Data: record})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(msg.Subject, msg.Header.Get("ce-type"), "a%20b", msg.Data)
	}
	f.Fuzz(func(t *testing.T, subject, eventType, cause string, body []byte) {
		event, err := decode(subject, nats.Header{"ce-specversion": {"1.0"}, "ce-type": {eventType}, "ce-causationid": {cause}}, body)
		if err != nil {
			return
		}
		msg, err := encode("/fuzz", event)
		if err != nil {
			t.Fatal(err)
		}
		again, err := decode(subject, msg.Header, msg.Data)
		if err != nil || msg.Subject != subject || again.Cause != event.Cause || !proto.Equal(again.Data, event.Data) {
			t.Fatalf("%v came back as %v: %v", event, again, err)
		}
	})
}
