package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func logCommand() *cobra.Command {
	var (
		request pb.LogRequest
		since   time.Duration
	)
	cmd := &cobra.Command{Use: "log", Short: "Show the ledger: what was done, skipped and failed, and why", Args: cobra.NoArgs}
	flags := cmd.Flags()
	flags.BoolVarP(&request.Follow, "follow", "f", false, "go on printing new entries")
	DurationVar(flags, &since, "since", "", "only entries of this last stretch of time, such as 1h")
	flags.StringVar(&request.Rule, "rule", "", "only entries under this rule, as NAME or KIND/NAME")
	flags.StringVarP(&request.Namespace, "namespace", "n", "", "only entries in this namespace, which may be a glob such as team-a-*")
	flags.Int32Var(&request.Limit, "limit", 100, "only this many of the newest entries, still oldest first; 0 is all")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		if request.Limit < 0 {
			return Usagef("--limit must not be negative")
		}
		request.Cluster = c.cluster
		if since > 0 {
			request.Since = timestamppb.New(time.Now().Add(-since))
		}
		table := &entryTable{printer: c.printer, first: "TIME", firstCell: clock, live: request.Follow}
		stream, err := c.api.Log(ctx, &request)
		err = each(stream, err, func(response *pb.LogResponse) { table.add(response.GetEntry()) })
		if request.Follow && ctx.Err() != nil { // Ctrl-C is the normal way to stop following.
			return nil
		}
		if err == nil && table.count == 0 {
			c.line("No entries.")
		}
		return err
	})
}
