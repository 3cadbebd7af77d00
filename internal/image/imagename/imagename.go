// Package imagename parses image references the way container runtimes do, so that two spellings of a tag compare equal.
package imagename

import (
	_ "crypto/sha256" // A digest is valid only if its algorithm is linked in.
	_ "crypto/sha512"
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// MaxLength bounds a reference: a 253-byte host with a port, a 255-byte path, a 128-byte tag and a sha512 digest fit.
const MaxLength = 800

// Name is a parsed reference.
type Name struct {
	// Tag is the fully qualified repository and tag. It is empty if the reference names only a digest.
	Tag string
	// Digest is empty unless the reference has one.
	Digest string
}

// Parse normalises a reference: app is docker.io/library/app:latest.
func Parse(image string) (Name, error) {
	if len(image) > MaxLength {
		return Name{}, fmt.Errorf("longer than %d bytes", MaxLength)
	}
	if strings.Contains(image, "://") {
		return Name{}, errors.New("an image name has no scheme such as https://")
	}
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return Name{}, err
	}
	// Hosts compare without regard to case. A bare word is left alone, since only its capitals make Shop/web an image of the
	// host Shop, and not Docker Hub's shop/web.
	host := reference.Domain(named)
	if lower := strings.ToLower(host); lower != host && (strings.ContainsAny(host, ".:") || lower == "localhost") {
		return Parse(lower + strings.TrimPrefix(image, host))
	}
	var name Name
	if digested, ok := named.(reference.Digested); ok {
		name.Digest = digested.Digest().String()
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		name.Tag = named.Name() + ":" + tagged.Tag()
	}
	return name, nil
}

// CheckDigest reports whether text is a well-formed digest.
func CheckDigest(text string) error {
	_, err := digest.Parse(text)
	return err
}

// Repository returns a fully qualified tag without the tag.
func Repository(tag string) string {
	return tag[:max(strings.LastIndexByte(tag, ':'), 0)]
}

// BareTag returns a fully qualified tag without the repository.
func BareTag(tag string) string { return tag[strings.LastIndexByte(tag, ':')+1:] }

// WithTag returns an image under another bare tag and without a digest, keeping the user's spelling of the name.
func WithTag(image, tag string) string {
	name, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name = name[:colon]
	}
	return name + ":" + tag
}

// ListOf returns the name that stands for a repository's list of tags, where that of a tag is expected. No tag has it.
func ListOf(repository string) string { return repository + ":*" }

// IsList reports whether a name is one of those.
func IsList(name string) bool { return strings.HasSuffix(name, ":*") }

// Untagged returns an image's fully qualified repository with an empty tag, or "" if it does not parse.
func Untagged(image string) string {
	name, err := Parse(Pin(image, digest.FromString("").String()))
	if err != nil {
		return ""
	}
	return Repository(name.Tag) + ":"
}

// Pin returns image as tag@digest, keeping the user's spelling of the name.
func Pin(image, digest string) string {
	name, _, _ := strings.Cut(image, "@")
	if strings.LastIndexByte(name, ':') <= strings.LastIndexByte(name, '/') {
		name += ":latest"
	}
	return name + "@" + digest
}

// RunningDigest returns the manifest digest in a container's imageID. It is empty for a bare sha256:…, which is the
// node's own id of the image and compares to nothing that a registry announces.
func RunningDigest(imageID string) string {
	_, digest, _ := strings.Cut(imageID, "@")
	return digest
}

// Short abbreviates a digest for messages.
func Short(digest string) string {
	return digest[:min(len(digest), len("sha256:")+12)]
}
