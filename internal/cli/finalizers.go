package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func finalizersCommand() *cobra.Command {
	remove := &cobra.Command{
		Use:   "remove FINALIZER (KIND/NAME -n NS | --all)",
		Short: "Take a finalizer off objects, deleting no inventory; needs only a kubeconfig",
		Long: "Take a finalizer off one object, or off every object of every kind. Other finalizers stay.\n\n" +
			"No inventory is deleted. An object that is being deleted and has no other finalizer goes at once.",
		Example: "  sexton finalizers remove sexton.dev/stacks stack/web -n shop\n" +
			"  sexton finalizers remove sexton.dev/stacks --all --dry-run",
		Args: cobra.RangeArgs(1, 2),
	}
	kubeCommand(remove, "every object that has the finalizer", func(ctx context.Context, k *kubeClient, args []string) error {
		remover := &finalizerRemover{kubeClient: k, finalizer: args[0]}
		return remover.run(ctx, args[1:])
	})
	return Group("finalizers", "Free objects from a finalizer", remove)
}

// finalizerRemover is one run of `sexton finalizers remove`.
type finalizerRemover struct {
	*kubeClient
	finalizer string
	// unsearched holds why some kinds could not be searched.
	unsearched []error
}

// removalResult is one line of the JSON output.
type removalResult struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Finalizer  string `json:"finalizer"`
	Result     string `json:"result"`
	Message    string `json:"message"`
}

func (r *finalizerRemover) run(ctx context.Context, target []string) error {
	if r.all == (len(target) == 1) {
		return Usagef("give the finalizer, and either KIND/NAME or --all")
	}
	if err := rules.CheckFinalizer(r.finalizer); err != nil {
		return Usagef("%q: %w", r.finalizer, err)
	}
	if !r.all && !strings.Contains(strings.Trim(target[0], "/"), "/") {
		return Usagef("%q is not KIND/NAME", target[0])
	}
	if err := r.connect(); err != nil {
		return err
	}
	catalogue, unanswered, err := r.cluster.Catalogue(ctx)
	if err != nil {
		return err
	}
	if !r.all {
		holders, err := r.find(ctx, catalogue, target[0])
		if err != nil { // The kind may be in a group whose discovery did not answer.
			return errors.Join(append([]error{err}, unanswered...)...)
		}
		return r.remove(ctx, holders)
	}
	if err := r.checkNamespace(ctx); err != nil {
		return err
	}
	r.unsearched = unanswered
	var holders []*pb.Ref
	for _, resource := range catalogue {
		holders = append(holders, r.search(ctx, resource)...)
	}
	return r.remove(ctx, holders)
}

// checkNamespace keeps a typo from looking like a clean namespace. Whoever may not read namespaces goes unchecked.
func (r *finalizerRemover) checkNamespace(ctx context.Context) error {
	if r.namespace == "" {
		return nil
	}
	if namespace, err := r.gate.Live.Named(ctx, kinds.Namespace, "", r.namespace); namespace == nil && err == nil {
		return fmt.Errorf("there is no namespace %q", r.namespace)
	}
	return nil
}

// find returns the named object, if it has the finalizer.
func (r *finalizerRemover) find(ctx context.Context, catalogue []kube.APIResource, target string) ([]*pb.Ref, error) {
	kind, name, _ := strings.Cut(target, "/")
	resource, err := kube.Pick(catalogue, kind)
	if err != nil {
		return nil, Usagef("%w", err)
	}
	ref := &pb.Ref{ApiVersion: resource.Kind.APIVersion, Kind: resource.Kind.Name, Name: name}
	if resource.Namespaced {
		ref.Namespace = r.targetNamespace()
	}
	object, err := r.gate.Live.Read(ctx, ref)
	if err == nil && object == nil {
		err = fmt.Errorf("there is no %s", ledger.Describe(ref))
	}
	if err != nil {
		return nil, err
	}
	if others := object.Meta.GetFinalizers(); !slices.Contains(others, r.finalizer) {
		if len(others) > 0 {
			r.line("%s has the finalizers %s.", ledger.Describe(ref), strings.Join(others, ", "))
		} else {
			r.line("%s has no finalizers.", ledger.Describe(ref))
		}
		return nil, nil
	}
	return []*pb.Ref{object.Fact().GetRef()}, nil
}

