package kinds

import (
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var cronJob = WorkloadKind{
	Kind:            CronJobKind,
	Plural:          "cronjobs",
	ShortNames:      []string{"cj"},
	Dispensable:     true,
	Template:        []string{"spec", "jobTemplate", "spec", "template"},
	OuterTemplate:   []string{"spec", "jobTemplate"},
	Read:            readAs(readCronJob),
	Run:             &JobKind,
	PodNameSuffixes: 2,
	Rollout:         &Rollout{Patch: types.StrategicMergePatchType, IsComplete: onceWritten},
}

// readCronJob passes over `suspend`. A Job that is started by hand, or after the suspension, has the template too.
func readCronJob(object *batchv1.CronJob) WorkloadSpec {
	job := &object.Spec.JobTemplate
	return WorkloadSpec{Template: &job.Spec.Template, Outer: &job.ObjectMeta, Fact: &pb.Workload{}}
}

// onceWritten is the end of a rollout that replaces no pod.
func onceWritten(RolloutProgress) bool { return true }
