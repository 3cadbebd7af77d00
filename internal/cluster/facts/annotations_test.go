package facts_test

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

func TestAFactTellsWhatAControllerCopiedAndHidesTheValuesOfUnknownKeys(t *testing.T) {
	const byController = `{"f:metadata":{"f:annotations":{"f:sexton.dev/protect":{}},"f:ownerReferences":{}}}`
	fact, err := facts.Lens{Kind: kinds.Known(kinds.ReplicaSet)}.Fact(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
		Annotations:     map[string]string{annotation.Protect: "true", annotation.TTL: "forever", "sexton.dev/token": "secret"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: "1", Controller: new(true)}},
		ManagedFields: []metav1.ManagedFieldsEntry{
			{Manager: "k3s", FieldsV1: metav1.NewFieldsV1(byController)},
			{Manager: "kubectl", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:sexton.dev/ttl":{}}}}`)},
		},
	}})
	got := fact.GetAnnotations()
	if err != nil || !slices.Equal(fact.GetCopiedAnnotations(), []string{annotation.Protect}) ||
		got["sexton.dev/token"] != "true" || fact.GetHasOtherOwners() {
		t.Errorf("got %v, %v", got, err)
	}
}
