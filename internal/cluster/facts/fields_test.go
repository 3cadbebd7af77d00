package facts_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func read(t *testing.T, shape fieldpath.Shape, object string) (*pb.Object, *pb.Field) {
	t.Helper()
	return readAt(t, shape, ".at", object)
}

func readAt(t *testing.T, shape fieldpath.Shape, at, object string) (*pb.Object, *pb.Field) {
	t.Helper()
	path, err := fieldpath.Parse(at)
	if err != nil {
		t.Fatal(err)
	}
	field := fieldpath.NewField(shape, "v1", path, fieldpath.Only{})
	fact, err := facts.Lens{Fields: []fieldpath.Field{field}}.Fact(&unstructured.Unstructured{Object: jobtest.Decode(t, object)})
	if err != nil {
		t.Fatal(err)
	}
	return fact, fact.GetFields()[field.Key]
}

func TestSelectorsInEveryForm(t *testing.T) {
	for value, want := range map[string]string{
		"{app: web, tier: ''}": "app=web,tier=", "'tier notin (b,a), app'": "app,tier notin (a,b)",
		"{matchLabels: {app: web}, matchExpressions: [{key: tier, operator: DoesNotExist}]}": "app=web,!tier",
		"{matchLabels: null, matchExpressions: [{key: a, operator: In, values: [x]}]}":       "a in (x)",
		"null": "", "{}": "", "' '": "", "{matchLabels: {}, matchExpressions: []}": "",
	} {
		if _, field := read(t, fieldpath.Selector, "{at: "+value+"}"); field.GetSelector() != want || field.GetProblem() != "" {
			t.Errorf("%s gave %v", value, field)
		}
	}
	for _, value := range []string{
		"3", "[app]", "{app: 3}", "{app: null}", "{app: {a: b}}", "{'not a key': x}", "'app in web'", "{matchLabels: [a]}",
		"{matchLabels: {app: web}, tier: x}", "{matchExpressions: [{key: a, operator: In}]}",
		"{matchExpressions: [{key: a, operator: Exists, value: [x]}]}",
	} {
		if _, field := read(t, fieldpath.Selector, "{at: "+value+"}"); field.GetSelector() != "" || field.GetProblem() == "" {
			t.Errorf("%s gave %v", value, field)
		}
	}
}

func TestInventoryEntries(t *testing.T) {
	for entry, want := range map[string]string{
		"{apiVersion: v1, kind: Secret, name: a.b, resourceVersion: '3'}":         "v1",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, name: 'sys:a b'}": "rbac.authorization.k8s.io/v1",
		"{kind: Route, name: a}":                                       "route.openshift.io/v1",
		"{apiVersion: v1, kind: DeploymentConfig, name: a}":            "apps.openshift.io/v1",
		"{apiVersion: extensions/v1beta1, kind: Ingress, name: a}":     "networking.k8s.io/v1",
		"{kind: Secret, name: a}":                                      "has no apiVersion",
		"{apiVersion: apps, kind: Deployment, name: a}":                `has the apiVersion "apps"`,
		"{apiVersion: ../v1, kind: Secret, name: a}":                   "has the apiVersion",
		"{apiVersion: v1, kind: Secret, name: ''}":                     "has no name",
		"{apiVersion: v1, kind: Secret, name: '..'}":                   "has the name",
		`{apiVersion: v1, kind: Secret, name: "a\n"}`:                  "has the name",
		"{apiVersion: v1, kind: Secret, name: 7}":                      "has a number as its name",
		"{apiVersion: v1, kind: Secret, name: a, namespace: ../other}": "has the namespace",
		"secret/a": "is a string, not an object",
	} {
		_, field := read(t, fieldpath.Inventory, "{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, at: ["+entry+"]}")
		sample := field.GetSample()
		wrongVersion := len(sample) == 1 && sample[0].GetApiVersion() != want
		wrongProblem := len(sample) == 0 && !strings.Contains(field.GetProblem(), want)
		if wrongVersion || wrongProblem {
			t.Errorf("%s gave %v", entry, field)
		}
	}
}

func TestAFactHoldsNeitherAWholeInventoryNorOtherContent(t *testing.T) {
	entries := strings.Repeat("{apiVersion: v1, kind: Secret, name: listed}, ", 500)
	for metadata, named := range map[string]int{"{}": 0, "{deletionTimestamp: '2026-01-01T00:00:00Z'}": 5} {
		fact, _ := read(t, fieldpath.Inventory, "{metadata: "+metadata+", spec: {password: hunter2}, at: ["+entries+"]}")
		if text := fmt.Sprint(fact); strings.Count(text, "listed") != named || strings.Contains(text, "hunter2") {
			t.Errorf("got %s", text)
		}
	}
}

func TestOnlyARealListOfClustersIsKnown(t *testing.T) {
	const unknown = "unknown"
	for _, c := range []struct{ path, object, want string }{
		{".at", "[a, b]", "[a b]"},
		{".at[*]", "[]", "[]"},
		{".at[*].name", "[{name: a}]", "[a]"},
		{".at[*].in", "[{in: [a]}, {in: [b]}]", "[a b]"},
		{".at", "null", unknown},
		{".at", "a", unknown},
		{".at", "[a, 3]", unknown},
		{".at", "[a, '']", unknown},
		{".at", "{}", unknown},
		{".at[*]", "{}", unknown},
		{".at[*].in[*]", "[{name: x}]", unknown},
		{".at[0]", "[]", unknown},
		{`.at[?(@.name=="x")].in`, "[{name: y, in: [a]}]", unknown},
		{`.at[?(@.name=="x")].in`, "[{name: x, in: 'a,b'}]", unknown},
	} {
		_, field := readAt(t, fieldpath.Strings, c.path, "{at: "+c.object+"}")
		got := fmt.Sprint(field.GetItems())
		if field.GetMissing() || field.GetProblem() != "" {
			got = unknown
		}
		if got != c.want {
			t.Errorf("%+v: got %v", c, field)
		}
	}
}

func TestAStampIsTheAnnotationOrElseTheLabel(t *testing.T) {
	for metadata, want := range map[string]string{
		"annotations: {id: a}, labels: {id: b}":               "a",
		"labels: {id: b}":                                     "b",
		"annotations: {id: ''}, labels: {id: b}":              "",
		`annotations: {id: "\ufeffa\r\n"}`:                    "a",
		"annotations: {id: " + strings.Repeat("a", 257) + "}": "",
		"":                            "",
		`annotations: {id: "a\n# b"}`: "",
	} {
		if _, field := readAt(t, fieldpath.Stamp, ".metadata.annotations.id", "{metadata: {"+metadata+"}}"); field.GetText() != want {
			t.Errorf("%s gave %v", metadata, field)
		}
	}
}

func TestEachEntryOfALongInventoryCountsInAnApproval(t *testing.T) {
	rest := strings.Repeat("{apiVersion: v1, kind: Secret, name: listed}, ", 20)
	inventory := func(first string) *pb.Field {
		_, field := read(t, fieldpath.Inventory, "{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, at: ["+first+rest+"]}")
		return field
	}
	shown := inventory("{apiVersion: v1, kind: Secret, name: shown}, ")
	for first, want := range map[string]bool{
		"{apiVersion: v1, kind: Secret, name: shown}, ": true,
		"": true,
		"{apiVersion: v1, kind: Secret, name: unseen}, ":                      false,
		"{apiVersion: v1, kind: Secret, name: shown, namespace: elsewhere}, ": false,
	} {
		if got := policy.CoversInventory(shown, inventory(first)); got != want {
			t.Errorf("with %q first, covered is %t", first, got)
		}
	}
}
