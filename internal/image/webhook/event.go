package webhook

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/distribution/reference"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// event is one thing that a sender tells of, which may turn out to be no push of a tagged image.
type event struct {
	// host is empty if the sender does not say.
	host, repository, tag, digest string
	// id is what a redelivery repeats, if anything.
	id    string
	dated time.Time
	// configType is the media type of the manifest's config, if the sender tells.
	configType string
	// anyCase is set if the registry does not tell tags apart by case.
	anyCase bool

	// ignored says why the decoder takes this for no push.
	ignored string
	// routine marks what is no push, and is too frequent to be worth a line in the log.
	routine bool
}

var (
	wholeTag  = regexp.MustCompile(`^` + reference.TagRegexp.String() + `$`)
	wholeHost = regexp.MustCompile(`^` + reference.DomainRegexp.String() + `$`)
	// Signatures, attestations and the index of referrers go under tags that are made from a digest.
	attachment = regexp.MustCompile(`sha(256|512)-[0-9a-f]{64}(\.(sig|att|sbom))?$`)
)

// ignore returns an event that is no push, for the formatted reason.
func ignore(format string, args ...any) []event {
	return []event{{ignored: fmt.Sprintf(format, args...)}}
}

// whyNoPush returns "" for the push of a tagged image.
func (e event) whyNoPush() string {
	switch {
	case e.ignored != "":
		return e.ignored
	case e.repository == "":
		return "the event names no repository"
	case !wholeTag.MatchString(e.tag):
		return fmt.Sprintf("the manifest in %.200q has no valid tag", e.repository)
	case attachment.MatchString(e.tag):
		return fmt.Sprintf("the tag %s of %.200q is for a signature or another attachment", e.tag, e.repository)
	case strings.Contains(e.configType, "helm"):
		return fmt.Sprintf("%.200q is a Helm chart", e.repository)
	default:
		return ""
	}
}

// delivery makes a push of the event. A malformed digest or date is left out, since the push is of use without.
func (e event) delivery(sender string) (pushes.Delivery, error) {
	request := pushes.Request{Image: strings.ToLower(e.host+"/"+e.repository) + ":" + e.tag}
	if imagename.CheckDigest(e.digest) == nil {
		request.Digest = e.digest
	}
	if e.dated.Unix() > 0 {
		if e.dated.Nanosecond() == 0 { // The push may have been at any time in that second, and must not be taken for late.
			e.dated = e.dated.Add(time.Second - time.Nanosecond)
		}
		if e.dated.Year() < 9999 {
			request.Time = e.dated.UTC().Format(time.RFC3339Nano)
		}
	}
	delivery, err := request.Check()
	if e.id != "" {
		delivery.SenderID = sender + " " + e.id
	}
	return delivery, err
}

// isHost reports whether a text is a registry's host. A bare word is not, since in an image name it is a user of Docker Hub.
func isHost(text string) bool {
	return wholeHost.MatchString(text) && (strings.ContainsAny(text, ".:") || text == "localhost")
}

// eventForName returns the event for a name as a pod would spell it. Its tag is empty unless the name has one. As Keel does,
// it lets a scheme pass.
func eventForName(image string) event {
	name, _, _ := strings.Cut(withoutScheme(strings.TrimSpace(image)), "@")
	var e event
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name, e.tag = name[:colon], name[colon+1:]
	}
	if host, repository, nested := strings.Cut(name, "/"); nested && isHost(host) {
		e.host, e.repository = host, repository
	} else {
		e.host, e.repository = "docker.io", name
	}
	return e
}

// eventForRepository is eventForName for a registry that also says which part of the name is the repository. One that calls itself by a
// bare word, as behind a Service, must not be taken for a user of Docker Hub.
func eventForRepository(image, repository string) event {
	e := eventForName(image)
	if host, found := strings.CutSuffix(e.repository, "/"+repository); found && e.host == "docker.io" {
		e.host, e.repository = host, repository
	}
	return e
}

func withoutScheme(address string) string {
	return strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://")
}

// hostOf returns the host and port in a URL, which may lack its scheme.
func hostOf(address string) string {
	host, _, _ := strings.Cut(withoutScheme(address), "/")
	return host[strings.LastIndexByte(host, '@')+1:]
}

// timeOf returns the zero time for what is no RFC 3339 time.
func timeOf(text string) time.Time {
	dated, _ := time.Parse(time.RFC3339Nano, text)
	return dated
}

// bodyID returns an id for a delivery that has none: the hash of its body. Without a date in the body, two pushes could
// have the same one, so it returns "".
func bodyID(r Request, dated time.Time) string {
	if dated.Unix() <= 0 {
		return ""
	}
	return ledger.ID(string(r.Body))
}
