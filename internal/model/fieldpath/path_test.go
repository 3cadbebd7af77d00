package fieldpath_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
)

func TestFind(t *testing.T) {
	object := jobtest.Decode(t, `{a: {b: 1, c.d/e: 2, none: null, text: x},
		list: [{k: own, v: 1}, {k: other, v: 2}], ragged: [{v: 1}, {}, 3],
		groups: [{items: [1, 2]}, {}, {items: [3]}], byName: {z: {v: 2}, m: {v: 1}}}`)
	for text, want := range map[string]string{
		".a.b": "[1]", "a.b": "[1]", "$.a.b": "[1]", " {.a.b}\n": "[1]", "['a'][\"b\"]": "[1]",
		`.a.c\.d/e`: "[2]", ".a['c.d/e']": "[2]",
		".list[*].v": "[1 2]", ".list[1].v": "[2]", ".list[2].v": "[]", ".byName.*.v": "[1 2]",
		`.list[?(@.k=="own")].v`: "[1]", ".list[?( @.k != 'own' )].v": "[2]", `.list[?(@.v=="2")].k`: "[other]",
		".missing.b[*].c": "[]", ".a.none[*]": "[]", ".groups[*].items[*]": "[1 2 3]",
		".ragged[*].v":          "[1] .ragged[*].v is missing in item 2",
		`.ragged[?(@.v=="1")]`:  "[map[v:1]] an item of",
		".a.text[*]":            "[] .a.text is a string, not a list",
		".a.text.b":             "[] .a.text is a string, not an object",
		".list.v":               "[] .list is a list, not an object",
		"":                      "the path is empty",
		"{}":                    "the path is empty",
		".":                     "cannot read",
		"..v":                   "cannot read",
		".list[":                `cannot read "["`,
		".list[0:1]":            "cannot read",
		".a b":                  "cannot read",
		"{.a}{.list}":           "cannot read",
		".list[?(@.v>1)]":       "cannot read",
		".list[99999999999999]": "cannot read",
	} {
		path, err := fieldpath.Parse(text)
		got := fmt.Sprint(err)
		if err == nil {
			found, err := path.Find(object)
			got = strings.TrimSuffix(fmt.Sprint(found, " ", err), " <nil>")
		}
		if got != want && (strings.HasSuffix(want, "]") || !strings.HasPrefix(got, want)) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestSchemaCheck(t *testing.T) {
	var named map[string]*spec.Schema
	text, _ := json.Marshal(jobtest.Decode(t, `{
		Root: {type: object, properties: {
			spec: {allOf: [{$ref: '#/components/schemas/Spec'}]},
			free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {size: {type: integer}}},
			byName: {type: object, additionalProperties: {$ref: '#/components/schemas/Spec'}}}},
		Spec: {type: object, properties: {text: {type: string}, names: {type: array, items: {type: string}},
			refs: {type: array, items: {type: object, properties: {ref: {type: object}}}}}}}`))
	if err := json.Unmarshal(text, &named); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		shape      fieldpath.Shape
		path, want string
	}{
		{fieldpath.Selector, ".spec.text", ""},
		{fieldpath.Selector, ".free.any.thing", ""},
		{fieldpath.Selector, ".byName.x.text", ""},
		{fieldpath.Inventory, ".spec.refs", "has ref, and so is no inventory"},
		{fieldpath.Selector, ".spec", "is no selector"},
		{fieldpath.Inventory, ".spec.refs[*].ref", ""},
		{fieldpath.Inventory, ".byName.*.refs[0].ref", ""},
		{fieldpath.Selector, ".spec.txt", "has no .spec.txt; .spec has names, refs, text"},
		{fieldpath.Selector, ".byName.x.txt", "has no .byName.x.txt"},
		{fieldpath.Selector, ".free.size", "is no selector"},
		{fieldpath.Selector, ".spec.names", "is no selector"},
		{fieldpath.Inventory, ".spec.names", "is no inventory"},
		{fieldpath.Inventory, ".spec.refs.ref", `has no field "ref"`},
		{fieldpath.Inventory, ".spec.text[*]", "not a list"},
	} {
		path, err := fieldpath.Parse(c.path)
		if err == nil {
			err = fieldpath.Schema{Root: named["Root"], Named: named}.Check(fieldpath.NewField(c.shape, "v1", path, fieldpath.Only{}))
		}
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
