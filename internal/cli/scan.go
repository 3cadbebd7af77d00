package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/rulefile"
	"github.com/sexton-dev/sexton/internal/cluster/scan"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
)

// scannedPresets lists the presets that a scan tries, in the order of its report.
var scannedPresets = []string{
	"failed-pods", "finished-jobs", "old-pods", "released-volumes", "unused-configmaps", "unused-secrets", "unused-claims", "idle-previews",
}

type scanOptions struct {
	kube            kube.Options
	namespace, file string
	output          format
}

func scanCommand() *cobra.Command {
	options := scanOptions{kube: kube.Options{Patient: true}}
	cmd := &cobra.Command{
		Use: "scan", Short: "List a cluster's junk; it needs only a kubeconfig that may read", Args: cobra.NoArgs,
		Long: "List what the clean-up presets, or the rules in a file, find in a cluster now. It needs only a kubeconfig that may " +
			"read, and writes nothing. Sexton need not be installed.\n\n" +
			"A rule's `for` is left out where only time can tell. The exit status is 1 if a rule is mistaken, or if none could be checked.",
		Example: "  sexton scan\n  sexton scan -n shop -o json\n  sexton scan -f rules.yaml",
		RunE:    func(cmd *cobra.Command, _ []string) error { return runScan(cmd, options) },
	}
	flags := cmd.Flags()
	addKubeconfigFlags(cmd, &options.kube)
	flags.StringVarP(&options.namespace, "namespace", "n", "", "only this namespace (default: all)")
	flags.StringVarP(&options.file, "filename", "f", "", "a file of rules to try in place of the presets, or - for standard input")
	outputVar(flags, &options.output)
	return cmd
}

func runScan(cmd *cobra.Command, options scanOptions) error {
	if err := checkNamespaceFlag(cmd, options.namespace); err != nil {
		return err
	}
	drafts, err := draftsToScan(cmd, options.file)
	if err != nil {
		return err
	}
	cluster, err := kube.Connect(options.kube)
	if err != nil {
		return err
	}
	run := &scan.Scan{Cluster: cluster, Namespace: options.namespace}
	stopProgress := showProgress(cmd.Context(), cmd.ErrOrStderr(), &run.Progress)
	report, err := run.Run(cmd.Context(), drafts)
	stopProgress()
	if err != nil {
		return err
	}
	out := scanOutput{printer: newPrinter(cmd, options.output), scanOptions: options, now: cluster.Now()}
	out.print(cluster.Name, report)
	return errors.Join(out.flush(), scanFailure(report))
}

// draftsToScan returns the rules in a file, or with "" the presets.
func draftsToScan(cmd *cobra.Command, file string) ([]simulate.Draft, error) {
	if cmd.Flags().Changed("filename") || file != "" {
		text, err := readRules(file, cmd.InOrStdin())
		if err != nil {
			return nil, err
		}
		drafts, err := rulefile.Read(cmd.Context(), text)
		if err != nil {
			return nil, fmt.Errorf("the file: %w", err)
		}
		return drafts, nil
	}
	var presets []byte
	for _, name := range scannedPresets {
		text, err := readPreset(name)
		if err != nil {
			return nil, err
		}
		presets = append(append(presets, "---\n"...), text...)
	}
	return rulefile.Read(cmd.Context(), presets)
}

// scanFailure returns the error of a scan in which a rule is mistaken, or no rule could be checked.
func scanFailure(report scan.Report) error {
	var mistakes []string
	checked := 0
	for _, chore := range report.Chores {
		if chore.Mistaken {
			mistakes = append(mistakes, chore.Rule+" would not be ready: "+chore.Unchecked)
		}
		if chore.Unchecked == "" {
			checked++
		}
	}
	switch {
	case len(mistakes) > 0:
		return errors.New(strings.Join(mistakes, ". "))
	case checked == 0:
		return errors.New("no rule could be checked")
	default:
		return nil
	}
}

const (
	// A terminal's one line of progress is written anew after each redrawEvery. Anything else gets a line after each logEvery.
	redrawEvery = 500 * time.Millisecond
	logEvery    = 2 * time.Second
)

// showProgress writes the progress from time to time, until the function that it returns is called.
func showProgress(ctx context.Context, to io.Writer, progress fmt.Stringer) (stop func()) {
	every, begin, end := logEvery, "", "\n"
	if isTerminal(to) {
		every, begin, end = redrawEvery, "\r\x1b[K", "" // This clears the line.
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			// Progress that cannot be written is not worth ending the scan for.
			select {
			case <-ctx.Done():
				_, _ = fmt.Fprint(to, begin)
				return
			case <-time.After(every):
				_, _ = fmt.Fprint(to, begin, progress, end)
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

func isTerminal(writer io.Writer) bool {
	file, isFile := writer.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}
