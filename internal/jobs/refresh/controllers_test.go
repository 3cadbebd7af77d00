package refresh_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file is the part of the world that Kubernetes plays: the controllers, and a node for each app.

// readConfig is the annotation in which a pod notes the contents of its app's ConfigMap.
const readConfig = "test/config"

// templateDigest is the annotation in which a pod notes the tag and the digest that its template had.
const templateDigest = "test/digest"

// node is an image store that works as containerd's does.
type node struct {
	// tags holds the digest of its copy of each tag, and pulled every digest that it has.
	tags   map[string]string
	pulled []string
}

// nodeWith returns a node that has a digest under the main tag, or with "" has nothing.
func nodeWith(copyOfTag string) node { return node{tags: map[string]string{image: copyOfTag}} }

// start returns the digest that a container reports: of those that the node has for its image, the one that sorts first.
func (n *node) start(container *pb.Container, inRegistry string) string {
	tag := container.GetTag()
	if container.GetDigest() == "" && (container.GetPullPolicy() == always || n.tags[tag] == "") {
		n.tags[tag] = inRegistry
	}
	started := cmp.Or(container.GetDigest(), n.tags[tag])
	if !slices.Contains(n.pulled, started) {
		n.pulled = append(n.pulled, started)
		slices.Sort(n.pulled)
	}
	return n.pulled[slices.IndexFunc(n.pulled, func(other string) bool { return sameImage(other, started) })]
}

// sameImage compares two digests without the digits that rebuilt adds.
func sameImage(a, b string) bool { return a[len(a)-2:] == b[len(b)-2:] }

// control takes one step of an app's controller and its node.
func (w *world) control(a *app) (changed bool) {
	if a.stages != nil {
		return w.controlStages(a)
	}
	spec := a.fact.GetWorkload()
	starting := slices.IndexFunc(a.pods, func(pod *pb.Object) bool {
		return !pod.GetPod().GetReady() && pod.GetPod().GetLostReadiness() == nil && !runs(pod, brokenBuild) && !a.isWedged
	})
	outdated := slices.IndexFunc(a.pods, func(pod *pb.Object) bool { return a.isOutdated(pod) && w.mayReplace(a, pod) })
	surges := a.is(kinds.Deployment) && len(a.pods) == int(spec.GetReplicas()) && slices.ContainsFunc(a.pods, a.isOutdated)
	switch {
	case spec.GetObservedGeneration() < a.fact.GetGeneration():
		spec.ObservedGeneration = a.fact.GetGeneration()
		w.publishApp(a)
	case len(a.pods) < int(spec.GetReplicas()) || surges:
		w.createPod(a)
	case starting >= 0:
		a.pods[starting].GetPod().Ready = true
		a.pods[starting].ReadySince = timestamppb.New(w.now.Truncate(time.Second))
		w.publish(a.pods[starting])
	case outdated >= 0 && !spec.GetOnDelete():
		w.removePod(a, a.pods[outdated])
	default:
		return false
	}
	return true
}

func (a *app) is(kind string) bool { return a.fact.GetRef().GetKind() == kind }

func (a *app) stamp() string {
	return a.fact.GetWorkload().GetTemplateAnnotations()[annotation.RefreshedFor]
}

func (a *app) isOutdated(pod *pb.Object) bool {
	return pod.GetAnnotations()[annotation.RefreshedFor] != a.stamp() || pod.GetAnnotations()[templateDigest] != a.templateDigest()
}

func (a *app) templateDigest() string {
	main := a.fact.GetWorkload().GetContainers()[0]
	return main.GetTag() + "@" + main.GetDigest()
}

// mayReplace reports whether a rollout may remove a pod now. Only a StatefulSet waits for an old pod that is not ready.
func (w *world) mayReplace(a *app, pod *pb.Object) bool {
	switch {
	case !pod.GetPod().GetReady():
		return !a.is(kinds.StatefulSet)
	case a.is(kinds.Deployment):
		return w.available(a, func(other *pb.Object) bool { return other != pod }) >= int(a.fact.GetWorkload().GetReplicas())
	default:
		return w.available(a, func(other *pb.Object) bool { return other != pod }) == len(a.pods)-1
	}
}

