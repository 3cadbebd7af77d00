package simulate

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The limits of a file of rules.
const (
	MaxFile  = 256 << 10
	maxRules = 20
)

// Draft is a rule from a file, with the defaults that the API server would give it.
type Draft struct {
	Kind, Name string
	job        *job.Definition
	spec       map[string]any
	// problem names the fields that were written with no value, which the spec no longer shows.
	problem string
}

// Key is KIND/NAME.
func (d Draft) Key() string { return d.Kind + "/" + d.Name }

type document struct {
	APIVersion, Kind string
	Metadata         struct{ Name string }
	Spec             map[string]any
	// Items is set in a List, as kubectl prints several.
	Items []document
}

// ReadRules reads the rules in a file as `kubectl apply` takes it, and ignores its other objects.
func ReadRules(jobs job.Table, text []byte) (drafts []Draft, err error) {
	schemas, err := deploy.Schemas()
	if err != nil {
		return nil, err
	}
	if len(text) > MaxFile {
		return nil, fmt.Errorf("it has more than %d KiB", MaxFile>>10)
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(transform.NewReader(bytes.NewReader(text), unicode.BOMOverride(transform.Nop))))
	for number := 1; ; number++ {
		var first document
		text, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		converted, malformed := yaml.YAMLToJSONStrict(text)
		if err = cmp.Or(err, malformed, json.Unmarshal(converted, &first)); err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		for _, d := range append(first.Items, first) {
			if !strings.HasPrefix(d.APIVersion, kinds.SextonGroup) && schemas[d.Kind] == nil {
				continue
			}
			draft, err := d.draft(jobs, schemas[d.Kind], drafts)
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", d.Kind, d.Metadata.Name, err)
			}
			drafts = append(drafts, draft)
		}
	}
	if len(drafts) == 0 || len(drafts) > maxRules {
		return nil, fmt.Errorf("it must have 1 to %d rules of %s, and has %d", maxRules, rules.APIVersion, len(drafts))
	}
	return drafts, nil
}

func (d document) draft(jobs job.Table, schema *spec.Schema, earlier []Draft) (Draft, error) {
	definition, err := jobs.ForRule(d.Kind)
	if err != nil || schema == nil || d.APIVersion != rules.APIVersion {
		return Draft{}, fmt.Errorf("the rules are %s, of %s", strings.Join(jobs.RuleKinds().Names(), ", "), rules.APIVersion)
	}
	draft := Draft{Kind: d.Kind, Name: d.Metadata.Name, job: definition, spec: d.Spec, problem: definition.RuleKind.BlankProblem(d.Spec)}
	switch {
	case len(validation.IsDNS1123Subdomain(draft.Name)) > 0:
		return draft, errors.New("metadata.name must be lower-case letters, digits, dashes and dots")
	case slices.ContainsFunc(earlier, func(other Draft) bool { return other.Key() == draft.Key() }):
		return draft, errors.New("it is there twice")
	case draft.spec == nil:
		return draft, errors.New("it has no spec")
	}
	wanted := schema.Properties["spec"]
	if err := complete("spec", draft.spec, wanted); err != nil {
		return draft, err
	}
	return draft, errors.Join(validate.NewSchemaValidator(&wanted, nil, "spec", strfmt.Default).Validate(draft.spec).Errors...)
}

// complete fills in the defaults, and refuses a field that the schema lacks.
func complete(path string, value any, schema spec.Schema) (err error) {
	if items, isList := value.([]any); isList && schema.Items != nil {
		for i, item := range items {
			err = cmp.Or(err, complete(fmt.Sprintf("%s[%d]", path, i), item, *schema.Items.Schema))
		}
	}
	fields, isObject := value.(map[string]any)
	maps.DeleteFunc(fields, func(_ string, field any) bool { return field == nil })
	if !isObject || len(schema.Properties) == 0 {
		return err
	}
	for name, property := range schema.Properties {
		if fields[name] == nil && property.Default != nil {
			fields[name] = runtime.DeepCopyJSONValue(property.Default)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		property, known := schema.Properties[name]
		if !known {
			return fmt.Errorf("there is no field %s.%s", path, name)
		}
		err = cmp.Or(err, complete(path+"."+name, fields[name], property))
	}
	return err
}

// isIn reports whether a rule's fact has just this spec.
func (d Draft) isIn(fact *pb.Object) bool {
	var applied map[string]any
	return json.Unmarshal([]byte(fact.GetRule().GetSpecJson()), &applied) == nil && reflect.DeepEqual(applied, d.spec)
}

// fact returns the fact that the rule would have if it were applied at a time, over the present one if there is one.
// Nothing is carried out, so DryRun is taken for Enforce, and no action waits for another to end.
func (d Draft) fact(cluster string, present *pb.Object, at time.Time) *pb.Object {
	fact := &pb.Object{
		Cluster: cluster, Ref: &pb.Ref{ApiVersion: rules.APIVersion, Kind: d.Kind, Name: d.Name, Uid: "draft-" + d.Key()}, Created: timestamppb.New(at),
	}
	if proto.Merge(fact, present); !d.isIn(present) {
		fact.Generation, fact.OptInChanged = fact.GetGeneration()+1, timestamppb.New(at)
	}
	acted := maps.Clone(d.spec)
	if acted["mode"] == string(rules.DryRun) {
		acted["mode"] = rules.Enforce
	}
	if lift := d.job.Simulation.LiftLimits; lift != nil {
		lift(acted)
	}
	text, _ := json.Marshal(acted) // it was read from JSON
	fact.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(text), Problem: d.problem}}
	return fact
}

func (d Draft) names(ref *pb.Ref) bool {
	return rules.IsRule(ref) && ref.GetKind() == d.Kind && ref.GetName() == d.Name
}
