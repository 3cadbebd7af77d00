package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// unpinner is one run of `sexton unpin`.
type unpinner struct {
	*kubeClient
}

// unpinResult is one line of unpin's JSON output.
type unpinResult struct {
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
		Short: "Take Sexton's pins off; needs only a kubeconfig",
		Long: "Take Sexton's pins off, those in the template and those at admission. Digests that you wrote yourself stay. " +
			"Sexton also stops being a field manager of the images.\n\n" +
			"This changes the pod template, so the pods restart, and on a node's old copy of the tag unless they always pull.",
		Args: cobra.MaximumNArgs(1),
	}
	return kubeCommand(cmd, "every pinned workload", func(ctx context.Context, k *kubeClient, args []string) error {
		return unpinner{k}.run(ctx, args)
	})
}

func (u unpinner) run(ctx context.Context, args []string) error {
	if u.all == (len(args) == 1) {
		return Usagef("give either KIND/NAME or --all")
	}
	var (
		workloads []*pb.Object
		err       error
	)
	if u.all {
		workloads, err = u.findAll(ctx)
	} else {
		workloads, err = u.findNamed(ctx, args[0])
	}
	if err != nil {
		return err
	}
	pinned := slices.DeleteFunc(workloads, func(workload *pb.Object) bool { return !needsUnpin(workload) })
	if len(pinned) > 0 {
		return u.unpinEach(ctx, pinned)
	}
	place := cmp.Or(u.namespace, "any namespace")
	if !u.all {
		place = args[0] + " in namespace " + u.targetNamespace()
	}
	u.line("Nothing is pinned by Sexton in %s.", place)
	return nil
}

// unpinEach takes the pins off some workloads, and reports on each.
func (u unpinner) unpinEach(ctx context.Context, workloads []*pb.Object) error {
	var changed []*pb.Ref
	left := 0
	u.row("WORKLOAD", "IMAGES", "RESULT", "MESSAGE")
	for _, workload := range workloads {
		ref := workload.GetRef()
		images := unpinnedImages(workload)
		verdict := u.unpin(ctx, workload)
		if verdict.Result == ledger.DryRun {
			verdict.Message += "; otherwise: " + describeUnpin(workload)
		}
		u.row(ledger.Describe(ref), strings.Join(images, ", "), verdict.Result, verdict.Message)
		u.object(unpinResult{
			Kind:      ref.GetKind(),
			Namespace: ref.GetNamespace(),
			Name:      ref.GetName(),
			Images:    images,
			Result:    verdict.Result,
			Message:   verdict.Message,
		})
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

// findNamed connects to the cluster, and returns the workload that a KIND/NAME means.
func (u unpinner) findNamed(ctx context.Context, target string) ([]*pb.Object, error) {
	pinnable := kinds.Workloads.Rollable()
	word, name, _ := strings.Cut(target, "/")
	kind := pinnable.Called(word)
	if kind == nil || name == "" {
		forms := pinnable.OneOf(func(kind *kinds.WorkloadKind) string { return strings.ToLower(kind.Name) + "/NAME" })
		return nil, Usagef("%q is not %s", target, forms)
	}
	if err := u.connect(); err != nil {
		return nil, err
	}
	workload, err := u.gate.Live.Named(ctx, kind.Key(), u.targetNamespace(), name)
	if workload == nil && err == nil {
		err = fmt.Errorf("there is no %s %s/%s", kind.Name, u.targetNamespace(), name)
	}
	return []*pb.Object{workload}, err
}

// findAll connects to the cluster, and returns every workload that can be pinned.
func (u unpinner) findAll(ctx context.Context) (workloads []*pb.Object, err error) {
	if err := u.connect(); err != nil {
		return nil, err
	}
	for _, kind := range kinds.Workloads.Rollable() {
		listed, err := u.gate.Live.List(ctx, kind.Key(), u.namespace, "")
		if kind.Optional && apierrors.IsNotFound(err) { // Its CRD is not installed.
			continue
		}
		if kind.Dispensable && apierrors.IsForbidden(err) {
			u.warn("you may not list %s, so their pins stay", kind.Plural)
			continue
		}
		if err != nil {
			return nil, err
		}
		workloads = append(workloads, listed...)
	}
	return workloads, nil
}

func (u unpinner) unpin(ctx context.Context, listed *pb.Object) *ledger.Verdict {
	return changeObject(describeUnpin(listed), func() error {
		workload, err := u.gate.Live.Object(ctx, listed.GetRef())
		if err != nil || !needsUnpin(workload) {
			return err
		}
		return u.gate.Unpin(ctx, workload)
	})
}

func needsUnpin(workload *pb.Object) bool {
	return policy.HasPins(workload) || workload.GetWorkload().GetImagesOwned() != nil
}

// describeUnpin says what an unpin of a workload has done.
func describeUnpin(workload *pb.Object) string {
	mayKeepOld := func(container *pb.Container) bool {
		return policy.HasPin(container) && container.GetPullPolicy() != string(corev1.PullAlways)
	}
	switch {
	case !policy.HasPins(workload):
		return "it had no pin, and Sexton no longer owns its images; no pod restarts"
	case slices.ContainsFunc(workload.GetWorkload().GetContainers(), mayKeepOld):
		return "unpinned; warning: nodes may have an older build under the tag, and the pods restart on that"
	default:
		return "unpinned; warning: the pods restart on the tag's latest build, even if that is rejected or awaits approval"
	}
}

// unpinnedImages returns the images that Sexton has pinned in a workload, as the user wrote them.
func unpinnedImages(workload *pb.Object) []string {
	images := []string{}
	for _, container := range workload.GetWorkload().GetContainers() {
		if image := cmp.Or(container.GetUnpinned(), container.GetImage()); policy.HasPin(container) && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images
}
