package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// gap is a stretch of time for which the log lacks what a draft needs.
type gap struct {
	since time.Time
	lack  string
}

// lack says what the log does not have at present that a rule needs, or returns "".
func (b *Backtest) lack(rule *rules.Common) string {
	var lacks []string
	for _, need := range rule.Needs {
		name := cmp.Or(need.Cluster, b.cluster.Name)
		state := b.View.Cluster(name).KindState(need.Kind.Key())
		wholly := need.Field != nil || slices.ContainsFunc(rule.Needs, func(n rules.Need) bool { return n.Kind == need.Kind && n.Field != nil })
		switch {
		case need.Spelling:
		case state.GetSynced() == nil || need.Hashed && !state.GetHashed() || state.GetPartial() && !wholly && !need.Hashed:
			lacks = append(lacks, fmt.Sprintf("%s in cluster %s, which was not watched", need.Kind, name))
		case need.Field != nil && !state.GetNotInstalled():
			if _, carried := state.GetFields()[need.Field.Key]; !carried {
				lacks = append(lacks, fmt.Sprintf("%s of %s, which no rule read", need.Field.Path, need.Kind))
			}
		}
	}
	if len(lacks) > 0 {
		return "the log lacks " + strings.Join(slices.Compact(lacks), "; ")
	}
	if why := policy.Unready(b.cluster, rule); why != nil {
		return "it was not ready: " + why.Message
	}
	return ""
}

// trackGaps notes each stretch in which a draft could do nothing, once that has ended. A start takes a moment.
func (b *Backtest) trackGaps(atEnd bool) {
	for _, draft := range b.drafts {
		open, lack := b.gaps[draft.Key()], b.lack(b.rule(draft))
		if lack == open.lack && !atEnd {
			continue
		}
		if open.since.Before(b.since) {
			open.since = b.since
		}
		if open.lack != "" && (atEnd || b.now.Sub(open.since) > time.Second) && len(b.Notes) < 100 {
			b.note("From %s to %s, nothing can be said of %s: %s.", clock(open.since), clock(b.now), draft.Key(), open.lack)
		}
		b.gaps[draft.Key()] = gap{b.now, lack}
	}
}
