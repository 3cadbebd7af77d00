package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// addRelatives adds what its workload, its owner and the related objects have in the ledger, as far as that bears on it.
func (a api) addRelatives(ctx context.Context, answer *pb.WhyResponse) (err error) {
	ref := answer.GetObject()
	own := answer.GetHistory()
	add := func(relative *pb.Ref, tests ...func(*pb.Entry) bool) (added int) {
		entries, unread := a.entriesAbout(ctx, answer.GetCluster(), relative, time.Time{}, tests...)
		answer.History = append(answer.History, entries...)
		err = cmp.Or(err, unread)
		return len(entries)
	}
	sameCause := func(entry *pb.Entry) bool {
		return slices.ContainsFunc(own, func(mine *pb.Entry) bool { return mine.GetCause() == entry.GetCause() })
	}
	for _, related := range answer.GetRelated() {
		add(related)
	}
	// The newest entry may be an operator's, which names neither a workload nor an owner.
	relative := slices.IndexFunc(own, func(entry *pb.Entry) bool { return entry.GetWorkload() != nil || entry.GetOwner() != nil })
	switch {
	case answer.GetWorkload() != nil:
		add(answer.GetWorkload())
	case relative >= 0:
		add(cmp.Or(own[relative].GetWorkload(), own[relative].GetOwner()), sameCause)
	case len(own) == 0 && kinds.IsPod(ref) && !answer.GetExists():
		for _, workload := range workloadsByPodName(ref) {
			if add(workload) > 0 {
				answer.Workload = workload
				answer.Notes = append(answer.Notes, "Sexton did not remove it itself. By its name it belonged to "+
					ledger.Describe(workload)+", whose rollouts replace its pods.")
			}
		}
	}
	return err
}

// addDependents adds the entries that name the object as their workload or owner, or as their rule.
func (a api) addDependents(ctx context.Context, answer *pb.WhyResponse) error {
	ref := answer.GetObject()
	if kinds.IsPod(ref) {
		return nil
	}
	// An owner reference does not say whether the owner has a namespace, so entries give each owner that of its child.
	isObject := func(other *pb.Ref) bool {
		sameNamespace := ref.GetNamespace() == "" || other.GetNamespace() == ref.GetNamespace()
		return other.GetName() == ref.GetName() && kinds.KeyOf(other) == kinds.KeyOf(ref) && sameNamespace
	}
	filter := bus.LedgerFilter{Cluster: answer.GetCluster(), Namespace: ref.GetNamespace()}
	if slices.ContainsFunc(answer.GetHistory(), func(entry *pb.Entry) bool { return entry.GetAction() == ledger.Finalize }) {
		filter.Namespace = "" // An owner's inventory can reach into other namespaces.
	}
	page := bus.Page{Size: whyEntries, Timeout: searchTimeout, Match: func(event bus.Event) bool {
		entry, _ := event.Data.(*pb.Entry)
		if teamOf(ctx).Entry(entry) == nil {
			return false
		}
		if rules.IsRule(ref) {
			return slices.Contains(entry.GetRules(), ruleKeyOf(ref)) && !pauses.IsEntry(entry)
		}
		return isObject(entry.GetWorkload()) || isObject(entry.GetOwner()) || ref.GetNamespace() == "" && isObject(entry.GetTarget())
	}}
	found, err := a.Bus.NewestEntries(ctx, filter, page)
	answer.History = append(answer.History, entriesIn(found)...)
	return err
}

// addNamespace adds the delete of an object's namespace, if the object is not known to exist, and Sexton has deleted that
// namespace since the object's last entry.
func (a api) addNamespace(ctx context.Context, answer *pb.WhyResponse) error {
	name := answer.GetObject().GetNamespace()
	isDelete := func(entry *pb.Entry) bool {
		return entry.GetAction() == ledger.Delete && entry.GetResult() == ledger.Done
	}
	if name == "" || answer.GetExists() || slices.ContainsFunc(answer.GetHistory(), isDelete) {
		return nil
	}
	_, last := timeRange(answer.GetHistory())
	namespace := &pb.Ref{ApiVersion: "v1", Kind: kinds.Namespace, Name: name}
	deletes, err := a.entriesAbout(ctx, answer.GetCluster(), namespace, last, isDelete)
	if len(deletes) > 0 {
		answer.History = append(answer.History, deletes[0])
		answer.Notes = append(answer.Notes, "Sexton deleted its Namespace, and with that whatever was in it then.")
	}
	return err
}

// timeRange returns the times of the oldest and the newest entry, which are zero if there is none.
func timeRange(entries []*pb.Entry) (first, last time.Time) {
	if len(entries) == 0 {
		return first, last
	}
	sorted := oldestFirst(slices.Clone(entries))
	return sorted[0].GetTime().AsTime(), sorted[len(sorted)-1].GetTime().AsTime()
}

// workloadsByPodName returns the workloads that would give a pod its name.
func workloadsByPodName(pod *pb.Ref) (all []*pb.Ref) {
	parts := strings.Split(pod.GetName(), "-")
	for _, kind := range kinds.Workloads.Rollable() {
		if len(parts) > kind.PodNameSuffixes {
			name := strings.Join(parts[:len(parts)-kind.PodNameSuffixes], "-")
			all = append(all, &pb.Ref{ApiVersion: kind.APIVersion, Kind: kind.Name, Namespace: pod.GetNamespace(), Name: name})
		}
	}
	return all
}
