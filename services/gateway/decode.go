package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	strictjson "sigs.k8s.io/json"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
)

// jsonTypeNames says what a field of each Go kind must be in JSON.
var jsonTypeNames = map[reflect.Kind]string{
	reflect.String: "a string",
	reflect.Bool:   "true or false",
	reflect.Slice:  "an array of strings",
}

// announcement is what a request says.
type announcement struct {
	deliveries []pushes.Delivery
	// ignored and anyCase are as in webhook.Result.
	ignored        string
	anyCase        bool
	validationCode string
}

// decoder reads a request. Its errors are the sender's fault.
type decoder func(r *http.Request, body []byte) (announcement, error)

// ownFormat makes a decoder for one of Sexton's own formats. If it refuses a body that looks like a webhook's, its error
// names the route for that webhook.
func ownFormat(decode func(*http.Request, []byte) ([]pushes.Delivery, error)) decoder {
	return func(r *http.Request, body []byte) (announcement, error) {
		deliveries, err := decode(r, body)
		if bad, ok := errors.AsType[*pushes.FieldError](err); ok {
			if advice := webhook.Misrouted(r.URL.Path, r.Header, body); advice != "" {
				err = pushes.BadField(bad.Field, "%s. The body %s", bad.Problem, advice)
			}
		}
		return announcement{deliveries: deliveries}, err
	}
}

func decodeImage(_ *http.Request, body []byte) ([]pushes.Delivery, error) {
	request, err := parseRequest(body, "body")
	if err != nil {
		return nil, err
	}
	delivery, err := request.Check()
	return []pushes.Delivery{delivery}, err
}

// parseRequest reads the JSON of a push. whole is what an error calls the text as a whole. Unknown fields are refused,
// since {"image": "app", "tag": "dev"} must not refresh app:latest.
func parseRequest(text []byte, whole string) (request pushes.Request, err error) {
	unknown, err := strictjson.UnmarshalStrict(text, &request)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return request, pushes.BadField(whole, "must be a JSON object, not %s", mismatch.Value)
		}
		return request, pushes.BadField(mismatch.Field, "must be %s, not a JSON %s", jsonTypeNames[mismatch.Type.Kind()], mismatch.Value)
	}
	if err != nil {
		return request, pushes.BadField(whole, "is not JSON: %v", err)
	}
	if len(unknown) > 0 {
		field := whole
		if named, ok := errors.AsType[strictjson.FieldError](unknown[0]); ok {
			field = fmt.Sprintf("%.100s", named.FieldPath())
		}
		return request, pushes.BadField(field, "%.150v; a push has image, digest, id, time, clusters, force and local", unknown[0])
	}
	return request, nil
}

func decodeEvents(r *http.Request, body []byte) ([]pushes.Delivery, error) {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType == event.ApplicationCloudEventsBatchJSON {
		return decodeBatch(body)
	}
	message := cehttp.NewMessage(r.Header, io.NopCloser(bytes.NewReader(body)))
	if message.ReadEncoding() == binding.EncodingUnknown {
		return nil, pushes.BadField("specversion",
			"send a ce-specversion header of 1.0, or Content-Type: %s", event.ApplicationCloudEventsJSON)
	}
	received, err := binding.ToEvent(r.Context(), message)
	if err != nil {
		return nil, pushes.BadField("body", "is not a CloudEvent: %.300v", err)
	}
	delivery, err := deliveryOf(received)
	return []pushes.Delivery{delivery}, err
}

func decodeBatch(body []byte) ([]pushes.Delivery, error) {
	var batch []json.RawMessage
	if err := json.Unmarshal(body, &batch); err != nil {
		return nil, pushes.BadField("body", "is not a JSON array of CloudEvents: %v", err)
	}
	if len(batch) > maxBatch {
		return nil, errBatchTooLarge
	}
	deliveries := make([]pushes.Delivery, len(batch))
	for i, text := range batch {
		var received event.Event
		err := json.Unmarshal(text, &received)
		if err != nil {
			return nil, pushes.BadField(fmt.Sprintf("[%d]", i), "is not a CloudEvent: %.300v", err)
		}
		deliveries[i], err = deliveryOf(&received)
		if bad, ok := errors.AsType[*pushes.FieldError](err); ok {
			return nil, pushes.BadField(fmt.Sprintf("[%d].%s", i, bad.Field), "%s", bad.Problem)
		}
	}
	return deliveries, nil
}

// deliveryOf reads the push in a CloudEvent. It takes the event's id and time unless the data has its own.
func deliveryOf(received *event.Event) (pushes.Delivery, error) {
	if err := received.Validate(); err != nil {
		field, problem, _ := strings.Cut(strings.TrimSpace(err.Error()), ": ")
		return pushes.Delivery{}, pushes.BadField(field, "%.300s", problem)
	}
	if received.Type() != pushes.EventType {
		return pushes.Delivery{}, pushes.BadField("type", "is %.100q, not %s", received.Type(), pushes.EventType)
	}
	request, err := parseRequest(received.Data(), "data")
	if err != nil {
		return pushes.Delivery{}, err
	}
	source := ""
	if request.ID == "" {
		request.ID = received.ID()
		source = received.Source() // An event's id is unique only within its source.
	}
	if request.Time == "" && !received.Time().IsZero() {
		request.Time = received.Time().Format(time.RFC3339Nano)
	}
	delivery, err := request.Check()
	if source != "" {
		delivery.SenderID = source + " " + delivery.SenderID
	}
	return delivery, err
}
