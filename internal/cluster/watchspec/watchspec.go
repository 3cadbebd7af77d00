// Package watchspec works out what has to be read of each kind for some rules, and checks that against the kind's schema.
// The watcher follows these specs, and `sexton scan` lists them once.
package watchspec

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

// AlwaysWatched holds the keys of the kinds that are watched whatever the rules say.
var AlwaysWatched = slices.Concat(kinds.BuiltIn, kinds.Workloads.Dispensable().Keys(), jobs.RuleKinds.Names())

// IsAlwaysWatched reports whether a key is among those.
func IsAlwaysWatched(key string) bool { return slices.Contains(AlwaysWatched, key) }

// ConfigMapHasher has no key, since the contents of a ConfigMap are not secret.
var ConfigMapHasher = &facts.Hasher{}

// Spec is what the rules need of one kind.
type Spec struct {
	// Kind has the version to watch.
	Kind kinds.Kind
	// Fields holds the paths that rules read, sorted by key.
	Fields []fieldpath.Field
	// Watched is unset if the rules only need to know whether the kind is served.
	Watched bool
	// AllObjects is unset if the rules need only the objects that have one of the fields.
	AllObjects bool
	// Hasher is set if the kind's changes cause reloads.
	Hasher *facts.Hasher
	// Spare is set for a dispensable kind of workload that no rule names. Nothing waits for it to be served or granted.
	Spare bool
}

// For returns what has to be watched in a cluster for its own rules and for other clusters', by the kind's key.
func For(cluster string, local, remote []*rules.Common) map[string]Spec {
	specs := map[string]Spec{}
	for _, key := range AlwaysWatched {
		specs[key] = Spec{Kind: kube.Known(key).Kind, Watched: true, AllObjects: true, Spare: kinds.IsDispensable(key)}
	}
	isRemote := map[*rules.Common]bool{}
	for _, rule := range remote {
		isRemote[rule] = true
	}
	oldestFirst := slices.Concat(local, remote)
	slices.SortStableFunc(oldestFirst, func(a, b *rules.Common) int { return a.Created.Compare(b.Created) })
	for _, rule := range oldestFirst {
		for _, need := range rule.Needs {
			// A need that names no cluster is in the cluster of its rule.
			if need.Cluster == cluster || need.Cluster == "" && !isRemote[rule] {
				addNeed(specs, need)
			}
		}
	}
	return specs
}

// addNeed widens the spec of a kind by what one rule needs. A kind has one watch, whose version is that of the first
// need with a path into the objects' content. Needs are added oldest first, so a new rule cannot break one that works.
func addNeed(specs map[string]Spec, need rules.Need) {
	key := need.Kind.Key()
	spec, exists := specs[key]
	spec.Spare = false
	needsContent := need.Field != nil && need.Field.InContent()
	if !exists || needsContent && !slices.ContainsFunc(spec.Fields, fieldpath.Field.InContent) {
		spec.Kind = need.Kind
	}
	if need.Field != nil {
		spec.addField(*need.Field)
	}
	if !need.Spelling {
		spec.Watched = true
	}
	if !need.Spelling && !need.Hashed && need.Field == nil {
		spec.AllObjects = true
	}
	specs[key] = spec
	if need.Hashed {
		AddHashing(specs, need.Kind.Name, ConfigMapHasher)
	}
}

// AddHashing widens the spec of a kind of the core group, so that its objects' contents are hashed.
func AddHashing(specs map[string]Spec, kind string, hasher *facts.Hasher) {
	spec := specs[kind]
	spec.Kind = kinds.Kind{APIVersion: "v1", Name: kind}
	spec.Watched = true
	spec.Hasher = hasher
	specs[kind] = spec
}

func (s *Spec) addField(field fieldpath.Field) {
	byKey := func(a, b fieldpath.Field) int { return strings.Compare(a.Key, b.Key) }
	if i, listed := slices.BinarySearchFunc(s.Fields, field, byKey); !listed {
		s.Fields = slices.Insert(s.Fields, i, field)
	}
}

// Equal reports whether a watch for one spec serves the other.
func (s *Spec) Equal(other Spec) bool {
	sameObjects := s.Kind == other.Kind && s.Watched == other.Watched && s.AllObjects == other.AllObjects
	sameKey := func(a, b fieldpath.Field) bool { return a.Key == b.Key }
	return sameObjects && s.Hasher == other.Hasher && s.Spare == other.Spare && slices.EqualFunc(s.Fields, other.Fields, sameKey)
}

// Lens returns what turns the kind's objects into facts, with the fields for which the state lists no problem. It also
// sets resource.Whole, to say whether that takes whole objects or only their metadata.
func (s *Spec) Lens(cluster string, resource *kube.Resource, state *pb.KindState) facts.Lens {
	lens := facts.Lens{Cluster: cluster, Kind: resource.Kind, Hasher: s.Hasher}
	for _, field := range s.Fields {
		if state.GetFields()[field.Key] == "" {
			lens.Fields = append(lens.Fields, field)
		}
	}
	resource.Whole = s.Hasher != nil || slices.ContainsFunc(lens.Fields, fieldpath.Field.InContent) || rules.IsKind(s.Kind.Key())
	return lens
}
