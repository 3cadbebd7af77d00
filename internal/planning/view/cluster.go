package view

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Presence is whether a cluster's watcher is alive. It comes from heartbeats, and is in no record.
type Presence int

// The presences. A planner that has just started cannot know yet.
const (
	Heard Presence = iota
	Awaited
	Silent
)

// name is what an object can be looked up by, apart from its UID.
type name struct {
	kind, namespace, name string
}

// Cluster is the part of the view that belongs to one cluster.
type Cluster struct {
	View *View
	Name string
	// State is nil until the present watcher has said how far it has come.
	State *pb.Cluster
	// Identity is nil until a watcher has reached the cluster.
	Identity *pb.Identity
	Presence Presence
	// Reached is when the watcher is last known to have had an answer from the API server. It is zero in a simulation.
	Reached time.Time
	// Skew is how far the planner's clock is ahead of the API server's. It comes from heartbeats, and is in no record.
	Skew time.Duration
	// Downtime is nil until a grace has run.
	Downtime *pb.Downtime
	Rules    *rules.Set
	// Reports holds the stored reports by the rule's UID.
	Reports map[string]*pb.RuleReport

	objects  map[string]*entry // by UID
	named    map[name]*entry
	children index[*entry] // by the controller's UID
	// users holds the pods and workloads by each tag and each kinds.Source that they name.
	users index[*entry]
	// tops holds, by namespace, the pods and workloads that no built-in workload controls.
	tops index[*entry]
	// byKind holds every object but the rules, by the key of its kind and then by the namespace that it is inside.
	byKind map[string]index[*entry]

	coverage   coverage
	conditions conditions
	selection
	references
	decisions
	rulings
}

func newCluster(v *View, called string) *Cluster {
	return &Cluster{
		View:       v,
		Name:       called,
		Rules:      rules.NewSet(v.schema.RuleKinds),
		Reports:    map[string]*pb.RuleReport{},
		objects:    map[string]*entry{},
		named:      map[name]*entry{},
		children:   index[*entry]{},
		users:      index[*entry]{},
		tops:       index[*entry]{},
		byKind:     map[string]index[*entry]{},
		selection:  newSelection(),
		references: newReferences(),
		coverage:   coverage{},
		conditions: conditions{},
		decisions:  newDecisions(v.watching),
		rulings:    newRulings(),
	}
}

func (c *Cluster) apply(record proto.Message) {
	switch r := record.(type) {
	case *pb.Term:
		c.State = nil // A new watcher has taken over, and what the former one vouched for may be stale by now.
	case *pb.Cluster:
		c.State = r
	case *pb.Object:
		c.setObject(r.GetRef().GetUid(), r)
		c.noteEnded(r.GetEnded())
	case *pb.Case:
		c.setCase(KeyOf(r.GetKey()), r)
	case *pb.Outcome:
		c.setOutcome(r.GetId(), r)
	case *pb.Ruling:
		c.setRuling(r.GetTicket(), r)
	case *pb.Answer:
		c.setAnswer(r.GetId(), r)
	case *pb.Downtime:
		c.Downtime = r
	case *pb.RuleReport:
		c.Reports[r.GetRule().GetUid()] = r
	case *pb.Removed:
		c.remove(r)
	}
}

func (c *Cluster) remove(record *pb.Removed) {
	switch removed := record.GetRecord().(type) {
	case *pb.Removed_Object:
		c.setObject(removed.Object.GetUid(), nil)
		c.noteEnded(record.GetEnded())
	case *pb.Removed_CaseKey:
		c.setCase(KeyOf(removed.CaseKey), nil)
	case *pb.Removed_OutcomeId:
		c.setOutcome(removed.OutcomeId, nil)
	case *pb.Removed_ReportRuleUid:
		delete(c.Reports, removed.ReportRuleUid)
	case *pb.Removed_RulingTicket:
		c.setRuling(removed.RulingTicket, nil)
	case *pb.Removed_AnswerId:
		c.setAnswer(removed.AnswerId, nil)
	case *pb.Removed_Downtime:
		c.Downtime = nil
	case *pb.Removed_ClusterState:
		c.State = nil
	}
}

// setObject takes nil for an object that has been removed.
func (c *Cluster) setObject(uid string, object *pb.Object) {
	if old := c.objects[uid]; old != nil {
		c.indexObject(old, false)
		c.View.forget(old)
		delete(c.objects, uid)
	}
	if object != nil {
		e := pack(object)
		c.View.remember(e, object)
		c.objects[e.borrow(uid)] = e
		c.indexObject(e, true)
	}
}

