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

// compareTimeout bounds all the requests of one comparison, and its login.
const compareTimeout = 4*Timeout + LoginTimeout

// Compare says whether what a pod reports, as REPOSITORY@DIGEST, is the same image as a digest that was pushed to a tag.
// As for a container runtime, two images are the same if they have the same config. Only the tag's host is asked.
func (c *Client) Compare(ctx context.Context, tag, pushed, reported string) (pb.Comparison_Result, error) {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	pushedIn := manifestSource{client: c, repository: imagename.Repository(tag)}
	reportedIn := pushedIn
	repository, digest, _ := strings.Cut(reported, "@")
	if hostOf(repository) == hostOf(tag) {
		reportedIn.repository = repository
	}
	wanted, err := pushedIn.manifest(ctx, pushed)
	if err != nil {
		return pb.Comparison_RESULT_UNSPECIFIED, err
	}
	running, err := reportedIn.manifest(ctx, digest)
	if err != nil {
		return pb.Comparison_RESULT_UNSPECIFIED, err
	}

	unmatched := slices.DeleteFunc(running.images(), func(image child) bool {
		return slices.ContainsFunc(wanted.images(), func(other child) bool { return other.digest == image.digest })
	})
	shared := len(running.images()) - len(unmatched)
	for _, image := range unmatched {
		same, err := sameConfig(ctx, reportedIn, image, pushedIn, wanted.images())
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
func sameConfig(ctx context.Context, reportedIn manifestSource, image child, pushedIn manifestSource, candidates []child) (bool, error) {
	running, err := reportedIn.manifest(ctx, image.digest)
	if err != nil || running.config == "" {
		return false, err
	}
	for _, candidate := range candidates {
		if image.platform != "" && candidate.platform != "" && image.platform != candidate.platform {
			continue
		}
		wanted, err := pushedIn.manifest(ctx, candidate.digest)
		if err != nil || wanted.config == running.config {
			return err == nil, err
		}
	}
	return false, nil
}

// manifestSource is the repository that has one of the two digests of a comparison.
type manifestSource struct {
	client     *Client
	repository string
}

func (s manifestSource) manifest(ctx context.Context, digest string) (manifest, error) {
	if known, ok := s.client.remembered(digest); ok {
		return known, nil
	}
	host := hostOf(s.repository)
	reference, err := name.NewDigest(s.repository+"@"+digest, s.client.options(host)...)
	if err != nil {
		return manifest{}, err
	}
	return ask(ctx, s.client, host, reference.Context(), brief(func(ctx context.Context, puller *remote.Puller) (manifest, error) {
		return s.client.fetch(ctx, puller, reference)
	}))
}
