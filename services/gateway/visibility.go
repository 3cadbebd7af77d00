package gateway

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// authorize holds each request to one of the token's clusters. This file keeps the other clusters out of what belongs
// to no one cluster: their names, pauses, pushes, and rules whose owners are elsewhere.

// clusterNames lists the known clusters that the caller may know of. It shadows the Gateway's method of that name, so that
// no method of the API can list them all by mistake.
func (a api) clusterNames(ctx context.Context) ([]string, error) {
	names, err := a.Gateway.clusterNames(ctx)
	return visibleClusters(ctx, names), err
}

func visibleClusters(ctx context.Context, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return callerOf(ctx).token.NeedCluster(name) != nil })
}

// visibleRules returns a test of whether the caller may know of a rule, given as KIND/NAME.
func (a api) visibleRules(ctx context.Context) (func(key string) bool, error) {
	own := callerOf(ctx).token.Clusters
	if filter := teamOf(ctx); len(own) == 0 || filter.IsTeam() {
		return func(key string) bool { return filter.HasRule("", key) }, nil
	}
	var filters []bus.Filter
	for _, cluster := range slices.Compact(slices.Sorted(slices.Values(own))) {
		for _, kind := range jobs.RuleKinds.Names() {
			filters = append(filters, bus.ObjectsOfKind(cluster, kind))
		}
	}
	keys := map[string]bool{}
	err := a.Bus.EachInState(ctx, filters, func(event bus.Event) {
		if rule, ok := event.Data.(*pb.Object); ok {
			keys[keyOf(rule)] = true
		}
	})
	return func(key string) bool { return keys[key] }, err
}

// pauseFilter returns a function that keeps the pauses which hold anything back in the caller's clusters.
func (a api) pauseFilter(ctx context.Context) (func([]*pb.Pause) []*pb.Pause, error) {
	hasRule, err := a.visibleRules(ctx)
	return func(all []*pb.Pause) []*pb.Pause {
		return slices.DeleteFunc(slices.Clone(all), func(pause *pb.Pause) bool {
			if pause.GetCluster() != "" {
				return callerOf(ctx).token.NeedCluster(pause.GetCluster()) != nil
			}
			return pause.GetRule() != "" && !hasRule(pause.GetRule())
		})
	}, err
}

func (a api) visiblePauses(ctx context.Context, all []*pb.Pause) ([]*pb.Pause, error) {
	if len(all) == 0 {
		return nil, nil
	}
	keep, err := a.pauseFilter(ctx)
	return keep(all), err
}

// hideOtherClusters takes the other clusters out of the answers to a token that is not for all.
func (a api) hideOtherClusters() connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			response, err := next(ctx, request)
			if err != nil || len(callerOf(ctx).token.Clusters) == 0 {
				return response, err
			}
			if err := a.hideIn(ctx, response.Any()); err != nil {
				return nil, err
			}
			return response, nil
		}
	}
}

// hideIn edits a response in place.
func (a api) hideIn(ctx context.Context, response any) (err error) {
	switch r := response.(type) {
	case *pb.SetPauseResponse:
		r.Pauses, err = a.visiblePauses(ctx, r.GetPauses())
	case *pb.LiftPauseResponse:
		err = a.hideIn(ctx, r.GetResult())
	case *pb.ListPushesResponse:
		for _, push := range r.GetPushes() {
			push.Clusters = visibleClusters(ctx, push.GetClusters())
		}
	case *pb.StatusResponse:
		r.Troubles = visibleFindings(ctx, r.GetTroubles())
	case *pb.DoctorResponse:
		r.Findings = visibleFindings(ctx, r.GetFindings())
		for _, finding := range r.GetFindings() {
			hideRemoteRules(ctx, finding)
		}
	}
	return err
}

func visibleFindings(ctx context.Context, findings []*pb.Finding) []*pb.Finding {
	return slices.DeleteFunc(findings, func(finding *pb.Finding) bool {
		return finding.GetCluster() != "" && callerOf(ctx).token.NeedCluster(finding.GetCluster()) != nil
	})
}

// remoteRule matches how a right names a rule of another cluster that needs it: "KIND/NAME of CLUSTER".
var remoteRule = regexp.MustCompile(`(?s)^\w+Rule/\S+ of (.+)$`)

// hideRemoteRules leaves a finding saying which rights a watcher lacks for another cluster's rule, but takes out the names
// of that rule and its cluster.
func hideRemoteRules(ctx context.Context, finding *pb.Finding) {
	const unnamed = "a rule of another cluster"
	for _, right := range finding.GetMissing() {
		match := remoteRule.FindStringSubmatch(right.GetNeededBy())
		if match != nil && callerOf(ctx).token.NeedCluster(match[1]) != nil {
			finding.Message = strings.ReplaceAll(finding.GetMessage(), right.GetNeededBy(), unnamed)
			right.NeededBy = unnamed
		}
	}
}
