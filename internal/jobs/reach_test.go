package jobs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const reapsStale = `kinds: [{apiVersion: v1, kind: Service}], grace: 0s, brake: {deletes: 1000}, instance: {key: id, current: {value: new}}`

var (
	reachHomes  = []string{"x", "xy", "z"}
	reachLabels = []string{"one", "two"}
	reachScopes = []string{
		"namespaces: [x]", "namespaces: [x, z]", "namespaces: ['x*']", "namespaces: ['*']",
		"namespaces: ['*'], namespaceSelector: {matchLabels: {tier: one}}",
		"namespaces: [xy, z], namespaceSelector: {matchLabels: {tier: two}}",
	}
)

// reaping has reap rules, namespaces and stale Services that come, change and go. Each map is by name.
type reaping struct {
	*jobtest.Cluster
	rules, namespaces, services map[string]*pb.Object
	stampKey                    string
}

// change creates, keeps or removes the object with a name, and returns it unless it is removed.
func (r *reaping) change(t *rapid.T, among map[string]*pb.Object, fresh *pb.Object) *pb.Object {
	name := fresh.GetRef().GetName()
	if among[name] == nil {
		among[name] = fresh
	} else if rapid.IntRange(0, 3).Draw(t, "stays") == 0 {
		r.Remove(among[name])
		delete(among, name)
	}
	return among[name]
}

func (r *reaping) play(t *rapid.T) {
	home, label := rapid.SampledFrom(reachHomes).Draw(t, "home"), rapid.SampledFrom(reachLabels).Draw(t, "label")
	switch rapid.SampledFrom([]string{"rule", "namespace", "service"}).Draw(t, "what") {
	case "rule":
		if rule := r.change(t, r.rules, r.Object(rules.APIVersion, reap.RuleKind, "", home)); rule != nil {
			scope := rapid.SampledFrom(reachScopes).Draw(t, "scope")
			// Edit would also publish the cluster's state, which has everything decided again and so hides what the rule misses.
			rule.Generation++
			rule.Detail = specOf(t, fmt.Sprintf("{%s, selector: {matchLabels: {app: %s}}, %s}", scope, label, reapsStale))
			r.Put(rule)
		}
	case "namespace":
		if namespace := r.change(t, r.namespaces, r.Object("v1", kinds.Namespace, "", home)); namespace != nil {
			namespace.Labels = map[string]string{"tier": label}
			r.Put(namespace)
		}
	default:
		if service := r.change(t, r.services, r.Object("v1", "Service", home, home)); service != nil {
			service.Labels, service.Fields = map[string]string{"app": label}, map[string]*pb.Field{r.stampKey: {Text: "old"}}
			r.Put(service)
		}
	}
}

func specOf(t jobtest.T, spec string) *pb.Object_Rule {
	text, err := json.Marshal(jobtest.Decode(t, spec))
	if err != nil {
		t.Fatalf("%s: %v", spec, err)
	}
	return &pb.Object_Rule{Rule: &pb.Rule{SpecJson: string(text)}}
}

// wanted asks every rule about every Service.
func (r *reaping) wanted() (pairs []string) {
	for ruleName, rule := range r.rules {
		for name, service := range r.services {
			if namespace := r.namespaces[name]; namespace != nil && reap.Compile(rule).AppliesTo(service, namespace) {
				pairs = append(pairs, name+" under "+ruleName)
			}
		}
	}
	return slices.Sorted(slices.Values(pairs))
}

// issued is wanted as the planner has it. It leaves out the cases that are kept as they are: while the view lacks an object's
// namespace, and while the delete of an object that has gone has yet to report.
func (r *reaping) issued() (pairs []string) {
	for _, command := range r.Commands() {
		target := command.GetTarget()
		if r.namespaces[target.GetNamespace()] != nil && r.services[target.GetName()].GetRef().GetUid() == target.GetUid() {
			pairs = append(pairs, target.GetName()+" under "+command.GetRules()[0].GetName())
		}
	}
	return slices.Sorted(slices.Values(pairs))
}

func TestTheDeletesAreThoseThatAskingEveryRuleAboutEveryObjectGives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &reaping{Cluster: jobtest.New(t), rules: map[string]*pb.Object{}}
		r.namespaces, r.services = map[string]*pb.Object{}, map[string]*pb.Object{}
		// This rule has the watcher follow what the others need.
		first := r.Rule(reap.RuleKind, "first", "{namespaces: [a], selector: {matchLabels: {app: none}}, "+reapsStale+"}")
		r.stampKey = reap.Compile(first).Stamp.Key
		for range 20 {
			for range rapid.IntRange(1, 3).Draw(t, "changes") {
				r.play(t)
			}
			r.Now = r.Now.Add(time.Second)
			if got := r.issued(); !slices.Equal(got, r.wanted()) {
				t.Fatalf("the deletes are %q, want %q", got, r.wanted())
			}
		}
	})
}

// spy is a job's policy that decides nothing, and notes which cases it is asked about.
type spy struct {
	policy.Policy
	asked map[string]bool
}

func (s spy) Decide(_ *view.Cluster, id string, _ time.Time) policy.Decision {
	s.asked[id] = true
	return policy.Decision{}
}

