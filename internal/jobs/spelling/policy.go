package spelling

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// namedAtMost is how many mistakes one report names.
const namedAtMost = 3

type spellingPolicy struct{ policy.NeverBlocked }

// Decide implements policy.Policy.
func (spellingPolicy) Decide(cluster *view.Cluster, uid string, now time.Time) policy.Decision {
	key := view.Key{Job: jobName, UID: uid}
	if !knowsRules(cluster) { // A rule that has yet to be listed may name the key, which is then no mistake.
		return policy.Decision{Case: cluster.Case(key)}
	}
	object := cluster.Object(uid)
	var intent *tracker.Intent
	if found := mistakes(cluster.Rules.All(), object); len(found) > 0 {
		message := strings.Join(found[:min(len(found), namedAtMost)], "; ")
		intent = &tracker.Intent{Action: ledger.Check, Verdict: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s", message)}
	}
	return tracker.CommandTracker{Cluster: cluster, Key: key, Object: object, Intent: intent}.Decide(now)
}

// knowsRules reports whether every kind of rule has been listed, or is known not to be available.
func knowsRules(cluster *view.Cluster) bool {
	return !slices.ContainsFunc(cluster.Rules.Kinds().Names(), func(kind string) bool {
		return !cluster.Follows(kind) && cluster.KindState(kind).GetProblem() == ""
	})
}

// mistakes describes what is wrong with an object's marks. An object that has its marks from a parent has none, since
// the parent's case reports them.
func mistakes(all []*rules.Common, object *pb.Object) (found []string) {
	fromTemplate := object.GetPod() != nil && object.GetController() != nil
	if object.GetDeleting() || fromTemplate || kinds.IsBetween(object) {
		return nil
	}
	for _, marked := range policy.MarksOf(policy.WithoutCopies(object)) {
		for _, mark := range marked.UnknownTo(all) {
			found = append(found, marked.Describe()+" is "+mark.Mistake())
		}
		for _, mark := range marked.Idle() {
			if !slices.ContainsFunc(all, func(rule *rules.Common) bool { return rule.NamesKey(mark.Key) }) {
				found = append(found, marked.Describe()+" is labelled "+mark.Key+", which opts in only as an annotation")
			}
		}
	}
	return append(found, policy.UnreadableTightenings(all, policy.WithoutCopies(object))...)
}

// Affected implements policy.Policy.
func (spellingPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	var (
		uid  string
		fact *pb.Object
	)
	switch record := record.(type) {
	case *pb.Cluster:
		touch(policy.Everything)
		return
	case *pb.Object:
		uid = record.GetRef().GetUid()
		fact = record
	case *pb.Removed:
		uid = record.GetObject().GetUid()
	default:
		return
	}
	if mayNameKeys(cluster, fact) || mayNameKeys(cluster, cluster.Object(uid)) {
		touch(policy.Everything)
	}
	if len(mistakes(nil, fact)) > 0 || cluster.Case(view.Key{Job: jobName, UID: uid}) != nil {
		touch(uid)
	}
}

// mayNameKeys reports whether a fact is of a rule that may make an unknown key known.
func mayNameKeys(cluster *view.Cluster, fact *pb.Object) bool {
	if fact.GetRule() == nil {
		return false
	}
	set := rules.NewSet(cluster.Rules.Kinds())
	set.Put(fact)
	return slices.ContainsFunc(set.All(), (*rules.Common).NamesKeysOfSexton)
}

// Candidates implements policy.Policy.
func (spellingPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for object := range cluster.Objects() {
		if len(mistakes(nil, object)) > 0 {
			touch(object.GetRef().GetUid())
		}
	}
}
