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

// kubeClient holds the flags and the connection of the commands that change a cluster themselves, and so work with Sexton
// gone.
type kubeClient struct {
	options     kube.Options
	namespace   string
	all, dryRun bool
	output      format
	reason      string
	// gateway is used only to record the changes in the ledger. Its API is nil unless a server is given.
	gateway client

	cluster *kube.Cluster
	gate    *gate.Gate
	*printer
}

// kubeCommand gives a command the flags of a kubeClient. all says what --all means.
func kubeCommand(cmd *cobra.Command, all string, run func(ctx context.Context, k *kubeClient, args []string) error) *cobra.Command {
	k := &kubeClient{options: kube.Options{Patient: true}}
	flags := cmd.Flags()
	addKubeconfigFlags(cmd, &k.options)
	flags.StringVarP(&k.namespace, "namespace", "n", "", "the object's namespace; with --all, only this one")
	flags.BoolVar(&k.all, "all", false, all)
	flags.BoolVar(&k.dryRun, "dry-run", false, "only show what would change")
	outputVar(flags, &k.output)
	reasonVar(flags, &k.reason)
	k.gateway.gatewayVars(flags, "", "the URL of a gateway, in whose ledger to record this (default: none)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset shell variable must not widen --all to every namespace.
		if flags.Changed("namespace") && k.namespace == "" {
			return Usagef("--namespace must not be empty")
		}
		if err := checkReason(k.reason); err != nil {
			return err
		}
		if k.gateway.server != "" {
			if err := k.gateway.open(); err != nil {
				return err
			}
		}
		k.printer = newPrinter(cmd, k.output)
		return errors.Join(run(cmd.Context(), k, args), k.flush())
	}
	return cmd
}

func (k *kubeClient) connect() (err error) {
	if k.cluster, err = kube.Connect(k.options); err != nil {
		return err
	}
	k.gate = gate.New(k.cluster, k.dryRun)
	return nil
}

// targetNamespace returns the namespace in which a KIND/NAME is looked for: that of -n, or else the kubeconfig's.
func (k *kubeClient) targetNamespace() string { return cmp.Or(k.namespace, k.cluster.Namespace) }

// changeObject calls write, which reads and writes one object, again after each conflict. done is the message if it works.
func changeObject(done string, write func() error) *ledger.Verdict {
	err := retry.RetryOnConflict(retry.DefaultRetry, write)
	if verdict, refused := errors.AsType[*ledger.Verdict](err); refused {
		return verdict
	}
	if err != nil {
		return &ledger.Verdict{Result: ledger.Failed, Message: err.Error()}
	}
	return &ledger.Verdict{Result: ledger.Done, Message: done}
}

// addKubeconfigFlags adds the flags that choose the cluster which a command connects to.
func addKubeconfigFlags(cmd *cobra.Command, options *kube.Options) {
	cmd.Flags().StringVar(&options.Kubeconfig, "kubeconfig", "", "as in kubectl")
	cmd.Flags().StringVar(&options.Context, "context", "", "as in kubectl")
}
