package facts_test

import (
	"encoding/json"
	"net/url"
	"path"
	"testing"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Whatever stands in an object, its fact can be stored, its selector means the same when it is read again, and an
// entry of its inventory names one object.
func FuzzFields(f *testing.F) {
	for _, value := range []string{
		`{"a": "b"}`, `"a in (b,), !c, d>1"`, `{"matchExpressions": [{"key": "a", "operator": "In", "values": [""]}]}`, `["a", "b"]`,
		`[{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "a", "name": "b", "uid": "c"}]`,
	} {
		f.Add(value)
	}
	at := fieldpath.Of("at")
	var lens facts.Lens
	for _, shape := range []fieldpath.Shape{fieldpath.Selector, fieldpath.Inventory, fieldpath.Strings, fieldpath.Text} {
		lens.Fields = append(lens.Fields, fieldpath.NewField(shape, "v1", at, fieldpath.Only{}))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var value any
		if json.Unmarshal([]byte(text), &value) != nil {
			return
		}
		object := map[string]any{"at": value, "metadata": map[string]any{"deletionTimestamp": "2026-01-01T00:00:00Z"}}
		fact, err := lens.Fact(&unstructured.Unstructured{Object: object})
		if err == nil {
			_, err = proto.Marshal(fact)
		}
		if err != nil {
			t.Fatal(err)
		}
		selector := fact.GetFields()[lens.Fields[0].Key].GetSelector()
		if again, err := labels.Parse(selector); err != nil || again.Empty() != (selector == "") {
			t.Fatalf("the selector %q reads as %q: %v", selector, again, err)
		}
		entries, _ := facts.Inventory(object, at)
		for _, entry := range entries {
			expectOneObject(t, entry)
		}
	})
}

func expectOneObject(t *testing.T, entry *pb.Ref) {
	t.Helper()
	address := "/" + entry.GetApiVersion() + "/" + entry.GetKind() + "/" + entry.GetName()
	endsInName := path.Clean(address) == address && path.Base(address) == entry.GetName()
	if !endsInName || url.PathEscape(entry.GetNamespace()) != entry.GetNamespace() {
		t.Fatalf("%v does not name one object", entry)
	}
}
