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
			parts = append(parts, part)
			size = 0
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
		if added, entry := foldOne(cluster, answer, item); entry != nil {
			records = append(records, added...)
			entries = append(entries, entry)
		}
	}
	return records, entries
}

// foldOne is Fold for one of the answer's rulings. It returns nothing for an approval of an action that someone refused
// while the answer was being given.
func foldOne(cluster *view.Cluster, answer *pb.Answer, item *pb.Ruling) (records []proto.Message, entry *pb.Entry) {
	ruling := proto.CloneOf(item)
	ruling.Kind = answer.GetKind()
	ruling.Actor, ruling.Note, ruling.Time = answer.GetActor(), answer.GetNote(), answer.GetTime()
	entry = entryFor(answer, ruling)
	ruling.Ids = append(ruling.Ids, entry.GetId())
	if view.IsRefusal(ruling.GetKind()) {
		inheritIDs(ruling, cluster.Ruling(ruling.GetTicket()))
		return []proto.Message{ruling}, entry
	}
	refusals := policy.ActionOf(ruling).Refusals(cluster)
	if len(refusals) > 0 {
		if !answer.GetTakesBack() {
			return nil, nil
		}
		entry.Message += ", which takes back " + DescribeRefusal(refusals[0])
	}
	for _, refusal := range refusals {
		if refusal.GetTicket() != ruling.GetTicket() { // Under the same ticket, the ruling itself replaces it.
			records = append(records, Removal(refusal))
		}
	}
	return append(records, ruling), entry
}

// foldRecovered is Fold for the refusals that a watcher has brought back from its cluster's Lease. Each keeps who gave it,
// and when. Anything else in the answer is ignored, since a watcher must not be able to approve.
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
		records = append(records, refusal)
		entries = append(entries, entry)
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

// wording is how the ledger puts one kind of answer.
type wording struct{ action, result, reason, verb string }

func wordingOf(kind pb.Ruling_Kind, action string) wording {
	switch kind {
	case pb.Ruling_KIND_APPROVED:
		return wording{ledger.Approve, ledger.Done, ledger.Approved, "approved"}
	case pb.Ruling_KIND_REJECTED:
		return wording{ledger.Reject, ledger.Done, ledger.RejectedByOperator, "rejected"}
	case pb.Ruling_KIND_DROPPED:
		return wording{ledger.Drop, ledger.Done, ledger.Dropped, "dropped the dead letter of"}
	case pb.Ruling_KIND_REQUESTED:
		if action == ledger.Rollback {
			return wording{ledger.Rollback, ledger.Waiting, ledger.Requested, "asked with `sexton undo` to take back"}
		}
		return wording{ledger.Delete, ledger.Waiting, ledger.Requested, "asked with `sexton reap` for"}
	default: // No policy acts on such a ruling.
		return wording{ledger.Decide, ledger.Failed, ledger.Internal, "gave an answer that this release does not know to"}
	}
}

func entryFor(answer *pb.Answer, ruling *pb.Ruling) *pb.Entry {
	words := wordingOf(answer.GetKind(), ruling.GetAction())
	entry := &pb.Entry{
		Id:      ledger.ID(answer.GetId(), ruling.GetTicket()),
		Time:    answer.GetTime(),
		Cluster: answer.GetCluster(),
		Target:  ruling.GetTarget(),
		Rule:    ledger.LeadRule(ruling.GetRules()),
		Rules:   ruling.GetRules(),
		Actor:   answer.GetActor(),
		Note:    answer.GetNote(),
		Action:  words.action,
		Result:  words.result,
		Reason:  words.reason,
		Message: ledger.Who(answer.GetActor()) + " " + words.verb + " " + describe(ruling) + ledger.Because(answer.GetNote()),
	}
	if ids := ruling.GetIds(); len(ids) > 0 {
		entry.Cause = ids[0]
	}
	if words.action == ledger.Rollback { // `sexton why` then shows it with the push that it takes back.
		entry.Cause = ruling.GetPush().GetId()
	}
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
