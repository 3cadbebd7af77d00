package registry

import (
	"bytes"
	"context"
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
	known, _ := c.manifests.Get(digest)
	found, ok := known.(manifest)
	return found, ok
}

func (c *Client) fetch(ctx context.Context, puller *remote.Puller, digest name.Digest) (manifest, error) {
	if known, ok := c.remembered(digest.DigestStr()); ok {
		return known, nil
	}
	fetched, err := puller.Get(ctx, digest)
	if err != nil {
		return manifest{}, err
	}
	found := manifest{digest: digest.DigestStr()}
	if fetched.MediaType.IsIndex() {
		found.children, err = parseChildren(fetched.Manifest)
	} else {
		found.config, err = parseConfig(fetched.Manifest)
	}
	if err != nil {
		return manifest{}, err
	}
	c.manifests.Add(found.digest, found)
	return found, nil
}

func parseChildren(text []byte) (children []child, err error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	for _, entry := range index.Manifests[:min(len(index.Manifests), maxChildren)] {
		found := child{digest: entry.Digest.String()}
		if entry.Platform != nil {
			found.platform = entry.Platform.OS + "/" + entry.Platform.Architecture
		}
		children = append(children, found)
	}
	return children, nil
}

func parseConfig(text []byte) (digest string, err error) {
	image, err := v1.ParseManifest(bytes.NewReader(text))
	if err != nil || image.Config.Digest.Hex == "" {
		return "", err
	}
	return image.Config.Digest.String(), nil
}
