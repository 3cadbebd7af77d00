package watcher

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// mirroredPauses returns the pauses in a rule's status.
func mirroredPauses(object runtime.Object) []*pb.Pause {
	rule, isRule := object.(*unstructured.Unstructured)
	if !isRule {
		return nil
	}
	var mirrored []*pb.Pause
	status := statusOf(rule)
	for _, pause := range status.Pauses {
		mirrored = append(mirrored, &pb.Pause{Cluster: pause.Cluster, Rule: pause.Rule})
	}
	for _, pause := range status.NamespacePauses {
		if set, err := namespaces.Parse(pause.Namespaces); err == nil && !set.IsAll() {
			mirrored = append(mirrored, &pb.Pause{Cluster: pause.Cluster, Rule: pause.Rule, Namespaces: set})
		}
	}
	return mirrored
}

// restoreMirroredPauses puts back the pauses in the status of a rule that the bus has never seen. That happens after the
// bus has lost its data.
func (w *Watcher) restoreMirroredPauses(ctx context.Context, rule *pb.Ref, mirrored []*pb.Pause) error {
	return w.restorePauses(ctx, "the status of "+ledger.Describe(rule), func(controls *pb.Controls) []*pb.Pause {
		return pauses.Lost(controls, mirrored)
	})
}

// restorePauses stores the pauses that lostFrom finds the controls to lack, and says in the ledger where they came from.
func (w *Watcher) restorePauses(ctx context.Context, source string, lostFrom func(*pb.Controls) []*pb.Pause) error {
	var lost []*pb.Pause
	if err := bus.Update(ctx, w.Bus, &pb.Controls{}, func(controls *pb.Controls) proto.Message {
		lost = lostFrom(controls)
		if len(lost) == 0 {
			return nil
		}
		for _, pause := range lost {
			controls = pauses.Add(controls, pause)
		}
		return controls
	}); err != nil {
		return err
	}
	for _, pause := range lost {
		entry := w.restoredPauseEntry(pause, source)
		telemetry.Explain(ctx, w.Log, entry)
		if err := w.Bus.Put(ctx, bus.Event{Data: entry, Cause: entry.GetCause()}); err != nil {
			return err
		}
	}
	return nil
}

func (w *Watcher) restoredPauseEntry(pause *pb.Pause, source string) *pb.Entry {
	message := fmt.Sprintf("the pause of %s has come back from %s, since the bus did not have it", policy.DescribePause(pause), source)
	entry := pauses.About(&pb.Entry{
		Time:    timestamppb.Now(),
		Action:  ledger.Pause,
		Target:  &pb.Ref{},
		Result:  ledger.Done,
		Reason:  ledger.Paused,
		Message: message,
	}, pause)
	entry.Id = ledger.ID(entry.GetCause(), source, w.Bus.Instance())
	entry.Cluster = w.Cluster.Name // A watcher may write only to the ledger of its own cluster.
	return entry
}