// indexObject adds a fact to the indexes, or takes it out of them.
func (c *Cluster) indexObject(e *entry, present bool) {
	object := c.View.fact(e)
	ref := object.GetRef()
	key := kinds.KeyOf(ref)
	if rules.IsKind(key) {
		c.indexRule(object, present)
		return
	}
	if c.byKind[key] == nil {
		c.byKind[key] = index[*entry]{}
	}
	c.byKind[key].set(cmp.Or(kinds.Home(ref), clusterScope), e, present)
	c.children.set(object.GetController().GetUid(), e, present)
	c.View.largestFamily = max(c.View.largestFamily, len(c.children[object.GetController().GetUid()]))
	c.indexLabels(key, e, object, present)
	c.indexReferences(e, object, present)
	c.conditions.index(e, object, present)
	called := name{kind: e.borrow(key), namespace: e.borrow(ref.GetNamespace()), name: e.borrow(ref.GetName())}
	if present {
		c.named[called] = e
	} else if c.named[called] == e { // The removal of an object can be read after another has taken its name.
		delete(c.named, called)
	}
	if key == kinds.Namespace {
		delete(c.coverage, ref.GetName())
	}
	if kinds.RunsContainers(ref) {
		c.indexContainers(e, object, present)
	}
}

func (c *Cluster) indexRule(fact *pb.Object, present bool) {
	uid := fact.GetRef().GetUid()
	c.indexDependence(false)
	if present {
		c.Rules.Put(fact)
	}
	c.forgetCoverage(c.Rules.WithUID(uid))
	if !present {
		c.Rules.Remove(uid)
	}
	c.indexDependence(true)
}

// clusterScope stands in an index for the namespace of what has none. No namespace can have this name.
const clusterScope = "/"

// OfKindIn returns the objects of a kind, given by its key, that are inside a namespace, or with "" inside none.
func (c *Cluster) OfKindIn(key, namespace string) iter.Seq[*pb.Object] {
	return c.View.facts(c.byKind[key][cmp.Or(namespace, clusterScope)])
}

// OfKind returns all objects of a kind, given by its key.
func (c *Cluster) OfKind(key string) iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for _, objects := range c.byKind[key] {
			for object := range c.View.facts(objects) {
				if !yield(object) {
					return
				}
			}
		}
	}
}

// Kinds returns the keys of the kinds that the view has had objects of.
func (c *Cluster) Kinds() iter.Seq[string] { return maps.Keys(c.byKind) }

// ControlledBy returns the objects whose controller has this UID.
func (c *Cluster) ControlledBy(uid string) iter.Seq[*pb.Object] { return c.View.facts(c.children[uid]) }

// KindState returns what the watcher has said of a kind, given by its key, or nil.
func (c *Cluster) KindState(key string) *pb.KindState {
	for _, state := range c.State.GetKinds() {
		if state.GetKind() == key {
			return state
		}
	}
	return nil
}

// Synced returns when a kind was last listed, and whether its facts follow the cluster.
func (c *Cluster) Synced(key string) (time.Time, bool) {
	synced := c.KindState(key).GetSynced()
	return synced.AsTime(), synced != nil
}

// Follows reports whether the facts of all these kinds follow the cluster.
func (c *Cluster) Follows(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return c.KindState(key).GetSynced() == nil })
}

// Object returns the fact with this UID, or nil.
func (c *Cluster) Object(uid string) *pb.Object { return c.View.fact(c.objects[uid]) }

// Namespace returns the fact of a namespace, or nil.
func (c *Cluster) Namespace(name string) *pb.Object { return c.Named(kinds.Namespace, "", name) }

// Named returns the fact of the object that has a name, or nil. The kind goes by its key.
func (c *Cluster) Named(kind, namespace, called string) *pb.Object {
	return c.View.fact(c.named[name{kind, namespace, called}])
}

// Find returns the fact of the object that has ref's name, or nil.
func (c *Cluster) Find(ref *pb.Ref) *pb.Object {
	return c.Named(kinds.KeyOf(ref), ref.GetNamespace(), ref.GetName())
}

// Objects returns every fact, in no order.
func (c *Cluster) Objects() iter.Seq[*pb.Object] {
	return func(yield func(*pb.Object) bool) {
		for _, e := range c.objects {
			if !yield(c.View.fact(e)) {
				return
			}
		}
	}
}

// Homes returns the namespaces that objects of a kind are inside, with "" for none.
func (c *Cluster) Homes(kind string) (homes []string) {
	for home := range c.byKind[kind] {
		homes = append(homes, strings.TrimPrefix(home, clusterScope))
	}
	return homes
}

// indexDependence lists this cluster among the dependents of each other one that its rules name, or takes it off.
func (c *Cluster) indexDependence(present bool) {
	index := func(named []string) {
		for _, other := range named {
			if other != c.Name {
				c.View.dependents.set(other, c, present)
			}
		}
	}
	for _, rule := range c.Rules.Deleting() {
		index(rule.Clusters)
	}
	for _, rule := range c.Rules.All() {
		index(rule.Consults)
	}
}

// Dependents returns the other clusters that have a rule which rests on the records of this one.
func (c *Cluster) Dependents() iter.Seq[*Cluster] { return maps.Keys(c.View.dependents[c.Name]) }

// forgotten reports whether an operator has had the cluster forgotten, and no watcher has used its name since.
func (c *Cluster) forgotten() bool {
	return c.State == nil && c.Identity != nil && c.Identity.GetUid() == "" && !c.Identity.GetForgetting()
}
