package refresh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keyChoice says whether a change of any key of a source causes a reload, or only one of a key that the pods read.
type keyChoice struct {
	onlyUsed bool
	// since is the latest time at which the choice can have been made.
	since time.Time
	// typo is an annotation's value that names no choice. Every key counts then, so that no reload is lost.
	typo string
}

// keyChoice asks the template, the workload and the namespace, in that order. Without an annotation, the rules have to agree.
func (o optIn) keyChoice(under []*Rule) keyChoice {
	// The removal of an annotation is dated wrongly if no watcher saw it, so a choice is no older than the watch.
	chosen := keyChoice{since: later(later(o.podTemplate().changed, o.Namespace.GetOptInChanged().AsTime()), o.watched)}
	for _, rule := range under {
		chosen.since = later(chosen.since, rule.Changed)
	}
	valueIn := func(annotations map[string]string) string {
		return strings.TrimSpace(annotations[annotation.ReloadKeys])
	}
	value := cmp.Or(valueIn(o.podTemplate().annotations), valueIn(o.Object.GetAnnotations()), valueIn(o.Namespace.GetAnnotations()))
	switch {
	case value == "":
		chosen.onlyUsed = len(under) > 0 && !slices.ContainsFunc(under, func(rule *Rule) bool { return rule.Keys != UsedKeys })
	case strings.EqualFold(value, string(UsedKeys)):
		chosen.onlyUsed = true
	case !strings.EqualFold(value, string(AllKeys)):
		chosen.typo = value
	}
	return chosen
}

// presentKeyChoice is keyChoice for a caller that has no use at hand.
func (o optIn) presentKeyChoice() keyChoice {
	return o.keyChoice(o.reloadTerms(o.rulesInScope()).rules)
}

// notices reports a value that cannot be read.
func (c keyChoice) notices() []*ledger.Verdict {
	if c.typo == "" {
		return nil
	}
	return []*ledger.Verdict{ledger.Say(ledger.Skipped, ledger.InvalidAnnotation,
		"%s is %.40q, so a change of any key reloads it; use used or all", annotation.ReloadKeys, c.typo)}
}

// sourceUses goes with sources: it is of the template, or else of the newest pod.
func (w *Workload) sourceUses() *pb.SourceUses {
	if w.spec() != nil || len(w.Pods) == 0 {
		return w.spec().GetSourceUses()
	}
	return w.Pods[len(w.Pods)-1].GetPod().GetSourceUses()
}

// useOfSource returns which keys of a source the pods read. It is nil if they read all, or if their spec does not name it.
func (w *Workload) useOfSource(source *pb.Object) *pb.SourceUse {
	ref, uses := source.GetRef(), w.sourceUses().GetUses()
	index, isNamed := slices.BinarySearch(w.sources(), kinds.Source(ref.GetKind(), w.Ref.GetNamespace(), ref.GetName()))
	i, isListed := slices.BinarySearchFunc(uses, index, func(use *pb.SourceUse, index int) int { return int(use.GetSource()) - index })
	if !isNamed || !isListed {
		return nil
	}
	return uses[i]
}

// countsNoKey reports whether only the used keys count, and a source has none. One that Reloader's annotation names is
// asked for all the same, since the pods may read it through the API.
func (o optIn) countsNoKey(source *pb.Object) bool {
	use := o.useOfSource(source)
	isRead := use == nil || len(use.GetKeys()) > 0
	isNamed := o.reloader().Names(source.GetRef().GetKind(), source.GetRef().GetName())
	return !isRead && !isNamed && o.presentKeyChoice().onlyUsed
}

// countedKeys returns the keys of a source whose change causes a reload, or nil if that is all of them.
func (o optIn) countedKeys(chosen keyChoice, source *pb.Object) *pb.SourceUse {
	if !chosen.onlyUsed {
		return nil
	}
	use, contents := o.useOfSource(source), source.GetContents()
	// After a change of the hash key, the facts of the source and of the workload do not get the new one at the same moment.
	hasOtherKey := source.GetRef().GetKind() == kinds.Secret && contents.GetKeyId() != o.sourceUses().GetKeyId()
	if len(use.GetKeys()) == 0 || contents != nil && (contents.GetByKey() == nil || hasOtherKey) {
		return nil
	}
	return use
}

// withKeys adds to a name which keys of a source count, if the workload has asked for fewer than all.
func (o optIn) withKeys(name string, chosen keyChoice, source *pb.Object) string {
	if !chosen.onlyUsed {
		return name
	}
	return name + " (" + o.describeKeys(chosen, source) + ")"
}

func (o optIn) describeKeys(chosen keyChoice, source *pb.Object) string {
	use := o.countedKeys(chosen, source)
	count, names := len(use.GetKeys()), strings.Join(use.GetNames(), ", ")
	switch {
	case use == nil && source.GetContents().GetKeys() > sourcekeys.MaxKeys:
		return fmt.Sprintf("any key, since it has over %d", sourcekeys.MaxKeys)
	case use == nil:
		return "any key"
	case names == "" && count == 1:
		return "only the key that its pods read"
	case names == "":
		return fmt.Sprintf("only the %d keys that its pods read", count)
	case count == 1:
		return "only the key " + names
	case count > len(use.GetNames()):
		return fmt.Sprintf("only the keys %s and %d more", names, count-len(use.GetNames()))
	default:
		return "only the keys " + names
	}
}
