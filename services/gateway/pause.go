package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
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
func scopeFor(ctx context.Context, asked *pb.Pause) (scope *pb.Pause, err error) {
	scope = pauses.Scope(asked)
	if scope.Namespaces, err = namespaces.Parse(asked.GetNamespaces()); err != nil {
		return nil, invalid("%w", err)
	}
	if own := callerOf(ctx).token.Clusters; scope.GetCluster() == "" && len(own) == 1 {
		scope.Cluster = own[0]
	}
	return scope, nil
}

// roomOf names the room that the caller's pauses for namespaces take.
func roomOf(ctx context.Context) string {
	token := callerOf(ctx).token
	return pauses.Team(token.Clusters, token.Namespaces)
}

// pause adds a pause, unless its scope has one already.
func (a api) pause(ctx context.Context, asked *pb.Pause, by attribution) (*pb.SetPauseResponse, error) {
	scope, err := scopeFor(ctx, asked)
	if err != nil {
		return nil, err
	}
	// The scope must exist, or an operator would rely on a pause that a typo has made void.
	if err := a.resolveScope(ctx, scope); err != nil {
		return nil, err
	}
	pause := pauses.Scope(scope)
	pause.Actor, pause.Note, pause.Time = by.actor, by.note, by.time
	if pauses.IsForNamespaces(pause) {
		pause.Team = roomOf(ctx)
	}
	response := &pb.SetPauseResponse{Scope: scope}
	var full error
	if err := bus.Update(ctx, a.Bus, &pb.Controls{}, func(stored *pb.Controls) proto.Message {
		response.Pauses = stored.GetPauses()
		response.Earlier = pauses.Find(stored.GetPauses(), scope)
		full = pauses.CheckRoom(stored, pause)
		if response.GetEarlier() != nil || full != nil {
			return nil
		}
		controls := pauses.Add(stored, pause)
		response.Pauses = controls.GetPauses()
		return controls
	}); err != nil {
		return nil, err
	}
	if response.GetEarlier() == nil && full != nil {
		return nil, refused("%s", full)
	}
	response.Warnings = a.noteInLeases(ctx, scope.GetCluster())
	if !callerOf(ctx).token.Namespaces.IsAll() { // What a watcher warns of is about its whole cluster.
		response.Warnings = nil
	}
	response.Warnings = append(response.Warnings, a.unmatchedNamespaces(ctx, scope)...)
	did := "paused " + policy.DescribePause(scope)
	if response.GetEarlier() != nil {
		pause = response.GetEarlier()
		did += ", which was paused already"
	}
	return response, unrecorded(a.record(ctx, pauses.About(by.entry(ledger.Pause, ledger.Paused, did), pause)))
}

// unmatchedNamespaces warns of each name or glob in a scope that may be a typo. It is no error, since a namespace may be
// paused before it is made.
func (a api) unmatchedNamespaces(ctx context.Context, scope *pb.Pause) (warnings []string) {
	token := callerOf(ctx).token
	unmatched := slices.DeleteFunc(slices.Clone(scope.GetNamespaces()), func(item string) bool {
		return slices.Contains(token.Namespaces, item)
	})
	if len(unmatched) == 0 {
		return nil
	}
	if err := bus.Scan(ctx, a.Bus, bus.ObjectsOfKind(scope.GetCluster(), kinds.Namespace), func(fact *pb.Object) {
		if token.NeedCluster(fact.GetCluster()) == nil {
			unmatched = slices.DeleteFunc(unmatched, func(item string) bool { return namespaces.Set{item}.HasObject(fact.GetRef()) })
		}
	}); err != nil {
		return []string{"whether its namespaces exist could not be read"}
	}
	for _, item := range unmatched {
		warnings = append(warnings, "no namespace matches "+item+" at present")
	}
	return warnings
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
	isNarrower := !pauses.IsInSamePlace(pause, scope) || scope.GetRule() == "" && pause.GetRule() != ""
	return !r.exact || !isNarrower
}

// choose returns the pauses to lift, of those that the caller can see. It refuses to do less than was asked.
func (r resumption) choose(visible []*pb.Pause) (lifted []*pb.Pause, err error) {
	for _, pause := range visible {
		narrowed := r.asked.GetCluster() != r.scope.GetCluster()
		if narrowed && pause.GetCluster() == "" && r.means(&pb.Pause{Rule: r.scope.GetRule(), Namespaces: r.scope.GetNamespaces()}, pause) {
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
func (a api) resume(ctx context.Context, r resumption, by attribution) (_ *pb.SetPauseResponse, err error) {
	if r.scope, err = scopeFor(ctx, r.asked); err != nil {
		return nil, err
	}
	if pauses.IsHold(r.asked) && pauses.IsForNamespaces(r.scope) {
		return nil, denied(errors.New("a hold is of everything, so it cannot be ended for some namespaces, or with a token for some"))
	}
	// A pause can outlive its rule or its cluster, so an unknown scope is an error only if nothing is lifted.
	unknown := a.resolveScope(ctx, r.scope)
	if connect.CodeOf(unknown) == connect.CodeInvalidArgument {
		return nil, unknown
	}
	keepVisible, err := a.liftableFilter(ctx)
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

// liftableFilter is pauseFilter, but also keeps the pauses in the caller's room. One whose rule has gone would otherwise take
// that up for good.
func (a api) liftableFilter(ctx context.Context) (func([]*pb.Pause) []*pb.Pause, error) {
	keepVisible, err := a.pauseFilter(ctx)
	room := roomOf(ctx)
	return func(all []*pb.Pause) []*pb.Pause {
		visible := keepVisible(all)
		return slices.DeleteFunc(slices.Clone(all), func(pause *pb.Pause) bool {
			isOwn := room != "" && pause.GetTeam() == room
			return !isOwn && pauses.Find(visible, pause) == nil
		})
	}, err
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
