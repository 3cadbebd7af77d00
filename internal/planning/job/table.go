package job

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/view"
)

// ErrUnknown is the error for a job or a kind of rule that is not in the table, such as one of a later release.
var ErrUnknown = errors.New("this release does not know it; upgrade Sexton")

// Table lists jobs in the order in which they decide and are shown.
type Table []*Definition

// Named returns the job that has a name.
func (t Table) Named(name string) (*Definition, error) {
	for _, job := range t {
		if job.Name == name {
			return job, nil
		}
	}
	return nil, fmt.Errorf("the job %q: %w", name, ErrUnknown)
}

// ForRule returns the job that has a kind of rule.
func (t Table) ForRule(kind string) (*Definition, error) {
	for _, job := range t {
		if job.RuleKind != nil && job.RuleKind.Name == kind {
			return job, nil
		}
	}
	return nil, fmt.Errorf("the kind of rule %q: %w", kind, ErrUnknown)
}

// RuleKinds returns the jobs' kinds of rule.
func (t Table) RuleKinds() rules.Kinds {
	var kinds rules.Kinds
	for _, job := range t {
		if job.RuleKind != nil {
			kinds = append(kinds, job.RuleKind)
		}
	}
	return kinds
}

// AboutWorkloads returns the jobs whose cases are about workloads.
func (t Table) AboutWorkloads() Table {
	return slices.DeleteFunc(slices.Clone(t), func(job *Definition) bool { return !job.AboutWorkloads })
}

// NewRuleSet returns an empty set for the jobs' rules.
func (t Table) NewRuleSet() *rules.Set { return rules.NewSet(t.RuleKinds()) }

// NewView returns an empty view that compiles the jobs' rules and indexes their cases.
func (t Table) NewView() *view.View {
	schema := view.Schema{RuleKinds: t.RuleKinds()}
	for _, job := range t.AboutWorkloads() {
		schema.WorkloadJobs = append(schema.WorkloadJobs, job.Name)
	}
	return view.New(schema)
}

// Check says what each row lacks, or has that another row has too.
func (t Table) Check() error {
	var problems []error
	for _, job := range t {
		for _, lack := range slices.Concat(t.clashes(job), job.lacks()) {
			problems = append(problems, fmt.Errorf("the job %q needs %s", job.Name, lack))
		}
	}
	return errors.Join(problems...)
}

func (t Table) clashes(job *Definition) (lacks []string) {
	if first, _ := t.Named(job.Name); first != job || job.Name == "" {
		lacks = append(lacks, "a Name of its own")
	}
	if job.RuleKind == nil {
		return lacks
	}
	if first, _ := t.ForRule(job.RuleKind.Name); first != job || !rules.IsKind(job.RuleKind.Name) {
		lacks = append(lacks, "a RuleKind of its own, whose name ends in Rule")
	}
	return lacks
}

func (d *Definition) lacks() (lacks []string) {
	hasRules, hasActions := d.RuleKind != nil, len(d.Work.Actions) > 0
	for _, part := range []struct {
		name              string
		required, present bool
	}{
		{"a Policy", true, d.Policy != nil},
		{"a RuleKind, which its commands are checked against", hasActions, hasRules},
		{"RuleKind.Compiler", hasRules, hasRules && d.RuleKind.Compiler != nil},
		{"Explanation.PassedOver", hasRules && !d.AboutWorkloads, d.Explanation.PassedOver != nil},
		{"Explanation.Outlook", d.AboutWorkloads, d.Explanation.Outlook != nil},
		{"Simulation.Intended", hasActions, d.Simulation.Intended != nil},
		{"Simulation.Effect", hasActions, d.Simulation.Effect != nil},
		{"Diagnosis.Rights", hasActions, d.Diagnosis.Rights != nil},
		{"Work.PodControllers", d.AboutWorkloads, d.Work.PodControllers != nil},
	} {
		if part.required && !part.present {
			lacks = append(lacks, part.name)
		}
	}
	for _, action := range d.Work.Actions {
		if services.WorkerFor(action) == "" {
			lacks = append(lacks, "a worker in the table of services for the action "+action)
		}
	}
	return lacks
}
