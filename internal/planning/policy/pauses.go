package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Pause says which pause covers an action under these rules, or returns nil.
func (s Surroundings) Pause(ruleKeys []string) *ledger.Verdict {
	if holds := pauses.Holds(s.Controls.GetPauses()); len(holds) > 0 {
		return ledger.Say(ledger.Held, holds[0].GetReason(),
			"%s; `sexton status` says what is lost, and `sexton resume --hold` ends the hold", pauses.Summary(holds[0]))
	}
	if pause := cmp.Or(pausedByMark(s.KubeSystem), s.NamespacePause()); pause != nil {
		return pause
	}
	namespace := s.Namespace.GetRef().GetName()
	for _, pause := range Pauses(s.Controls, s.Cluster, ruleKeys) {
		if pauses.Namespaces(pause).Has(namespace) {
			return heldBy(pause, namespace)
		}
	}
	return nil
}

// heldBy is the verdict on an action in a namespace that a pause covers. It names no other namespace, since a team may read it.
func heldBy(pause *pb.Pause, namespace string) *ledger.Verdict {
	if !pauses.IsForNamespaces(pause) || slices.Equal(pause.GetNamespaces(), []string{namespace}) {
		return ledger.Say(ledger.Held, ledger.Paused, "%s is paused; `%s` ends that", DescribePause(pause), resumeCommand(pause))
	}
	here := pauses.Scope(pause)
	here.Namespaces = []string{namespace}
	return ledger.Say(ledger.Held, ledger.Paused, "%s is paused; `sexton status` lists the pause to resume", DescribePause(here))
}

// NamespacePause says how the namespace asks for a pause of its own, or returns nil.
func (s Surroundings) NamespacePause() *ledger.Verdict { return pausedByMark(s.Namespace) }

// pausedByMark says how a namespace, which may be nil, is annotated or labelled as paused, or returns nil.
func pausedByMark(namespace *pb.Object) *ledger.Verdict {
	mark, paused := MarksOf(namespace)[0].Find(annotation.Paused, annotation.Mark.Restrains)
	name := namespace.GetRef().GetName()
	switch {
	case !paused:
		return nil
	case mark.Likely != "":
		return ledger.Say(ledger.Held, ledger.Paused, "namespace %s is %s", name, mark.Mistake())
	default:
		return ledger.Say(ledger.Held, ledger.Paused, "namespace %s is %s %s", name, mark.How(), mark.Key)
	}
}

// pausedBy returns the verdict on an object that a mark pauses. A misspelt one is a mistake to mend.
func (m Marked) pausedBy(mark annotation.Mark) *ledger.Verdict {
	if mark.Likely != "" {
		return m.keptBy(mark)
	}
	return ledger.Say(ledger.Held, ledger.Paused, "%s is %s %s", m.Describe(), mark.How(), mark.Key)
}

// Pauses returns the pauses that cover an action in a cluster under these rules, in all namespaces or in some.
func Pauses(controls *pb.Controls, cluster string, ruleKeys []string) []*pb.Pause {
	return slices.DeleteFunc(slices.Clone(controls.GetPauses()), func(pause *pb.Pause) bool {
		forOtherCluster := pause.GetCluster() != "" && pause.GetCluster() != cluster
		forOtherRule := pause.GetRule() != "" && !ledger.NamesRule(pause.GetRule(), ruleKeys...)
		return forOtherCluster || forOtherRule
	})
}

// DescribePause names the scope of a pause.
func DescribePause(pause *pb.Pause) string {
	var parts []string
	if pause.GetRule() != "" {
		parts = append(parts, "rule "+pause.GetRule())
	}
	if set := pauses.Namespaces(pause); len(set) > 1 || strings.Contains(set.String(), "*") {
		parts = append(parts, "namespaces "+set.String())
	} else if !set.IsAll() {
		parts = append(parts, "namespace "+set.String())
	}
	if pause.GetCluster() != "" {
		parts = append(parts, "cluster "+pause.GetCluster())
	}
	return cmp.Or(strings.Join(parts, " in "), "everything")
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
	for _, namespace := range pause.GetNamespaces() {
		command += " -n " + namespace
	}
	return command
}

// DescribePauseInFull names the scope of a pause, and then says who paused, when and why, if that is known.
func DescribePauseInFull(pause *pb.Pause) string {
	if pause.GetTime() == nil {
		return DescribePause(pause) + "."
	}
	return DescribePause(pause) + ". It was " + pauses.Origin(pause) + "."
}

// AnnouncePause says in whole sentences that a pause or a hold is in force.
func AnnouncePause(pause *pb.Pause) string {
	if pauses.IsHold(pause) {
		return "Held: " + pauses.ExplainHold(pause) + "."
	}
	return "Paused: " + DescribePauseInFull(pause)
}
