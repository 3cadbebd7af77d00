package packages_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/services/restarter"
)

func staleStatefulSet(strategy string) func(*fixture) rig.Object {
	return func(f *fixture) rig.Object {
		workload, _ := f.staleWorkload(strategy)
		return workload
	}
}

// expectRestarted demands a stamp on the template, and an image that ends in a suffix.
func expectRestarted(suffix string) func(*fixture, rig.Object) {
	return func(f *fixture, workload rig.Object) {
		set, err := apiServer.Client.AppsV1().StatefulSets(f.ns).Get(f.Context(), workload.Name, metav1.GetOptions{})
		must(f.T, err)
		template := set.Spec.Template
		if template.Annotations[annotation.RefreshedFor] == "" || !strings.HasSuffix(template.Spec.Containers[0].Image, suffix) {
			f.Errorf("the template has the annotations %v and the image %s", template.Annotations, template.Spec.Containers[0].Image)
		}
	}
}

// The first attempt at each of these goes by the lagging watcher's fact.
func TestTheRestarterPatchesOnceAndOnlyWhatStillWantsIt(t *testing.T) {
	rolled := staleStatefulSet("rollout")
	pinned := staleStatefulSet("pin")
	patched := []string{"patch web"}
	laterStamp := "{annotations: {" + annotation.RefreshedFor + ": '" + annotation.Stamp(time.Now().Add(time.Hour), "later") + "'}}"
	runTrials(t, services.Restarter, restarter.Restarter{}.Handle, map[string]trial{
		"rollout":           {prepare: rolled, outcome: "done ImagePushed", writes: patched, check: expectRestarted(":dev")},
		"pin":               {prepare: pinned, outcome: "done ImagePushed", writes: patched, check: expectRestarted(":dev@" + newDigest)},
		"edited harmlessly": {prepare: rolled, change: harmlessEdit, outcome: "done ImagePushed", writes: patched},
		"gone":              {prepare: rolled, change: deleteTarget, outcome: "skipped TargetGone"},
		"replaced":          {prepare: rolled, change: replaceTarget, outcome: "skipped TargetGone"},
		"protected":         {prepare: pinned, change: protectTarget, outcome: "waiting Protected"},
		"opted out":         {prepare: pinned, change: optOut, outcome: "waiting NotOptedIn"},
		"given another strategy": {
			prepare: pinned, change: editTarget("{metadata: {annotations: {sexton.dev/refresh: evict}}}"), outcome: "waiting RuleChanged",
		},
		"overtaken": {
			prepare: pinned, outcome: "skipped Superseded",
			change: editTarget("{metadata: " + laterStamp + ", spec: {template: {metadata: " + laterStamp + "}}}"),
		},
	})
}
