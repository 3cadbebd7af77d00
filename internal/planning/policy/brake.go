package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxHeldNamespaces bounds the namespaces that a rule's report lists as held.
const maxHeldNamespaces = 50

// DescribeBrake gives a rule's budget, as in "100 in 10m".
func DescribeBrake(rule *rules.Deleting) string {
	limit := fmt.Sprintf("%d in %s", rule.BrakeDeletes, duration.HumanDuration(rule.BrakePer))
	if rule.BrakeByNamespace {
		return limit + " for each namespace"
	}
	return limit
}

// HeldByBrake is the verdict on a target that a rule's brake holds. Under a brake by namespace it tells of no other namespace.
func HeldByBrake(rule *rules.Deleting, target *pb.Ref) *ledger.Verdict {
	limit, name := DescribeBrake(rule), rule.Ref.GetName()
	switch namespace := namespaces.Of(target); {
	case !rule.BrakeByNamespace:
		return ledger.Say(ledger.Held, ledger.Brake,
			"the rule would pass its brake of %s; `sexton approve --rule %s` releases what it holds", limit, name)
	case namespace == "":
		return ledger.Say(ledger.Held, ledger.Brake,
			"the objects in no namespace would pass the rule's brake of %s; `sexton approve ID` releases one of them", limit)
	default:
		return ledger.Say(ledger.Held, ledger.Brake, "namespace %s would pass the rule's brake of %s; `sexton approve --rule %s%s",
			namespace, limit, name, releasesIn(namespace))
	}
}

// releasesIn is how the verdict of a namespace's own brake ends.
func releasesIn(namespace string) string {
	return " -n " + namespace + "` releases what it holds there"
}

// BrakedNamespace returns the namespace whose own brake holds what an entry is about. It returns "" for any other entry.
func BrakedNamespace(entry *pb.Entry) string {
	return brakedNamespace(entry.GetTarget(), entry.GetReason(), entry.GetMessage())
}

func brakedNamespace(target *pb.Ref, reason, message string) string {
	namespace := namespaces.Of(target)
	if reason != ledger.Brake || !strings.HasSuffix(message, releasesIn(namespace)) {
		return ""
	}
	return namespace
}

// heldNamespaces holds the namespaces whose own brake holds something, by the rule's key.
type heldNamespaces map[string]map[string]bool

func (h heldNamespaces) add(target *pb.Ref, standings []*pb.Standing) {
	for _, standing := range standings {
		namespace := brakedNamespace(target, standing.GetReason(), standing.GetMessage())
		if namespace == "" {
			continue
		}
		for _, key := range standing.GetRules() {
			if h[key] == nil {
				h[key] = map[string]bool{}
			}
			h[key][namespace] = true
		}
	}
}

// addTo lists a rule's held namespaces in its report. The message names them, unless the whole rule is held for another cause.
func (h heldNamespaces) addTo(report *pb.RuleReport) {
	names := slices.Sorted(maps.Keys(h[ledger.RuleKey(report.GetRule())]))
	if len(names) == 0 {
		return
	}
	report.HeldNamespaces, report.HeldNamespaceCount = names[:min(len(names), maxHeldNamespaces)], int32(len(names))
	if report.GetHeldMessage() == awaitsApproval {
		report.HeldReason = ledger.Brake
		report.HeldMessage = fmt.Sprintf("the brake holds in %s; `sexton queue` lists what is held, and "+
			"`sexton approve --rule %s -n NAMESPACE` releases one namespace", NameNamespaces(names), report.GetRule().GetName())
	}
}

// NameNamespaces names the first few of some namespaces, and counts the rest.
func NameNamespaces(names []string) string {
	if len(names) == 1 {
		return "namespace " + names[0]
	}
	return "the namespaces " + ListSome(names, ", ")
}
