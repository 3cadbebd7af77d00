package cleanup

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// unusedMeans says what has been found of an unused object, by the key of its kind.
var unusedMeans = map[string]string{
	kinds.ConfigMap.Key(): "no pod or template refers to it",
	kinds.Secret:          "no pod, template, ServiceAccount or Ingress refers to it",
	kinds.Claim:           "no pod or template refers to it",
	kinds.ServiceAccount:  "no pod, template or binding refers to it",
	kinds.Service:         "its selector matches no pod or template, and no Ingress refers to it",
	kinds.Namespace:       "it has no pods, workloads or claims",
}

// usersOf returns the objects that keep one in use, in no order. The object is among them if it is in use by its nature.
func usersOf(others index, object *pb.Object) iter.Seq[*pb.Object] {
	var lists []iter.Seq[*pb.Object]
	for _, key := range usage.KeysOf(object.GetRef()) {
		lists = append(lists, others.Referrers(key))
	}
	if own := ownReferences(object); own.GetSelector() != "" {
		lists = append(lists, others.SelectedBy(object.GetRef().GetNamespace(), view.ParseSelector(own)))
	}
	return func(yield func(*pb.Object) bool) {
		for _, list := range lists {
			for user := range list {
				if !yield(user) {
					return
				}
			}
		}
	}
}

// ownReferences returns an object's references to its own kind. That field also has its purpose, and a Service's selector.
func ownReferences(object *pb.Object) *pb.Field {
	kind := kinds.Of(object.GetRef())
	return object.GetFields()[fieldpath.NewReferences(kind, kind.Key()).Key]
}

func isInUse(others index, object *pb.Object) bool {
	for range usersOf(others, object) {
		return true
	}
	return false
}

// whyInUse names what uses an object, or returns nil.
func whyInUse(others index, object *pb.Object) *ledger.Verdict {
	if purpose := ownReferences(object).GetText(); purpose != "" {
		return ledger.Say(ledger.Skipped, ledger.InUse, "it is in use, since %s", purpose)
	}
	users := slices.Collect(usersOf(others, object))
	if len(users) == 0 {
		return nil
	}
	// A workload says more than its pods and revisions do.
	if tops := slices.DeleteFunc(slices.Clone(users), func(user *pb.Object) bool { return user.GetController() != nil }); len(tops) > 0 {
		users = tops
	}
	who := ledger.DescribeSome(ledger.RefsOf(users))
	if !slices.ContainsFunc(users, hasKnownReferences) {
		return ledger.Say(ledger.Skipped, ledger.InUse, "it may be in use by %s, whose references are too many or malformed", who)
	}
	return ledger.Say(ledger.Skipped, ledger.InUse, "it is in use by %s", who)
}

func hasKnownReferences(user *pb.Object) bool {
	return !slices.ContainsFunc(slices.Collect(usage.References(user)), usage.IsUnknown)
}

// readingRule returns the KIND/NAME of a rule that has picked an object out to read from, as an anchor or the holder of
// a current id, or "".
func readingRule(cluster *view.Cluster, object *pb.Object) string {
	for key := range object.GetFields() {
		if !fieldpath.HasPath(key) {
			continue
		}
		for _, rule := range cluster.Rules.All() {
			for _, need := range rule.Needs {
				if need.Field != nil && need.Field.Key == key && need.Field.Only != (fieldpath.Only{}) {
					return rule.Key
				}
			}
		}
	}
	return ""
}

// keysOf returns the keys whose end is a break in what the rule demands of an object.
func (r *Rule) keysOf(ref *pb.Ref) (keys []string) {
	if r.Unused {
		keys = usage.KeysOf(ref)
	}
	if r.Idle {
		keys = append(keys, usage.WorkloadsKey(ref.GetName()))
	}
	return keys
}

// Search implements deletion.Searcher.
func (r *Rule) Search(target *pb.Ref) (usage.Search, bool) {
	usable := usage.UsableOf(kinds.KeyOf(target))
	return usage.Search{Of: usable, Groups: r.search}, r.Unused && usable != nil
}

const (
	// While a delete is held as unproven, the deleter searches so many times in the rule's `for`, but at least once in
	// longestPatience. A search lists many kinds.
	searchesPerFor  = 10
	longestPatience = 10 * time.Minute
)

// ObjectTo implements deletion.Searcher.
func (r *Rule) ObjectTo(target *pb.Ref, found usage.Mentions) *policy.Objection {
	if source := found.Of(target); source != nil {
		return &policy.Objection{
			Verdict: ledger.Say(ledger.Skipped, ledger.Mentioned, "it is kept, since %s mentions it", ledger.Describe(source)),
		}
	}
	if dependent := found.DependentOf(target); dependent != nil {
		return &policy.Objection{
			Verdict: ledger.Say(ledger.Skipped, ledger.Mentioned, "it is kept, since %s would go with it", ledger.Describe(dependent)),
		}
	}
	return r.doubt(found)
}

// doubt holds a delete for approval if a search that has found nothing was incomplete. Otherwise it returns nil.
func (r *Rule) doubt(found usage.Mentions) *policy.Objection {
	var harms []string
	if found.Mistake != "" {
		harms = append(harms, found.Mistake)
	}
	if len(found.Unproven) > 0 {
		harms = append(harms, fmt.Sprintf("these may mention it, and cannot be listed: %s; grant that, or narrow spec.search",
			policy.ListSome(found.Unproven, ", ")))
	}
	if len(harms) == 0 {
		return nil
	}
	verdict := ledger.Say(ledger.Held, ledger.UnusedUnproven, "its delete waits for `sexton approve`: %s", strings.Join(harms, "; and "))
	return &policy.Objection{
		ID:       ledger.ID(append([]string{ledger.UnusedUnproven, found.Mistake}, found.Unproven...)...),
		Verdict:  verdict,
		Doubt:    cmp.Or(found.Mistake, "a kind that may mention it could not be listed"),
		Patience: min(r.For/searchesPerFor, longestPatience),
	}
}
