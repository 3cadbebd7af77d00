package finalizer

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

const jobName = "finalizer"

// Job is the finalizer policy. Its cases go by UID/FINALIZER.
type Job struct{ policy.NeverBlocked }

// Name implements policy.Job.
func (Job) Name() string { return jobName }

// Decide implements policy.Job.
func (Job) Decide(cluster *view.Cluster, id string, now time.Time) policy.Decision {
	uid, finalizer, _ := strings.Cut(id, "/")
	object, key := cluster.Object(uid), view.Key{Job: jobName, UID: id}
	errand := policy.Errand{Cluster: cluster, Key: key, Object: object, Spare: func(command *pb.Command) bool { return TookEffect(command, object) }}
	if object == nil {
		return errand.Pursue(now)
	}
	surroundings, known := policy.Place(cluster, object.GetRef())
	var former []string
	for _, standing := range cluster.Case(key).GetStandings() {
		former = standing.GetRules()
	}
	owner := Owner{
		Surroundings: surroundings, Object: object, Finalizer: finalizer, Former: former, Rules: Naming(cluster.Rules.Finalizer, finalizer, former...),
		Unready: func(rule *rules.Common) *ledger.Verdict { return policy.Unready(cluster, rule) },
	}
	if !known || !cluster.Follows(rules.FinalizerKind) ||
		slices.ContainsFunc(owner.Rules, func(rule *rules.Finalizer) bool { return owner.Unready(&rule.Common) == policy.Pending }) {
		return policy.Decision{Case: cluster.Case(key)}
	}
	if errand.Intent = owner.Wish(); errand.Intent != nil && errand.Intent.Command != nil && len(errand.Intent.Rules) == 0 {
		for _, key := range former { // so that the ledger of a deleted rule shows the finalizer's removal
			kind, name, _ := strings.Cut(key, "/")
			errand.Intent.Command.Rules = append(errand.Intent.Command.Rules, &pb.RuleRef{Kind: kind, Name: name})
		}
	}
	return errand.Pursue(now)
}

// Affected implements policy.Job.
func (Job) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	policy.Reach{
		Cluster: cluster, Job: jobName, RuleKind: rules.FinalizerKind, Touch: touch,
		Object: func(object *pb.Object) { touchOwner(cluster, object, touch) },
	}.Of(record)
}

// Candidates implements policy.Job. Any object may have a finalizer whose rule is gone.
func (Job) Candidates(cluster *view.Cluster, touch func(string)) {
	for key := range cluster.Kinds() {
		for object := range cluster.OfKind(key) {
			touchOwner(cluster, object, touch)
		}
	}
}

func touchOwner(cluster *view.Cluster, object *pb.Object, touch func(string)) {
	ref := object.GetRef()
	for _, finalizer := range object.GetFinalizers() {
		id := ref.GetUid() + "/" + finalizer
		if rules.IsOwnFinalizer(finalizer) && !rules.IsRule(ref) || cluster.Case(view.Key{Job: jobName, UID: id}) != nil {
			touch(id)
		}
	}
	for _, rule := range cluster.Rules.Finalizer {
		if rule.Owner.Key() == kinds.KeyOf(ref) {
			touch(ref.GetUid() + "/" + rule.Finalizer)
		}
	}
}
