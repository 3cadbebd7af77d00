package expression_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/model/expression"
)

func compile(t *testing.T, text string, result expression.Result) *expression.Expression {
	t.Helper()
	compiled, err := expression.Compile("spec.when", text, result)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return compiled
}

// expectError demands an error that contains want, or none if want is "".
func expectError(t *testing.T, text string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", text, err, want)
	}
}

func TestAMistakeIsRefusedWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"object.a ==":      "at 1:12: Syntax error",
		"true &&\n  obj.a": "at 2:3: undeclared reference to 'obj'",
		"now - timestamp(object.a) > duration('1h')": "has no clock",
		"size(object.a)":                  "must give a boolean, and gives the type int",
		"'true'":                          "must give a boolean",
		"object.a.matches('(')":           "at 1:18",
		"duration('7d') > duration('1h')": "at 1:10",
		"object.a.all(a, a.b.all(b, b.c.all(c, c == 1)))":              "costs too much",
		"lists.range(1000).all(a, lists.range(1000).all(b, a > b))":    "costs too much",
		strings.Repeat("(", 1000) + "true" + strings.Repeat(")", 1000): "recursion",

		"object.a.exists(a, a.b.exists(b, b.name.matches('^X_.*')))":   "",
		"quantity(object.a).isLessThan(quantity('1Gi'))":               "",
		"semver(object.a).isLessThan(semver('1.0.0'))":                 "",
		"object.?a[?'b/c'].orValue('') == '' // a comment\r\n && true": "",
	} {
		_, err := expression.Compile("spec.when", text, expression.Boolean)
		expectError(t, text, err, want)
	}
}

func TestAnExpressionSeesTheSameOfATypedObjectAsOfItsJSON(t *testing.T) {
	started := metav1.NewTime(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Labels: map[string]string{"app.io/name": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}, Priority: new(int32(0))},
		Status:     corev1.PodStatus{Phase: corev1.PodFailed, StartTime: &started},
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range []runtime.Object{pod, &unstructured.Unstructured{Object: content}} {
		for text, want := range map[string]bool{
			"object.status.phase in ['Failed', 'Succeeded']":          true,
			"object.metadata.namespace == 'a'":                        true,
			"object.metadata.labels['app.io/name'] == 'web'":          true,
			"object.spec.priority == 0":                               true,
			"object.spec.containers.all(c, c.name == 'app')":          true,
			"object.status.startTime == '2026-01-02T03:04:05Z'":       true,
			"has(object.metadata.annotations)":                        false,
			"has(object.spec.hostNetwork)":                            false,
			"object.metadata.?ownerReferences.orValue([]).size() > 0": false,
		} {
			if got, err := compile(t, text, expression.Boolean).Holds(object); got != want || err != nil {
				t.Errorf("%s of a %T: %t, %v", text, object, got, err)
			}
		}
		for _, text := range []string{"object.status.startTime", "timestamp(object.status.startTime)"} {
			if got, err := compile(t, text, expression.Time).Time(object); !got.Equal(started.Time) || err != nil {
				t.Errorf("%s of a %T: %v, %v", text, object, got, err)
			}
		}
	}
}

func TestAFailureSaysWhereAndNeverQuotesTheObject(t *testing.T) {
	long := make([]any, 2000)
	object := &unstructured.Unstructured{Object: map[string]any{
		"text": "hunter2(", "map": map[string]any{}, "long": long, "number": int64(7777),
	}}
	for text, want := range map[string]string{
		"true && object.map.absent":                      `at 1:19: the object has no "absent" there`,
		"object.map[object.text]":                        "the object has no such key",
		"object.text":                                    "gives a value of the type string, which is not a boolean",
		"object.text > 1":                                "not of the type that is needed",
		"object.long[object.number]":                     "index out of bounds",
		"int(object.text) > 1":                           "not of the form that is needed",
		"timestamp(object.text) > timestamp(0)":          "not of the form that is needed",
		"quantity(object.text).isInteger()":              "not of the form that is needed",
		"url(object.text).getHost() == ''":               "not of the form that is needed",
		"'a'.matches(object.text)":                       "not of the form that is needed",
		"object.long.all(a, object.long.all(b, a == b))": "costs more than the limit",
	} {
		_, err := compile(t, text, expression.Boolean).Holds(object)
		expectError(t, text, err, want)
		if err != nil && (strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "7777")) {
			t.Errorf("%s: %v", text, err)
		}
	}
	for text, want := range map[string]string{
		"object.text":            "gives a string that is no time in RFC 3339",
		"object.number":          "gives a value of the type int, which is not a time",
		"'0001-01-01T00:00:00Z'": "stands for none",
		"timestamp(0)":           "stands for none",
	} {
		_, err := compile(t, text, expression.Time).Time(object)
		expectError(t, text, err, want)
	}
}

func TestAnExpressionIsCheckedAgainstTheSchemaAsFarAsThatGoes(t *testing.T) {
	var root spec.Schema
	if err := yaml.Unmarshal([]byte(`
type: object
properties:
  at: {type: string, format: date-time}
  count: {type: integer}
  ratio: {type: number}
  port: {x-kubernetes-int-or-string: true}
  namespace: {type: string}
  labels: {type: object, additionalProperties: {type: string}}
  items: {type: array, items: {type: object, properties: {ready: {type: boolean}}}}
  free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: string}}}
  dashed: {type: object, properties: {a-b: {type: string}}}
  self: {$ref: self}
`), &root); err != nil {
		t.Fatal(err)
	}
	resolve := func(schema *spec.Schema) *spec.Schema {
		if schema != nil && schema.Ref.String() != "" {
			return &root
		}
		return schema
	}
	for text, want := range map[string]string{
		"object.cont > 1":                     "spec.when: at 1:7: undefined field 'cont'",
		"!has(object.cont)":                   "undefined field 'cont'",
		"!object.?cont.hasValue()":            "undefined field 'cont'",
		"object.count == '1'":                 "no matching overload",
		"object.items.all(i, i.redy)":         "undefined field 'redy'",
		"object.labels.a":                     "must give a boolean",
		"object.at < timestamp(0)":            "no matching overload",
		"timestamp(object.at) < timestamp(0)": "",
		"object.ratio == 1 && object.port == 'http' && object.namespace == 'a'":             "",
		"object.items.all(i, i.ready) && 'a' in object.labels":                              "",
		"object.free.anything && object.dashed['a-b'] == '' && object.self.self.count == 1": "",
	} {
		expectError(t, text, compile(t, text, expression.Boolean).Check(&root, resolve), want)
	}
}
