package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func reapCommand() *cobra.Command {
	request := &pb.ReapRequest{}
	cmd := &cobra.Command{
		Use:   "reap KIND/NAME [-n NS] --rule R",
		Short: "Queue one object within a ReapRule's scope for deletion, whatever its stamp",
		Long: "Queue one object within a ReapRule's scope for deletion, whatever its stamp.\n\n" +
			"It has no grace. The rule's mode and brake, pauses and protections apply.",
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&request.Rule, "rule", "", "the ReapRule")
	namespace := namespaceVars(cmd.Flags())
	reasonVar(cmd.Flags(), &request.Reason)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		request.Kind, request.Name, _ = strings.Cut(args[0], "/")
		var err error
		if request.Namespace, err = namespace.resolve(); err != nil {
			return err
		}
		request.Cluster = c.cluster
		if request.Kind == "" || request.Name == "" || request.Rule == "" || request.Namespace == "" {
			return Usagef("give KIND/NAME, its namespace and --rule")
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err := c.api.Reap(ctx, request)
		if err != nil {
			return err
		}
		c.object(response)
		c.line("Queued: %s in cluster %s.", ledger.Describe(response.GetTarget()), response.GetCluster())
		namespace.explain(c.printer, response.GetTarget())
		if response.GetObstacle() != "" {
			c.line("It is not deleted yet: %s.", response.GetObstacle())
		}
		return nil
	})
}
