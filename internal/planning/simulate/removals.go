package simulate

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// maxInspections is how many deletes of one rule a plan has checked by live reads.
	maxInspections = 1000
	// One question has at most so many targets, and stops at so many bytes.
	queryTargets, queryBytes = 50, 256 << 10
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
			isDelete := entry.GetAction() == ledger.Delete && entry.GetResult() != ledger.Skipped && slices.Contains(entry.GetRules(), rule.Key)
			return !isDelete || target == nil || !policy.NeedsLiveReads(p.cluster, &rule.Common, target)
		})
		if len(entries) > maxInspections {
			report.note("For %s, only %d of %d objects were checked for protected parents and contents. The deleter checks each.",
				rule.Key, maxInspections, len(entries))
			entries = entries[:maxInspections]
		}
		if err := p.inspect(report, rule.Key, entries, ask); err != nil {
			report.note("For %s, protected parents and what a delete would take along are not shown: %v.", rule.Key, err)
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

// amend puts the deleter's objection into an entry.
func amend(entry *pb.Entry, outlook *pb.RemovalAnswer_Outlook) {
	isDue := entry.GetResult() == ledger.DryRun
	switch {
	case outlook.GetResult() == "":
	case isDue || outlook.GetResult() == ledger.Waiting && outlook.GetReason() != ledger.InUse:
		entry.Result, entry.Reason, entry.Message = outlook.GetResult(), outlook.GetReason(), outlook.GetMessage()
	default:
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
