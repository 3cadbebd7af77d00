package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// scopeCommand gives a command the flags of a pause, and calls run with what they say.
func scopeCommand(cmd *cobra.Command, run func(ctx context.Context, c *client, scope *pb.Pause, reason string) error) *cobra.Command {
	rule := cmd.Flags().String("rule", "", "only this rule, as NAME or KIND/NAME")
	var named []string
	namespacesVar(cmd.Flags(), &named, "only this namespace")
	var reason string
	reasonVar(cmd.Flags(), &reason)
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		// An unset shell variable must not widen a resume to everything.
		emptyRule := cmd.Flags().Changed("rule") && *rule == ""
		emptyCluster := cmd.Flags().Changed("cluster") && c.cluster == ""
		if emptyRule || emptyCluster {
			return Usagef("--rule and --cluster must not be empty")
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		set, err := c.checkedNamespaces(ctx, named)
		if err != nil {
			return err
		}
		return run(ctx, c, &pb.Pause{Cluster: c.cluster, Rule: *rule, Namespaces: set}, reason)
	})
}

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pause", Short: "Hold all writes, or those of a rule, a cluster or namespaces; pushes are still taken", Args: cobra.NoArgs,
	}
	return scopeCommand(cmd, func(ctx context.Context, c *client, scope *pb.Pause, reason string) error {
		response, err := c.api.SetPause(ctx, &pb.SetPauseRequest{Scope: scope, Paused: true, Reason: reason})
		if err != nil {
			return err
		}
		c.object(response)
		scope.Cluster = cmp.Or(response.GetScope().GetCluster(), scope.GetCluster())
		isNarrowed := !slices.Equal(scope.GetNamespaces(), response.GetScope().GetNamespaces())
		scope.Namespaces = response.GetScope().GetNamespaces()
		c.line("Paused: %s.", policy.DescribePause(scope))
		if isNarrowed {
			c.line("This token is only for those namespaces, so it pauses no other.")
		}
		if scope.GetCluster() != c.cluster {
			c.line("This token is only for that cluster, so it pauses no other.")
		}
		if origin := pauses.Origin(response.GetEarlier()); origin != "" {
			c.line("It had already been %s.", origin)
		}
		for _, warning := range response.GetWarnings() {
			c.line("Warning: %s.", warning)
		}
		return nil
	})
}

func resumeCommand() *cobra.Command {
	const short = "Lift pauses: all, or those of a rule, a cluster or namespaces"
	cmd := &cobra.Command{
		Use: "resume", Short: short, Args: cobra.NoArgs,
		Long: short + ".\n\nIt lists what it has lifted, and what is still paused. It exits 1 if a wider pause, or the annotation on " +
			"kube-system, still covers what was to be resumed.\n\nIt also ends the hold that follows an old or damaged store. " +
			"With --hold it ends just that, leaves every pause in force, and is safe to repeat.",
	}
	exact := cmd.Flags().Bool("exact", false, "lift only the pause of just this scope, and none of those within it")
	holdOnly := cmd.Flags().Bool("hold", false, "only end the hold that follows an old or damaged store")
	return scopeCommand(cmd, func(ctx context.Context, c *client, scope *pb.Pause, reason string) error {
		isNarrowed := scope.GetRule() != "" || cmd.Flags().Changed("cluster") || pauses.IsForNamespaces(scope)
		if *holdOnly && (*exact || isNarrowed) {
			return Usagef("a hold is of everything, so --hold takes no --exact, --rule or --cluster, and no -n")
		}
		if *holdOnly {
			return c.endHolds(ctx, reason)
		}
		response, err := c.resume(ctx, scope, *exact, reason)
		if err != nil {
			return err
		}
		c.object(response)
		if response.GetScope() == nil { // A gateway of an earlier release does not say what it did.
			response.Scope = scope
			response.Lifted = []*pb.Pause{scope}
		}
		c.printResumed(response)
		return c.checkResumed(ctx, response, *exact)
	})
}

// checkResumed fails if what was to be resumed is still paused.
func (c *client) checkResumed(ctx context.Context, response *pb.SetPauseResponse, exact bool) error {
	if wider := pauses.Covering(response.GetPauses(), response.GetScope()); wider != nil {
		return stillPaused(response.GetScope(), wider)
	}
	if part := pausedPart(response); part != nil && !exact {
		return fmt.Errorf("a part of %s stays paused, by the pause of %s",
			policy.DescribePause(response.GetScope()), policy.DescribePause(part))
	}
	return c.checkAnnotations(ctx, response.GetScope())
}

