package watcher

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var fixedKinds = slices.Concat(kinds.BuiltIn, jobs.RuleKinds.Names())

func alwaysFollowed(key string) bool { return slices.Contains(fixedKinds, key) }

// task is what the rules need of one kind.
type task struct {
	// kind has the version to follow.
	kind kinds.Kind
	// fields is sorted by key.
	fields []fieldpath.Field
	// watched is unset if the rules only need to know whether the kind is served.
	watched bool
	// all is unset if the rules need only the objects that have one of the fields.
	all bool
	// hasher is set if the kind's changes cause reloads.
	hasher *facts.Hasher
}

// configMapHasher needs no key.
var configMapHasher = &facts.Hasher{}

// hash adds to the tasks that a kind of the core group is to be hashed.
func hash(tasks map[string]task, kind string, hasher *facts.Hasher) {
	t := tasks[kind]
	t.kind, t.watched, t.hasher = kinds.Kind{APIVersion: "v1", Name: kind}, true, hasher
	tasks[kind] = t
}

func (t task) equal(other task) bool {
	return t.kind == other.kind && t.watched == other.watched && t.all == other.all && t.hasher == other.hasher &&
		slices.EqualFunc(t.fields, other.fields, func(a, b fieldpath.Field) bool { return a.Key == b.Key })
}

// lens reads the fields of which the state has no complaint. It makes the resource ask for as much as that takes.
func (t task) lens(cluster string, resource *kube.Resource, state *pb.KindState) facts.Lens {
	lens := facts.Lens{Cluster: cluster, Kind: resource.Kind, Hasher: t.hasher}
	for _, field := range t.fields {
		if state.GetFields()[field.Key] == "" {
			lens.Fields = append(lens.Fields, field)
		}
	}
	resource.Whole = t.hasher != nil || slices.ContainsFunc(lens.Fields, fieldpath.Field.InContent) || rules.IsKind(t.kind.Key())
	return lens
}

// tasksFor returns what has to be followed, by the kind's key. A kind has one watch, whose version is that of the oldest
// rule with a path for it, so that a newcomer cannot break a rule that works.
func tasksFor(cluster string, own, others []*rules.Common) map[string]task {
	tasks := map[string]task{}
	for _, kind := range fixedKinds {
		tasks[kind] = task{kind: kube.Known(kind).Kind, watched: true, all: true}
	}
	all := slices.Concat(own, others)
	slices.SortStableFunc(all, func(a, b *rules.Common) int { return a.Created.Compare(b.Created) })
	for _, rule := range all {
		for _, need := range rule.Needs {
			if need.Cluster != cluster && (need.Cluster != "" || !slices.Contains(own, rule)) {
				continue
			}
			t, named := tasks[need.Kind.Key()]
			if !named || need.Field != nil && need.Field.InContent() && !slices.ContainsFunc(t.fields, fieldpath.Field.InContent) {
				t.kind = need.Kind
			}
			if need.Field != nil {
				if i, listed := slices.BinarySearchFunc(t.fields, need.Field.Key, func(f fieldpath.Field, key string) int { return strings.Compare(f.Key, key) }); !listed {
					t.fields = slices.Insert(t.fields, i, *need.Field)
				}
			}
			t.watched, t.all = t.watched || !need.Spelling, t.all || !need.Spelling && !need.Hashed && need.Field == nil
			if tasks[need.Kind.Key()] = t; need.Hashed {
				hash(tasks, need.Kind.Name, configMapHasher)
			}
		}
	}
	return tasks
}
