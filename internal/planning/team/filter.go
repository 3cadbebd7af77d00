// Package team decides what a team may know: which records are its own, and how the words about them must read so that
// they tell nothing of other teams. It does no I/O.
//
// A team has what is in its namespaces, those Namespaces themselves, the rules that cover one of them, and the pauses that
// reach them. Whatever this package does not know is not the team's.
package team

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Filter tells what is a team's. One without namespaces stands for no team, and lets everything through as it is.
type Filter struct {
	Namespaces namespaces.Set
	// Clusters is empty for all.
	Clusters []string
	// Rules holds, by a rule's KIND/NAME, the clusters in which it covers one of the namespaces.
	Rules map[string][]string
}

// IsTeam reports whether the filter keeps anything back.
func (f Filter) IsTeam() bool { return !f.Namespaces.IsAll() }

// hasCluster takes "" for what is of all clusters.
func (f Filter) hasCluster(name string) bool {
	return len(f.Clusters) == 0 || name == "" || slices.Contains(f.Clusters, name)
}

// HasRule reports whether a rule is the team's in a cluster, or with "" in any.
func (f Filter) HasRule(cluster, key string) bool {
	return !f.IsTeam() || slices.ContainsFunc(f.Rules[key], func(there string) bool { return cluster == "" || there == cluster })
}

// HasObject reports whether an object, which may be a rule, is the team's.
func (f Filter) HasObject(cluster string, ref *pb.Ref) bool {
	if rules.IsRule(ref) {
		return f.HasRule(cluster, ref.GetKind()+"/"+ref.GetName())
	}
	return f.hasCluster(cluster) && f.Namespaces.HasObject(ref)
}

// Has reports whether a record of the state or the history bears on the team. It may still have to be reworded.
func (f Filter) Has(record proto.Message) bool {
	switch r := record.(type) {
	case *pb.Object:
		return f.HasObject(r.GetCluster(), r.GetRef())
	case *pb.Case:
		return f.HasObject(r.GetCluster(), r.GetSubject())
	case *pb.Outcome:
		return f.HasObject(r.GetCluster(), r.GetEntry().GetTarget())
	case *pb.Ruling:
		return f.HasObject(r.GetCluster(), r.GetTarget())
	case *pb.RuleReport:
		return f.HasRule(r.GetCluster(), ledger.RuleKey(r.GetRule()))
	case *pb.Removed:
		return r.GetObject() == nil || f.HasObject(r.GetCluster(), r.GetObject())
	case *pb.Cluster, *pb.Identity, *pb.Downtime, *pb.Controls, *pb.Tag, *pb.Answer: // Decisions about its objects rest on these.
		return true
	default:
		return !f.IsTeam()
	}
}

// Entry returns an entry as the team may read it, or nil if it is not the team's.
func (f Filter) Entry(entry *pb.Entry) *pb.Entry {
	switch {
	case !f.IsTeam() || entry == nil:
		return entry
	case pauses.IsEntry(entry):
		return f.pauseEntry(entry)
	case !f.hasEntry(entry):
		return nil
	}
	entry = proto.CloneOf(entry)
	// An operator's reason is as they wrote it, here as in the entry's note.
	said, hasNote := strings.CutSuffix(entry.GetMessage(), ledger.Because(entry.GetNote()))
	entry.Message = f.Message(entry.GetReason(), said)
	if hasNote {
		entry.Message += ledger.Because(entry.GetNote())
	}
	entry.Namespaces = f.Namespaces.Cut(entry.GetNamespaces())
	if !f.Namespaces.HasObject(entry.GetWorkload()) {
		entry.Workload = nil
	}
	if !f.Namespaces.HasObject(entry.GetOwner()) {
		entry.Owner = nil
	}
	return entry
}

// hasEntry reports whether an entry is about one of the team's objects or, like that of its push, is for its namespaces alone.
func (f Filter) hasEntry(entry *pb.Entry) bool {
	isOwn := f.Namespaces.HasObject(entry.GetTarget()) || f.Namespaces.Includes(entry.GetNamespaces())
	return isOwn && f.hasCluster(entry.GetCluster())
}

// Entries is Entry for a list.
func (f Filter) Entries(all []*pb.Entry) []*pb.Entry { return those(all, f.Entry) }

// Pauses returns the pauses that reach the team, each cut down to its namespaces.
func (f Filter) Pauses(all []*pb.Pause) []*pb.Pause { return those(all, f.pause) }

// those returns what a function leaves of each record.
func those[Record any](all []*Record, filter func(*Record) *Record) (kept []*Record) {
	for _, record := range all {
		if record = filter(record); record != nil {
			kept = append(kept, record)
		}
	}
	return kept
}

func (f Filter) pause(pause *pb.Pause) *pb.Pause {
	if !f.IsTeam() {
		return pause
	}
	isOwn := pause.GetTeam() == pauses.Team(f.Clusters, f.Namespaces) // Its rule may have gone since.
	ofItsRule := isOwn || pause.GetRule() == "" || f.HasRule(pause.GetCluster(), pause.GetRule())
	if !ofItsRule || !f.hasCluster(pause.GetCluster()) || !f.Namespaces.Overlaps(pause.GetNamespaces()) {
		return nil
	}
	pause = proto.CloneOf(pause)
	pause.Namespaces, pause.Team = f.Namespaces.Cut(pause.GetNamespaces()), ""
	if pauses.IsHold(pause) {
		pause.Note = askThePlatform // It says what the store has lost, of everyone.
	}
	return pause
}

// pauseEntry is Entry for a pause or a resume, whose message may list the namespaces of others.
func (f Filter) pauseEntry(entry *pb.Entry) *pb.Entry {
	scope := pauses.ScopeOf(entry)
	seen := f.pause(scope)
	if seen == nil {
		return nil
	}
	entry = proto.CloneOf(entry)
	entry.Namespaces = seen.GetNamespaces()
	switch {
	case ledger.IsHold(entry.GetReason()):
		entry.Message, entry.Note = storeHold, ""
	case !slices.Equal(seen.GetNamespaces(), scope.GetNamespaces()):
		entry.Message = ledger.Who(entry.GetActor()) + " " + entry.GetAction() + "d " + policy.DescribePause(seen) +
			ledger.Because(entry.GetNote())
	}
	return entry
}
