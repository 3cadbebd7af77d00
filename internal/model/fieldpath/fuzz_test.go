package fieldpath_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
)

// A path's text names its field in facts, so reading that text must give the same path.
func FuzzParse(f *testing.F) {
	for _, path := range []string{".a[*].b", "{$.a['b.c']}", `a\.b.*`, `.a[?(@.b!="c")][0]`, "{{.a}}", "$$"} {
		f.Add(path, `{"a": [{"b": "c"}, null, 3], "a.b": {"c": []}}`)
	}
	f.Fuzz(func(t *testing.T, text, document string) {
		path, err := fieldpath.Parse(text)
		if err != nil {
			return
		}
		if again, err := fieldpath.Parse(path.String()); err != nil || !reflect.DeepEqual(again, path) {
			t.Fatalf("%q reads as %q, and that as %q: %v", text, path, again, err)
		}
		var object any
		if json.Unmarshal([]byte(document), &object) == nil {
			if found, _ := path.Find(object); len(found) > 1 && !path.FansOut() {
				t.Fatalf("%s leads to %v", path, found)
			}
		}
	})
}
