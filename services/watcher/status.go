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
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// writeTimeout bounds the write of one status or one Event.
	writeTimeout = 10 * time.Second
	// statusRetry is how soon a status that could not be written is tried again.
	statusRetry = 2 * time.Second
)

// writeStatuses copies the planner's reports into the rules' status. A write that fails is tried again, and delays no
// other unless the API server asks for a wait.
func (w *Watcher) writeStatuses(ctx context.Context) error {
	reader, err := w.Bus.ReadState(ctx, bus.Reports(w.Cluster.Name))
	if err != nil {
		return err
	}
	defer reader.Close()
	writer := &statusWriter{Watcher: w, unwritten: map[string]*pb.RuleReport{}}
	retryAt := time.Now().Add(statusRetry)
	for {
		untilRetry, cancel := context.WithDeadline(ctx, retryAt)
		message, err := reader.Next(untilRetry)
		cancel()
		// At retryAt, an error only means that no report has come.
		if err != nil && (ctx.Err() != nil || time.Now().Before(retryAt)) {
			return err
		}
		switch record := message.Data.(type) {
		case *pb.RuleReport:
			writer.writeOrKeep(ctx, record)
		case *pb.Removed:
			delete(writer.unwritten, record.GetReportRuleUid())
		}
		if !time.Now().Before(retryAt) {
			for _, report := range slices.Collect(maps.Values(writer.unwritten)) {
				writer.writeOrKeep(ctx, report)
			}
			retryAt = time.Now().Add(statusRetry)
		}
	}
}

// statusWriter writes reports into rule status, and keeps those that have to be tried again.
type statusWriter struct {
	*Watcher
	// unwritten holds the latest report of each rule whose status is out of date, by the rule's UID.
	unwritten  map[string]*pb.RuleReport
	retryAfter kube.Listener
}

func (w *statusWriter) writeOrKeep(ctx context.Context, report *pb.RuleReport) {
	uid := report.GetRule().GetUid()
	if w.retryAfter.Remaining() > 0 {
		w.unwritten[uid] = report
		return
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return w.write(w.retryAfter.Listen(ctx), report) })
	if err == nil {
		delete(w.unwritten, uid)
		return
	}
	if w.unwritten[uid] == nil && ctx.Err() == nil {
		w.Log.WarnContext(ctx, "cannot write a rule's status; trying again", "rule", ledger.RuleKey(report.GetRule()), "error", err)
	}
	w.unwritten[uid] = report
}

// write updates a rule's status, unless the rule is gone or has that status already. A new hold also gets an Event.
func (w *statusWriter) write(ctx context.Context, report *pb.RuleReport) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	resource := kube.Known(report.GetRule().GetKind())
	object, err := w.Cluster.Get(ctx, resource, "", report.GetRule().GetName())
	if err != nil {
		return err
	}
	rule, found := object.(*unstructured.Unstructured)
	if !found || string(rule.GetUID()) != report.GetRule().GetUid() {
		return nil
	}
	before := statusOf(rule)
	status := withReport(statusOf(rule), report) // This needs a copy of its own, since it changes the conditions in place.
	if equality.Semantic.DeepEqual(status, before) {
		return nil
	}
	if rule.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&status); err != nil {
		return err
	}
	update := w.Cluster.Request(http.MethodPut, resource, "").
		Name(rule.GetName()).
		SubResource("status").
		Param("fieldManager", kube.FieldManager).
		Body(rule)
	if err := update.Do(ctx).Error(); err != nil {
		return err
	}
	wasHeld := meta.FindStatusCondition(before.Conditions, "Held")
	isNew := report.GetHeldReason() != "" && (wasHeld == nil || wasHeld.Reason != report.GetHeldReason())
	wasListed := func(namespace string) bool { return slices.Contains(before.HeldNamespaces, namespace) }
	if newlyHeld := slices.DeleteFunc(slices.Clone(status.HeldNamespaces), wasListed); isNew || len(newlyHeld) > 0 {
		_ = w.createEvent(ctx, heldEvent(rule, report, newlyHeld)) // Events are best effort.
	}
	return nil
}

