package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/annotation"
	"github.com/sexton-dev/sexton/internal/ledger"
	"github.com/sexton-dev/sexton/internal/rules"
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

// Protection says why the namespace, or one of the objects in it, must be left alone under these rules, or returns nil.
func (s Surroundings) Protection(under []*rules.Common, objects ...*pb.Object) *ledger.Verdict {
	name := s.Namespace.GetRef().GetName()
	system := name != "" && slices.Contains([]string{KubeSystem, "kube-public", "kube-node-lease", s.OwnNamespace}, name)
	if system && !slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.Names(name) }) {
		return ledger.Say(ledger.Skipped, ledger.ProtectedNamespace, "namespace %s is left alone unless a rule names it literally", name)
	}
	if verdict := Protected(s.Namespace); verdict != nil {
		return verdict
	}
	return cmp.Or(Protected(objects...), restored(under, objects))
}

// Protected says why one of the objects itself must be left alone, or returns nil.
func Protected(objects ...*pb.Object) *ledger.Verdict {
	for _, object := range objects {
		switch {
		case object.GetAnnotations()[annotation.Protect] == annotation.TooLarge:
			return ledger.Say(ledger.Skipped, ledger.Protected, "%s has more labels or containers than Sexton reads", ledger.Describe(object.GetRef()))
		case annotation.Restrains(object.GetAnnotations()[annotation.Protect]):
			return ledger.Say(ledger.Skipped, ledger.Protected, "%s is annotated %s", ledger.Describe(object.GetRef()), annotation.Protect)
		case object.GetPod().GetMirror():
			return ledger.Say(ledger.Skipped, ledger.Protected, "%s is a mirror pod", ledger.Describe(object.GetRef()))
		}
	}
	return nil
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

// restored says which of the objects `sexton undo` has put out of the reach of one of these rules, or returns nil.
func restored(under []*rules.Common, objects []*pb.Object) *ledger.Verdict {
	for _, object := range objects {
		for _, key := range strings.Fields(object.GetAnnotations()[annotation.Restored]) {
			if slices.ContainsFunc(under, func(rule *rules.Common) bool { return rule.Key == key }) {
				return ledger.Say(ledger.Skipped, ledger.Restored, "`sexton undo` brought %s back after %s had deleted it; to end that, remove its annotation %s",
					ledger.Describe(object.GetRef()), key, annotation.Restored)
			}
		}
	}
	return nil
}

// Pause says which pause covers an action under these rules, or returns nil.
func (s Surroundings) Pause(ruleKeys []string) *ledger.Verdict {
	if annotation.Restrains(s.KubeSystem.GetAnnotations()[annotation.Paused]) {
		return ledger.Say(ledger.Held, ledger.Paused, "namespace kube-system is annotated %s", annotation.Paused)
	}
	if pauses := Pauses(s.Controls, s.Cluster, ruleKeys); len(pauses) > 0 {
		return ledger.Say(ledger.Held, ledger.Paused, "%s is paused; `sexton resume` ends that", DescribePause(pauses[0]))
	}
	return nil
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
