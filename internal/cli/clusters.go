package cli

import (
	"context"

	"github.com/spf13/cobra"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func clustersCommand() *cobra.Command {
	forget := &cobra.Command{
		Use: "forget NAME", Short: "Drop a cluster that is gone, or let another take its name", Args: cobra.ExactArgs(1),
		Long: "Drop what Sexton knows of a cluster: its identity, facts and pending work. The ledger and pauses stay.\n\n" +
			"Once a cluster has the name again, the AnchorRules and ReapRules that depend on it wait for `sexton approve`.",
	}
	var reason string
	reasonVar(forget.Flags(), &reason)
	clientCommand(forget, func(ctx context.Context, c *client, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err := c.api.ForgetCluster(ctx, &pb.ForgetClusterRequest{Name: args[0], Reason: reason})
		if err != nil {
			return err
		}
		c.object(response)
		c.line("Forgot cluster %s. Once a cluster has this name again, the rules that depend on it wait for `sexton approve`.",
			response.GetName())
		return nil
	})
	return Group("clusters", "Manage the clusters that Sexton knows", forget)
}
