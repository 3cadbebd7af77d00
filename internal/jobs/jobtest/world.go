// Package jobtest runs the real agenda and policies on facts that a test writes, with a clock that it moves.
//
// The test plays everybody but the planner: the watcher (world.go), operators (operator.go) and workers (expect.go). There
// is no bus and no API server. A log of records stands for the store, so a failover replays just what was stored.
package jobtest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// T is the part of testing.T that rapid.T has too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// World is a planner and the log that it has read and written.
type World struct {
	// Now is the time on the planner's clock.
	Now time.Time
	// Ledger holds what the planner has recorded, as "action name result reason".
	Ledger []string
	// Entries holds the same in full.
	Entries []*pb.Entry
	// OnStore, if set, is called with each record once it is in the log.
	OnStore func(proto.Message)

	t      T
	agenda *agenda.Agenda
	// stopped is set while no planner runs.
	stopped bool
	log     []proto.Message
	// decisions is what the log has besides facts.
	decisions *view.View
	// recorded holds the ids of the ledger's entries.
	recorded map[string]bool
	// serial makes UIDs, resource versions and the ids of answers unique.
	serial   int
	clusters map[string]*Cluster
}

// Cluster is a cluster whose watcher the test plays.
type Cluster struct {
	*World
	Name  string
	state *pb.Cluster
	// presence and skew are what the watcher's heartbeats tell each planner.
	presence view.Presence
	skew     time.Duration
}

// New returns a world with one cluster, called c.
func New(t T) *Cluster {
	w := &World{
		Now:       time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		t:         t,
		agenda:    newAgenda(),
		decisions: jobs.All.NewView(),
		recorded:  map[string]bool{},
		clusters:  map[string]*Cluster{},
	}
	return w.Join("c")
}

// Join adds a cluster with the namespaces a, b and kube-system.
func (w *World) Join(name string) *Cluster {
	c := &Cluster{World: w, Name: name, state: &pb.Cluster{Name: name, Named: true}}
	w.clusters[name] = c
	for _, kind := range slices.Concat(kinds.BuiltIn, jobs.RuleKinds.Names()) {
		c.Kind(kind, func(state *pb.KindState) { state.ClusterScoped = kind == kinds.Namespace })
	}
	for _, namespace := range []string{"a", "b", "kube-system"} {
		c.Put(c.Object("v1", kinds.Namespace, "", namespace))
	}
	return c
}

// Apply adds a record to the log.
func (w *World) Apply(record proto.Message) {
	record = proto.Clone(record)
	w.store(record)
	w.agenda.Apply(record)
}

func (w *World) store(records ...proto.Message) {
	for _, record := range records {
		w.log = append(w.log, record)
		if _, isFact := record.(*pb.Object); !isFact {
			w.decisions.Apply(record)
		}
		if w.OnStore != nil {
			w.OnStore(record)
		}
	}
}

// Kind changes the state of a kind, which is synced if it is new.
func (c *Cluster) Kind(key string, change func(*pb.KindState)) {
	i := slices.IndexFunc(c.state.GetKinds(), func(state *pb.KindState) bool { return state.GetKind() == key })
	if i < 0 {
		i = len(c.state.GetKinds())
		c.state.Kinds = append(c.state.Kinds, &pb.KindState{Kind: key, Synced: timestamppb.New(c.Now), Fields: map[string]string{}})
	}
	change(c.state.GetKinds()[i])
	c.Apply(c.state)
}

// Object returns the fact of a new object, which is younger than all before it. Put publishes it.
func (c *Cluster) Object(apiVersion, kind, namespace, name string) *pb.Object {
	c.serial++
	return &pb.Object{
		Cluster: c.Name,
		Created: timestamppb.New(time.Unix(int64(c.serial), 0)),
		Ref:     &pb.Ref{ApiVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name, Uid: fmt.Sprint(name, "-", c.serial)},
	}
}

// Put publishes objects as they are now.
func (w *World) Put(objects ...*pb.Object) {
	for _, object := range objects {
		w.serial++
		object.ResourceVersion = fmt.Sprint(w.serial)
		w.Apply(object)
	}
}

// Remove publishes that objects are gone.
func (w *World) Remove(objects ...*pb.Object) {
	for _, object := range objects {
		w.Apply(&pb.Removed{Cluster: object.GetCluster(), Record: &pb.Removed_Object{Object: object.GetRef()}})
	}
}

// Rule publishes a new rule with a spec in YAML, and follows what it needs. No defaults are filled in.
func (c *Cluster) Rule(kind, name, spec string) *pb.Object {
	c.t.Helper()
	rule := c.Object(rules.APIVersion, kind, "", name)
	c.Edit(rule, spec)
	return rule
}

// Edit publishes a rule's next generation.
func (c *Cluster) Edit(rule *pb.Object, spec string) {
	c.t.Helper()
	text, err := yaml.YAMLToJSON([]byte(spec))
	if err != nil {
		c.t.Fatalf("%s: %v", spec, err)
	}
	rule.Generation++
	rule.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(text)}}
	c.Put(rule)
	set := jobs.All.NewRuleSet()
	set.Put(rule)
	for _, need := range set.All()[0].Needs {
		there := cmp.Or(c.clusters[need.Cluster], c)
		there.Kind(need.Kind.Key(), func(state *pb.KindState) {
			if need.Field != nil {
				state.Fields[need.Field.Key] = ""
			}
		})
	}
}

// Decode reads a YAML mapping as the API's client would.
func Decode(t T, text string) map[string]any {
	t.Helper()
	object := unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return object.Object
}
