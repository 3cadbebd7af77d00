package ledger

import pb "github.com/sexton-dev/sexton/proto/sexton/v1"

const (
	// Decide is the action of a dead letter that the planner made, since it could not come to a decision or store it.
	Decide = "decide"
	// CaseTooLarge is the reason for such a dead letter if the decision does not fit a message of the bus.
	CaseTooLarge = "CaseTooLarge"
)

// SetAsideID is the id of the dead letter by which the planner sets a case aside.
func SetAsideID(cluster, job, uid string) string { return ID(Decide, cluster, job, uid) }

// SetsAside reports whether an outcome is a dead letter by which the planner sets a case aside, and not that of a command.
func SetsAside(outcome *pb.Outcome) bool {
	return outcome.GetEntry().GetAction() == Decide && outcome.GetCaseKey() != nil
}
