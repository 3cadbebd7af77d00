package simulate

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxInspections is how many deletes of one rule a plan has checked by live reads.
	maxInspections = 1000
	// queryTargets is the most targets that one question to the deleter has.
	queryTargets = 50
	// queryBytes is the size past which a question takes no further target.
	queryBytes = 256 << 10
)

// AskDeleter puts a question to the cluster's deleter.
type AskDeleter func(*pb.RemovalQuery) (*pb.RemovalAnswer, error)

// Inspect amends a report by what only the deleter's live reads show: parents that are not watched, and what a delete
// would take along.
func (p *Plan) Inspect(report *Report, ask AskDeleter) {
	for _, rule := range p.cluster.Rules.Deleting() {
		if p.applied[rule.Key] == nil {
			continue
		}
		entries := slices.DeleteFunc(slices.Clone(report.Entries), func(entry *pb.Entry) bool {
			target := p.cluster.Object(entry.GetTarget().GetUid())
			// One of the newest gives up its place if it is mentioned.
			mayGo := entry.GetResult() != ledger.Skipped || entry.GetReason() == ledger.AmongNewest
			isDelete := entry.GetAction() == ledger.Delete && mayGo
			isUnderRule := slices.Contains(entry.GetRules(), rule.Key)
			return !isDelete || !isUnderRule || target == nil || !policy.NeedsLiveReads(p.cluster, &rule.Common, target)
		})
		if len(entries) > maxInspections {
			report.note("For %s, only %d of %d objects were checked for protected parents, contents and mentions. The deleter checks each.",
				rule.Key, maxInspections, len(entries))
			entries = entries[:maxInspections]
		}
		if err := p.inspect(report, rule.Key, entries, ask); err != nil {
			report.note("For %s, protected parents, mentions and what a delete would take along are not shown: %v.", rule.Key, err)
		}
		p.passPlacesOn(rule, entries)
	}
}

// passPlacesOn spares the objects that take the places of mentioned ones among the newest.
func (p *Plan) passPlacesOn(rule *rules.Deleting, entries []*pb.Entry) {
	mentioned := policy.Mentioned{}
	for _, entry := range entries {
		if entry.GetReason() == ledger.Mentioned {
			mentioned[entry.GetTarget().GetUid()] = true
		}
	}
	for _, entry := range entries {
		if entry.GetResult() == ledger.Skipped {
			continue
		}
		if why := mentioned.Spare(p.cluster, rule.Compiled(), p.cluster.Object(entry.GetTarget().GetUid())); why != nil {
			entry.Result, entry.Reason, entry.Message = why.Result, why.Reason, why.Message
		}
	}
}

func (p *Plan) inspect(report *Report, ruleKey string, entries []*pb.Entry, ask AskDeleter) error {
	for len(entries) > 0 {
		query := &pb.RemovalQuery{Rule: p.applied[ruleKey], Compat: p.cluster.State.GetCompat()}
		for _, entry := range entries[:min(len(entries), queryTargets)] {
			query.Targets = append(query.Targets, p.cluster.Object(entry.GetTarget().GetUid()))
			if proto.Size(query) > queryBytes {
				break
			}
		}
		answer, err := ask(query)
		if err != nil {
			return err
		}
		outlooks := answer.GetOutlooks()[:min(len(answer.GetOutlooks()), len(query.GetTargets()))]
		for i, outlook := range outlooks {
			amend(entries[i], outlook)
			report.AddNotes(outlook.GetNotes())
		}
		entries = entries[max(1, len(outlooks)):]
	}
	return nil
}

// amend puts the deleter's objection, if it has one, into an entry. For a delete that is not due yet, an objection that
// may well have passed by then is only added to the message.
func amend(entry *pb.Entry, outlook *pb.RemovalAnswer_Outlook) {
	staysInAnyCase := entry.GetReason() == ledger.AmongNewest && outlook.GetReason() != ledger.Mentioned
	if outlook.GetResult() == "" || staysInAnyCase || strings.HasSuffix(entry.GetMessage(), outlook.GetMessage()) {
		return
	}
	isDue := entry.GetResult() == ledger.DryRun
	isLasting := outlook.GetResult() != ledger.Held && outlook.GetReason() != ledger.InUse
	if isDue || isLasting {
		entry.Result, entry.Reason, entry.Message = outlook.GetResult(), outlook.GetReason(), outlook.GetMessage()
	} else {
		entry.Message += "; as things are, " + outlook.GetMessage()
	}
}

// AddNotes adds those that the report lacks.
func (r *Report) AddNotes(notes []string) {
	for _, note := range notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
}

// Inventories returns the questions whose answers list what an entry of the report would delete along with an owner. It
// returns none unless the entry is a finalization that would delete an inventory.
func (p *Plan) Inventories(entry *pb.Entry) (queries []*pb.InventoryQuery) {
	if entry.GetAction() != ledger.Finalize || entry.GetReason() != ledger.OwnerDeleted || entry.GetResult() != ledger.DryRun {
		return nil
	}
	for _, key := range entry.GetRules() {
		if rule := p.applied[key]; rule != nil {
			queries = append(queries, &pb.InventoryQuery{Rule: rule, Owner: p.cluster.Object(entry.GetTarget().GetUid())})
		}
	}
	return queries
}