// available counts, among some of an app's pods, those that have been ready for its minReadySeconds.
func (w *world) available(a *app, among func(*pb.Object) bool) (n int) {
	minReady := time.Duration(a.fact.GetWorkload().GetMinReadySeconds()) * time.Second
	for _, pod := range a.pods {
		if among(pod) && pod.GetPod().GetReady() && !w.now.Before(pod.GetReadySince().AsTime().Add(minReady)) {
			n++
		}
	}
	return n
}

func (w *world) createPod(a *app) {
	spec := a.fact.GetWorkload()
	detail := &pb.Pod{}
	for _, wanted := range spec.GetContainers() {
		container, from := proto.CloneOf(wanted), w.repositoryOf(wanted.GetTag())
		if w.hasPolicy && !a.outsideBinding && hasAdmissionPin(wanted) {
			container.Digest, container.PinnedBySexton = wanted.GetAdmissionDigest(), true
		}
		container.AdmissionDigest, container.LostPin = "", ""
		if a.admits != nil && container.GetDigest() == "" {
			container.Digest = a.admits()
		}
		container.Tag = from.name // A mirror has the same images.
		reported := a.node.start(container, from.registry)
		if w.reportsChildren && container.GetDigest() == "" {
			reported = childOf(reported)
		}
		container.Tag = wanted.GetTag()
		container.ImageId = imagename.Repository(from.name) + "@" + reported
		if kinds.IsVolume(container) {
			container.ImageId = ""
		}
		detail.Containers = append(detail.Containers, container)
	}
	controller := w.controllerOfNewPods(a)
	pod := w.newObject("v1", kinds.Pod, fmt.Sprintf("%s-%04d", a.fact.GetRef().GetName(), w.serial))
	pod.Ref.Namespace = a.fact.GetRef().GetNamespace()
	pod.Controller, pod.Detail = controller, &pb.Object_Pod{Pod: detail}
	pod.Annotations[annotation.RefreshedFor] = a.stamp()
	pod.Annotations[templateDigest] = a.templateDigest()
	pod.Annotations[annotation.Refresh] = a.annotation
	pod.Annotations[readConfig] = a.config.GetContents().GetHash()
	if a.custom {
		detail.Sources = spec.GetSources()
		maps.Copy(pod.Annotations, a.annotations)
	}
	a.pods = append(a.pods, pod)
	w.publish(pod)
}

func (w *world) controllerOfNewPods(a *app) *pb.Ref {
	if !a.is(kinds.Deployment) {
		return a.fact.GetRef()
	}
	if a.replicaSets[a.stamp()] == nil {
		set := w.newObject(kinds.AppsVersion, kinds.ReplicaSet, fmt.Sprint(a.fact.GetRef().GetName(), "-set", w.serial))
		set.Ref.Namespace = a.fact.GetRef().GetNamespace()
		set.Controller, a.replicaSets[a.stamp()] = a.fact.GetRef(), set.GetRef()
		w.publish(set)
	}
	return a.replicaSets[a.stamp()]
}

func (w *world) removePod(a *app, pod *pb.Object) {
	isIt := func(other *pb.Object) bool { return other == pod }
	a.pods = slices.DeleteFunc(a.pods, isIt)
	if a.stages != nil {
		for _, set := range a.stages.revisions {
			set.pods = slices.DeleteFunc(set.pods, isIt)
		}
	}
	w.tell(kinds.Pod, &pb.Removed{Cluster: clusterName, Record: &pb.Removed_Object{Object: pod.GetRef()}})
}

// remakePods has something other than Sexton replace all of an app's pods.
func (w *world) remakePods(a *app) {
	for _, pod := range slices.Clone(a.pods) {
		w.removePod(a, pod)
	}
	w.settle()
}

func runs(pod *pb.Object, build int) bool {
	return strings.HasSuffix(pod.GetPod().GetContainers()[0].GetImageId(), digest(build))
}