// search returns the objects of a kind that have the finalizer.
func (r *finalizerRemover) search(ctx context.Context, resource kube.APIResource) (holders []*pb.Ref) {
	isEditable := slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "patch")
	inScope := r.namespace == "" || resource.Namespaced
	if !isEditable || !inScope || resource.Plural == "events" {
		return nil
	}
	if _, err := r.cluster.List(ctx, kube.Listing{
		Resource:  resource.Resource,
		Namespace: r.namespace,
		Begin:     func() { holders = nil },
		Each: func(listed runtime.Object) error {
			object, err := meta.Accessor(listed)
			if err == nil && slices.Contains(object.GetFinalizers(), r.finalizer) {
				holders = append(holders, &pb.Ref{
					ApiVersion: resource.Kind.APIVersion, Kind: resource.Kind.Name,
					Namespace: object.GetNamespace(), Name: object.GetName(), Uid: string(object.GetUID()),
				})
			}
			return err
		},
	}); err != nil {
		r.unsearched = append(r.unsearched, err)
	}
	return holders
}

// remove takes the finalizer off the objects that have it, and reports on each.
func (r *finalizerRemover) remove(ctx context.Context, holders []*pb.Ref) error {
	if len(holders) > 0 {
		r.row("OBJECT", "RESULT", "MESSAGE")
	} else if len(r.unsearched) == 0 {
		r.line("Nothing to remove: %s was not found there.", r.finalizer)
	}
	var changed []*pb.Ref
	left := 0
	for _, ref := range holders {
		verdict := r.removeFrom(ctx, ref)
		r.row(ledger.Describe(ref), verdict.Result, verdict.Message)
		r.object(removalResult{
			APIVersion: ref.GetApiVersion(),
			Kind:       ref.GetKind(),
			Namespace:  ref.GetNamespace(),
			Name:       ref.GetName(),
			Finalizer:  r.finalizer,
			Result:     verdict.Result,
			Message:    verdict.Message,
		})
		if verdict.Result == ledger.Done {
			changed = append(changed, ref)
		} else if verdict.Result != ledger.DryRun {
			left++
		}
	}
	r.record(ctx, changed, &pb.RecordChangesRequest{Change: &pb.RecordChangesRequest_RemovedFinalizer{RemovedFinalizer: r.finalizer}})
	r.warnOfRules(ctx, holders)
	switch {
	case left > 0:
		return fmt.Errorf("the finalizer is still on %s", plural(left, "object"))
	case len(r.unsearched) > 0:
		return fmt.Errorf("%s could not be searched, and may still have the finalizer; the first: %w",
			plural(len(r.unsearched), "kind"), r.unsearched[0])
	default:
		return nil
	}
}

func (r *finalizerRemover) removeFrom(ctx context.Context, ref *pb.Ref) *ledger.Verdict {
	return changeObject("removed", func() error {
		object, err := r.gate.Live.Target(ctx, ref)
		if err != nil || object == nil || !slices.Contains(object.Meta.GetFinalizers(), r.finalizer) {
			return err
		}
		return r.gate.StripFinalizer(ctx, object, r.finalizer)
	})
}

// warnOfRules names the rules that would put the finalizer back. That is only a hint, so it says nothing if the rules
// cannot be read.
func (r *finalizerRemover) warnOfRules(ctx context.Context, holders []*pb.Ref) {
	set, err := r.gate.Live.Rules(ctx, finalizer.RuleKind, "")
	if err != nil {
		return
	}
	for _, rule := range finalizer.Naming(finalizer.RulesIn(set), r.finalizer) {
		isOwner := func(ref *pb.Ref) bool { return kinds.KeyOf(ref) == rule.Owner.Key() }
		if rule.Add && !rule.Restrains() && slices.ContainsFunc(holders, isOwner) {
			r.line("While %s stands, a running Sexton puts the finalizer back on owners that are not being deleted.", rule.Key)
		}
	}
}
