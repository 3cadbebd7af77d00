package refresh_test

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file is the part of the world that the controller of Argo Rollouts plays, as its source describes it.

const (
	argoRollout   = "Rollout"
	revisionLabel = "rollouts-pod-template-hash"

	progressing = pb.ControllerStatus_STAGE_UNSPECIFIED
	healthy     = pb.ControllerStatus_STAGE_HEALTHY
	atStep      = pb.ControllerStatus_STAGE_WAITING
	aborted     = pb.ControllerStatus_STAGE_ABORTED
	degraded    = pb.ControllerStatus_STAGE_DEGRADED
)

// stages is the state of one Rollout. A new revision gets one pod, and then stays in its stage until a test changes that.
type stages struct {
	// owner has the pod template, if the Rollout has none.
	owner *app
	// keepsOld leaves the pods of former revisions running, as a blue-green update does for a while.
	keepsOld bool
	// stopped is set while the controller does nothing.
	stopped bool

	// edits counts the changes of the template that were not Sexton's.
	edits int
	stage pb.ControllerStatus_Stage
	// revisions makes the pods of each revision.
	revisions map[string]*app
}

// canary returns a Rollout that opts in.
func canary(pullPolicy, strategy string) *app {
	return &app{kind: argoRollout, pullPolicy: pullPolicy, annotation: strategy, stages: &stages{revisions: map[string]*app{}}}
}

// moveTo has a person or an analysis end the wait of a Rollout.
func (w *world) moveTo(a *app, stage pb.ControllerStatus_Stage) {
	a.stages.stage = stage
	w.settle()
}

// editTemplate has somebody else begin an update.
func (w *world) editTemplate(a *app) {
	a.stages.edits++
	a.fact.Generation++
	w.publishApp(a)
	w.settle()
}

func (w *world) controlStages(a *app) (changed bool) {
	s, spec := a.stages, a.fact.GetWorkload()
	if s.stopped {
		return false
	}
	from := cmp.Or(s.owner, a)
	revision := fmt.Sprint(from.stamp(), "/", s.edits)
	status := &pb.ControllerStatus{Revision: revision, StableRevision: cmp.Or(spec.GetStatus().GetStableRevision(), revision)}
	if s.revisions[revision] == nil {
		s.revisions[revision], s.stage = w.newRevision(a, from, revision), atStep
	}
	if s.stage == healthy || status.GetStableRevision() == revision {
		status.StableRevision, s.stage = revision, healthy
	}
	status.Stage, status.Detail = s.stage, "is in "+s.stage.String()
	if s.owner != nil {
		status.TemplateKind, status.TemplateName = kinds.Deployment, s.owner.fact.GetRef().GetName()
		spec.Containers = nil
	}
	changed = w.scaleRevisions(a, status)
	if !proto.Equal(status, spec.GetStatus()) || spec.GetObservedGeneration() < a.fact.GetGeneration() {
		spec.Status, spec.ObservedGeneration = status, a.fact.GetGeneration()
		w.publishApp(a)
		return true
	}
	return changed
}

func (w *world) newRevision(a, from *app, revision string) *app {
	set := w.newObject(kinds.AppsVersion, kinds.ReplicaSet, fmt.Sprint(a.fact.GetRef().GetName(), "-set", w.serial))
	set.Controller, set.Labels = a.fact.GetRef(), map[string]string{revisionLabel: revision}
	set.Detail = &pb.Object_Workload{Workload: proto.CloneOf(from.fact.GetWorkload())}
	set.GetWorkload().Status = nil
	w.publish(set)
	return &app{fact: set, annotation: from.annotation, node: a.node, config: a.config}
}

func (w *world) scaleRevisions(a *app, status *pb.ControllerStatus) (changed bool) {
	a.pods = nil
	for revision, set := range a.stages.revisions {
		wanted := 0
		switch {
		case revision == status.GetStableRevision():
			wanted = int(a.fact.GetWorkload().GetReplicas())
		case revision == status.GetRevision() && status.GetStage() != aborted:
			wanted = 1
		case a.stages.keepsOld:
			wanted = len(set.pods)
		}
		changed = changed || len(set.pods) != wanted
		for len(set.pods) > wanted {
			w.removePod(set, set.pods[0])
		}
		for len(set.pods) < wanted {
			w.createPod(set)
			pod := set.pods[len(set.pods)-1]
			pod.Labels, pod.GetPod().Ready = set.fact.GetLabels(), !runs(pod, brokenBuild)
			pod.ReadySince = pod.GetCreated()
			w.publish(pod)
		}
		a.pods = slices.Concat(a.pods, set.pods)
	}
	return changed
}
