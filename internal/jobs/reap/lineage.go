package reap

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A lineage is the order in which a rule's ids appeared. Ids are opaque, so that is the only way to tell that a stamp is
// of a newer instance than the current one, as during a rollout. Its times are ticks, which count its changes.

const (
	// lineageSuffix ends the id of a lineage's case. No case about an object has it, since it is no valid name for a rule.
	lineageSuffix = "/_lineage"
	// maxIDs bounds a lineage.
	maxIDs = 1000
	// maxUnusedIDs is how many of the ids that nothing carries any more it keeps. They are the latest.
	maxUnusedIDs = 32
)

func lineageKey(rule *Rule) view.Key {
	return view.Key{Job: jobName, UID: rule.Ref.GetUid() + lineageSuffix}
}

func lineageOf(cluster *view.Cluster, rule *Rule) *pb.Lineage {
	return cluster.Case(lineageKey(rule)).GetLineage()
}

// sighting returns what a lineage has of an id, or nil.
func sighting(lineage *pb.Lineage, id string) *pb.Lineage_Sighting {
	byID := func(seen *pb.Lineage_Sighting, id string) int { return strings.Compare(seen.GetId(), id) }
	if i, found := slices.BinarySearchFunc(lineage.GetIds(), id, byID); found {
		return lineage.GetIds()[i]
	}
	return nil
}

// checkOrder lets an assessment stand only if its stamp is known to be older than the current id. A newer stamp keeps
// the object, and one of unknown order needs an approval.
func checkOrder(assessment *deletion.Assessment, lineage *pb.Lineage, stamp, current string) *deletion.Assessment {
	ofStamp, ofCurrent := sighting(lineage, stamp), sighting(lineage, current)
	lineageIsBehind := lineage.GetCurrent() != current || (ofStamp == nil && !lineage.GetOverflowed())
	// A stamp that appeared no earlier than the current id may be newer, even if that was before the rule was given the id.
	isKnownOlder := ofStamp != nil && (ofStamp.GetWasCurrent() || ofStamp.GetFirstSeen() < ofCurrent.GetFirstSeen())
	switch {
	case lineageIsBehind:
		return &deletion.Assessment{Verdict: policy.Pending}
	case ofStamp.GetFirstSeen() > lineage.GetCurrentSet():
		return deletion.Keep(ledger.Say(ledger.Skipped, ledger.NewerInstance,
			"its stamp %q was first seen after the current id was set to %q", stamp, current))
	case !ofCurrent.GetCarried(): // The id may be a typo, or that of an instance which crashed.
		assessment.Doubt = ledger.Say(ledger.Held, ledger.UnknownOrder,
			"no object has ever carried the id %q, which may be mistyped, so it waits for `sexton approve`", current)
	case !isKnownOlder:
		assessment.Doubt = ledger.Say(ledger.Held, ledger.UnknownOrder,
			"which of the two is newer is unknown, so it waits for `sexton approve`")
	}
	return assessment
}

// decideLineage returns the case that holds a rule's lineage, or nil if none is needed.
func decideLineage(cluster *view.Cluster, key view.Key) *pb.Case {
	rule := rules.As[*Rule](cluster.Rules.WithUID(key.ObjectUID()))
	if rule == nil {
		return nil
	}
	if !rule.SpareNewer && rule.Problem == "" { // A rule that cannot be read may have spareNewer again once it is mended.
		return nil
	}
	stored := cluster.Case(key)
	if policy.Unready(cluster, &rule.Common) != nil || !cluster.Follows(kinds.Namespace) {
		return stored
	}
	current, _ := rule.CurrentID(cluster.Find(rule.Source)) // The rule is ready, so there is a current id.
	lineage := advance(stored.GetLineage(), current, idsInUse(cluster, rule, current))
	return &pb.Case{Cluster: cluster.Name, Key: key.Proto(), Progress: &pb.Case_Lineage{Lineage: lineage}}
}

// idsInUse returns the current id and every stamp in the rule's scope. The value says whether an object carries the id.
func idsInUse(cluster *view.Cluster, rule *Rule, current string) map[string]bool {
	inUse := map[string]bool{current: false}
	for object := range policy.InScope(cluster, &rule.Common) {
		if stamp := rule.StampOf(object); stamp != "" {
			inUse[stamp] = true
		}
	}
	return inUse
}

// advance returns a lineage with the new ids, and with a change of the current one. All that one call finds new gets the
// same tick, and so has no order.
func advance(before *pb.Lineage, current string, inUse map[string]bool) *pb.Lineage {
	next := &pb.Lineage{}
	proto.Merge(next, before)
	next.Ids = withoutOldUnused(next.Ids, inUse)
	next.Overflowed = false
	tick := before.GetTick() + 1
	for _, id := range slices.Sorted(maps.Keys(inUse)) {
		if sighting(before, id) != nil {
			continue
		}
		if len(next.Ids) >= maxIDs && id != current {
			next.Overflowed = true
			continue
		}
		next.Ids = append(next.Ids, &pb.Lineage_Sighting{Id: id, FirstSeen: tick})
		next.Tick = tick
	}
	slices.SortFunc(next.Ids, func(a, b *pb.Lineage_Sighting) int { return strings.Compare(a.GetId(), b.GetId()) })
	for _, seen := range next.Ids {
		seen.Carried = seen.GetCarried() || inUse[seen.GetId()]
	}
	if current != before.GetCurrent() {
		next.Current = current
		next.CurrentSet = tick
		next.Tick = tick
		sighting(next, current).WasCurrent = true
	}
	return next
}

// withoutOldUnused drops all but the latest of the ids that are not in use. It reorders the list.
func withoutOldUnused(ids []*pb.Lineage_Sighting, inUse map[string]bool) []*pb.Lineage_Sighting {
	latestFirst := func(a, b *pb.Lineage_Sighting) int { return cmp.Compare(b.GetFirstSeen(), a.GetFirstSeen()) }
	slices.SortStableFunc(ids, latestFirst)
	unused := 0
	return slices.DeleteFunc(ids, func(seen *pb.Lineage_Sighting) bool {
		if _, used := inUse[seen.GetId()]; used {
			return false
		}
		unused++
		return unused > maxUnusedIDs
	})
}
