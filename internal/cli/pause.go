package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/annotation"
	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func pauseCommand(paused bool) *cobra.Command {
	cmd := &cobra.Command{Use: "resume", Short: "Lift pauses: all, or those of a rule or a cluster", Args: cobra.NoArgs}
	if paused {
		cmd.Use, cmd.Short = "pause", "Hold all writes, or those of a rule or a cluster; pushes are still taken"
	}
	rule := cmd.Flags().String("rule", "", "only this rule, as NAME or KIND/NAME")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		// An unset shell variable must not widen a resume to everything.
		if cmd.Flags().Changed("rule") && *rule == "" || cmd.Flags().Changed("cluster") && c.cluster == "" {
			return Usagef("--rule and --cluster must not be empty")
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		scope := &pb.Pause{Cluster: c.cluster, Rule: *rule}
		response, err := c.api.SetPause(ctx, &pb.SetPauseRequest{Scope: scope, Paused: paused})
		if err != nil {
			return err
		}
		c.object(response)
		if paused {
			c.line("Paused: %s.", policy.DescribePause(scope))
			return nil
		}
		for _, pause := range response.GetPauses() {
			if covers(pause, scope) {
				return fmt.Errorf("%s stays paused, because %s is", policy.DescribePause(scope), policy.DescribePause(pause))
			}
		}
		return c.reportResume(ctx, scope, response.GetPauses())
	})
}

func (c *client) reportResume(ctx context.Context, scope *pb.Pause, left []*pb.Pause) error {
	status, err := c.api.Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return fmt.Errorf("the pause is lifted, but whether a cluster is paused by its annotation is unknown: %w", c.explain(err))
	}
	c.line("Resumed: %s.", policy.DescribePause(scope))
	for _, pause := range left {
		c.line("Still paused: %s.", policy.DescribePause(pause))
	}
	for _, cluster := range status.GetClusters() {
		if cluster.GetPausedByAnnotation() && (c.cluster == "" || c.cluster == cluster.GetName()) {
			return fmt.Errorf("cluster %s stays paused until `kubectl annotate namespace kube-system %s-`", cluster.GetName(), annotation.Paused)
		}
	}
	return nil
}

func covers(pause, scope *pb.Pause) bool {
	return (pause.GetCluster() == "" || pause.GetCluster() == scope.GetCluster()) &&
		(pause.GetRule() == "" || ledger.NamesRule(scope.GetRule(), pause.GetRule()))
}
