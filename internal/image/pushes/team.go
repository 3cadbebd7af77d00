package pushes

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/namespaces"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A push for some namespaces is stored in a team's record of the tag, which has only the deliveries for just that set. The
// gateway answers from that record alone. Each of the namespaces then goes by a record of its own, which takes in the common
// record and the teams', and has its own look-ups. No other namespace reads any of these, so the push cannot bear on it.
//
// A team's record is named like that of a namespace in no cluster, so a planner that does not know it passes over it.

// keptRepeats is how many repeats a record keeps for the namespaces' records to take.
const keptRepeats = 8

// TeamRecord returns the record in which a tag's deliveries for some namespaces are stored. For all, that is the common one.
func TeamRecord(image string, only namespaces.Set) Record {
	return Record{Image: image, Namespace: strings.Join(only, ",")}
}

// RecordOf returns the record in which a delivery is stored.
func RecordOf(push *pb.Push) Record { return TeamRecord(push.GetImage(), push.GetOnlyNamespaces()) }

// IsTeams reports whether the record is a team's.
func (r Record) IsTeams() bool { return r.Cluster == "" && !r.IsCommon() }

// IsFor reports whether the workloads in a namespace may go by the record, or by one that takes it in.
func (r Record) IsFor(cluster, namespace string) bool {
	if r.IsTeams() {
		return namespaces.Set(strings.Split(r.Namespace, ",")).Has(namespace)
	}
	return r.IsCommon() || r.Cluster == cluster && r.Namespace == namespace
}

// Takes reports whether a namespace's record takes in a team's. Another team may have the same namespaces in another cluster.
func (r Record) Takes(team *pb.Tag) bool {
	covers := func(push *pb.Push) bool { return push != nil && Covers(push, r.Cluster) }
	inCluster := slices.ContainsFunc(team.GetPushes(), covers) || covers(team.GetLate())
	return inCluster && RecordNamed(team.GetImage()).IsFor(r.Cluster, r.Namespace)
}

// IsForNamespace reports whether a push's token lets it reach a namespace.
func IsForNamespace(push *pb.Push, namespace string) bool {
	return namespaces.Set(push.GetOnlyNamespaces()).Has(namespace)
}

// FindIn returns a push as a namespace's tag has it, or nil. It is Find, except that another record's push may have the same id.
func FindIn(tag *pb.Tag, push *pb.Push, cluster string) *pb.Push {
	for i, known := range slices.Backward(tag.GetPushes()) {
		if known.GetId() == push.GetId() && isOfSameRecord(known, push) {
			return Find(&pb.Tag{Pushes: tag.GetPushes()[:i+1]}, push.GetId(), cluster)
		}
	}
	return nil
}

func isOfSameRecord(a, b *pb.Push) bool {
	return slices.Equal(a.GetOnlyNamespaces(), b.GetOnlyNamespaces())
}

func isTeams(push *pb.Push) bool { return len(push.GetOnlyNamespaces()) > 0 }

// WithTeams returns a tag's common record once a team has pushed the tag, or nil if it says so already.
func WithTeams(common *pb.Tag, image string) *pb.Tag {
	if common.GetHasTeams() {
		return nil
	}
	tag := &pb.Tag{Image: image, HasTeams: true}
	proto.Merge(tag, common)
	return tag
}

// keepRepeat remembers a delivery that repeats a push, if a namespace may have had another record's push since.
func keepRepeat(tag *pb.Tag, push *pb.Push, repeated string, now time.Time) {
	if !isTeams(push) && !tag.GetHasTeams() {
		return
	}
	if !isTeams(push) {
		push.After = Newest(tag)
	}
	push.Id = repeated
	receive(push, now, Newest(tag), Newest(&pb.Tag{Pushes: tag.GetRepeats()}))
	tag.Repeats = append(tag.Repeats, push)
	tag.Repeats = tag.Repeats[max(0, len(tag.Repeats)-keptRepeats):]
}

// arrival is a push or a repeat that a namespace's record has yet to take in.
type arrival struct {
	*pb.Push
	isRepeat bool
}

// compareArrivals puts each of a team's pushes, and each repeat, behind the common push that it came after, whatever the
// gateways' clocks said.
func compareArrivals(a, b arrival) int {
	place := func(x arrival) (time.Time, int) {
		if x.isRepeat || isTeams(x.Push) {
			return x.GetAfter().AsTime(), 1
		}
		return x.GetReceived().AsTime(), 0
	}
	commonA, rankA := place(a)
	commonB, rankB := place(b)
	return cmp.Or(commonA.Compare(commonB), cmp.Compare(rankA, rankB), a.GetReceived().AsTime().Compare(b.GetReceived().AsTime()))
}

// fromTeams returns what the teams' records, and the common one's repeats, have had since a namespace's own record was stored.
// It notes in the merged tag that those are taken, and gives that a team's late delivery.
func (r Record) fromTeams(tag, common, own *pb.Tag, teams []*pb.Tag) (arrivals []arrival) {
	if len(teams) == 0 {
		return nil
	}
	tag.Took = map[string]*timestamppb.Timestamp{}
	takeNew := func(key string, all []*pb.Push, areRepeats bool) {
		for _, push := range r.since(own.GetTook()[key], all) {
			arrivals = append(arrivals, arrival{push, areRepeats})
		}
		if len(all) > 0 {
			tag.Took[key] = all[len(all)-1].GetReceived()
		}
	}
	takeNew("repeats", common.GetRepeats(), true)
	for _, team := range teams {
		name := RecordNamed(team.GetImage()).Namespace
		takeNew("pushes for "+name, team.GetPushes(), false)
		takeNew("repeats for "+name, team.GetRepeats(), true)
		if late, key := team.GetLate(), "late for "+name; late != nil && Covers(late, r.Cluster) {
			tag.Took[key] = late.GetReceived()
			if !proto.Equal(late.GetReceived(), own.GetTook()[key]) {
				tag.Late = late
			}
		}
	}
	return arrivals
}