// pausedPart returns a pause that is left although it holds back some of the namespaces that were to be resumed, or nil.
func pausedPart(response *pb.SetPauseResponse) *pb.Pause {
	scope := response.GetScope()
	if !pauses.IsForNamespaces(scope) {
		return nil
	}
	for _, pause := range response.GetPauses() {
		// A rule that is paused as a whole may not cover these namespaces at all.
		isAmongThem := scope.GetRule() == "" && pauses.IsForNamespaces(pause)
		ofRule := isAmongThem || pause.GetRule() == "" || ledger.NamesRule(scope.GetRule(), pause.GetRule())
		inCluster := pauses.Reaches(scope, pause.GetCluster()) || pause.GetCluster() == ""
		if ofRule && inCluster && namespaces.Set(scope.GetNamespaces()).Overlaps(pause.GetNamespaces()) {
			return pause
		}
	}
	return nil
}

func stillPaused(scope, wider *pb.Pause) error {
	if pauses.IsHold(wider) {
		return fmt.Errorf("%s stays held until `sexton resume --hold`", policy.DescribePause(scope))
	}
	if pauses.IsForNamespaces(scope) {
		return fmt.Errorf("a wider pause still covers %s; it is lifted only as a whole", policy.DescribePause(scope))
	}
	return fmt.Errorf("%s stays paused, because %s is", policy.DescribePause(scope), policy.DescribePause(wider))
}

// endHolds ends the holds that follow an old or damaged store. It names each with its time, so that a gateway of an earlier
// release cannot take it for an operator's pause.
func (c *client) endHolds(ctx context.Context, reason string) error {
	status, err := c.api.Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return err
	}
	all := &pb.SetPauseResponse{Scope: &pb.Pause{}, Pauses: status.GetPauses()}
	for _, hold := range pauses.Holds(status.GetPauses()) {
		response, err := c.resume(ctx, hold, true, reason)
		if err != nil {
			return err
		}
		all.Pauses = response.GetPauses()
		all.Lifted = append(all.Lifted, response.GetLifted()...)
	}
	c.object(all)
	if len(all.GetLifted()) == 0 {
		c.line("There is no hold to end.")
	}
	c.printLifted(all)
	c.printStillPaused(all)
	return nil
}

func (c *client) resume(ctx context.Context, scope *pb.Pause, exact bool, reason string) (*pb.SetPauseResponse, error) {
	if !exact {
		return c.api.SetPause(ctx, &pb.SetPauseRequest{Scope: scope, Reason: reason})
	}
	response, err := c.api.LiftPause(ctx, &pb.LiftPauseRequest{Scope: scope, Reason: reason})
	return response.GetResult(), err
}

func (p *printer) printResumed(response *pb.SetPauseResponse) {
	p.printLifted(response)
	if len(response.GetLifted()) == 0 {
		p.line("There is no pause of %s to lift.", policy.DescribePause(response.GetScope()))
	}
	p.printStillPaused(response)
}

func (p *printer) printLifted(response *pb.SetPauseResponse) {
	for _, pause := range response.GetLifted() {
		switch {
		case pauses.IsHold(pause):
			p.line("Ended the hold for %s: %s.", pause.GetReason(), pause.GetNote())
		case pauses.Covering(response.GetPauses(), pause) == nil:
			p.line("Resumed: %s", policy.DescribePauseInFull(pause))
		default:
			p.line("Lifted, but a wider pause covers it: %s", policy.DescribePauseInFull(pause))
		}
	}
}

func (p *printer) printStillPaused(response *pb.SetPauseResponse) {
	for _, pause := range response.GetPauses() {
		if pauses.IsHold(pause) {
			p.line("%s", policy.AnnouncePause(pause))
		} else {
			p.line("Still paused: %s", policy.DescribePauseInFull(pause))
		}
	}
}

// checkAnnotations fails if a cluster in the scope is paused by its annotation, which no resume lifts.
func (c *client) checkAnnotations(ctx context.Context, scope *pb.Pause) error {
	status, err := c.api.Status(ctx, &pb.StatusRequest{Cluster: scope.GetCluster()})
	if connect.CodeOf(err) == connect.CodeNotFound { // The cluster is gone, and only its pause was left.
		return nil
	}
	if err != nil {
		return fmt.Errorf("whether a cluster is paused by its annotation is unknown: %w", c.explain(err))
	}
	var names []string
	for _, cluster := range status.GetClusters() {
		if cluster.GetPausedByAnnotation() {
			names = append(names, cluster.GetName())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("cluster %s stays paused until `kubectl annotate namespace kube-system %s-`, or the same with label",
		strings.Join(names, " and cluster "), annotation.Paused)
}
