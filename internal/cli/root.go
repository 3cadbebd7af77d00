// Package cli is Sexton's command line, apart from the commands that run services.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sexton-dev/sexton/internal/version"
)

// The exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

type usageError struct{ error }

// Usagef returns an error that makes the program exit with the status for bad usage.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command line with the given further commands, and returns the exit status.
func Main(services ...*cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // The first signal lets the command finish its work, and a second one kills it.

	// An error from before the command has started is about its flags or arguments.
	started := false
	root := &cobra.Command{
		Use:   "sexton",
		Short: "Sexton does a Kubernetes cluster's destructive chores safely",
		Long: "Sexton does a Kubernetes cluster's destructive chores safely.\n\n" +
			"Every flag is also an environment variable: --data-dir is SEXTON_DATA_DIR.",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := readEnvironment(cmd.Flags())
			started = err == nil
			return err
		},
	}
	root.AddCommand(services...)
	root.AddCommand(
		scanCommand(), notifyCommand(), statusCommand(), doctorCommand(), queueCommand(), logCommand(), deadCommand(), pauseCommand(),
		planCommand(), backtestCommand(), whyCommand(), undoCommand(), approveCommand(), rejectCommand(), reapCommand(), clustersCommand(),
		unpinCommand(), finalizersCommand(), crdsCommand(), presetCommand(), natsUsersCommand(), versionCommand(), channelsCommand(),
		resumeCommand(), backupCommand(), restoreCommand(), admissionCommand(), waitCommand(), loginCommand(), logoutCommand(),
	)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	message := printable(strings.Join(strings.Fields(err.Error()), " "))
	_, isUsage := errors.AsType[usageError](err)
	if isUsage || !started || connect.CodeOf(err) == connect.CodeInvalidArgument {
		fmt.Fprintf(os.Stderr, "sexton: %s (see `%s --help`)\n", message, cmd.CommandPath())
		return exitUsage
	}
	fmt.Fprintln(os.Stderr, "sexton:", message)
	return exitFailure
}

// notFromEnvironment marks a flag whose variable other commands share, and that would change this one's output unasked.
const notFromEnvironment = "notFromEnvironment"

// yieldsTo marks a flag with the names of others that serve the same end. If one of them is given, its variable is not read.
const yieldsTo = "yieldsTo"

// readEnvironment sets each flag that was not given from its variable.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	given := map[string]bool{}
	flags.Visit(func(flag *pflag.Flag) {
		value, isSecret := flag.Value.(*secret)
		given[flag.Name] = !isSecret || *value != "" // An empty --token leaves the token file of the environment in use.
	})
	isGiven := func(name string) bool { return given[name] }
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "SEXTON_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := strings.TrimSpace(os.Getenv(name))
		if flag.Changed || value == "" || flag.Name == "help" || flag.Name == "version" {
			return
		}
		if flag.Annotations[notFromEnvironment] != nil || slices.ContainsFunc(flag.Annotations[yieldsTo], isGiven) {
			return
		}
		if problem := flags.Set(flag.Name, value); problem != nil && flag.Value.Type() == "bool" {
			err = errors.Join(err, fmt.Errorf("%s must be true or false", name))
		} else if problem != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, problem))
		}
	})
	return err
}

// Group makes a command that only holds others, and refuses to run without one of them.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, command := range commands {
		names = append(names, command.Name())
	}
	group := &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return Usagef("%q is not one of %s", args[0], strings.Join(names, ", "))
		}
		return Usagef("%s needs a subcommand: %s", cmd.Name(), strings.Join(names, ", "))
	}}
	group.AddCommand(commands...)
	return group
}

func versionCommand() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: func(cmd *cobra.Command, _ []string) {
		newPrinter(cmd, "").line("sexton %s", version.String())
	}}
}
