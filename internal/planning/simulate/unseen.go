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

func (e explainer) explainRule(named *pb.Ref) *pb.WhyResponse {
	all := e.cluster.Rules.All()
	i := slices.IndexFunc(all, func(rule *rules.Common) bool { return rule.Key == named.GetKind()+"/"+named.GetName() })
	if i < 0 {
		return &pb.WhyResponse{Notes: []string{e.explainAbsence(named)}}
	}
	rule, report := all[i], e.cluster.Reports[all[i].Ref.GetUid()]
	answer := &pb.WhyResponse{Object: proto.CloneOf(named), Exists: true, Created: timestamppb.New(rule.Created)}
	answer.Object.Uid = rule.Ref.GetUid()
	answer.Notes = []string{fmt.Sprintf(
		"It is a rule in %s mode. Of the %d objects that it has matched, %d are done, %d waiting, %d held, "+
			"%d failed, %d skipped and %d only rehearsed.",
		rule.Mode, report.GetMatched(), report.GetDone(), report.GetWaiting(), report.GetHeld(),
		report.GetFailed(), report.GetSkipped(), report.GetDryRun())}
	if problem := cmp.Or(rule.Problem, report.GetProblem()); problem != "" {
		answer.Notes = append(answer.Notes, "It is not ready, and causes nothing: "+problem+".")
	}
	if report.GetHeldReason() != "" {
		answer.Notes = append(answer.Notes, "It is held as "+report.GetHeldReason()+": "+report.GetHeldMessage()+".")
	}
	if report.GetNote() != "" {
		answer.Notes = append(answer.Notes, "It needs attention: "+report.GetNote()+".")
	}
	return answer
}

// explainUnseen explains an object of which there is no fact. If its kind is not watched, its pods may still be refreshed.
func (e explainer) explainUnseen(named *pb.Ref) *pb.WhyResponse {
	answer := &pb.WhyResponse{}
	if state := e.cluster.KindState(kinds.KeyOf(named)); state.GetSynced() != nil && !state.GetPartial() {
		answer.Notes = []string{e.explainAbsence(named)}
		return answer
	}
	children := e.childrenByName(named)
	if len(children) == 0 {
		for decided := range e.cluster.Cases() { // Its pods may have been evicted, and not yet replaced.
			if view.FollowsPushes(decided) && ledger.MayName(decided.GetSubject(), named) {
				answer.Now = append(answer.Now, e.standingsIn(decided)...)
			}
		}
		answer.Notes = []string{e.explainAbsence(named)}
	} else {
		answer.Object, answer.Exists = proto.CloneOf(named), true
		answer.Object.Uid = children[0].GetController().GetUid()
		controlled := ledger.DescribeSome(ledger.RefsOf(children))
		answer.Notes = []string{"Sexton does not read it, and knows it as the controller of " + controlled + "."}
		e.addWorkloads(answer, children)
		e.addPodDeletes(answer)
	}
	answer.Notes = append(answer.Notes, e.rolesOfUnseen(named)...)
	sortStandings(answer.Now)
	return answer
}

// childrenByName returns the pods and workloads whose controller has a name, newest first.
func (e explainer) childrenByName(named *pb.Ref) (children []*pb.Object) {
	for namespace := range e.cluster.Namespaces() {
		if named.GetNamespace() != "" && named.GetNamespace() != namespace {
			continue
		}
		for child := range e.cluster.TopsIn(namespace) {
			if ledger.MayName(child.GetController(), named) {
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
func (e explainer) addWorkloads(answer *pb.WhyResponse, children []*pb.Object) {
	uid, hasPods := answer.GetObject().GetUid(), false
	for _, child := range children {
		if !kinds.RunsContainers(child.GetRef()) {
			continue
		}
		if e.cluster.WorkloadOf(child).GetUid() == uid {
			hasPods = true
		} else if child.GetPod() == nil && len(e.cluster.PodsOf(child.GetRef().GetUid())) > 0 {
			answer.Related = append(answer.Related, child.GetRef())
		}
	}
	if hasPods {
		answer.Now = append(answer.Now, slices.DeleteFunc(e.workloadStandings(uid), func(entry *pb.Entry) bool {
			return slices.ContainsFunc(answer.GetNow(), func(listed *pb.Entry) bool { return proto.Equal(listed, entry) })
		})...)
	}
	answer.Related = ledger.SortRefs(answer.Related)[:min(len(answer.Related), maxRelated)]
	for _, workload := range answer.GetRelated() {
		answer.Now = append(answer.Now, e.workloadStandings(workload.GetUid())...)
	}
}

// explainAbsence says what it means that the view lacks an object.
func (e explainer) explainAbsence(named *pb.Ref) string {
	switch kind := e.cluster.KindState(kinds.KeyOf(named)); {
	case kind.GetSynced() != nil && kind.GetPartial():
		return "It does not exist now, or no rule selects it."
	case kind.GetSynced() != nil:
		return "It does not exist now."
	case kind.GetProblem() != "":
		return "Whether it exists is unknown, since its kind cannot be watched: " + kind.GetProblem() + "."
	case e.cluster.State == nil || kind != nil && !kind.GetUnwatched():
		return "Whether it exists is unknown, since its kind is being listed."
	default:
		return "No rule has it watched at present, so Sexton does not know whether it exists."
	}
}
