package notifier

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"

	"github.com/cloudevents/sdk-go/v2/event"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/sexton-dev/sexton/internal/model/services"
)

const eventType = "dev.sexton.notification.v1"

// webhook sends structured CloudEvents. With a secret, it signs them as GitHub does.
func webhook(address, secret string) sender {
	return func(ctx context.Context, client *http.Client, m *message) error {
		body, err := cloudEvent(m)
		if err != nil {
			return err
		}
		header := http.Header{"Content-Type": {event.ApplicationCloudEventsJSON + "; charset=utf-8"}}
		if secret != "" {
			mac := hmac.New(sha256.New, []byte(secret))
			_, _ = mac.Write(body) // Writing to a hash never fails.
			header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac.Sum(nil)))
		}
		_, err = post(ctx, client, address, header, body)
		return err
	}
}

func cloudEvent(m *message) ([]byte, error) {
	data, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.Notification)
	if err != nil {
		return nil, err
	}
	e := event.New()
	e.SetID(m.id)
	e.SetType(eventType)
	e.SetSource("/sexton/" + services.Notifier)
	e.SetTime(m.time)
	if err := e.SetData(event.ApplicationJSON, json.RawMessage(data)); err != nil {
		return nil, err
	}
	return json.Marshal(e)
}
