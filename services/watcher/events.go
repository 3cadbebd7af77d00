package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// eventTTL is the API server's default. The Event of an older entry would have expired by now.
	eventTTL = time.Hour
	// eventRetry is how soon an entry is delivered again whose Event could not be written.
	eventRetry = 5 * time.Second
	// eventRenewal is how soon an Event that has expired comes back, if it still holds.
	eventRenewal = 5 * time.Minute

	// An Event costs the API server about as much as a delete. In a flood, those that need no attention are left out.
	routineEventBurst      = 250
	routineEventsPerSecond = 5
	// concurrentEntries is how many ledger entries are taken from their queue at a time.
	concurrentEntries = 64
)

// writeEvents turns ledger entries into Kubernetes Events: aggregated, and best effort.
func (w *Watcher) writeEvents(ctx context.Context) error {
	queue, err := w.Bus.Entries(ctx, w.Cluster.Name)
	if err != nil {
		return err
	}
	// An object's Events are throttled per reason, so that a long run of evictions cannot suppress the Event of its result.
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(event *corev1.Event) string {
			return string(event.InvolvedObject.UID) + event.Namespace + event.Reason
		},
	})
	routineEvents := rate.NewLimiter(routineEventsPerSecond, routineEventBurst)
	var writing sync.Mutex // The correlator counts on each Event being stored before the next.
	var retryAfter kube.Listener
	// The handler returns how soon the entry is to be delivered again, or 0 if it is finished with.
	return queue.Work(ctx, concurrentEntries, func(entryCtx context.Context, delivery bus.QueueMessage) time.Duration {
		if entry, ok := delivery.Data.(*pb.Entry); ok && !ledger.NeedsAttention(entry) && !routineEvents.Allow() {
			return 0
		}
		writing.Lock()
		defer writing.Unlock()
		if ctx.Err() != nil || retryAfter.Remaining() > 0 {
			return max(eventRetry, retryAfter.Remaining())
		}
		if err := w.handleEntry(retryAfter.Listen(entryCtx), correlator, delivery.Message); err != nil {
			return max(eventRetry, retryAfter.Remaining())
		}
		return 0
	})
}

// handleEntry writes the Event of one ledger entry, if it is to have one. It fails only if another try may succeed.
func (w *Watcher) handleEntry(ctx context.Context, correlator *record.EventCorrelator, message bus.Message) error {
	entry, ok := message.Data.(*pb.Entry)
	if !ok {
		return w.Bus.DeadLetter(ctx, w.Cluster.Name, message)
	}
	if involvedObject(entry).GetUid() == "" || time.Since(entry.GetTime().AsTime()) > eventTTL {
		return nil
	}
	if dryRun, err := w.isPlannerInDryRun(ctx); err != nil || dryRun {
		return err
	}
	ctx, span := telemetry.Tracer().Start(message.Trace.Continue(ctx), "record event",
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(attribute.String("sexton.service", services.Watcher)))
	defer span.End()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for _, event := range eventsOf(entry) {
		switch err := w.writeEvent(ctx, correlator, event); {
		case isStatusError(err) && !apierrors.IsTooManyRequests(err):
			w.Log.DebugContext(ctx, "the API server refused an Event", "error", err)
		case err != nil:
			return err
		}
	}
	return nil
}

// isPlannerInDryRun reports whether the planner is in a dry run, which writes nothing to any cluster, not even Events.
func (w *Watcher) isPlannerInDryRun(ctx context.Context) (bool, error) {
	term, _, err := bus.Get(ctx, w.Bus, &pb.Term{Service: services.Planner})
	return term.GetDryRun(), err
}

// writeEvent creates an Event, or raises the count of an earlier one that is like it.
func (w *Watcher) writeEvent(ctx context.Context, correlator *record.EventCorrelator, event *corev1.Event) error {
	result, err := correlator.EventCorrelate(event)
	if err != nil || result.Skip {
		return err
	}
	event = result.Event
	stored := &corev1.Event{}
	isRepeat := event.Count > 1
	if isRepeat {
		err = w.patchEvent(ctx, event, result.Patch).Into(stored)
	}
	if !isRepeat || apierrors.IsNotFound(err) {
		event.ResourceVersion = ""
		err = w.createEvent(ctx, event).Into(stored)
	}
	if err == nil {
		correlator.UpdateState(stored)
	}
	return err
}

func (w *Watcher) createEvent(ctx context.Context, event *corev1.Event) rest.Result {
	return w.Cluster.Request(http.MethodPost, kube.Events, event.Namespace).
		Param("fieldManager", kube.FieldManager).
		Body(event).
		Do(ctx)
}

func (w *Watcher) patchEvent(ctx context.Context, event *corev1.Event, patch []byte) rest.Result {
	return w.Cluster.Request(http.MethodPatch, kube.Events, event.Namespace).
		Name(event.Name).
		Param("fieldManager", kube.FieldManager).
		SetHeader("Content-Type", string(types.StrategicMergePatchType)).
		Body(patch).
		Do(ctx)
}

// isStatusError reports whether the API server answered a call with a refusal, as opposed to not answering.
func isStatusError(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return answered
}

