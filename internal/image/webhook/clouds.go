package webhook

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

// artifactRegistry reads a Pub/Sub push, whose subscription may have unwrapped it.
func artifactRegistry(r Request) ([]event, error) {
	envelope, err := parse[struct {
		Message struct {
			Data                   []byte
			MessageID, PublishTime string
		}
	}](r.Body)
	if err != nil {
		return nil, err
	}
	message := envelope.Message
	if message.Data == nil {
		message.Data = r.Body
		message.MessageID = r.Header.Get("X-Goog-Pubsub-Message-Id")
		message.PublishTime = r.Header.Get("X-Goog-Pubsub-Publish-Time")
	}
	// A malformed message is ignored: anything can be published to the topic, and a refusal would bring it back at once.
	change, _ := parse[struct{ Action, Tag, Digest string }](message.Data)
	if change.Action != "INSERT" {
		return ignore("the message's action is %.60q", change.Action), nil
	}
	e := eventForName(change.Tag)
	if e.host == "docker.io" { // The name has no host, while Google's always begin with one.
		return ignore("the message has no tag with a host"), nil
	}
	_, e.digest, _ = strings.Cut(change.Digest, "@")
	e.id = message.MessageID
	e.dated = timeOf(message.PublishTime)
	return []event{e}, nil
}

// ecr reads an event of Amazon EventBridge about a push or a replication.
func ecr(r Request) ([]event, error) {
	body, err := parse[struct {
		ID, Time, Account, Region string
		DetailType                string `json:"detail-type"`
		Detail                    struct {
			Result       string
			Action       string `json:"action-type"`
			Repository   string `json:"repository-name"`
			Tag          string `json:"image-tag"`
			Digest       string `json:"image-digest"`
			ArtifactType string `json:"artifact-media-type"`
		}
	}](r.Body)
	detail := body.Detail
	kind := cmp.Or(body.DetailType, "ECR Image Action") + " " + detail.Action
	if detail.Result != "SUCCESS" || !slices.Contains([]string{"ECR Image Action PUSH", "ECR Replication Action REPLICATE"}, kind) {
		return ignore("the event is %.80q, with the result %.20q", strings.TrimSpace(kind), detail.Result), err
	}
	return []event{{
		host:       imagename.ECRHost(body.Account, body.Region),
		repository: detail.Repository,
		tag:        detail.Tag,
		digest:     detail.Digest,
		configType: detail.ArtifactType,
		id:         body.ID,
		dated:      timeOf(body.Time),
	}}, err
}
