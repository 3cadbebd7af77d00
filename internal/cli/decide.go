package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// listedActions is how many of the decided actions a table shows.
	listedActions = 20
	// decideTimeout is long, since the gateway reads every case first, of which there may be 100,000.
	decideTimeout = 10 * time.Minute
)

const answerHelp = "`sexton queue` lists held actions with their ids. Without --cluster, --rule means that rule in every cluster. " +
	"Either all of the actions are decided, or none."

func approveCommand() *cobra.Command {
	const short = "Release what is held for approval at this moment"
	request := &pb.DecideRequest{Approve: true}
	cmd := &cobra.Command{
		Use: "approve ID...|--rule R|--all", Short: short,
		Long: short + ".\n\n" + answerHelp + "\n\nAn id also takes a rejection or a drop back, which --held, --rule and --all never do.",
	}
	cmd.Flags().BoolVar(&request.HeldOnly, "held", false, "pass over the ids that are no longer held, such as those rejected since")
	cmd.Flags().StringVar(&request.HeldFor, "held-for", "", "only what is held for this reason, such as "+ledger.Brake)
	return decideCommand(request, cmd)
}

func rejectCommand() *cobra.Command {
	const short = "Turn down actions, until an operator approves them"
	return decideCommand(&pb.DecideRequest{}, &cobra.Command{
		Use: "reject ID...|--rule R|--all", Short: short,
		Long: short + ".\n\n" + answerHelp + "\n\nAn id also turns down an action that only waits, as for its grace or a pause.",
	})
}

// decideCommand completes the command approve or reject.
func decideCommand(request *pb.DecideRequest, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&request.Rule, "rule", "", "all that this rule holds, as NAME or KIND/NAME")
	cmd.Flags().BoolVar(&request.All, "all", false, "all that is held in the namespaces of -n or of the token, under any rule or none")
	expect := cmd.Flags().Int32("expect", 0, "decide nothing unless that is just so many actions, such as the number that you were shown")
	reasonVar(cmd.Flags(), &request.Reason)
	var named []string
	namespacesVar(cmd.Flags(), &named, "only actions in this namespace")
	return clientCommand(cmd, func(ctx context.Context, c *client, ids []string) error {
		switch {
		case request.GetAll() && (request.GetRule() != "" || len(ids) > 0):
			return Usagef("--all takes no ID and no --rule")
		case !request.GetAll() && (request.GetRule() == "") == (strings.Join(ids, "") == ""):
			return Usagef("give either an ID or --rule, or --all with -n")
		case cmd.Flags().Changed("cluster") && c.cluster == "": // An unset shell variable must not widen it to every cluster.
			return Usagef("--cluster must not be empty")
		case request.GetRule() != "" && len(ids) > 0:
			return Usagef("an ID is empty")
		case len(ids) == 1: // A gateway of an earlier release knows only this field.
			request.Id = ids[0]
		default:
			request.Ids = ids
		}
		request.Cluster = c.cluster
		if cmd.Flags().Changed("expect") {
			request.Expect = expect
		}
		ctx, cancel := context.WithTimeout(ctx, decideTimeout)
		defer cancel()
		var err error
		if request.Namespaces, err = c.checkedNamespaces(ctx, named); err != nil {
			return err
		}
		if err := c.checkHeldFor(ctx, cmd, request.GetHeldFor()); err != nil {
			return err
		}
		response, err := c.api.Decide(ctx, request)
		if err != nil {
			return err
		}
		c.printDecided(request, response)
		return undecided(response)
	})
}

// checkHeldFor refuses a --held-for that would be ignored, and so let an approval cover more.
func (c *client) checkHeldFor(ctx context.Context, cmd *cobra.Command, reason string) error {
	if !cmd.Flags().Changed("held-for") {
		return nil
	}
	if !slices.Contains(ledger.Reasons, reason) {
		return Usagef("--held-for must be a reason as `sexton queue` shows it, such as %s", ledger.Brake)
	}
	if cmd.Flags().Changed("namespace") { // The check of -n has asked the gateway already.
		return nil
	}
	return c.needTeams(ctx, "--held-for")
}

// undecided returns an error if the command has left undone what the operator will have meant it to do.
func undecided(response *pb.DecideResponse) error {
	if n := response.GetWaiting(); n > 0 && response.GetCount() == 0 {
		return fmt.Errorf("nothing was rejected, which leaves %s; give their ids from `sexton queue`", stillWaiting(n))
	}
	if unready := response.GetUnready(); len(unready) > 0 && response.GetCount() == 0 {
		report := unready[0]
		return fmt.Errorf("nothing can be decided for %s in cluster %s while it is not ready: %s",
			ledger.RuleKey(report.GetRule()), report.GetCluster(), report.GetProblem())
	}
	return nil
}

func describeNothingHeld(request *pb.DecideRequest) string {
	place := namespaces.Set(request.GetNamespaces()).Place()
	switch {
	case request.GetHeldFor() != "":
		return "Nothing that you have named is held for " + request.GetHeldFor() + "."
	case request.GetRule() != "":
		return "Nothing waits for approval under this rule" + place + "."
	case request.GetAll() && request.GetApprove():
		return "Nothing waits for approval" + place + ". A push that waits for its stage, if any, takes its id."
	case request.GetAll():
		return "Nothing waits for approval" + place + "."
	default:
		return "Nothing was approved."
	}
}

func stillWaiting(count int32) string {
	return plural(count, "action") + " whose wait will end by itself, such as a grace or a disruption budget"
}

func (c *client) printDecided(request *pb.DecideRequest, response *pb.DecideResponse) {
	c.object(response)
	listed := response.GetActions()[:min(len(response.GetActions()), listedActions)]
	for _, entry := range listed {
		c.row(entry.GetCluster(), entry.GetAction(), ledger.Describe(entry.GetTarget()))
	}
	if more := int(response.GetCount()) - len(listed); more > 0 {
		c.line("and %d more", more)
	}
	for _, report := range response.GetReleased() {
		c.line("%s in cluster %s is no longer held as a whole.", ledger.RuleKey(report.GetRule()), report.GetCluster())
	}
	switch {
	case response.GetCount() > 0 && request.GetApprove():
		c.line("Approved %s.", plural(response.GetCount(), "action"))
	case response.GetCount() > 0:
		c.line("Rejected %s.", plural(response.GetCount(), "action"))
		c.line("That stands until `sexton approve ID` takes it back. "+
			"To keep an object from every action of every rule, annotate it %s=true.",
			annotation.Protect)
	case len(response.GetReleased())+len(response.GetUnready()) == 0:
		c.line("%s", describeNothingHeld(request))
	}
	if n := response.GetStale(); n > 0 {
		c.line("Passed over %s of what is no longer held%s, or has changed. `sexton queue` shows what is held now.",
			plural(n, "id"), namespaces.Set(request.GetNamespaces()).Place())
	}
	for _, refusal := range response.GetTakenBack() {
		c.line("Took back for %s.", refusal)
	}
	if n := response.GetWaiting(); n > 0 && response.GetCount() > 0 {
		c.line("Not rejected: %s. `sexton queue` has the ids.", stillWaiting(n))
	}
	if n := response.GetInFlight(); n > 0 {
		c.line("A worker had been given %d of them. If it was making the change just then, `sexton log` shows that.", n)
	}
}
