package doctor

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	notedMarks = "held by marks"
	// markWarningsAtMost is how many objects get a warning of their own.
	markWarningsAtMost = 20
)

// surveyMarks notes where a mode or a window of an object or a namespace does what its author will not have meant: it keeps
// an object from finishing its deletion, or the windows never meet. The spelling job reports one that cannot be read.
func surveyMarks(cluster *rights.Cluster, decided *pb.Case) {
	for _, standing := range decided.GetStandings() {
		neverOpen := standing.GetResult() == ledger.Held && standing.GetReason() == ledger.OutsideWindow
		isStuck := standing.GetStuck() && standing.GetResult() != ledger.Waiting
		if (neverOpen || isStuck) && policy.IsByMark(ledger.VerdictOf(standing)) {
			cluster.Noted[notedMarks] = append(cluster.Noted[notedMarks], ledger.Describe(decided.GetSubject())+": "+standing.GetMessage())
		}
	}
}

func (r *report) warnOfMarks(cluster *rights.Cluster) {
	r.check = "annotations"
	messages := slices.Sorted(slices.Values(cluster.Noted[notedMarks]))
	for _, message := range messages[:min(len(messages), markWarningsAtMost)] {
		r.add(Warning, "", "%s", message)
	}
	if more := len(messages) - markWarningsAtMost; more > 0 {
		r.add(Warning, "", "a mode or a window holds %d more objects for good; `sexton queue` lists them", more)
	}
}
