package refresh

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file says whether a container runs what was pushed.

const (
	pullAlways = "Always"
	pullNever  = "Never"
)

// builds is what is known of the builds that a tag had before its current push.
type builds struct {
	// formerDigests holds the digests of the tag's recent pushes.
	formerDigests []string
	// oldImageIDs holds what the workload's stale pods have been seen to run.
	oldImageIDs []string
	// isBaseline is set if the push is only what a first poll found, so that the tag need not have moved.
	isBaseline bool
	// isFirstPoll is set if the push came before the opt-in, but is also what this workload's first poll found.
	isFirstPoll bool
	// mayBeOvertaken is set if an image that is not known to be old may be from a later push that nobody has announced.
	mayBeOvertaken bool
}

func buildsOf(in *input, t *track, isFirstPoll bool) builds {
	known := builds{oldImageIDs: t.GetOldImageIds(), isBaseline: isFirstPoll || t.Push.GetBaseline(), isFirstPoll: isFirstPoll}
	// After a push without a digest, the tag may have come back to any former one.
	if pinnable(t.Push) {
		known.formerDigests = pushedDigests(in, t.use.names)
	}
	// The registry can refute an old push before it is pinned. Without it, a build that came after the push must not be undone.
	registryAnswers := in.cluster.View.LookUps && tagOf(in.cluster, in.Workload, t.Push.GetImage()).GetLookUp().GetDigest() != ""
	known.mayBeOvertaken = t.GetReached() && !registryAnswers
	return known
}

// pushedDigests returns the digests of the recent pushes under any of a tag's names.
func pushedDigests(in *input, names []string) (digests []string) {
	for _, name := range withSynonyms(names...) {
		for _, push := range tagOf(in.cluster, in.Workload, name).GetPushes() {
			if push.GetDigest() != "" && pushes.Covers(push, in.cluster.Name) {
				digests = append(digests, push.GetDigest())
			}
		}
	}
	return digests
}

func (b builds) runsFormerDigest(container *pb.Container) bool {
	return slices.Contains(b.formerDigests, runningDigest(container))
}

func (b builds) isKnownAsOld(container *pb.Container) bool {
	return b.runsFormerDigest(container) || slices.Contains(b.oldImageIDs, container.GetImageId())
}

// leftBehind reports whether a container that is newer than the push, and not current, has an image from before it.
func (b builds) leftBehind(container *pb.Container, push *pb.Push) bool {
	switch {
	case !pinnable(push) || !hasImage(container) && !kinds.IsVolume(container):
		return false
	case resolvesTag(container):
		// An image that is not known to be old is more likely a push that has yet to be announced.
		return b.isKnownAsOld(container) && missed(container, push, nil)
	default:
		return !b.mayBeOvertaken || b.isKnownAsOld(container)
	}
}

// wentBack reports whether a container of a refreshed workload is on an old build again.
func (b builds) wentBack(container *pb.Container, push *pb.Push) bool {
	// An unknown image in a container that pulls is more likely a push that has yet to be announced.
	isOld := !resolvesTag(container) || b.isKnownAsOld(container)
	return pinnable(push) && isOld && missed(container, push, b.oldImageIDs)
}

// pinnable reports whether the push names a digest that a registry serves.
func pinnable(push *pb.Push) bool { return push.GetDigest() != "" && !push.GetLocal() }

// runningDigest returns the digest that a container runs, or "" if that is unknown.
func runningDigest(container *pb.Container) string {
	return cmp.Or(container.GetDigest(), imagename.RunningDigest(container.GetImageId()))
}

// isCurrent reports whether a container provably has what was pushed. It need not have started.
func isCurrent(container *pb.Container, push *pb.Push) bool {
	digest := push.GetDigest()
	switch {
	case digest == "":
		return false
	case container.GetDigest() == digest || strings.HasSuffix(container.GetImageId(), digest):
		return true
	case slices.Contains(push.GetChildren(), runningDigest(container)):
		return true
	default:
		return comparisonOf(container, push).GetResult() == pb.Comparison_RESULT_SAME
	}
}

// hasImage is false while it is open which image a container will run.
func hasImage(container *pb.Container) bool {
	return container.GetImageId() != "" || container.GetDigest() != ""
}

// hasAdmittedDigest reports whether admission gave its digest to a container that follows a tag.
func hasAdmittedDigest(container *pb.Container) bool {
	return container.GetDigest() != "" && !container.GetPinnedBySexton()
}

// pullsTag reports whether the node asks the registry about the tag when it starts a container.
func pullsTag(container *pb.Container) bool {
	return container.GetPullPolicy() == pullAlways && container.GetDigest() == ""
}

// resolvesTag reports whether the node or admission asks the registry about the tag for each new pod. If neither does, a
// pod's age says nothing of what it runs.
func resolvesTag(container *pb.Container) bool {
	return pullsTag(container) || hasAdmittedDigest(container)
}

// getsOnStart reports whether a container gets a push just by starting after it. A push to a registry reaches a
// container whose tag is resolved there, and a push to the node reaches any other.
func getsOnStart(container *pb.Container, push *pb.Push) bool {
	return resolvesTag(container) != push.GetLocal()
}

// reaches is false for a local push and a container that would get the registry's image in spite of it.
func reaches(push *pb.Push, container *pb.Container) bool {
	return !push.GetLocal() || container.GetPullPolicy() != pullAlways && !hasAdmittedDigest(container)
}

// tellsDigest reports whether a container's digest is one from its own repository. A runtime that has an image under
// several names may report another's.
func tellsDigest(container *pb.Container) bool {
	if container.GetDigest() != "" {
		return true
	}
	reported, _, _ := strings.Cut(strings.TrimPrefix(container.GetImageId(), "docker-pullable://"), "@")
	name, _ := imagename.Parse(reported) // A name that cannot be read is of no repository.
	return runningDigest(container) != "" && imagename.Repository(name.Tag) == imagename.Repository(container.GetTag())
}

// missed reports whether a container that started after the push runs something else all the same.
func missed(container *pb.Container, push *pb.Push, oldImageIDs []string) bool {
	unchanged := slices.Contains(oldImageIDs, container.GetImageId())
	switch {
	case isCurrent(container, push) || !reaches(push, container):
		return false
	case push.GetLocal():
		// Without a digest there is only the sender's word that the node has the image.
		return unchanged && push.GetDigest() != ""
	case pullsTag(container) && !tellsDigest(container) && comparisonOf(container, push).GetProblem() != "":
		// The node has the image under another repository's name, of which this registry knows nothing.
		return unchanged
	case push.GetDigest() != "" && runningDigest(container) != "":
		// A node that pulls the pushed digest and reports this one has a platform whose image is the same under both.
		return !pullsTag(container) || comparisonOf(container, push).GetResult() != pb.Comparison_RESULT_OVERLAPPING
	default:
		// A container that pulled has what the tag names, even if that is the same image as before. A node does not tell
		// which image a volume has, so one that did not pull is taken to have the old one, unless its tag is new.
		return (unchanged || kinds.IsVolume(container) && push.GetMove() == nil) && !resolvesTag(container)
	}
}

// describeRunning says what a container runs, for messages.
func describeRunning(container *pb.Container) string {
	if kinds.IsVolume(container) && container.GetDigest() == "" {
		return "the node's copy of the tag"
	}
	return imagename.Short(cmp.Or(runningDigest(container), container.GetImageId(), "an unknown image"))
}
