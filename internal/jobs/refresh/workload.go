// Package refresh decides how a pushed image, or a changed ConfigMap or Secret, reaches its pods.
//
// A case is about one workload, and has a track for each image that it uses and has opted in for. A track follows
// the tag's current push: open while the push has caused nothing, running once a refresh has begun, then settled with
// a verdict. Only a newer push opens it again, which is why a workload is refreshed at most once per push, and why a
// skip or a hold uses up nothing. Tracks that run at the same time share one attempt, and so one rollout.
package refresh

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Workload is what the policy needs to know about one workload.
type Workload struct {
	policy.Surroundings
	Ref *pb.Ref
	// Object is nil for an owner of a kind that Sexton does not read. A pod without an owner is its own workload.
	Object *pb.Object
	// Pods holds the live pods, oldest first; see LivePods.
	Pods []*pb.Object
	// Rules holds all of the cluster's rules, by name.
	Rules []*Rule

	// watched is since when --compat is known to have been as it is.
	watched       time.Time
	keelTerms     *compat.KeelTerms
	reloaderTerms *compat.ReloaderTerms
}

// LivePods drops the pods that are finished, terminating or doing a job, and sorts the rest, oldest first.
func LivePods(pods []*pb.Object) []*pb.Object {
	live := slices.DeleteFunc(slices.Clone(pods), func(pod *pb.Object) bool {
		job := pod.GetController() != nil && pod.GetPod().GetRunsToCompletion()
		return job || pod.GetDeleting() || pod.GetPod().GetFinished()
	})
	slices.SortFunc(live, func(a, b *pb.Object) int {
		return cmp.Or(cmp.Compare(a.GetCreated().GetSeconds(), b.GetCreated().GetSeconds()), cmp.Compare(a.GetRef().GetName(), b.GetRef().GetName()))
	})
	return live
}

// spec returns nil if the workload has no pod template that Sexton can read.
func (w *Workload) spec() *pb.Workload { return w.Object.GetWorkload() }

func (w *Workload) bare() bool { return kinds.IsPod(w.Ref) }

// hasRollouts reports whether the workload is of a kind whose template Sexton may write.
func (w *Workload) hasRollouts() bool {
	return w.spec() != nil && kinds.Workload(w.Ref) != kinds.ReplicaSet
}

// use is a workload's use of one image tag, or of all its ConfigMaps and Secrets.
type use struct {
	// names holds the tag's name at its origin, then its aliases.
	names    []string
	template []*pb.Container
	pods     []podUse
	terms
}

// podUse is a pod with those of its containers that name the tag.
type podUse struct {
	*pb.Object
	containers []*pb.Container
}

func (u *use) image() string { return u.names[0] }

// uses returns the tags that the workload follows, by name. Digests that the user pinned follow no tag.
func (w *Workload) uses() []*use {
	scope := w.rulesInScope()
	var aliases []Alias
	for _, rule := range scope {
		if rule.Problem == "" {
			aliases = append(aliases, rule.Aliases...)
		}
	}
	var uses []*use
	byTag := map[string]*use{}
	find := func(tag string) *use {
		if byTag[tag] == nil {
			for _, name := range Spellings(aliases, tag) {
				byTag[tag] = cmp.Or(byTag[tag], byTag[name])
			}
		}
		if byTag[tag] == nil {
			byTag[tag] = &use{names: Spellings(aliases, tag)}
			uses = append(uses, byTag[tag])
		}
		return byTag[tag]
	}
	for _, container := range w.spec().GetContainers() {
		if followsTag(container) && w.keel().Follows(container) {
			u := find(container.GetTag())
			u.template = append(u.template, container)
		}
	}
	for _, pod := range w.Pods {
		for _, container := range pod.GetPod().GetContainers() {
			container = w.following(container)
			if container == nil || !w.keel().Follows(container) {
				continue
			}
			u := find(container.GetTag())
			if len(u.pods) == 0 || u.pods[len(u.pods)-1].Object != pod {
				u.pods = append(u.pods, podUse{Object: pod})
			}
			last := &u.pods[len(u.pods)-1]
			last.containers = append(last.containers, container)
		}
	}
	for _, u := range uses {
		if u.terms = w.termsFor(scope, u.names); len(u.template) == 0 { // it came with the pods
			u.since = later(u.since, u.pods[0].GetOptInChanged().AsTime())
		}
	}
	if u := w.configUse(scope); u != nil {
		uses = append(uses, u)
	}
	slices.SortFunc(uses, func(a, b *use) int { return cmp.Compare(a.image(), b.image()) })
	return uses
}

func followsTag(container *pb.Container) bool {
	return container.GetTag() != "" && (container.GetDigest() == "" || container.GetPinnedBySexton())
}

// following returns a pod's container if it follows a tag, or else nil.
//
// Admission may have injected it, or moved it to a mirror under the same last name and tag. It may also have added a
// digest, or put one in the tag's place. Only the template tells such a digest from the user's own pin.
func (w *Workload) following(container *pb.Container) *pb.Container {
	wanted := w.inTemplate(container)
	switch {
	case wanted == nil && followsTag(container):
		return container
	case !followsTag(wanted):
		return nil
	case container.GetTag() == "" && container.GetDigest() != "":
		_, version, _ := strings.Cut(path.Base(wanted.GetTag()), ":")
		container = proto.CloneOf(container)
		container.Tag = imagename.Untagged(container.GetImage()) + version
	}
	if path.Base(wanted.GetTag()) != path.Base(container.GetTag()) { // It is of a revision with another image.
		return nil
	}
	return container
}

// inTemplate returns the template's container with the name of a pod's, or nil.
func (w *Workload) inTemplate(container *pb.Container) *pb.Container {
	for _, wanted := range w.spec().GetContainers() {
		if wanted.GetName() == container.GetName() {
			return wanted
		}
	}
	return nil
}

// hasAdmittedDigest reports whether admission gave its digest to a container that follows a tag.
func hasAdmittedDigest(container *pb.Container) bool {
	return container.GetDigest() != "" && !container.GetPinnedBySexton()
}
