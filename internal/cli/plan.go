package cli

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/cluster/rulefile"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// runSimulation asks the gateway to try the text of a file of rules, and gives its answer to out.
type runSimulation func(ctx context.Context, c *client, rules []byte, out *simulationOutput) error

// simulationCommand completes the command plan or backtest.
func simulationCommand(cmd *cobra.Command, run runSimulation) *cobra.Command {
	file := cmd.Flags().StringP("filename", "f", "", "a file of rules, or - for standard input")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		text, err := readRules(*file, cmd.InOrStdin())
		if err != nil {
			return err
		}
		out := &simulationOutput{results: map[string]int{}, table: entryTable{printer: c.printer, first: "WHEN", firstCell: when}}
		if err = run(ctx, c, text, out); err == nil {
			c.line("")
			c.line("%s would be taken, with %d held and %d waiting. Nothing was written.",
				plural(out.results[ledger.DryRun], "action"), out.results[ledger.Held], out.results[ledger.Waiting])
		}
		for _, note := range out.notes {
			c.line("%s", note)
			if c.json { // Each line of JSON output must be an entry, so the notes go to standard error.
				cmd.PrintErrln(printable(note))
			}
		}
		return err
	})
}

// readRules reads at most one byte more than a file of rules may have, so that the gateway refuses one that is too large.
func readRules(name string, stdin io.Reader) ([]byte, error) {
	if name == "" {
		return nil, Usagef("give a file of rules with -f")
	}
	source := stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }() // The file was only read, so closing it cannot lose anything.
		source = file
	}
	return io.ReadAll(io.LimitReader(source, rulefile.MaxSize+1))
}

// simulationOutput gathers what a plan or a backtest answers.
type simulationOutput struct {
	table entryTable
	// results counts the entries that have each result.
	results map[string]int
	notes   []string
}

func (out *simulationOutput) take(entry *pb.Entry, note string) {
	if entry == nil {
		out.notes = append(out.notes, note)
	} else {
		out.table.add(entry)
		out.results[entry.GetResult()]++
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
		Long: "Show what rules would do if they were applied now, object by object, and whether a brake would hold. " +
			"It writes nothing.\n\n" +
			"What would be done has the result dryRun. The exit status is 1 if a rule would not be ready.",
		Example: "  sexton preset fission | sexton plan -f -",
	}
	return simulationCommand(cmd, func(ctx context.Context, c *client, rules []byte, out *simulationOutput) error {
		stream, err := c.api.Plan(ctx, &pb.PlanRequest{Cluster: c.cluster, Rules: rules})
		return each(stream, err, func(response *pb.PlanResponse) { out.take(response.GetEntry(), response.GetNote()) })
	})
}

func backtestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backtest -f FILE --since 24h", Short: "Show what rules would have done, by the recorded history", Args: cobra.NoArgs,
	}
	var since time.Duration
	DurationVar(cmd.Flags(), &since, "since", "24h", "how far back to begin")
	return simulationCommand(cmd, func(ctx context.Context, c *client, rules []byte, out *simulationOutput) error {
		begin := timestamppb.New(time.Now().Add(-since))
		stream, err := c.api.Backtest(ctx, &pb.BacktestRequest{Cluster: c.cluster, Rules: rules, Since: begin})
		return each(stream, err, func(response *pb.BacktestResponse) { out.take(response.GetEntry(), response.GetNote()) })
	})
}
