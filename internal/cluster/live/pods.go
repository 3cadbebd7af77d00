package live

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Pods returns the pods of a namespace that a workload's selector selects, and that have one of the controllers.
func (r *Reader) Pods(ctx context.Context, namespace, selector string, controllers []string) (pods []*pb.Object, err error) {
	if len(controllers) == 0 {
		return nil, nil
	}
	var listed []*pb.Object
	wanted, notPlain := labels.ConvertSelectorToLabelsMap(selector)
	if notPlain != nil || len(wanted) == 0 {
		wanted = nil
		listed, err = r.List(ctx, kinds.Pod, namespace, selector)
	} else {
		// A push to many workloads would otherwise have the API server go through the namespace once for each.
		keys := slices.Sorted(maps.Keys(wanted))
		listed, err = r.podLists.Gather(namespace+" "+strings.Join(keys, " "), selector, func(selectors []string) ([]*pb.Object, error) {
			return r.listNow(ctx, kube.Known(kinds.Pod), nil, namespace, union(keys, selectors))
		})
	}
	for _, pod := range listed {
		// A pod that is too large has no labels in its fact, and is protected. Its controller tells whose it is.
		selected := len(pod.GetLabels()) == 0 || labels.ValidatedSetSelector(wanted).Matches(labels.Set(pod.GetLabels()))
		if selected && slices.Contains(controllers, pod.GetController().GetUid()) && !pod.GetPod().GetAdopted() {
			pods = append(pods, pod)
		}
	}
	return pods, err
}

// union returns a selector of at least what these select, each of which demands one value for each of the keys.
func union(keys, selectors []string) string {
	values := map[string][]string{}
	for _, selector := range selectors {
		demands, _ := labels.ConvertSelectorToLabelsMap(selector) // its caller has parsed it
		for key, value := range demands {
			values[key] = append(values[key], value)
		}
	}
	terms := make([]string, len(keys))
	for i, key := range keys {
		slices.Sort(values[key])
		terms[i] = key + " in (" + strings.Join(slices.Compact(values[key]), ",") + ")"
	}
	return strings.Join(terms, ",")
}
