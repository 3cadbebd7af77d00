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

// alwaysWatchedKinds holds the keys of the kinds that are watched whatever the rules say.
var alwaysWatchedKinds = slices.Concat(kinds.BuiltIn, jobs.RuleKinds.Names())

func isAlwaysWatched(key string) bool { return slices.Contains(alwaysWatchedKinds, key) }

// configMapHasher has no key, since the contents of a ConfigMap are not secret.
var configMapHasher = &facts.Hasher{}

// watchSpec is what the rules need of one kind.
type watchSpec struct {
	// kind has the version to watch.
	kind kinds.Kind
	// fields holds the paths that rules read, sorted by key.
	fields []fieldpath.Field
	// watched is unset if the rules only need to know whether the kind is served.
	watched bool
	// allObjects is unset if the rules need only the objects that have one of the fields.
	allObjects bool
	// hasher is set if the kind's changes cause reloads.
	hasher *facts.Hasher
}

// watchSpecsFor returns what has to be watched in a cluster for its own rules and for other clusters', by the kind's key.
func watchSpecsFor(cluster string, local, remote []*rules.Common) map[string]watchSpec {
	specs := map[string]watchSpec{}
	for _, key := range alwaysWatchedKinds {
		specs[key] = watchSpec{kind: kube.Known(key).Kind, watched: true, allObjects: true}
	}
	oldestFirst := slices.Concat(local, remote)
	slices.SortStableFunc(oldestFirst, func(a, b *rules.Common) int { return a.Created.Compare(b.Created) })
	for _, rule := range oldestFirst {
		for _, need := range rule.Needs {
			// A need that names no cluster is in the cluster of its rule.
			if need.Cluster == cluster || need.Cluster == "" && slices.Contains(local, rule) {
				addNeed(specs, need)
			}
		}
	}
	return specs
}

// addNeed widens the spec of a kind by what one rule needs. A kind has one watch, whose version is that of the first
// need with a path into the objects' content. Needs are added oldest first, so a new rule cannot break one that works.
func addNeed(specs map[string]watchSpec, need rules.Need) {
	key := need.Kind.Key()
	spec, exists := specs[key]
	needsContent := need.Field != nil && need.Field.InContent()
	if !exists || needsContent && !slices.ContainsFunc(spec.fields, fieldpath.Field.InContent) {
		spec.kind = need.Kind
	}
	if need.Field != nil {
		spec.addField(*need.Field)
	}
	if !need.Spelling {
		spec.watched = true
	}
	if !need.Spelling && !need.Hashed && need.Field == nil {
		spec.allObjects = true
	}
	specs[key] = spec
	if need.Hashed {
		addHashing(specs, need.Kind.Name, configMapHasher)
	}
}

// addHashing widens the spec of a kind of the core group, so that its objects' contents are hashed.
func addHashing(specs map[string]watchSpec, kind string, hasher *facts.Hasher) {
	spec := specs[kind]
	spec.kind = kinds.Kind{APIVersion: "v1", Name: kind}
	spec.watched = true
	spec.hasher = hasher
	specs[kind] = spec
}

func (s *watchSpec) addField(field fieldpath.Field) {
	byKey := func(a, b fieldpath.Field) int { return strings.Compare(a.Key, b.Key) }
	if i, listed := slices.BinarySearchFunc(s.fields, field, byKey); !listed {
		s.fields = slices.Insert(s.fields, i, field)
	}
}

func (s *watchSpec) equal(other watchSpec) bool {
	sameObjects := s.kind == other.kind && s.watched == other.watched && s.allObjects == other.allObjects
	sameKey := func(a, b fieldpath.Field) bool { return a.Key == b.Key }
	return sameObjects && s.hasher == other.hasher && slices.EqualFunc(s.fields, other.fields, sameKey)
}

// lens returns what turns the kind's objects into facts, with the fields for which the state lists no problem. It also
// sets resource.Whole, to say whether that takes whole objects or only their metadata.
func (s *watchSpec) lens(cluster string, resource *kube.Resource, state *pb.KindState) facts.Lens {
	lens := facts.Lens{Cluster: cluster, Kind: resource.Kind, Hasher: s.hasher}
	for _, field := range s.fields {
		if state.GetFields()[field.Key] == "" {
			lens.Fields = append(lens.Fields, field)
		}
	}
	resource.Whole = s.hasher != nil || slices.ContainsFunc(lens.Fields, fieldpath.Field.InContent) || rules.IsKind(s.kind.Key())
	return lens
}
