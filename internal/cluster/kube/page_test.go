package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// decodePage calls seen with each object's name.
func decodePage(t *testing.T, resource Resource, answer io.Reader, seen func(string)) (metav1.ListMeta, error) {
	t.Helper()
	decoder := &pageDecoder{resource: resource, scheme: runtime.NewScheme(), each: func(object runtime.Object) bool {
		seen(object.(metav1.Object).GetName())
		return true
	}}
	if err := corev1.AddToScheme(decoder.scheme); err != nil {
		t.Fatal(err)
	}
	err := decoder.decode(&body{Reader: answer})
	return decoder.metadata, err
}

type encodedPage struct {
	resource Resource
	text     []byte
}

// pagesOfPods returns a page of the pods a and b in each form that it can come in.
func pagesOfPods(t *testing.T, ballast int) map[string]encodedPage {
	t.Helper()
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	list.ResourceVersion, list.Continue = "7", "next"
	for _, name := range []string{"a", "b"} {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, GenerateName: strings.Repeat("x", ballast)}})
	}
	inJSON, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	inProtobuf, err := runtime.Encode(protobuf.NewSerializer(nil, nil), list)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]encodedPage{
		"protobuf":     {Known(kinds.Pod), bytes.TrimSuffix(inProtobuf, []byte("\x1a\x00\x22\x00"))}, // Two empty fields follow the list.
		"typed JSON":   {Known(kinds.Pod), inJSON},
		"untyped JSON": {Resource{Kind: kinds.ConfigMap}, inJSON},
	}
}

func TestAPageThatIsCutShortAnywhereIsNoPage(t *testing.T) {
	for form, page := range pagesOfPods(t, 1) {
		var names []string
		at, err := decodePage(t, page.resource, bytes.NewReader(page.text), func(name string) { names = append(names, name) })
		if err != nil || at.ResourceVersion != "7" || at.Continue != "next" || !slices.Equal(names, []string{"a", "b"}) {
			t.Errorf("%s: got %v, %v and %v", form, names, at, err)
		}
		for size := range page.text {
			if _, err := decodePage(t, page.resource, bytes.NewReader(page.text[:size]), func(string) {}); !IsPassing(err) {
				t.Errorf("%s: its first %d of %d bytes give %v", form, size, len(page.text), err)
			}
		}
	}
}

func TestAnObjectIsHandedOverBeforeTheRestOfItsPageIsRead(t *testing.T) {
	for form, page := range pagesOfPods(t, 1<<20) {
		answer := bytes.NewReader(page.text)
		if _, err := decodePage(t, page.resource, answer, func(name string) {
			if name == "a" && answer.Len() == 0 {
				t.Errorf("%s: the page was read whole", form)
			}
		}); err != nil {
			t.Errorf("%s: %v", form, err)
		}
	}
}

func TestAnAnswerThatIsNoListIsNotAnEmptyOne(t *testing.T) {
	for _, text := range []string{
		`{}`, `null`, `[]`, `<html>hunter2</html>`, `{"kind": "Status", "metadata": {}}`, `{"metadata": {}, "items": "hunter2"}`,
	} {
		_, err := decodePage(t, Resource{Kind: kinds.ConfigMap}, strings.NewReader(text), func(string) {})
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
