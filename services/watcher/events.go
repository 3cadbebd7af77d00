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
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	writeTimeout = 10 * time.Second
	// eventLife is the API server's default. An older entry's Event would have expired by now.
	eventLife  = time.Hour
	eventRetry = 5 * time.Second
	// eventRenewal is how soon an Event that has expired comes back, if it still holds.
	eventRenewal = 5 * time.Minute

	// An Event costs the API server about as much as a delete. In a flood, those that need no attention are left out.
	routineEventBurst, routineEventsPerSecond = 250, 5
	entriesInHand                             = 64
)

// writeEvents turns ledger entries into Kubernetes Events: aggregated, and best effort.
func (w *Watcher) writeEvents(ctx context.Context) error {
	queue, err := w.Bus.Entries(ctx, w.Cluster.Name)
	if err != nil {
		return err
	}
	// Throttled per reason, so that a long run of evictions cannot crowd out the verdict.
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Reason },
	})
	routine, turn := rate.NewLimiter(routineEventsPerSecond, routineEventBurst), &sync.Mutex{}
	var refusals kube.Listener
	return queue.Work(ctx, entriesInHand, func(lasting context.Context, message bus.Message) time.Duration {
		if entry, ok := message.Data.(*pb.Entry); ok && !ledger.NeedsAttention(entry) && !routine.Allow() {
			return 0
		}
		turn.Lock() // the correlator counts on each Event being stored before the next
		defer turn.Unlock()
		if ctx.Err() != nil || refusals.Remaining() > 0 || w.handleEntry(refusals.Listen(lasting), correlator, message) != nil {
			return max(eventRetry, refusals.Remaining())
		}
		return 0
	})
}

func (w *Watcher) handleEntry(ctx context.Context, correlator *record.EventCorrelator, message bus.Message) error {
	entry, ok := message.Data.(*pb.Entry)
	if !ok {
		return w.Bus.Bury(ctx, w.Cluster.Name, message)
	}
	if subjectOf(entry).GetUid() == "" || time.Since(entry.GetTime().AsTime()) > eventLife {
		return nil
	}
	planner, _, err := bus.Get(ctx, w.Bus, &pb.Term{Service: services.Planner})
	if err != nil || planner.GetDryRun() {
		return err
	}
	ctx, span := telemetry.Tracer().Start(message.Trace.Continue(ctx), "record event",
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attribute.String("sexton.service", services.Watcher)))
	defer span.End()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err = w.writeEvent(ctx, correlator, eventOf(entry))
	if isRefusal(err) && !apierrors.IsTooManyRequests(err) {
		w.Log.DebugContext(ctx, "the API server refused an Event", "error", err)
		return nil
	}
	return err
}

func (w *Watcher) writeEvent(ctx context.Context, correlator *record.EventCorrelator, event *corev1.Event) error {
	result, err := correlator.EventCorrelate(event)
	if err != nil || result.Skip {
		return err
	}
	event, stored := result.Event, &corev1.Event{}
	if event.Count > 1 {
		err = w.Cluster.Request(http.MethodPatch, kube.Events, event.Namespace).Name(event.Name).Param("fieldManager", kube.FieldManager).
			SetHeader("Content-Type", string(types.StrategicMergePatchType)).Body(result.Patch).Do(ctx).Into(stored)
	}
	if event.Count <= 1 || apierrors.IsNotFound(err) {
		event.ResourceVersion = ""
		err = w.createEvent(ctx, event).Into(stored)
	}
	if err == nil {
		correlator.UpdateState(stored)
	}
	return err
}

// renewEvents keeps an Event on each owner that is stuck, for however long that lasts.
func (w *Watcher) renewEvents(ctx context.Context) error {
	for {
		var stuck []*pb.Entry
		unfinished := map[string]*pb.Entry{} // by command, which may have been withdrawn
		if err := bus.Scan(ctx, w.Bus, bus.Outcomes(w.Cluster.Name), func(outcome *pb.Outcome) {
			if outcome.GetPersists() && !ledger.Final(outcome) {
				unfinished[outcome.GetId()] = outcome.GetEntry()
			}
		}); err != nil {
			return err
		}
		if err := bus.Scan(ctx, w.Bus, bus.Cases(w.Cluster.Name), func(decided *pb.Case) {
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
		}); err != nil {
			return err
		}
		if planner, _, err := bus.Get(ctx, w.Bus, &pb.Term{Service: services.Planner}); err != nil {
			return err
		} else if planner.GetDryRun() {
			stuck = nil
		}
		for _, entry := range stuck {
			// While the first Event lasts, the API server refuses another of its name.
			event := eventOf(entry)
			event.LastTimestamp = metav1.Now()
			writing, cancel := context.WithTimeout(ctx, writeTimeout)
			err := w.createEvent(writing, event).Error()
			if cancel(); err != nil && !isRefusal(err) {
				return err
			}
			backoff.Sleep(ctx, kube.RetryAfter(err))
		}
		if !backoff.Sleep(ctx, eventRenewal) {
			return ctx.Err()
		}
	}
}

func (w *Watcher) createEvent(ctx context.Context, event *corev1.Event) rest.Result {
	return w.Cluster.Request(http.MethodPost, kube.Events, event.Namespace).Param("fieldManager", kube.FieldManager).Body(event).Do(ctx)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*apierrors.StatusError](err)
	return refused
}

// subjectOf returns where an entry's Event goes. What is removed is told on its workload or owner, where people look
// once it is gone.
func subjectOf(entry *pb.Entry) *pb.Ref {
	if entry.GetAction() == ledger.Delete && entry.GetOwner() != nil {
		return entry.GetOwner()
	}
	// The Events of a job that is not about the workload as a whole are all on the pod, as its warning is.
	if keys := entry.GetRules(); len(keys) > 0 {
		ruleKind, _, _ := strings.Cut(keys[0], "/")
		if definition, err := jobs.All.ForRule(ruleKind); err != nil || !definition.AboutWorkloads {
			return entry.GetTarget()
		}
	}
	return cmp.Or(entry.GetWorkload(), entry.GetTarget())
}

func eventOf(entry *pb.Entry) *corev1.Event {
	about, message := subjectOf(entry), fmt.Sprintf("%s %s: %s", entry.GetAction(), entry.GetResult(), entry.GetMessage())
	if about != entry.GetTarget() {
		message = fmt.Sprintf("%s of %s %s: %s", entry.GetAction(), ledger.Describe(entry.GetTarget()), entry.GetResult(), entry.GetMessage())
	}
	kind := corev1.EventTypeNormal
	if ledger.NeedsAttention(entry) {
		kind = corev1.EventTypeWarning
	}
	at := metav1.NewTime(entry.GetTime().AsTime())
	return &corev1.Event{
		// Named after the entry, so that a redelivery creates no second Event.
		ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(about.GetNamespace(), metav1.NamespaceDefault), Name: "sexton." + entry.GetId()},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: about.GetApiVersion(), Kind: about.GetKind(), Namespace: about.GetNamespace(), Name: about.GetName(), UID: types.UID(about.GetUid()),
		},
		Type: kind, Reason: entry.GetReason(), Message: fmt.Sprintf("%.1000s", message), Action: entry.GetAction(),
		Source: corev1.EventSource{Component: kube.FieldManager}, ReportingController: kube.FieldManager,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	}
}
