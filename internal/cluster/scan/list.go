package scan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/watchspec"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// listsAtOnce bounds the kinds that are being listed.
const listsAtOnce = 4

// listAll fills the view with what some rules need. A kind that cannot be listed gets a problem.
func (s *Scan) listAll(ctx context.Context, asked []*rules.Common) error {
	s.Progress.setStage("listing")
	specs := watchspec.For(s.Cluster.Name, slices.Concat(asked, s.readingRules(ctx, asked)), nil)
	state := &pb.Cluster{Name: s.Cluster.Name}
	for _, key := range jobs.RuleKinds.Names() {
		state.Kinds = append(state.Kinds, &pb.KindState{Kind: key, Synced: timestamppb.Now()})
	}

	var mu sync.Mutex
	lists, ctx := errgroup.WithContext(ctx)
	lists.SetLimit(listsAtOnce)
	for _, key := range neededKinds(asked) {
		lists.Go(func() error {
			list := &kindList{Scan: s, mu: &mu, spec: specs[key], state: &pb.KindState{Kind: key}}
			err := list.run(ctx)
			mu.Lock()
			defer mu.Unlock()
			state.Kinds = append(state.Kinds, list.state)
			return list.explain(ctx, err)
		})
	}
	if err := lists.Wait(); err != nil {
		return err
	}
	s.view.View.Apply(state)
	s.assumeNamespaces()
	return nil
}

// neededKinds returns the keys of the kinds to list, the one that usually has the most objects first.
func neededKinds(asked []*rules.Common) []string {
	needed := map[string]bool{kinds.Namespace: true}
	for _, rule := range asked {
		for _, need := range rule.Needs {
			if rule.HasBrake() && !rule.FindsOwnObjects && rule.Problem == "" {
				needed[need.Kind.Key()] = true
			}
		}
		if rights.HasKind(rule.Targets, kinds.Pod) || rights.HasKind(rule.Targets, kinds.Claim) { // A workload's protection keeps these.
			for _, key := range kinds.Workloads.Essential().Keys() {
				needed[key] = true
			}
		}
	}
	keys := slices.Sorted(maps.Keys(needed))
	if i := slices.Index(keys, kinds.Pod); i > 0 {
		keys[0], keys[i] = keys[i], keys[0]
	}
	return keys
}

// readingRules returns the cluster's own rules that pick an object out to read from, which is thereby in use. It adds them
// to the view. There are none if Sexton is not installed, or its rules may not be read.
func (s *Scan) readingRules(ctx context.Context, asked []*rules.Common) (reading []*rules.Common) {
	picksAnObject := func(need rules.Need) bool { return need.Field != nil && need.Field.Only != (fieldpath.Only{}) }
	for _, kind := range jobs.RuleKinds {
		listed, _ := s.reader.List(ctx, kind.Name, "", "")
		for _, fact := range listed {
			rule := kind.Compile(fact).Base()
			isAsked := slices.ContainsFunc(asked, func(other *rules.Common) bool { return other.Key == rule.Key })
			if !isAsked && slices.ContainsFunc(rule.Needs, picksAnObject) {
				s.view.View.Apply(fact)
				reading = append(reading, rule)
			}
		}
	}
	return reading
}

// assumeNamespaces gives each namespace that could not be read a fact with only its name.
func (s *Scan) assumeNamespaces() {
	for _, key := range slices.Collect(s.view.Kinds()) {
		for _, name := range s.view.Homes(key) {
			if name != "" && s.view.Namespace(name) == nil {
				ref := &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: name, Uid: "unread " + name}
				s.view.View.Apply(&pb.Object{Cluster: s.Cluster.Name, Ref: ref})
			}
		}
	}
}

// kindList is the list of one kind.
type kindList struct {
	*Scan
	// mu guards the view and the report.
	mu       *sync.Mutex
	spec     watchspec.Spec
	state    *pb.KindState
	resource kube.Resource
	lens     facts.Lens
}

var (
	errNoSuchNamespace = errors.New("there is no namespace")
	errInNoNamespace   = errors.New("the kind is in no namespace")
)

func (l *kindList) run(ctx context.Context) (err error) {
	if l.resource, err = l.Cluster.Resolve(ctx, l.spec.Kind); err != nil {
		return err
	}
	if l.state.Fields, err = watchspec.NewSchemaCheck(l.Cluster, l.spec, l.resource.Kind).Problems(ctx); err != nil {
		return err
	}
	l.lens = l.spec.Lens(l.Cluster.Name, &l.resource, l.state)
	l.lens.Templates = l.resource.Whole
	l.state.ClusterScoped = !l.resource.Namespaced

	switch {
	case l.Namespace == "" || usage.RefersAcrossNamespaces(l.resource.Kind):
		return l.list(ctx, "")
	case l.resource.Namespaced:
		return l.list(ctx, l.Namespace)
	case l.state.GetKind() != kinds.Namespace:
		return errInNoNamespace
	}
	namespace, err := l.Cluster.Get(ctx, l.resource, "", l.Namespace)
	if err != nil {
		return err
	}
	if namespace == nil {
		return fmt.Errorf("%w %s", errNoSuchNamespace, l.Namespace)
	}
	return l.add(namespace)
}

// list lists the kind. Of pods and workloads it keeps the words too, so that the search for mentions need not list them again.
func (l *kindList) list(ctx context.Context, namespace string) error {
	words := usage.Words{}
	keepsWords := slices.Contains(usage.WithTemplates, l.resource.Kind) && l.resource.Whole
	_, err := l.Cluster.List(ctx, kube.Listing{
		Resource:  l.resource,
		Namespace: namespace,
		Begin:     func() {}, // An object that comes again replaces its fact.
		Each: func(object runtime.Object) error {
			if keepsWords {
				if err := facts.AddWords(words, usage.Mentioner{Kind: l.resource.Kind}, object); err != nil {
					return err
				}
			}
			return l.add(object)
		},
	})
	if err == nil && keepsWords {
		l.reader.RememberWords(l.resource, namespace, words)
	}
	return err
}

func (l *kindList) add(object runtime.Object) error {
	fact, err := l.lens.Fact(object)
	if err != nil {
		return err
	}
	l.Progress.objects.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.view.View.Apply(fact)
	return nil
}

// explain puts what has come of the list into the kind's state. It returns an error only if the scan cannot go on.
func (l *kindList) explain(ctx context.Context, err error) error {
	name := l.spec.Kind.Name
	if l.resource.Plural != "" {
		name = l.resource.Name()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errNoSuchNamespace):
		return err
	case err == nil:
		l.state.Synced = timestamppb.Now()
	case kube.IsNotServed(err):
		l.state.Mistaken = true
		l.state.NotInstalled = true
		l.state.Problem = err.Error()
	case errors.Is(err, errInNoNamespace):
		l.state.Problem = name + " are in no namespace"
	case apierrors.IsForbidden(err):
		l.state.Problem = name + " may not be listed"
		l.report.Unlisted[name] = "forbidden"
	default:
		l.state.Problem = name + " could not be listed"
		l.report.Unlisted[name] = fmt.Sprintf("%.200v", err)
	}
	return nil
}
