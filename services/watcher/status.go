package watcher

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// statusRetry is how soon a status that could not be written is tried again.
const statusRetry = 2 * time.Second

// writeStatuses copies the planner's reports into the rules' status. One that fails is tried again, and delays no other
// unless the API server asks for a wait.
func (w *Watcher) writeStatuses(ctx context.Context) error {
	reader, err := w.Bus.ReadState(ctx, bus.Reports(w.Cluster.Name))
	if err != nil {
		return err
	}
	defer reader.Close()
	unwritten := map[string]*pb.RuleReport{} // by the rule's UID
	var refusals kube.Listener
	write := func(report *pb.RuleReport) {
		uid := report.GetRule().GetUid()
		if refusals.Remaining() > 0 {
			unwritten[uid] = report
			return
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return w.writeStatus(refusals.Listen(ctx), report) })
		if err != nil && unwritten[uid] == nil && ctx.Err() == nil {
			w.Log.WarnContext(ctx, "cannot write a rule's status; trying again", "rule", ledger.RuleKey(report.GetRule()), "error", err)
		}
		if delete(unwritten, uid); err != nil {
			unwritten[uid] = report
		}
	}
	for retryAt := time.Now().Add(statusRetry); ; {
		waiting, cancel := context.WithDeadline(ctx, retryAt)
		message, err := reader.Next(waiting)
		cancel()
		if err != nil && (ctx.Err() != nil || time.Now().Before(retryAt)) {
			return err
		}
		switch record := message.Data.(type) {
		case *pb.RuleReport:
			write(record)
		case *pb.Removed:
			delete(unwritten, record.GetReportRuleUid())
		}
		if !time.Now().Before(retryAt) {
			for _, report := range slices.Collect(maps.Values(unwritten)) {
				write(report)
			}
			retryAt = time.Now().Add(statusRetry)
		}
	}
}

func (w *Watcher) writeStatus(ctx context.Context, report *pb.RuleReport) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	resource := kube.Known(report.GetRule().GetKind())
	object, err := w.Cluster.Get(ctx, resource, "", report.GetRule().GetName())
	rule, found := object.(*unstructured.Unstructured)
	if err == nil && (!found || string(rule.GetUID()) != report.GetRule().GetUid()) {
		return nil
	}
	if err != nil {
		return err
	}
	wasHeld := meta.FindStatusCondition(statusOf(rule).Conditions, "Held")
	status := reported(statusOf(rule), report)
	if equality.Semantic.DeepEqual(status, statusOf(rule)) {
		return nil
	}
	if rule.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&status); err != nil {
		return err
	}
	if err := w.Cluster.Request(http.MethodPut, resource, "").Name(rule.GetName()).SubResource("status").
		Param("fieldManager", kube.FieldManager).Body(rule).Do(ctx).Error(); err != nil {
		return err
	}
	if reason := report.GetHeldReason(); reason != "" && (wasHeld == nil || wasHeld.Reason != reason) {
		_ = w.createEvent(ctx, heldEvent(rule, report)) // Events are best effort
	}
	return nil
}

func heldEvent(rule *unstructured.Unstructured, report *pb.RuleReport) *corev1.Event {
	message := report.GetHeldMessage()
	if waiting := report.GetAwaitingApproval(); waiting > 0 {
		message += fmt.Sprintf(" (%d so far)", waiting)
	}
	return eventOf(&pb.Entry{
		Id: ledger.ID(string(rule.GetUID()), rule.GetResourceVersion()), Time: timestamppb.Now(), Action: "rule",
		Target: &pb.Ref{ApiVersion: rule.GetAPIVersion(), Kind: rule.GetKind(), Name: rule.GetName(), Uid: string(rule.GetUID())},
		Result: ledger.Held, Reason: report.GetHeldReason(), Message: message,
	})
}

// statusOf treats a status that does not parse as none. The next write replaces it.
func statusOf(rule *unstructured.Unstructured) (status rules.Status) {
	fields, _ := rule.Object["status"].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status) != nil {
		return rules.Status{}
	}
	return status
}

func reported(status rules.Status, report *pb.RuleReport) rules.Status {
	generation := report.GetRule().GetGeneration()
	status.ObservedGeneration, status.Pauses = generation, nil
	status.Counts = rules.Counts{
		Matched: report.GetMatched(), Done: report.GetDone(), Waiting: report.GetWaiting(), Held: report.GetHeld(),
		Failed: report.GetFailed(), Skipped: report.GetSkipped(), DryRun: report.GetDryRun(),
	}
	for _, pause := range report.GetPauses() {
		status.Pauses = append(status.Pauses, rules.Pause{Cluster: pause.GetCluster(), Rule: pause.GetRule()})
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "InForce", ObservedGeneration: generation}
	if report.GetProblem() != "" {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, cmp.Or(report.GetProblemReason(), ledger.InvalidSpec), fmt.Sprintf("%.2000s", report.GetProblem())
	}
	held := metav1.Condition{
		Type: "Held", Status: metav1.ConditionFalse, Reason: cmp.Or(report.GetHeldReason(), "NotHeld"),
		Message: report.GetHeldMessage(), ObservedGeneration: generation,
	}
	if report.GetHeldReason() != "" {
		held.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	meta.SetStatusCondition(&status.Conditions, held)
	return status
}

func mirroredPauses(object runtime.Object) (pauses []*pb.Pause) {
	if rule, ok := object.(*unstructured.Unstructured); ok {
		for _, pause := range statusOf(rule).Pauses {
			pauses = append(pauses, &pb.Pause{Cluster: pause.Cluster, Rule: pause.Rule})
		}
	}
	return pauses
}
