package pushes

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// What a namespace's pull secrets find out about a tag is for that namespace alone. So the tag has one common record, with
// the deliveries and Sexton's own look-ups, and one for each such namespace. That one has the namespace's look-ups, the
// pushes that they found, and copies of the common pushes. Nothing ever goes from it to the common record. A namespace has such a
// record too if a team has pushed the tag for it (team.go).

// Record identifies one of a tag's records. The common one has only an image, and a team's has its set as the namespace.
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

// IsCommon reports whether the record is no namespace's, and no team's.
func (r Record) IsCommon() bool { return r.Namespace == "" }

// Merge returns the tag as a namespace knows it: its own record, and the pushes that have come since that was stored, in
// the common record and in those of teams that it Takes. Any record may be nil. The result shares their pushes.
func (r Record) Merge(common, own *pb.Tag, teams ...*pb.Tag) *pb.Tag {
	if common == nil && own == nil && len(teams) == 0 {
		return nil
	}
	tag := &pb.Tag{
		Image: r.Image, Pushes: slices.Clip(own.GetPushes()), LookUp: own.GetLookUp(), Comparisons: own.GetComparisons(),
		Late: own.GetLate(), TookPush: own.GetTookPush(), TookLate: own.GetTookLate(), Selections: own.GetSelections(),
	}
	arrivals := r.fromTeams(tag, common, own, teams)
	for _, push := range r.since(own.GetTookPush(), common.GetPushes()) {
		arrivals = append(arrivals, arrival{Push: push})
		tag.TookPush = push.GetReceived()
	}
	slices.SortStableFunc(arrivals, compareArrivals)
	for _, next := range arrivals {
		if push := r.judge(tag, next); push != nil {
			take(tag, push)
		}
	}
	if late := common.GetLate(); late != nil && Covers(late, r.Cluster) && !proto.Equal(late.GetReceived(), tag.GetTookLate()) {
		tag.Late, tag.TookLate = late, late.GetReceived()
	}
	return tag
}

// since returns those of some pushes that cover the record's cluster and came after the last one that it took, if any.
func (r Record) since(took *timestamppb.Timestamp, all []*pb.Push) []*pb.Push {
	return slices.DeleteFunc(slices.Clone(all), func(push *pb.Push) bool {
		return !Covers(push, r.Cluster) || took != nil && !push.GetReceived().AsTime().After(took.AsTime())
	})
}

// judge returns an arrival as a namespace's tag is to have it, or nil if it adds nothing. The gateway has judged it only by the
// record that it is from, and the namespace's current push may be another record's, or what its own look-up has found.
func (r Record) judge(tag *pb.Tag, next arrival) *pb.Push {
	current := Current(tag, r.Cluster)
	if current == nil {
		return next.Push
	}
	involvesTeam := isTeams(current) || isTeams(next.Push)
	isKnown := isRepeat([]*pb.Push{current}, next.Push)
	cameLate := !isKnown && !isOfSameRecord(current, next.Push) && isLate([]*pb.Push{current}, next.Push, TakenAt(next.Push))
	switch {
	case next.isRepeat && (isKnown || cameLate || !involvesTeam):
		return nil
	case next.GetRepeats() != "" && !involvesTeam:
		return next.Push
	case cameLate: // It causes nothing unless the registry confirms it.
		tag.Late = repeating(next.Push, "")
		return repeating(next.Push, current.GetId())
	case isKnown:
		return repeating(next.Push, current.GetId())
	default:
		return repeating(next.Push, "")
	}
}

// repeating returns a push as a repeat of the one with an id, or with "" as none.
func repeating(push *pb.Push, id string) *pb.Push {
	if push.GetRepeats() != id {
		push = proto.CloneOf(push)
		push.Repeats = id
	}
	return push
}

// take adds another record's push to a namespace's tag.
func take(tag *pb.Tag, push *pb.Push) {
	if push.GetReceived().AsTime().After(Newest(tag).AsTime()) {
		tag.Pushes = trim(append(tag.Pushes, push))
		return
	}
	// Another clock has dated one of the namespace's pushes after this one, which came later all the same.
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

// Own returns a record's pushes, without the copies that a namespace's record has of those of others.
func Own(tag *pb.Tag) []*pb.Push {
	record := RecordNamed(tag.GetImage())
	isCopy := func(push *pb.Push) bool { return !record.IsTeams() && push.GetNamespace() != record.Namespace }
	return slices.DeleteFunc(slices.Clone(tag.GetPushes()), isCopy)
}
