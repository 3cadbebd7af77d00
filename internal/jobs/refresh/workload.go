package refresh

import (
	"cmp"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Workload is what the policy needs to know about one workload. The planner fills it from its view, and a worker from
// live reads.
type Workload struct {
	policy.Surroundings
	Ref *pb.Ref
	// Object is nil for an owner of a kind that Sexton does not read. A pod without an owner is its own workload.
	Object *pb.Object
	// Pods holds the live pods, oldest first; see LivePods.
	Pods []*pb.Object
	// Rules holds all of the cluster's rules, by name.
	Rules []*Rule

	// admission says whether pins are made at admission. A worker takes that from its command.
	admission admission
	// watched is when the watcher last listed the namespaces. Its flag --compat has not changed since.
	watched time.Time
	// listed is when the watcher last listed the workload's kind, if that is dispensable. What came before Sexton could read
	// the kind is no cause, as after an upgrade or a new right.
	listed time.Time
	// unreadable says why the watcher brings no facts of the workload's kind, or is nil.
	unreadable *ledger.Verdict
	// updates holds what the controllers say that update the pods in steps. Only the planner knows it.
	updates []update
	// keelTerms and reloaderTerms are read from the annotations when they are first needed.
	keelTerms     *compat.KeelTerms
	reloaderTerms *compat.ReloaderTerms
}

// Live returns a workload as a worker has just read it. The object is nil for a custom owner.
func Live(surroundings policy.Surroundings, set *rules.Set, ref *pb.Ref, object *pb.Object, pods []*pb.Object) *Workload {
	w := &Workload{Surroundings: surroundings, Ref: ref, Object: object, Pods: LivePods(pods), Rules: RulesIn(set)}
	w.noteLineage()
	return w
}

// noteLineage has the workload's marks of a mode or a window bind its refresh, and those of the workloads that use its
// template. Its pods stand in for a template that Sexton cannot read. The gate sees to its owners, and to single pods.
func (w *Workload) noteLineage(templateUsers ...*pb.Object) {
	w.Surroundings = w.Around(w.Object).Around(templateUsers...)
	if w.spec() == nil {
		w.Surroundings = w.Around(w.Pods...)
	}
}

// LivePods drops the pods that are finished, terminating or doing a job, and sorts the rest, oldest first.
func LivePods(pods []*pb.Object) []*pb.Object {
	live := filter(pods, func(pod *pb.Object) bool {
		doesJob := pod.GetController() != nil && pod.GetPod().GetRunsToCompletion()
		return !doesJob && !pod.GetDeleting() && !pod.GetPod().GetFinished()
	})
	slices.SortFunc(live, func(a, b *pb.Object) int {
		byAge := cmp.Compare(a.GetCreated().GetSeconds(), b.GetCreated().GetSeconds())
		return cmp.Or(byAge, cmp.Compare(a.GetRef().GetName(), b.GetRef().GetName()))
	})
	return live
}

// isGone reports whether the workload, or its namespace, no longer exists.
func (w *Workload) isGone() bool { return w.Namespace == nil }

// spec returns nil if the workload has no pod template that Sexton can read.
func (w *Workload) spec() *pb.Workload {
	if w.usesOthersTemplate() {
		return nil
	}
	return w.Object.GetWorkload()
}

func (w *Workload) isBarePod() bool { return kinds.IsPod(w.Ref) }

// hasWritableTemplate reports whether the workload is of a kind whose template Sexton may write.
func (w *Workload) hasWritableTemplate() bool {
	return w.spec() != nil && kinds.RolloutOf(w.Ref) != nil
}

// rollsByItself reports whether the workload's controller replaces the pods after a write of the template.
func (w *Workload) rollsByItself() bool { return w.hasWritableTemplate() && !w.spec().GetOnDelete() }

// wantedPods returns how many pods the workload should have. If it has no spec to say so, that is the fallback.
func (w *Workload) wantedPods(fallback int32) int32 {
	if w.spec() != nil {
		return w.spec().GetReplicas()
	}
	return fallback
}

// controllers returns the UIDs of the pods' direct owners.
func (w *Workload) controllers() []string {
	var uids []string
	for _, pod := range w.Pods {
		if uid := pod.GetController().GetUid(); uid != "" && !slices.Contains(uids, uid) {
			uids = append(uids, uid)
		}
	}
	return uids
}

// inTemplate returns the template's container that has the name of a pod's container, or nil.
func (w *Workload) inTemplate(container *pb.Container) *pb.Container {
	return firstOf(w.spec().GetContainers(), func(c *pb.Container) bool { return c.GetName() == container.GetName() })
}

// podTemplate is the metadata that a workload gives its pods.
type podTemplate struct {
	labels, annotations map[string]string
	// changed is when the watcher last saw a change that bears on opting in.
	changed time.Time
}

// podTemplate lets the oldest pod stand in for a template that Sexton cannot read.
func (w *Workload) podTemplate() podTemplate {
	if spec := w.spec(); spec != nil {
		return podTemplate{spec.GetTemplateLabels(), spec.GetTemplateAnnotations(), later(w.Object.GetOptInChanged().AsTime(), w.listed)}
	}
	if len(w.Pods) == 0 {
		return podTemplate{}
	}
	oldest := w.Pods[0]
	return podTemplate{oldest.GetLabels(), oldest.GetAnnotations(), oldest.GetOptInChanged().AsTime()}
}

// sources returns the ConfigMaps and Secrets that the pods read. Without a template, the newest pod stands in for it.
func (w *Workload) sources() []string {
	if w.spec() != nil || len(w.Pods) == 0 {
		return w.spec().GetSources()
	}
	return w.Pods[len(w.Pods)-1].GetPod().GetSources()
}
