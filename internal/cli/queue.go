package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	k8sduration "k8s.io/apimachinery/pkg/util/duration"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func queueCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "queue", Short: "Show the work that is waiting or held, and what for", Args: cobra.NoArgs}
	rule := cmd.Flags().String("rule", "", "only work under this rule, as NAME or KIND/NAME")
	var named []string
	namespacesVar(cmd.Flags(), &named, "only work in this namespace")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		only, err := c.checkedNamespaces(ctx, named)
		if err != nil {
			return err
		}
		table := &entryTable{printer: c.printer, ids: true, first: "AGE", firstCell: func(entry *pb.Entry) string {
			return k8sduration.HumanDuration(max(0, time.Since(entry.GetTime().AsTime())))
		}}
		stream, err := c.api.Queue(ctx, &pb.QueueRequest{Cluster: c.cluster, Rule: *rule, Namespaces: only})
		err = each(stream, err, func(response *pb.QueueResponse) { table.add(response.GetEntry()) })
		if err == nil && table.count == 0 {
			c.line("Nothing is waiting.")
		}
		return err
	})
}
