package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/webhook"
)

func TestABodyOnAnotherRouteIsToldItsOwn(t *testing.T) {
	s := start(t, "")
	routes := []string{pushes.ImagesRoute, pushes.EventsRoute}
	for _, sender := range webhook.Senders() {
		routes = append(routes, pushes.WebhooksRoute+sender)
	}
	const event = `{"specversion": "1.0", "id": "1", "source": "ci", "type": "dev.sexton.image.pushed.v1", "data": {"image": "web:dev"}}`
	all := append(samples(t),
		sample{File: "a push", Route: pushes.ImagesRoute, body: `{"image": "web:dev"}`},
		sample{File: "an event", Route: pushes.EventsRoute, body: event},
		sample{File: "a batch", Route: pushes.EventsRoute, body: "[" + event + "]"})
	for _, c := range all {
		own, _, _ := strings.Cut(c.Route, "?")
		for _, route := range routes {
			if own == "" || route == own {
				continue
			}
			s.expectAdvice(c, route, own, c.headers(false)...)
			if len(c.Want) > 0 { // A push is recognised by its body alone.
				s.expectAdvice(c, route, own)
			}
		}
	}
	if tags := s.stored(); len(tags) > 0 {
		t.Errorf("stored %q", tags)
	}
	log := s.log.String()
	if !strings.Contains(log, "route=/v1/webhooks/dockerhub status=400") || !strings.Contains(log, "send it to /v1/webhooks/registry") {
		t.Errorf("the log has %s", log)
	}
}

// expectAdvice sends a sample to a wrong route, and expects a refusal that names its own.
func (s *server) expectAdvice(c sample, wrong, own string, headers ...string) {
	s.Helper()
	got := s.post(wrong+"?registry=r.example.com", c.body, headers...)
	if got.status != http.StatusBadRequest || !strings.HasSuffix(got.Error, "send it to "+own) {
		s.Errorf("%s on %s with %q: %+v", c.File, wrong, headers, got)
	}
}

// A refusal would block or switch off some senders' webhooks.
func TestASendersOtherEventsAreNotTakenForAnothers(t *testing.T) {
	s := start(t, "")
	for _, c := range []struct{ route, body, header string }{
		{"github", `{"name": "shop/web", "context": "ci", "state": "success", "target_url": null}`, "X-GitHub-Event: status"},
		{"github", `{"action": "created", "release": {"tag_name": "v1"}, "repository": {"name": "web"}}`, "X-GitHub-Event: release"},
		{"gitea", `{"ref": "refs/heads/main", "commits": [], "repository": {"name": "web"}}`, "X-Gitea-Event: push"},
		{"harbor", `{"type": "QUOTA_WARNING", "occur_at": 1, "event_data": {"repository": {}}}`, "Accept: */*"},
		{"quay", `{"name": "web", "docker_url": "quay.io/shop/web", "tags": ["v1"], "vulnerability": {}}`, "Accept: */*"},
		{"jfrog", `{"domain": "build", "event_type": "uploaded", "data": {"build_name": "web"}}`, "Accept: */*"},
		{"ecr", `{"detail-type": "ECR Image Scan", "source": "aws.ecr", "detail": {"scan-status": "COMPLETE"}}`, "Accept: */*"},
		{
			"eventgrid", `[{"eventType": "Microsoft.EventGrid.SubscriptionDeletedEvent", "data": {}}]`,
			"Aeg-Event-Type: SubscriptionDeletion",
		},
		{"gar", `{"name": "web", "tag": "v1"}`, "X-Goog-Pubsub-Message-Id: 1"},
	} {
		s.expectPushes(c.body, s.post(pushes.WebhooksRoute+c.route, c.body, c.header))
	}
}
