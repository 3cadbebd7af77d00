package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// addOperators adds what operators did that has no target but bore on the object: the pauses that covered it while it
// existed, and their reasons for its pushes.
func (a api) addOperators(ctx context.Context, answer *pb.WhyResponse) error {
	keys, concerned := rulesOver(answer)
	if !concerned {
		return nil
	}
	causes := map[string]bool{}
	for _, entry := range answer.GetHistory() {
		causes[entry.GetCause()] = true
	}
	covers := func(pause *pb.Pause) bool {
		return rules.IsRule(answer.GetObject()) || namespaces.Set(pause.GetNamespaces()).HasObject(answer.GetObject())
	}
	page := bus.Page{Size: whyEntries, Match: func(event bus.Event) bool {
		entry, _ := event.Data.(*pb.Entry)
		if !pauses.IsEntry(entry) {
			return entry.GetAction() == ledger.Notify && causes[entry.GetCause()]
		}
		scope := pauses.ScopeOf(entry)
		return covers(scope) && (scope.GetRule() == "" || slices.Contains(keys, scope.GetRule()))
	}}
	var entries []*pb.Entry
	for _, cluster := range []string{answer.GetCluster(), ""} {
		found, err := a.Bus.NewestEntries(ctx, bus.Untargeted(cluster), page)
		if err != nil {
			return err
		}
		entries = append(entries, entriesIn(found)...)
	}
	answer.History = append(answer.History, duringLifetime(answer, entries)...)

	controls, _, err := bus.Get(ctx, a.Bus, &pb.Controls{})
	for _, pause := range teamOf(ctx).Pauses(policy.Pauses(controls, answer.GetCluster(), keys)) {
		if covers(pause) && (answer.GetExists() || len(answer.GetNow()) > 0) {
			answer.Notes = append(answer.Notes, policy.AnnouncePause(pause))
		}
	}
	return err
}

// rulesOver returns the rules that have acted or would act on an object, and whether Sexton is concerned with it at all. It
// can be so without any rule, through an annotation.
func rulesOver(answer *pb.WhyResponse) (keys []string, concerned bool) {
	if rules.IsRule(answer.GetObject()) {
		return []string{ruleKeyOf(answer.GetObject())}, !isUnknown(answer)
	}
	pending := slices.DeleteFunc(slices.Clone(answer.GetNow()), func(entry *pb.Entry) bool { return entry.GetResult() == ledger.Skipped })
	for _, entry := range slices.Concat(answer.GetHistory(), pending) {
		keys = append(keys, entry.GetRules()...)
		concerned = true
	}
	return keys, concerned
}

// duringLifetime leaves out the pauses that had ended before the object was there, and those that began after it had gone.
func duringLifetime(answer *pb.WhyResponse, entries []*pb.Entry) []*pb.Entry {
	first, last := timeRange(answer.GetHistory())
	if created := answer.GetCreated(); created != nil && (first.IsZero() || created.AsTime().Before(first)) {
		first = created.AsTime()
	}
	isGone := !answer.GetExists() && len(answer.GetNow()) == 0
	// The entries of one pause have the same cause, by which these are keyed.
	began := map[string]time.Time{}
	ended := map[string]time.Time{}
	for _, entry := range slices.Backward(oldestFirst(entries)) {
		if entry.GetAction() == ledger.Pause {
			began[entry.GetCause()] = entry.GetTime().AsTime()
		} else if entry.GetAction() == ledger.Resume {
			ended[entry.GetCause()] = entry.GetTime().AsTime()
		}
	}
	return slices.DeleteFunc(entries, func(entry *pb.Entry) bool {
		end, hasEnded := ended[entry.GetCause()]
		endedBefore := hasEnded && end.Before(first)
		beganAfter := isGone && began[entry.GetCause()].After(last)
		return endedBefore || beganAfter
	})
}
