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
		Example: "  sexton finalizers remove sexton.dev/stacks stack/web -n shop\n  sexton finalizers remove sexton.dev/stacks --all --dry-run",
		Args:    cobra.RangeArgs(1, 2),
	}
	directCommand(remove, "every object that has the finalizer", func(ctx context.Context, d *direct, args []string) error {
		return (&stripper{direct: d, finalizer: args[0]}).run(ctx, args[1:])
	})
	return Group("finalizers", "Free objects from a finalizer", remove)
}

type stripper struct {
	*direct
	finalizer string
	// unsearched holds why some kinds could not be searched.
	unsearched []error
}

// stripped is one line of the JSON output.
type stripped struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Finalizer  string `json:"finalizer"`
	Result     string `json:"result"`
	Message    string `json:"message"`
}

func (s *stripper) run(ctx context.Context, target []string) error {
	if s.all == (len(target) == 1) {
		return Usagef("give the finalizer, and either KIND/NAME or --all")
	}
	if err := rules.CheckFinalizer(s.finalizer); err != nil {
		return Usagef("%q: %w", s.finalizer, err)
	}
	if !s.all && !strings.Contains(strings.Trim(target[0], "/"), "/") {
		return Usagef("%q is not KIND/NAME", target[0])
	}
	if err := s.connect(); err != nil {
		return err
	}
	catalogue, unanswered, err := s.cluster.Catalogue(ctx)
	if err != nil {
		return err
	}
	var holders []*pb.Ref
	if s.all {
		if err := s.checkNamespace(ctx); err != nil {
			return err
		}
		s.unsearched = unanswered
		for _, resource := range catalogue {
			holders = append(holders, s.search(ctx, resource)...)
		}
	} else if holders, err = s.find(ctx, catalogue, target[0]); err != nil {
		return errors.Join(append([]error{err}, unanswered...)...)
	}
	return s.strip(ctx, holders)
}

// checkNamespace keeps a typo from looking like a clean namespace. Whoever may not read namespaces goes unchecked.
func (s *stripper) checkNamespace(ctx context.Context) error {
	if s.namespace == "" {
		return nil
	}
	if namespace, err := s.gate.Live.Named(ctx, kinds.Namespace, "", s.namespace); namespace == nil && err == nil {
		return fmt.Errorf("there is no namespace %q", s.namespace)
	}
	return nil
}

// find returns the named object, if it has the finalizer.
func (s *stripper) find(ctx context.Context, catalogue []kube.APIResource, target string) ([]*pb.Ref, error) {
	kind, name, _ := strings.Cut(target, "/")
	resource, err := kube.Pick(catalogue, kind)
	if err != nil {
		return nil, Usagef("%w", err)
	}
	ref := &pb.Ref{ApiVersion: resource.Kind.APIVersion, Kind: resource.Kind.Name, Name: name}
	if resource.Namespaced {
		ref.Namespace = s.targetNamespace()
	}
	object, err := s.gate.Live.Read(ctx, ref)
	if err == nil && object == nil {
		err = fmt.Errorf("there is no %s", ledger.Describe(ref))
	}
	if err != nil {
		return nil, err
	}
	if others := object.Meta.GetFinalizers(); !slices.Contains(others, s.finalizer) {
		if len(others) > 0 {
			s.line("%s has the finalizers %s.", ledger.Describe(ref), strings.Join(others, ", "))
		} else {
			s.line("%s has no finalizers.", ledger.Describe(ref))
		}
		return nil, nil
	}
	return []*pb.Ref{object.Fact().GetRef()}, nil
}

// search returns the objects of a kind that have the finalizer.
func (s *stripper) search(ctx context.Context, resource kube.APIResource) (holders []*pb.Ref) {
	if !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "patch") || resource.Plural == "events" || s.namespace != "" && !resource.Namespaced {
		return nil
	}
	if _, err := s.cluster.List(ctx, kube.Listing{
		Resource: resource.Resource, Namespace: s.namespace, Begin: func() { holders = nil },
		Each: func(listed runtime.Object) error {
			object, err := meta.Accessor(listed)
			if err == nil && slices.Contains(object.GetFinalizers(), s.finalizer) {
				holders = append(holders, &pb.Ref{
					ApiVersion: resource.Kind.APIVersion, Kind: resource.Kind.Name,
					Namespace: object.GetNamespace(), Name: object.GetName(), Uid: string(object.GetUID()),
				})
			}
			return err
		},
	}); err != nil {
		s.unsearched = append(s.unsearched, err)
	}
	return holders
}

func (s *stripper) strip(ctx context.Context, holders []*pb.Ref) error {
	if len(holders) == 0 && len(s.unsearched) == 0 {
		s.line("Nothing to remove: %s was not found there.", s.finalizer)
	} else if len(holders) > 0 {
		s.row("OBJECT", "RESULT", "MESSAGE")
	}
	var changed []*pb.Ref
	left := 0
	for _, ref := range holders {
		verdict := change("removed", func() error {
			object, err := s.gate.Live.Target(ctx, ref)
			if err != nil || object == nil || !slices.Contains(object.Meta.GetFinalizers(), s.finalizer) {
				return err
			}
			return s.gate.StripFinalizer(ctx, object, s.finalizer)
		})
		s.row(ledger.Describe(ref), verdict.Result, verdict.Message)
		s.object(stripped{ref.GetApiVersion(), ref.GetKind(), ref.GetNamespace(), ref.GetName(), s.finalizer, verdict.Result, verdict.Message})
		if verdict.Result == ledger.Done {
			changed = append(changed, ref)
		} else if verdict.Result != ledger.DryRun {
			left++
		}
	}
	s.record(ctx, changed, &pb.RecordChangesRequest{Change: &pb.RecordChangesRequest_RemovedFinalizer{RemovedFinalizer: s.finalizer}})
	s.warnOfRules(ctx, holders)
	switch {
	case left > 0:
		return fmt.Errorf("the finalizer is still on %s", plural(left, "object"))
	case len(s.unsearched) > 0:
		return fmt.Errorf("%s could not be searched, and may still have the finalizer; the first: %w", plural(len(s.unsearched), "kind"), s.unsearched[0])
	default:
		return nil
	}
}

// warnOfRules is a courtesy, so it keeps quiet if rules cannot be read.
func (s *stripper) warnOfRules(ctx context.Context, holders []*pb.Ref) {
	set, err := s.gate.Live.Rules(ctx, finalizer.RuleKind)
	if err != nil {
		return
	}
	for _, rule := range finalizer.Naming(finalizer.RulesIn(set), s.finalizer) {
		if rule.Add && !rule.Restrains() && slices.ContainsFunc(holders, func(ref *pb.Ref) bool { return kinds.KeyOf(ref) == rule.Owner.Key() }) {
			s.line("While %s stands, a running Sexton puts the finalizer back on owners that are not being deleted.", rule.Key)
		}
	}
}