// renewEvents keeps an Event on each owner that is stuck, for however long that lasts.
func (w *Watcher) renewEvents(ctx context.Context) error {
	for {
		if err := w.renewEventsOnce(ctx); err != nil {
			return err
		}
		if !backoff.Sleep(ctx, eventRenewal) {
			return ctx.Err()
		}
	}
}

func (w *Watcher) renewEventsOnce(ctx context.Context) error {
	stuck, err := w.stuckEntries(ctx)
	if err != nil {
		return err
	}
	if dryRun, err := w.isPlannerInDryRun(ctx); err != nil || dryRun {
		return err
	}
	var events []*corev1.Event
	for _, entry := range stuck {
		events = append(events, eventsOf(entry)...)
	}
	for _, event := range events {
		// While the first Event lasts, the API server refuses another of its name.
		event.LastTimestamp = metav1.Now()
		writeCtx, cancel := context.WithTimeout(ctx, writeTimeout)
		err := w.createEvent(writeCtx, event).Error()
		cancel()
		if err != nil && !isStatusError(err) {
			return err
		}
		backoff.Sleep(ctx, kube.RetryAfter(err))
	}
	return nil
}

// stuckEntries returns an entry for each unfinished command that persists, and for each standing that is stuck.
func (w *Watcher) stuckEntries(ctx context.Context) ([]*pb.Entry, error) {
	unfinished := map[string]*pb.Entry{} // The key is the command's id.
	if err := bus.Scan(ctx, w.Bus, bus.Outcomes(w.Cluster.Name), func(outcome *pb.Outcome) {
		if outcome.GetPersists() && !ledger.Final(outcome) {
			unfinished[outcome.GetId()] = outcome.GetEntry()
		}
	}); err != nil {
		return nil, err
	}
	var stuck []*pb.Entry
	// A command that has been withdrawn still has its outcome, so only those that a case lists count.
	err := bus.Scan(ctx, w.Bus, bus.Cases(w.Cluster.Name), func(decided *pb.Case) {
		for _, command := range decided.GetCommands() {
			if entry := unfinished[command.GetId()]; entry != nil {
				stuck = append(stuck, entry)
			}
		}
		for _, standing := range decided.GetStandings() {
			if standing.GetStuck() {
				stuck = append(stuck, ledger.ForStanding(decided, standing))
			}
		}
	})
	return stuck, err
}

// involvedObject returns the object that an entry's Event goes on. The Event of a removal goes on the workload or the
// owner, since people look there once the target is gone.
func involvedObject(entry *pb.Entry) *pb.Ref {
	if entry.GetAction() == ledger.Delete && entry.GetOwner() != nil {
		return entry.GetOwner()
	}
	// A job that is not about whole workloads has all its Events on the pod, beside the warning that came before.
	if keys := entry.GetRules(); len(keys) > 0 {
		ruleKind, _, _ := strings.Cut(keys[0], "/")
		if definition, err := jobs.All.ForRule(ruleKind); err != nil || !definition.AboutWorkloads {
			return entry.GetTarget()
		}
	}
	return cmp.Or(entry.GetWorkload(), entry.GetTarget())
}

// eventsOf returns the Event of an entry. One about a Namespace has a twin inside it, since its team may not read default.
func eventsOf(entry *pb.Entry) []*corev1.Event {
	event := eventOf(entry)
	home := kinds.Home(involvedObject(entry))
	if home == "" || home == event.Namespace {
		return []*corev1.Event{event}
	}
	inside := event.DeepCopy()
	inside.Namespace = home
	inside.InvolvedObject.Namespace = home // The API server takes an Event only in the namespace that this names.
	return []*corev1.Event{event, inside}
}

func eventOf(entry *pb.Entry) *corev1.Event {
	involved := involvedObject(entry)
	message := fmt.Sprintf("%s %s: %s", entry.GetAction(), entry.GetResult(), entry.GetMessage())
	if involved != entry.GetTarget() {
		target := ledger.Describe(entry.GetTarget())
		message = fmt.Sprintf("%s of %s %s: %s", entry.GetAction(), target, entry.GetResult(), entry.GetMessage())
	}
	eventType := corev1.EventTypeNormal
	if ledger.NeedsAttention(entry) {
		eventType = corev1.EventTypeWarning
	}
	at := metav1.NewTime(entry.GetTime().AsTime())
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(involved.GetNamespace(), metav1.NamespaceDefault),
			// The Event is named after the entry, so that a redelivery creates no second one.
			Name: "sexton." + entry.GetId(),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: involved.GetApiVersion(),
			Kind:       involved.GetKind(),
			Namespace:  involved.GetNamespace(),
			Name:       involved.GetName(),
			UID:        types.UID(involved.GetUid()),
		},
		Type:                eventType,
		Reason:              entry.GetReason(),
		Message:             fmt.Sprintf("%.1000s", message),
		Action:              entry.GetAction(),
		Source:              corev1.EventSource{Component: kube.FieldManager},
		ReportingController: kube.FieldManager,
		FirstTimestamp:      at,
		LastTimestamp:       at,
		Count:               1,
	}
}
