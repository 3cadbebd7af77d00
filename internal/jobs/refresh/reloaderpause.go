package refresh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Reloader pauses a Deployment for its pause-period, and only a timer in its memory resumes it. If Reloader is stopped
// meanwhile, no rollout of that Deployment happens again. This file tells of that, whether or not the workload opts in.

// notedPauses is the key under which the doctor's survey keeps its messages on such workloads.
const notedPauses = JobName + "/reloader"

// reloadersPause says that Reloader has paused the workload, or returns nil.
func (o optIn) reloadersPause() *ledger.Verdict {
	if !o.spec().GetPaused() || o.Object.GetAnnotations()[compat.ReloaderPausedAt] == "" {
		return nil
	}
	return pausedByReloader(o.Ref)
}

// pausedByReloader depends on nothing but the workload's name, so that the doctor can tell it among a case's notices.
func pausedByReloader(workload *pb.Ref) *ledger.Verdict {
	target := fmt.Sprintf("-n %s %s/%s", workload.GetNamespace(), strings.ToLower(workload.GetKind()), workload.GetName())
	return ledger.Say(ledger.Skipped, ledger.DeploymentPaused,
		"Reloader has paused %s for its pause-period, and Sexton does not resume it; "+
			"if Reloader has been stopped, run `kubectl rollout resume %s` and `kubectl annotate %s %s-`",
		ledger.Describe(workload), target, target, compat.ReloaderPausedAt)
}

// surveyReloadersPause notes a case's workload if Reloader has paused it.
func surveyReloadersPause(cluster *rights.Cluster, decided *pb.Case) {
	notices := decided.GetRefresh().GetNotices()
	if len(notices) == 0 {
		return
	}
	if message := pausedByReloader(decided.GetSubject()).Message; slices.Contains(notices, ledger.ID(message)) {
		cluster.Noted[notedPauses] = append(cluster.Noted[notedPauses], message)
	}
}
