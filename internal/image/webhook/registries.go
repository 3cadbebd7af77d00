package webhook

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/image/pushes"
)

func dockerHub(r Request) ([]event, error) {
	body, err := parse[struct {
		PushData struct {
			Tag       string
			PushedAt  float64 `json:"pushed_at"`
			MediaType string  `json:"media_type"`
		} `json:"push_data"`
		Repository struct {
			RepoName string `json:"repo_name"`
		}
	}](r.Body)
	e := eventForName(body.Repository.RepoName)
	e.tag = body.PushData.Tag
	e.configType = body.PushData.MediaType
	e.dated = time.Unix(int64(body.PushData.PushedAt), 0)
	e.id = bodyID(r, e.dated)
	return []event{e}, err
}

func harbor(r Request) (events []event, err error) {
	type data struct {
		Resources []struct {
			Tag, Digest string
			URL         string `json:"resource_url"`
		}
		Repository struct {
			FullName string `json:"repo_full_name"`
		}
	}
	body, err := parse[struct {
		Type      string
		OccurAt   float64 `json:"occur_at"`
		EventData data    `json:"event_data"`
		// These are set in a CloudEvent.
		ID, Time string
		Data     data
	}](r.Body)
	if !slices.Contains([]string{"PUSH_ARTIFACT", "pushImage", "harbor.artifact.pushed"}, body.Type) {
		return ignore("the event's type is %.60q", body.Type), err
	}
	repository := cmp.Or(body.EventData.Repository.FullName, body.Data.Repository.FullName)
	dated := cmp.Or(timeOf(body.Time), time.Unix(int64(body.OccurAt), 0))
	for _, resource := range append(body.EventData.Resources, body.Data.Resources...) {
		e := eventForRepository(resource.URL, repository)
		// The tag in the address wins, as in Keel. But a push by digest has its digest for a tag, and keeps that to be ignored.
		if e.tag == "" || strings.Contains(resource.Tag, ":") {
			e.tag = resource.Tag
		}
		e.digest = resource.Digest
		e.dated = dated
		e.id = cmp.Or(body.ID, bodyID(r, dated))
		events = append(events, e)
	}
	return events, err
}

// quay gives its events no id. Quay's bodies are the same for every push of a tag, so only a look-up can tell a redelivery.
func quay(r Request) (events []event, err error) {
	body, err := parse[struct {
		Repository  string
		DockerURL   string   `json:"docker_url"`
		UpdatedTags []string `json:"updated_tags"`
		// Only the test button sends this, with the real repository and the tags latest and foo.
		Pruned *int `json:"pruned_image_count"`
	}](r.Body)
	if body.Pruned != nil && slices.Equal(body.UpdatedTags, []string{"latest", "foo"}) {
		return ignore("it is the sample of Quay's test button"), err
	}
	if len(body.UpdatedTags) == 0 {
		return ignore("the event has no updated_tags"), err
	}
	for _, tag := range body.UpdatedTags {
		e := eventForRepository(body.DockerURL, body.Repository)
		e.tag = tag
		events = append(events, e)
	}
	return events, err
}

const zotPrefix = "zotregistry."

func zot(r Request) ([]event, error) {
	eventType := r.Header.Get("Ce-Type")
	if !strings.HasPrefix(eventType, zotPrefix) {
		return nil, pushes.BadField("ce-type", "this header must name one of zot's events")
	}
	body, err := parse[struct{ Name, Reference, Digest, Manifest string }](r.Body)
	if eventType != zotPrefix+"image.updated" {
		return ignore("the event's type is %.60q", eventType), err
	}
	manifest, _ := parse[struct { // The manifest only rules out what is no image, so it may be malformed.
		ArtifactType string
		Config       struct{ MediaType string }
		Subject      struct{ Digest string }
	}]([]byte(body.Manifest))
	// An image may have a subject too, such as the one that it was converted from.
	isImage := manifest.ArtifactType == "" && slices.Contains(imageConfigTypes, manifest.Config.MediaType)
	if manifest.Subject.Digest != "" && !isImage {
		return ignore("the manifest in %.200q is attached to another", body.Name), err
	}
	return []event{{
		repository: body.Name, tag: body.Reference, digest: body.Digest, configType: manifest.Config.MediaType,
		id: r.Header.Get("Ce-Id"), dated: timeOf(r.Header.Get("Ce-Time")),
	}}, err
}

var imageConfigTypes = []string{"application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"}
