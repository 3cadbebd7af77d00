package refresh

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// One image can have many digests: each cached build by buildx puts a new index around it, for one. containerd keeps
// them all with the image, and reports the one that sorts first. So before a pod is said to run something else, the
// registry is asked to compare what it reports with what was pushed.

// keptComparisons bounds how many digests a track has compared with one push.
const keptComparisons = 32

// reported returns what a container has, as REPOSITORY@DIGEST, or "" if it tells of no digest.
func reported(container *pb.Container) string {
	if container.GetDigest() != "" {
		return imagename.Repository(container.GetTag()) + "@" + container.GetDigest()
	}
	id := strings.TrimPrefix(container.GetImageId(), "docker-pullable://")
	name, err := imagename.Parse(id)
	if err != nil || name.Digest == "" {
		return ""
	}
	return imagename.Repository(imagename.Untagged(id)) + "@" + name.Digest
}

// comparisonOf returns what a track's push knows of a container's digest, or nil.
func comparisonOf(container *pb.Container, push *pb.Push) *pb.Comparison {
	for _, known := range push.GetComparisons() {
		if known.GetPushed() == push.GetDigest() && imagename.RunningDigest(known.GetReported()) == runningDigest(container) {
			return known
		}
	}
	return nil
}

// uncompared returns the comparisons that a track's push lacks for these pods.
func (r registry) uncompared(t *track, pods []podUse) (lacking []*pb.Comparison) {
	if !r.isAsked() || !pinnable(t.Push) || t.changesTag() || t.rollsBack() {
		return nil
	}
	seen := map[string]bool{"": true}
	for _, pod := range pods {
		for _, container := range pod.containers {
			if len(lacking)+len(t.Push.GetComparisons()) >= keptComparisons {
				return lacking
			}
			digest := runningDigest(container)
			if seen[digest] || isCurrent(container, t.Push) || comparisonOf(container, t.Push) != nil {
				continue
			}
			seen[digest] = true
			if name := reported(container); name != "" {
				lacking = append(lacking, &pb.Comparison{Pushed: t.Push.GetDigest(), Reported: name, Received: t.Push.GetReceived()})
			}
		}
	}
	return lacking
}

// takeComparisons adds to a track's push the answers that its tag has.
func (r registry) takeComparisons(t *track) {
	tag := r.tag(t.Push.GetImage())
	if len(tag.GetComparisons()) == 0 {
		return
	}
	for _, asked := range r.uncompared(t, t.use.pods) {
		if answer := pushes.Compared(tag, asked); answer != nil {
			t.Push.Comparisons = append(t.Push.Comparisons, answer)
		}
	}
}

// askToCompare asks for the comparisons that a track lacks for these pods, and reports whether there are any to wait for.
// A simulation has nobody to answer, so it waits for none.
func (r registry) askToCompare(t *track, pods []podUse) bool {
	lacking := r.uncompared(t, pods)
	if len(lacking) == 0 || r.in.cluster.View.Simulated {
		return false
	}
	r.watch(&pb.TagWatch{Image: t.Push.GetImage(), Comparisons: lacking})
	return true
}

var comparing = ledger.Say(ledger.Waiting, ledger.AwaitingReady, "the registry is being asked about a digest that a pod reports")

// isComparing reports whether a case waits for a comparison with a tag's push.
func isComparing(decided *pb.Case, image string) bool {
	return slices.ContainsFunc(decided.GetWatches(), func(watch *pb.TagWatch) bool {
		return pushes.RecordNamed(watch.GetImage()).Image == image && len(watch.GetComparisons()) > 0
	})
}

// explainMiss returns a clause on why a container has missed a push, or on what doubt is left, for the end of a message.
func explainMiss(container *pb.Container, push *pb.Push) string {
	comparison := comparisonOf(container, push)
	switch {
	case hasAdmittedDigest(container):
		return "; admission gave it that digest, perhaps from a cache, which the strategy Pin gets around"
	case !pullsTag(container) || !pinnable(push) || comparison.GetResult() != pb.Comparison_RESULT_UNSPECIFIED:
		return ""
	default:
		return "; that may be the same image under another digest, but " + cmp.Or(comparison.GetProblem(), "no registry was asked") +
			". Let Sexton read the registry, or use the strategy Pin"
	}
}
