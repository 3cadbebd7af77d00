package usage

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Search says where to look for mentions of the objects of one kind.
type Search struct {
	Of *Usable
	Groups
}

// Mentioner says how a kind is searched, if it is.
func (s Search) Mentioner(kind kinds.Kind) (from Mentioner, isSearched bool) {
	if i := slices.IndexFunc(s.Of.Mentioners, func(row Mentioner) bool { return row.Key() == kind.Key() }); i >= 0 {
		return s.Of.Mentioners[i], true
	}
	if slices.Contains(Dependents, kind) { // All that is in a Namespace goes with it, whoever owns that.
		return Mentioner{Kind: kind, OnlyOwners: true}, s.Of.Key() != kinds.Namespace
	}
	return Mentioner{Kind: kind}, s.Includes(kind.Group())
}

// Mentions is what a search has found.
type Mentions struct {
	// Found holds the words of each kind that was listed.
	Found []Words
	// Unlisted names the resources and API versions that could not be listed, sorted. Unproven names those of them that
	// the search covers, apart from Dependents. Kubernetes' own kinds are listed even if it does not cover them.
	Unlisted, Unproven []string
	// Mistake is the result of Groups.Mistake.
	Mistake string
}

// Of returns an object that mentions a target, in its namespace or in none, or nil. Of several it returns the first by name.
func (m Mentions) Of(target *pb.Ref) *pb.Ref {
	kind := kinds.KeyOf(target)
	var wanted []word
	for _, namespace := range []string{kinds.Home(target), ""} {
		wanted = append(wanted, word{namespace: namespace, text: target.GetName()})
		if kind == kinds.Service || kind == kinds.Namespace {
			wanted = append(wanted, word{namespace: namespace, text: target.GetName(), inHost: true})
		}
	}
	return m.first(wanted...)
}

// DependentOf returns an object that Kubernetes would delete after a target, or nil.
func (m Mentions) DependentOf(target *pb.Ref) *pb.Ref {
	return m.first(word{namespace: target.GetNamespace(), text: target.GetKind() + " " + target.GetName(), isOwner: true})
}

func (m Mentions) first(wanted ...word) *pb.Ref {
	var found []*pb.Ref
	for _, words := range m.Found {
		for _, key := range wanted {
			if source := words[key]; source != nil {
				found = append(found, source)
			}
		}
	}
	if len(found) == 0 {
		return nil
	}
	return ledger.SortRefs(found)[0]
}

// Words holds, for each word in the objects of one kind, the first object that has it.
type Words map[word]*pb.Ref

// word is a possible name, and where it was found.
type word struct {
	// namespace is empty in a cluster-scoped object.
	namespace, text string
	// inHost is set for one part of a word with dots. A Service and a Namespace are named so in a host name.
	inHost bool
	// isOwner is set if the text is the kind and the name of an owner.
	isOwner bool
}

// maxName is the length of the longest name.
const maxName = 253

// Add indexes each word of a text in an object. A word ends at a character that no name can have, so a name is found in
// "--config=NAMESPACE/NAME", and not in "NAME-2".
func (w Words) Add(source *pb.Ref, text string) {
	for found := range strings.FieldsFuncSeq(text, endsWord) {
		found = strings.Trim(found, ".-")
		if len(found) > maxName {
			continue
		}
		w.add(source, found, false)
		if strings.Contains(found, ".") {
			for part := range strings.SplitSeq(found, ".") {
				w.add(source, part, true)
			}
		}
	}
}

// AddOwner indexes an owner of an object, which is of the core group.
func (w Words) AddOwner(source *pb.Ref, kind, name string) {
	if key := (word{namespace: source.GetNamespace(), text: kind + " " + name, isOwner: true}); w[key] == nil {
		w[key] = source
	}
}

func endsWord(r rune) bool {
	isLetter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	isDigit := '0' <= r && r <= '9'
	return !isLetter && !isDigit && !strings.ContainsRune("-._", r)
}

func (w Words) add(source *pb.Ref, text string, inHost bool) {
	key := word{namespace: source.GetNamespace(), text: text, inHost: inHost}
	if w[key] == nil {
		key.text = strings.Clone(text) // Otherwise the index would keep the whole text in memory.
		w[key] = source
	}
}
