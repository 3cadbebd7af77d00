package gate

import (
	"reflect"
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func expectPatch(t *testing.T, path []string, podSpec map[string]any, want string) {
	t.Helper()
	patch := newTemplatePatch(&pb.Object{Ref: &pb.Ref{Uid: "u"}, ResourceVersion: "7"})
	patch.annotations["gone"] = nil
	body, err := patch.encode(path, podSpec)
	if err != nil || !reflect.DeepEqual(jobtest.Decode(t, string(body)), jobtest.Decode(t, want)) {
		t.Errorf("got %s, %v", body, err)
	}
}

func TestAStrategicMergePatchKeepsTheOrderOfTheListThatItTouches(t *testing.T) {
	containers := []*pb.Container{{Name: "first", Init: true}, {Name: "second", Init: true}, {Name: "app"}}
	expectPatch(t, []string{"spec", "template"}, mergedImages(outline(containers), map[string]string{"second": "new"}), `{
		metadata: {uid: u, resourceVersion: "7"},
		spec: {template: {metadata: {annotations: {gone: null}}, spec: {
			initContainers: [{name: second, image: new}],
			$setElementOrder/initContainers: [{name: first}, {name: second}]}}}}`)
}

func TestAJSONMergePatchRepeatsAllOfTheListThatItTouches(t *testing.T) {
	spec := jobtest.Decode(t, `{
		initContainers: [{name: first, image: old}],
		containers: [{name: app, image: old, unknown: kept}, {name: proxy, image: old}]}`)
	expectPatch(t, []string{"spec", "job", "pod"}, replacedImages(spec, map[string]string{"app": "new"}), `{
		metadata: {uid: u, resourceVersion: "7"},
		spec: {job: {pod: {metadata: {annotations: {gone: null}}, spec: {
			containers: [{name: app, image: new, unknown: kept}, {name: proxy, image: old}]}}}}}`)
}

func TestAnImageVolumeIsPatchedApartFromAContainerOfItsName(t *testing.T) {
	spec := jobtest.Decode(t, `{
		containers: [{name: model, image: old}],
		volumes: [{name: cache, emptyDir: {}}, {name: model, image: {reference: old, pullPolicy: Always}}]}`)
	images := map[string]string{"volume/model": "new"}
	expectPatch(t, []string{"t"}, mergedImages(spec, images), `{
		metadata: {uid: u, resourceVersion: "7"},
		t: {metadata: {annotations: {gone: null}}, spec: {
			volumes: [{name: model, image: {reference: new}}],
			$setElementOrder/volumes: [{name: cache}, {name: model}]}}}`)
	expectPatch(t, []string{"t"}, replacedImages(spec, images), `{
		metadata: {uid: u, resourceVersion: "7"},
		t: {metadata: {annotations: {gone: null}}, spec: {
			volumes: [{name: cache, emptyDir: {}}, {name: model, image: {reference: new, pullPolicy: Always}}]}}}`)
}
