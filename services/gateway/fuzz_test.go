package gateway

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/webhook"
)

// Whatever is taken for a push names a fully qualified tag, and can be stored.
func FuzzDecoders(f *testing.F) {
	const event = `{"specversion": "1.0", "id": "1", "source": "ci", "type": "dev.sexton.image.pushed.v1", "data": {"image": "web:dev"}}`
	f.Add("application/json", []byte(`{"image": "web", "id": "1", "time": "2026-01-01T00:00:00Z", "clusters": ["a"], "force": true}`))
	f.Add("application/cloudevents+json", []byte(event))
	f.Add("application/cloudevents-batch+json", []byte("["+event+", null]"))
	f.Add("", []byte(`{"name": "web", "tag": "dev", `+
		`"events": [{"action": "push", "target": {"repository": "a", "tag": "b"}, "request": {"host": "c.d"}}]}`))
	f.Add("", []byte(`{"context": {"type": "dev.cdevents.artifact.published.1"}, `+
		`"subject": {"id": "pkg:oci/a@sha256:1?repository_url=b.c/a&tag=d"}}`))
	decoders := []decoder{ownFormat(decodeImage), ownFormat(decodeEvents)}
	for _, sender := range webhook.Senders() {
		decoders = append(decoders, decodeWebhook(sender))
	}
	f.Fuzz(func(t *testing.T, contentType string, body []byte) {
		for _, decode := range decoders {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(body))
			request.Header.Set("Content-Type", contentType)
			said, err := decode(request, body)
			if err != nil {
				continue
			}
			for _, delivery := range said.deliveries {
				name, err := imagename.Parse(delivery.Push.GetImage())
				_, unstorable := proto.Marshal(delivery.Push)
				if err != nil || unstorable != nil || name.Tag != delivery.Push.GetImage() {
					t.Fatalf("%q gave %v: %v, %v", body, delivery.Push, err, unstorable)
				}
			}
		}
	})
}
