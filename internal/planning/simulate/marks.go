package simulate

import (
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// placeOf returns an object's surroundings, with its lineage if the view has the object.
func placeOf(cluster *view.Cluster, ref *pb.Ref) policy.Surroundings {
	place := policy.SurroundingsIn(cluster, kinds.Home(ref))
	if object := cluster.Object(ref.GetUid()); object != nil {
		return place.Around(policy.LineageOf(cluster, object)...)
	}
	return place
}

// markNotes says, for `why`, which marks tighten the mode or the window of what is done to an object.
func markNotes(cluster *view.Cluster, ref *pb.Ref) (notes []string) {
	for _, mark := range placeOf(cluster, ref).Tightenings(cluster.Rules.All()) {
		notes = append(notes, "It is restrained beyond its rules: "+mark+".")
	}
	return notes
}

// noteMarks names the marks of a mode or a window that bear on the report's entries. In a report the result dryRun means
// that something would be done, so what a mark keeps to a dry run counts as skipped.
func (s *simulation) noteMarks() {
	found := map[string]bool{}
	for _, entry := range s.Entries {
		if entry.GetResult() == ledger.DryRun && policy.IsByMark(ledger.VerdictOf(entry)) {
			entry.Result = ledger.Skipped
		}
		for _, mark := range placeOf(s.cluster, entry.GetTarget()).Tightenings(s.cluster.Rules.All()) {
			found[mark] = true
		}
	}
	marks := slices.Sorted(maps.Keys(found))
	for _, mark := range marks[:min(len(marks), maxCaveats)] {
		s.note("Some of this is restrained beyond its rules: %s.", mark)
	}
	if more := len(marks) - maxCaveats; more > 0 {
		s.note("%d more such modes and windows are left out.", more)
	}
}
