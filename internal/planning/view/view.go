// Package view folds the state stream into indexes that policies can ask in constant time.
//
// Each record replaces the one before it, so a log that repeats records, or lacks those that were replaced, gives the
// same view. Records are shared, and nobody may change them.
package view

import (
	"iter"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// View is everything that the planner knows. It is not safe for concurrent use.
type View struct {
	// DryRun is set when the planner only records what it would do.
	DryRun bool
	// LookUps is set when the planner asks registries about tags, so that a policy can wait for their answers.
	LookUps bool
	// Simulated is set where nothing replaces an evicted pod, as in a plan, so that no eviction waits for that.
	Simulated bool
	// WasLookedUp is set in a backtest. It tells whether history has a record's look-up after a push, which is then worth the wait.
	WasLookedUp func(record string, received *timestamppb.Timestamp) bool
	Controls    *pb.Controls
	// Now is the time of the decisions that are being made.
	Now time.Time

	schema Schema
	tags   map[string]*pb.Tag
	// announced holds the names of the common records that have pushes, by repository.
	announced index[string]
	// teams holds the names of the teams' records by image, and teamImages those images by repository.
	teams, teamImages index[string]
	clusters          map[string]*Cluster
	// dependents holds clusters by the name of another whose records their rules need.
	dependents index[*Cluster]
	// watching holds the cases that want a tag looked up.
	watching index[*pb.Case]

	unpacker
}

// Schema is what a view has to know of the jobs. The table of jobs fills it in.
type Schema struct {
	RuleKinds rules.Kinds
	// WorkloadJobs names the jobs whose cases go by the UID of a workload.
	WorkloadJobs []string
}

// New returns an empty view.
func New(schema Schema) *View {
	return &View{
		schema: schema, tags: map[string]*pb.Tag{}, clusters: map[string]*Cluster{},
		announced: index[string]{}, teams: index[string]{}, teamImages: index[string]{},
		dependents: index[*Cluster]{}, watching: index[*pb.Case]{},
	}
}

// Tag returns a record of a tag by its name, or nil. That of the common record is the fully qualified tag.
func (v *View) Tag(image string) *pb.Tag { return v.tags[image] }

// setTag takes nil for a record that has been removed.
func (v *View) setTag(name string, tag *pb.Tag) {
	if record := pushes.RecordNamed(name); record.IsCommon() {
		v.announced.set(imagename.Repository(name), name, len(tag.GetPushes()) > 0)
	} else if record.IsTeams() {
		v.teams.set(record.Image, name, tag != nil)
		v.teamImages.set(imagename.Repository(record.Image), record.Image, len(v.teams[record.Image]) > 0)
	}
	if tag == nil {
		delete(v.tags, name)
	} else {
		v.tags[name] = tag
	}
}

// ShrinkTags frees the room that expired tags have left.
func (v *View) ShrinkTags() { v.tags = maps.Collect(maps.All(v.tags)) }

// HasHeardOf reports whether a cluster is known, or was until it was forgotten.
func (v *View) HasHeardOf(cluster string) bool { return v.clusters[cluster] != nil }

// Watched returns the tags that some case wants looked up, in no order.
func (v *View) Watched() iter.Seq[string] { return maps.Keys(v.watching) }

// IsWatched reports whether a tag is among those.
func (v *View) IsWatched(image string) bool { return len(v.watching[image]) > 0 }

// Watching returns the cases that want a tag looked up, in no order.
func (v *View) Watching(image string) iter.Seq[*pb.Case] { return maps.Keys(v.watching[image]) }

// Clusters returns the known clusters, by name.
func (v *View) Clusters() []*Cluster {
	var clusters []*Cluster
	for _, name := range slices.Sorted(maps.Keys(v.clusters)) {
		if cluster := v.Known(name); cluster != nil {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}

// Known returns a cluster, or nil if there is none of that name.
func (v *View) Known(name string) *Cluster {
	if cluster := v.clusters[name]; cluster != nil && !cluster.forgotten() {
		return cluster
	}
	return nil
}

// Cluster returns a cluster, adding it if it is new.
func (v *View) Cluster(name string) *Cluster {
	if v.clusters[name] == nil {
		v.clusters[name] = newCluster(v, name)
	}
	return v.clusters[name]
}

// Concerned returns the clusters that a record can bear on.
func (v *View) Concerned(record proto.Message) []*Cluster {
	name := ""
	switch r := record.(type) {
	case *pb.Tag, *pb.Controls:
		return v.Clusters()
	case *pb.Identity: // Another name may stand for the same cluster, so this bears on all of them.
		others := slices.DeleteFunc(v.Clusters(), func(c *Cluster) bool { return c.Name == r.GetCluster() })
		return append(others, v.Cluster(r.GetCluster()))
	case *pb.Cluster:
		name = r.GetName()
	case interface{ GetCluster() string }:
		name = r.GetCluster()
	}
	if name == "" { // It is the planner's own term, or a dead letter from no cluster.
		return nil
	}
	return []*Cluster{v.Cluster(name)}
}

// Apply folds in one record.
func (v *View) Apply(record proto.Message) {
	if removed, _ := record.(*pb.Removed); removed.GetTagImage() != "" {
		v.setTag(removed.GetTagImage(), nil)
	}
	switch r := record.(type) {
	case *pb.Tag:
		v.setTag(r.GetImage(), r)
	case *pb.Controls:
		v.Controls = r
	case *pb.Identity:
		v.Cluster(r.GetCluster()).Identity = r
	default:
		for _, cluster := range v.Concerned(record) {
			cluster.apply(record)
		}
	}
}
