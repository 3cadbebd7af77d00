package cli

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// rehearsalCommand gives a command the flag for a file of rules, and calls run with its text.
func rehearsalCommand(cmd *cobra.Command, run func(ctx context.Context, c *client, rules []byte, r *rehearsal) error) *cobra.Command {
	file := cmd.Flags().StringP("filename", "f", "", "a file of rules, or - for standard input")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		source := cmd.InOrStdin()
		if *file == "" {
			return Usagef("give a file of rules with -f")
		} else if *file != "-" {
			opened, err := os.Open(*file)
			if err != nil {
				return err
			}
			defer func() { _ = opened.Close() }() // it was only read
			source = opened
		}
		text, err := io.ReadAll(io.LimitReader(source, simulate.MaxFile+1))
		if err != nil {
			return err
		}
		r := &rehearsal{results: map[string]int{}, table: entries{printer: c.printer, first: "WHEN", firstCell: when}}
		if err = run(ctx, c, text, r); err == nil {
			c.line("")
			c.line("%s would be taken, with %d held and %d waiting. Nothing was written.", plural(r.results[ledger.DryRun], "action"), r.results[ledger.Held], r.results[ledger.Waiting])
		}
		for _, note := range r.notes {
			// In JSON output, each line stays an entry.
			if c.line("%s", note); c.json {
				cmd.PrintErrln(printable(note))
			}
		}
		return err
	})
}

// rehearsal gathers what a plan or a backtest answers.
type rehearsal struct {
	table   entries
	results map[string]int
	notes   []string
}

func (r *rehearsal) take(entry *pb.Entry, note string) {
	if entry == nil {
		r.notes = append(r.notes, note)
	} else {
		r.table.add(entry)
		r.results[entry.GetResult()]++
	}
}

func when(entry *pb.Entry) string {
	if entry.GetTime() == nil {
		return ""
	}
	return clock(entry)
}

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan -f FILE", Short: "Show what rules would do if they were applied now", Args: cobra.NoArgs,
		Long: "Show what rules would do if they were applied now, object by object, and whether a brake would hold. It writes nothing.\n\n" +
			"What would be done has the result dryRun. The exit status is 1 if a rule would not be ready.",
		Example: "  sexton preset fission | sexton plan -f -",
	}
	return rehearsalCommand(cmd, func(ctx context.Context, c *client, rules []byte, r *rehearsal) error {
		stream, err := c.api.Plan(ctx, &pb.PlanRequest{Cluster: c.cluster, Rules: rules})
		return each(stream, err, func(response *pb.PlanResponse) { r.take(response.GetEntry(), response.GetNote()) })
	})
}

func backtestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backtest -f FILE --since 24h", Short: "Show what rules would have done, by the recorded history", Args: cobra.NoArgs}
	var since time.Duration
	DurationVar(cmd.Flags(), &since, "since", "24h", "how far back to begin")
	return rehearsalCommand(cmd, func(ctx context.Context, c *client, rules []byte, r *rehearsal) error {
		stream, err := c.api.Backtest(ctx, &pb.BacktestRequest{Cluster: c.cluster, Rules: rules, Since: timestamppb.New(time.Now().Add(-since))})
		return each(stream, err, func(response *pb.BacktestResponse) { r.take(response.GetEntry(), response.GetNote()) })
	})
}
