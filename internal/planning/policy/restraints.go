package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// KubeSystem is the namespace whose annotation pauses a cluster.
const KubeSystem = "kube-system"

// Surroundings is what bears on every action in a namespace. The planner fills it from its view, and the gate from
// live reads, so both come to the same verdicts.
type Surroundings struct {
	Cluster      string
	OwnNamespace string
	DryRun       bool
	Controls     *pb.Controls
	KubeSystem   *pb.Object
	// Namespace is nil for what is inside none.
	Namespace *pb.Object
	// Compat lists the tools whose annotations are obeyed.
	Compat []string
	// Now is what windows go by, on the cluster's clock. With the zero time they hold nothing back.
	Now time.Time
}

// Hold says why nothing may be written under these rules at present, or returns nil. The strictest rule wins.
func (s Surroundings) Hold(under []*rules.Common) *ledger.Verdict {
	var keys []string
	for _, rule := range under {
		if rule.Suspend {
			return ledger.Say(ledger.Held, ledger.RuleSuspended, "%s is suspended", rule.Key)
		}
		keys = append(keys, rule.Key)
	}
	if s.DryRun {
		return ledger.Say(ledger.DryRun, ledger.DryRunMode, "Sexton runs with --dry-run")
	}
	for _, rule := range under {
		if rule.Mode == rules.DryRun {
			return ledger.Say(ledger.DryRun, ledger.DryRunMode, "%s is in DryRun mode", rule.Key)
		}
	}
	return cmp.Or(s.Pause(keys), s.closedWindow(under))
}

// windowSearch is how many openings are tried for one at which several windows are open.
const windowSearch = 100

func (s Surroundings) closedWindow(under []*rules.Common) *ledger.Verdict {
	var closed []string
	opens := s.Now
	for range windowSearch {
		tried := opens
		for _, rule := range under {
			if rule.Window == nil || s.Now.IsZero() {
				continue
			}
			if open, until := rule.Window.At(opens); until.IsZero() {
				return ledger.Say(ledger.Held, ledger.OutsideWindow, "the window of %s cannot be read, so it stays closed", rule.Key)
			} else if !open {
				opens, closed = until, append(closed, rule.Key)
			}
		}
		if len(closed) == 0 {
			return nil
		}
		if closed = slices.Compact(slices.Sorted(slices.Values(closed))); opens.Equal(tried) {
			return ledger.Say(ledger.Waiting, ledger.OutsideWindow, "the window of %s opens at %s", strings.Join(closed, " and "), opens.Format(time.RFC3339))
		}
	}
	return ledger.Say(ledger.Held, ledger.OutsideWindow, "the windows of %s are not open together in the foreseeable future", strings.Join(closed, " and "))
}

// Pause says which pause covers an action under these rules, or returns nil.
func (s Surroundings) Pause(ruleKeys []string) *ledger.Verdict {
	if holds := pauses.Holds(s.Controls.GetPauses()); len(holds) > 0 {
		return ledger.Say(ledger.Held, holds[0].GetReason(), "%s; `sexton status` says what is lost, and `sexton resume --hold` ends the hold",
			pauses.Summary(holds[0]))
	}
	if pause := cmp.Or(pausedByMark(s.KubeSystem), s.NamespacePause()); pause != nil {
		return pause
	}
	if found := Pauses(s.Controls, s.Cluster, ruleKeys); len(found) > 0 {
		return ledger.Say(ledger.Held, ledger.Paused, "%s is paused; `%s` ends that", DescribePause(found[0]), resumeCommand(found[0]))
	}
	return nil
}

// NamespacePause says how the namespace asks for a pause of its own, or returns nil.
func (s Surroundings) NamespacePause() *ledger.Verdict { return pausedByMark(s.Namespace) }

func pausedByMark(namespace *pb.Object) *ledger.Verdict {
	mark, paused := MarksOf(namespace)[0].Find(annotation.Paused, annotation.Mark.Restrains)
	switch name := namespace.GetRef().GetName(); {
	case !paused:
		return nil
	case mark.Likely != "":
		return ledger.Say(ledger.Held, ledger.Paused, "namespace %s is %s", name, mark.Mistake())
	default:
		return ledger.Say(ledger.Held, ledger.Paused, "namespace %s is %s %s", name, mark.How(), mark.Key)
	}
}

// Pauses returns the pauses that cover an action in a cluster under these rules.
func Pauses(controls *pb.Controls, cluster string, ruleKeys []string) []*pb.Pause {
	return slices.DeleteFunc(slices.Clone(controls.GetPauses()), func(pause *pb.Pause) bool {
		return pause.GetCluster() != "" && pause.GetCluster() != cluster || pause.GetRule() != "" && !ledger.NamesRule(pause.GetRule(), ruleKeys...)
	})
}

// DescribePause names the scope of a pause.
func DescribePause(pause *pb.Pause) string {
	switch {
	case pause.GetRule() != "" && pause.GetCluster() != "":
		return "rule " + pause.GetRule() + " in cluster " + pause.GetCluster()
	case pause.GetRule() != "":
		return "rule " + pause.GetRule()
	case pause.GetCluster() != "":
		return "cluster " + pause.GetCluster()
	default:
		return "everything"
	}
}

// resumeCommand returns the command that lifts just this pause.
func resumeCommand(pause *pb.Pause) string {
	command := "sexton resume --exact"
	if pause.GetRule() != "" {
		command += " --rule " + pause.GetRule()
	}
	if pause.GetCluster() != "" {
		command += " --cluster " + pause.GetCluster()
	}
	return command
}
