package refresh

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Affected implements policy.Policy.
func (refreshPolicy) Affected(cluster *view.Cluster, record proto.Message, touch func(string)) {
	affected{cluster, touchingUpkeep(cluster, record, touch)}.by(record)
	touchLaterStages(cluster, cluster, record, touch)
}

// AffectedFrom implements policy.Remote.
func (refreshPolicy) AffectedFrom(cluster, source *view.Cluster, record proto.Message, touch func(string)) {
	touchLaterStages(cluster, source, record, touch)
}

func (a affected) by(record proto.Message) {
	cluster, touch := a.cluster, a.touch
	switch r := record.(type) {
	case *pb.Cluster:
		touch(policy.Everything)
	case *pb.Controls:
		touch(policy.Stored)
	case *pb.Tag:
		a.byRecord(pushes.RecordNamed(r.GetImage()))
		// The agenda asks with an empty record whether a tag is in use. One is not just because its repository is followed.
		if len(r.GetPushes()) > 0 || r.GetLookUp() != nil {
			a.byVersion(pushes.RecordNamed(r.GetImage()))
		}
	case *pb.Object:
		a.byObject(r)
		a.byObject(cluster.Object(r.GetRef().GetUid()))
	case *pb.Removed:
		a.byObject(cluster.Object(r.GetObject().GetUid()))
		a.touchCase(cluster.Ruling(r.GetRulingTicket()).GetCaseKey())
	case *pb.Outcome:
		a.touchCase(r.GetCaseKey())
	case *pb.Ruling:
		a.touchCase(r.GetCaseKey())
	case *pb.Case:
		before := cluster.Case(view.KeyOf(r.GetKey()))
		a.byStalls(before, r)
		a.bySlots(before, r)
	}
}

// Candidates implements policy.Policy.
func (refreshPolicy) Candidates(cluster *view.Cluster, touch func(string)) {
	for namespace := range cluster.Namespaces() {
		touchCandidatesIn(cluster, namespace, touch)
	}
}

func touchCandidatesIn(cluster *view.Cluster, namespace string, touch func(string)) {
	for object := range cluster.TopsIn(namespace) {
		touch(cluster.WorkloadOf(object).GetUid())
		if needsUpkeep(object) {
			touch(upkeepKey(object.GetRef().GetUid()).UID)
		}
	}
}

// affected finds the workloads on which something bears, and calls touch with their UIDs.
type affected struct {
	cluster *view.Cluster
	touch   func(uid string)
}

func (a affected) byObject(object *pb.Object) {
	switch ref := object.GetRef(); kinds.KeyOf(ref) {
	case RuleKind:
		a.byRule(Compile(object))
	case kinds.Namespace:
		a.touchWorkloadsOf(a.cluster.TopsIn(ref.GetName()))
		if ref.GetName() == policy.KubeSystem {
			a.touch(policy.Stored)
		}
	case kinds.ServiceAccount:
		a.byAccount(object)
	case kinds.ConfigMap.Name, kinds.Secret:
		a.touchWorkloadsOf(a.cluster.Using(kinds.Source(ref.GetKind(), ref.GetNamespace(), ref.GetName())))
		a.touchWorkloadsOf(a.cluster.Using(kinds.AnySource(ref.GetNamespace())))
	default:
		if kinds.RunsContainers(ref) {
			a.touchWorkloadOf(object)
		}
	}
}

// byRule touches the workloads of the namespaces that a rule covers, and the cases that still name it.
func (a affected) byRule(rule *Rule) {
	if rule.CoversAll() {
		a.touch(policy.Everything)
		return
	}
	for namespace := range a.cluster.CoveredBy(&rule.Common) {
		touchCandidatesIn(a.cluster, namespace, a.touch)
	}
	namesRule := func(standing *pb.Standing) bool { return slices.Contains(standing.GetRules(), rule.Key) }
	for decided := range a.cluster.Cases() {
		if slices.ContainsFunc(decided.GetStandings(), namesRule) {
			a.touchCase(decided.GetKey())
		}
	}
}

// byStalls touches the other workloads of a push that has stalled in a case.
func (a affected) byStalls(before, after *pb.Case) {
	stalled := view.StalledPushes(after)
	if equalAll(stalled, view.StalledPushes(before)) {
		return
	}
	for _, push := range stalled {
		a.byTag(push.GetImage())
		a.byVersion(pushes.Record{Image: push.GetImage()})
	}
}

// bySlots touches the holders of a rule's slots when a case takes the last one or waits for one. A holder that is
// blocked has to give way then.
func (a affected) bySlots(before, after *pb.Case) {
	waitsAsBefore := after.GetAwaits() == before.GetAwaits() && after.GetParked() == before.GetParked()
	if waitsAsBefore && slices.Equal(after.GetOccupies(), before.GetOccupies()) {
		return
	}
	for _, rule := range RulesIn(a.cluster.Rules) {
		takesLast := slices.Contains(after.GetOccupies(), rule.Key) && a.cluster.Occupied(rule.Key)+1 == rule.MaxConcurrent
		if !takesLast && rule.Key != after.GetAwaits() {
			continue
		}
		for occupant := range a.cluster.Occupants(rule.Key) {
			a.touchCase(occupant.GetKey())
		}
	}
}

// byTag touches the workloads that use or track a tag under any of its names.
func (a affected) byTag(image string) {
	for _, name := range a.namesOf(image) {
		a.touchWorkloadsOf(a.cluster.Using(name))
		for decided := range a.cluster.Tracking(name) {
			a.touchCase(decided.GetKey())
		}
	}
}

// byVersion touches the workloads that follow the versions of a tag's repository, and may go by this record of it.
func (a affected) byVersion(record pushes.Record) {
	// The name of a list is no tag, so the aliases would not take it.
	for _, name := range a.namesOf(imagename.WithTag(record.Image, "latest")) {
		for decided := range a.cluster.Tracking(imagename.Repository(name)) {
			if record.IsFor(a.cluster.Name, decided.GetSubject().GetNamespace()) {
				a.touchCase(decided.GetKey())
			}
		}
	}
}

// namesOf returns the names by which the cluster's workloads may use a tag.
func (a affected) namesOf(image string) []string {
	// Each rule's aliases are also tried on their own, since another rule's may claim the same mirror.
	var all []Alias
	var names []string
	for _, rule := range RulesIn(a.cluster.Rules) {
		all = append(all, rule.Aliases...)
		names = append(names, namesOfPushed(rule.Aliases, image)...)
	}
	names = append(names, namesOfPushed(all, image)...)
	slices.Sort(names)
	return slices.Compact(names)
}

func (a affected) touchCase(key *pb.CaseKey) {
	if key.GetJob() == JobName {
		a.touch(key.GetUid())
	}
}

func (a affected) touchWorkloadsOf(objects iter.Seq[*pb.Object]) {
	for object := range objects {
		a.touchWorkloadOf(object)
	}
}

// touchWorkloadOf also touches the workloads that share their pod template with the object's.
func (a affected) touchWorkloadOf(object *pb.Object) {
	ref := a.cluster.WorkloadOf(object)
	a.touch(ref.GetUid())
	workload := object
	if ref.GetUid() == object.GetRef().GetUid() {
		for _, user := range a.cluster.TemplateUsers(ref) {
			a.touch(user.GetRef().GetUid())
		}
	} else if kinds.IsDispensable(kinds.KeyOf(ref)) {
		workload = a.cluster.Object(ref.GetUid())
	}
	if owner := a.cluster.TemplateOwner(workload); owner != nil {
		a.touch(owner.GetRef().GetUid())
	}
}
