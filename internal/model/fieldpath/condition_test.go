package fieldpath_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/expression"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
)

func TestAnExpressionCannotAskForWhatItDoesNotSeeOfASecret(t *testing.T) {
	const lastApplied = "'kubectl.kubernetes.io/last-applied-configuration'"
	for text, want := range map[string]string{
		"!has(object.data)":                                     "at 1:5",
		"!object.?data.hasValue()":                              "undefined field 'data'",
		"!('data' in object)":                                   "at 1:10",
		"!has(dyn(object).data)":                                "at 1:10: object must be followed by a field",
		"!has(dyn(.object).data)":                               "must be followed by a field",
		"!('data' in dyn(object))":                              "must be followed by a field",
		"!dyn(object).?data.hasValue()":                         "must be followed by a field",
		"!dyn(object)[?'da' + 'ta'].hasValue()":                 "must be followed by a field",
		"size(dyn(object)) == 4":                                "must be followed by a field",
		"dyn(object).all(key, key != 'data')":                   "must be followed by a field",
		"[dyn(object)].exists(o, !has(o.data))":                 "must be followed by a field",
		"[1].exists(object, !has(dyn(.object).data))":           "must be followed by a field",
		"!has(dyn({'o': object}).o.data)":                       "must be followed by a field",
		"!has(dyn(optional.of(object).value()).data)":           "must be followed by a field",
		"!(" + lastApplied + " in object.metadata.annotations)": "at 1:3: " + lastApplied[1:len(lastApplied)-1] + " is hidden",

		"object.type == 'Opaque' && has(object.metadata.labels)":         "",
		"object.?metadata.?labels[?'data'].orValue('') == object.kind":   "",
		"!has(dyn(object.metadata).ownerReferences) && has(object.type)": "",
	} {
		compiled, err := expression.Compile("spec.when", text, expression.Boolean)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		asWhen, asSince := fieldpath.NewCondition("v1", compiled, nil), fieldpath.NewCondition("v1", nil, compiled)
		for _, condition := range []fieldpath.Field{asWhen, asSince} {
			err := fieldpath.CheckForSecrets(condition)
			if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", text, err, want)
			}
		}
	}
}
