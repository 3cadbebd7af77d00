package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/retry"

	"github.com/sexton-dev/sexton/internal/gate"
	"github.com/sexton-dev/sexton/internal/kinds"
	"github.com/sexton-dev/sexton/internal/kube"
	"github.com/sexton-dev/sexton/internal/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// pinnableKinds maps kubectl's spellings to kinds.
var pinnableKinds = map[string]string{
	"deployment": kinds.Deployment, "deployments": kinds.Deployment, "deploy": kinds.Deployment,
	"statefulset": kinds.StatefulSet, "statefulsets": kinds.StatefulSet, "sts": kinds.StatefulSet,
	"daemonset": kinds.DaemonSet, "daemonsets": kinds.DaemonSet, "ds": kinds.DaemonSet,
}

type unpinner struct {
	options     kube.Options
	namespace   string
	all, dryRun bool
	output      format

	gate *gate.Gate
	*printer
}

// unpinned is one line of unpin's JSON output.
type unpinned struct {
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Images    []string `json:"images"`
	Result    string   `json:"result"`
	Message   string   `json:"message"`
}

func unpinCommand() *cobra.Command {
	u := &unpinner{}
	cmd := &cobra.Command{
		Use:   "unpin (KIND/NAME -n NS | --all)",
		Short: "Put back the images that Sexton pinned; needs only a kubeconfig",
		Long: "Put back the images that Sexton pinned, as you wrote them. Digests that you wrote yourself stay.\n\n" +
			"This changes the pod template, so the pods restart, and on a node's old copy of the tag unless they always pull.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			u.printer = newPrinter(cmd, u.output)
			return errors.Join(u.run(cmd.Context(), args), u.flush())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&u.options.Kubeconfig, "kubeconfig", "", "as in kubectl")
	flags.StringVar(&u.options.Context, "context", "", "as in kubectl")
	flags.StringVarP(&u.namespace, "namespace", "n", "", "the workload's namespace; with --all, only this one")
	flags.BoolVar(&u.all, "all", false, "every pinned workload")
	flags.BoolVar(&u.dryRun, "dry-run", false, "only show what would change")
	outputVar(flags, &u.output)
	return cmd
}

func (u *unpinner) run(ctx context.Context, args []string) error {
	if u.all == (len(args) == 1) {
		return Usagef("give either KIND/NAME or --all")
	}
	var target *pb.Ref
	if !u.all {
		kind, name, _ := strings.Cut(args[0], "/")
		if target = (&pb.Ref{Kind: pinnableKinds[strings.TrimSuffix(strings.ToLower(kind), ".apps")], Name: name}); target.Kind == "" || name == "" {
			return Usagef("%q is not deployment/NAME, statefulset/NAME or daemonset/NAME", args[0])
		}
	}
	cluster, err := kube.Connect(u.options)
	if err != nil {
		return err
	}
	u.gate = gate.New(cluster, u.dryRun)
	workloads, err := u.find(ctx, target, cmp.Or(u.namespace, cluster.Namespace))
	if err != nil {
		return err
	}
	if workloads = slices.DeleteFunc(workloads, func(w *pb.Object) bool { return len(unpinnedImages(w)) == 0 }); len(workloads) == 0 {
		u.line("Nothing is pinned by Sexton.")
		return nil
	}
	left := 0
	u.row("WORKLOAD", "IMAGES", "RESULT", "MESSAGE")
	for _, workload := range workloads {
		ref, images, verdict := workload.GetRef(), unpinnedImages(workload), u.unpin(ctx, workload)
		u.row(ledger.Describe(ref), strings.Join(images, ", "), verdict.Result, verdict.Message)
		u.object(unpinned{ref.GetKind(), ref.GetNamespace(), ref.GetName(), images, verdict.Result, verdict.Message})
		if verdict.Result != ledger.Done && verdict.Result != ledger.DryRun {
			left++
		}
	}
	if left > 0 {
		return fmt.Errorf("%s still pinned", plural(left, "workload"))
	}
	return nil
}

// find returns the target, or without one every workload that can be pinned.
func (u *unpinner) find(ctx context.Context, target *pb.Ref, namespace string) (workloads []*pb.Object, err error) {
	if target != nil {
		workload, err := u.gate.Live.Named(ctx, target.GetKind(), namespace, target.GetName())
		if workload == nil && err == nil {
			err = fmt.Errorf("there is no %s %s/%s", target.GetKind(), namespace, target.GetName())
		}
		return []*pb.Object{workload}, err
	}
	for _, kind := range []string{kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet} {
		listed, err := u.gate.Live.List(ctx, kind, u.namespace, "")
		if err != nil {
			return nil, err
		}
		workloads = append(workloads, listed...)
	}
	return workloads, nil
}

func (u *unpinner) unpin(ctx context.Context, listed *pb.Object) *ledger.Verdict {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		workload, err := u.gate.Live.Object(ctx, listed.GetRef())
		if err != nil || len(unpinnedImages(workload)) == 0 {
			return err
		}
		return u.gate.Unpin(ctx, workload)
	})
	if verdict, refused := errors.AsType[*ledger.Verdict](err); refused {
		return verdict
	}
	if err != nil {
		return &ledger.Verdict{Result: ledger.Failed, Message: err.Error()}
	}
	return &ledger.Verdict{Result: ledger.Done, Message: "unpinned"}
}

func unpinnedImages(workload *pb.Object) (images []string) {
	for _, container := range workload.GetWorkload().GetContainers() {
		if container.GetPinnedBySexton() && !slices.Contains(images, container.GetUnpinned()) {
			images = append(images, container.GetUnpinned())
		}
	}
	return images
}
