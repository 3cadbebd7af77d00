package answers

import (
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// partSize is about how many bytes of rulings one message holds, which is half of what NATS allows by default.
const partSize = 512 << 10

// Split returns an answer with these rulings, all of one cluster, in parts that each fit a message.
func Split(answer *pb.Answer, rulings []*pb.Ruling) (parts []*pb.Answer) {
	size := 0
	for _, ruling := range rulings {
		if len(parts) == 0 || size > partSize {
			part := proto.CloneOf(answer)
			part.Cluster, part.Id = ruling.GetCluster(), answer.GetId()+"-"+strconv.Itoa(len(parts))
			parts, size = append(parts, part), 0
		}
		last := parts[len(parts)-1]
		last.Rulings = append(last.Rulings, ruling)
		size += proto.Size(ruling)
	}
	return parts
}

// Fold returns the records that an answer adds to a cluster's state, and its entries for the ledger. Folding it again
// gives the same rulings, and entries with the same ids.
func Fold(cluster *view.Cluster, answer *pb.Answer) (records []proto.Message, entries []*pb.Entry) {
	if answer.GetId() == ledger.RecoveredAnswer {
		return foldRecovered(answer)
	}
	for _, item := range answer.GetRulings() {
		ruling := proto.CloneOf(item)
		ruling.Kind, ruling.Actor, ruling.Note, ruling.Time = answer.GetKind(), answer.GetActor(), answer.GetNote(), answer.GetTime()
		var ended []*pb.Ruling
		if !view.IsRefusal(answer.GetKind()) {
			ended = policy.ActionOf(ruling).Refusals(cluster)
		}
		if len(ended) > 0 && !answer.GetTakesBack() { // Someone refused it while this answer was being given.
			continue
		}
		for _, refusal := range ended {
			if refusal.GetTicket() != ruling.GetTicket() {
				records = append(records, Removal(refusal))
			}
		}
		entry := entryFor(answer, ruling)
		if len(ended) > 0 {
			entry.Message += ", which takes back " + DescribeRefusal(ended[0])
		}
		ruling.Ids = append(ruling.Ids, entry.GetId())
		if view.IsRefusal(ruling.GetKind()) {
			inheritIDs(ruling, cluster.Ruling(ruling.GetTicket()))
		}
		records, entries = append(records, ruling), append(entries, entry)
	}
	return records, entries
}

// foldRecovered keeps who gave each refusal, and when. It takes nothing but refusals, since a watcher wrote the answer.
func foldRecovered(answer *pb.Answer) (records []proto.Message, entries []*pb.Entry) {
	for _, refusal := range answer.GetRulings() {
		if !view.IsRefusal(refusal.GetKind()) || refusal.GetCluster() != answer.GetCluster() {
			continue
		}
		entry := entryFor(&pb.Answer{
			Id: ledger.ID(answer.GetId(), answer.GetTime().AsTime().String()), Cluster: answer.GetCluster(), Time: answer.GetTime(),
			Kind: refusal.GetKind(), Actor: refusal.GetActor(), Note: refusal.GetNote(),
		}, refusal)
		entry.Message += "; the store had lost that, and it has come back from the cluster"
		records, entries = append(records, refusal), append(entries, entry)
	}
	return records, entries
}

// inheritIDs lets the ids of a refusal take back the one that replaces it, as when two operators reject one action.
func inheritIDs(refusal, replaced *pb.Ruling) {
	for _, id := range replaced.GetIds() {
		if view.IsRefusal(replaced.GetKind()) && !slices.Contains(refusal.GetIds(), id) {
			refusal.Ids = append(refusal.Ids, id)
		}
	}
}

// Removal returns the record that takes a ruling's place.
func Removal(ruling *pb.Ruling) *pb.Removed {
	return &pb.Removed{Cluster: ruling.GetCluster(), Record: &pb.Removed_RulingTicket{RulingTicket: ruling.GetTicket()}}
}

func entryFor(answer *pb.Answer, ruling *pb.Ruling) *pb.Entry {
	entry := &pb.Entry{
		Id: ledger.ID(answer.GetId(), ruling.GetTicket()), Time: answer.GetTime(), Cluster: answer.GetCluster(), Target: ruling.GetTarget(),
		Rule: ledger.LeadRule(ruling.GetRules()), Rules: ruling.GetRules(), Actor: answer.GetActor(), Note: answer.GetNote(), Result: ledger.Done,
	}
	if ids := ruling.GetIds(); len(ids) > 0 {
		entry.Cause = ids[0]
	}
	var deed string
	switch answer.GetKind() {
	case pb.Ruling_KIND_APPROVED:
		entry.Action, entry.Reason, deed = ledger.Approve, ledger.Approved, "approved "
	case pb.Ruling_KIND_REJECTED:
		entry.Action, entry.Reason, deed = ledger.Reject, ledger.RejectedByOperator, "rejected "
	case pb.Ruling_KIND_DROPPED:
		entry.Action, entry.Reason, deed = ledger.Drop, ledger.Dropped, "dropped the dead letter of "
	default:
		entry.Action, entry.Result, entry.Reason, deed = ledger.Delete, ledger.Waiting, ledger.Requested, "asked with `sexton reap` for "
	}
	entry.Message = ledger.Who(answer.GetActor()) + " " + deed + describe(ruling) + ledger.Because(answer.GetNote())
	return entry
}

// DescribeRefusal names a rejection or a drop by who gave it, and why.
func DescribeRefusal(refusal *pb.Ruling) string {
	noun := "the rejection"
	if refusal.GetKind() == pb.Ruling_KIND_DROPPED {
		noun = "the drop"
	}
	return noun + " by " + ledger.Who(refusal.GetActor()) + ledger.Because(refusal.GetNote())
}

// nouns holds the words for the actions whose names are only verbs.
var nouns = map[string]string{ledger.Adopt: "adoption", ledger.Finalize: "finalization", ledger.AddFinalizer: "adding of a finalizer"}

func describe(ruling *pb.Ruling) string {
	switch push := ruling.GetPush(); {
	case ruling.GetCaseKey() == nil:
		return "the rule as a whole"
	case push == nil:
		return "this " + cmp.Or(nouns[ruling.GetAction()], ruling.GetAction())
	case len(push.GetChanges()) > 0:
		return "the reload for " + push.GetImage()
	case push.GetDigest() == "":
		return "the refresh for " + push.GetImage()
	default:
		return "the refresh for " + push.GetImage() + "@" + imagename.Short(push.GetDigest())
	}
}
