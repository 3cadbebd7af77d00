package policy

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// HeldImage is a push that operators have not let into a workload. A pod that is restarted for any other cause may
// pull it all the same.
type HeldImage struct {
	Track *pb.Track
	// Reason is why the push is held back: one of the keys of heldImageWords.
	Reason string
	// PinsMayFail is set if the workload's next pod may not get the digest that admission gave the last.
	PinsMayFail bool
}

// heldImageWords lists the reasons for which an image is held back from other jobs' evictions, each with its wording.
var heldImageWords = map[string]string{
	ledger.RejectedByOperator: "the rejected image",
	ledger.Dropped:            "the dropped image",
	ledger.AwaitingApproval:   "the unapproved image",
	ledger.AwaitingStage:      "the unstaged image",
	ledger.Paused:             "the paused image",
	ledger.StoreRestored:      "the paused image",
	ledger.StoreDamaged:       "the paused image",
}

// HeldImages returns the pushes that a stored case about a workload shows as rejected, dropped, paused, unapproved or unstaged.
// Such a case has one standing for each of its tracks, in the same order.
func HeldImages(decided *pb.Case) (held []HeldImage) {
	tracks := view.Tracks(decided)
	for i, standing := range decided.GetStandings() {
		// A rollback that is held leaves in place what runs already.
		push := view.TrackAt(decided, i).GetPush()
		if i < len(tracks) && heldImageWords[standing.GetReason()] != "" && len(push.GetChanges()) == 0 && push.GetRollback() == nil {
			held = append(held, HeldImage{Track: tracks[i], Reason: standing.GetReason()})
		}
	}
	for _, refused := range view.RefusedPushes(decided) {
		held = append(held, heldPush(refused.GetPush(), refused.GetReason()))
	}
	return withAdmissionOf(decided, held)
}

func withAdmissionOf(decided *pb.Case, held []HeldImage) []HeldImage {
	for i := range held {
		held[i].PinsMayFail = view.AdmissionProblem(decided) != ""
	}
	return held
}

func heldPush(push *pb.Push, reason string) HeldImage {
	return HeldImage{Track: &pb.Track{Push: push, Names: []string{push.GetImage()}}, Reason: reason}
}

// RefusedImages returns the pushes that stand rejected or dropped in a case about a workload, and are still their tags'
// current ones.
func RefusedImages(cluster *view.Cluster, key view.Key) (held []HeldImage) {
	for _, refusal := range cluster.Refusals(key) {
		push := refusal.GetPush()
		reason := ledger.RejectedByOperator
		if refusal.GetKind() == pb.Ruling_KIND_DROPPED {
			reason = ledger.Dropped
		}
		record := pushes.Record{Image: push.GetImage(), Cluster: cluster.Name, Namespace: cluster.Case(key).GetSubject().GetNamespace()}
		current := pushes.Current(cluster.View.TagAs(record), cluster.Name)
		if current == nil || pushes.Key(current) != pushes.Key(push) { // The workload may go by the common record.
			current = pushes.Current(cluster.View.Tag(push.GetImage()), cluster.Name)
		}
		if current != nil && pushes.Key(current) == pushes.Key(push) {
			held = append(held, heldPush(current, reason))
		}
	}
	return withAdmissionOf(cluster.Case(key), held)
}

// ObjectToReplacing objects to deleting a pod whose replacement would run one of these images, or returns nil.
func ObjectToReplacing(pod *pb.Object, images []HeldImage) *Objection {
	var entering []HeldImage
	for _, held := range images {
		isSame := func(other HeldImage) bool {
			return pushes.Key(other.Track.GetPush()) == pushes.Key(held.Track.GetPush())
		}
		if slices.ContainsFunc(pod.GetPod().GetContainers(), held.WouldEnter) && !slices.ContainsFunc(entering, isSame) {
			entering = append(entering, held)
		}
	}
	return ObjectToPulls(entering)
}

// WouldEnter reports whether a container, once it is made again, would run the image although it does not now.
func (h HeldImage) WouldEnter(container *pb.Container) bool {
	push := h.Track.GetPush()
	staysPinned := container.GetPinnedBySexton() && !h.PinsMayFail
	followsTag := slices.Contains(h.Track.GetNames(), container.GetTag()) && !staysPinned
	// The workload names only the tag. So a digest that Sexton did not pin was added at admission, which asks the registry.
	asksRegistry := container.GetPullPolicy() == "Always" || container.GetDigest() != ""
	// A pushed image reaches a container that asks the registry, and an image built on the node reaches one that does not.
	reached := asksRegistry != push.GetLocal()
	runsIt := push.GetDigest() != "" && strings.HasSuffix(container.GetImageId(), push.GetDigest())
	return followsTag && reached && !runsIt
}

// ObjectToPulls returns the objection to a restart that would bring in these images, or nil if there are none.
func ObjectToPulls(images []HeldImage) *Objection {
	if len(images) == 0 {
		return nil
	}
	var keys, names []string
	for _, held := range images {
		push := held.Track.GetPush()
		name := heldImageWords[held.Reason] + " " + push.GetImage()
		if len(push.GetChanges()) > 0 {
			name = "in the rejected change of " + strings.Join(push.GetChanges(), " and ")
		} else if push.GetDigest() != "" {
			name += "@" + imagename.Short(push.GetDigest())
		}
		keys = append(keys, pushes.Key(push), held.Reason)
		names = append(names, name)
	}
	return &Objection{ID: ledger.ID(keys...), Verdict: ledger.Say(ledger.Held, ledger.WouldPullHeldImage,
		"a new pod would pull %s; replace that with what may run, or accept it with `sexton approve`", strings.Join(names, " and "))}
}
