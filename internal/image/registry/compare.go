package registry

import (
	"context"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// comparePatience bounds all the requests of one comparison.
const comparePatience = 4 * Patience

// Compare says whether what a pod reports, as REPOSITORY@DIGEST, is the same image as a digest that was pushed to a tag.
// As for a container runtime, two images are the same if they have the same config. Only the tag's host is asked.
func (c *Client) Compare(ctx context.Context, tag, pushed, reported string) (pb.Comparison_Result, error) {
	ctx, cancel := context.WithTimeout(ctx, comparePatience)
	defer cancel()
	ours := side{client: c, repository: imagename.Repository(tag)}
	theirs := ours
	repository, digest, _ := strings.Cut(reported, "@")
	if hostOf(repository) == hostOf(tag) {
		theirs.repository = repository
	}
	wanted, err := ours.manifest(ctx, pushed)
	if err != nil {
		return pb.Comparison_RESULT_UNSPECIFIED, err
	}
	running, err := theirs.manifest(ctx, digest)
	if err != nil {
		return pb.Comparison_RESULT_UNSPECIFIED, err
	}

	unmatched := slices.DeleteFunc(running.images(), func(image child) bool {
		return slices.ContainsFunc(wanted.images(), func(other child) bool { return other.digest == image.digest })
	})
	shared := len(running.images()) - len(unmatched)
	for _, image := range unmatched {
		same, err := sameConfig(ctx, theirs, image, ours, wanted.images())
		if err != nil {
			return pb.Comparison_RESULT_UNSPECIFIED, err
		}
		if !same { // Registries count each fetch as a pull, so the other platforms are not fetched.
			break
		}
		shared++
	}
	switch shared {
	case 0:
		return pb.Comparison_RESULT_DIFFERENT, nil
	case len(running.images()):
		return pb.Comparison_RESULT_SAME, nil
	default:
		return pb.Comparison_RESULT_OVERLAPPING, nil
	}
}

// sameConfig reports whether an image has the config of one of the candidates, as it does after a change of compression
// or of a manifest's annotations.
func sameConfig(ctx context.Context, theirs side, image child, ours side, candidates []child) (bool, error) {
	running, err := theirs.manifest(ctx, image.digest)
	if err != nil || running.config == "" {
		return false, err
	}
	for _, candidate := range candidates {
		if image.platform != "" && candidate.platform != "" && image.platform != candidate.platform {
			continue
		}
		wanted, err := ours.manifest(ctx, candidate.digest)
		if err != nil || wanted.config == running.config {
			return err == nil, err
		}
	}
	return false, nil
}

// side is the repository that has one of the two digests of a comparison.
type side struct {
	client     *Client
	repository string
}

func (s side) manifest(ctx context.Context, digest string) (manifest, error) {
	if known, ok := s.client.remembered(digest); ok {
		return known, nil
	}
	host := hostOf(s.repository)
	reference, err := name.NewDigest(s.repository+"@"+digest, s.client.options(host)...)
	if err != nil {
		return manifest{}, err
	}
	return ask(ctx, s.client, host, reference.Context(), func(ctx context.Context, puller *remote.Puller) (manifest, error) {
		return s.client.fetch(ctx, puller, reference)
	})
}
