package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// SlowCure is the way out of a slow list.
const SlowCure = "if that lasts, give the watcher a larger share in API Priority and Fairness, " +
	"run it nearer the API server, or delete unneeded objects of this kind"

// IsBasic reports whether a kind is one of those without which no push can be judged.
func IsBasic(ruleKinds rules.Kinds, key string) bool {
	return slices.Contains(kinds.BuiltIn, key) || ruleKinds.Find(key).Essential
}

// IsWithheld reports whether a kind is a dispensable one of the workloads, and the watcher may not list or watch it.
func (c *Cluster) IsWithheld(key string) bool {
	state := c.KindState(key)
	return kinds.IsDispensable(key) && state.GetOnDemand() && state.GetProblem() != "" && state.GetSynced() == nil
}

// AwaitedWorkloads returns the states of the dispensable kinds of workload whose facts are still to come. The watcher of
// an earlier release has no state of them, and never brings any.
func (c *Cluster) AwaitedWorkloads() (awaited []*pb.KindState) {
	for _, state := range c.State.GetKinds() {
		if kinds.IsDispensable(state.GetKind()) && state.GetSynced() == nil && !state.GetOnDemand() {
			awaited = append(awaited, state)
		}
	}
	return awaited
}

// Problem says why the cluster is not ready, or returns "". A kind that only some jobs need counts too, until its
// list turns out to be slow or to fail. So in most clusters ready means that everything has been seen.
func Problem(ruleKinds rules.Kinds, state *pb.Cluster, watched bool) string {
	return problem(state, watched, func(kind *pb.KindState) bool {
		return IsBasic(ruleKinds, kind.GetKind()) || !kind.GetOnDemand() && kind.GetListingSince() == nil && kind.GetProblem() == ""
	})
}

// BasicProblem says why the facts that every job rests on cannot all be trusted, or returns "".
func BasicProblem(ruleKinds rules.Kinds, state *pb.Cluster, watched bool) string {
	return problem(state, watched, func(kind *pb.KindState) bool { return IsBasic(ruleKinds, kind.GetKind()) })
}

func problem(state *pb.Cluster, watched bool, counts func(*pb.KindState) bool) string {
	if !watched {
		return "no watcher is running"
	}
	if state == nil {
		return "the watcher is starting"
	}
	var listing string
	for _, kind := range state.GetKinds() {
		if kind.GetSynced() != nil || !counts(kind) {
			continue
		}
		if kind.GetProblem() != "" {
			return kind.GetKind() + ": " + kind.GetProblem()
		}
		listing = cmp.Or(listing, kind.GetKind()+": being listed")
	}
	return listing
}

// Slowness describes a list that is taking long, with the way out. It returns "" for any other state.
func Slowness(ruleKinds rules.Kinds, kind *pb.KindState) string {
	if kind.GetListingSince() == nil || kind.GetSynced() != nil {
		return ""
	}
	progress := fmt.Sprintf("%d so far", kind.GetListed())
	if kind.GetProblem() != "" {
		progress += ", and then: " + kind.GetProblem()
	}
	return fmt.Sprintf("%s is being listed slowly, since %s (%s), and %s; %s",
		kind.GetKind(), kind.GetListingSince().AsTime().Format(time.RFC3339), progress, waitingFor(ruleKinds, kind), SlowCure)
}

// Trouble is Slowness, but also tells of a kind that cannot be listed, where neither Problem nor a rule's status would.
func Trouble(ruleKinds rules.Kinds, kind *pb.KindState) string {
	hasFailed := kind.GetProblem() != "" && kind.GetListingSince() == nil && kind.GetSynced() == nil
	isToldElsewhere := kind.GetOnDemand() || IsBasic(ruleKinds, kind.GetKind())
	if !hasFailed || isToldElsewhere {
		return Slowness(ruleKinds, kind)
	}
	return fmt.Sprintf("%s cannot be followed (%s), and %s; the watcher keeps trying, so check the API server and the way to it",
		kind.GetKind(), kind.GetProblem(), waitingFor(ruleKinds, kind))
}

func waitingFor(ruleKinds rules.Kinds, kind *pb.KindState) string {
	switch {
	case kind.GetHashed():
		return "reloads and the rules that need it wait"
	case IsBasic(ruleKinds, kind.GetKind()):
		return "the refreshes and rules that need it wait"
	case kinds.IsDispensable(kind.GetKind()):
		return "the refreshes of this kind and the rules that need it wait"
	case rules.IsKind(kind.GetKind()):
		return "the rules of this kind wait"
	default:
		return "the rules that need it wait"
	}
}
