package simulate

import (
	"encoding/json"
	"maps"
	"reflect"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Draft is a rule that is tried without being applied.
type Draft struct {
	Job  *job.Definition
	Name string
	// Spec has the defaults that the API server would give it.
	Spec map[string]any
	// Problem names the fields that were written with no value, which the spec no longer shows.
	Problem string
}

// Kind returns the name of the draft's kind of rule.
func (d Draft) Kind() string { return d.Job.RuleKind.Name }

// Key is KIND/NAME.
func (d Draft) Key() string { return d.Kind() + "/" + d.Name }

// hasName reports whether ref names an applied rule that the draft would replace.
func (d Draft) hasName(ref *pb.Ref) bool {
	return rules.IsRule(ref) && ref.GetKind() == d.Kind() && ref.GetName() == d.Name
}

// hasSpecOf reports whether an applied rule, which may be nil, has just the draft's spec.
func (d Draft) hasSpecOf(applied *pb.Object) bool {
	var spec map[string]any
	return utiljson.Unmarshal([]byte(applied.GetRule().GetSpecJson()), &spec) == nil && reflect.DeepEqual(spec, d.Spec)
}

func (d Draft) isDryRun() bool { return d.Spec["mode"] == string(rules.DryRun) }

// Fact returns the fact that the rule would have if it were created at a time.
func (d Draft) Fact(cluster string, at time.Time) *pb.Object { return d.fact(cluster, nil, at) }

// fact returns the fact that the rule would have if it were applied at a time, over the applied one if there is one.
// A simulation carries nothing out, so it takes DryRun for Enforce, and no action waits for another to end.
func (d Draft) fact(cluster string, applied *pb.Object, at time.Time) *pb.Object {
	fact := &pb.Object{
		Cluster: cluster,
		Ref:     &pb.Ref{ApiVersion: rules.APIVersion, Kind: d.Kind(), Name: d.Name, Uid: "draft-" + d.Key()},
		Created: timestamppb.New(at),
	}
	proto.Merge(fact, applied)
	if !d.hasSpecOf(applied) {
		fact.Generation++
		fact.OptInChanged = timestamppb.New(at)
	}
	spec := maps.Clone(d.Spec)
	if d.isDryRun() {
		spec["mode"] = rules.Enforce
	}
	if liftLimits := d.Job.Simulation.LiftLimits; liftLimits != nil {
		liftLimits(spec)
	}
	text, _ := json.Marshal(spec) // It was read from JSON, so it encodes.
	fact.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(text), Problem: d.Problem}}
	return fact
}
