package watcher

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestWhichAnnotationsChangeAnOptIn(t *testing.T) {
	places := map[string]func(map[string]string) *pb.Object{
		"a namespace or a pod": func(marks map[string]string) *pb.Object { return &pb.Object{Annotations: marks} },
		"a workload": func(marks map[string]string) *pb.Object {
			return &pb.Object{Annotations: marks, Detail: &pb.Object_Workload{Workload: &pb.Workload{}}}
		},
		"a template": func(marks map[string]string) *pb.Object {
			return &pb.Object{Detail: &pb.Object_Workload{Workload: &pb.Workload{TemplateAnnotations: marks}}}
		},
	}
	for key, want := range map[string]bool{
		annotation.Refresh: true, annotation.Reload: true, annotation.Follow: true, "keel.sh/policy": true,
		annotation.RefreshedFor: false, annotation.Repinned: false, annotation.RolledBack: false,
	} {
		for place, factWith := range places {
			before, after := summarize(factWith(nil)), summarize(factWith(map[string]string{key: "x"}))
			if got := before.optInHash != after.optInHash; got != want || before.factHash == after.factHash {
				t.Errorf("%s on %s: a change of the opt-in is %v, want %v", key, place, got, want)
			}
		}
	}
}
