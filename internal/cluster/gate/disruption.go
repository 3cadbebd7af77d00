package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The API server takes a disruption from a pod's budget before it checks an eviction's preconditions. If they then fail,
// the budget counts the pod as gone for two minutes, and refuses to let even that pod go.
//
// So the gate gives the disruption back. If it may not, it uses the disruption for a conditional delete of the same pod,
// provided that the pod is soon judged again with the same result.

// disruptionLife is how long a disruption that the budget has granted may be used. It is short, since other pods may fail meanwhile.
const disruptionLife = 20 * time.Second

var budgets = kube.Resource{
	Kind:       kinds.Kind{APIVersion: "policy/v1", Name: "PodDisruptionBudget"},
	Plural:     "poddisruptionbudgets",
	Namespaced: true,
	Whole:      true,
}

// readyPeriod identifies a period in which a pod is ready without a break.
type readyPeriod struct {
	uid   string
	since int64
}

func readyPeriodOf(pod *pb.Object) readyPeriod {
	return readyPeriod{uid: pod.GetRef().GetUid(), since: pod.GetReadySince().GetSeconds()}
}

// rememberDisruption notes that a pod's eviction got past its budget. That is certain only if the pod was ready then,
// since the API server does not always ask the budget about one that is not.
func (g *Gate) rememberDisruption(pod *pb.Object) {
	if pod.GetReadySince() != nil && !pod.GetPod().GetPending() {
		g.granted.Set(readyPeriodOf(pod), nil, disruptionLife)
	}
}

func (g *Gate) hasDisruption(pod *pb.Object) bool {
	_, found := g.granted.Get(readyPeriodOf(pod))
	return found
}

// isPodConflict tells an eviction's failed precondition from a conflict in the API server's own update of the budget.
func isPodConflict(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || !apierrors.IsConflict(err) || status.ErrStatus.Details == nil {
		return false
	}
	kind := status.ErrStatus.Details.Kind
	return kind == kinds.Pod || kind == kube.Known(kinds.Pod).Plural
}

// releaseDisruption takes a pod off its budget's list of disrupted pods. The budget's controller then counts again.
func (g *Gate) releaseDisruption(ctx context.Context, pod *pb.Ref) error {
	body, err := g.cluster.Request(http.MethodGet, budgets, pod.GetNamespace()).Do(ctx).Raw()
	if err != nil {
		return err
	}
	var list policyv1.PodDisruptionBudgetList
	if err := json.Unmarshal(body, &list); err != nil {
		return err
	}
	for i := range list.Items {
		budget := &list.Items[i]
		since, disrupted := budget.Status.DisruptedPods[pod.GetName()]
		if !disrupted {
			continue
		}
		// The conflict may have been with someone else's eviction, whose entry must stay.
		present, err := g.Live.Named(ctx, kinds.Pod, pod.GetNamespace(), pod.GetName())
		if err != nil || present == nil || present.GetDeleting() {
			return err
		}
		path := "/status/disruptedPods/" + pod.GetName() // A pod's name has no character that a JSON pointer escapes.
		patch := fmt.Appendf(nil, `[{"op": "test", "path": %q, "value": %q}, {"op": "remove", "path": %[1]q}]`,
			path, since.UTC().Format(time.RFC3339))
		return g.cluster.Request(http.MethodPatch, budgets, pod.GetNamespace()).Name(budget.Name).SubResource("status").
			Param("fieldManager", kube.FieldManager).SetHeader("Content-Type", string(types.JSONPatchType)).Body(patch).Do(ctx).Error()
	}
	return nil
}
