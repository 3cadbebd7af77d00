package webhook

import (
	"cmp"
	"strings"

	"github.com/package-url/packageurl-go"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
)

type cdEvent struct {
	Context struct{ ID, Source, Type, Timestamp string }
	Subject struct{ ID string }
}

func cdEvents(r Request) ([]event, error) {
	body, err := parse[struct {
		cdEvent
		// Data is set in a structured CloudEvent.
		Data *cdEvent
	}](r.Body)
	document := cmp.Or(body.Data, &body.cdEvent)
	if !strings.HasPrefix(document.Context.Type, "dev.cdevents.artifact.published.") {
		return ignore("the event's type is %.60q", document.Context.Type), err
	}
	artifact, malformed := packageurl.FromString(document.Subject.ID)
	if malformed != nil || artifact.Type != packageurl.TypeOCI {
		return ignore("the subject's id is no pkg:oci address"), err
	}
	qualifiers := artifact.Qualifiers.Map()
	e := event{repository: artifact.Name}
	urlParts := strings.Split(qualifiers["repository_url"], "://")
	if address := strings.ToLower(strings.Trim(urlParts[len(urlParts)-1], "/")); isHost(address) {
		e.host = address
	} else if address != "" {
		e = eventForName(address)
	}
	if !strings.HasSuffix("/"+e.repository, "/"+artifact.Name) {
		e.repository += "/" + artifact.Name
	}
	e.tag = qualifiers["tag"]
	e.dated = timeOf(document.Context.Timestamp)
	if qualifiers["arch"] == "" { // Otherwise the digest is one platform's, while the tag may stand for an index.
		e.digest = artifact.Version
	}
	if document.Context.ID != "" {
		e.id = document.Context.Source + " " + document.Context.ID
	}
	return []event{e}, err
}

// keel refuses what is incomplete, as Keel does, since a script sends it and a person reads the answer.
func keel(r Request) ([]event, error) {
	body, err := parse[struct{ Host, Name, Tag, Digest string }](r.Body)
	if err != nil {
		return nil, err
	}
	host := strings.TrimSuffix(strings.TrimSpace(body.Host), "/")
	e := eventForName(strings.TrimPrefix(host+"/"+strings.TrimSpace(body.Name), "/"))
	e.tag = strings.TrimSpace(body.Tag)
	e.digest = strings.TrimSpace(body.Digest)
	_, malformed := imagename.Parse(strings.ToLower(e.host + "/" + e.repository))
	switch {
	case malformed != nil:
		return nil, pushes.BadField("name", "must be the name of an image, not %.100q", body.Name)
	case !wholeTag.MatchString(e.tag) && imagename.CheckDigest(e.tag) != nil:
		return nil, pushes.BadField("tag", "must be a string with a tag, such as \"dev\"; it is %.100q", body.Tag)
	}
	return []event{e}, nil
}