type perRuleSpy struct {
	spy
	policy.PerRule
}

// newSpy returns a function that gives a record to the job of a kind of rule, and returns the cases that this has it decide.
// The view has the namespaces x, y and z, each with an object of that name.
func newSpy(ruleKind, apiVersion, kind string, fields map[string]*pb.Field) func(proto.Message) string {
	hasKind := func(j *job.Definition) bool { return j.RuleKind != nil && j.RuleKind.Name == ruleKind }
	watched := *jobs.All[slices.IndexFunc(jobs.All, hasKind)]
	s := spy{watched.Policy, map[string]bool{}}
	if perRule, is := watched.Policy.(policy.PerRule); is {
		watched.Policy = perRuleSpy{s, perRule}
	} else {
		watched.Policy = s
	}
	a := agenda.New(job.Table{&watched}, false)
	for _, name := range []string{"x", "y", "z"} {
		a.Load(namespaceFact(name, "none"))
		a.Load(&pb.Object{
			Cluster: "c", Ref: &pb.Ref{ApiVersion: apiVersion, Kind: kind, Namespace: name, Name: name, Uid: name},
			Labels: map[string]string{"app": "one"}, Fields: fields,
		})
	}
	return func(record proto.Message) string {
		clear(s.asked)
		a.Apply(record)
		a.Decide(a.View.Cluster("c"), time.Unix(0, 0))
		// A reap rule's lineage is a case about the rule itself.
		maps.DeleteFunc(s.asked, func(id string, _ bool) bool { return strings.HasPrefix(id, "rule-") })
		return strings.Join(slices.Sorted(maps.Keys(s.asked)), " ")
	}
}

func namespaceFact(name, tier string) *pb.Object {
	ref := &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: name, Uid: "namespace-" + name}
	return &pb.Object{Cluster: "c", Ref: ref, Labels: map[string]string{"tier": tier}}
}

func namedRule(t *testing.T, kind, name, spec string) *pb.Object {
	t.Helper()
	ref := &pb.Ref{ApiVersion: rules.APIVersion, Kind: kind, Name: name, Uid: "rule-" + name}
	return &pb.Object{Cluster: "c", Ref: ref, Detail: specOf(t, "{"+spec+"}")}
}

func removalOf(fact *pb.Object) *pb.Removed {
	return &pb.Removed{Cluster: "c", Record: &pb.Removed_Object{Object: fact.GetRef()}}
}

type reachStep struct {
	name   string
	record proto.Message
	want   string
}

func expectReach(t *testing.T, apply func(proto.Message) string, steps []reachStep) {
	t.Helper()
	for _, step := range steps {
		if got := apply(step.record); got != step.want {
			t.Errorf("%s has %q decided, want %q", step.name, got, step.want)
		}
	}
}

func TestAChangeOfAReapRuleHasNoCaseOfAnotherRuleDecided(t *testing.T) {
	rule := func(name, scope string) *pb.Object {
		return namedRule(t, reap.RuleKind, name, scope+", selector: {matchLabels: {app: one}}, "+reapsStale)
	}
	stale := map[string]*pb.Field{reap.Compile(rule("r", "namespaces: [x]")).Stamp.Key: {Text: "old"}}
	expectReach(t, newSpy(reap.RuleKind, "v1", "Service", stale), []reachStep{
		{"the other rule", rule("other", "namespaces: [x, z]"), "x/other z/other"},
		{"a new rule", rule("r", "namespaces: [x]"), "x/r"},
		{"a wider scope", rule("r", "namespaces: [x, 'y']"), "x/r y/r"},
		{"a scope that covers nothing", rule("r", "namespaces: ['*'], namespaceSelector: {matchLabels: {tier: one}}"), ""},
		{"a namespace that enters it", namespaceFact("y", "one"), "y/r"},
		{"a namespace that leaves it", namespaceFact("y", "two"), "y/r"},
		{"a namespace that stays outside", namespaceFact("y", "none"), ""},
		{"a removal that leaves no case", removalOf(rule("r", "namespaces: [x]")), ""},
	})
}

func TestAChangeOfARefreshRuleReachesJustTheNamespacesThatItCoversOrCovered(t *testing.T) {
	rule := func(name, scope string) *pb.Object { return namedRule(t, refresh.RuleKind, name, scope) }
	expectReach(t, newSpy(refresh.RuleKind, "apps/v1", "Deployment", nil), []reachStep{
		{"the other rule", rule("other", "namespaces: [z]"), "z"},
		{"a new rule", rule("r", "namespaces: [x]"), "x"},
		{"a wider scope", rule("r", "namespaces: [x, 'y']"), "x y"},
		{"a narrower scope", rule("r", "namespaces: ['y']"), "x y"},
		{"a scope that covers nothing", rule("r", "namespaceSelector: {matchLabels: {tier: one}}"), "y"},
		{"a namespace that enters it", namespaceFact("x", "one"), "x"},
		{"a removal", removalOf(rule("r", "")), "x"},
		{"a rule for all namespaces", rule("all", ""), "x y z"},
		{"its narrowing", rule("all", "namespaces: [x]"), "x y z"},
	})
}
