// Package spelling reports the annotations and labels that are addressed to Sexton and that it cannot obey: keys that it
// does not know, and opt-ins that are put as labels. A case is about one object, and never has a command.
package spelling

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JobName is the job in its cases' keys.
const JobName = "spelling"

// namedAtMost is how many mistakes one report names.
const namedAtMost = 3

// Job is the spelling policy.
type Job struct{ policy.NeverBlocked }

// Name implements policy.Job.
func (Job) Name() string { return JobName }

// Decide implements policy.Job.
func (Job) Decide(cluster *view.Cluster, uid string, now time.Time) policy.Decision {
	errand := policy.Errand{Cluster: cluster, Key: view.Key{Job: JobName, UID: uid}, Object: cluster.Object(uid)}
	if !knowsRules(cluster) { // A rule may name the key.
		return policy.Decision{Case: cluster.Case(errand.Key)}
	}
	if found := mistakes(cluster.Rules.All(), errand.Object); len(found) > 0 {
		message := strings.Join(found[:min(len(found), namedAtMost)], "; ")
		errand.Intent = &policy.Intent{Action: ledger.Check, Verdict: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s", message)}
	}
	return errand.Pursue(now)
}

func knowsRules(cluster *view.Cluster) bool {
	return !slices.ContainsFunc(rules.Kinds, func(kind string) bool {
		return !cluster.Follows(kind) && cluster.KindState(kind).GetProblem() == ""
	})
}

// mistakes describes what is wrong with an object's marks. What it has from its parent is reported there.
func mistakes(all []*rules.Common, object *pb.Object) (found []string) {
	fromTemplate := object.GetPod() != nil && object.GetController() != nil
	isLink := object.GetController() != nil && kinds.Workload(object.GetRef()) == kinds.ReplicaSet && object.GetWorkload() == nil
	if object.GetDeleting() || fromTemplate || isLink {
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
	return found
}

// Affected implements policy.Job.
func (Job) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	var (
		uid  string
		fact *pb.Object
	)
	switch record := record.(type) {
	case *pb.Cluster:
		touch(policy.Everything)
		return
	case *pb.Object:
		uid, fact = record.GetRef().GetUid(), record
	case *pb.Removed:
		uid = record.GetObject().GetUid()
	default:
		return
	}
	if mayNameKeys(fact) || mayNameKeys(cluster.Object(uid)) {
		touch(policy.Everything)
	}
	if len(mistakes(nil, fact)) > 0 || cluster.Case(view.Key{Job: JobName, UID: uid}) != nil {
		touch(uid)
	}
}

// mayNameKeys reports whether a fact is of a rule that may make an unknown key known.
func mayNameKeys(fact *pb.Object) bool {
	if fact.GetRule() == nil {
		return false
	}
	var set rules.Set
	set.Put(fact)
	return slices.ContainsFunc(set.All(), (*rules.Common).NamesKeysOfSexton)
}

// Candidates implements policy.Job.
func (Job) Candidates(cluster *view.Cluster, touch func(string)) {
	for object := range cluster.Objects() {
		if len(mistakes(nil, object)) > 0 {
			touch(object.GetRef().GetUid())
		}
	}
}
