package pushes

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// What a namespace's pull secrets find out about a tag is for that namespace alone. So the tag has one common record, with
// the deliveries and Sexton's own look-ups, and one for each such namespace. That one has the namespace's look-ups, the
// pushes that they found, and copies of the common pushes. Nothing ever goes from it to the common record.

// Record identifies one of a tag's records. The common one has only an image.
type Record struct {
	Image              string
	Cluster, Namespace string
}

// beforeNamespace has spaces, which no image has.
const beforeNamespace = " in "

// RecordNamed is the reverse of Name.
func RecordNamed(name string) Record {
	image, place, _ := strings.Cut(name, beforeNamespace)
	slash := strings.LastIndexByte(place, '/') // A cluster's name may have one too.
	return Record{Image: image, Cluster: place[:max(slash, 0)], Namespace: place[slash+1:]}
}

// Name is what the stored record, and a watch for it, have as their image.
func (r Record) Name() string {
	if r.IsCommon() {
		return r.Image
	}
	return r.Image + beforeNamespace + r.Cluster + "/" + r.Namespace
}

// IsCommon reports whether the record is no namespace's.
func (r Record) IsCommon() bool { return r.Namespace == "" }

// Merge returns the tag as a namespace knows it: its own record, and the common pushes that have come since that was
// stored. Either record may be nil. The result shares their pushes.
func (r Record) Merge(common, own *pb.Tag) *pb.Tag {
	if common == nil && own == nil {
		return nil
	}
	tag := &pb.Tag{
		Image: r.Image, Pushes: slices.Clip(own.GetPushes()), LookUp: own.GetLookUp(), Comparisons: own.GetComparisons(),
		Late: own.GetLate(), TookPush: own.GetTookPush(), TookLate: own.GetTookLate(), Selections: own.GetSelections(),
	}
	for _, push := range common.GetPushes() {
		isNew := tag.GetTookPush() == nil || push.GetReceived().AsTime().After(tag.GetTookPush().AsTime())
		if isNew && Covers(push, r.Cluster) {
			r.take(tag, push)
		}
	}
	if late := common.GetLate(); late != nil && Covers(late, r.Cluster) && !proto.Equal(late.GetReceived(), tag.GetTookLate()) {
		tag.Late, tag.TookLate = late, late.GetReceived()
	}
	return tag
}

// take adds a common push to a namespace's tag. It is a repeat there if the namespace's own look-up has found it already.
func (r Record) take(tag *pb.Tag, push *pb.Push) {
	tag.TookPush = push.GetReceived()
	if current := Current(tag, r.Cluster); push.GetRepeats() == "" && current != nil && isRepeat([]*pb.Push{current}, push) {
		push = proto.CloneOf(push)
		push.Repeats = current.GetId()
	}
	if push.GetReceived().AsTime().After(Newest(tag).AsTime()) {
		tag.Pushes = trim(append(tag.Pushes, push))
		return
	}
	// The planner's clock has dated one of the namespace's pushes after this one, which came later all the same.
	add(tag, proto.CloneOf(push), TakenAt(push))
}

// KeepLate gives a merged tag back the late delivery that it had as a look-up began. Sexton's own look-up may have failed
// meanwhile, and so have taken that out of the common record.
func (r Record) KeepLate(before, merged *pb.Tag) {
	if !r.IsCommon() && merged != nil && merged.GetLate() == nil && before.GetLate() != nil {
		merged.Late, merged.TookLate = before.GetLate(), before.GetTookLate()
	}
}

// Claim marks the pushes that a look-up has added to a tag as the namespace's own.
func (r Record) Claim(before, after *pb.Tag) {
	for _, push := range after.GetPushes() {
		if !r.IsCommon() && push.GetReceived().AsTime().After(Newest(before).AsTime()) {
			push.Clusters, push.Namespace = []string{r.Cluster}, r.Namespace
		}
	}
}

// Own returns a record's pushes, without the copies that a namespace's record has of the common ones.
func Own(tag *pb.Tag) []*pb.Push {
	namespace := RecordNamed(tag.GetImage()).Namespace
	return slices.DeleteFunc(slices.Clone(tag.GetPushes()), func(push *pb.Push) bool { return push.GetNamespace() != namespace })
}
