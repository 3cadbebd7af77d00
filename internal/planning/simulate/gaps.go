package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxNotes is how many notes a backtest may have before it stops naming gaps.
const maxNotes = 100

// gap is a stretch of time for which the log lacks what a draft needs.
type gap struct {
	since time.Time
	lack  string
}

// lack says what the log does not have at present that a rule needs, or returns "".
func (b *Backtest) lack(rule *rules.Common) string {
	var lacks []string
	for _, need := range rule.Needs {
		if lack := b.lackOf(rule, need); lack != "" && !slices.Contains(lacks, lack) {
			lacks = append(lacks, lack)
		}
	}
	if len(lacks) > 0 {
		return "the log lacks " + strings.Join(lacks, "; ")
	}
	if why := policy.Unready(b.cluster, rule); why != nil {
		return "it was not ready: " + why.Message
	}
	return ""
}

// lackOf is lack for one of a rule's needs.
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
		open := b.gaps[draft.Key()]
		lack := b.lack(b.rule(draft))
		if lack == open.lack && !atEnd {
			continue
		}
		if open.since.Before(b.since) {
			open.since = b.since
		}
		if open.lack != "" && (atEnd || b.now.Sub(open.since) > time.Second) && len(b.Notes) < maxNotes {
			b.note("From %s to %s, nothing can be said of %s: %s.", formatTime(open.since), formatTime(b.now), draft.Key(), open.lack)
		}
		b.gaps[draft.Key()] = gap{b.now, lack}
	}
}

func readsReferences(need rules.Need) bool {
	return need.Field != nil && need.Field.Shape == fieldpath.References
}
