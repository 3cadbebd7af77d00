package simulate

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file explains what the view has no fact of: rules, owners that only their children name, and what is absent.

// maxRelated is how many other objects an explanation names.
const maxRelated = 10

func explainRule(cluster *view.Cluster, named *pb.Ref) *pb.WhyResponse {
	all := cluster.Rules.All()
	i := slices.IndexFunc(all, func(rule *rules.Common) bool { return rule.Key == named.GetKind()+"/"+named.GetName() })
	if i < 0 {
		return &pb.WhyResponse{Notes: []string{explainAbsence(cluster, named)}}
	}
	rule, report := all[i], cluster.Reports[all[i].Ref.GetUid()]
	answer := &pb.WhyResponse{Object: proto.CloneOf(named), Exists: true, Created: timestamppb.New(rule.Created)}
	answer.Object.Uid = rule.Ref.GetUid()
	answer.Notes = []string{fmt.Sprintf("It is a rule in %s mode. Of the %d objects that it has matched, %d are done, %d waiting, %d held, "+
		"%d failed, %d skipped and %d only rehearsed.", rule.Mode, report.GetMatched(), report.GetDone(), report.GetWaiting(), report.GetHeld(),
		report.GetFailed(), report.GetSkipped(), report.GetDryRun())}
	if problem := cmp.Or(rule.Problem, report.GetProblem()); problem != "" {
		answer.Notes = append(answer.Notes, "It is not ready, and causes nothing: "+problem+".")
	}
	if report.GetHeldReason() != "" {
		answer.Notes = append(answer.Notes, "It is held as "+report.GetHeldReason()+": "+report.GetHeldMessage()+".")
	}
	return answer
}

// explainUnseen explains an object of which there is no fact. If its kind is not watched, its pods may still be refreshed.
func explainUnseen(cluster *view.Cluster, named *pb.Ref) *pb.WhyResponse {
	answer := &pb.WhyResponse{}
	if state := cluster.KindState(kinds.KeyOf(named)); state.GetSynced() != nil && !state.GetPartial() {
		answer.Notes = []string{explainAbsence(cluster, named)}
		return answer
	}
	children := childrenByName(cluster, named)
	if len(children) == 0 {
		for decided := range cluster.Cases() { // Its pods may have been evicted, and not yet replaced.
			if decided.GetRefresh() != nil && isNamed(decided.GetSubject(), named) {
				answer.Now = append(answer.Now, standingsIn(cluster, decided)...)
			}
		}
		answer.Notes = []string{explainAbsence(cluster, named)}
	} else {
		answer.Object, answer.Exists = proto.CloneOf(named), true
		answer.Object.Uid = children[0].GetController().GetUid()
		answer.Notes = []string{"Sexton does not read it, and knows it as the controller of " + describeSome(refsOf(children)) + "."}
		addWorkloads(cluster, answer, children)
		addPodDeletes(cluster, answer)
	}
	answer.Notes = append(answer.Notes, inventoryNotes(cluster, named)...)
	sortStandings(answer.Now)
	return answer
}

// isNamed reports whether ref may be the object with a name. A reference to an owner has its child's namespace, even if
// the owner has none.
func isNamed(ref, named *pb.Ref) bool {
	sameNamespace := named.GetNamespace() == "" || ref.GetNamespace() == named.GetNamespace()
	return ref.GetName() == named.GetName() && kinds.KeyOf(ref) == kinds.KeyOf(named) && sameNamespace
}

// childrenByName returns the pods and workloads whose controller has a name, newest first.
func childrenByName(cluster *view.Cluster, named *pb.Ref) (children []*pb.Object) {
	for namespace := range cluster.Namespaces() {
		if named.GetNamespace() != "" && named.GetNamespace() != namespace {
			continue
		}
		for child := range cluster.TopsIn(namespace) {
			if isNamed(child.GetController(), named) {
				children = append(children, child)
			}
		}
	}
	slices.SortFunc(children, func(a, b *pb.Object) int {
		return cmp.Or(b.GetCreated().AsTime().Compare(a.GetCreated().AsTime()), cmp.Compare(a.GetRef().GetName(), b.GetRef().GetName()))
	})
	return children
}

// addWorkloads adds where the refresh stands of what a custom owner controls: its own pods, or workloads in between.
func addWorkloads(cluster *view.Cluster, answer *pb.WhyResponse, children []*pb.Object) {
	uid, hasPods := answer.GetObject().GetUid(), false
	for _, child := range children {
		if !kinds.RunsContainers(child.GetRef()) {
			continue
		}
		if cluster.WorkloadOf(child).GetUid() == uid {
			hasPods = true
		} else if child.GetPod() == nil && len(cluster.PodsOf(child.GetRef().GetUid())) > 0 {
			answer.Related = append(answer.Related, child.GetRef())
		}
	}
	if hasPods {
		answer.Now = append(answer.Now, slices.DeleteFunc(refreshOf(cluster, uid), func(entry *pb.Entry) bool {
			return slices.ContainsFunc(answer.GetNow(), func(listed *pb.Entry) bool { return proto.Equal(listed, entry) })
		})...)
	}
	answer.Related = sortRefs(answer.Related)[:min(len(answer.Related), maxRelated)]
	for _, workload := range answer.GetRelated() {
		answer.Now = append(answer.Now, refreshOf(cluster, workload.GetUid())...)
	}
}

// explainAbsence says what it means that the view lacks an object.
func explainAbsence(cluster *view.Cluster, named *pb.Ref) string {
	switch kind := cluster.KindState(kinds.KeyOf(named)); {
	case kind.GetSynced() != nil && kind.GetPartial():
		return "It does not exist now, or no rule selects it."
	case kind.GetSynced() != nil:
		return "It does not exist now."
	case kind.GetProblem() != "":
		return "Whether it exists is unknown, since its kind cannot be watched: " + kind.GetProblem() + "."
	case cluster.State == nil || kind != nil && !kind.GetUnwatched():
		return "Whether it exists is unknown, since its kind is being listed."
	default:
		return "No rule has it watched at present, so Sexton does not know whether it exists."
	}
}

func refsOf(objects []*pb.Object) (refs []*pb.Ref) {
	for _, object := range objects {
		refs = append(refs, object.GetRef())
	}
	return refs
}

func sortRefs(refs []*pb.Ref) []*pb.Ref {
	slices.SortFunc(refs, func(a, b *pb.Ref) int { return cmp.Compare(ledger.Describe(a), ledger.Describe(b)) })
	return refs
}

// describeSome names the first of some objects, and counts the rest.
func describeSome(refs []*pb.Ref) string {
	first := ledger.Describe(sortRefs(refs)[0])
	if len(refs) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(refs)-1)
}
