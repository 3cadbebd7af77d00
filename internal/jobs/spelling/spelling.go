// Package spelling reports the annotations and labels that are addressed to Sexton and that it cannot obey: keys that it
// does not know, and opt-ins that are put as labels. A case is about one object, and never has a command.
package spelling

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/jobs/tracker"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/job"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "spelling"

// warnedOfAtMost is how many objects get a warning of their own from `sexton doctor`.
const warnedOfAtMost = 20

// namedAtMost is how many mistakes one report names.
const namedAtMost = 3

// Job returns the spelling job's row of the table of jobs.
func Job() *job.Definition {
	return &job.Definition{Name: jobName, Policy: spellingPolicy{}, Diagnosis: job.Diagnosis{Survey: survey, Warnings: warnings}}
}

func survey(cluster *rights.Cluster, decided *pb.Case) {
	for _, standing := range decided.GetStandings() {
		cluster.Noted[jobName] = append(cluster.Noted[jobName], standing.GetMessage())
	}
}

func warnings(cluster *rights.Cluster) (found []job.Warning) {
	messages := slices.Sorted(slices.Values(cluster.Noted[jobName]))
	if more := len(messages) - warnedOfAtMost; more > 0 {
		summary := fmt.Sprintf("%d more objects have such keys; `sexton log` has them, as InvalidAnnotation", more)
		messages = append(messages[:warnedOfAtMost], summary)
	}
	for _, message := range messages {
		found = append(found, job.Warning{Service: services.Watcher, Check: "annotations", Message: message})
	}
	return found
}

type spellingPolicy struct{ policy.NeverBlocked }

// Decide implements policy.Policy.
func (spellingPolicy) Decide(cluster *view.Cluster, uid string, now time.Time) policy.Decision {
	errand := tracker.Tracker{Cluster: cluster, Key: view.Key{Job: jobName, UID: uid}, Object: cluster.Object(uid)}
	if !knowsRules(cluster) { // A rule may name the key.
		return policy.Decision{Case: cluster.Case(errand.Key)}
	}
	if found := mistakes(cluster.Rules.All(), errand.Object); len(found) > 0 {
		message := strings.Join(found[:min(len(found), namedAtMost)], "; ")
		errand.Intent = &tracker.Intent{Action: ledger.Check, Verdict: ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s", message)}
	}
	return errand.Decide(now)
}

func knowsRules(cluster *view.Cluster) bool {
	return !slices.ContainsFunc(cluster.Rules.Kinds().Names(), func(kind string) bool {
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
		uid, fact = record.GetRef().GetUid(), record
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
