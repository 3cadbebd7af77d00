package cli

import (
	"context"

	"github.com/spf13/cobra"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func deadCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List the dead letters", Args: cobra.NoArgs}
	clientCommand(list, func(ctx context.Context, c *client, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		table := &entryTable{printer: c.printer, first: "ID", firstCell: (*pb.Entry).GetId}
		stream, err := c.api.ListDead(ctx, &pb.ListDeadRequest{Cluster: c.cluster})
		err = each(stream, err, func(response *pb.ListDeadResponse) { table.add(response.GetEntry()) })
		if err == nil && table.count == 0 {
			c.line("No dead letters.")
		}
		return err
	})

	var reason string
	retry := &cobra.Command{Use: "retry ID|--all", Short: "Have dead letters decided afresh", Args: cobra.MaximumNArgs(1)}
	all := retry.Flags().Bool("all", false, "retry every dead letter")
	reasonVar(retry.Flags(), &reason)
	clientCommand(retry, func(ctx context.Context, c *client, args []string) error {
		if *all == (len(args) == 1) {
			return Usagef("give either an ID or --all")
		}
		return c.resolveDead(ctx, args, &pb.ResolveDeadRequest{Resolution: pb.Outcome_RESOLUTION_RETRY, Reason: reason})
	})

	drop := &cobra.Command{Use: "drop ID", Short: "Give a dead letter up, until an operator approves its action", Args: cobra.ExactArgs(1)}
	reasonVar(drop.Flags(), &reason)
	clientCommand(drop, func(ctx context.Context, c *client, args []string) error {
		return c.resolveDead(ctx, args, &pb.ResolveDeadRequest{Resolution: pb.Outcome_RESOLUTION_DROP, Reason: reason})
	})
	return Group("dead", "List, retry or drop the commands that kept failing", list, retry, drop)
}

// resolveDead answers the dead letter in ids, or all of them.
func (c *client) resolveDead(ctx context.Context, ids []string, request *pb.ResolveDeadRequest) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request.Cluster = c.cluster
	request.All = len(ids) == 0
	if len(ids) > 0 {
		request.Id = ids[0]
	}
	response, err := c.api.ResolveDead(ctx, request)
	if err != nil {
		return err
	}
	c.object(response)
	for _, id := range response.GetIds() {
		if request.GetResolution() == pb.Outcome_RESOLUTION_DROP {
			c.line("Dead letter %s is dropped.", id)
		} else {
			c.line("Dead letter %s will be decided afresh.", id)
		}
	}
	if len(response.GetIds()) == 0 {
		c.line("No dead letters to retry.")
	}
	return nil
}
