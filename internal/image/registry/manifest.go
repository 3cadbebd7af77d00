package registry

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// manifest is what a digest names: an index with children, or one image with a config.
type manifest struct {
	digest   string
	children []child
	config   string
}

// child is an entry of an index. Its platform is OS/ARCHITECTURE, or empty if that is not known.
type child struct {
	digest, platform string
}

// attestationPlatform is what BuildKit gives the entries of an index that are no images.
const attestationPlatform = "unknown/unknown"

// images returns the manifests that a node might run.
func (m manifest) images() []child {
	if m.config != "" {
		return []child{{digest: m.digest}}
	}
	return slices.DeleteFunc(slices.Clone(m.children), func(entry child) bool { return entry.platform == attestationPlatform })
}

// remembered returns a manifest that was fetched before. The registry may have dropped it since, as some do when its tag moves.
func (c *Client) remembered(digest string) (manifest, bool) {
	known, _ := c.manifests.Get(c.key(digest))
	found, ok := known.(manifest)
	return found, ok
}

// fetch returns the manifest that has a digest.
func (c *Client) fetch(ctx context.Context, puller *remote.Puller, digest name.Digest) (manifest, error) {
	if known, ok := c.remembered(digest.DigestStr()); ok {
		return known, nil
	}
	return c.get(ctx, puller, digest)
}

// get fetches a manifest, whose digest is the hash of what comes.
func (c *Client) get(ctx context.Context, puller *remote.Puller, reference name.Reference) (manifest, error) {
	fetched, err := puller.Get(ctx, reference)
	if err != nil {
		return manifest{}, err
	}
	found, err := parseManifest(fetched.Manifest)
	if err != nil {
		return manifest{}, err
	}
	found.digest = fetched.Digest.String()
	c.manifests.Add(c.key(found.digest), found)
	return found, nil
}

var errNoManifest = errors.New("the answer is no manifest")

// parseManifest goes by the content, since a registry may not say which type it is. A proxy's error page is not taken for one.
func parseManifest(text []byte) (found manifest, err error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(text))
	if err != nil || index.SchemaVersion == 0 {
		return manifest{}, errNoManifest
	}
	for _, entry := range index.Manifests[:min(len(index.Manifests), maxChildren)] {
		next := child{digest: entry.Digest.String()}
		if entry.Platform != nil {
			next.platform = entry.Platform.OS + "/" + entry.Platform.Architecture
		}
		found.children = append(found.children, next)
	}
	if len(found.children) == 0 {
		found.config, err = parseConfig(text)
	}
	return found, err
}

func parseConfig(text []byte) (digest string, err error) {
	image, err := v1.ParseManifest(bytes.NewReader(text))
	if err != nil || image.Config.Digest.Hex == "" {
		return "", err
	}
	return image.Config.Digest.String(), nil
}
