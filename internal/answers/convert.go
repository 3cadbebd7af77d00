package answers

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/policy"
	"github.com/sexton-dev/sexton/internal/pushes"
	"github.com/sexton-dev/sexton/internal/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Before there were answers, a rejection named only its ticket, and a drop was a mark on an outcome and then on its
// case. An edit of the rule ended both. This file makes lasting refusals of what is still stored in those forms.

// NeedsConversion reports whether a record may be a refusal in one of those forms.
func NeedsConversion(record proto.Message) bool {
	switch record := record.(type) {
	case *pb.Ruling:
		return record.GetKind() == pb.Ruling_KIND_REJECTED && record.GetAction() == ""
	case *pb.Outcome:
		return record.GetResolution() == pb.Outcome_RESOLUTION_DROP
	default:
		return false
	}
}

// Convert returns the records that take the place of a cluster's refusals in those forms. It reads every case.
func Convert(cluster *view.Cluster, now time.Time) (records []proto.Message) {
	var rulings, replaced []*pb.Ruling
	for ruling := range cluster.Rulings() {
		if NeedsConversion(ruling) {
			rulings, replaced = append(rulings, rejections(cluster, ruling)...), append(replaced, ruling)
		}
	}
	for decided := range cluster.Cases() {
		for _, drop := range drops(cluster, decided) {
			if len(policy.ActionOf(drop).Refusals(cluster)) == 0 {
				drop.Kind, drop.Time = pb.Ruling_KIND_DROPPED, timestamppb.New(now)
				rulings = append(rulings, drop)
			}
		}
	}
	byTicket := func(a, b *pb.Ruling) int { return cmp.Compare(a.GetTicket(), b.GetTicket()) }
	slices.SortFunc(rulings, byTicket)
	slices.SortFunc(replaced, byTicket)
	for _, ruling := range rulings {
		records = append(records, ruling)
	}
	for _, ruling := range replaced { // These go last, so that a crash loses none.
		records = append(records, Removal(ruling))
	}
	return records
}

// rejections finds the action of a rejection in its case.
func rejections(cluster *view.Cluster, old *pb.Ruling) (rulings []*pb.Ruling) {
	decided := cluster.Case(view.KeyOf(old.GetCaseKey()))
	if old.GetCaseKey().GetJob() != policy.RefreshJob {
		// Only the rejection of a delete outlasts its case. Any other has lapsed with it, and matches nothing as a delete.
		rulings = append(rulings, about(decided, cmp.Or(decided.GetErrand().GetAction(), ledger.Delete), nil, nil))
	}
	tracks := decided.GetRefresh().GetTracks()
	for i, standing := range decided.GetStandings() {
		// Under a pause its standing does not say which track was rejected, but with one ticket there is no doubt.
		isOnlyOpen := len(decided.GetTickets()) == 1 && standing.GetResult() == ledger.Held
		meant := standing.GetTicket() == old.GetTicket() || standing.GetReason() == ledger.RejectedByOperator ||
			isOnlyOpen && decided.GetTickets()[0] == old.GetTicket()
		if i < len(tracks) && meant {
			rulings = append(rulings, about(decided, ledger.Refresh, tracks[i].GetPush(), standing.GetRules()))
		}
	}
	for _, ruling := range rulings {
		ruling.Cluster, ruling.CaseKey, ruling.TargetUid = old.GetCluster(), old.GetCaseKey(), old.GetTargetUid()
		ruling.Ticket, ruling.Kind, ruling.Time = ledger.ID(old.GetTicket(), pushes.Key(ruling.GetPush())), old.GetKind(), old.GetTime()
	}
	return rulings
}

// drops returns the rulings for the drops that are marked on a case or on the outcomes of its commands.
func drops(cluster *view.Cluster, decided *pb.Case) (rulings []*pb.Ruling) {
	if errand := decided.GetErrand(); errand.GetDropped() {
		ruling := about(decided, errand.GetAction(), nil, nil)
		ruling.Ticket = ledger.ID(errand.GetWish(), ledger.Dropped)
		rulings = append(rulings, ruling)
	}
	for _, command := range decided.GetCommands() {
		if cluster.Outcome(command.GetId()).GetResolution() == pb.Outcome_RESOLUTION_DROP {
			rulings = append(rulings, Issued(decided, command)...)
		}
	}
	return rulings
}
