package kinds_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestEveryRowIsComplete(t *testing.T) {
	for _, row := range kinds.Workloads {
		isCustom := strings.Contains(row.Group(), ".")
		for demand, met := range map[string]bool{
			"an API version and a name":         row.APIVersion != "" && row.Name != "",
			"a key of its own":                  kinds.Workloads.WithKey(row.Key()) == row,
			"a plural in lower case":            row.Plural != "" && row.Plural == strings.ToLower(row.Plural),
			"the path of its template":          len(row.Template) > 0,
			"a Read function":                   row.Read != nil,
			"the suffixes of its pods' names":   row.PodNameSuffixes > 0,
			"Optional, as a custom resource":    row.Optional || !isCustom,
			"Dispensable, if it is Optional":    row.Dispensable || !row.Optional,
			"no runs beside an owner between":   row.Run == nil || row.Between == nil,
			"a row for the owner in between":    row.Between == nil || slices.Contains(kinds.Workloads, row.Between),
			"no more than one owner in between": row.Between == nil || row.Between.Between == nil,
			"the end of its rollout":            row.Rollout == nil || row.Rollout.IsComplete != nil,
			"a patch type that the kind takes":  row.Rollout == nil || takesPatch(row.Rollout.Patch, isCustom),
		} {
			if !met {
				t.Errorf("%s needs %s", row.Kind, demand)
			}
		}
	}
}

func takesPatch(patch types.PatchType, isCustom bool) bool {
	return patch == types.MergePatchType || patch == types.StrategicMergePatchType && !isCustom
}

func TestEveryRowReadsTheTemplateAtItsPath(t *testing.T) {
	for _, row := range kinds.Workloads {
		object := &unstructured.Unstructured{Object: map[string]any{}}
		template := map[string]any{"metadata": map[string]any{"name": "wanted"}}
		if err := unstructured.SetNestedMap(object.Object, template, row.Template...); err != nil {
			t.Fatal(err)
		}
		spec, err := row.Read(object)
		if err != nil || spec.Fact == nil || spec.Template == nil || spec.Template.Name != "wanted" {
			t.Errorf("%s read %+v, %v", row.Kind, spec, err)
		}
	}
}

func TestStoredKeysStayAsTheyAre(t *testing.T) {
	for kind, want := range map[kinds.Kind]string{
		{APIVersion: "v1", Name: "Pod"}:                              "Pod",
		{APIVersion: "apps/v1", Name: "Deployment"}:                  "Deployment",
		{APIVersion: "apps/v1", Name: "ControllerRevision"}:          "ControllerRevision.apps",
		{APIVersion: "batch/v1", Name: "CronJob"}:                    "CronJob.batch",
		{APIVersion: "apps.kruise.io/v1beta1", Name: "StatefulSet"}:  "StatefulSet.apps.kruise.io",
		{APIVersion: "sexton.dev/v1alpha1", Name: "RefreshRule"}:     "RefreshRule",
		{APIVersion: "monitoring.coreos.com/v1", Name: "ScrapeRule"}: "ScrapeRule.monitoring.coreos.com",
	} {
		if got := kind.Key(); got != want {
			t.Errorf("%s has the key %s, want %s", kind, got, want)
		}
	}
}

func TestOnlyTheKindThatAWorkloadMakesStandsBetween(t *testing.T) {
	ref := func(apiVersion, kind string) *pb.Ref { return &pb.Ref{ApiVersion: apiVersion, Kind: kind} }
	set := ref(kinds.AppsVersion, kinds.ReplicaSet)
	for controller, want := range map[*pb.Ref]bool{
		ref(kinds.AppsVersion, kinds.Deployment):  true,
		ref(kinds.AppsVersion, kinds.StatefulSet): false,
		ref("example.com/v1", kinds.Deployment):   false,
		nil:                                       false,
	} {
		if got := kinds.IsBetween(&pb.Object{Ref: set, Controller: controller}); got != want {
			t.Errorf("under %v: got %t", controller, got)
		}
	}
}

func TestARowIsFoundByKubectlsSpellings(t *testing.T) {
	for _, word := range []string{"sts", "StatefulSet", "statefulsets", "statefulsets.apps"} {
		if row := kinds.Workloads.Called(word); row == nil || row.Name != kinds.StatefulSet {
			t.Errorf("%s found %v", word, row)
		}
	}
	if row := kinds.Workloads.Called("statefulsets.apps.kruise.io"); row != nil && row.Group() == "apps" {
		t.Errorf("another group's kind was taken for %s", row.Kind)
	}
}
