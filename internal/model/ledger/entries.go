package ledger

import (
	"slices"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ForCommand returns the ledger entry of a command, without id, time and trace.
func ForCommand(command *pb.Command, verdict *Verdict) *pb.Entry {
	rules := RuleKeys(command.GetRules())
	entry := &pb.Entry{
		Cluster:  command.GetCluster(),
		Rule:     LeadRule(rules),
		Rules:    rules,
		Action:   command.GetAction(),
		Target:   command.GetTarget(),
		Workload: command.GetRemoval().GetWorkload(),
		Owner:    OwnerOf(command),
		Cause:    command.GetCause(),
		Sender:   command.GetSender(),
		Pushed:   command.GetPushed(),
		Notify:   command.GetNotify(),
		Result:   verdict.Result,
		Reason:   verdict.Reason,
		Message:  verdict.Message,
		Undoable: command.GetUndoable() && verdict.Result == Done,
	}
	if command.GetSubject().GetUid() != command.GetTarget().GetUid() {
		entry.Workload = command.GetSubject()
	}
	return entry
}

// ForStanding returns a case's standing in the form of a ledger entry.
func ForStanding(decided *pb.Case, standing *pb.Standing) *pb.Entry {
	return &pb.Entry{
		Id:      standing.GetId(),
		Time:    standing.GetSince(),
		Cluster: decided.GetCluster(),
		Rule:    LeadRule(standing.GetRules()),
		Rules:   standing.GetRules(),
		Action:  actionOf(decided),
		Target:  decided.GetSubject(),
		Cause:   standing.GetCause(),
		Result:  standing.GetResult(),
		Reason:  standing.GetReason(),
		Message: standing.GetMessage(),
	}
}

// attentionReasons lists the reasons that only a person can put right.
var attentionReasons = []string{
	Forbidden, Rejected, EmptySelector, InvalidSelector, InvalidInventory, NotOwned, KindRemoved, RuleNotReady, Contested,
	InvalidAnchor, WrongCluster, Brake, ClusterReplaced, ClusterRenamed, UnknownOrder, Expiring, Flapping, InvalidAnnotation,
	Unsupported, ProtectedContents, WouldPullHeldImage, ClockSkew, ExpressionFailed, UnusedUnproven, AdmissionNotInForce, LookUpFailed,
	TagNotFound,
}

// NeedsAttention reports whether an entry tells of something that only a person can put right.
func NeedsAttention(entry *pb.Entry) bool {
	return entry.GetResult() == Failed || slices.Contains(attentionReasons, entry.GetReason())
}
