package refresh

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	pullAlways = "Always"
	pullNever  = "Never"
)

// arrival is a tag's current push, and the digests that the tag had before.
type arrival struct {
	*pb.Push
	superseded []string
	// oldImageIDs holds what the workload's stale pods have been seen to run.
	oldImageIDs []string
	// baseline is set if the push counts for this workload only as what its first poll found.
	baseline bool
	// mayBeOvertaken is set if an image that is not known to be old may be from a later push that nobody has announced.
	mayBeOvertaken bool
}

// currentPushes returns the last push under each of a tag's names that has had one.
func currentPushes(cluster *view.Cluster, names []string) (current []*pb.Push) {
	for _, name := range withSynonyms(names...) {
		if push := pushes.Current(cluster.View.Tag(name), cluster.Name); push != nil {
			current = append(current, push)
		}
	}
	return current
}

// pushedDigests returns the digests of the recent pushes under any of a tag's names.
func pushedDigests(cluster *view.Cluster, names []string) (digests []string) {
	for _, name := range withSynonyms(names...) {
		for _, push := range cluster.View.Tag(name).GetPushes() {
			if push.GetDigest() != "" && pushes.Covers(push, cluster.Name) {
				digests = append(digests, push.GetDigest())
			}
		}
	}
	return digests
}

func newer(a, b *pb.Push) bool { return a.GetReceived().AsTime().After(b.GetReceived().AsTime()) }

// pinnable reports whether the push names a digest that a registry serves.
func pinnable(push *pb.Push) bool { return push.GetDigest() != "" && !push.GetLocal() }

// runningDigest returns the digest that a container runs, or "" if that is unknown.
func runningDigest(container *pb.Container) string {
	return cmp.Or(container.GetDigest(), imagename.RunningDigest(container.GetImageId()))
}

// isCurrent reports whether a container provably has what was pushed. It need not have started.
func isCurrent(container *pb.Container, push *pb.Push) bool {
	digest := push.GetDigest()
	if digest == "" {
		return false
	}
	return container.GetDigest() == digest || strings.HasSuffix(container.GetImageId(), digest) ||
		slices.Contains(push.GetChildren(), runningDigest(container)) || comparisonOf(container, push).GetResult() == pb.Comparison_RESULT_SAME
}

// hasImage is false while it is open which image a container will run.
func hasImage(container *pb.Container) bool {
	return container.GetImageId() != "" || container.GetDigest() != ""
}

// pullsTag reports whether the node asks the registry about the tag when it starts a container.
func pullsTag(container *pb.Container) bool {
	return container.GetPullPolicy() == pullAlways && container.GetDigest() == ""
}

// resolvesTag reports whether the node or admission does so. Otherwise a pod's age says nothing of what it runs.
func resolvesTag(container *pb.Container) bool {
	return pullsTag(container) || hasAdmittedDigest(container)
}

// reaches is false for a local push and a container that would get the registry's image in spite of it.
func reaches(push *pb.Push, container *pb.Container) bool {
	return !push.GetLocal() || container.GetPullPolicy() != pullAlways && !hasAdmittedDigest(container)
}

func (a arrival) isBaseline() bool { return a.baseline || a.GetBaseline() }

func (a arrival) isStale(pod podUse) bool {
	if isChange(a.Push) {
		return predates(pod.Object, a.Push)
	}
	return slices.ContainsFunc(pod.containers, func(container *pb.Container) bool {
		if isCurrent(container, a.Push) || !reaches(a.Push, container) || a.isBaseline() && !tellsDigest(container) {
			return false
		}
		return olderThan(pod.Object, a.Push) || a.leftBehind(container)
	})
}

// leftBehind reports whether a container that is newer than the push, and not current, has an image from before it.
func (a arrival) leftBehind(container *pb.Container) bool {
	switch {
	case !pinnable(a.Push) || !hasImage(container):
		return false
	case resolvesTag(container): // An image that is not known to be old is more likely a push that has yet to be announced.
		return a.isKnownAsOld(container) && missed(container, a.Push, nil)
	default:
		return !a.mayBeOvertaken || a.isKnownAsOld(container)
	}
}

func (a arrival) isKnownAsOld(container *pb.Container) bool {
	return slices.Contains(a.superseded, runningDigest(container)) || slices.Contains(a.oldImageIDs, container.GetImageId())
}

// tellsDigest reports whether a container's digest is one from its own repository. A runtime that has an image under
// several names may report another's.
func tellsDigest(container *pb.Container) bool {
	reported, _, _ := strings.Cut(strings.TrimPrefix(container.GetImageId(), "docker-pullable://"), "@")
	name, _ := imagename.Parse(reported)
	return container.GetDigest() != "" || runningDigest(container) != "" && imagename.Repository(name.Tag) == imagename.Repository(container.GetTag())
}

func (a arrival) stalePods(u *use) []podUse {
	return slices.DeleteFunc(slices.Clone(u.pods), func(pod podUse) bool { return !a.isStale(pod) })
}

// missed reports whether a container that started after the push runs something else all the same.
func missed(container *pb.Container, push *pb.Push, oldImageIDs []string) bool {
	unchanged := slices.Contains(oldImageIDs, container.GetImageId())
	switch {
	case isCurrent(container, push) || !reaches(push, container):
		return false
	case push.GetLocal(): // without a digest there is only the sender's word that the node has the image
		return unchanged && push.GetDigest() != ""
	case pullsTag(container) && !tellsDigest(container) && comparisonOf(container, push).GetProblem() != "":
		return unchanged // The node has the image under another repository's name, of which this registry knows nothing.
	case push.GetDigest() != "" && runningDigest(container) != "":
		// A node that pulls the pushed digest and reports this one has a platform whose image is the same under both.
		return !pullsTag(container) || comparisonOf(container, push).GetResult() != pb.Comparison_RESULT_OVERLAPPING
	default: // one that pulled has what the tag names, even if that is the same image as before
		return unchanged && !resolvesTag(container)
	}
}

// describeRunning says what a container runs, for messages.
func describeRunning(container *pb.Container) string {
	return imagename.Short(cmp.Or(runningDigest(container), container.GetImageId(), "an unknown image"))
}

// describePush names a push for messages.
func describePush(push *pb.Push) string {
	if isChange(push) {
		return "the changed " + strings.Join(push.GetChanges(), " and ")
	}
	if push.GetDigest() == "" {
		return push.GetImage()
	}
	return push.GetImage() + "@" + imagename.Short(push.GetDigest())
}
