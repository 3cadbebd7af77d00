// Package reap decides which objects an old instance has left behind.
//
// A case is about one object under one rule. A rule with spareNewer has one more, which holds the order of its ids.
package reap

import (
	"cmp"
	"iter"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const jobName = "reap"

// CaseKey returns the key of the case about an object under a rule.
func CaseKey(rule *rules.Reap, object *pb.Ref) view.Key {
	return view.Key{Job: jobName, UID: policy.RemovalID(object, &rule.Common)}
}

// Judge returns why an object is to be reaped, or nil. requested is set if an operator asked for that.
func Judge(rule *rules.Reap, object *pb.Object, current string, requested bool) *policy.Finding {
	switch stamp := rule.StampOf(object); {
	case !rule.Selects(object):
		return nil
	case requested:
		return &policy.Finding{Basis: "requested", Requested: true, Verdict: ledger.Say(ledger.Done, ledger.Requested, "an operator asked for it with `sexton reap`")}
	case stamp == "" || stamp == current:
		return nil
	default:
		return &policy.Finding{
			Basis:   ledger.ID(rule.Stamp.Key, stamp, current),
			Verdict: ledger.Say(ledger.Done, ledger.OldInstance, "it is stamped %q, and the current instance is %q", stamp, current),
		}
	}
}

// Job is the reap policy.
type Job struct{}

// Name implements policy.Job.
func (Job) Name() string { return jobName }

// Decide implements policy.Job.
func (Job) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	if strings.HasSuffix(id, lineageSuffix) {
		return policy.Decision{Case: decideLineage(cluster, view.Key{Job: jobName, UID: id})}
	}
	return remover(cluster).Decide(cluster, id, now)
}

// Unblocked implements policy.Job.
func (Job) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() policy.Decision] {
	return remover(cluster).Unblocked(cluster, now)
}

func remover(cluster *view.Cluster) policy.Remover[*rules.Reap] {
	return policy.Remover[*rules.Reap]{Job: jobName, Rules: cluster.Rules.Reap, Find: find}
}

func find(cluster *view.Cluster, rule *rules.Reap, object *pb.Object) *policy.Finding {
	source := cluster.Find(rule.Source)
	current, _ := rule.CurrentID(source) // the rule is ready, so there is one
	finding := Judge(rule, object, current, policy.IsRequested(cluster, policy.RequestTicket(&rule.Common, object.GetRef().GetUid())))
	if finding == nil || finding.Requested {
		return finding
	}
	ancestors := policy.Ancestors(cluster, object)
	if kept := cmp.Or(Restamped(rule, object, ancestors), policy.RefusedParent(cluster, jobName, &rule.Common, ancestors)); kept != nil {
		return &policy.Finding{Verdict: kept}
	}
	finding.Epoch = object.GetFieldsVersion() + " " + source.GetFieldsVersion()
	if rule.SpareNewer {
		return weigh(finding, lineageOf(cluster, rule), rule.StampOf(object), current)
	}
	return finding
}

// Affected implements policy.Job.
func (Job) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	if decided, ok := record.(*pb.Case); ok && decided.GetLineage() != nil {
		touch(policy.Everything)
	}
	policy.Reach{
		Cluster: cluster, Job: jobName, RuleKind: rules.ReapKind, Touch: touch,
		Object: func(object *pb.Object) { touchObject(cluster, object, touch) },
		Dependents: func(object *pb.Object) {
			for _, rule := range cluster.Rules.Reap {
				if rule.IsSource(object.GetRef()) {
					touch(policy.Everything)
				}
			}
		},
	}.Of(record)
}

// Candidates implements policy.Job.
func (Job) Candidates(cluster *view.Cluster, touch func(string)) {
	for _, rule := range cluster.Rules.Reap {
		touch(lineageKey(rule).UID)
		for object := range policy.Targets(cluster, &rule.Common, rule.Selects) {
			touch(CaseKey(rule, object.GetRef()).UID)
		}
	}
}

// touchObject is called with an object as it was and as it is, so one that leaves the selector is touched too.
func touchObject(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	for _, rule := range cluster.Rules.Reap {
		if !rule.Selects(object) {
			continue
		}
		touch(CaseKey(rule, object.GetRef()).UID)
		if stamp := rule.StampOf(object); rule.SpareNewer && stamp != "" && !sighting(lineageOf(cluster, rule), stamp).GetCarried() {
			touch(lineageKey(rule).UID)
		}
	}
}
