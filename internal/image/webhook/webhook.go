// Package webhook reads what registries and CI systems send when an image is pushed. Each decoder names only the
// fields that it needs. Nothing here does I/O, so no address in a body is ever called.
package webhook

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/pushes"
)

// sender is a system that has a route.
type sender struct {
	// title is what its users call it.
	title  string
	decode func(Request) ([]event, error)
}

// senders is keyed by the last part of the route.
var senders = map[string]sender{
	"azure":     {"Azure Container Registry", azure},
	"cdevents":  {"a source of CDEvents", cdEvents},
	"dockerhub": {"Docker Hub", dockerHub},
	"ecr":       {"Amazon ECR", ecr},
	EventGrid:   {"Azure Event Grid", eventGrid},
	"gar":       {"Google Artifact Registry", artifactRegistry},
	"gitea":     {"Gitea or Forgejo", gitea},
	"github":    {"GitHub", github},
	"harbor":    {"Harbor", harbor},
	"jfrog":     {"JFrog Artifactory", jfrog},
	"native":    {"a script for Keel", keel},
	"quay":      {"Quay", quay},
	"registry":  {"CNCF distribution or GitLab's registry", distribution},
	"zot":       {"zot", zot},
}

// Senders lists the last parts of the routes.
func Senders() []string { return slices.Sorted(maps.Keys(senders)) }

// Request is one call of a webhook.
type Request struct {
	Sender string
	Header http.Header
	Query  url.Values
	Body   []byte
}

// Result is what a request says.
type Result struct {
	// Deliveries holds the pushes of tagged images.
	Deliveries []pushes.Delivery
	// Ignored says why an event in the request is no push. It is empty for pulls and layers, which a registry reports
	// by the thousand.
	Ignored string
	// AnyCase is set if the registry reports tags in lower case, and serves them under any spelling.
	AnyCase bool
}

// Decode reads a request. An error is the sender's or its set-up's fault.
func Decode(r Request) (Result, error) {
	result, err := decode(r)
	if len(result.Deliveries) > 0 {
		return result, nil
	}
	if advice := Misrouted(pushes.WebhooksRoute+r.Sender, r.Header, r.Body); advice != "" {
		return Result{}, pushes.BadField("body", "%s", advice)
	}
	return result, err
}

func decode(r Request) (Result, error) {
	override := strings.TrimSpace(r.Query.Get("registry"))
	if override != "" && !isHost(override) {
		return Result{}, pushes.BadField("registry", "%.100q is not a host such as registry.example.com:5000", override)
	}
	events, err := senders[r.Sender].decode(r)
	if err != nil {
		return Result{}, err
	}
	if len(events) == 0 {
		return Result{Ignored: "the body has no event of " + senders[r.Sender].title}, nil
	}
	var result Result
	for _, e := range events {
		if e.routine {
			continue
		}
		if why := e.whyNoPush(); why != "" {
			result.Ignored = why
			continue
		}
		if override != "" {
			e.host = override
		}
		if !isHost(e.host) {
			return Result{}, pushes.BadField("registry", "the event does not name its registry; add ?registry=HOST to the webhook's URL")
		}
		delivery, err := e.delivery(r.Sender)
		if err != nil {
			// A refusal would be retried for ever by some senders, and no pod can have a name that does not parse.
			result.Ignored = err.Error()
			continue
		}
		result.Deliveries = append(result.Deliveries, delivery)
		result.AnyCase = e.anyCase
	}
	return result, nil
}

// parse decodes a body. It leaves a field empty that has another type in this version of the sender.
func parse[T any](text []byte) (body T, err error) {
	err = json.Unmarshal(text, &body)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return body, nil
	}
	if err != nil {
		return body, pushes.BadField("body", "is not the JSON that this sender sends: %.200v", err)
	}
	return body, nil
}

// Payload returns the JSON in a body, which GitHub and Gitea can be set to send as a form.
func Payload(body []byte) []byte {
	if !json.Valid(body) {
		if form, err := url.ParseQuery(string(body)); err == nil && form.Has("payload") {
			return []byte(form.Get("payload"))
		}
	}
	return body
}
