package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// namedAtMost is how many objects a message names.
const namedAtMost = 5

// Search says where to look for what Kubernetes deletes together with an object.
type Search struct {
	// Everything is set for every kind that has namespaces. Kinds then holds the likeliest, whose rights `doctor` asks
	// for. Otherwise there are just Kinds.
	Everything bool
	Kinds      []kinds.Kind
}

// IsEmpty reports whether there is nowhere to look.
func (s Search) IsEmpty() bool { return !s.Everything && len(s.Kinds) == 0 }

// SearchFor returns where to look before a rule deletes an object of a kind. Any object can own any other, but a search of
// every kind takes dozens of calls, so it is made only for kinds that exist to own things. Pods are deleted by the
// thousand, and get no search at all. The objects of a CRD's own kind are found apart from this.
func SearchFor(rule *rules.Common, kind kinds.Kind) Search {
	key := kind.Key()
	if key == kinds.Namespace || rule.DeletesOwners {
		return Search{Everything: true}
	}
	if likeliest := likelyDependents(kind); likeliest != nil {
		return Search{Everything: true, Kinds: likeliest}
	}
	switch key {
	case kinds.Pod, kinds.CRD, kinds.Volume:
		return Search{}
	case kinds.Claim, kinds.ConfigMap.Key():
		return Search{Kinds: []kinds.Kind{kinds.ClaimKind, kinds.ConfigMap}}
	default:
		return Search{Kinds: []kinds.Kind{kinds.ClaimKind, kinds.ConfigMap, kind}}
	}
}

// likelyDependents returns what a kind that exists to own things most often owns. It returns nil for any other kind.
func likelyDependents(kind kinds.Kind) []kinds.Kind {
	pod := kinds.Kind{APIVersion: "v1", Name: kinds.Pod}
	key := kind.Key()
	workload := kinds.Workloads.WithKey(key)
	switch {
	case workload != nil && workload.Run != nil:
		return []kinds.Kind{pod, *workload.Run}
	case isCustomResource(kind):
		return append([]kinds.Kind{pod, kinds.ClaimKind, kinds.ConfigMap, kinds.SecretKind, kinds.ServiceKind}, kinds.MadeByOperators...)
	case workload != nil && workload.MakesClaims:
		return []kinds.Kind{pod, kinds.ClaimKind}
	case workload != nil || key == kinds.ReplicationController || key == kinds.Job:
		return []kinds.Kind{pod}
	default:
		return nil
	}
}

// isCustomResource goes by the group. Those of Kubernetes itself have no dot, or end in .k8s.io.
func isCustomResource(kind kinds.Kind) bool {
	return strings.Contains(kind.Group(), ".") && !strings.HasSuffix(kind.Group(), ".k8s.io")
}

// NeedsLiveReads reports whether there may be more to say against deleting an object than the view shows.
func NeedsLiveReads(cluster *view.Cluster, rule *rules.Common, object *pb.Object) bool {
	ref := object.GetRef()
	tiedByName := []string{kinds.Claim, kinds.Volume, kinds.Endpoints, kinds.CRD}
	if slices.Contains(tiedByName, kinds.KeyOf(ref)) || !SearchFor(rule, kinds.Of(ref)).IsEmpty() {
		return true
	}
	return HasUnseenAncestors(cluster, object)
}

// HasUnseenAncestors reports whether an object has an owner, or one further up, that the view lacks.
func HasUnseenAncestors(cluster *view.Cluster, object *pb.Object) bool {
	return slices.ContainsFunc(append(Ancestors(cluster, object), object), func(child *pb.Object) bool {
		hasUnseenController := child.GetController() != nil && cluster.Object(child.GetController().GetUid()) == nil
		return hasUnseenController || child.GetHasOtherOwners()
	})
}

// Contents is what Kubernetes would delete together with an object.
type Contents struct {
	// Objects holds all that goes with a Namespace or a CRD. For any other object it holds only what asks to stay.
	Objects []*pb.Object
	// Protections holds how some of them ask to stay, by their UIDs.
	Protections map[string]*ledger.Verdict
	// Forbidden lists the resources that Sexton may not list, and Unanswered those whose server failed.
	Forbidden, Unanswered []string
}

// AsksToOutlast says how an object asks to stay when something else takes it along under these rules, or returns nil.
// whole is set for the delete of a Namespace or a CRD, against which `ttl: forever` counts under any rule.
func AsksToOutlast(under []*rules.Common, whole bool, object *pb.Object) *ledger.Verdict {
	if object.GetDeleting() {
		return nil
	}
	own := WithoutCopies(object)
	verdict := cmp.Or(ProtectedUnder(under, own), Misspelt(under, own))
	if verdict == nil && (whole || goByLifetime(under)) {
		verdict = foreverForAnyTool(own)
	}
	return verdict
}

// Objection holds the delete for approval if something would go that asks to stay, or may do so unseen. Otherwise it is nil.
func (c Contents) Objection() *Objection {
	var protections []string
	for _, protection := range c.Protections {
		protections = append(protections, protection.Message)
	}
	slices.Sort(protections)
	var harms []string
	if len(protections) > 0 {
		harms = append(harms, "that would delete what is protected: "+ListSome(protections, "; "))
	}
	if len(c.Unanswered) > 0 {
		harms = append(harms, "whether that would delete something protected is unknown, since the cluster does not answer for "+
			ListSome(c.Unanswered, ", "))
	}
	if len(harms) == 0 {
		return nil
	}
	protectedUIDs := slices.Sorted(maps.Keys(c.Protections))
	return &Objection{
		ID: ledger.ID(slices.Concat([]string{ledger.ProtectedContents}, protectedUIDs, c.Unanswered)...),
		Verdict: ledger.Say(ledger.Held, ledger.ProtectedContents,
			"its delete waits for `sexton approve`: %s", strings.Join(harms, "; and ")),
	}
}

// Notes tells `sexton plan` what goes with a Namespace or a CRD, and where Sexton could not look.
func (c Contents) Notes(target *pb.Ref) (notes []string) {
	key := kinds.KeyOf(target)
	searched := c.Protections != nil
	if searched && (key == kinds.Namespace || key == kinds.CRD) {
		notes = append(notes, fmt.Sprintf("With %s would go: %s.", ledger.Describe(target), c.summary()))
	}
	if len(c.Forbidden) > 0 {
		notes = append(notes, fmt.Sprintf("Sexton may not list these, so it cannot see whether a %s would take protected ones along: %s.",
			target.GetKind(), strings.Join(c.Forbidden, ", ")))
	}
	return notes
}

// summary counts the objects by kind. Claims come first and by name, since their data does not come back.
func (c Contents) summary() string {
	var claims []string
	counts := map[string]int{}
	for _, object := range c.Objects {
		if ref := object.GetRef(); kinds.KeyOf(ref) == kinds.Claim {
			claims = append(claims, ref.GetName())
		} else {
			counts[ref.GetKind()]++
		}
	}
	slices.Sort(claims)
	var parts []string
	if len(claims) > 0 {
		parts = append(parts, fmt.Sprintf("%s (%d: %s; their data may go too)", kinds.Claim, len(claims), ListSome(claims, ", ")))
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", kind, counts[kind]))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing that Sexton can see")
}

// ListSome joins the first few items, and counts the rest.
func ListSome(items []string, separator string) string {
	if len(items) <= namedAtMost {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:namedAtMost], separator), separator, len(items)-namedAtMost)
}
