package view_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var (
	homes  = []string{"", "a", "ab", "b"}
	scopes = []string{
		`{}`, `{"namespaces": ["*"]}`, `{"namespaces": ["a"]}`, `{"namespaces": ["b", "a", "b", "absent"]}`,
		`{"namespaces": ["a*"]}`, `{"namespaces": ["b", "?b"]}`, `{"namespaces": ["!unreadable"]}`,
		`{"namespaceSelector": {"matchLabels": {"tier": "dev"}}}`,
		`{"namespaces": ["a", "b"], "namespaceSelector": {"matchLabels": {"tier": "prod"}}}`,
		`{"namespaceSelector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["dev"]}]}}`,
	}
)

// drawChange returns the next fact of a rule or a namespace. Two of either can have one name for a while.
func drawChange(t *rapid.T) *pb.Object {
	name := rapid.SampledFrom(homes[1:]).Draw(t, "name")
	fact := &pb.Object{Cluster: "c", Ref: &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: name}}
	if rapid.Bool().Draw(t, "is a rule") {
		fact.Ref.ApiVersion, fact.Ref.Kind = rules.APIVersion, refresh.RuleKind
		fact.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: rapid.SampledFrom(scopes).Draw(t, "scope")}}
	} else {
		fact.Labels = map[string]string{"tier": rapid.SampledFrom([]string{"dev", "prod"}).Draw(t, "tier")}
	}
	fact.Ref.Uid = fmt.Sprint(fact.GetRef().GetKind(), name, rapid.IntRange(1, 2).Draw(t, "uid"))
	return fact
}

func covers(cluster *view.Cluster, rule *rules.Common, home string) bool {
	namespace := cluster.Namespace(home)
	return (namespace != nil || home == "") && rule.Covers(namespace)
}

func TestTheIndexOfCoverageAgreesWithAskingEveryRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := jobs.All.NewView()
		cluster := v.Cluster("c")
		for range 40 {
			fact := drawChange(t)
			if rapid.IntRange(0, 3).Draw(t, "stays") > 0 {
				v.Apply(fact)
			} else {
				v.Apply(&pb.Removed{Cluster: "c", Record: &pb.Removed_Object{Object: fact.GetRef()}})
			}
			expectCoverage(t, cluster)
		}
	})
}

func expectCoverage(t *rapid.T, cluster *view.Cluster) {
	// Only some are asked about, since the index holds just those.
	for _, home := range rapid.SliceOfN(rapid.SampledFrom(homes), 0, 4).Draw(t, "asked") {
		misses := func(rule *rules.Common) bool { return !covers(cluster, rule, home) }
		want := slices.DeleteFunc(slices.Clone(cluster.Rules.All()), misses)
		if got := cluster.Covering(home); !slices.Equal(got, want) {
			t.Fatalf("%q is covered by %d rules, which are not the %d that say so", home, len(got), len(want))
		}
	}
	for _, rule := range cluster.Rules.All() {
		want := slices.DeleteFunc(slices.Clone(homes), func(home string) bool { return !covers(cluster, rule, home) })
		if got := slices.Sorted(cluster.CoveredBy(rule)); !slices.Equal(got, want) {
			t.Fatalf("%s covers %q, want %q", rule.Key, got, want)
		}
	}
}
