package facts_test

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestTheMarksOfAJobTemplateCountAsThoseOfThePodTemplate(t *testing.T) {
	for _, c := range []struct {
		ofJob, ofPod, refresh string
		isProtected           bool
	}{
		{"annotations: {sexton.dev/refresh: auto}", "", "auto", false},
		{"annotations: {sexton.dev/refresh: auto}", "annotations: {sexton.dev/refresh: never}", "never", false},
		{"annotations: {sexton.dev/refresh: never}", "annotations: {sexton.dev/refresh: pin}", "pin", false},
		{"labels: {sexton.dev/refresh: never}", "", "never", false},
		{"annotations: {sexton.dev/protect: 'true'}", "annotations: {sexton.dev/protect: 'false'}", "", true},
		{"annotations: {sexton.dev/protect: 'false'}", "annotations: {sexton.dev/protect: 'true'}", "", true},
		{"labels: {sexton.dev/protect: 'false'}", "labels: {sexton.dev/protect: ''}", "", true},
		{"labels: {sexton.dev/protect: ''}", "", "", true},
		{"labels: {sexton.dev/protcet: 'true'}", "", "", true},
		{"labels: {app: web}, annotations: {reloader.stakater.com/auto: 'true'}", "", "", false},
	} {
		object := &unstructured.Unstructured{}
		text := "{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {metadata: {" + c.ofJob + "}, " +
			"spec: {template: {metadata: {" + c.ofPod + "}}}}}}"
		if err := yaml.Unmarshal([]byte(text), object); err != nil {
			t.Fatal(err)
		}
		fact, err := facts.Lens{Kind: kinds.CronJobKind}.Fact(object)
		if err != nil {
			t.Fatal(err)
		}
		annotations, labels := fact.GetWorkload().GetTemplateAnnotations(), fact.GetWorkload().GetTemplateLabels()
		isProtected, hasOthers := policy.Protected(fact) != nil, labels["app"]+annotations["reloader.stakater.com/auto"] != ""
		if annotations[annotation.Refresh] != c.refresh || isProtected != c.isProtected || hasOthers {
			t.Errorf("%s around %s: got %v", c.ofJob, c.ofPod, fact)
		}
	}
}

func TestNoModeOrWindowOfATemplateIsLostOrCut(t *testing.T) {
	for _, c := range [][3]string{
		{"sexton.dev/mode: DryRun", "sexton.dev/mode: Enforce", ledger.DryRunMode},
		{"sexton.dev/mode: Enforce", "sexton.dev/mode: DryRun", ledger.DryRunMode},
		{"sexton.dev/window: '0 3 * * * 1h'", "sexton.dev/window: '* * * * * 1h'", ledger.OutsideWindow},
		{"", "sexton.dev/window: '0 0 * * * 1h" + strings.Repeat(" ", 300) + "Asia/Tokyo'", ledger.InvalidAnnotation},
	} {
		object := &unstructured.Unstructured{}
		text := "{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {metadata: {annotations: {" + c[0] + "}}, " +
			"spec: {template: {metadata: {annotations: {" + c[1] + "}}}}}}}"
		if err := yaml.Unmarshal([]byte(text), object); err != nil {
			t.Fatal(err)
		}
		fact, err := facts.Lens{Kind: kinds.CronJobKind}.Fact(object)
		hold := policy.Surroundings{Now: time.Unix(60, 0)}.Around(fact).Hold(nil)
		if err != nil || hold == nil || hold.Reason != c[2] {
			t.Errorf("%.40q: got %v, %v", c, hold, err)
		}
	}
}

func TestFactsCarryWhatToFollowAndWhatWasRolledBack(t *testing.T) {
	record := "time" + strings.Repeat(" registry.example.com/shop/web:1.12.0@sha256:"+strings.Repeat("1", 64), 8)
	marks := "metadata: {annotations: {sexton.dev/follow: 'semver:^1.4', sexton.dev/rolled-back: '" + record + "'}}"
	factOf := func(kind kinds.Kind, fields string) *pb.Object {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{kind: "+kind.Name+", "+fields+"}"), object); err != nil {
			t.Fatal(err)
		}
		fact, err := facts.Lens{Kind: kind}.Fact(object)
		if err != nil {
			t.Fatal(err)
		}
		return fact
	}
	for _, kind := range []kinds.Kind{kinds.CronJobKind, kinds.Known(kinds.Pod), kinds.Known(kinds.Namespace)} {
		if got := factOf(kind, marks).GetAnnotations(); got[annotation.Follow] != "semver:^1.4" || got[annotation.RolledBack] != record {
			t.Errorf("%v: got %v", kind, got)
		}
	}
	for ofPod, want := range map[string]string{"": "semver:^1.4", "sexton.dev/follow: 'false'": "false"} {
		fact := factOf(kinds.CronJobKind, "spec: {jobTemplate: {"+marks+", spec: {template: {metadata: {annotations: {"+ofPod+"}}}}}}")
		if got := fact.GetWorkload().GetTemplateAnnotations()[annotation.Follow]; got != want {
			t.Errorf("with %q on the pod template: got %q", ofPod, got)
		}
	}
}
