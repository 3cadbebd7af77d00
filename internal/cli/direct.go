package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/retry"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// direct holds the flags of the commands that change a cluster themselves, and so work with Sexton gone.
type direct struct {
	options     kube.Options
	namespace   string
	all, dryRun bool
	output      format
	reason      string
	// gateway is only for the ledger. Its API is nil unless a server is given.
	gateway client

	cluster *kube.Cluster
	gate    *gate.Gate
	*printer
}

// directCommand gives a command those flags. all says what --all means.
func directCommand(cmd *cobra.Command, all string, run func(ctx context.Context, d *direct, args []string) error) *cobra.Command {
	d := &direct{options: kube.Options{Patient: true}}
	flags := cmd.Flags()
	flags.StringVar(&d.options.Kubeconfig, "kubeconfig", "", "as in kubectl")
	flags.StringVar(&d.options.Context, "context", "", "as in kubectl")
	flags.StringVarP(&d.namespace, "namespace", "n", "", "the object's namespace; with --all, only this one")
	flags.BoolVar(&d.all, "all", false, all)
	flags.BoolVar(&d.dryRun, "dry-run", false, "only show what would change")
	outputVar(flags, &d.output)
	reasonVar(flags, &d.reason)
	d.gateway.gatewayVars(flags, "", "the URL of a gateway, in whose ledger to record this (default: none)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset shell variable must not widen --all to every namespace.
		if flags.Changed("namespace") && d.namespace == "" {
			return Usagef("--namespace must not be empty")
		}
		if err := checkReason(d.reason); err != nil {
			return err
		}
		if d.gateway.server != "" {
			if err := d.gateway.open(); err != nil {
				return err
			}
		}
		d.printer = newPrinter(cmd, d.output)
		return errors.Join(run(cmd.Context(), d, args), d.flush())
	}
	return cmd
}

func (d *direct) connect() (err error) {
	if d.cluster, err = kube.Connect(d.options); err == nil {
		d.gate = gate.New(d.cluster, d.dryRun)
	}
	return err
}

// targetNamespace is that of a KIND/NAME.
func (d *direct) targetNamespace() string { return cmp.Or(d.namespace, d.cluster.Namespace) }

// change calls write, which reads and writes one object, again after each conflict. done is the message if it works.
func change(done string, write func() error) *ledger.Verdict {
	err := retry.RetryOnConflict(retry.DefaultRetry, write)
	if verdict, refused := errors.AsType[*ledger.Verdict](err); refused {
		return verdict
	}
	if err != nil {
		return &ledger.Verdict{Result: ledger.Failed, Message: err.Error()}
	}
	return &ledger.Verdict{Result: ledger.Done, Message: done}
}
