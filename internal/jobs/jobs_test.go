package jobs_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/job"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func ruleFact(kind string) *pb.Object {
	return &pb.Object{
		Ref:    &pb.Ref{ApiVersion: rules.APIVersion, Kind: kind, Name: "some", Uid: "some"},
		Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: "{}"}},
	}
}

func TestEveryRowOfTheTableIsComplete(t *testing.T) {
	if err := jobs.All.Check(); err != nil {
		t.Error(err)
	}
}

func TestTheKindsOfRuleAreThoseOfTheCRDs(t *testing.T) {
	schemas, err := deploy.Schemas()
	if err != nil {
		t.Fatal(err)
	}
	inTable, inCRDs := slices.Sorted(slices.Values(jobs.RuleKinds.Names())), slices.Sorted(maps.Keys(schemas))
	if !slices.Equal(inTable, inCRDs) {
		t.Errorf("the table has %v and the CRDs %v; add the job's row, or run `make generate`", inTable, inCRDs)
	}
}

func TestARuleWithABrakeCanBeAskedByTheDeleter(t *testing.T) {
	for _, kind := range jobs.RuleKinds {
		rule := kind.Compile(ruleFact(kind.Name))
		if _, isDeletionRule := rule.(deletion.Rule); isDeletionRule != rule.Base().HasBrake() {
			t.Errorf("a %s has to embed rules.Deleting and implement deletion.Rule, or do neither", kind.Name)
		}
		if rule.Base().HasBrake() && !kind.Deletes {
			t.Errorf("a %s has a brake, so its kind needs the trait Deletes", kind.Name)
		}
	}
}

func TestARuleThatDeletesObeysItsSelectorAndItsKinds(t *testing.T) {
	schemas, err := deploy.Schemas()
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range jobs.RuleKinds {
		fields := schemas[kind.Name].Properties["spec"].Properties
		_, hasSelector := fields["selector"]
		_, hasKinds := fields["kinds"]
		if !hasSelector || !hasKinds || !kind.Compile(ruleFact(kind.Name)).Base().HasBrake() {
			continue
		}
		fact := ruleFact(kind.Name)
		fact.GetRule().SpecJson = `{"selector": {"matchLabels": {"a": "b"}}, "kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}]}`
		rule := kind.Compile(fact).Base()
		configMap := &pb.Ref{ApiVersion: "v1", Kind: "ConfigMap"}
		if !rule.Selects(&pb.Object{Ref: configMap, Labels: map[string]string{"a": "b"}}) {
			t.Errorf("the compiler of a %s has to set Targets from spec.kinds", kind.Name)
		}
		if rule.Selects(&pb.Object{Ref: configMap}) {
			t.Errorf("the compiler of a %s has to set Labels from spec.selector", kind.Name)
		}
	}
}

func TestTheCheckOfTheTableNamesWhatARowLacks(t *testing.T) {
	for lack, damage := range map[string]func(*job.Definition){
		"a Name of its own":      func(d *job.Definition) { d.Name = "" },
		"a Policy":               func(d *job.Definition) { d.Policy = nil },
		"a RuleKind,":            func(d *job.Definition) { d.RuleKind = nil },
		"ends in Rule":           func(d *job.Definition) { d.RuleKind = &rules.Kind{Name: "Expiry"} },
		"Explanation.PassedOver": func(d *job.Definition) { d.Explanation.PassedOver = nil },
		"Explanation.Outlook":    func(d *job.Definition) { d.AboutWorkloads = true },
		"Simulation.Intended":    func(d *job.Definition) { d.Simulation.Intended = nil },
		"Simulation.Effect":      func(d *job.Definition) { d.Simulation.Effect = nil },
		"Diagnosis.Rights":       func(d *job.Definition) { d.Diagnosis.Rights = nil },
		"for the action paint":   func(d *job.Definition) { d.Work.Actions = []string{"paint"} },
	} {
		row := expiry.Job()
		damage(row)
		if err := (job.Table{row}).Check(); err == nil || !strings.Contains(err.Error(), lack) {
			t.Errorf("without %s: %v", lack, err)
		}
	}
	if err := (job.Table{expiry.Job(), expiry.Job()}).Check(); err == nil {
		t.Error("a job may be in the table twice")
	}
}

func TestWhatIsNotInTheTableIsAnError(t *testing.T) {
	if _, err := jobs.All.Named("paint"); !errors.Is(err, job.ErrUnknown) {
		t.Errorf("an unknown job: %v", err)
	}
	if _, err := jobs.All.ForRule("PaintRule"); !errors.Is(err, job.ErrUnknown) {
		t.Errorf("an unknown kind of rule: %v", err)
	}
	set := jobs.All.NewRuleSet()
	set.Put(ruleFact("PaintRule"))
	if all := set.All(); len(all) != 1 || !all[0].Suspend || !strings.Contains(all[0].Problem, "upgrade Sexton") {
		t.Errorf("a rule of an unknown kind: %+v", all)
	}
}

func TestNoJobSimulatesAnActionThatIsNotItsOwn(t *testing.T) {
	for _, definition := range jobs.All {
		if len(definition.Work.Actions) == 0 {
			continue
		}
		decided := &pb.Case{Progress: &pb.Case_Refresh{Refresh: &pb.Refresh{}}}
		if _, err := definition.Simulation.Effect(decided, &pb.Command{Action: "paint"}); err == nil {
			t.Errorf("%s simulates an unknown action", definition.Name)
		}
		for _, action := range definition.Work.Actions {
			effect, err := definition.Simulation.Effect(decided, &pb.Command{Action: action})
			if err != nil || (effect.Case == nil) == (effect.Edit == nil) {
				t.Errorf("%s simulates %s as %+v: %v", definition.Name, action, effect, err)
			}
		}
	}
}

func TestTheDeleterReadsTheFieldsThatTheWatcherReadsFromATarget(t *testing.T) {
	fact := ruleFact(reap.RuleKind)
	fact.GetRule().SpecJson = `{"mode": "Enforce", "namespaces": ["a"], "selector": {"matchLabels": {"a": "b"}},
		"kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}],
		"instance": {"key": "id", "current": {"configMapKeyRef": {"namespace": "a", "name": "current", "key": "id"}}}}`
	rule := reap.Compile(fact)
	fields := rule.FieldsOf(&pb.Ref{ApiVersion: "v1", Kind: "ConfigMap"})
	if len(fields) != 1 || fields[0].Key != rule.Stamp.Key {
		t.Errorf("from a target it reads %v; the rule's problem is %q", fields, rule.Problem)
	}
}
