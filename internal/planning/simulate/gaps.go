package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxNotes is how many notes a backtest may have before it stops naming gaps.
const maxNotes = 100

// gap is an unbroken stretch of time in which a draft could do nothing. Its causes may change along the way.
type gap struct {
	since time.Time
	// lacks holds what the log did not have.
	lacks []string
	// unready holds why the rule was not ready, once for each reason, since a message may tell of progress.
	unready []*ledger.Verdict
	// varies is set if some cause did not hold throughout.
	varies bool
}

func (g gap) isEmpty() bool { return len(g.lacks) == 0 && len(g.unready) == 0 }

// joinedWith returns the gap with the causes of one that adjoins it.
func (g gap) joinedWith(next gap) gap {
	if g.isEmpty() {
		return next
	}
	g.varies = g.varies || g.causes() != next.causes()
	for _, lack := range next.lacks {
		if !slices.Contains(g.lacks, lack) {
			g.lacks = append(g.lacks, lack)
		}
	}
	for _, why := range next.unready {
		if !slices.ContainsFunc(g.unready, func(known *ledger.Verdict) bool { return known.Reason == why.Reason }) {
			g.unready = append(g.unready, why)
		}
	}
	return g
}

// causes says in words why nothing can be said of the stretch.
func (g gap) causes() string {
	var causes []string
	if len(g.lacks) > 0 {
		causes = append(causes, "the log lacks "+strings.Join(g.lacks, "; "))
	}
	for _, why := range g.unready {
		causes = append(causes, "it was not ready: "+why.Message)
	}
	if g.varies {
		return "for some or all of that time, " + strings.Join(causes, "; and ")
	}
	return strings.Join(causes, "; and ")
}

// presentGap returns a gap from now on with what keeps a rule from acting at present. It is empty if nothing does.
func (b *Backtest) presentGap(rule *rules.Common) gap {
	present := gap{since: b.now}
	if b.now.Before(b.since) {
		present.since = b.since
	}
	for _, need := range rule.Needs {
		if lack := b.lackOf(rule, need); lack != "" && !slices.Contains(present.lacks, lack) {
			present.lacks = append(present.lacks, lack)
		}
	}
	if len(present.lacks) > 0 {
		return present
	}
	if why := policy.Unready(b.cluster, rule); why != nil {
		present.unready = []*ledger.Verdict{why}
	}
	return present
}

// lackOf says what the log does not have at present for one of a rule's needs, or returns "".
func (b *Backtest) lackOf(rule *rules.Common, need rules.Need) string {
	cluster := cmp.Or(need.Cluster, b.cluster.Name)
	state := b.View.Cluster(cluster).KindState(need.Kind.Key())
	if need.Spelling {
		return ""
	}
	if need.Field != nil && !fieldpath.HasPath(need.Field.Key) { // Such a field may come from a dozen kinds, and is named once.
		if _, carried := state.GetFields()[need.Field.Key]; !carried && !state.GetNotInstalled() {
			return need.Field.String()
		}
		return ""
	}
	if !isWatchedFor(state, rule, need) {
		return fmt.Sprintf("%s in cluster %s, which was not watched", need.Kind, cluster)
	}
	if need.Field == nil || state.GetNotInstalled() {
		return ""
	}
	if _, carried := state.GetFields()[need.Field.Key]; !carried {
		return fmt.Sprintf("%s of %s, which no rule read", need.Field, need.Kind)
	}
	return ""
}

// isWatchedFor reports whether a kind was watched for all the objects that a rule needs of it.
func isWatchedFor(state *pb.KindState, rule *rules.Common, need rules.Need) bool {
	if state.GetSynced() == nil {
		return false
	}
	if need.Hashed {
		return state.GetHashed()
	}
	// A partial watch has only the objects that some field selects. If the rule reads a field, that is checked instead.
	readsField := slices.ContainsFunc(rule.Needs, func(other rules.Need) bool { return other.Kind == need.Kind && other.Field != nil })
	return !state.GetPartial() || readsField
}

// trackGaps notes each stretch in which a draft could do nothing, once that has ended. One of up to a second is left
// out, since a watcher takes that long to start.
func (b *Backtest) trackGaps(atEnd bool) {
	for _, draft := range b.drafts {
		open, present := b.gaps[draft.Key()], b.presentGap(b.rule(draft))
		if !b.now.After(b.since) && !atEnd { // What was lacking before the report begins is no part of it.
			open = gap{}
		}
		if !present.isEmpty() && !atEnd {
			b.gaps[draft.Key()] = open.joinedWith(present)
			continue
		}
		if !open.isEmpty() && (atEnd || b.now.Sub(open.since) > time.Second) && len(b.Notes) < maxNotes {
			b.note("From %s to %s, nothing can be said of %s: %s.", formatTime(open.since), formatTime(b.now), draft.Key(), open.causes())
		}
		delete(b.gaps, draft.Key())
	}
}

func readsReferences(need rules.Need) bool {
	return need.Field != nil && need.Field.Shape == fieldpath.References
}
