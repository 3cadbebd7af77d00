package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "why KIND/NAME [-n NS]", Short: "Show what was done to an object and what led to that, or why it is left alone",
		Args: cobra.RangeArgs(1, 2), Example: "  sexton why pod/web-0 -n shop\n  sexton why deploy web -n shop",
	}
	namespace := namespaceVars(cmd.Flags())
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		if kind == "" || name == "" {
			return Usagef("give KIND/NAME")
		}
		inNamespace, err := namespace.resolve()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		answer, err := c.api.Why(ctx, &pb.WhyRequest{Cluster: c.cluster, Object: &pb.Ref{Kind: kind, Namespace: inNamespace, Name: name}})
		if err != nil {
			return err
		}
		c.object(answer)
		c.printWhy(answer)
		return nil
	})
}

func (p *printer) printWhy(answer *pb.WhyResponse) {
	p.line("%s in cluster %s", ledger.Describe(answer.GetObject()), answer.GetCluster())
	if answer.GetWorkload() != nil {
		p.line("It is part of %s.", ledger.Describe(answer.GetWorkload()))
	}
	for _, note := range answer.GetNotes() {
		p.line("%s", note)
	}
	history := groupByCause(answer.GetHistory())
	for i, entry := range history {
		if i == 0 || entry.GetCause() != history[i-1].GetCause() {
			p.line("")
			p.line("%s", describeCause(entry))
		}
		p.row("  "+clock(entry), entry.GetAction(), ledger.Describe(entry.GetTarget()), entry.GetRule(),
			entry.GetResult()+" "+entry.GetReason(), withUndo(entry))
	}
	if len(answer.GetNow()) > 0 {
		p.line("")
		p.line("Now:")
	}
	for _, entry := range answer.GetNow() {
		message := entry.GetMessage()
		if slices.ContainsFunc(answer.GetRelated(), func(ref *pb.Ref) bool { return ref.GetUid() == entry.GetTarget().GetUid() }) {
			message = ledger.Describe(entry.GetTarget()) + ": " + message
		}
		p.row("  "+entry.GetAction(), entry.GetRule(), entry.GetResult()+" "+entry.GetReason(), message)
	}
}

// groupByCause brings together the entries that have one cause. The groups are in the order of their first entries.
func groupByCause(history []*pb.Entry) []*pb.Entry {
	first := map[string]int{}
	for i, entry := range slices.Backward(history) {
		first[entry.GetCause()] = i
	}
	grouped := slices.Clone(history)
	slices.SortStableFunc(grouped, func(a, b *pb.Entry) int { return cmp.Compare(first[a.GetCause()], first[b.GetCause()]) })
	return grouped
}

// describeCause returns the heading of the group that an entry begins.
func describeCause(entry *pb.Entry) string {
	text := strings.TrimSuffix("A change in the cluster, "+entry.GetCause(), ", ")
	switch {
	case entry.GetAction() == ledger.Restore:
		text = "The undo of " + entry.GetCause()
	case entry.GetPushed() != nil:
		text = "Push " + entry.GetCause() + " at " + entry.GetPushed().AsTime().Local().Format(time.DateTime)
	case pauses.IsEntry(entry) && ledger.IsHold(entry.GetReason()):
		text = "A hold of every write"
	case pauses.IsEntry(entry):
		text = "A pause"
	case ledger.AskedByOperator(entry):
		text = "An operator's action"
	}
	if entry.GetSender() != "" {
		text += ", from " + entry.GetSender()
	}
	if entry.GetTraceId() != "" {
		text += " (trace " + entry.GetTraceId() + ")"
	}
	return text + ":"
}
