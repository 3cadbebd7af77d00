package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/proto/sexton/v1/sextonv1connect"
)

// This file holds an operator's calls of the API. One that fails or times out may have taken effect all the same. So
// what a call allows counts from when it is first sent, and what it forbids only from when it is acknowledged.

// callPatience is how long a caller waits for a gateway.
const callPatience = 2 * time.Second

type api = sextonv1connect.SextonServiceClient

// operatorAction is an operator's action that a gateway has acknowledged, and that the ledger must therefore show.
type operatorAction struct {
	// note is the reason that was given, which no other call has.
	action, note string
	time         time.Time
}

// reach makes a request of a gateway that no fault occupies. After one request has timed out, the others fail at once until
// the scripts are next advanced.
func (r *run) reach(ctx context.Context, request func(context.Context, *service) error) error {
	gateway := r.gateway()
	if gateway == nil || r.gatewayHangs {
		return errors.New("no gateway answers")
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	err := request(ctx, gateway)
	r.gatewayHangs = ctx.Err() != nil
	return err
}

// call is reach for a call of the API.
func (m *maker) call(request func(context.Context, api) error) error {
	return m.reach(m.ctx, func(ctx context.Context, gateway *service) error {
		return request(ctx, sextonv1connect.NewSextonServiceClient(http.DefaultClient, "http://"+gateway.Address))
	})
}

// act makes a call that changes something. request reports whether the gateway said that it did.
func (m *maker) act(action string, request func(ctx context.Context, client api, reason string) (bool, error)) error {
	done := operatorAction{action: action, note: m.name(action), time: time.Now()}
	return m.call(func(ctx context.Context, client api) error {
		changed, err := request(ctx, client, done.note)
		if err == nil && changed {
			m.operatorActions = append(m.operatorActions, done)
			m.result.Moves[action]++
			m.say("%s acknowledged", done.note)
		}
		return err
	})
}

func (m *maker) decide(request *pb.DecideRequest) error {
	action := ledger.Reject
	if request.GetApprove() {
		action = ledger.Approve
	}
	return m.act(action, func(ctx context.Context, client api, reason string) (bool, error) {
		request.Reason = reason
		response, err := client.Decide(ctx, request)
		return response.GetCount() > 0, err
	})
}

func (m *maker) resolveDead(action, id string) error {
	resolution := pb.Outcome_RESOLUTION_RETRY
	if action == ledger.Drop {
		resolution = pb.Outcome_RESOLUTION_DROP
	}
	return m.act(action, func(ctx context.Context, client api, reason string) (bool, error) {
		_, err := client.ResolveDead(ctx, &pb.ResolveDeadRequest{Id: id, Resolution: resolution, Reason: reason})
		return true, err
	})
}

func (m *maker) status() (status *pb.StatusResponse, err error) {
	err = m.call(func(ctx context.Context, client api) (err error) {
		status, err = client.Status(ctx, &pb.StatusRequest{})
		return err
	})
	return status, err
}

func (m *maker) deadLetterList() (letters []*pb.Entry, err error) {
	err = m.call(func(ctx context.Context, client api) error {
		stream, err := client.ListDead(ctx, &pb.ListDeadRequest{})
		if err != nil {
			return err
		}
		for stream.Receive() {
			letters = append(letters, stream.Msg().GetEntry())
		}
		return errors.Join(stream.Err(), stream.Close())
	})
	return letters, err
}

// heldID returns the id under which the maker's rule holds an object for approval.
func (m *maker) heldID(name string) (id string, err error) {
	err = m.call(func(ctx context.Context, client api) error {
		stream, err := client.Queue(ctx, &pb.QueueRequest{Rule: m.rule})
		if err != nil {
			return err
		}
		for stream.Receive() {
			entry := stream.Msg().GetEntry()
			asks := entry.GetReason() == ledger.AwaitingApproval || entry.GetReason() == ledger.Brake
			if asks && entry.GetTarget().GetName() == name {
				id = entry.GetId()
			}
		}
		return errors.Join(stream.Err(), stream.Close())
	})
	if err == nil && id == "" {
		err = fmt.Errorf("%s is not held for approval", name)
	}
	return id, err
}

// findHeld is a step that sets id to what heldID returns.
func (m *maker) findHeld(name string, id *string) step {
	return func() (err error) {
		*id, err = m.heldID(name)
		m.unanswered[id] = name
		return err
	}
}

// answer approves or rejects. A pause of another script gives a held action a new id, so until an answer has been taken, one
// that is not found is looked up again for the next try, as an operator would.
func (m *maker) answer(id *string, approve bool) error {
	err := m.decide(&pb.DecideRequest{Id: *id, Approve: approve})
	if err == nil {
		delete(m.unanswered, id)
	}
	if name := m.unanswered[id]; name != "" && connect.CodeOf(err) == connect.CodeNotFound {
		if anew, err := m.heldID(name); err == nil {
			*id = anew
		}
	}
	return err
}

// reject rejects a held action. The id stays good for a repeat, and for taking the rejection back.
func (m *maker) reject(id *string, forbidden *ban) step {
	return func() error {
		if err := m.answer(id, false); err != nil {
			return err
		}
		forbidden.violation = wasRejected
		return nil
	}
}

// approve approves an action, or takes its refusal back. It is not repeated once it has been acknowledged, so an
// approval that Sexton loses shows as a missing effect. checkEffect tells if one that was not acknowledged got through.
func (m *maker) approve(id *string, checkEffect step) step {
	return func() error {
		if checkEffect() == nil {
			return nil
		}
		return m.answer(id, true)
	}
}

// editRule returns the steps that patch a rule's spec, and wait until Sexton has acted on that.
func (m *maker) editRule(rule *rig.Object, spec string) []step {
	return []step{func() error { return rule.Patch(m.ctx, "{spec: {"+spec+"}}") }, m.awaitRule(rule)}
}

// awaitRule waits until the planner reports on a rule as it is now, or on none of that name if it has been deleted.
func (m *maker) awaitRule(rule *rig.Object) step {
	return func() error {
		now, err := rule.Now(m.ctx)
		if err != nil {
			return err
		}
		status, err := m.status()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(status.GetRules(), func(report *pb.RuleReport) bool { return report.GetRule().GetUid() == rule.UID })
		isDeleted := now == nil
		isReported := i >= 0
		switch {
		case isDeleted && !isReported:
			return nil
		case !isDeleted && isReported && status.GetRules()[i].GetRule().GetGeneration() == now.GetGeneration():
			return nil
		default:
			return fmt.Errorf("the planner has not seen the last change of %s", rule.Name)
		}

	}
}
