package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The results of a check. Only a problem keeps Sexton from doing what it was asked to.
const (
	OK      = "ok"
	Warning = "warning"
	Problem = "problem"
)

// report gathers the findings of one check.
type report struct {
	check, cluster string
	findings       []*pb.Finding
}

func (r *report) add(result, subject, format string, args ...any) *pb.Finding {
	r.findings = append(r.findings, &pb.Finding{Check: r.check, Cluster: r.cluster, Subject: subject, Result: result, Message: fmt.Sprintf(format, args...)})
	return r.findings[len(r.findings)-1]
}

// orOK returns the findings, or else that all is well.
func (r *report) orOK(subject, format string, args ...any) []*pb.Finding {
	if len(r.findings) == 0 {
		r.add(OK, subject, format, args...)
	}
	return r.findings
}

// JudgeStatus finds the services, clusters and rules that are not ready.
func JudgeStatus(status *pb.StatusResponse) []*pb.Finding {
	running, versions := report{check: "services"}, []string{}
	if !slices.ContainsFunc(status.GetServices(), func(i *pb.Instance) bool { return i.GetService() == services.Planner && i.GetState() == bus.Ready }) {
		running.add(Problem, services.Planner, "none is active")
	}
	if len(status.GetClusters()) == 0 {
		running.add(Problem, services.Watcher, "none has reported a cluster")
	}
	for _, instance := range status.GetServices() {
		if versions = append(versions, instance.GetVersion()); instance.GetDryRun() && instance.GetService() == services.Planner {
			running.add(Warning, services.Planner, "it runs with --dry-run, so nothing is written")
		}
	}
	if versions = slices.Compact(slices.Sorted(slices.Values(versions))); len(versions) > 1 {
		running.add(Warning, "", "they run different versions: %s", strings.Join(versions, ", "))
	}
	for _, pause := range status.GetPauses() {
		if pauses.IsHold(pause) {
			running.add(Problem, "", "%s", pauses.ExplainHold(pause))
		} else {
			running.add(Warning, "", "paused: %s", strings.TrimSuffix(policy.DescribePauseInFull(pause), "."))
		}
	}
	for _, cluster := range status.GetClusters() {
		if !cluster.GetReady() {
			running.add(Problem, services.Watcher, "%s", cluster.GetProblem()).Cluster = cluster.GetName()
		}
		if cluster.GetPausedByAnnotation() {
			running.add(Warning, "", "paused by the annotation or label on kube-system").Cluster = cluster.GetName()
		}
	}
	if n := status.GetDeadLetters(); n > 0 {
		running.add(Warning, "", "dead letters: %d; see `sexton dead list`", n)
	}
	all := report{check: "rules"}
	for _, rule := range status.GetRules() {
		if all.cluster = rule.GetCluster(); rule.GetProblem() != "" {
			all.add(Problem, ledger.RuleKey(rule.GetRule()), "%s", rule.GetProblem())
		} else if rule.GetHeldReason() != "" {
			all.add(Warning, ledger.RuleKey(rule.GetRule()), "%s", rule.GetHeldMessage())
		}
	}
	all.cluster = ""
	return slices.Concat(running.orOK("", "a planner is active, and every cluster is watched"), all.orOK("", "%d of %[1]d are ready", len(status.GetRules())))
}

// JudgeCRDs takes a watcher's answer.
func JudgeCRDs(cluster string, answer *pb.AccessAnswer) []*pb.Finding {
	const cure = "upgrade the chart, or run `sexton crds | kubectl apply -f -`"
	r := report{check: "crds", cluster: cluster}
	if absent := answer.GetAbsentCrds(); len(absent) > 0 {
		r.add(Warning, "", "not installed: %s; annotations work without them; for rules, %s", strings.Join(absent, ", "), cure)
	}
	if absent := answer.GetAbsentFields(); len(absent) > 0 {
		r.add(Problem, "", "they are older than Sexton, and lack %s; %s", strings.Join(absent, ", "), cure)
	}
	return r.orOK("", "all are installed, with every field of this release")
}

// JudgeAccess takes what a service needs, and the results of asking it.
func JudgeAccess(of bus.User, needs []*pb.Right, answer *pb.AccessAnswer, err error) []*pb.Finding {
	r := report{check: "permissions", cluster: of.Cluster}
	switch required := slices.IndexFunc(needs, func(right *pb.Right) bool { return right.GetOnlyIf() == "" }); {
	case errors.Is(err, bus.ErrNotRunning) && required < 0:
		r.add(OK, of.Service, "it is not running, and nothing needs it yet")
	case errors.Is(err, bus.ErrNotRunning):
		r.add(Problem, of.Service, "it is not running, and is needed for %s", needs[required].GetNeededBy())
	case err != nil:
		r.add(Problem, of.Service, "its rights could not be checked: %v", err)
	}
	if unserved := answer.GetUnserved(); len(unserved) > 0 {
		r.add(Warning, of.Service, "not checked, since the cluster does not serve them: %s", strings.Join(unserved, ", "))
	}
	byCause := map[[2]string]*pb.Finding{}
	for _, right := range answer.GetMissing() {
		cause, result, when := [2]string{right.GetNeededBy(), right.GetOnlyIf()}, Problem, ""
		if right.GetOnlyIf() != "" {
			result, when = Warning, ", if "+right.GetOnlyIf()
		}
		if byCause[cause] == nil {
			byCause[cause] = r.add(result, of.Service, "for %s%s, it lacks: %s", right.GetNeededBy(), when, describe(right))
		} else if !strings.Contains(byCause[cause].GetMessage()+";", " "+describe(right)+";") {
			byCause[cause].Message += "; " + describe(right)
		}
		byCause[cause].User, byCause[cause].Missing = answer.GetUser(), append(byCause[cause].Missing, right)
	}
	return r.orOK(of.Service, "%s has what it needs", answer.GetUser())
}

func groupOf(right *pb.Right) string { return kinds.Kind{APIVersion: right.GetApiVersion()}.Group() }

// describe spells a right as `kubectl auth can-i` takes it.
func describe(right *pb.Right) string {
	text := strings.Join(right.GetVerbs(), ", ") + " " + strings.TrimSuffix(right.GetResource()+"."+groupOf(right), ".")
	if part := cmp.Or(right.GetSubresource(), right.GetName()); part != "" {
		text += "/" + part
	}
	if len(right.GetNamespaces()) > 0 {
		text += " in " + strings.Join(right.GetNamespaces(), ", ")
	}
	return text
}
