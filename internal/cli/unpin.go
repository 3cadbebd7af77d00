package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// pinnableKinds maps kubectl's spellings to kinds.
var pinnableKinds = map[string]string{
	"deployment": kinds.Deployment, "deployments": kinds.Deployment, "deploy": kinds.Deployment,
	"statefulset": kinds.StatefulSet, "statefulsets": kinds.StatefulSet, "sts": kinds.StatefulSet,
	"daemonset": kinds.DaemonSet, "daemonsets": kinds.DaemonSet, "ds": kinds.DaemonSet,
}

type unpinner struct {
	*direct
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
	cmd := &cobra.Command{
		Use:   "unpin (KIND/NAME -n NS | --all)",
		Short: "Put back the images that Sexton pinned; needs only a kubeconfig",
		Long: "Put back the images that Sexton pinned, as you wrote them. Digests that you wrote yourself stay.\n\n" +
			"This changes the pod template, so the pods restart, and on a node's old copy of the tag unless they always pull.",
		Args: cobra.MaximumNArgs(1),
	}
	return directCommand(cmd, "every pinned workload", func(ctx context.Context, d *direct, args []string) error { return unpinner{d}.run(ctx, args) })
}

func (u unpinner) run(ctx context.Context, args []string) error {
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
	if err := u.connect(); err != nil {
		return err
	}
	workloads, err := u.find(ctx, target, u.targetNamespace())
	if err != nil {
		return err
	}
	if workloads = slices.DeleteFunc(workloads, func(w *pb.Object) bool { return len(unpinnedImages(w)) == 0 }); len(workloads) == 0 {
		place := cmp.Or(u.namespace, "any namespace")
		if target != nil {
			place = args[0] + " in namespace " + u.targetNamespace()
		}
		u.line("Nothing is pinned by Sexton in %s.", place)
		return nil
	}
	var changed []*pb.Ref
	left := 0
	u.row("WORKLOAD", "IMAGES", "RESULT", "MESSAGE")
	for _, workload := range workloads {
		ref, images, verdict := workload.GetRef(), unpinnedImages(workload), u.unpin(ctx, workload)
		u.row(ledger.Describe(ref), strings.Join(images, ", "), verdict.Result, verdict.Message)
		u.object(unpinned{ref.GetKind(), ref.GetNamespace(), ref.GetName(), images, verdict.Result, verdict.Message})
		if verdict.Result == ledger.Done {
			changed = append(changed, ref)
		} else if verdict.Result != ledger.DryRun {
			left++
		}
	}
	u.record(ctx, changed, &pb.RecordChangesRequest{Change: &pb.RecordChangesRequest_Unpinned{Unpinned: true}})
	if left > 0 {
		return fmt.Errorf("%s still pinned", plural(left, "workload"))
	}
	return nil
}

// find returns the target, or without one every workload that can be pinned.
func (u unpinner) find(ctx context.Context, target *pb.Ref, namespace string) (workloads []*pb.Object, err error) {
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

func (u unpinner) unpin(ctx context.Context, listed *pb.Object) *ledger.Verdict {
	return change("unpinned", func() error {
		workload, err := u.gate.Live.Object(ctx, listed.GetRef())
		if err != nil || len(unpinnedImages(workload)) == 0 {
			return err
		}
		return u.gate.Unpin(ctx, workload)
	})
}

func unpinnedImages(workload *pb.Object) (images []string) {
	for _, container := range workload.GetWorkload().GetContainers() {
		if container.GetPinnedBySexton() && !slices.Contains(images, container.GetUnpinned()) {
			images = append(images, container.GetUnpinned())
		}
	}
	return images
}
