package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "undo ID", Short: "Bring back an object that Sexton deleted, or the image that it replaced", Args: cobra.ExactArgs(1),
		Long: "Bring back an object that Sexton deleted, from the copy that it kept. The rule that deleted it then leaves it alone.\n" +
			"It cannot bring back Secrets, a Namespace's contents, or what the garbage collector removed along with the object.\n\n" +
			"For a pin or a setImage, put back the image and the digest that the workload ran before. That push is not tried again.\n\n" +
			"ID is that of the entry, which `sexton log` and `sexton why` show. Undo works during a pause, and never overwrites\n" +
			"an object or an image that someone has put there since.",
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only print what would be created or put back")
	var reason string
	reasonVar(cmd.Flags(), &reason)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		request := &pb.UndoRequest{Cluster: c.cluster, Id: strings.TrimSpace(args[0]), DryRun: *dryRun, Reason: reason}
		response, err := c.api.Undo(ctx, request)
		if err != nil {
			return err
		}
		restored := response.GetRestoration()
		c.object(restored)
		// What follows a manifest is written as YAML comments, so that the whole output can be applied.
		prefix := ""
		for line := range strings.Lines(restored.GetManifest()) {
			c.line("%s", strings.TrimSuffix(line, "\n"))
			prefix = "# "
		}
		entry := restored.GetEntry()
		c.line("%s%s in cluster %s: %s.", prefix, ledger.Describe(entry.GetTarget()), entry.GetCluster(), entry.GetMessage())
		for _, caveat := range restored.GetCaveats() {
			c.line("%s%s", prefix, caveat)
		}
		return nil
	})
}