func heldEvent(rule *unstructured.Unstructured, report *pb.RuleReport, newlyHeld []string) *corev1.Event {
	message := report.GetHeldMessage()
	if len(newlyHeld) > 0 && len(newlyHeld) < len(report.GetHeldNamespaces()) {
		message = "the hold in " + policy.NameNamespaces(newlyHeld) + " is new; " + message
	}
	if waiting := report.GetAwaitingApproval(); waiting > 0 {
		message += fmt.Sprintf(" (%d so far)", waiting)
	}
	return eventOf(&pb.Entry{
		Id:      ledger.ID(string(rule.GetUID()), rule.GetResourceVersion()),
		Time:    timestamppb.Now(),
		Action:  "rule",
		Target:  &pb.Ref{ApiVersion: rule.GetAPIVersion(), Kind: rule.GetKind(), Name: rule.GetName(), Uid: string(rule.GetUID())},
		Result:  ledger.Held,
		Reason:  report.GetHeldReason(),
		Message: message,
	})
}

// statusOf returns a rule's status. One that does not parse counts as empty, and the next write replaces it.
func statusOf(rule *unstructured.Unstructured) rules.Status {
	var status rules.Status
	fields, _ := rule.Object["status"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status); err != nil {
		return rules.Status{}
	}
	return status
}

// withReport returns the status as a report has it. A condition that stays the same keeps its time of transition.
func withReport(status rules.Status, report *pb.RuleReport) rules.Status {
	status.ObservedGeneration = report.GetRule().GetGeneration()
	status.HeldNamespaces = report.GetHeldNamespaces()
	status.Counts = rules.Counts{
		Matched: report.GetMatched(),
		Done:    report.GetDone(),
		Waiting: report.GetWaiting(),
		Held:    report.GetHeld(),
		Failed:  report.GetFailed(),
		Skipped: report.GetSkipped(),
		DryRun:  report.GetDryRun(),
	}
	status.Pauses = nil
	for _, pause := range report.GetPauses() {
		status.Pauses = append(status.Pauses, rules.Pause{Cluster: pause.GetCluster(), Rule: pause.GetRule()})
	}
	status.NamespacePauses = nil
	for _, pause := range report.GetNamespacePauses() {
		status.NamespacePauses = append(status.NamespacePauses, rules.NamespacePause{
			Pause: rules.Pause{Cluster: pause.GetCluster(), Rule: pause.GetRule()}, Namespaces: pause.GetNamespaces(),
		})
	}
	meta.SetStatusCondition(&status.Conditions, readyCondition(report))
	meta.SetStatusCondition(&status.Conditions, heldCondition(report))
	return status
}

func readyCondition(report *pb.RuleReport) metav1.Condition {
	ready := metav1.Condition{
		Type:               "Ready",
		Status:             metav1.ConditionTrue,
		Reason:             "InForce",
		ObservedGeneration: report.GetRule().GetGeneration(),
	}
	if report.GetProblem() != "" {
		ready.Status = metav1.ConditionFalse
		ready.Reason = cmp.Or(report.GetProblemReason(), ledger.InvalidSpec)
		ready.Message = fmt.Sprintf("%.2000s", report.GetProblem())
	}
	return ready
}

func heldCondition(report *pb.RuleReport) metav1.Condition {
	held := metav1.Condition{
		Type:               "Held",
		Status:             metav1.ConditionFalse,
		Reason:             "NotHeld",
		Message:            report.GetHeldMessage(),
		ObservedGeneration: report.GetRule().GetGeneration(),
	}
	if report.GetHeldReason() != "" {
		held.Status = metav1.ConditionTrue
		held.Reason = report.GetHeldReason()
	}
	return held
}
