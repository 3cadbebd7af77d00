package answers

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Release 0.1.0 stores a rejection with only its ticket, and a drop as a mark on an outcome and then on its case. An edit
// of the rule would end both. This file makes lasting refusals of what is stored in those forms.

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
			rulings = append(rulings, rejections(cluster, ruling)...)
			replaced = append(replaced, ruling)
		}
	}
	for decided := range cluster.Cases() {
		for _, refusal := range marked(cluster, decided) {
			if len(policy.ActionOf(refusal).Refusals(cluster)) == 0 {
				refusal.Time = cmp.Or(refusal.GetTime(), timestamppb.New(now))
				rulings = append(rulings, refusal)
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
	if !cluster.View.IsAboutWorkload(view.KeyOf(old.GetCaseKey())) {
		// Only the rejection of a delete outlasts its case. Any other has lapsed with it, and matches nothing as a delete.
		rulings = append(rulings, aboutTrackedCommand(decided))
	}
	for _, i := range rejectedTracks(cluster, decided, old.GetTicket()) {
		rulings = append(rulings, aboutTrack(decided, i))
	}
	for _, ruling := range rulings {
		ruling.Cluster, ruling.CaseKey, ruling.TargetUid = old.GetCluster(), old.GetCaseKey(), old.GetTargetUid()
		ruling.Ticket, ruling.Kind, ruling.Time = ledger.ID(old.GetTicket(), pushes.Key(ruling.GetPush())), old.GetKind(), old.GetTime()
	}
	return rulings
}

// rejectedTracks returns the index of the track that a ticket stands for. A standing does not name its ticket once it
// has been answered, or under a pause. But the case lists one for each unsettled track that needs approval, in their order.
// If the rules have changed too much to tell which track it is, all that it may be are returned.
func rejectedTracks(cluster *view.Cluster, decided *pb.Case, ticket string) []int {
	var unsettled, asking []int
	for i, standing := range decided.GetStandings() {
		track := view.TrackAt(decided, i)
		if track.GetPush() == nil || track.GetPhase() == pb.Track_PHASE_SETTLED {
			continue
		}
		if standing.GetTicket() == ticket {
			return []int{i}
		}
		unsettled = append(unsettled, i)
		if needsApproval(cluster, standing.GetRules()) {
			asking = append(asking, i)
		}
	}
	tickets := decided.GetTickets()
	switch position := slices.Index(tickets, ticket); {
	case position < 0: // It has lapsed, as after a newer push.
		return nil
	case len(tickets) == len(unsettled):
		return []int{unsettled[position]}
	case len(tickets) == len(asking):
		return []int{asking[position]}
	default:
		return unsettled
	}
}

func needsApproval(cluster *view.Cluster, ruleKeys []string) bool {
	return slices.ContainsFunc(cluster.Rules.All(), func(rule *rules.Common) bool {
		return rule.Mode == rules.Approve && slices.Contains(ruleKeys, rule.Key)
	})
}

// marked returns the rulings for the refusals that are only marked on a case, or on the outcomes of its commands.
func marked(cluster *view.Cluster, decided *pb.Case) (rulings []*pb.Ruling) {
	if memory := decided.GetErrand(); memory.GetDropped() {
		ruling := aboutTrackedCommand(decided)
		ruling.Ticket, ruling.Kind = ledger.ID(memory.GetWish(), ledger.Dropped), pb.Ruling_KIND_DROPPED
		rulings = append(rulings, ruling)
	}
	for _, command := range decided.GetCommands() {
		if cluster.Outcome(command.GetId()).GetResolution() != pb.Outcome_RESOLUTION_DROP {
			continue
		}
		for _, ruling := range Issued(decided, command) {
			ruling.Kind = pb.Ruling_KIND_DROPPED
			rulings = append(rulings, ruling)
		}
	}
	return append(rulings, refusedTracks(decided)...)
}

// refusedTracks returns the rulings for refreshes that were turned down after they had begun. The track was settled,
// and only its standing says why. Without a ruling, a reload would bring the image in.
func refusedTracks(decided *pb.Case) (rulings []*pb.Ruling) {
	for i, standing := range decided.GetStandings() {
		settled := view.TrackAt(decided, i).GetPhase() == pb.Track_PHASE_SETTLED
		// A standing with an action ticket is from this release, and its refusal may just have been taken back.
		if !settled || !policy.IsRefusal(standing.GetReason()) || standing.GetActionTicket() != "" {
			continue
		}
		ruling := aboutTrack(decided, i)
		ruling.Ticket = ledger.ID(decided.GetKey().GetUid(), pushes.Key(ruling.GetPush()), standing.GetReason())
		ruling.Kind, ruling.Time = pb.Ruling_KIND_REJECTED, standing.GetSince()
		if standing.GetReason() == ledger.Dropped {
			ruling.Kind = pb.Ruling_KIND_DROPPED
		}
		rulings = append(rulings, ruling)
	}
	return rulings
}

func aboutTrack(decided *pb.Case, i int) *pb.Ruling {
	standing := decided.GetStandings()[i]
	ruling := about(decided, ledger.Refresh, view.TrackAt(decided, i).GetPush(), standing.GetRules())
	ruling.Ids = idsOf(standing)
	return ruling
}

func aboutTrackedCommand(decided *pb.Case) *pb.Ruling {
	ruling := about(decided, cmp.Or(view.TrackedAction(decided), ledger.Delete), nil, nil)
	ruling.Ids = idsOf(decided.GetStandings()...)
	return ruling
}

// idsOf returns the ids under which an operator last saw an action, so that `sexton approve` goes on taking them.
func idsOf(standings ...*pb.Standing) (ids []string) {
	for _, standing := range standings {
		if standing.GetId() != "" {
			ids = append(ids, standing.GetId())
		}
	}
	return ids
}
