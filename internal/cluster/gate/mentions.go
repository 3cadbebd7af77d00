package gate

import (
	"context"

	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MentionSearch looks for what mentions the targets of rules. It searches each place once, so it is for one attempt, or
// for one report. It is not safe for concurrent use.
type MentionSearch struct {
	// AllAtOnce has it search all namespaces with one list of each kind, which is quicker for targets in many of them.
	AllAtOnce bool

	reader *live.Reader
	found  map[searched]usage.Mentions
}

// searched is a rule's search for one kind of target, in one namespace.
type searched struct{ rule, kind, namespace string }

// NewMentionSearch returns a search that has read nothing yet.
func NewMentionSearch(reader *live.Reader) *MentionSearch {
	return &MentionSearch{reader: reader, found: map[searched]usage.Mentions{}}
}

// Objection says what speaks against a rule's delete of a target, or returns nil. See deletion.Searcher.
func (m *MentionSearch) Objection(ctx context.Context, rule rules.Rule, target *pb.Ref) (*policy.Objection, error) {
	searcher, searches := rule.(deletion.Searcher)
	if !searches {
		return nil, nil
	}
	search, counts := searcher.Search(target)
	if !counts {
		return nil, nil
	}
	place := searched{rule: rule.Base().Key, kind: kinds.KeyOf(target)}
	if !m.AllAtOnce {
		place.namespace = kinds.Home(target)
	}
	if _, isSearched := m.found[place]; !isSearched {
		found, err := m.reader.Mentions(ctx, search, place.namespace)
		if err != nil {
			return nil, err
		}
		m.found[place] = found
	}
	return searcher.ObjectTo(target, m.found[place]), nil
}

// Unlisted names what the searches so far could not list. A name may be there twice.
func (m *MentionSearch) Unlisted() (names []string) {
	for _, found := range m.found {
		names = append(names, found.Unlisted...)
	}
	return names
}
