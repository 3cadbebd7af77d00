package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/doctor"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

func channelsCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Short: "List the notifier's channels, and which of them fail", Args: cobra.NoArgs}
	clientCommand(list, func(ctx context.Context, c *client, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err := sextonv1connect.NewChannelServiceClient(c, c.server).ListChannels(ctx, &pb.ListChannelsRequest{})
		if err != nil {
			return err
		}
		c.object(response)
		c.printChannels(response)
		return nil
	})
	test := &cobra.Command{Use: "test NAME", Short: "Send a message to a channel, and say whether it was taken", Args: cobra.ExactArgs(1)}
	clientCommand(test, func(ctx context.Context, c *client, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err := sextonv1connect.NewChannelServiceClient(c, c.server).TestChannel(ctx, &pb.TestChannelRequest{Name: args[0]})
		if err != nil {
			return err
		}
		c.object(response)
		c.line("Channel %s took the test.", response.GetName())
		return nil
	})
	for _, cmd := range []*cobra.Command{list, test} {
		cmd.Flags().Lookup("cluster").Hidden = true // Channels belong to no cluster.
	}
	return Group("channels", "See and test where notifications go", list, test)
}

func (p *printer) printChannels(response *pb.ListChannelsResponse) {
	if len(response.GetChannels()) == 0 {
		p.line("No channels.")
	} else {
		p.row("NAME", "SERVICE", "EVENTS", "NAMESPACES", "CLUSTERS", "RULES", "STATE")
	}
	for _, channel := range response.GetChannels() {
		state := "ok"
		if channel.GetProblem() != "" {
			state = "failing since " + channel.GetFailingSince().AsTime().Local().Format(time.DateTime) + ": " + channel.GetProblem()
		}
		p.row(channel.GetName(), channel.GetService(), cmp.Or(strings.Join(channel.GetEvents(), ","), "what needs a person"),
			strings.Join(channel.GetNamespaces(), ","), strings.Join(channel.GetClusters(), ","),
			strings.Join(channel.GetRules(), ","), state)
	}
	if response.GetProblem() != "" {
		p.warn("the channels file cannot be used, so the former channels stay in force: %s", response.GetProblem())
	}
	for _, warning := range doctor.UnknownEvents(response) {
		p.warn("%s", warning)
	}
}
