package refresh

import (
	"cmp"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// To take a refresh back, the case has to know what each container ran before it. That is worked out as a rollout starts, while
// the old pods are there, and counts from when the rollout is seen to have had an effect.

// keptPending is how many writes of one container are remembered that may yet turn out to have been made.
const keptPending = 2

// writes is what a workload's refreshes have done to its containers.
type writes struct {
	// made holds the last write of each container, and pending those that have not been seen to take effect, oldest first.
	made, pending []*pb.Write
}

func containerOf(write *pb.Write) string { return write.GetFormer().GetContainer() }

// last returns a container's last write, if the template is still as that left it, or else nil.
func (ws writes) last(container *pb.Container) *pb.Write {
	write := firstOf(ws.made, func(write *pb.Write) bool { return containerOf(write) == container.GetName() })
	tag, digest := targetOf(write.GetPush(), container.GetName())
	pin := cmp.Or(container.GetDigest(), container.GetAdmissionDigest(), digest)
	if write == nil || container.GetTag() != write.GetFormer().GetRepository()+":"+tag || pin != digest {
		return nil
	}
	return write
}

// targetOf returns the bare tag and the digest that a cause gives a container.
func targetOf(cause *pb.Push, container string) (tag, digest string) {
	images := cause.GetRollback().GetImages()
	if len(images) == 0 {
		return imagename.BareTag(cause.GetImage()), cause.GetDigest()
	}
	// A container that has been added since goes with the others of its tag.
	former := cmp.Or(firstOf(images, func(image *pb.FormerImage) bool { return image.GetContainer() == container }), images[0])
	return former.GetTag(), former.GetDigest()
}

// of returns the last writes of a track's containers, as far as they were its own.
func (ws writes) of(t *track) (own []*pb.Write) {
	for _, container := range t.use.template {
		if write := ws.last(container); write != nil && (write.GetPush().GetMove() != nil) == t.followsVersions() {
			own = append(own, write)
		}
	}
	return own
}

// moveTo returns the move, or the rollback of one, that has given a use's containers their tag, or nil.
func (ws writes) moveTo(u *use) *pb.Write {
	for _, container := range u.template {
		if write := ws.last(container); write.GetPush().GetMove() != nil {
			return write
		}
	}
	return nil
}

// begin notes what a new rollout is about to do.
func (ws *writes) begin(in *input, running []*track, stamp string) {
	if !in.hasWritableTemplate() {
		return
	}
	for _, t := range running {
		for _, container := range t.use.template {
			write := &pb.Write{Former: ws.formerImage(in, t, container), Push: identityOf(t.Push), Stamp: stamp}
			write.OnlyRemoved = !sharedMethod(running).writesTemplate
			isOwn := func(other *pb.Write) bool { return containerOf(other) == container.GetName() }
			if count(ws.pending, isOwn) >= keptPending {
				oldest := slices.IndexFunc(ws.pending, isOwn)
				ws.pending = slices.Delete(ws.pending, oldest, oldest+1)
			}
			ws.pending = append(ws.pending, write)
		}
	}
}

// followDigests gives the pending writes of a rollout the digests that its tracks have now, since a look-up can correct one.
func (ws *writes) followDigests(running []*track, stamp string) {
	for _, write := range ws.pending {
		t := firstOf(running, func(t *track) bool { return pushes.Key(t.Push) == pushes.Key(write.GetPush()) })
		if t != nil && write.GetStamp() == stamp {
			write.Push.Digest, write.Push.Children = t.Push.GetDigest(), t.Push.GetChildren()
		}
	}
}

// identityOf returns a cause without what only its track needs.
func identityOf(cause *pb.Push) *pb.Push {
	push := proto.CloneOf(cause)
	push.Comparisons, push.Clusters = nil, nil
	return push
}

// catchUp learns which writes have been made, and which of those have finished.
func (ws *writes) catchUp(in *input, progress *pb.Attempt) {
	var stillPending []*pb.Write
	for _, write := range ws.pending {
		isUnderWay := write.GetStamp() == progress.GetStamp()
		switch {
		case in.hasStamp(write.GetStamp()) || isUnderWay && progress.GetBegun():
			ws.made = append(filter(ws.made, func(other *pb.Write) bool { return containerOf(other) != containerOf(write) }), write)
		case isUnderWay || !write.GetOnlyRemoved() && isLater(write.GetStamp(), in.lastStamp()):
			stillPending = append(stillPending, write)
		}
	}
	isInTemplate := func(write *pb.Write) bool { return in.inTemplate(&pb.Container{Name: containerOf(write)}) != nil }
	ws.made, ws.pending = filter(ws.made, isInTemplate), filter(stillPending, isInTemplate)
	for _, write := range ws.made {
		if !write.GetProven() && progress == nil && in.isAtRest() {
			write.Finished, write.Proven = true, len(in.Pods) > 0
		}
	}
}

// finish notes that every pod is ready with the writes of a rollout.
func (ws *writes) finish(stamp string) {
	for _, write := range ws.made {
		write.Finished = write.GetFinished() || write.GetStamp() == stamp
	}
}

// isUndoable reports whether it is known exactly what the write of a rollout replaces.
func (ws writes) isUndoable(stamp string) bool {
	own := filter(ws.pending, func(write *pb.Write) bool { return write.GetStamp() == stamp })
	return len(own) > 0 && !slices.ContainsFunc(own, func(write *pb.Write) bool { return write.GetFormer().GetProblem() != "" })
}

// formerImage returns what a container goes back to if a track's refresh is taken back. An earlier refresh that never finished
// is passed over, since that may be just as broken.
func (ws writes) formerImage(in *input, t *track, container *pb.Container) *pb.FormerImage {
	former := &pb.FormerImage{Container: container.GetName(), Repository: imagename.Repository(container.GetTag())}
	switch last := ws.last(container); {
	case t.rollsBack():
		former.Tag, former.Digest = targetOf(t.Push, container.GetName())
	case last != nil && !last.GetFinished() && !in.isAtRest():
		former = proto.CloneOf(last.GetFormer())
	default:
		former.Tag, former.Digest, former.Problem = runningImage(in, container, t, ws.last(container))
	}
	if former.GetProblem() == "" && !t.followsVersions() && former.GetTag() != t.use.tag() {
		former.Digest, former.Problem = "", "its pods had yet to change to that tag"
	}
	return former
}

// podsBefore returns the pods that show what ran before a track's push: the ready ones if there are any, but none that has
// pulled that push ahead of the others.
func podsBefore(in *input, t *track) []*pb.Object {
	isAhead := map[*pb.Object]bool{}
	for _, pod := range t.use.pods {
		isAhead[pod.Object] = !t.changesTag() && provablyHas(pod, t.Push)
	}
	pods := filter(in.Pods, func(pod *pb.Object) bool { return !isAhead[pod] })
	if slices.ContainsFunc(pods, isReady) {
		return filter(pods, isReady)
	}
	return pods
}

// runningImage returns the bare tag and the digest that the pods run in one of the template's containers, or why they have no
// single one.
func runningImage(in *input, wanted *pb.Container, t *track, last *pb.Write) (tag, digest, problem string) {
	for _, pod := range podsBefore(in, t) {
		container := firstOf(pod.GetPod().GetContainers(), func(c *pb.Container) bool { return c.GetName() == wanted.GetName() })
		if container == nil || !hasImage(container) && !isReady(pod) {
			continue
		}
		// Admission may have moved the image to a mirror, or put a digest in the tag's place.
		named := cmp.Or(container.GetTag(), wanted.GetTag())
		running := indexOf(runningDigest(container), last.GetPush(), tagOf(in.cluster, in.Workload, wanted.GetTag()).GetLookUp())
		switch {
		case path.Base(imagename.Repository(named)) != path.Base(imagename.Repository(wanted.GetTag())):
			return "", "", "pod " + pod.GetRef().GetName() + " ran an image of another repository"
		case !tellsDigest(container):
			return "", "", "pod " + pod.GetRef().GetName() + " reported no digest of its registry"
		case digest != "" && (digest != running || tag != imagename.BareTag(named)):
			return "", "", "its pods ran several images"
		}
		tag, digest = imagename.BareTag(named), running
	}
	if digest == "" {
		return imageWithoutPods(in, wanted, t)
	}
	return tag, digest, ""
}

// indexOf returns the digest of the index that a platform's digest is known to be in, or else that digest itself. To pin one
// platform's would break the nodes of the others.
func indexOf(digest string, last *pb.Push, found *pb.LookUp) string {
	switch {
	case slices.Contains(last.GetChildren(), digest):
		return last.GetDigest()
	case slices.Contains(found.GetChildren(), digest):
		return found.GetDigest()
	default:
		return digest
	}
}

// imageWithoutPods is runningImage for a workload that has no pod to tell.
func imageWithoutPods(in *input, wanted *pb.Container, t *track) (tag, digest, problem string) {
	if pin := cmp.Or(wanted.GetDigest(), wanted.GetAdmissionDigest()); pin != "" {
		return imagename.BareTag(wanted.GetTag()), pin, ""
	}
	// Where no pod is meant to be, as in a CronJob, the next one would have got the last build of the tag that it leaves.
	known := tagOf(in.cluster, in.Workload, wanted.GetTag())
	digest = known.GetLookUp().GetDigest()
	if last := pushes.Current(known, in.cluster.Name); pinnable(last) && (digest == "" || !pushes.LookedUp(known, last)) {
		digest = last.GetDigest()
	}
	if in.wantedPods(0) == 0 && t.changesTag() && digest != "" {
		return imagename.BareTag(wanted.GetTag()), digest, ""
	}
	return "", "", "no pod was running it, and its template had no pin"
}
