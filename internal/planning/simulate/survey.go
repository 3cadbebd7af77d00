package simulate

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Survey asks a cluster's watcher to list a kind for a draft, since the kind may not be watched, or not with the fields
// that the draft reads.
type Survey struct {
	Cluster string
	Query   *pb.SurveyQuery
}

// Surveys returns one for each kind that a draft needs in a cluster.
func (p *Plan) Surveys() (surveys []Survey) {
	type place struct{ cluster, kind string }
	for _, draft := range p.drafts {
		fact := p.applied[draft.Key()]
		asked := map[place]bool{}
		for _, need := range draft.Job.RuleKind.Compile(fact).Base().Needs {
			at := place{cluster: cmp.Or(need.Cluster, p.cluster.Name), kind: need.Kind.Key()}
			if !asked[at] {
				asked[at] = true
				surveys = append(surveys, Survey{Cluster: at.cluster, Query: &pb.SurveyQuery{Rule: fact, Kind: at.kind}})
			}
		}
	}
	return surveys
}

// Take adds a watcher's answer to a survey to what the plan knows.
func (p *Plan) Take(cluster string, answer *pb.SurveyAnswer) {
	there := p.View.Cluster(cluster)
	for _, fact := range answer.GetFacts() {
		if known := there.Object(fact.GetRef().GetUid()); known != nil {
			keepWatched(fact, known)
		}
		p.View.Apply(fact)
	}
	surveyed := answer.GetState()
	known := there.KindState(surveyed.GetKind())
	if surveyed.GetUnwatched() && known != nil {
		return
	}
	merged := &pb.KindState{Fields: maps.Clone(known.GetFields())}
	proto.Merge(merged, surveyed)
	p.setKindState(there, merged)
}

// keepWatched adds to a surveyed fact what only a watch can tell, and the fields that other rules read.
func keepWatched(surveyed, watched *pb.Object) {
	fields := map[string]*pb.Field{}
	maps.Copy(fields, watched.GetFields())
	maps.Copy(fields, surveyed.GetFields())
	surveyed.Fields = fields
	surveyed.FieldsVersion = watched.GetFieldsVersion()
	surveyed.Contents = watched.GetContents()
	surveyed.OptInChanged = watched.GetOptInChanged()
	surveyed.Orphaning = surveyed.GetOrphaning() || watched.GetOrphaning()
}

// setKindState replaces what a cluster's state says of one kind.
func (p *Plan) setKindState(cluster *view.Cluster, kind *pb.KindState) {
	state := &pb.Cluster{Name: cluster.Name}
	proto.Merge(state, cluster.State)
	state.Kinds = slices.DeleteFunc(state.Kinds, func(other *pb.KindState) bool { return other.GetKind() == kind.GetKind() })
	state.Kinds = append(state.Kinds, kind)
	p.View.Apply(state)
}
