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
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// lineageSuffix cannot end a rule's name.
	lineageSuffix = "/_lineage"
	// maxIDs bounds a lineage. Of the ids that nothing carries any more, it keeps the latest few.
	maxIDs    = 1000
	keptIdles = 32
)

func lineageKey(rule *Rule) view.Key {
	return view.Key{Job: jobName, UID: rule.Ref.GetUid() + lineageSuffix}
}

func lineageOf(cluster *view.Cluster, rule *Rule) *pb.Lineage {
	return cluster.Case(lineageKey(rule)).GetLineage()
}

func sighting(lineage *pb.Lineage, id string) *pb.Lineage_Sighting {
	if i, found := slices.BinarySearchFunc(lineage.GetIds(), id, func(s *pb.Lineage_Sighting, id string) int { return strings.Compare(s.GetId(), id) }); found {
		return lineage.GetIds()[i]
	}
	return nil
}

// weigh lets a finding stand only if its stamp is known to be older than the current id.
func weigh(finding *deletion.Assessment, lineage *pb.Lineage, stamp, current string) *deletion.Assessment {
	seen, now := sighting(lineage, stamp), sighting(lineage, current)
	switch {
	case lineage.GetCurrent() != current || seen == nil && !lineage.GetOverflowed():
		return &deletion.Assessment{Verdict: policy.Pending}
	case seen.GetFirstSeen() > lineage.GetCurrentSet():
		return &deletion.Assessment{Verdict: ledger.Say(ledger.Skipped, ledger.NewerInstance, "its stamp %q was first seen after the current id was set to %q", stamp, current)}
	case !now.GetCarried(): // The id may be a typo, or that of an instance which crashed.
		finding.Doubt = ledger.Say(ledger.Held, ledger.UnknownOrder,
			"no object has ever carried the id %q, which may be mistyped, so it waits for `sexton approve`", current)
	// An id that appeared after the current one's objects may be newer, although it came before the rule was told.
	case seen == nil || !seen.GetWasCurrent() && seen.GetFirstSeen() >= now.GetFirstSeen():
		finding.Doubt = ledger.Say(ledger.Held, ledger.UnknownOrder, "which of the two is newer is unknown, so it waits for `sexton approve`")
	}
	return finding
}

// decideLineage notes new ids, and a change of the current one. What one decision finds new has no order.
func decideLineage(cluster *view.Cluster, key view.Key) *pb.Case {
	before := cluster.Case(key)
	i := slices.IndexFunc(RulesIn(cluster.Rules), func(rule *Rule) bool { return lineageKey(rule) == key })
	if i < 0 || !RulesIn(cluster.Rules)[i].SpareNewer && RulesIn(cluster.Rules)[i].Problem == "" {
		return nil
	}
	rule := RulesIn(cluster.Rules)[i]
	if policy.Unready(cluster, &rule.Common) != nil || !cluster.Follows(kinds.Namespace) {
		return before
	}
	current, _ := rule.CurrentID(cluster.Find(rule.Source)) // the rule is ready, so there is one
	inUse := map[string]bool{current: false}                // true if an object carries the id
	for object := range policy.Targets(cluster, &rule.Common) {
		if stamp := rule.StampOf(object); stamp != "" && rule.Covers(cluster.Namespace(kinds.Home(object.GetRef()))) {
			inUse[stamp] = true
		}
	}
	lineage := advance(before.GetLineage(), current, inUse)
	return &pb.Case{Cluster: cluster.Name, Key: key.Proto(), Progress: &pb.Case_Lineage{Lineage: lineage}}
}

func advance(before *pb.Lineage, current string, inUse map[string]bool) *pb.Lineage {
	next := &pb.Lineage{}
	proto.Merge(next, before)
	tick, idle := before.GetTick()+1, 0
	slices.SortStableFunc(next.Ids, func(a, b *pb.Lineage_Sighting) int { return cmp.Compare(b.GetFirstSeen(), a.GetFirstSeen()) })
	next.Ids = slices.DeleteFunc(next.Ids, func(seen *pb.Lineage_Sighting) bool {
		if _, used := inUse[seen.GetId()]; used {
			return false
		}
		idle++
		return idle > keptIdles
	})
	next.Overflowed = false
	for _, id := range slices.Sorted(maps.Keys(inUse)) {
		switch {
		case sighting(before, id) != nil:
		case len(next.Ids) >= maxIDs && id != current:
			next.Overflowed = true
		default:
			next.Ids, next.Tick = append(next.Ids, &pb.Lineage_Sighting{Id: id, FirstSeen: tick}), tick
		}
	}
	slices.SortFunc(next.Ids, func(a, b *pb.Lineage_Sighting) int { return strings.Compare(a.GetId(), b.GetId()) })
	for _, seen := range next.Ids {
		seen.Carried = seen.GetCarried() || inUse[seen.GetId()]
	}
	if current != before.GetCurrent() {
		next.Current, next.CurrentSet, next.Tick = current, tick, tick
		sighting(next, current).WasCurrent = true
	}
	return next
}
