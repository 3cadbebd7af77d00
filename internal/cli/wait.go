package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func waitCommand() *cobra.Command {
	const short = "Wait until every workload that uses an image's repository is ready on its tag"
	w := &waiter{byTag: true}
	cmd := &cobra.Command{
		Use: "wait IMAGE...", Short: short, Args: cobra.MinimumNArgs(1),
		Long: short + ".\n\n" +
			"It announces nothing, and needs no opt-in. Whoever changes the tag, such as Argo CD or Helm, may do so during the wait.\n" +
			"It exits 1 as soon as Sexton or a workload's controller has given that tag up, and if no workload uses the repository.",
		Example: "  sexton wait registry.example.com/shop/web:1.10.0 -n staging",
	}
	flags := cmd.Flags()
	digest := flags.String("digest", "", "the digest that the pods must run; it may also be written as IMAGE@DIGEST")
	w.waitVars(flags, "wait only for the workloads in this namespace")
	return clientCommand(cmd, func(ctx context.Context, c *client, images []string) error {
		w.client = c
		// An unset variable in a CI script must not let the former build pass.
		if flags.Changed("digest") && strings.TrimSpace(*digest) == "" {
			return Usagef("--digest is empty; leave it out to wait for the tag alone")
		}
		if err := w.checkNamespaces(); err != nil {
			return err
		}
		var followed []*followedImage
		for _, image := range images {
			delivery, err := pushes.Request{Image: image, Digest: *digest}.Check()
			if err != nil {
				return Usagef("%w", err)
			}
			followed = append(followed, w.followTag(delivery.Push.GetImage(), delivery.Push.GetDigest()))
		}
		ctx, cancel := context.WithTimeout(ctx, w.timeout)
		defer cancel()
		return w.await(ctx, followed)
	})
}

// followTag returns the wait for a fully qualified tag. The digest may be empty.
func (w *waiter) followTag(tag, digest string) *followedImage {
	request := &pb.ReadinessRequest{Image: tag, Digest: digest, Cluster: w.cluster, OnlyNamespaces: w.namespaces}
	return &followedImage{name: tag, ask: func(ctx context.Context) (*pb.ProgressResponse, error) {
		response, err := w.api.Readiness(ctx, request)
		return response.GetProgress(), err
	}}
}
