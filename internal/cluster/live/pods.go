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

// Workload returns a workload and the pods of the given controllers. For an owner of a kind that Sexton does not
// read, it returns only the pods. gone is set if the workload no longer exists.
func (r *Reader) Workload(
	ctx context.Context, ref *pb.Ref, controllers []string,
) (workload *pb.Object, pods []*pb.Object, gone bool, err error) {
	if kinds.RunsContainers(ref) {
		workload, err = r.Object(ctx, ref)
		if err != nil {
			return nil, nil, false, err
		}
		if workload == nil {
			return nil, nil, true, nil
		}
	}
	if kinds.IsPod(ref) {
		// A bare pod that has been given a controller is no longer a workload of its own.
		if workload.GetController() != nil && !workload.GetPod().GetAdopted() {
			return nil, nil, true, nil
		}
		return workload, []*pb.Object{workload}, false, nil
	}
	pods, err = r.Pods(ctx, ref.GetNamespace(), workload.GetWorkload().GetSelector(), controllers)
	return workload, pods, false, err
}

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
		// Selectors with the same keys share one list. A push to many workloads would otherwise have the API server go through
		// the namespace once for each.
		keys := slices.Sorted(maps.Keys(wanted))
		listed, err = r.podLists.Gather(namespace+" "+strings.Join(keys, " "), selector, func(selectors []string) ([]*pb.Object, error) {
			listing := kube.Listing{Resource: kube.Known(kinds.Pod), Namespace: namespace, Selector: union(keys, selectors)}
			return r.listNow(ctx, listing, nil)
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

// union returns a selector that selects at least all that the given ones do. Each of those demands one value for each of the keys.
func union(keys, selectors []string) string {
	values := map[string][]string{}
	for _, selector := range selectors {
		demands, _ := labels.ConvertSelectorToLabelsMap(selector) // Pods has parsed it already.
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
