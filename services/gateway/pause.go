package gateway

import (
	"context"
	"fmt"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// SetPause adds a pause, or lifts every pause within a scope.
func (a api) SetPause(ctx context.Context, request *pb.SetPauseRequest) (*pb.SetPauseResponse, error) {
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	if request.GetPaused() {
		return a.pause(ctx, request.GetScope(), by)
	}
	return a.resume(ctx, resumption{asked: request.GetScope()}, by)
}

// LiftPause lifts the pause of just one scope or, if the scope has a reason, just that hold.
func (a api) LiftPause(ctx context.Context, request *pb.LiftPauseRequest) (*pb.LiftPauseResponse, error) {
	by, err := attributionOf(ctx, request.GetReason())
	if err != nil {
		return nil, err
	}
	result, err := a.resume(ctx, resumption{asked: request.GetScope(), exact: true, began: request.GetScope().GetTime()}, by)
	return &pb.LiftPauseResponse{Result: result}, err
}

// scopeFor returns the scope that a request means. A token for one cluster need not name it.
func scopeFor(ctx context.Context, asked *pb.Pause) *pb.Pause {
	scope := pauses.Scope(asked)
	if own := callerOf(ctx).token.Clusters; scope.GetCluster() == "" && len(own) == 1 {
		scope.Cluster = own[0]
	}
	return scope
}

// pause adds a pause, unless its scope has one already.
func (a api) pause(ctx context.Context, asked *pb.Pause, by attribution) (*pb.SetPauseResponse, error) {
	scope := scopeFor(ctx, asked)
	// The scope must exist, or an operator would rely on a pause that a typo has made void.
	if err := a.resolveScope(ctx, scope); err != nil {
		return nil, err
	}
	pause := &pb.Pause{Cluster: scope.GetCluster(), Rule: scope.GetRule(), Actor: by.actor, Note: by.note, Time: by.time}
	response := &pb.SetPauseResponse{Scope: scope}
	if err := bus.Update(ctx, a.Bus, &pb.Controls{}, func(stored *pb.Controls) proto.Message {
		response.Pauses = stored.GetPauses()
		response.Earlier = pauses.Find(stored.GetPauses(), scope)
		if response.GetEarlier() != nil {
			return nil
		}
		controls := pauses.Add(stored, pause)
		response.Pauses = controls.GetPauses()
		return controls
	}); err != nil {
		return nil, err
	}
	response.Warnings = a.noteInLeases(ctx, scope.GetCluster())
	did := "paused " + policy.DescribePause(scope)
	if response.GetEarlier() != nil {
		pause = response.GetEarlier()
		did += ", which was paused already"
	}
	return response, unrecorded(a.record(ctx, pauses.About(by.entry(ledger.Pause, ledger.Paused, did), pause)))
}

// resumption says which pauses a request is to lift.
type resumption struct {
	// asked is the scope in the request, and scope the one that it means for the caller.
	asked, scope *pb.Pause
	// exact is set if only the pause of just that scope is meant, and none of those within it.
	exact bool
	// began, if set, is the time of the pause that the caller was shown.
	began *timestamppb.Timestamp
}

// means reports whether resuming a scope is meant to lift a pause.
func (r resumption) means(scope, pause *pb.Pause) bool {
	if !pauses.Within(pause, scope) {
		return false
	}
	isNarrower := pause.GetCluster() != scope.GetCluster() || scope.GetRule() == "" && pause.GetRule() != ""
	return !r.exact || !isNarrower
}

// choose returns the pauses to lift, of those that the caller can see. It refuses to do less than was asked.
func (r resumption) choose(visible []*pb.Pause) (lifted []*pb.Pause, err error) {
	for _, pause := range visible {
		narrowed := r.asked.GetCluster() != r.scope.GetCluster()
		if narrowed && pause.GetCluster() == "" && r.means(&pb.Pause{Rule: r.scope.GetRule()}, pause) {
			return nil, denied(fmt.Errorf("%s is paused in all clusters, and this token is only for cluster %[2]s, so nothing was lifted; "+
				"with --cluster %[2]s it lifts the pauses of just that cluster", policy.DescribePause(pause), r.scope.GetCluster()))
		}
		if !r.means(r.scope, pause) || r.exact && pause.GetReason() != r.asked.GetReason() {
			continue
		}
		if r.began != nil && !proto.Equal(r.began, pause.GetTime()) {
			return nil, refused("that pause has ended, and nothing was lifted: since then it was %s", pauses.Origin(pause))
		}
		lifted = append(lifted, pause)
	}
	if r.exact && len(lifted) > 1 { // Rules of two kinds had the name. They are gone, so findRule could not say so.
		return nil, invalid("%q is ambiguous; write %s or %s", r.scope.GetRule(), lifted[0].GetRule(), lifted[1].GetRule())
	}
	return lifted, nil
}

// resume lifts the pauses that a resumption means, and records each.
func (a api) resume(ctx context.Context, r resumption, by attribution) (*pb.SetPauseResponse, error) {
	r.scope = scopeFor(ctx, r.asked)
	// A pause can outlive its rule or its cluster, so an unknown scope is an error only if nothing is lifted.
	unknown := a.resolveScope(ctx, r.scope)
	if connect.CodeOf(unknown) == connect.CodeInvalidArgument {
		return nil, unknown
	}
	keepVisible, err := a.pauseFilter(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.SetPauseResponse{Scope: r.scope}
	var refusal error
	if err := bus.Update(ctx, a.Bus, &pb.Controls{}, func(stored *pb.Controls) proto.Message {
		response.Pauses = stored.GetPauses()
		response.Lifted, refusal = r.choose(keepVisible(stored.GetPauses()))
		if len(response.GetLifted()) == 0 {
			return nil
		}
		controls := pauses.Lift(stored, response.GetLifted())
		response.Pauses = controls.GetPauses()
		return controls
	}); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, refusal
	}
	if len(response.GetLifted()) == 0 {
		return response, unknown
	}
	a.noteInLeases(ctx, r.scope.GetCluster())
	var entries []*pb.Entry
	for _, pause := range response.GetLifted() {
		did := "lifted the pause of " + policy.DescribePause(pause)
		if pauses.IsHold(pause) {
			did = "ended the hold for " + pause.GetReason()
		}
		entries = append(entries, pauses.About(by.entry(ledger.Resume, ledger.Resumed, did), pause))
	}
	return response, unrecorded(a.record(ctx, entries...))
}

// resolveScope checks that the cluster and the rule exist, and spells the rule as KIND/NAME.
func (a api) resolveScope(ctx context.Context, scope *pb.Pause) error {
	if err := a.checkCluster(ctx, scope.GetCluster()); err != nil || scope.GetRule() == "" {
		return err
	}
	found, err := a.findRule(ctx, scope.GetCluster(), scope.GetRule(), jobs.RuleKinds.Names()...)
	if err == nil {
		scope.Rule = keyOf(found[0])
	}
	return err
}
