package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/pushes"
)

// Misrouted says where a request belongs that is in the format of another route than the one it came to. It returns ""
// if the format is that route's own, or is unknown: a refusal blocks some senders' queues, so it needs evidence.
func Misrouted(route string, header http.Header, body []byte) string {
	likely, title := likelyRoute(header, body)
	if likely == "" || likely == route {
		return ""
	}
	return fmt.Sprintf("looks like %s; send it to %s", title, likely)
}

// likelyRoute returns the route whose format a request is in, and what to call such a request. Both are empty if it is in none.
func likelyRoute(header http.Header, body []byte) (route, title string) {
	o := outlineOf(body)
	eventType := cmp.Or(o.Type, header.Get("Ce-Type"))
	webhookOf := func(name string) (route, title string) {
		return pushes.WebhooksRoute + name, "an event from " + senders[name].title
	}
	switch name := cmp.Or(o.sender(), senderOfType(eventType), senderOfHeader(header)); {
	case name != "":
		return webhookOf(name)
	case eventType == pushes.EventType:
		return pushes.EventsRoute, "one of Sexton's own CloudEvents"
	case o.Image != "":
		return pushes.ImagesRoute, "one of Sexton's own pushes"
	case o.Name != "" && o.Tag != "": // So many bodies have these two fields that every other test comes first.
		return webhookOf("native")
	default:
		return "", ""
	}
}

// outline holds the fields that tell senders apart, in pushes and in their other events.
type outline struct {
	Type, EventType, Action, Image, Name, Tag, Digest, Reference, Timestamp, Zen string

	Events  []json.RawMessage
	Target  *struct{}
	Message struct{ Data, MessageID string }
	Context struct{ Type string }
	Package struct {
		Type    string
		Version *struct{} `json:"package_version"`
	}
	Data struct {
		RepoKey   string `json:"repo_key"`
		ImageName string `json:"image_name"`
	}
	RegistryPackage *struct{} `json:"registry_package"`
	PushData        *struct{} `json:"push_data"`
	EventData       *struct{} `json:"event_data"`
	DockerURL       string    `json:"docker_url"`
	DetailType      string    `json:"detail-type"`
	SubscriptionKey string    `json:"subscription_key"`
}

// outlineOf takes the first event of a batch. What is no JSON has an empty outline.
func outlineOf(body []byte) outline {
	text := bytes.TrimSpace(Payload(body))
	var batch []json.RawMessage
	if json.Unmarshal(text, &batch) == nil && len(batch) > 0 {
		text = batch[0]
	}
	o, _ := parse[outline](text)
	return o
}

// sender returns the first sender whose marks the body has, or "".
func (o outline) sender() string {
	switch {
	case o.Events != nil:
		return "registry"
	case o.PushData != nil:
		return "dockerhub"
	case o.EventData != nil && o.Type != "":
		return "harbor"
	case o.DockerURL != "":
		return "quay"
	case o.Data.RepoKey+o.Data.ImageName+o.SubscriptionKey != "":
		return "jfrog"
	case o.DetailType != "":
		return "ecr"
	case o.isArtifactRegistry():
		return "gar"
	case o.isGitHub():
		return "github"
	case o.Package.Type != "":
		return "gitea"
	case o.isAzure():
		return "azure"
	case o.isZot():
		return "zot"
	default:
		return senderOfType(cmp.Or(o.Context.Type, o.EventType))
	}
}

func (o outline) isArtifactRegistry() bool {
	isPubSub := o.Message.Data != "" || o.Message.MessageID != ""
	isUnwrapped := (o.Action == "INSERT" || o.Action == "DELETE") && o.Tag+o.Digest != ""
	return isPubSub || isUnwrapped
}

// isGitHub also knows GitHub's ping, which has a field called zen.
func (o outline) isGitHub() bool {
	return o.Package.Version != nil || o.RegistryPackage != nil || o.Zen != ""
}

func (o outline) isAzure() bool {
	return o.Action != "" && o.Timestamp != "" || o.Target != nil && o.Action == "push"
}

func (o outline) isZot() bool { return o.Name != "" && o.Reference != "" && o.Digest != "" }

func senderOfType(eventType string) string {
	switch {
	case strings.HasPrefix(eventType, "harbor."):
		return "harbor"
	case strings.HasPrefix(eventType, zotPrefix):
		return "zot"
	case strings.HasPrefix(eventType, "dev.cdevents."):
		return "cdevents"
	case strings.HasPrefix(eventType, "Microsoft."), eventType == "ImagePushed":
		return EventGrid
	default:
		return ""
	}
}

func senderOfHeader(header http.Header) string {
	switch {
	case header.Get("X-Gitea-Event")+header.Get("X-Forgejo-Event") != "": // These come first, since they send GitHub's headers too.
		return "gitea"
	case header.Get("X-GitHub-Event") != "":
		return "github"
	case header.Get("Aeg-Event-Type") != "":
		return EventGrid
	case header.Get("X-Goog-Pubsub-Message-Id") != "":
		return "gar"
	default:
		return ""
	}
}
